"""The base of the Point cloud workspace and the playground."""

from functools import partial
from typing import Any, ClassVar, TypeVar

from PyQt6.QtWidgets import QApplication, QLabel, QWidget

from spheroid.gui.cloud.document import plots
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.document.region import Vector
from spheroid.gui.cloud.panels.display import DisplayPanel
from spheroid.gui.cloud.panels.lasso import CloudTool
from spheroid.gui.cloud.panels.replay import ReplayStrip
from spheroid.gui.cloud.panels.result import ProbePanel, coordinates
from spheroid.gui.cloud.scene import CloudScene
from spheroid.gui.cloud.scene.colouring import colouring, colourings
from spheroid.gui.model.exports import Export
from spheroid.gui.shell.tables.workspace import TableWorkspace
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.layout import Section, column

DocumentT = TypeVar("DocumentT", bound=FittedDocument[Any])


class FittedWorkspace(TableWorkspace[DocumentT]):
    """A workspace that shows points with fitted shapes: their replay, probe, colours and camera."""

    mode = "cloud"
    strip_height = 200
    gestures: ClassVar = {
        "Click a point": "Its coordinates and its foot on the shape",
        "Double-click a point": "Turn about it",
    }

    def __init__(self, document: DocumentT, shell: Shell, radius: float) -> None:
        """Build the shared panels. `radius`, the cloud's size in file units, scales sliders and digits."""
        super().__init__(document, shell)
        self._radius = radius
        self.display = DisplayPanel(document, self.history, shell, radius)
        self.display.edited.connect(partial(self.set_option, "display"))
        self.tool = CloudTool(self._leave_replay_or_probe, self.display.clipping.tool)
        self.strip = self.replay = ReplayStrip(document, shell.actions)
        self.probe = ProbePanel(radius)
        self._probe_section = Section("Point", self.probe)

    def refresh(self) -> None:
        document, probe = self.document, self.document.probe
        self.display.refresh()
        self.replay.refresh(is_dragging=self.history.is_dragging)
        if self.replay.player.is_playing:
            self.shell.view.lower_detail()
        self._probe_section.setHidden(probe is None)
        if probe:
            self.probe.show_probe(probe, document.listed, document.unit)

    @property
    def has_result(self) -> bool:
        """Whether there are fitted shapes, and they are for the present options."""
        return bool(self.document.result) and not self.document.needs_fit

    def exports(self) -> list[Export]:
        return plots.exports(self.document)

    def on_hover(self, place: Vector | None) -> None:
        self.shell.status.pointer.setText(", ".join(coordinates(place, self._radius)) if place else "")

    def on_click(self, place: Vector | None) -> None:
        document = self.document
        document.pick(place)
        if (probe := document.probe) and probe.shape_index != document.selected and probe.foot is not None:
            document.select(probe.shape_index)

    def copy_results(self) -> None:
        """Copy the text selected in a panel, or else the results as tab-separated rows."""
        label = QApplication.focusWidget()
        marked = label.selectedText() if isinstance(label, QLabel) else ""
        if clipboard := QApplication.clipboard():
            clipboard.setText(marked or "".join("\t".join(row) + "\n" for row in self._result_rows()))
            self.shell.status.show_text("Copied")

    def next_colouring(self) -> None:
        offered = colourings(self.document.sample)
        following = offered.index(colouring(self.document)) + 1
        self.set_option("display", "colour", offered[following % len(offered)])

    def toggle_outliers(self) -> None:
        self.set_option("display", "outliers", not self.document.state.display.outliers)

    def toggle_orthographic(self) -> None:
        self.document.set_orthographic(not self.document.orthographic)

    def fit_to_view(self) -> None:
        if isinstance(scene := self.shell.view.scene, CloudScene):
            self.document.set_camera(scene.fitted_to_view(self.shell.view.extent))

    def look_from(self, axis: int, side: int) -> None:
        """Move the camera to the positive (`side` 1) or negative (-1) end of the file's axis 0, 1 or 2."""
        if isinstance(scene := self.shell.view.scene, CloudScene):
            self.document.set_camera(scene.camera_on_axis(axis, side, self.shell.view.extent))

    def _with_probe_below(self, section: Section) -> QWidget:
        """Return a panel of `section` above the details of the clicked point."""
        panel = QWidget()
        panel.setLayout(column(section, self._probe_section, stretched=section))
        return panel

    @property
    def _is_busy(self) -> bool:
        """Whether there is a job for Esc to cancel."""
        return any(job.title for job in self.shell.worker.jobs)

    def _result_rows(self) -> list[list[str]]:
        """Return the table that Copy Results copies, header first."""
        raise NotImplementedError

    def _leave_replay_or_probe(self) -> bool:
        """End a replay, or else drop the clicked point, unless a job is running. Return whether it did."""
        document = self.document
        if self._is_busy or (document.step is None and document.picked is None):
            return False
        if document.step is None:
            document.pick(None)
        else:
            self.replay.go_to(None)
        return True

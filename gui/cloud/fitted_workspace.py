"""What the Point cloud workspace and the playground both do: replay, probe, colour and look around."""

from typing import Any, ClassVar, TypeVar

from PyQt6.QtWidgets import QApplication, QLabel, QWidget

from spheroid.gui.cloud.document import plots
from spheroid.gui.cloud.document.fitted import COLOURINGS, FittedDocument
from spheroid.gui.cloud.document.region import Vector
from spheroid.gui.cloud.panels.lasso import CloudTool
from spheroid.gui.cloud.panels.replay import ReplayStrip
from spheroid.gui.cloud.panels.result import ProbePanel, coordinates
from spheroid.gui.cloud.scene import CloudScene
from spheroid.gui.cloud.scene.points import colouring, distance_range
from spheroid.gui.model.exports import Export
from spheroid.gui.shell.tables.workspace import TableWorkspace
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.layout import Section, column

DocumentT = TypeVar("DocumentT", bound=FittedDocument[Any])


class FittedWorkspace(TableWorkspace[DocumentT]):
    mode = "cloud"
    strip_height = 200
    gestures: ClassVar = {
        "Click a point": "Its coordinates and its foot on the shape",
        "Double-click a point": "Turn about it",
    }

    def __init__(self, document: DocumentT, shell: Shell, radius: float) -> None:
        super().__init__(document, shell)
        self._radius = radius
        self.tool = CloudTool(self._put_back)
        self.display = self._form_for("display", radius)
        self.strip = self.replay = ReplayStrip(document, shell.actions)
        self.probe = ProbePanel(radius)
        self._probe_section = Section("Point", self.probe)

    def refresh(self) -> None:
        document, probe = self.document, self.document.probe
        self.display.show_options(document.state.display, {"distance_range": distance_range(document)})
        self.replay.refresh(is_dragging=self.history.is_dragging)
        if self.replay.player.is_playing:
            self.shell.view.lower_detail()
        self._probe_section.setHidden(probe is None)
        if probe:
            self.probe.show_probe(probe, document.result)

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
        """As rows with tabs, for a spreadsheet; or just the text that is marked in a panel."""
        label = QApplication.focusWidget()
        marked = label.selectedText() if isinstance(label, QLabel) else ""
        if clipboard := QApplication.clipboard():
            clipboard.setText(marked or "".join("\t".join(row) + "\n" for row in self._results()))
            self.shell.status.show_text("Copied")

    def next_colouring(self) -> None:
        following = COLOURINGS.index(colouring(self.document)) + 1
        self.set_option("display", "colour", COLOURINGS[following % len(COLOURINGS)])

    def toggle_outliers(self) -> None:
        self.set_option("display", "outliers", not self.document.state.display.outliers)

    def toggle_orthographic(self) -> None:
        self.document.set_orthographic(not self.document.orthographic)

    def fit_to_view(self) -> None:
        if isinstance(scene := self.shell.view.scene, CloudScene):
            self.document.set_camera(scene.fitted_to_view(self.shell.view.extent))

    def look_from(self, axis: int, side: int) -> None:
        if isinstance(scene := self.shell.view.scene, CloudScene):
            self.document.set_camera(scene.along(axis, side, self.shell.view.extent))

    def _above_probe(self, section: Section) -> QWidget:
        panel = QWidget()
        panel.setLayout(column(section, self._probe_section, stretched=section))
        return panel

    def _results(self) -> list[list[str]]:
        raise NotImplementedError

    def _put_back(self) -> bool:
        """Esc ends a replay or drops the clicked point, unless there is a job for it to cancel."""
        document = self.document
        if not self.shell.worker.is_idle or (document.step is None and document.picked is None):
            return False
        if document.step is None:
            document.pick(None)
        else:
            self.replay.go_to(None)
        return True

"""What the Point cloud workspace and the playground both do: replay, probe, colour and look around."""

from functools import partialmethod
from typing import Any, TypeVar

from PyQt6.QtWidgets import QApplication, QLabel, QWidget

from spheroid.gui import cloud_commands
from spheroid.gui.cloud_lasso import CloudTool
from spheroid.gui.documents import cloud_plots
from spheroid.gui.documents.exports import Export
from spheroid.gui.documents.fitted import COLOURINGS, FittedDocument
from spheroid.gui.documents.region import Vector
from spheroid.gui.panels.layout import Section, column
from spheroid.gui.panels.replay import ReplayStrip
from spheroid.gui.panels.result import ProbePanel, coordinates
from spheroid.gui.scenes.cloud import CloudScene
from spheroid.gui.scenes.cloud_points import colouring, distance_range
from spheroid.gui.workspace import Shell, Workspace

Shown = TypeVar("Shown", bound=FittedDocument[Any])


class FittedWorkspace(Workspace[Shown]):
    kind = "cloud"
    strip_height = 200
    gestures = cloud_commands.GESTURES

    def __init__(self, document: Shown, shell: Shell, radius: float) -> None:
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
            self.shell.view.hurry()
        self._probe_section.setHidden(probe is None)
        if probe:
            self.probe.show_probe(probe, document.result)

    def unavailable(self) -> set[str]:
        last, step = len(self.document.history) - 1, self.replay.step
        needs = {
            "play_run": last > 0,
            "previous_step": step > 0,
            "next_step": step < last,
            "copy_results": bool(self.document.result) and not self.document.needs_fit,
        }
        return super().unavailable() | {name for name, is_met in needs.items() if not is_met}

    def checked(self) -> set[str]:
        states = {
            "toggle_orthographic": self.document.orthographic,
            "toggle_outliers": not self.document.state.display.outliers,
        }
        return {name for name, is_on in states.items() if is_on}

    def exports(self) -> list[Export]:
        return cloud_plots.exports(self.document)

    def point_at(self, place: Vector | None) -> None:
        self.shell.status.pointer.setText(", ".join(coordinates(place, self._radius)) if place else "")

    def click_on(self, place: Vector | None) -> None:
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
            self.shell.status.tell("Copied")

    def play_run(self) -> None:
        self.replay.player.button.click()

    def previous_step(self) -> None:
        self.replay.go_to(self.replay.step - 1)

    def next_step(self) -> None:
        self.replay.go_to(self.replay.step + 1)

    def next_colouring(self) -> None:
        following = COLOURINGS.index(colouring(self.document)) + 1
        self._set_option("display", "colour", COLOURINGS[following % len(COLOURINGS)])

    def toggle_outliers(self) -> None:
        self._set_option("display", "outliers", not self.document.state.display.outliers)

    def toggle_orthographic(self) -> None:
        self.document.set_orthographic(not self.document.orthographic)

    def fit_to_view(self) -> None:
        if isinstance(scene := self.shell.view.scene, CloudScene):
            self.document.look(scene.fitted_to_view(self.shell.view.extent))

    def _look_from(self, axis: int, side: int) -> None:
        if isinstance(scene := self.shell.view.scene, CloudScene):
            self.document.look(scene.along(axis, side, self.shell.view.extent))

    look_from_plus_x, look_from_minus_x = partialmethod(_look_from, 0, 1), partialmethod(_look_from, 0, -1)
    look_from_plus_y, look_from_minus_y = partialmethod(_look_from, 1, 1), partialmethod(_look_from, 1, -1)
    look_from_plus_z, look_from_minus_z = partialmethod(_look_from, 2, 1), partialmethod(_look_from, 2, -1)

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

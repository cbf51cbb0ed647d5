"""Showing the current workspace in the docks and the 3-D view."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from PyQt6.QtCore import QObject

from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.shell import registry
from spheroid.gui.shell.docks import Docks
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets.status import StatusBar
from spheroid.gui.widgets.tool import Tool
from spheroid.gui.widgets.view import SceneView

_PAUSE_MS = 5


class Presenter(QObject):
    """Shows a workspace's panels and scene, a new one's in separate turns of the event loop."""

    def __init__(self, docks: Docks, view: SceneView, status: StatusBar) -> None:
        super().__init__(view)
        self._docks, self._view, self._status = docks, view, status
        self._requested: Workspace[Any] | None = None
        self._displayed: Workspace[Any] | None = None
        self._built: WeakSet[Workspace[Any]] = WeakSet()
        self._steps: list[Callable[[], object]] = []
        self._timer = single_shot_timer(self, self._step)
        view.hovered.connect(lambda place: self._displayed.on_hover(place) if self._displayed else None)
        view.clicked.connect(lambda place: self._displayed.on_click(place) if self._displayed else None)
        view.right_clicked.connect(lambda at: self._displayed.on_right_click(at) if self._displayed else None)

    @property
    def is_done(self) -> bool:
        return not self._steps

    @property
    def tool(self) -> Tool:
        """The mouse tool of the workspace in the 3-D view."""
        return self._displayed.tool if self._displayed else Tool()

    def present(self, workspace: Workspace[Any] | None) -> None:
        """Start showing `workspace`, or redraw it if it is already shown."""
        if workspace is not self._requested:
            self._requested, self._displayed = workspace, None
            self._steps = [partial(self._docks.show, workspace), self._show_scene]
            if workspace is None or workspace in self._built:
                self.finish()
            else:
                self._timer.start(_PAUSE_MS)
        elif self.is_done:
            self._docks.show(workspace)
            self._view.redraw()

    def finish(self) -> None:
        """Run the remaining steps of `present` at once."""
        while self._steps:
            self._steps.pop(0)()

    def _step(self) -> None:
        if self._steps:
            self._steps.pop(0)()
            self._timer.start(_PAUSE_MS)

    def _show_scene(self) -> None:
        workspace = self._displayed = self._requested
        self._docks.show(workspace)
        if workspace and workspace.has_scene:
            scene_class = registry.load(registry.DOCUMENT_KINDS[workspace.document.kind].scene)
            self._view.show_scene(partial(scene_class, document=workspace.document))
        else:
            self._view.show_scene(None)
        self._status.pointer.clear()
        if workspace:
            self._built.add(workspace)
        if window := self._view.window():
            window.update()  # Repaint the toolbar, which keeps a sliver of a hidden button.

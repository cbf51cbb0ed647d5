"""Putting the current workspace on show."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from PyQt6.QtCore import QObject, QTimer

from spheroid.gui.shell import registry
from spheroid.gui.shell.docks import Docks
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets.status import StatusBar
from spheroid.gui.widgets.tool import Tool
from spheroid.gui.widgets.view import SceneView

_PAUSE_MS = 5


class Presenter(QObject):
    """A new workspace's panels and its scene each take a turn of the event loop, so neither holds it long."""

    def __init__(self, docks: Docks, view: SceneView, status: StatusBar) -> None:
        super().__init__(view)
        self._docks, self._view, self._status = docks, view, status
        self._wanted: Workspace[Any] | None = None
        self._in_view: Workspace[Any] | None = None
        self._seen: WeakSet[Workspace[Any]] = WeakSet()
        self._steps: list[Callable[[], object]] = []
        self._pause = QTimer(self)
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(self._step)
        view.hovered.connect(lambda place: self._in_view.on_hover(place) if self._in_view else None)
        view.clicked.connect(lambda place: self._in_view.on_click(place) if self._in_view else None)

    @property
    def is_done(self) -> bool:
        return not self._steps

    @property
    def tool(self) -> Tool:
        return self._in_view.tool if self._in_view else Tool()

    def present(self, workspace: Workspace[Any] | None) -> None:
        """It is called again at each change."""
        if workspace is not self._wanted:
            self._wanted, self._in_view = workspace, None
            self._steps = [partial(self._docks.show, workspace), self._show_scene]
            if workspace is None or workspace in self._seen:
                self.finish()
            else:
                self._pause.start(_PAUSE_MS)
        elif self.is_done:
            self._docks.show(workspace)
            self._view.redraw()

    def finish(self) -> None:
        while self._steps:
            self._steps.pop(0)()

    def _step(self) -> None:
        if self._steps:
            self._steps.pop(0)()
            self._pause.start(_PAUSE_MS)

    def _show_scene(self) -> None:
        workspace = self._in_view = self._wanted
        self._docks.show(workspace)
        if workspace and workspace.has_scene:
            scene_class = registry.load(registry.DOCUMENT_KINDS[workspace.document.kind].scene)
            self._view.show_scene(partial(scene_class, document=workspace.document))
        else:
            self._view.show_scene(None)
        self._status.pointer.clear()
        if workspace:
            self._seen.add(workspace)
        if window := self._view.window():
            window.update()  # Or the toolbar keeps a sliver of the button that it has just hidden.

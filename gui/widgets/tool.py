"""How a workspace takes the mouse and the keys in the 3-D view before the camera does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QKeyEvent

from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.render.scene import Scene


@dataclass(frozen=True)
class Pointer:
    """`x` and `y` count pixels from the view's lower left corner, as a camera does."""

    x: float
    y: float
    size: Size
    scene: Scene[Any]
    button: Qt.MouseButton = Qt.MouseButton.NoButton
    shift: bool = False
    control: bool = False
    alt: bool = False

    @property
    def camera(self) -> Camera:
        return self.scene.camera(self.size)

    @cached_property
    def place(self) -> Any:
        """What the scene has under the pointer, or None."""
        return self.scene.pick(self.x, self.y, self.size)


class Tool:
    """A method that returns True has claimed its event. This one claims nothing."""

    def press(self, pointer: Pointer) -> bool:
        """A press that is claimed is followed by `drag` and `release`."""
        return False

    def drag(self, pointer: Pointer) -> None:
        pass

    def release(self, pointer: Pointer) -> None:
        pass

    def double_click(self, pointer: Pointer) -> None:
        pass

    def wheel(self, pointer: Pointer, steps: float) -> bool:
        return False

    def cursor(self, pointer: Pointer) -> Qt.CursorShape | None:
        """It is asked whenever the pointer moves with no button down."""
        return None

    def key(self, event: QKeyEvent) -> bool:
        return False

    def cancel(self) -> bool:
        """Esc was pressed."""
        return False

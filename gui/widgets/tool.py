"""Mouse tools, which get the 3-D view's input before the camera does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QInputEvent

from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.render.scene import Scene


@dataclass(frozen=True)
class Pointer:
    """A mouse event in the 3-D view. `x` and `y` are pixels from its lower left corner."""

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


def modifier_keys(event: QInputEvent) -> tuple[bool, bool, bool]:
    """Return whether Shift, Ctrl and Alt are down."""
    held, key = event.modifiers(), Qt.KeyboardModifier
    return key.ShiftModifier in held, key.ControlModifier in held, key.AltModifier in held


class Tool:
    """The base tool, which handles nothing. A method returns True if it has handled its event."""

    def press(self, pointer: Pointer) -> bool:
        """Return whether the tool takes this press. If so, `drag` and `release` follow."""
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
        """Return the cursor for a pointer with no button down, or None for the arrow."""
        return None

    def cancel(self) -> bool:
        """Respond to Esc, and return whether there was anything to cancel."""
        return False

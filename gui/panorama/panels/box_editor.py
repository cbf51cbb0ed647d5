"""What the mouse does to boxes. Every view hands its events here, with the lens that it sees through."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PyQt6.QtCore import QObject, Qt, pyqtSignal

from spheroid.core.errors import InputError
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import PanoramaDocument, editing, geometry
from spheroid.gui.panorama.document.editing import Side
from spheroid.gui.panorama.document.handles import ROLL, Handles
from spheroid.gui.panorama.document.projections import FlatLens, Lens, Pixel
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.scene import PanoramaScene
from spheroid.gui.shell.history import History
from spheroid.gui.widgets.tool import Pointer, Tool

Cursor = Qt.CursorShape
_Kind = Literal["Draw", "Select", "Move", "Resize", "Roll"]

_STEADY = 4
"""A click may wander by fewer pixels than this, and moves nothing."""
_ROLL_STEP = 15
_NEW_BOX_PIXELS = 70
_RESIZING = (Cursor.SizeHorCursor, Cursor.SizeBDiagCursor, Cursor.SizeVerCursor, Cursor.SizeFDiagCursor)


@dataclass(frozen=True)
class Touch:
    lens: Lens
    pixel: Pixel
    shift: bool = False
    control: bool = False
    alt: bool = False

    @property
    def toward(self) -> Floats:
        return self.lens.toward(self.pixel)

    @property
    def place(self) -> Floats | None:
        """The direction, unless the pointer is beside the picture."""
        return self.toward if self.lens.covers(self.pixel) else None


@dataclass
class _Gesture:
    kind: _Kind
    start: Touch
    state: PanoramaState
    """As it was at the press."""
    boxes: Sequence[Box] = ()
    grip: Floats | None = None
    """The point by which `boxes[held]` is being moved."""
    held: int = 0
    side: Side = ROLL
    slack: Pixel = (0, 0)
    """From the pointer to the handle that it holds."""
    has_moved: bool = False
    left: PanoramaState | None = None
    """As the last step of the drag left it."""

    def holds(self, state: PanoramaState) -> bool:
        """A key or a detection in the middle of the drag may have put other boxes in the selection."""
        before = self.left or self.state
        now, then = ([box.angles for box in each.chosen] for each in (state, before))
        return state.current == before.current and now == then


class Editor(QObject):
    finished = pyqtSignal()
    """A drag has ended, or a click has selected."""
    opened = pyqtSignal()
    """The selected box was double-clicked."""
    refused = pyqtSignal(str)
    """Why boxes could not be added."""

    def __init__(self, document: PanoramaDocument, history: History[PanoramaState]) -> None:
        super().__init__()
        self._document, self._history = document, history
        self.is_drawing = False
        """A plain drag draws a box."""
        self._gesture: _Gesture | None = None

    @property
    def is_dragging(self) -> bool:
        return self._gesture is not None and self._gesture.has_moved

    def change(self, text: str, state: PanoramaState) -> None:
        self._document.camera = self._document.gaze  # Left to itself it would follow the boxes.
        self._history.change(text, state)

    def change_chosen(self, verb: str, state: PanoramaState) -> None:
        self.change(f"{verb} {'Boxes' if len(self._document.state.selection) > 1 else 'Box'}", state)

    def add(self, verb: str, *boxes: Box) -> bool:
        """Whether the panorama had room for them."""
        try:
            state = self._document.state.with_added(*boxes)
        except InputError as error:
            self.refused.emit(str(error))
            return False
        self.change(f"{verb} {'Boxes' if len(boxes) > 1 else 'Box'}", state)
        return True

    def press(self, touch: Touch) -> bool:
        """Whether it begins a gesture. Otherwise the view may use the drag to look around."""
        self._gesture = gesture = self._gesture_at(touch)
        if gesture and gesture.kind == "Move" and gesture.state is not self._document.state:
            self._document.state = gesture.state
        return gesture is not None

    def drag(self, touch: Touch) -> None:
        gesture, document = self._gesture, self._document
        if not gesture or not (gesture.has_moved or math.dist(touch.pixel, gesture.start.pixel) >= _STEADY):
            return
        is_first, gesture.has_moved, state = not gesture.has_moved, True, document.state
        if is_first:
            self._history.set_dragging(True)
            document.is_held = True
        if gesture.kind == "Select":
            document.band = self._drawn(gesture.start, touch)
            document.redraw()
        elif gesture.kind == "Draw" and is_first:
            if self.add("Draw", self._drawn(gesture.start, touch)):
                gesture.left = document.state
            else:
                self._end()
        elif gesture.holds(state):
            tidy = map(editing.tidied, self._dragged(gesture, touch), state.chosen)
            boxes = list(map(editing.with_angles, state.chosen, (box.angles for box in tidy)))
            self.change_chosen(gesture.kind, state.with_chosen(boxes))
            gesture.left = document.state

    def release(self, touch: Touch) -> None:
        if not (gesture := self._gesture):
            return
        state, band = self._document.state, self._document.band
        if band:
            within = np.flatnonzero(geometry.holds([band], geometry.centres(state.boxes))).tolist()
            self._document.select(*dict.fromkeys([*state.selection, *within]))
        elif not gesture.has_moved and gesture.kind not in ("Resize", "Roll"):
            self.click(touch.place, adds=touch.shift or touch.control)
        self._end()
        self.finished.emit()

    def cancel(self) -> bool:
        """Whether there was a drag to take back."""
        gesture, state = self._gesture, self._document.state
        if gesture and gesture.left and gesture.holds(state) and state.current == gesture.state.current:
            text, before = self._history.stack.undoText(), gesture.state
            if len(state.runs) != len(before.runs):  # A detection has begun meanwhile, and stays.
                text, before = "Cancel Drag", replace(before, runs=state.runs)
            self._history.change(text, before)
        if gesture:
            self._end()
        return gesture is not None

    def click(self, place: Floats | None, *, adds: bool = False) -> None:
        state = self._document.state
        index = None if place is None else geometry.box_at(state.boxes, place)
        kept = [each for each in state.selection if each != index] if adds else []
        self._document.select(
            *kept, *([] if index is None or (adds and index in state.selection) else [index])
        )

    def double_click(self, touch: Touch) -> None:
        if touch.shift or touch.control or (place := touch.place) is None:
            return
        self.click(place)
        if self._document.state.selection:
            self.opened.emit()
        else:
            self.add_at(place, touch.lens)

    def add_at(self, place: Floats, lens: Lens) -> None:
        """A box of a size that is easy to take hold of."""
        (lon, lat), side = geometry.lon_lat(place).tolist(), min(_NEW_BOX_PIXELS / lens.sharpness, 20)
        box = editing.tidied(Box(lon, lat, round(side, 1), round(side, 1), label=self._document.pen))
        self.add("Add", box)

    def cursor(self, touch: Touch) -> Cursor | None:
        gesture = self._gesture_at(touch)
        match gesture and gesture.kind:
            case "Draw" | "Select":
                return Cursor.CrossCursor
            case "Move":
                return Cursor.SizeAllCursor
            case "Roll":
                return Cursor.PointingHandCursor
            case "Resize" if gesture:
                right, up = np.nan_to_num(touch.pixel - touch.lens.pixels(geometry.centres(gesture.boxes))[0])
                turn = math.atan2(up, right) / (math.pi / 4)
                return _RESIZING[(2 * round((turn - 1) / 2) + 1 if all(gesture.side) else round(turn)) % 4]
        return None

    def _gesture_at(self, touch: Touch) -> _Gesture | None:
        state = self._document.state
        if len(state.chosen) == 1 and not touch.control:
            handles = Handles.of(state.chosen[0], touch.lens)
            if side := handles.at(touch.pixel):
                x, y = (handles.pixels[side] - touch.pixel).tolist()
                kind: _Kind = "Roll" if side == ROLL else "Resize"
                return _Gesture(kind, touch, state, state.chosen, side=side, slack=(x, y))
        if (place := touch.place) is None:
            return None
        if touch.shift:
            return _Gesture("Select", touch, state)
        if touch.control or self.is_drawing:
            return _Gesture("Draw", touch, state)
        held = geometry.box_at(state.chosen, place)
        # Elsewhere a drag on any other box looks around, or there would be no way to turn a crowded globe.
        may_grab = held is None and isinstance(touch.lens, FlatLens)
        if may_grab and (index := geometry.box_at(state.boxes, place)) is not None:
            state, held = replace(state, selection=(index,)), 0
        return None if held is None else _Gesture("Move", touch, state, state.chosen, place, held)

    def _dragged(self, gesture: _Gesture, touch: Touch) -> Sequence[Box]:
        if gesture.kind == "Draw":
            return [self._drawn(gesture.start, touch)]
        to = touch.lens.toward((touch.pixel[0] + gesture.slack[0], touch.pixel[1] + gesture.slack[1]))
        if gesture.grip is not None:
            leader = gesture.boxes[gesture.held]
            gesture.boxes = editing.moved([leader, *gesture.boxes], gesture.grip, to)[1:]
            gesture.grip = to
            return gesture.boxes
        if gesture.kind == "Roll":
            return [editing.rolled(gesture.boxes[0], to, _ROLL_STEP if touch.shift else None)]
        return [editing.resized(gesture.boxes[0], gesture.side, to, from_centre=touch.alt)]

    def _drawn(self, start: Touch, touch: Touch) -> Box:
        first, second, up = touch.lens.diagonal(start.pixel, touch.pixel)
        if touch.alt:
            first, second = start.toward, touch.toward
        box = editing.drawn(first, second, up, from_centre=touch.alt)
        return editing.tidied(replace(box, label=self._document.pen))

    def _end(self) -> None:
        self._gesture = self._document.band = None
        self._document.is_held = False
        self._history.set_dragging(False)
        self._document.notify()


class EditingTool(Tool):
    """It passes the 3-D view's mouse to the editor."""

    def __init__(self, editor: Editor, back_out: Callable[[], bool]) -> None:
        self._editor, self._back_out = editor, back_out

    def press(self, pointer: Pointer) -> bool:
        return pointer.button == Qt.MouseButton.LeftButton and self._editor.press(_touch(pointer))

    def drag(self, pointer: Pointer) -> None:
        self._editor.drag(_touch(pointer))

    def release(self, pointer: Pointer) -> None:
        self._editor.release(_touch(pointer))

    def double_click(self, pointer: Pointer) -> None:
        if pointer.button == Qt.MouseButton.LeftButton:
            self._editor.double_click(_touch(pointer))

    def cursor(self, pointer: Pointer) -> Cursor | None:
        return self._editor.cursor(_touch(pointer))

    def cancel(self) -> bool:
        return self._editor.cancel() or self._back_out()


def _touch(pointer: Pointer) -> Touch:
    assert isinstance(pointer.scene, PanoramaScene)
    lens = pointer.scene.lens(pointer.size)
    return Touch(lens, (pointer.x, pointer.y), pointer.shift, pointer.control, pointer.alt)

"""Editing boxes with the mouse. Every view passes its events here, with its projection."""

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
from spheroid.gui.panorama.document.projections import FlatProjection, Pixel, Projection
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.scene import PanoramaScene
from spheroid.gui.shell.history import History
from spheroid.gui.widgets.tool import Pointer, Tool

Cursor = Qt.CursorShape
_Kind = Literal["Draw", "Select", "Move", "Resize", "Roll"]

_DRAG_THRESHOLD = 4
"""The pixels that the pointer must move before a press becomes a drag."""
_ROLL_STEP = 15
_NEW_BOX_PIXELS = 70
_RESIZE_CURSORS = (Cursor.SizeHorCursor, Cursor.SizeBDiagCursor, Cursor.SizeVerCursor, Cursor.SizeFDiagCursor)


@dataclass(frozen=True)
class ViewPointer:
    """The pointer's position in a view, with the modifier keys that are down."""

    projection: Projection
    pixel: Pixel
    shift: bool = False
    control: bool = False
    alt: bool = False

    @property
    def direction(self) -> Floats:
        return self.projection.direction_at(self.pixel)

    @property
    def hit(self) -> Floats | None:
        """The direction under the pointer, or None if it is outside the panorama."""
        return self.direction if self.projection.covers(self.pixel) else None


@dataclass
class _Gesture:
    """A press and the drag that follows it."""

    kind: _Kind
    start: ViewPointer
    state: PanoramaState
    """The state at the press."""
    boxes: Sequence[Box] = ()
    grab_point: Floats | None = None
    """The point by which `boxes[grabbed]` is being moved."""
    grabbed: int = 0
    side: Side = ROLL
    handle_offset: Pixel = (0, 0)
    """The pixels from the pointer to the handle that it is dragging."""
    has_moved: bool = False
    last_state: PanoramaState | None = None
    """The state after the drag's last step."""

    def is_current(self, state: PanoramaState) -> bool:
        """Return whether the dragged boxes are still the selection, which a key or a detection can change."""
        before = self.last_state or self.state
        now, then = ([box.angles for box in each.selected_boxes] for each in (state, before))
        return state.current == before.current and now == then


class BoxEditor(QObject):
    """Turns presses, drags and clicks into selections and undoable edits."""

    finished = pyqtSignal()
    """Emitted when a drag ends, or a click has selected."""
    opened = pyqtSignal()
    """Emitted when a box is double-clicked."""
    refused = pyqtSignal(str)
    """Emitted with the reason when boxes cannot be added."""

    def __init__(self, document: PanoramaDocument, history: History[PanoramaState]) -> None:
        super().__init__()
        self._document, self._history = document, history
        self.is_drawing = False
        """Whether a drag without modifier keys draws a box."""
        self._gesture: _Gesture | None = None

    @property
    def is_dragging(self) -> bool:
        return self._gesture is not None and self._gesture.has_moved

    def change(self, text: str, state: PanoramaState) -> None:
        """Make `state` an undo step called `text`, without letting the default camera move."""
        self._document.camera = self._document.view_camera
        self._history.change(text, state)

    def change_selected(self, verb: str, state: PanoramaState) -> None:
        """Make `state` an undo step called "`verb` Box" or "`verb` Boxes"."""
        self.change(f"{verb} {'Boxes' if len(self._document.state.selection) > 1 else 'Box'}", state)

    def add(self, verb: str, *boxes: Box) -> bool:
        """Add boxes as an undo step, and return whether the limit on boxes allowed it."""
        try:
            state = self._document.state.with_added(*boxes)
        except InputError as error:
            self.refused.emit(str(error))
            return False
        self.change(f"{verb} {'Boxes' if len(boxes) > 1 else 'Box'}", state)
        return True

    def press(self, pointer: ViewPointer) -> bool:
        """Start a gesture, and return whether there is one. If not, the view may use the drag to turn."""
        self._gesture = gesture = self._gesture_at(pointer)
        if gesture and gesture.kind == "Move" and gesture.state is not self._document.state:
            self._document.state = gesture.state
        return gesture is not None

    def drag(self, pointer: ViewPointer) -> None:
        """Continue the gesture: draw, move, resize or roll boxes, or stretch the selection's outline."""
        gesture, document = self._gesture, self._document
        if not gesture or not (
            gesture.has_moved or math.dist(pointer.pixel, gesture.start.pixel) >= _DRAG_THRESHOLD
        ):
            return
        is_first = not gesture.has_moved
        gesture.has_moved = True
        state = document.state
        if is_first:
            self._history.set_dragging(True)
            document.is_dragging = True
        if gesture.kind == "Select":
            document.rubber_band = self._dragged_out_box(gesture.start, pointer)
            document.redraw()
        elif gesture.kind == "Draw" and is_first:
            if self.add("Draw", self._dragged_out_box(gesture.start, pointer)):
                gesture.last_state = document.state
            else:
                self._end()
        elif gesture.is_current(state):
            rounded_boxes = map(editing.rounded, self._dragged(gesture, pointer), state.selected_boxes)
            boxes = list(
                map(editing.with_angles, state.selected_boxes, (box.angles for box in rounded_boxes))
            )
            self.change_selected(gesture.kind, state.with_selected(boxes))
            gesture.last_state = document.state

    def release(self, pointer: ViewPointer) -> None:
        if not (gesture := self._gesture):
            return
        state, rubber_band = self._document.state, self._document.rubber_band
        if rubber_band:
            enclosed = np.flatnonzero(
                geometry.contains([rubber_band], geometry.centres(state.boxes))
            ).tolist()
            self._document.select(*dict.fromkeys([*state.selection, *enclosed]))
        elif not gesture.has_moved and gesture.kind not in ("Resize", "Roll"):
            self.click(pointer.hit, adds=pointer.shift or pointer.control)
        self._end()
        self.finished.emit()

    def cancel(self) -> bool:
        """Undo the gesture that is under way, and return whether there was one."""
        gesture, state = self._gesture, self._document.state
        if (
            gesture
            and gesture.last_state
            and gesture.is_current(state)
            and state.current == gesture.state.current
        ):
            text, before = self._history.stack.undoText(), gesture.state
            if len(state.runs) != len(before.runs):  # A detection has begun meanwhile, and stays.
                text, before = "Cancel Drag", replace(before, runs=state.runs)
            self._history.change(text, before)
        if gesture:
            self._end()
        return gesture is not None

    def click(self, hit: Floats | None, *, adds: bool = False) -> None:
        """Select the box at `hit`, or none. With `adds`, toggle it within the selection."""
        state = self._document.state
        index = None if hit is None else geometry.box_at(state.boxes, hit)
        kept = [each for each in state.selection if each != index] if adds else []
        self._document.select(
            *kept, *([] if index is None or (adds and index in state.selection) else [index])
        )

    def double_click(self, pointer: ViewPointer) -> None:
        """Zoom to the box under the pointer, or add one if there is none."""
        if pointer.shift or pointer.control or (hit := pointer.hit) is None:
            return
        self.click(hit)
        if self._document.state.selection:
            self.opened.emit()
        else:
            self.add_at(hit, pointer.projection)

    def add_at(self, hit: Floats, projection: Projection) -> None:
        """Add a square box at a direction, large enough on screen to grab."""
        lon, lat = geometry.lon_lat(hit).tolist()
        side = min(_NEW_BOX_PIXELS / projection.pixels_per_degree, 20)
        box = editing.rounded(
            Box(lon, lat, round(side, 1), round(side, 1), label=self._document.current_class)
        )
        self.add("Add", box)

    def cursor(self, pointer: ViewPointer) -> Cursor | None:
        """Return the cursor for the gesture that a press here would start."""
        gesture = self._gesture_at(pointer)
        match gesture and gesture.kind:
            case "Draw" | "Select":
                return Cursor.CrossCursor
            case "Move":
                return Cursor.SizeAllCursor
            case "Roll":
                return Cursor.PointingHandCursor
            case "Resize" if gesture:
                right, up = np.nan_to_num(
                    pointer.pixel - pointer.projection.pixels(geometry.centres(gesture.boxes))[0]
                )
                octant = math.atan2(up, right) / (math.pi / 4)
                return _RESIZE_CURSORS[
                    (2 * round((octant - 1) / 2) + 1 if all(gesture.side) else round(octant)) % 4
                ]
        return None

    def _gesture_at(self, pointer: ViewPointer) -> _Gesture | None:
        """Return the gesture that a press here would start, if any."""
        state = self._document.state
        if len(state.selected_boxes) == 1 and not pointer.control:
            handles = Handles.of(state.selected_boxes[0], pointer.projection)
            if side := handles.at(pointer.pixel):
                x, y = (handles.pixels[side] - pointer.pixel).tolist()
                kind: _Kind = "Roll" if side == ROLL else "Resize"
                return _Gesture(kind, pointer, state, state.selected_boxes, side=side, handle_offset=(x, y))
        if (hit := pointer.hit) is None:
            return None
        if pointer.shift:
            return _Gesture("Select", pointer, state)
        if pointer.control or self.is_drawing:
            return _Gesture("Draw", pointer, state)
        grabbed = geometry.box_at(state.selected_boxes, hit)
        # In 3-D a drag on an unselected box turns the view, or a globe full of boxes could not be turned.
        may_grab = grabbed is None and isinstance(pointer.projection, FlatProjection)
        if may_grab and (index := geometry.box_at(state.boxes, hit)) is not None:
            state, grabbed = replace(state, selection=(index,)), 0
        return (
            None if grabbed is None else _Gesture("Move", pointer, state, state.selected_boxes, hit, grabbed)
        )

    def _dragged(self, gesture: _Gesture, pointer: ViewPointer) -> Sequence[Box]:
        """Return the gesture's boxes as the pointer now has them."""
        if gesture.kind == "Draw":
            return [self._dragged_out_box(gesture.start, pointer)]
        to = pointer.projection.direction_at(
            (pointer.pixel[0] + gesture.handle_offset[0], pointer.pixel[1] + gesture.handle_offset[1])
        )
        if gesture.grab_point is not None:
            grabbed_box = gesture.boxes[gesture.grabbed]
            gesture.boxes = editing.moved([grabbed_box, *gesture.boxes], gesture.grab_point, to)[1:]
            gesture.grab_point = to
            return gesture.boxes
        if gesture.kind == "Roll":
            return [editing.rolled(gesture.boxes[0], to, _ROLL_STEP if pointer.shift else None)]
        return [editing.resized(gesture.boxes[0], gesture.side, to, from_centre=pointer.alt)]

    def _dragged_out_box(self, start: ViewPointer, pointer: ViewPointer) -> Box:
        first, second, up = pointer.projection.diagonal(start.pixel, pointer.pixel)
        if pointer.alt:
            first, second = start.direction, pointer.direction
        box = editing.from_corners(first, second, up, from_centre=pointer.alt)
        return editing.rounded(replace(box, label=self._document.current_class))

    def _end(self) -> None:
        self._gesture = None
        self._document.rubber_band = None
        self._document.is_dragging = False
        self._history.set_dragging(False)
        self._document.notify()


class EditingTool(Tool):
    """Passes the 3-D view's mouse events to the box editor."""

    def __init__(self, editor: BoxEditor, escape: Callable[[], bool]) -> None:
        self._editor, self._escape = editor, escape

    def press(self, pointer: Pointer) -> bool:
        return pointer.button == Qt.MouseButton.LeftButton and self._editor.press(_view_pointer(pointer))

    def drag(self, pointer: Pointer) -> None:
        self._editor.drag(_view_pointer(pointer))

    def release(self, pointer: Pointer) -> None:
        self._editor.release(_view_pointer(pointer))

    def double_click(self, pointer: Pointer) -> None:
        if pointer.button == Qt.MouseButton.LeftButton:
            self._editor.double_click(_view_pointer(pointer))

    def cursor(self, pointer: Pointer) -> Cursor | None:
        return self._editor.cursor(_view_pointer(pointer))

    def cancel(self) -> bool:
        return self._editor.cancel() or self._escape()


def _view_pointer(pointer: Pointer) -> ViewPointer:
    assert isinstance(pointer.scene, PanoramaScene)
    projection = pointer.scene.projection(pointer.size)
    return ViewPointer(projection, (pointer.x, pointer.y), pointer.shift, pointer.control, pointer.alt)

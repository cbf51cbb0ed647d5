"""An open panorama and its boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spheroid.core.detection import DetectOptions
from spheroid.core.options import Control, option
from spheroid.core.records.boxes import Box
from spheroid.gui.documents import geometry
from spheroid.gui.documents.base import Document, Source

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class PanoramaDisplay:
    outlines: bool = option(True, Control("Outlines", "Draw each box's edges on the sphere.", "switch"))
    rectangles: bool = option(
        True, Control("Tangent rectangles", "Draw each box on the plane that touches its centre.", "switch")
    )
    gaussians: bool = option(
        True, Control("Gaussians", "Draw each box's density, and its ellipse at one sigma.", "switch")
    )
    labels: bool = option(True, Control("Labels", "Write each box's label and score.", "switch"))


@dataclass(frozen=True)
class PanoramaState:
    """A box with a score is the detector's. One without is the user's: drawn, corrected or loaded as true."""

    boxes: tuple[Box, ...] = ()
    selected: int | None = None
    options: DetectOptions = field(default_factory=DetectOptions)
    display: PanoramaDisplay = field(default_factory=PanoramaDisplay)

    @property
    def box(self) -> Box | None:
        return None if self.selected is None else self.boxes[self.selected]

    def with_boxes(self, boxes: Sequence[Box]) -> Self:
        """The selected box stays so if it is among `boxes`."""
        kept = next((index for index, box in enumerate(boxes) if box is self.box), None)
        return replace(self, boxes=tuple(boxes), selected=0 if kept is None and boxes else kept)

    def with_added(self, box: Box) -> Self:
        return replace(self, boxes=(*self.boxes, box), selected=len(self.boxes))

    def with_selected_changed(self, **changes: Any) -> Self:
        if self.selected is None:
            return self
        boxes = list(self.boxes)
        boxes[self.selected] = replace(boxes[self.selected], score=None, **changes)
        return replace(self, boxes=tuple(boxes))

    def without_selected(self) -> Self:
        if self.selected is None:
            return self
        boxes = self.boxes[: self.selected] + self.boxes[self.selected + 1 :]
        return replace(self, boxes=boxes, selected=min(self.selected, len(boxes) - 1) if boxes else None)

    def with_detections(self, found: Sequence[Box]) -> Self:
        """`found` replaces the detector's earlier boxes, less those that repeat one of the user's."""
        own = [box for box in self.boxes if box.score is None]
        return self.with_boxes([*own, *geometry.without_repeats(found, own)])


class PanoramaDocument(Document[PanoramaState]):
    def __init__(self, source: Source, image: Pixels, boxes: Sequence[Box] = ()) -> None:
        super().__init__(source, PanoramaState().with_boxes(boxes))
        self.image = image
        """`(H, W, 3)`, reduced for drawing. The detector sees the original."""
        self.boxes_path: Path | None = None
        self._saved = self.state.boxes

    @property
    def has_unsaved_work(self) -> bool:
        return self.state.boxes != self._saved

    def mark_saved(self, boxes: tuple[Box, ...], path: Path) -> None:
        self._saved, self.boxes_path = boxes, path
        self._notify()

    def select(self, index: int | None) -> None:
        self.state = replace(self.state, selected=index)

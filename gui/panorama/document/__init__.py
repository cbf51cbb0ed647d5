"""One or many open panoramas, of which one is on show."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spheroid.core.records.boxes import Box, folded
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.document import Document, Source
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.class_keys import ClassKeys, by_class
from spheroid.gui.panorama.document.conflicts import Baseline
from spheroid.gui.panorama.document.evaluation import Outcomes
from spheroid.gui.panorama.document.figures import Figure
from spheroid.gui.panorama.document.state import DetectionRun, PanoramaState

Pixels = NDArray[np.uint8]
ViewName = Literal["globe", "inside", "flat"]

# Boxes lie on photographs, under dark lettering, so their colours are light.
CLASS_COLOURS = (
    *("#ffc233", "#4fd1ff", "#ff8fc7", "#3fe0a8", "#ff8a50", "#b79bff"),
    *("#c8ec4a", "#7fa8ff", "#ff6f7d", "#8ff0e6", "#e8b98a", "#e58bff"),
)
_SMALLEST_LEVEL = 512


@dataclass(frozen=True, eq=False)
class Picture:
    """A panorama `(H, W, 3)` at sizes that halve, so that no view has to shrink it far."""

    levels: tuple[Pixels, ...]
    checksum: int | None = None
    """Of its file."""
    is_blank: bool = False
    """It stands in for one that has not been read."""

    @classmethod
    def of(cls, pixels: Pixels, checksum: int | None = None) -> Self:
        levels, image = [np.require(pixels, requirements=["C", "W"])], Image.fromarray(pixels)
        while image.width >= 2 * _SMALLEST_LEVEL:
            image = image.reduce(2)
            levels.append(np.array(image))
        return cls(tuple(levels), checksum)

    def level(self, width: float) -> Pixels:
        """The smallest that is as wide, or else the largest."""
        return next((level for level in reversed(self.levels) if level.shape[1] >= width), self.levels[0])


BLANK = Picture((np.full((2, 4, 3), 128, dtype=np.uint8),), is_blank=True)


def source_of(images: Sequence[Path]) -> Source:
    """Several images go by the name of their folder. Their stamp tells one choice of them from another."""
    if len(images) == 1:
        return Source.of(images[0])
    folder = Path(os.path.commonpath([image.parent for image in images if image.anchor == images[0].anchor]))
    return Source(folder, stamp=(len(images), crc32(b"\0".join(map(os.fsencode, images)))))


@dataclass(frozen=True, eq=False)
class BoxesFile:
    """A file that the document's boxes were imported from or saved in."""

    path: Path
    baseline: Baseline
    run: DetectionRun | None = None
    """The import that read it. While that is undone, this record does not count."""


class PanoramaDocument(Document[PanoramaState]):
    kind = "panorama"

    def __init__(self, source: Source, state: PanoramaState, picture: Picture = BLANK) -> None:
        super().__init__(source, state.settled())
        self.picture = picture
        """The current sheet's, reduced for drawing. The detector sees the original."""
        self.view: ViewName = "globe"
        self.notice = ""
        """What the user is told when it opens."""
        self.boxes_files: tuple[BoxesFile, ...] = ()
        """The newest first."""
        self.imported: tuple[Path, ...] = ()
        """The files of boxes that have been read, which no export may replace."""
        self.palette: dict[str, str] = {}
        """Each class keeps the colour that it first got."""
        self.pen = Box.label
        """The class of the next box that is drawn."""
        self.figures: tuple[Figure, ...] = ()
        self.band: Box | None = None
        """The region that is being dragged out to select boxes."""
        self.is_held = False
        """Boxes are being dragged, so what is slow to work out may lag."""
        self._outcomes: Outcomes | None = None
        self._latest_runs: dict[str, DetectionRun] = {}
        self.class_keys = ClassKeys()
        self.assign_class_keys()
        for box in self.state.boxes:
            self.colour_of(box.label)

    @property
    def state(self) -> PanoramaState:
        return self._state

    @state.setter
    def state(self, state: PanoramaState) -> None:
        self._state = state.with_latest_runs(self._latest_runs).settled()
        self.assign_class_keys()
        self.notify()

    def update_run(self, run: DetectionRun) -> None:
        """Replace a run by its newer version, here and in every state that undo or redo restores."""
        self._latest_runs[run.key] = run
        self.state = self.state.with_latest_runs({run.key: run})

    @property
    def boxes_path(self) -> Path | None:
        """Where Save Boxes writes."""
        return file.path if (file := self.boxes_file()) else None

    def boxes_file(self, path: Path | None = None) -> BoxesFile | None:
        """Return the newest record of the file `path`, or by default of any file, that is not undone."""
        files = (file for file in self.boxes_files if file.run is None or self.state.has_run(file.run))
        return next((file for file in files if path is None or file.path.resolve() == path.resolve()), None)

    @property
    def image(self) -> Pixels:
        return self.picture.levels[0]

    @property
    def work(self) -> object:
        state = self.state
        sheets = tuple(
            (sheet.fov, sheet.own, sheet.dismissed, state.offer(index))
            for index, sheet in enumerate(state.sheets)
        )
        return sheets, state.sieve if state.runs else None, state.colours

    @property
    def gaze(self) -> Camera:
        """Its azimuth and elevation are the longitude and latitude that every view faces."""
        return self.camera or _facing(self.state.boxes)

    @property
    def outcomes(self) -> Outcomes | None:
        """How the current boxes compare with the true ones, if those are known."""
        truth, boxes, last = self.state.sheet.truth, self.state.boxes, self._outcomes
        if truth is None:
            return None
        may_lag = last and self.is_held and len(last.boxes) == len(boxes)
        if not last or last.truth is not truth or not (may_lag or last.boxes is boxes):
            self._outcomes = Outcomes.of(truth, boxes)
        return self._outcomes

    def colour_of(self, label: str) -> str:
        state = self.state
        if label not in self.palette:
            label = by_class(self.palette).get(folded(label), label)
        if label not in self.palette:
            unused = CLASS_COLOURS[len(self.palette) % len(CLASS_COLOURS)]
            if state.lesson_boxes and folded(label) not in by_class(box.label for box in state.sheet.boxes):
                return unused  # Projects store the palette, so a lesson's label stays out of it.
            self.palette[label] = unused
        return state.colours.get(label) or self.palette[label]

    def colour_at(self, index: int) -> str:
        """That of a box's class or, against true boxes, of its outcome."""
        outcomes = self.outcomes
        return outcomes.colours[index] if outcomes else self.colour_of(self.state.boxes[index].label)

    def assign_class_keys(self) -> None:
        """Give number keys to the classes of all the images, whether or not they have been shown."""
        state = self.state
        offers = filter(None, map(state.offer, range(len(state.sheets))))
        drawn = (label for sheet in state.sheets for label in sheet.labels)
        self.class_keys.assign(drawn, (label for offer in offers for label in offer.likely_labels))

    def classes(self) -> list[str]:
        """Return the classes to list: those with a key, the user's others, then the detected ones shown."""
        drawn = (label for sheet in self.state.sheets for label in sheet.labels)
        current = [] if self.pen == Box.label else [self.pen]
        shown = (box.label for box in self.state.sheet.boxes)
        labels = list(by_class([*self.class_keys.labels, *drawn, *current, *shown]).values())
        for label in labels:
            self.colour_of(label)
        return labels

    def labelled(self) -> dict[Path, tuple[Box, ...]]:
        """The boxes of every panorama, as they would be shown."""
        return {sheet.path: self.state.sifted(index).boxes for index, sheet in enumerate(self.state.sheets)}

    def select(self, *indices: int) -> None:
        if indices != self.state.selection:
            self.state = replace(self.state, selection=indices)

    def turn_to(self, index: int) -> None:
        if index != self.state.current:
            self.state = replace(self.state, current=index, selection=())

    def show_figures(self, figures: Sequence[Figure]) -> None:
        """More to draw in every view, in place of the last."""
        if figures or self.figures:
            self.figures = tuple(figures)
            self.redraw()

    def redraw(self) -> None:
        """Tell the views alone."""
        self.set_camera(self.camera)

    def snapshot(self) -> Self:
        """Of the current sheet alone, which is all that a picture shows."""
        twin = super().snapshot()
        shown = replace(self.state.sheet, boxes=self.state.boxes, basis=None)
        twin._state = replace(self.state, sheets=(shown,), current=0, runs=(), lesson_boxes=None)
        twin.boxes_files = ()
        twin._latest_runs = {}
        return twin


@lru_cache(maxsize=1)
def _facing(boxes: tuple[Box, ...]) -> Camera:
    """It faces the side of the globe that shows the most boxes well."""
    if not boxes:
        return Camera()
    centres = geometry.centres(boxes[:300])
    weights = np.array([np.sqrt(min(box.fov_x, box.fov_y, 30)) for box in boxes[:300]])
    sides = centres
    for _ in range(5):  # Mean shift: from each box, climb towards the middle of those in good view.
        in_view = (sides @ centres.T > 0.5) * weights
        sides = geometry.unit(in_view @ centres)
    return Camera.facing(sides[in_view.sum(axis=1).argmax()])

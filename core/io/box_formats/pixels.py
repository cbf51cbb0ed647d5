"""Between spherical boxes and rectangles on the equirectangular image, which COCO, YOLO and VOC share.

A rectangle and its upright box bound the same rounded object: both have the same top and bottom, and the
rectangle's sides touch the ellipse inscribed in the box. Each direction is the exact inverse of the other.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import entries
from spheroid.core.io.box_formats.outlines import tight_box
from spheroid.core.io.images.header import Header, read_header
from spheroid.core.io.images.placement import WHOLE_SPHERE, ImagePlacement, place
from spheroid.core.phrases import counted, list_names
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box, Dataset

_MAX_FOV = 179.9
_SEAM_PIXELS = 1.5  # Labelling tools stop a box up to a pixel short of the edge.
_MIN_SEAM_IOU = 0.5  # of the rows that the two halves of one object cover


@dataclass(frozen=True)
class Rectangle:
    """A labelled rectangle, in fractions of the image's width and height from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float
    label: str
    score: float | None = None
    crowd: bool = False
    polygons: tuple[Floats, ...] = ()
    """The object's outlines `(N, 2)`, in the same unit, where the file has them."""

    def corners(self) -> Floats:
        """Return the corners `(4, 2)`, clockwise from the top left."""
        x, y = (self.left, self.right, self.right, self.left), (self.top, self.top, self.bottom, self.bottom)
        return np.array([x, y]).T


class Canvas(NamedTuple):
    """The size in which an image's pixel boxes are given, and the image's place on the sphere."""

    width: int
    height: int
    placement: ImagePlacement = WHOLE_SPHERE


class FlatImage(NamedTuple):
    """An image's boxes as rectangles."""

    canvas: Canvas
    rectangles: list[Rectangle]


def canvas_of(image: Path, width: float | None, height: float | None) -> Canvas | None:
    """Return an image's canvas, of the size that its labels state or else of its own; None if it has neither.

    An image that is no whole sphere, and has no metadata to place it, is an InputError.
    """
    header = read_header(image)
    stated = Header(round(width), round(height)) if width and height and min(width, height) >= 1 else None
    if not (known := header or stated):
        return None
    size = stated or known
    return Canvas(size.width, size.height, place(image, known.width, known.height, None, known.xmp))


def sized_canvas(image: Path, width: float | None, height: float | None, source: Path) -> Canvas:
    """Return `canvas_of` an image of the labels file `source`, which cannot be read without its size."""
    try:
        canvas = canvas_of(image, width, height)
    except InputError as error:
        raise InputError(f"{source}: pixel boxes need an equirectangular panorama. {error}") from error
    if canvas is None:
        raise InputError(f"{source}: gives no width and height for {image.name}, and the image is not found.")
    return canvas


def checked_rectangle(rectangle: Rectangle, canvas: Canvas, place: str) -> Rectangle:
    """Return a rectangle that was given in the canvas's pixels as fractions. A bad one is an InputError."""
    size = np.array([canvas.width, canvas.height], dtype=float)
    points = np.concatenate(rectangle.polygons or [rectangle.corners()]) / size
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    is_reversed = rectangle.right < rectangle.left or rectangle.bottom < rectangle.top
    if not (left < right and top < bottom) or is_reversed:
        raise InputError(f"{place}: its width and height must be above 0.")
    # A box on the seam may run past the left or right edge.
    if not (-1 < left < 1 and 0 < right < 2 and -0.5 < top < 1 and 0 < bottom < 1.5):
        raise InputError(f"{place}: it lies outside the image.")
    outlines = tuple(polygon / size for polygon in rectangle.polygons)
    if all(((each == (left, top)) | (each == (right, bottom))).all() and len(each) > 3 for each in outlines):
        outlines = ()  # Some tools repeat the rectangle as its polygon.
    return replace(
        rectangle, left=left, top=max(top, 0), right=right, bottom=min(bottom, 1), polygons=outlines
    )


def lifted(images: Mapping[Path, FlatImage], source: Path) -> Dataset:
    """Return the spherical boxes of rectangles. Two halves that meet at the seam become one box."""
    boxes = {
        image: [_lift(each, canvas.placement) for each in _joined(rectangles, canvas)]
        for image, (canvas, rectangles) in images.items()
    }
    wide = sum(max(box.fov_x, box.fov_y) == _MAX_FOV for listed in boxes.values() for box in listed)
    warning = f"{source}: {counted(wide, 'box')} of 180° or more, cut to {_MAX_FOV:g}°."
    return Dataset(boxes, warnings=(warning,) * bool(wide))


def flattened(dataset: Dataset, format: str) -> tuple[dict[Path, FlatImage], list[str]]:
    """Return each image's rectangles, and warnings of what a rectangle cannot hold."""
    images, unsized = {}, []
    counts: Counter[str] = Counter()
    for image, boxes in dataset.images.items():
        stated = dataset.coco_images.get(image)
        canvas = canvas_of(image, None, None) or (stated and canvas_of(image, stated.width, stated.height))
        if not canvas:
            unsized.append(image)
            canvas = Canvas(*entries.DATASET_SIZE)
        images[image] = FlatImage(canvas, [])
        for box in boxes:
            pieces = _pieces(box, canvas.placement)
            images[image].rectangles.extend(pieces)
            kind = "outside" if not pieces else "pole" if _covers_pole(box) else "seam" * (len(pieces) > 1)
            counts.update([kind, "roll" * bool(entries.with_least_roll(box).roll)])
    notes = {
        "roll": "cannot hold a roll: the upright box round it is written for {}",
        "pole": "cannot hold a box over a pole: a band of the image's full width is written for {}",
        "seam": "cannot cross the seam: two halves, which Spheroid reads as one, are written for {}",
        "outside": "cannot hold what lies outside the image: {} left out",
    }
    warnings = [f"{format} {notes[key].format(counted(counts[key], 'box'))}." for key in notes if counts[key]]
    if unsized and format != "yolo":
        size = " x ".join(map(str, entries.DATASET_SIZE))
        warnings.append(f"Images that are not found are taken to be {size}: {list_names(unsized)}.")
    return images, warnings


def _joined(rectangles: Sequence[Rectangle], canvas: Canvas) -> list[Rectangle]:
    """Return the rectangles, with halves of one class that meet at the seam joined past the right edge."""
    margin, joined = _SEAM_PIXELS / canvas.width, dict(enumerate(rectangles))
    if canvas.placement.across < 360:
        return list(rectangles)
    ends = [n for n, each in joined.items() if each.left > margin and abs(each.right - 1) <= margin]
    starts = [n for n, each in joined.items() if abs(each.left) <= margin and each.right < 1 - margin]
    pairs = []
    for first, second in product(ends, starts):
        a, b = rectangles[first], rectangles[second]
        if (a.label, a.crowd, a.score is None) == (b.label, b.crowd, b.score is None) and b.right < a.left:
            rows = min(a.bottom, b.bottom) - max(a.top, b.top)
            if (iou := rows / (max(a.bottom, b.bottom) - min(a.top, b.top))) >= _MIN_SEAM_IOU:
                pairs.append((-iou, a.score != b.score, abs(second - first - 1), first, second))
    used: set[int] = set()
    for *_, first, second in sorted(pairs):
        if used.isdisjoint((first, second)):
            used |= {first, second}
            a, b = joined[first], joined.pop(second)
            outlines = (*(a.polygons or [a.corners()]), *(b.polygons or [b.corners()]))
            joined[first] = replace(
                a,
                top=min(a.top, b.top),
                right=1 + b.right,
                bottom=max(a.bottom, b.bottom),
                score=None if a.score is None or b.score is None else max(a.score, b.score),
                polygons=outlines if a.polygons or b.polygons else (),
            )
    return list(joined.values())


def _lift(rectangle: Rectangle, placement: ImagePlacement) -> Box:
    """Return the box of one rectangle, or the tight box of its polygons."""
    origin, scale = (placement.left - 180, 90 - placement.top), (placement.across, -placement.up)
    corners = rectangle.corners() * scale + origin
    (west, north), (east, south) = corners[0].tolist(), corners[2].tolist()
    outlines = [polygon.clip((-1, 0), (2, 1)) * scale + origin for polygon in rectangle.polygons]
    is_wide = east - west >= 180  # Such a rectangle fits in a box only near a pole.
    box = tight_box(outlines or [corners]) if outlines or is_wide else None
    if box is None:
        lat, half_width = math.radians(north + south) / 2, math.radians(east - west) / 2
        fov_y = min(north - south, _MAX_FOV)
        squared = math.cos(lat) ** 2 - (math.tan(math.radians(fov_y) / 2) * math.sin(lat)) ** 2
        of_ellipse = math.atan(math.tan(half_width) * math.sqrt(max(squared, 0)))
        # A tall ellipse narrows to nothing where it touches a pole, so it is never narrower than a circle.
        of_circle = math.asin(math.sin(half_width) * math.cos(lat))
        fov_x = _MAX_FOV if is_wide else min(2 * math.degrees(max(of_ellipse, of_circle)), _MAX_FOV)
        box = Box(math.remainder((west + east) / 2, 360), math.degrees(lat), fov_x, fov_y)
    lon, lat, fov_x, fov_y, roll = (round(angle, 8) + 0.0 for angle in entries.with_least_roll(box).angles)
    size = (min(max(fov, 1e-8), _MAX_FOV) for fov in (fov_x, fov_y))
    return Box(lon, lat, next(size), next(size), roll, rectangle.label, rectangle.score, rectangle.crowd)


def _covers_pole(box: Box) -> bool:
    return abs(box.lat) + entries.upright(box).fov_y / 2 > 90 + 1e-6


def _pieces(box: Box, placement: ImagePlacement) -> list[Rectangle]:
    """Return the parts of a box's rectangle that lie in the image: two where it crosses the seam."""
    upright, lat = entries.upright(box), math.radians(box.lat)
    if _covers_pole(box):
        # The band reaches the middle of the side that is farthest from the pole.
        roll, sin, cos = math.radians(box.roll), abs(math.sin(lat)), math.cos(lat)
        halves = zip((box.fov_x / 2, box.fov_y / 2), (math.sin(roll), math.cos(roll)), strict=True)
        lowest = min(
            sin * math.cos(math.radians(half)) - cos * abs(north) * math.sin(math.radians(half))
            for half, north in halves
        )
        south, north = sorted(math.copysign(1, lat) * each for each in (90, math.degrees(math.asin(lowest))))
        west, width = 0.0, 360.0
    else:
        a, b = (math.tan(math.radians(fov) / 2) for fov in (upright.fov_x, upright.fov_y))
        depth = math.sqrt(max(math.cos(lat) ** 2 - (min(a, b) * math.sin(lat)) ** 2, 0))
        width = 2 * math.degrees(math.atan2(a, depth))
        west = (box.lon - width / 2 + 180 - placement.left) % 360
        south, north = box.lat - upright.fov_y / 2, box.lat + upright.fov_y / 2
    top, bottom = (min(max((90 - placement.top - each) / placement.up, 0), 1) for each in (north, south))
    spans = [(start / placement.across, (start + width) / placement.across) for start in (west, west - 360)]
    pieces = [
        Rectangle(max(x, 0), top, min(to, 1), bottom, box.label, box.score, box.crowd) for x, to in spans
    ]
    return [each for each in pieces if min(each.right - each.left, bottom - top) > 1e-7]

"""Copies of panoramas at full size in which the objects in boxes cannot be recognised."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spheroid.core.errors import InputError
from spheroid.core.io.images import FieldOfView, read_image
from spheroid.core.io.images.placement import WHOLE_SPHERE, ImagePlacement
from spheroid.core.io.images.writing import write_panorama
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.boxes import Box

_CELLS = 6
"""Across and up a box with its margin. Only their mean colours are left."""
_SOLID, _FADED = 1.1, 1.25
"""The blur is complete to the first multiple of a box's fields of view, and has faded out by the second."""
_PIXELS_AT_ONCE = 1 << 18


def blurred_paths(images: Collection[Path], folder: Path) -> dict[Path, Path]:
    """Return where each image's copy goes: in `folder`, under its path from the images' common folder."""
    root = os.path.commonpath([image.parent for image in images])
    targets = {
        image: folder
        / image.relative_to(root).with_name(image.name + ".png" * (image.suffix.lower() == ".hdr"))
        for image in images
    }
    originals = {image.resolve() for image in images}
    if clash := next((target for target in targets.values() if target.resolve() in originals), None):
        raise InputError(f"{clash}: is an input, and would be overwritten. Choose another folder.")
    return targets


def write_blurred(
    images: Mapping[Path, Sequence[Box]],
    targets: Mapping[Path, Path],
    fovs: Mapping[Path, FieldOfView | None],
    progress: Progress = silent,
) -> list[str]:
    """Save each image at its target with all its boxes blurred. Return the errors of those that failed."""
    errors = []
    for done, (image, boxes) in enumerate(images.items()):
        progress(done / len(images), f"Blurring {image.name}")
        try:
            pixels, placement = read_image(image, fovs.get(image))
            blur(pixels, boxes, placement)
            targets[image].parent.mkdir(parents=True, exist_ok=True)
            write_panorama(targets[image], pixels, image)
        except InputError as error:
            errors.append(str(error))
        except OSError as error:
            errors.append(f"{targets[image]}: cannot be written: {error.strerror or error}.")
    return errors


def blur(pixels: NDArray[np.uint8], boxes: Sequence[Box], placement: ImagePlacement = WHOLE_SPHERE) -> None:
    """Blur the boxes in an image `(H, W, 3)`, in place, equally at any latitude and across the seam."""
    from scipy import ndimage

    for box in boxes:
        sums = np.zeros((4, _CELLS * _CELLS))
        for rows, columns, places in _covered(box, pixels.shape[:2], placement):
            across, up = ((places + 1) / 2 * _CELLS).astype(int).clip(0, _CELLS - 1)
            for total, weights in zip(sums, (*pixels[rows, columns].T, None), strict=True):
                total += np.bincount(across * _CELLS + up, weights, _CELLS * _CELLS)
        # Sums and counts are smoothed alike, so that a cell with no pixels has no weight.
        cells = ndimage.gaussian_filter(sums.reshape(4, _CELLS, _CELLS), 0.6, axes=(1, 2))
        for rows, columns, places in _covered(box, pixels.shape[:2], placement):
            where = (places + 1) / 2 * _CELLS - 0.5
            smooth = np.stack(
                [ndimage.map_coordinates(each, where, order=1, mode="nearest") for each in cells], 1
            )
            share = ((1 - abs(places).max(axis=0)) / (1 - _SOLID / _FADED)).clip(0, 1)[:, None]
            mixed = share * smooth[:, :3] / smooth[:, 3:] + (1 - share) * pixels[rows, columns]
            pixels[rows, columns] = mixed.round().clip(0, 255)


def _covered(
    box: Box, shape: tuple[int, ...], placement: ImagePlacement
) -> Iterator[tuple[Integers, Integers, Floats]]:
    """Yield in strips the pixels of a box and its margin: rows, columns, and places `(2, N)` from -1 to 1."""
    import torch

    from spheroid.core import sphere

    frame = sphere.frame(torch.tensor(box.angles, dtype=torch.float64)).numpy()
    halves = np.radians([box.fov_x, box.fov_y]) / 2 * _FADED
    lat = np.radians(90 - placement.top - (np.arange(shape[0]) + 0.5) / shape[0] * placement.up)
    lon = np.radians(placement.left - 180 + (np.arange(shape[1]) + 0.5) / shape[1] * placement.across)
    # Only the rows and columns that the cap round the corners reaches are searched.
    radius, centre = math.atan(math.hypot(*np.tan(halves.clip(0, math.pi / 2)))), math.radians(box.lat)
    has_pole = radius + abs(centre) >= math.pi / 2
    reach = math.pi if has_pole else math.asin(math.sin(radius) / math.cos(centre))
    rows = np.flatnonzero(abs(lat - centre) <= radius)
    columns = np.flatnonzero(np.cos(lon - math.radians(box.lon)) >= math.cos(reach))
    level = frame[:, :2] @ np.stack([np.cos(lon[columns]), np.sin(lon[columns])])
    for strip in np.array_split(rows, len(rows) * len(columns) // _PIXELS_AT_ONCE + 1):
        local = level[:, None] * np.cos(lat[strip, None]) + frame[:, 2, None, None] * np.sin(lat[strip, None])
        places = np.arctan2(local[:2], local[2]) / halves[:, None, None]
        row, column = np.nonzero(abs(places).max(axis=0) <= 1)
        yield strip[row], columns[column], places[:, row, column]

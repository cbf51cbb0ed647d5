"""What a camera aimed at a box would have seen."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from spheroid.core import sphere
from spheroid.core.detection.findings import Pixels
from spheroid.core.detection.pictures import as_tensor
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.progress import Progress, silent
from spheroid.core.records.boxes import Box

_LONGEST_SIDE = 4096  # a box's plane grows without bound as it nears 180 degrees
_OVERSAMPLING = 4
_ROWS_AT_ONCE = 256
_STEM_BYTES, _LABEL_BYTES = 150, 60  # file systems allow 255


def crop(image: Pixels, box: Box, longest: int | None = None) -> Pixels:
    """The box's content, undistorted and upright: as fine as the panorama, or at most `longest` pixels."""
    sides = np.tan(np.radians([box.fov_y, box.fov_x]) / 2) * image.shape[1] / np.pi

    def within(limit: int) -> list[int]:
        return [max(1, round(side * min(1, limit / sides.max()))) for side in sides]

    longest = longest or _LONGEST_SIDE
    angles = torch.tensor(box.angles, dtype=torch.float32, device="cpu")
    rays = sphere.view_directions(angles, *within(min(_OVERSAMPLING * longest, _LONGEST_SIDE)))
    source = as_tensor(image)
    strips = [sphere.sample_panorama(source, part).round().byte() for part in rays.split(_ROWS_AT_ONCE)]
    height, width = within(longest)
    return np.array(Image.fromarray(torch.cat(strips).numpy()).resize((width, height)))


def write_crops(
    image: Pixels, boxes: Sequence[Box], folder: Path, stem: str, progress: Progress = silent
) -> list[Path]:
    """Saves each box as "stem-001-label.png" in `folder`, which is made if need be. No file is replaced."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        taken = {path.name.casefold() for path in folder.iterdir()}
    except OSError as error:
        raise InputError(f"{folder}: cannot be used as a folder: {error.strerror}.") from error
    paths = []
    for number, box in enumerate(boxes, start=1):
        progress((number - 1) / len(boxes), f"Crop {number} of {len(boxes)}")
        base = f"{_safe(stem, _STEM_BYTES)}-{number:03}-{_safe(box.label, _LABEL_BYTES)}"
        names = (f"{base} ({copy}).png" if copy > 1 else f"{base}.png" for copy in count(1))
        paths.append(folder / next(name for name in names if name.casefold() not in taken))
        with replacing(paths[-1]) as scratch:
            Image.fromarray(crop(image, box)).save(scratch)
    return paths


def _safe(text: str, most_bytes: int) -> str:
    """A part of a file name that every system allows."""
    allowed = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.', "_", text)
    return allowed.encode(errors="replace").replace(b"?", b"_")[:most_bytes].decode(errors="ignore")

"""Cropping spherical boxes out of a panorama, as perspective images."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from spheroid.core import sphere
from spheroid.core.detection.detections import Pixels
from spheroid.core.detection.views import as_tensor
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.progress import Progress, silent
from spheroid.core.records.boxes import Box, folded

_MAX_SIDE = 4096  # a box's plane grows without bound as it nears 180 degrees
_OVERSAMPLING = 4
_CHUNK_ROWS = 256
_STEM_BYTES, _LABEL_BYTES = 150, 60  # file systems allow 255


def crop(image: Pixels, box: Box, longest: int | None = None) -> Pixels:
    """Return the box's perspective image `(H, W, 3)` at the panorama's resolution, at most `longest` long."""
    sides = np.tan(np.radians([box.fov_y, box.fov_x]) / 2) * image.shape[1] / np.pi

    def shape_within(limit: int) -> list[int]:
        return [max(1, round(side * min(1, limit / sides.max()))) for side in sides]

    longest = longest or _MAX_SIDE
    angles = torch.tensor(box.angles, dtype=torch.float32, device="cpu")
    rays = sphere.view_directions(angles, *shape_within(min(_OVERSAMPLING * longest, _MAX_SIDE)))
    source = as_tensor(image)
    strips = [sphere.sample_panorama(source, part).round().byte() for part in rays.split(_CHUNK_ROWS)]
    height, width = shape_within(longest)
    return np.array(Image.fromarray(torch.cat(strips).numpy()).resize((width, height)))


def write_crops(
    image: Pixels, boxes: Sequence[Box], folder: Path, stem: str, progress: Progress = silent
) -> list[Path]:
    """Save each box's crop as "stem-001-label.png" in `folder`, and return the paths.

    The folder is created if need be. No file is replaced: a name that is taken gets a number.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        taken = {folded(path.name) for path in folder.iterdir()}
    except OSError as error:
        raise InputError(f"{folder}: cannot be used as a folder: {error.strerror}.") from error
    paths = []
    for number, box in enumerate(boxes, start=1):
        progress((number - 1) / len(boxes), f"Crop {number} of {len(boxes)}")
        base = f"{_sanitise(stem, _STEM_BYTES)}-{number:03}-{_sanitise(box.label, _LABEL_BYTES)}"
        names = (f"{base} ({copy}).png" if copy > 1 else f"{base}.png" for copy in count(1))
        paths.append(folder / next(name for name in names if folded(name) not in taken))
        with replacing(paths[-1]) as scratch:
            Image.fromarray(crop(image, box)).save(scratch)
    return paths


def _sanitise(text: str, max_bytes: int) -> str:
    """Return `text` shortened, with the characters that some system forbids in file names replaced."""
    allowed = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.', "_", text)
    return allowed.encode(errors="replace").replace(b"?", b"_")[:max_bytes].decode(errors="ignore")

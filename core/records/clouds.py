"""Points as they come from a file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spheroid.core.records.arrays import Floats
from spheroid.core.records.meshes import Mesh

Colours = NDArray[np.uint8]
"""Rows of red, green and blue, from 0 to 255."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """A point cloud as read from a file. What the file does not hold is None."""

    points: Floats
    """`(N, 3)` in float64, in the file's own units. Rows that the file marks as missing are NaN."""
    notes: tuple[str, ...] = ()
    """What the reader decided, for the user: the columns used, rows skipped, how a mesh was sampled."""
    colours: Colours | None = None
    """`(N, 3)`. None too if every point has the same colour, which is how formats say "no colour"."""
    intensity: Floats | None = None
    """`(N,)` in float32, on the file's own scale; NaN where unknown. None too if it is constant."""
    mesh: Mesh | None = None
    """The surface from which `points` were sampled. Its triangles may face either way, and need not share
    vertices."""
    mesh_colours: Colours | None = None
    """`(V, 3)`, for the mesh's vertices."""
    unit: str = ""
    """The symbol of the coordinates' unit, such as "m", where the file states one."""
    scanners: Floats | None = None
    """`(S, 3)`: where each scan was taken from. The origin may be just the default of a moved cloud."""
    path: Path | None = None
    """The file that it was read from."""

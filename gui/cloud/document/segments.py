"""A shape with its points in the whole cloud, packed so that the window and a project can hold them."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Fit
from spheroid.core.records.meshes import Mesh
from spheroid.core.records.segments import Segment
from spheroid.gui.cloud.document.surfaces import Surfaces

Tuning = tuple[float | None, float | None]
"""The options noise and outlier share."""

_BYTES_PER_POINT = 5
_WHOLE_RESOLUTION = 48


@dataclass(frozen=True, eq=False)
class PackedSegment:
    """A `Segment` whose points are compressed, with the mesh that is drawn for it."""

    fit: Fit
    count: int
    """The number of its points."""
    packed: bytes = field(repr=False)
    """As of `pack`."""
    tuning: Tuning = (None, None)
    """The options under which it was fitted."""
    covered: Surfaces | None = field(default=None, repr=False)
    """The part that its points cover. With None, it is drawn whole."""

    @classmethod
    def of(cls, segment: Segment, tuning: Tuning, mesh: Mesh | None) -> Self:
        covered = None if mesh is None else Surfaces.of(segment.fit.shape, mesh)
        return cls(segment.fit, len(segment.rows), pack(segment.rows, segment.probability), tuning, covered)

    @cached_property
    def surface(self) -> Surfaces:
        return self.covered or Surfaces.of(self.fit.shape, Mesh(*self.fit.shape.mesh(_WHOLE_RESOLUTION)))

    def unpacked(self) -> Segment:
        return Segment(self.fit, *unpack(self.packed, self.count))

    def for_worker(self) -> Self:
        """Return it without its mesh, which no task needs."""
        return replace(self, covered=None)


def pack(rows: Integers, probability: Floats) -> bytes:
    """Return ascending `rows` and their probabilities as a zlib stream of five planes of bytes.

    The first four hold the gaps between the rows, lowest byte first, and the last the probability in 255ths.
    """
    gaps = np.diff(rows, prepend=0).astype("<u4").view(np.uint8).reshape(-1, 4)
    planes = np.vstack([gaps.T, (probability * 255 + 0.5).astype(np.uint8)])
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(planes.tobytes()) + packer.flush()


def unpack(packed: bytes, count: int) -> tuple[Integers, Floats]:
    """Return the `count` rows and probabilities that `pack` was given. Raise ValueError if it is damaged."""
    try:
        data = zlib.decompressobj().decompress(packed, _BYTES_PER_POINT * count + 1)
        planes = np.frombuffer(data, np.uint8).reshape(_BYTES_PER_POINT, count)
    except (zlib.error, ValueError) as error:
        raise ValueError("the points of a shape are damaged") from error
    gaps = planes[0].astype(np.int64)
    for place in range(1, 4):
        if planes[place].any():
            gaps |= planes[place].astype(np.int64) << 8 * place
    return gaps.cumsum(), planes[4] / np.float32(255)

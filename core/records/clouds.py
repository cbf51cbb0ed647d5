"""Points as they come from a file."""

from dataclasses import dataclass

from spheroid.core.records.arrays import Floats


@dataclass(frozen=True, eq=False)
class Cloud:
    """A point cloud as read from a file."""

    points: Floats
    """`(N, 3)` in float64, in the file's own units. Rows that the file marks as missing are NaN."""
    notes: tuple[str, ...] = ()
    """What the reader decided, for the user: the columns used, rows skipped, how a mesh was sampled."""

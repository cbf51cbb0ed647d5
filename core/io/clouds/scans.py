"""What the formats that hold several scans share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spheroid.core.records.clouds import Cloud

_GREY = 128


def join_scans(scans: Sequence[Cloud], unit: str = "") -> Cloud:
    """Return one cloud from scans that are already in a common frame.

    Where only some scans have colours or intensity, the others are grey or NaN.
    """
    if len(scans) == 1:
        return replace(scans[0], unit=unit)

    def joined(parts: list[NDArray[Any] | None], filler: NDArray[Any]) -> NDArray[Any] | None:
        if all(part is None for part in parts):
            return None
        return np.concatenate(
            [
                np.broadcast_to(filler, (len(scan.points), *filler.shape)) if part is None else part
                for scan, part in zip(scans, parts, strict=True)
            ]
        )

    return Cloud(
        np.concatenate([np.empty((0, 3)), *(scan.points for scan in scans)]),
        (f"Joined {len(scans)} scans, each at its own pose.",),
        colours=joined([scan.colours for scan in scans], np.full(3, _GREY, np.uint8)),
        intensity=joined([scan.intensity for scan in scans], np.array(np.nan, np.float32)),
        unit=unit,
        scanners=np.array([scan.scanners[0] for scan in scans if scan.scanners is not None]),
    )

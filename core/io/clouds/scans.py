"""What the formats that hold several scans share."""

from collections.abc import Sequence

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud


def join_scans(scans: Sequence[Floats]) -> Cloud:
    """Return one cloud from scans `(N, 3)` that are already in a common frame."""
    if len(scans) == 1:
        return Cloud(scans[0])
    notes = (f"Joined {len(scans)} scans, each at its own pose.",)
    return Cloud(np.concatenate([np.empty((0, 3)), *scans]), notes)

"""Signed counts that were logged as unsigned, so that -1 reads 65,535."""

import numpy as np

from spheroid.core.records.arrays import Floats

_BITS = (12, 13, 14, 16, 18, 20, 24, 32)
_MAX_SPREAD_RATIO = 0.6


def wrapped_bits(samples: Floats) -> int | None:
    """Return the width of the integers in `samples` `(N, D)` if they are signed but read as unsigned.

    They are if they lie much closer together as signed ones. Counts about mid-scale lie further apart.
    """
    values = samples[np.isfinite(samples).all(axis=1)]
    if not len(values) or values.min() < 0 or (values != values.round()).any():
        return None
    bits = next((bits for bits in _BITS if values.max() < 2**bits), None)
    if bits is None:
        return None
    signed, unsigned = (abs(each - each.mean(axis=0)).mean() for each in (as_signed(values, bits), values))
    return bits if signed < _MAX_SPREAD_RATIO * unsigned else None


def as_signed(samples: Floats, bits: int) -> Floats:
    """Return `samples` read as two's complement integers of this width. Signed ones stay as they are."""
    return np.where(samples >= 2 ** (bits - 1), samples - 2.0**bits, samples)


def unwrapping_note(bits: int) -> str:
    """Return the note that tells users of `as_signed`."""
    return (
        f"The samples are signed {bits}-bit counts that were logged as unsigned, so {2**bits - 1:,} was read "
        "as -1. The calibration is for the signed values."
    )

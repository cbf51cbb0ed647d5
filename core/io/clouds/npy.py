"""NumPy's .npy arrays."""

from pathlib import Path

import numpy as np

from spheroid.core.io.checks import FileError, check_limit
from spheroid.core.records.clouds import Cloud


def read_npy(path: Path) -> Cloud:
    """Read an array of shape `(N, 3 to 16)`, `(3, N)` or `(..., 3)`, or one with the fields x, y and z."""
    # A memory map never unpickles, and fails at once if the file is shorter than its header says.
    array = np.lib.format.open_memmap(path, mode="r")
    if {"x", "y", "z"} <= set(array.dtype.names or ()):
        check_limit(array.size)
        return Cloud(np.stack([np.ravel(array[axis]) for axis in "xyz"], axis=1, dtype=np.float64))
    if array.dtype.kind not in "fiu":
        raise FileError(f"holds values of type {array.dtype}, not coordinates")
    notes: tuple[str, ...] = ()
    rows = np.asarray(array)
    if rows.ndim == 2 and len(rows) == 3 and rows.shape[1] > 3:
        rows, notes = rows.T, ("The array's three rows are used as x, y and z.",)
    if rows.ndim < 2 or rows.shape[-1] < 3 or (rows.ndim > 2 and rows.shape[-1] > 3) or rows.shape[-1] > 16:
        raise FileError(f"holds an array of shape {array.shape}, but points need the shape (N, 3)")
    if rows.shape[-1] > 3:
        notes = (f"The first three of the array's {rows.shape[-1]} columns are used as x, y and z.",)
    check_limit(rows.size // rows.shape[-1])
    return Cloud(rows[..., :3].reshape(-1, 3), notes)

"""`calibrate`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spheroid.core.calibration.options import CalibrationOptions
from spheroid.core.fitting.api import fit
from spheroid.core.progress import Progress, silent
from spheroid.core.records.calibrations import Calibration, Coverage, Log


def calibrate(samples: ArrayLike | Log, *, progress: Progress = silent, **options: Any) -> Calibration:
    """The richest calibration that samples `(N, 3)` or `(N, 2)` determine. A `Log` brings its unit along.

    `options` are the fields of `CalibrationOptions`. Raises InputError, with the reason and which way to
    turn the sensor, where the samples allow no calibration.
    """
    settings = CalibrationOptions(**options)
    raw = np.asarray(samples.samples if isinstance(samples, Log) else samples, dtype=float)
    found = fit(raw, seed=settings.seed, device=settings.device, progress=progress)
    shape: Any = found.shape
    field = settings.field or float(np.prod(shape.semi_axes) ** (1 / 3))
    matrix = shape.axes.T / shape.semi_axes @ shape.axes * field
    kept = raw[found.inlier_probability > 0.5]
    after = (kept - shape.center) @ matrix
    z, turn = np.linspace(-0.99, 0.99, 100), np.arange(100) * 2.39996
    cells = np.c_[np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z]
    counts = np.bincount((after @ cells.T).argmax(1), minlength=100)
    spreads = [float(n.std() / n.mean()) for n in (np.linalg.norm(p, axis=1) for p in (after, kept))]
    errors = np.array(found.std_errors["center"]), np.full((3, 3), np.inf)
    return Calibration(
        "ok", "full", shape.center, matrix, field, settings.unit or "", spreads[0], spreads[1], *errors,
        Coverage(cells, counts), found.inlier_probability, found.dropped, "Calibrated.", "", found.warnings,
    )  # fmt: skip

"""`calibrate`."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core.calibration import directions, wording
from spheroid.core.calibration.choice import FEWEST, choose
from spheroid.core.calibration.estimates import Estimate
from spheroid.core.calibration.options import CalibrationOptions
from spheroid.core.calibration.spikes import lone_spikes
from spheroid.core.calibration.surfaces import Job
from spheroid.core.calibration.thinning import lengths
from spheroid.core.calibration.units import known_unit
from spheroid.core.device import pick_device, single_threaded
from spheroid.core.errors import InputError
from spheroid.core.fitting.cloud import as_array
from spheroid.core.fitting.shapes.base import pointing_up
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration, Log, Model, Status

_STATUS: dict[Model, Status] = {"full": "ok", "diagonal": "partial", "offset": "partial", "planar": "planar"}
_LARGEST = 1e100
"""A value beyond this is a mark for a missing one, and its square would overflow."""
_OFF_PLANE = 0.3
"""An axis that has more than this of a plane's normal is not determined by turning in that plane."""


def calibrate(
    samples: ArrayLike | Tensor | Log, *, progress: Progress = silent, **options: Any
) -> Calibration:
    """The richest calibration that samples `(N, 3)` or `(N, 2)` determine. A `Log` brings its unit along.

    `options` are the fields of `CalibrationOptions`. Rows that are not finite are dropped. Raises InputError,
    with the reason and which way to turn the sensor, where the samples allow no calibration.
    """
    settings = CalibrationOptions(**options)
    pick_device(settings.device, worth_a_gpu=False)
    log = samples if isinstance(samples, Log) else Log(_as_samples(samples), (), ())
    unit = settings.unit or known_unit(log.unit) or ""
    finite: np.ndarray = np.all(abs(log.samples) < _LARGEST, axis=1)
    raw = log.samples[finite].astype(np.float64, copy=False)
    if len(raw) < FEWEST:
        raise InputError(f"Too few samples: a calibration needs at least {FEWEST}, and there are {len(raw)}.")

    steady = ~lone_spikes(raw)
    job = Job(settings.device, np.random.default_rng(settings.seed), _creeping(progress))
    with torch.inference_mode(), single_threaded():
        found, tried = choose(raw[steady], job)
        if found is None:
            raise InputError(wording.refusal(tried, unit))
        result = _record(found, raw, finite, steady, settings.field, unit)
    progress(1, "Done")
    rows = np.flatnonzero(finite)[steady]
    found = replace(found, disturbed=tuple(range(rows[run[0]], rows[run[-1]] + 1) for run in found.disturbed))
    return replace(
        result,
        verdict=wording.verdict(found, result),
        warnings=wording.warnings(found, result),
        columns=log.columns,
    )


def _creeping(progress: Progress) -> Progress:
    """How many fits a log needs is not known beforehand, so each report takes a share of what is left."""
    reports = count()
    return lambda _share, _step: progress(1 - 0.99 ** next(reports), "Calibrating")


def _as_samples(samples: ArrayLike | Tensor) -> Floats:
    raw = as_array(samples, "Samples").astype(np.float64, copy=False)
    if raw.ndim != 2 or raw.shape[1] not in (2, 3):
        raise InputError(f"Samples must have the shape (N, 3) or (N, 2), not {raw.shape}.")
    return raw


def _record(
    found: Estimate, raw: Floats, finite: np.ndarray, steady: np.ndarray, field: float | None, unit: str
) -> Calibration:
    size = raw.shape[1]
    origin: Floats = np.zeros(size)
    frame: Floats = np.eye(size)
    normal = None
    if found.plane is not None:
        origin, axes, _ = found.plane.pose
        frame, normal = axes[:2], pointing_up(axes[2])
    # Along a plane's normal the scale stays as it is, and the offset is the log's own mean.
    offset = origin + found.center @ frame
    matrix = frame.T @ found.matrix @ frame + (0 if normal is None else np.outer(normal, normal))
    gain = 1 if field is None else field / found.radius
    matrix = (matrix + matrix.T) * (gain / 2)

    offset_error = np.linalg.norm(
        np.vstack([found.center_moves, np.diag(found.leak * found.radius)]) @ frame, axis=0
    )
    matrix_error = np.linalg.norm(frame.T @ found.matrix_moves @ frame, axis=0) * gain
    if found.model in ("diagonal", "offset"):
        fitted = np.eye(size, dtype=bool) & (found.model == "diagonal")
        matrix, matrix_error[~fitted] = np.diag(np.diag(matrix)), np.inf
    if normal is not None:
        unknown = abs(normal) > _OFF_PLANE
        offset_error[unknown] = matrix_error[unknown] = matrix_error[:, unknown] = np.inf

    probability = np.zeros(len(finite), dtype=np.float32)
    chances = np.zeros(len(raw), dtype=np.float32)
    chances[steady] = found.probability(raw[steady])
    probability[finite] = chances
    calibrated, kept = (raw - offset) @ matrix, chances >= 0.5
    cells = directions.coverage(directions.cells_of(calibrated), chances, size)
    return Calibration(
        status=_STATUS[found.model],
        model=found.model,
        offset=offset,
        matrix=matrix,
        field=float(found.radius if field is None else field),
        unit=unit,
        spread=_spread(lengths(calibrated)[kept]),
        spread_before=_spread(lengths(raw)[kept]),
        offset_error=offset_error,
        matrix_error=matrix_error,
        cells=cells,
        inlier_probability=probability,
        dropped=len(finite) - len(raw),
        verdict="",
        advice=wording.advice(found if found.plane else replace(found, cells=cells), unit),
        normal=normal,
    )


def _spread(values: Floats) -> float:
    return float(values.std() / values.mean())

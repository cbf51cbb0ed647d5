"""Choosing the stretches of a log to calibrate, so that no two states of its offset are blended."""

from dataclasses import dataclass, replace

import numpy as np

from spheroid.core.calibration.changes import Drift, States, find_changes
from spheroid.core.calibration.estimates import ModelEstimate, runs
from spheroid.core.calibration.interference import varying_field
from spheroid.core.calibration.model_selection import MIN_SAMPLES, select_model
from spheroid.core.calibration.offset_fit import correlation_time
from spheroid.core.calibration.states import UNEXPLAINED
from spheroid.core.calibration.stillness import is_held_in_poses
from spheroid.core.calibration.weighting import evenly_turned_rows, lengths
from spheroid.core.errors import InputError
from spheroid.core.fitting.dominant_surface import FitContext
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Stability

_MAX_SAMPLES = 4000
_RESTING = 8
"""Samples that were thinned this many times more than is usual in the log were taken at rest."""
_MAX_RESIDUAL = 0.5
_WANDERING_SPREAD, _WANDERING_TIME = 0.015, 5.0
"""The spread, and the correlation time in samples, beyond which residuals are more than noise."""
_MAX_EPISODE = 0.45
"""The longest share of a log that a passing disturbance takes."""
_MAX_DISTURBED = 0.4
_MIN_LASTING = 0.5
"""The share of the rest of the log that a new state must fill. Otherwise it was a passing disturbance."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The calibration of one state of a log of N samples, and what the rest of the log shows."""

    estimate: ModelEstimate
    inlier_probability: Floats
    """`(N,)`."""
    disturbed: np.ndarray
    """`(N,)`: a mask of the runs that were left out as disturbed."""
    other: np.ndarray
    """`(N,)`: a mask of the samples that have another offset."""
    stability: Stability = "steady"
    change: float = 0.0
    """How far the offset moves, over the field."""
    offset_errors: tuple[Floats, ...] = ()
    """Independent errors `(D,)` of the offset, of one sigma each, that its changes add to the estimate's."""


def select_stretches(samples: Floats, context: FitContext) -> tuple[Selection | None, list[ModelEstimate]]:
    """Return the calibration of the latest state of `samples` `(N, D)` that determines one, or None.

    Also returns the estimates that were tried on the whole log. Raises InputError if only a blend of
    states would give a calibration.
    """
    whole, tried = select_model(samples, context)
    match find_changes(samples, whole):
        case Drift(path):
            found = _without_drift(samples, path, context)
        case States() as states:
            found = _one_state(samples, states, context)
        case None:
            found = _selection(whole, samples) if whole else None
    if whole and not found:
        raise InputError(
            "The offset changes during the log, and the sensor turned too little at any one offset to fix "
            "it. Record again, with nothing near the sensor moved or switched."
        )
    return found and _allowing_for_repeated_disturbance(found, samples), tried


def _allowing_for_repeated_disturbance(found: Selection, samples: Floats) -> Selection:
    """Return `found` as intermittent if it left out much of the log, again and again.

    What it kept may then be the times when a motor ran steadily, rather than those when it was off.
    """
    estimate = found.estimate
    if estimate.plane or len(runs(found.disturbed)) < 2 or found.disturbed.mean() < _MAX_DISTURBED:
        return found
    residuals = lengths((samples[found.disturbed] - estimate.center) @ estimate.matrix) - estimate.radius
    size = float(np.quantile(abs(residuals), 0.9))
    errors = (*found.offset_errors, *(np.eye(samples.shape[1]) * size / 2))
    change = max(found.change, size / estimate.radius)
    return replace(found, stability="intermittent", change=change, offset_errors=errors)


def _without_drift(samples: Floats, path: Floats, context: FitContext) -> Selection | None:
    """Return the calibration at the log's end. Its errors include the RMS of the offset's `path`."""
    if (estimate := select_model(samples - path, context)[0]) is None:
        return None
    found = _selection(estimate, samples - path)
    variances, axes = np.linalg.eigh(path.T @ path / len(path))
    errors = (*found.offset_errors, *(axes * np.sqrt(variances.clip(0))).T)
    if found.stability == "intermittent":
        return replace(found, offset_errors=errors)
    change = np.linalg.norm(path, axis=1).max() / estimate.radius
    return replace(found, stability="drift", change=change, offset_errors=errors)


def _one_state(samples: Floats, states: States, context: FitContext) -> Selection | None:
    """Return the calibration of the last state that determines one. Its errors allow for any later state.

    Of states that alternate, the first is preferred, since a log starts with its motors off.
    """
    labels = _without_passing_states(states.labels)
    known = labels[labels != UNEXPLAINED]
    sequence = known[np.flatnonzero(np.diff(known, prepend=UNEXPLAINED))].tolist()
    alternates = _alternates(sequence)
    order = list(dict.fromkeys(sequence if alternates else sequence[::-1]))
    for rank, state in enumerate(order):
        is_own = labels == state
        if is_own.sum() < MIN_SAMPLES or (estimate := select_model(samples[is_own], context)[0]) is None:
            continue
        if estimate.plane and not states.is_planar:  # Any short path lies near some ellipse.
            continue
        own = _selection(estimate, samples[is_own])
        probability, disturbed = np.zeros(len(samples)), labels == UNEXPLAINED
        probability[is_own], disturbed[is_own] = own.inlier_probability, own.disturbed
        found = replace(own, inlier_probability=probability, disturbed=disturbed, other=~is_own & ~disturbed)
        if sequence[0] == sequence[-1] == state and not alternates:  # It came back to where it was.
            return replace(found, disturbed=disturbed | found.other, other=np.zeros_like(is_own))
        shifts = states.offsets - states.offsets[state]
        # The offset that applies may as well be the other state's as this one's.
        rivals = [
            error
            for shift in shifts[order if alternates else order[:rank]]
            for error in _errors_along(shift / 2**0.5)
        ]
        stability: Stability = "outdated" if rank else "step"
        return replace(
            found,
            stability="intermittent" if alternates or own.stability == "intermittent" else stability,
            change=max(own.change, np.linalg.norm(shifts[order], axis=1).max() / estimate.radius),
            offset_errors=(*own.offset_errors, *rivals),
        )
    return None


def _without_passing_states(labels: np.ndarray) -> np.ndarray:
    """Return `labels` without the states that are only parts of a passing disturbance, such as a magnet's.

    Those lie in one episode after which the usual state returns, or come last and do not persist.
    """
    usual = np.bincount(labels[labels != UNEXPLAINED]).argmax()
    if len(away := np.flatnonzero((labels != usual) & (labels != UNEXPLAINED))):
        start, stop = away[0], away[-1] + 1
        if stop - start < _MAX_EPISODE * len(labels) and usual in labels[:start] and usual in labels[stop:]:
            return np.concatenate([labels[:start], np.full(stop - start, UNEXPLAINED), labels[stop:]])
    last = labels[labels != UNEXPLAINED][-1]
    spans = runs(labels == last)
    others = np.flatnonzero((labels != last) & (labels != UNEXPLAINED))
    is_new = len(others) > 0 and spans[0].start > others[-1]
    if is_new and np.mean(labels[others[-1] :] == last) < _MIN_LASTING:
        return np.where(labels == last, UNEXPLAINED, labels)
    return labels


def _alternates(sequence: list[int]) -> bool:
    """Return whether any two states in `sequence` take turns, as in A B A B."""
    pairs = {(first, second) for first in set(sequence) for second in set(sequence) if first < second}
    return any(np.count_nonzero(np.diff([s for s in sequence if s in pair])) >= 3 for pair in pairs)


def _selection(estimate: ModelEstimate, samples: Floats) -> Selection:
    """Return the `Selection` of all the `samples` that `estimate` was fitted to, with any varying field."""
    probability, disturbed = estimate.inlier_probability(samples), np.zeros(len(samples), dtype=bool)
    for run in estimate.disturbed:
        disturbed[run.start : run.stop] = True
    found = Selection(estimate, probability, disturbed, np.zeros_like(disturbed))
    rows = evenly_turned_rows(samples, _MAX_SAMPLES, estimate.radius)[0]
    if estimate.plane or estimate.still is not None or is_held_in_poses(samples[rows]):
        return found
    # Leave out long rests. On a desk near steel the sensor is off in one direction only, as with a motor.
    spacing = np.gradient(rows)
    rows = rows[spacing < _RESTING * np.median(spacing)]
    vectors = (samples[rows] - estimate.center) @ estimate.matrix / estimate.radius
    length, kept = lengths(vectors).clip(1e-12), probability[rows] >= 0.5
    directions, residuals = vectors / length[:, None], (length - 1).clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
    field = varying_field(directions[kept], residuals[kept])
    is_certain = field is not None and field.is_certain
    # If the accepted samples wander too, those left out may be only the extremes of the same field.
    is_wandering = estimate.spread > _WANDERING_SPREAD and correlation_time(residuals[kept]) > _WANDERING_TIME
    if (is_certain or is_wandering) and (left_out := disturbed[rows] | is_certain & ~kept).any():
        wider = varying_field(directions[kept | left_out], residuals[kept | left_out])
        field = max(filter(None, (field, wider)), key=lambda each: np.linalg.norm(each.rms), default=None)
    if field is None:
        return found
    size = float(np.linalg.norm(field.rms))
    return replace(
        found,
        stability="intermittent" if is_certain else "unsteady",
        change=2 * size,  # A field that is on for half of the time peaks at twice its standard deviation.
        offset_errors=_errors_along(field.rms @ np.linalg.inv(estimate.matrix) * estimate.radius),
    )


def _errors_along(shift: Floats) -> tuple[Floats, ...]:
    """Return independent errors: `shift` `(D,)`, and smaller ones on each axis, as its direction is rough."""
    return shift, *(np.eye(len(shift)) * np.linalg.norm(shift) / 3)

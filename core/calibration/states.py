"""Segmenting a log into states, each with an offset of its own: a hidden Markov model, grown state by state.

One more state, of uniform residuals, takes the stretches that no offset explains, such as a passing magnet.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spheroid.core.calibration.directions import cells_of
from spheroid.core.calibration.estimates import runs
from spheroid.core.calibration.offset_fit import OffsetFit, correlation_time, robust_sigma, robust_weights
from spheroid.core.calibration.weighting import lengths
from spheroid.core.records.arrays import Floats, Integers

NATS_PER_PARAMETER = 5.0
"""The log likelihood, of independent samples, that a further parameter or change of state must gain."""
UNEXPLAINED = -1
_MAX_STATES = 5
_MAX_BLOCKS = 400
_MAX_ROUNDS = 8
_MIN_CELLS = 6
"""The fewest cells of direction in a state. A shifted sphere passes through any short arc or few poses."""
_MIN_LAST_TURN = 0.1
"""In radians, as the median distance from the median direction."""
_MIN_MISFIT_RATIO = 1.2
_MAX_NOISE_RATIO = 2.5
"""How much larger one state's residuals may be than another's."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A fit with one offset for each state, and the state of each sample."""

    fit: OffsetFit
    labels: Integers
    """`(N,)`: a row of the fit's offsets, or `UNEXPLAINED`."""
    residuals: Floats
    """Of the samples that are in a state."""

    @property
    def cost(self) -> float:
        """The negative log likelihood."""
        return float(self.fit.costs(self.residuals).sum())

    @property
    def parameters(self) -> int:
        """The number of the offsets' components, and of the changes of state."""
        return self.fit.offsets.size + int(np.count_nonzero(np.diff(self.labels)))

    def gain_over(self, other: "Segmentation") -> float:
        """Return the log likelihood gained over `other`, less the price of further parameters.

        It is divided by the residuals' correlation time: a field that varies about the room is no new state.
        Fitting the states has shortened that time, so its excess over 1 is doubled.
        """
        gained = (other.cost - self.cost) / (2 * correlation_time(self.residuals) - 1)
        extra = max(self.parameters - other.parameters, self.fit.offsets.size - other.fit.offsets.size)
        return gained - NATS_PER_PARAMETER * extra


def segment(points: Floats, start: OffsetFit, penalty: float) -> Segmentation | None:
    """Return the segmentation of `points` `(N, D)` that Viterbi training reaches from `start`.

    Each change of state costs `penalty`. Returns None if a state ends with too few samples.
    """
    fit, one_hot = start, np.eye(len(start.offsets))
    blocks: Integers = np.zeros(0, np.intp)
    for _ in range(_MAX_ROUNDS):
        earlier = blocks
        blocks = _viterbi(_block_sums(fit.costs(fit.residuals_about(points, fit.offsets))), penalty)
        labels = np.repeat(blocks, _block_size(len(points)))[: len(points)]
        known = labels != UNEXPLAINED
        if np.bincount(labels[known], minlength=len(one_hot)).min() < _MIN_CELLS:
            return None
        fit = fit.refined(points[known], one_hot[labels[known]], steps=2)
        if np.array_equal(blocks, earlier):
            break
    return Segmentation(fit, labels, fit.residuals(points[known], one_hot[labels[known]]))


def add_states(points: Floats, single: Segmentation, min_change: float) -> Segmentation:
    """Return `single` with as many further states as `points` `(N, D)` give evidence for.

    Their offsets differ by at least `min_change` of the field.
    """
    best = latest = single
    while len(latest.fit.offsets) < _MAX_STATES:
        candidates = _candidate_offsets(points, latest)
        # While a state is missing, the residuals overstate the correlation time, so try a short one too.
        penalties = NATS_PER_PARAMETER * np.array([1, 2 + correlation_time(latest.residuals)])
        grown = [each for penalty in penalties if (each := _add_state(points, latest, candidates, penalty))]
        if not grown:
            break
        previous, latest = latest, max(grown, key=lambda each: each.gain_over(single))
        if latest.gain_over(best) > 0 and _are_distinct(points, latest, min_change):
            best = latest
        elif previous is not best or latest.cost > previous.cost - 0.1 * len(points):
            break  # One failure is passed over if it helped: of three states, two alone may explain little.
    return best


def _add_state(
    points: Floats, found: Segmentation, candidates: Floats, penalty: float
) -> Segmentation | None:
    """Return the segmentation with the one of the `candidates` `(C, D)` that lowers its cost most."""
    fit = found.fit
    costs = _block_sums(fit.costs(fit.residuals_about(points, np.vstack([fit.offsets, candidates]))))
    old, new = np.split(costs, [len(fit.offsets)])
    totals = np.zeros((len(old) + 2, len(new)))  # The best path that ends in each state, for each candidate.
    for old_costs, new_costs in zip(old.T, new.T, strict=True):
        np.minimum(totals, totals.min(axis=0) + penalty, out=totals)
        totals[:-2] += old_costs[:, None]
        totals[-2] += new_costs
    chosen = candidates[totals.min(axis=0).argmin()]
    return segment(points, replace(fit, offsets=np.vstack([fit.offsets, chosen])), penalty)


def _candidate_offsets(points: Floats, found: Segmentation) -> Floats:
    """Return offsets `(C, D)` that fit windows of the log, or all of its unexplained samples."""
    fit = found.fit
    vectors = points @ fit.matrix
    widths = {max(len(points) // parts, 2 * _MIN_CELLS) for parts in (4, 12, 36, 100)}
    groups = [vectors[len(points) % width :].reshape(-1, width, points.shape[1]) for width in sorted(widths)]
    if len(rest := vectors[found.labels == UNEXPLAINED]) >= 2 * _MIN_CELLS:
        groups.append(rest[None])
    return np.vstack([_centers(group, fit) for group in groups]) @ np.linalg.inv(fit.matrix)


def _centers(windows: Floats, fit: OffsetFit) -> Floats:
    """Return the centres `(2 W, D)` of spheres of the fit's radius through `windows` `(W, L, D)`.

    An arc lies on two such spheres, so each window starts from both sides of its own plane.
    """
    size, mean = windows.shape[2], windows.mean(axis=1, keepdims=True)
    centred = windows - mean
    scatter = centred.mT @ centred + 1e-9 * np.eye(size)
    free = np.linalg.solve(scatter, centred.mT @ np.square(centred).sum(axis=2, keepdims=True) / 2).mT
    normal = np.linalg.eigh(scatter)[1][:, None, :, 0]
    within = free - normal * (free @ normal.mT)
    ring = np.square(centred - within).sum(axis=2, keepdims=True).mean(axis=1, keepdims=True)
    height = np.sqrt((fit.radius**2 - ring).clip(0)) * normal
    centers, windows = np.vstack([mean + within + height, mean + within - height]), np.vstack([windows] * 2)
    for _ in range(4):
        length = np.linalg.norm(windows - centers, axis=2, keepdims=True).clip(1e-12)
        directions, residuals = (windows - centers) / length, length - fit.radius
        weighted = directions * robust_weights(residuals, abs(residuals).mean(axis=1, keepdims=True) + 1e-9)
        centers += np.linalg.solve(weighted.mT @ directions + 1e-3 * np.eye(size), weighted.mT @ residuals).mT
    return centers[:, 0]


def _are_distinct(points: Floats, found: Segmentation, min_change: float) -> bool:
    """Return whether the states lie apart, and each fits well over enough directions to be one."""
    fit, known = found.fit, found.labels != UNEXPLAINED
    states, labels = range(len(fit.offsets)), found.labels[known]
    cells = cells_of(fit.vectors(points[known], np.eye(len(states))[labels]))
    sigmas = [robust_sigma(found.residuals[labels == state]) for state in states]
    seen = [len(np.unique(cells[labels == state])) for state in states]
    # Missing the state in which the log ends does the most harm, so for that one any real turning is enough.
    needed = np.full(len(states), _MIN_CELLS)
    if found.labels[-1] != UNEXPLAINED:
        needed[found.labels[-1]] = 0 if _ends_turning(points, found) else 2 * _MIN_CELLS
    first, second = np.triu_indices(len(states), 1)
    return bool(
        lengths(fit.offsets[first] - fit.offsets[second]).min() >= min_change * fit.radius
        and (needed <= seen).all()
        and sum(seen) >= 2 * (fit.offsets.size + fit.matrix.size)
        and max(sigmas) <= _MAX_NOISE_RATIO * min(sigmas)
        and all(_is_needed(points[found.labels == state], fit, state) for state in states)
    )


def _is_needed(points: Floats, fit: OffsetFit, state: int) -> bool:
    """Return whether a state's `points` fit every other state clearly worse. A ring lies on two spheres."""
    sizes = abs(fit.residuals_about(points, fit.offsets)).clip(max=10 * fit.sigma).mean(axis=1)
    return bool(np.delete(sizes, state).min() > _MIN_MISFIT_RATIO * sizes[state])


def _ends_turning(points: Floats, found: Segmentation) -> bool:
    """Return whether the log ends with samples, in several directions, that only its last state explains.

    A sensor that is put down near steel ends with such samples too, but they lie together.
    """
    fit, state = found.fit, found.labels[-1]
    last = points[runs(found.labels == state)[-1].start :]
    others = abs(fit.residuals_about(last, np.delete(fit.offsets, state, axis=0))).min(axis=0)
    if len(last := last[others > 2 * fit.sigma]) < _MIN_CELLS:
        return False
    turn = np.median(lengths(last - np.median(last, axis=0)))
    return bool(turn > max(_MIN_LAST_TURN * fit.radius, 4 * fit.sigma))


def _block_size(count: int) -> int:
    return -(-count // _MAX_BLOCKS)


def _block_sums(costs: Floats) -> Floats:
    """Return `costs` `(K, N)` summed over blocks of consecutive samples. Each is capped, for spikes."""
    count = costs.shape[1]
    return np.add.reduceat(costs.clip(max=3), np.arange(0, count, _block_size(count)), axis=1)


def _viterbi(costs: Floats, penalty: float) -> Integers:
    """Return the cheapest path `(B,)` through states with `costs` `(K, B)`. `UNEXPLAINED` costs nothing."""
    totals = np.vstack([costs, np.zeros(costs.shape[1])]).T.copy()
    for previous, here in pairwise(totals):
        here += np.minimum(previous, previous.min() + penalty)
    path = totals.argmin(axis=1)
    may_stay = totals <= totals.min(axis=1, keepdims=True) + penalty
    for block in range(len(path) - 2, -1, -1):
        if may_stay[block, path[block + 1]]:
            path[block] = path[block + 1]
    labels: Integers = np.where(path == len(costs), UNEXPLAINED, path)
    return labels

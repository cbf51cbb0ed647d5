"""The user's points, checked, centred and scaled, and the samples that are drawn from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core.device import HOST, pick_device, widest_float
from spheroid.core.errors import InputError
from spheroid.core.records.arrays import Floats, Integers

_WORTH_A_GPU = 500_000  # Starting CUDA takes about as long as the CPU does for a million points.
_GPU_PIECE = 1 << 21
_SURVEY_SIZE = 400
_FEWEST_UNIQUE = 12


class Batch(NamedTuple):
    points: Tensor
    """`(D, N)`, scaled."""
    weights: Tensor
    others: Tensor | None


@dataclass(frozen=True, eq=False)
class Cloud:
    """The finite rows. The fit sees `(points - origin) / scale`, whose bulk has a radius of about 1."""

    points: Floats
    weights: Floats | None
    """They sum to the number of equal points that would tell as much, so that counts keep their meaning."""
    finite: np.ndarray | None
    """Which of the input's rows these are; None for all."""
    origin: Floats
    scale: float
    device: torch.device
    """For passes over all the points. Samples stay on the CPU, which is quicker at small steps."""
    others: Floats | None = None
    """The density at each point of other shapes, which compete for it."""
    single: bool = False
    """Whether passes over all the points may round to float32, which is twice as quick."""

    def __len__(self) -> int:
        return len(self.points)

    @property
    def dropped(self) -> int:
        return 0 if self.finite is None else len(self.finite) - len(self)

    def batch(self, rows: Integers | slice, dtype: torch.dtype, device: torch.device = HOST) -> Batch:
        # Centring comes before any rounding, to keep survey coordinates' digits.
        exact = device if widest_float(device) == torch.float64 else HOST
        raw = _shared(self.points[rows]).to(exact).T
        points = raw.new_empty(raw.shape, dtype=torch.float64).copy_(raw)
        points.sub_(points.new_tensor(self.origin[:, None])).div_(self.scale)
        # A sentinel such as 1e30 stays far away, but its powers must not overflow.
        reach = torch.finfo(dtype).max ** 0.125
        points = points.clamp_(-reach, reach).to(dtype).to(device)
        weights = (
            torch.ones_like(points[0]) if self.weights is None else points.new_tensor(self.weights[rows])
        )
        return Batch(points, weights, None if self.others is None else points.new_tensor(self.others[rows]))

    def batches(self) -> Iterable[Batch]:
        """All the points on the device, in pieces that fit a CPU's cache or keep a GPU busy."""
        if self.device == HOST:
            return self._pieces(min(torch.get_num_threads() ** 2, 16) * (32_768 if self.single else 16_384))
        return self._uploaded

    @cached_property
    def _uploaded(self) -> tuple[Batch, ...]:
        return tuple(self._pieces(_GPU_PIECE))

    def _pieces(self, size: int) -> Iterable[Batch]:
        dtype = torch.float32 if self.single else widest_float(self.device)
        for start in range(0, len(self), size):
            yield self.batch(slice(start, start + size), dtype, self.device)

    def draw(
        self, count: int, rng: np.random.Generator, dtype: torch.dtype, *, unique: bool = False
    ) -> Batch:
        """About `count` points that stand for the whole cloud, in random order, on the CPU."""
        rows, weights = _draw_rows(len(self), self.weights, count, rng)
        if unique:
            # A few repeated points would pass for a perfectly sharp shape.
            first = np.sort(_first_of_each(self.points[rows]))
            if len(first) > _FEWEST_UNIQUE:
                rows, weights = rows[first], weights[first]
        batch = self.batch(rows, dtype)
        return batch._replace(weights=batch.points.new_tensor(_as_counts(weights)))

    def rounded(self, single: bool) -> "Cloud":
        """Itself where nothing changes, since a copy would send its points to the GPU again."""
        return self if single == self.single else replace(self, single=single)

    def subset(self, rows: np.ndarray) -> "Cloud":
        """Those of `rows` that have weight, on the same scale."""
        if self.weights is None:
            return replace(self, points=self.points[rows], finite=None)
        weights = self.weights[rows]
        points, weights = self.points[rows][weights > 0], weights[weights > 0]
        return replace(self, points=points, weights=_as_counts(weights), finite=None)

    def one_in(self, count: int, rng: np.random.Generator) -> "Cloud":
        """A random part that stands for the whole. A fixed stride would miss most of a scanner's beams."""
        rows: Integers
        if self.weights is None:
            starts = np.arange(0, len(self) - count + 1, count)
            rows, weights = starts + rng.integers(count, size=len(starts)), None
        else:
            rows, weights = draw_by_weight(self.weights, len(self) // count, rng)
            weights = _as_counts(weights)
        others = None if self.others is None else self.others[rows]
        return replace(self, points=self.points.take(rows, 0), weights=weights, others=others, finite=None)

    def thinned(self, count: int, rng: np.random.Generator) -> "Cloud":
        return self.subset(rng.choice(len(self), min(count, len(self)), replace=False))

    def per_input_row(self, values: np.ndarray, missing: float) -> np.ndarray:
        if self.finite is None:
            return values
        spread = np.full(len(self.finite), missing, dtype=values.dtype)
        spread[self.finite] = values
        return spread


def prepare(
    points: ArrayLike | Tensor,
    weights: ArrayLike | Tensor | None,
    fewest: int,
    device: str,
    dimensions: int = 3,
) -> Cloud:
    """Raises InputError for points that no shape can be fitted to."""
    rows = as_points(points, dimensions)
    importance = None if weights is None else _checked_weights(weights, len(rows))
    finite: np.ndarray | None = None
    if not _shared(rows).sum().isfinite():
        finite = np.asarray(np.isfinite(rows).all(axis=1))
        rows, importance = rows[finite], None if importance is None else importance[finite]
    usable = len(rows) if importance is None else np.count_nonzero(importance)
    if usable < fewest:
        raise InputError(
            f"Too few points: the fit needs at least {fewest} finite ones, and there are {usable}."
        )
    importance = _discount_repeats(rows, importance)
    if importance is not None:
        importance = _as_counts(importance)
    origin, scale = _middle_and_radius(_survey(rows, importance, fewest))
    chosen = pick_device(device, worth_a_gpu=len(rows) >= _WORTH_A_GPU)
    return Cloud(rows, importance, finite, origin, scale, chosen)


def as_points(points: ArrayLike | Tensor, dimensions: int = 3) -> Floats:
    """Return `points` as an array `(N, dimensions)`, or raise InputError."""
    rows = as_array(points, "Points")
    if rows.ndim != 2 or rows.shape[1] != dimensions:
        raise InputError(f"Points must have the shape (N, {dimensions}), not {rows.shape}.")
    return rows


def as_array(values: ArrayLike | Tensor, name: str) -> Floats:
    try:
        array = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _shared(array: Floats) -> Tensor:
    """A tensor on the same memory, unless torch cannot use that as it is."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))


def _checked_weights(weights: ArrayLike | Tensor, count: int) -> Floats:
    values = as_array(weights, "Weights")
    if values.shape != (count,) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"Weights must be {count} finite numbers, one for each point, and none negative.")
    return values


def _as_counts(weights: Floats) -> Floats:
    """Scaled to sum to Kish's effective sample size."""
    scaled: Floats = weights.astype(np.float64) / float(weights.max(initial=0) or 1)
    return scaled * float(scaled.sum() / max(scaled @ scaled, 1))


def _discount_repeats(points: Floats, weights: Floats | None) -> Floats | None:
    """A point that fills a twentieth of the cloud, such as a scanner's zeros for "no return", counts once."""
    rows, _ = _draw_rows(len(points), weights, 200, np.random.default_rng(0))
    candidates, repeats = np.unique(points[rows], axis=0, return_counts=True)
    for point in candidates[repeats > max(len(rows) / 20, 5)]:
        same = (points == point).all(axis=1)
        weights = np.where(same, 1 / same.sum(), 1.0) * (1 if weights is None else weights)
    return weights


def draw_by_weight(weights: Floats, count: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """About `count` rows at most, ascending, and their weights, which stand for all the rows with theirs."""
    chance = np.minimum(weights * (count / weights.sum()), 1) if len(weights) > count else np.sign(weights)
    rows = np.flatnonzero(rng.random(len(weights)) < chance)
    return rows, weights[rows] / chance[rows]


def _draw_rows(
    total: int, weights: Floats | None, count: int, rng: np.random.Generator
) -> tuple[Integers, Floats]:
    if weights is None:
        rows = rng.choice(total, size=min(count, total), replace=False)
        return rows, np.ones(len(rows))
    chosen, drawn = draw_by_weight(weights, count, rng)
    order = rng.permutation(len(chosen))
    return chosen[order], drawn[order]


def _survey(points: Floats, weights: Floats | None, fewest: int) -> Floats:
    """Distinct points that show the cloud's place and size. Only a doubtful sample costs a look at all."""
    rows, _ = _draw_rows(len(points), weights, _SURVEY_SIZE, np.random.default_rng(0))
    sample = _distinct(points[rows])
    if _degeneracy(sample, fewest):
        sample = _distinct(points if weights is None else points[weights > 0])
        if reason := _degeneracy(sample, fewest):
            raise InputError(reason)
    return sample.astype(np.float64)


def _first_of_each(points: Floats) -> Integers:
    order = np.lexsort(points.T)
    ordered = points[order]
    return order[np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]]


def _distinct(points: Floats) -> Floats:
    return points[_first_of_each(points)]


def _degeneracy(points: Floats, fewest: int) -> str | None:
    if len(points) == 1:
        return "All the points are identical, so they define no shape."
    # Directions rather than offsets, so that one far spike cannot make all the rest look like a line.
    centred = points - np.median(points, axis=0).astype(np.float64)
    offsets = points.astype(np.float64) - points[np.abs(centred).max(axis=1).argmin()]
    reach = np.abs(offsets).max(axis=1, keepdims=True)
    spread = np.linalg.svd(offsets / np.maximum(reach, np.median(reach)), compute_uv=False)
    rounding = np.finfo(points.dtype).eps * np.median(np.abs(points).max(axis=1)) / np.median(reach)
    if rounding > 0.05:
        return f"The points differ only in the last digits of their {points.dtype} coordinates."
    if spread[1] < spread[0] * max(1e-5, 2 * rounding):
        return "The points are collinear: they lie on one line, which defines no shape."
    if len(points) < fewest:
        return f"Too few points: the fit needs at least {fewest} distinct ones, and there are {len(points)}."
    return None


def _middle_and_radius(points: Floats) -> tuple[Floats, float]:
    """Trimmed, so that far outliers cannot push the shape out of float32's reach."""
    middle = np.median(points, axis=0)
    for _ in range(2):
        distance = np.hypot.reduce(points - middle, axis=1)
        middle = points[distance <= 8 * np.median(distance)].mean(axis=0)
    return middle, float(np.median(np.hypot.reduce(points - middle, axis=1)))

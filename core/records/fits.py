"""What fitting returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, overload

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.quantities import finite_or_none
from spheroid.core.records.shapes import Shape

NO_VALUES = np.zeros(0, np.float32)
"""In place of a fit's per-row array, where it has none."""
_CHUNK_ROWS = 1 << 16
_LARGE_FIELDS = ("inlier_probability", "distance", "history", "correlation")


class _ArrayOrFunction:
    """A dataclass field that is set to an array, or to a function that computes the array at every read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Floats:
        if instance is None:  # Tells `dataclass` that the field has no default.
            raise AttributeError(self._name)
        value: Floats | Callable[[], Floats] = vars(instance)[self._name]
        return value() if callable(value) else value

    def __set__(self, instance: object, value: Floats | Callable[[], Floats]) -> None:
        vars(instance)[self._name] = value


@dataclass(frozen=True, eq=False)
class Iteration:
    """One EM step."""

    shape: Shape
    sigma: float
    inlier_fraction: float
    log_likelihood: float
    """The mean over the points that the step used. Only steps on the same `points` are comparable."""
    points: int
    """How many points the step used. The search sees a small sample, and the last steps see all."""
    template: Floats | None = field(default=None, repr=False)
    """The paper's template points `(M, 3)` at this step; None for the surface method."""
    iou: float | None = None
    """The solid method's IoU with all its ellipsoids at this step. Its `log_likelihood` is then 0."""


@dataclass(frozen=True)
class UnionMatch:
    """How well the union of the solid method's ellipsoids matches the object, in the input's units."""

    iou: float
    """The volume that the two share, over the volume in either."""
    gap: float
    """The farthest that either one reaches beyond the other: their Hausdorff distance."""
    volume: float
    object_volume: float
    encloses: bool
    """Whether the union was made to contain the whole object."""
    count: int
    """The number of its ellipsoids."""


@dataclass(frozen=True)
class LineOfSight:
    """Noise that lies along a scanner's rays, in the input's units."""

    direction: tuple[float, float, float]
    """The unit line of sight at the middle of the inliers, pointing into the shape."""
    scanner: tuple[float, float, float] | None
    """The scanner's place, if it was given and the points agree with it. Else `direction` was learned."""
    range_sigma: float
    """The standard deviation of a range at normal incidence."""
    growth: float
    """The power of the incidence's secant with which that grows."""
    footprint: float
    """The radius of the beam's spot, where mixed pixels show it; else 0."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """One fitted shape. The per-row arrays have one entry for each input row, dropped ones included.

    In a scene, they are computed at every read, which `dataclasses.replace` does too unless it sets both.
    """

    shape: Shape
    method: str
    sigma: float
    """Standard deviation of the inliers' distance from the surface."""
    inlier_fraction: float
    coverage: float
    """The share of the surface that has points on it, from 0 to 1."""
    reliable: bool
    warnings: tuple[str, ...]
    """In plain words; among them is every reason why the fit is not reliable."""
    std_errors: Mapping[str, float | list[float]]
    """Keyed like the shape's JSON. Directions have theirs in degrees. Infinite where nothing fixes it."""
    dropped: int
    """How many rows were not finite. Their probability is 0 and their distance NaN."""
    inlier_probability: _ArrayOrFunction = _ArrayOrFunction()
    distance: _ArrayOrFunction = _ArrayOrFunction()
    """Signed distance from the surface: positive outside, or on the normal's side of a plane."""
    history: tuple[Iteration, ...]  # type: ignore[misc]
    correlation: Floats | None = None
    """The covariance `(K, K)` of the components of `shape.fitted_fields()`, each over its standard error."""
    union: UnionMatch | None = None
    """For the solid method, the match of the union that this ellipsoid is part of."""
    line_of_sight: LineOfSight | None = None
    """None if the noise is round: alike in all directions."""

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if name not in _LARGE_FIELDS}
        return f"Fit({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def without_row_values(self) -> Self:
        """Return the fit with empty per-row arrays, so that its size does not depend on the cloud's."""
        return replace(self, inlier_probability=NO_VALUES, distance=NO_VALUES)

    def to_dict(self) -> dict[str, Any]:
        """Return the fit as plain JSON values. An infinite standard error becomes None."""
        return {
            **self.shape.to_dict(),
            "method": self.method,
            "sigma": self.sigma,
            "inlier_fraction": self.inlier_fraction,
            "coverage": self.coverage,
            "reliable": self.reliable,
            "warnings": list(self.warnings),
            "std_errors": {name: finite_or_none(error) for name, error in self.std_errors.items()},
            "correlation": None if self.correlation is None else self.correlation.tolist(),
            "noise_model": "line_of_sight" if self.line_of_sight else "round",
            **({"line_of_sight": asdict(self.line_of_sight)} if self.line_of_sight else {}),
            **({"union": asdict(self.union)} if self.union else {}),
        }


@dataclass(frozen=True, eq=False)
class Segmentation(Sequence[Fit]):
    """The shapes found in one cloud, and the values of each input row. It is a sequence of fits, maybe empty.

    A scene is the result for a count other than 1.
    """

    fits: tuple[Fit, ...]
    labels: Integers = field(repr=False)
    """For each input row, the index of its shape, or -1 for clutter and for dropped rows."""
    dropped: int
    probability: Floats = field(repr=False)
    """Each row's probability of lying on its own shape. It is small for clutter, and 0 for a dropped row."""
    distance: Floats = field(repr=False)
    """Each row's signed distance from its own shape; for clutter from the nearest shape, or NaN."""
    patch_source: Integers | Callable[[], Integers] | None = field(default=None, repr=False)
    """`patches`, or a function that computes them. With None, each shape is one patch."""
    scene_points: Floats | None = field(default=None, repr=False)
    """A scene's input rows `(N, 3)`, not copied. None for a single fit."""

    @classmethod
    def from_labels(
        cls,
        fits: Sequence[Fit],
        points: Floats,
        labels: Integers,
        patches: Integers | Callable[[], Integers] | None,
        probability: Floats,
        distance: Floats,
        dropped: int,
    ) -> Self:
        """Return the scene with these values `(N,)` for the input rows `points` `(N, 3)`.

        The per-row arrays of `fits` are ignored. Those of the result's fits are computed when read, so that
        memory grows with N plus the number of shapes. A fit's probability is 0 for rows of other labels.
        """
        lazy = tuple(
            replace(
                fit,
                inlier_probability=partial(_where_labelled, probability, labels, index),
                distance=partial(_signed_distances, fit.shape, points),
            )
            for index, fit in enumerate(fits)
        )
        return cls(lazy, labels, dropped, probability, distance, patches, points)

    @classmethod
    def from_fits(
        cls,
        fits: Sequence[Fit],
        labels: Integers,
        dropped: int,
        patches: Integers | Callable[[], Integers] | None = None,
        scene_points: Floats | None = None,
    ) -> Self:
        """Return the segmentation of a few `fits` that hold their own per-row arrays."""
        if fits:
            probability, distance = fits[0].inlier_probability, fits[0].distance
        else:
            probability, distance = np.zeros(len(labels), "f"), np.full(len(labels), np.nan, "f")
        for index, fit in enumerate(fits[1:], 1):
            own = (labels == index) | ((labels < 0) & (abs(fit.distance) < abs(distance)))
            probability = np.where(own, fit.inlier_probability, probability)
            distance = np.where(own, fit.distance, distance)
        return cls(tuple(fits), labels, dropped, probability, distance, patches, scene_points)

    @cached_property
    def patches(self) -> Integers:
        """For each input row, its connected patch, numbered from 0 over the whole cloud; -1 for clutter."""
        if self.patch_source is None:
            return self.labels
        return self.patch_source() if callable(self.patch_source) else self.patch_source

    @property
    def union(self) -> UnionMatch | None:
        """How well the fits together match the object, if they are all the ellipsoids of one solid fit."""
        union = self.fits[0].union if self.fits else None
        return union if union and [fit.union for fit in self.fits] == [union] * union.count else None

    @property
    def point_counts(self) -> Integers:
        """The number of rows that each shape has."""
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self))

    @property
    def patch_counts(self) -> Integers:
        """The number of connected patches that each shape has."""
        in_patch = self.patches >= 0
        owners = np.full(self.patches.max(initial=-1) + 1, -1)
        owners[self.patches[in_patch]] = self.labels[in_patch]
        return np.bincount(owners[owners >= 0], minlength=len(self))

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | Sequence[Fit]:
        return self.fits[index]

    def __iter__(self) -> Iterator[Fit]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def __getstate__(self) -> dict[str, Any]:
        # The function may be a closure, or hold a large neighbour graph.
        return vars(self) | {"patch_source": self.patches}

    def to_dict(self) -> dict[str, Any]:
        """Return the counts of points, and every fit, as plain JSON values.

        In a scene, each fit also has its numbers of `points` and `patches`. A union has its `iou` and `gap`.
        """
        shapes = [fit.to_dict() for fit in self.fits]
        if self.scene_points is not None:
            for shape, points, patches in zip(shapes, self.point_counts, self.patch_counts, strict=True):
                shape.update(points=int(points), patches=int(patches))
        match = {"iou": self.union.iou, "gap": self.union.gap} if self.union else {}
        return {"points": len(self.labels) - self.dropped, "dropped": self.dropped, **match, "shapes": shapes}


def _where_labelled(values: Floats, labels: Integers, label: int) -> Floats:
    """Return `values` in the rows that have `label`, and 0 in the others."""
    return np.where(labels == label, values, 0)


def _signed_distances(shape: Shape, points: Floats) -> Floats:
    """Return the signed distances `(N,)` of `points` `(N, 3)` from `shape`; NaN where not finite."""
    distances = np.full(len(points), np.nan, np.float32)
    for start in range(0, len(points), _CHUNK_ROWS):
        rows = start + np.flatnonzero(np.isfinite(points[start : start + _CHUNK_ROWS]).all(axis=1))
        with np.errstate(over="ignore", invalid="ignore"):  # Some scanners mark a missing point with 1e308.
            distances[rows] = shape.distances_and_normals(points[rows].astype(np.float64))[0]
    return distances

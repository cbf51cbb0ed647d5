"""What fitting returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.shapes import Shape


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


@dataclass(frozen=True, eq=False)
class Fit:
    """One fitted shape. The per-point arrays have one entry for each input row, dropped ones included."""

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
    inlier_probability: Floats = field(repr=False)
    distance: Floats = field(repr=False)
    """Signed distance from the surface: positive outside, or on the normal's side of a plane."""
    history: tuple[Iteration, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the fit as plain JSON values. An infinite standard error becomes None."""
        errors = {name: np.where(np.isfinite(e), e, None).tolist() for name, e in self.std_errors.items()}  # type: ignore[call-overload]
        return {
            **self.shape.to_dict(),
            "method": self.method,
            "sigma": self.sigma,
            "inlier_fraction": self.inlier_fraction,
            "coverage": self.coverage,
            "reliable": self.reliable,
            "warnings": list(self.warnings),
            "std_errors": errors,
        }


@dataclass(frozen=True, eq=False)
class Segmentation(Sequence[Fit]):
    """The shapes found in one cloud, in the order found. It is a sequence of fits, and may be empty."""

    fits: tuple[Fit, ...]
    labels: Integers = field(repr=False)
    """For each input row, the index of its shape, or -1 for clutter and for dropped rows."""
    dropped: int

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | Sequence[Fit]:
        return self.fits[index]

    def __len__(self) -> int:
        return len(self.fits)

    def to_dict(self) -> dict[str, Any]:
        """Return the counts of points, and every fit, as plain JSON values."""
        return {
            "points": len(self.labels) - self.dropped,
            "dropped": self.dropped,
            "shapes": [fit.to_dict() for fit in self.fits],
        }

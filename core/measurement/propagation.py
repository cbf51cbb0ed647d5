"""Carrying the errors of fitted parameters over to any function of them, by the delta method."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit
from spheroid.core.records.shapes import Cone, Shape

Kind = TypeVar("Kind", bound=Shape)
_STEP = 1e-5
"""Of finite differences, in radians or over the shape's size."""


class UncertainShape(Generic[Kind]):
    """A fit's shape, with a slightly changed copy for each independent source of error."""

    def __init__(self, shape: Kind, fit: Fit) -> None:
        self.shape, self.fit = shape, fit
        self.probes = shape.surface(*_PROBES)
        """Points `(M, 3)` on a regular grid over the covered surface."""
        self.size = float(np.ptp(self.probes, axis=0).max())
        self._names = shape.fitted_fields()
        errors = np.concatenate([self._component_errors(name) for name in self._names])
        self.unknown = 0.0 if np.isfinite(errors).all() else float(errors.sum())
        """Infinite or NaN if a parameter's error is, and otherwise 0."""
        self.copies: list[tuple[Kind, float]] = []
        """Each copy, and one standard error over its change."""
        if self.unknown:
            return
        if fit.correlation is not None:
            variances, directions = np.linalg.eigh(fit.correlation)
            sources = (directions * np.sqrt(variances.clip(0))).T[variances > 1e-12] * errors
        else:
            sources = np.diag(errors)
        self.copies = [self._changed(source) for source in sources if source.any()]

    def _component_errors(self, name: str) -> Floats:
        quantity = self.shape.quantities()[name]
        errors = np.broadcast_to(self.fit.std_errors.get(name, math.nan), quantity.dimensions or 1)
        return np.asarray(np.radians(errors) if quantity.is_direction else errors)

    def _changed(self, change: Floats) -> tuple[Kind, float]:
        """Return the shape after a small part of `change` to its fitted fields, and the whole over that."""
        shape, quantities = self.shape, self.shape.quantities()
        sizes = [math.prod(quantities[name].dimensions) for name in self._names]
        scales = [
            1 if quantities[name].is_direction else math.degrees(1) if "degrees" in name else self.size
            for name in self._names
        ]
        factor = float(np.abs(change / np.repeat(scales, sizes)).max()) / _STEP
        values: dict[str, Any] = {}
        for name, part in zip(self._names, np.split(change / factor, np.cumsum(sizes)[:-1]), strict=True):
            value = getattr(shape, name) + part.reshape(quantities[name].dimensions)
            values[name] = value / np.linalg.norm(value) if quantities[name].is_direction else value
        if isinstance(shape, Cone):  # Its covered part stays in place, though it is measured from the apex.
            values["height_range"] = shape.height_range + (shape.apex - values["apex"]) @ shape.axis
        return replace(shape, **values), factor


_PROBES = tuple(each.reshape(-1, 1) for each in np.meshgrid(*[(np.arange(12) + 0.5) / 12] * 2))


def moved(shape: Kind, shift: Floats) -> Kind:
    """Return `shape` moved by `shift`. Near the origin, finite differences suffer least from rounding."""
    name = "apex" if isinstance(shape, Cone) else "center"
    return replace(shape, **{name: getattr(shape, name) + shift})


def middle(shape: Any) -> Floats:
    """Return the shape's centre; for a cone, the middle of the covered part of its axis."""
    is_cone = isinstance(shape, Cone)
    return np.asarray(shape.apex + shape.height_range.mean() * shape.axis if is_cone else shape.center)


def propagate(function: Callable[..., Any], *shapes: UncertainShape[Any]) -> tuple[float, float]:
    """Return `function` of the shapes, and its standard error. Different shapes' errors are independent.

    Where the function gives a vector, the value is its length. That has a kink at zero, so the vector is
    linearised and not the length. For a fit without correlations, the error is an upper bound.
    """
    exact = [each.shape for each in shapes]
    value = np.asarray(function(*exact), np.float64)
    length = math.hypot(*value) if value.ndim else float(value)
    errors = [each.unknown for each in shapes]
    for index, each in enumerate(shapes):
        parts = []
        for copy, factor in each.copies:
            change = (function(*exact[:index], copy, *exact[index + 1 :]) - value) * factor
            if value.ndim:
                both = (math.hypot(*(value + sign * change)) - length for sign in (1, -1))
                change = math.hypot(*both) / math.sqrt(2)
            parts.append(abs(change))
        errors.append(sum(parts) if each.fit.correlation is None else math.hypot(*parts))
    return length, math.hypot(*errors)

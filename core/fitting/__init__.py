"""Robust fitting of shapes to points by expectation maximisation."""

from typing import TYPE_CHECKING

from spheroid.core.fitting.options import FitOptions
from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.fitting.api import fit, fit_many
    from spheroid.core.fitting.labelling import label_points
    from spheroid.core.fitting.projection import ellipsoid_distance

__all__ = ["FitOptions", "ellipsoid_distance", "fit", "fit_many", "label_points"]
__getattr__ = lazy_exports(
    __name__,
    {".api": ["fit", "fit_many"], ".labelling": ["label_points"], ".projection": ["ellipsoid_distance"]},
)

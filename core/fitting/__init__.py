"""Robust fitting of shapes to points by expectation maximisation.

Other packages use the names below and the modules `synthetic`, `validation` and `dominant_surface`. Shapes
in docstrings have H candidates, N points, D dimensions, P shape parameters and K background components.
"""

from typing import TYPE_CHECKING

from spheroid.core.fitting.options import SHAPE_NAMES, FitOptions
from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.fitting.api import fit, fit_many
    from spheroid.core.fitting.labelling import label_points
    from spheroid.core.fitting.least_squares import fit_least_squares
    from spheroid.core.fitting.projection import ellipsoid_distance

__all__ = [
    "SHAPE_NAMES",
    "FitOptions",
    "ellipsoid_distance",
    "fit",
    "fit_least_squares",
    "fit_many",
    "label_points",
]
__getattr__ = lazy_exports(
    __name__,
    {
        ".api": ["fit", "fit_many"],
        ".labelling": ["label_points"],
        ".least_squares": ["fit_least_squares"],
        ".projection": ["ellipsoid_distance"],
    },
)

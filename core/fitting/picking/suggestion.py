"""Choosing what to fit to a cloud of which nothing is known."""

from collections.abc import Callable

from spheroid.core.fitting.options import FitOptions
from spheroid.core.records.fits import Segmentation

ELLIPSOID, EVERY_SHAPE = FitOptions(), FitOptions("auto", "all")
_MAIN_SHARE = 0.6
"""An ellipsoid with this share of the points is the object, whatever else is there."""
_RELIABLE_SHARE = 0.7
"""Of the points on surfaces, the share on reliable ones that marks an object made of simple shapes."""


def suggested_options(fit: Callable[[FitOptions], Segmentation]) -> FitOptions:
    """Return `EVERY_SHAPE` for a cloud that is made of simple shapes, and otherwise `ELLIPSOID`.

    `fit` fits the cloud, or a sample of it, with given options. A free-form object can be cut into simple
    pieces too, but few of those are reliable.
    """
    (main,) = fit(ELLIPSOID)
    if main.reliable and main.inlier_fraction > _MAIN_SHARE:
        return ELLIPSOID
    scene = fit(EVERY_SHAPE)
    reliable = [each for each in scene if each.reliable]
    share = sum(each.inlier_fraction for each in reliable)
    is_simple = share > _RELIABLE_SHARE * sum(each.inlier_fraction for each in scene)
    # What is left beside a reliable ellipsoid may be only its clutter.
    explains_more = not main.reliable or share > 1.25 * main.inlier_fraction
    return EVERY_SHAPE if is_simple and explains_more else ELLIPSOID

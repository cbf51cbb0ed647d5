"""Formatting a fit as rows of text, each number to the digits that its standard error warrants."""

import math
from collections.abc import Iterator

import numpy as np

from spheroid.core.records.fits import Fit

Row = tuple[str, str, str, str]
"""A caption, a component's name, a value and its standard error."""


def summary_rows(fit: Fit) -> list[Row]:
    """Return the rows for the fit's noise, share of inliers and coverage."""
    return [
        ("Noise", "σ", f"{fit.sigma:.3g}", ""),
        ("Inliers", "", format_share(fit.inlier_fraction, 1), ""),
        ("Coverage", "", format_share(fit.coverage, 0), ""),
    ]


def parameter_rows(fit: Fit) -> Iterator[Row]:
    """Yield a row for each component of the shape's parameters. Only a parameter's first has the caption."""
    for key, quantity in fit.shape.quantities().items():
        if len(quantity.dimensions) > 1:
            continue
        caption, parts = quantity.title(key), quantity.parts
        values = np.atleast_1d(getattr(fit.shape, key))
        errors = np.broadcast_to(fit.std_errors.get(key, math.nan), values.shape)
        unit = "°" if key.endswith("degrees") else ""
        for index, (number, error) in enumerate(zip(values, errors, strict=True)):
            if quantity.is_direction:  # One angle gives the error of the whole direction.
                shown = format_fixed(number, 4), _format_error(error, "°") if index == 0 else ""
            else:
                shown = format_with_error(number, error, 1.0 if unit else fit.sigma, unit)
            yield "" if index else caption, parts[index] if parts else "", *shown


def format_with_error(value: float, error: float, noise: float, unit: str = "") -> tuple[str, str]:
    """Format a value and its standard error, to the digits that the error warrants.

    Where the error is zero or not finite, `noise` sets the digits.
    """
    decimals = _decimals(error if 0 < error < math.inf else noise)
    return format_fixed(value, decimals) + unit, _format_error(error, unit)


def format_share(share: float, decimals: int) -> str:
    """Format `share` as a percentage with this many `decimals`, or more to show two significant digits."""
    if share > 0:
        decimals = max(decimals, _decimals(100 * share))
    return f"{share:.{decimals}%}"


def _decimals(error: float) -> int:
    """Return the number of decimals, at most 9, that shows `error` to two significant digits."""
    if not 0 < error < math.inf:
        return 9
    exponent = int(f"{error:.1e}".partition("e")[2])  # Of the rounded number: 0.0996 shows as 0.10.
    return min(max(1 - exponent, 0), 9)


def format_fixed(value: float, decimals: int) -> str:
    """Format `value` with this many `decimals`, a typographic minus sign, and no negative zero."""
    return f"{value:z.{decimals}f}".replace("-", "−")


def _format_error(error: float, unit: str) -> str:
    """Return "± error"; "not fixed" for an infinite error, and "" for NaN."""
    if math.isnan(error):
        return ""
    if math.isinf(error):
        return "not fixed"
    return f"± {format_fixed(error, _decimals(error)) if 1e-9 <= error < 1e9 else f'{error:.2g}'}{unit}"

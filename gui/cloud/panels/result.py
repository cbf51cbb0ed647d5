"""The panels that show a fit's parameters and a clicked point, and the table that is copied."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from html import escape

import numpy as np

from spheroid.core.records.fits import Fit
from spheroid.core.records.formatting import Row, format_fixed, parameter_rows, summary_rows
from spheroid.gui.cloud.document.fitted import Probe
from spheroid.gui.cloud.document.listing import ListedShape
from spheroid.gui.widgets.rich_text import RichLabel, coloured, paragraph, table
from spheroid.gui.widgets.theme import COLOURS


class ResultPanel(RichLabel):
    def __init__(self) -> None:
        super().__init__("After each ± comes one standard error.")

    def show_fit(self, fit: Fit, unit: str, *, is_whole_union: bool = False) -> None:
        """Show `fit`. One of the solid method has the verdict and match of its union, if that is whole."""
        self.setText(self._formatted(fit, unit, is_whole_union, tuple(COLOURS.values())))

    @staticmethod
    @lru_cache(maxsize=1)
    def _formatted(fit: Fit, unit: str, is_whole_union: bool, theme: object) -> str:
        """Return the fit as HTML. `theme` only keys the cache."""
        parameters, summary = [*parameter_rows(fit, unit)], summary_rows(fit, unit)
        if fit.method == "solid" and not is_whole_union:
            return paragraph("The union was changed, so its IoU is not known.", "warning") + table(parameters)
        verdict = coloured("✓ Reliable", "good") if fit.reliable else coloured("✗ Not reliable", "bad")
        warnings = "".join(paragraph(text, "warning") for text in fit.warnings)
        return (
            f"<b>{verdict}</b>{warnings}{table(summary + parameters if fit.union else parameters + summary)}"
        )


class ProbePanel(RichLabel):
    """The clicked point's details. The cloud's `radius` sets the number of digits."""

    def __init__(self, radius: float) -> None:
        super().__init__("The foot is the nearest point of the shape. The distance is positive outside it.")
        self._radius = radius

    def show_probe(self, probe: Probe, shapes: Sequence[ListedShape], unit: str) -> None:
        rows = self._rows("At", probe.point, unit)
        if shapes and probe.foot is not None:
            rows += self._rows("Foot", probe.foot, unit)
            rows += [("Distance", "", coordinates([probe.distance], self._radius)[0], unit)]
            rows += [("Shape", "", escape(shapes[probe.shape_index].title[:16]), "")]
        if probe.probability is not None:
            rows += [("Inlier", "p", f"{probe.probability:.3f}", "")]
        self.setText(table(rows))

    def _rows(self, caption: str, point: Iterable[float], unit: str) -> list[Row]:
        x, y, z = coordinates(point, self._radius)
        return [(caption, "x", x, unit), ("", "y", y, unit), ("", "z", z, unit)]


def coordinates(point: Iterable[float], radius: float) -> list[str]:
    """Format each coordinate to about 1e-5 of `radius`, however far it is from the origin."""
    return [format_fixed(value, min(max(4 - math.floor(math.log10(radius)), 0), 12)) for value in point]


def fit_table(shapes: Sequence[ListedShape]) -> list[list[str]]:
    """Return a header and a row for each parameter, in full precision and named as in the JSON."""
    rows = [["shape", "parameter", "value", "std_error"]]
    for shape in shapes:
        title, values = shape.title, shape.fit.to_dict()
        errors, warnings = values.pop("std_errors"), values.pop("warnings")
        del values["shape"], values["correlation"]
        for key, value in values.items():
            numbers = np.array(value, dtype=object)
            spread = np.array(errors.get(key), dtype=object)
            # One angle is the error of a whole direction, so it has a row of its own.
            is_direction = key in errors and spread.shape != numbers.shape
            for place in np.ndindex(numbers.shape):
                error = "" if is_direction or key not in errors else _error_text(spread[place])
                rows.append([title, _element_name(key, place), str(numbers[place]), error])
            if is_direction:
                for place in np.ndindex(spread.shape):
                    rows.append(
                        [title, f"{_element_name(key, place)}_degrees", "", _error_text(spread[place])]
                    )
        rows += [[title, "warning", warning, ""] for warning in warnings]
    return rows


def _element_name(key: str, place: tuple[int, ...]) -> str:
    """Return a name such as "axes_2_3" for the element of `key` at an index from 0."""
    return "_".join([key, *(str(each + 1) for each in place)])


def _error_text(error: object) -> str:
    return "not fixed" if error is None else str(error)

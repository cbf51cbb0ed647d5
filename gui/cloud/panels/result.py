"""One fit in words and numbers: its parameters, their standard errors, and whether to trust them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from spheroid.core.records.fits import Fit
from spheroid.core.records.readout import Row, parameter_rows, signed, summary_rows
from spheroid.gui.cloud.document.fitted import Probe, shape_title
from spheroid.gui.widgets.rich_text import RichLabel, coloured, paragraph, table
from spheroid.gui.widgets.theme import COLOURS


class ResultPanel(RichLabel):
    def __init__(self) -> None:
        super().__init__("Lengths are in the file's own units. After each ± comes one standard error.")

    def show_fit(self, fit: Fit) -> None:
        self.setText(self._worded(fit, tuple(COLOURS.values())))

    @staticmethod
    @lru_cache(maxsize=1)
    def _worded(fit: Fit, theme: object) -> str:
        verdict = coloured("✓ Reliable", "good") if fit.reliable else coloured("✗ Not reliable", "bad")
        warnings = "".join(paragraph(text, "warning") for text in fit.warnings)
        return f"<b>{verdict}</b>{warnings}{table([*parameter_rows(fit), *summary_rows(fit)])}"


class ProbePanel(RichLabel):
    """`radius` is the cloud's, and sets the digits."""

    def __init__(self, radius: float) -> None:
        super().__init__("The foot is the nearest point of the shape. The distance is positive outside it.")
        self._radius = radius

    def show_probe(self, probe: Probe, fits: Sequence[Fit] | None) -> None:
        rows = self._rows("At", probe.point)
        if fits and probe.foot is not None:
            rows += self._rows("Foot", probe.foot)
            rows += [("Distance", "", coordinates([probe.distance], self._radius)[0], "")]
            rows += [("Shape", "", shape_title(probe.shape_index, fits[probe.shape_index]), "")]
        if probe.probability is not None:
            rows += [("Inlier", "p", f"{probe.probability:.3f}", "")]
        self.setText(table(rows))

    def _rows(self, caption: str, point: Iterable[float]) -> list[Row]:
        values = coordinates(point, self._radius)
        return [(caption * (axis == "x"), axis, value, "") for axis, value in zip("xyz", values, strict=True)]


def coordinates(point: Iterable[float], radius: float) -> list[str]:
    """To about a hundred-thousandth of the cloud's size, however far it lies from the origin."""
    return [signed(value, min(max(4 - math.floor(math.log10(radius)), 0), 12)) for value in point]


def fit_table(fits: Sequence[Fit]) -> list[list[str]]:
    """A row for each number, in full and as programs read it, under the names that the JSON has."""
    rows = [["shape", "parameter", "value", "std_error"]]
    for index, fit in enumerate(fits):
        title, values = shape_title(index, fit), fit.to_dict()
        errors, warnings = values.pop("std_errors"), values.pop("warnings")
        del values["shape"]
        for key, value in values.items():
            numbers = np.array(value, dtype=object)
            spread = np.array(errors.get(key), dtype=object)
            # One angle is the error of a whole direction, so it has a row of its own.
            is_direction = key in errors and spread.shape != numbers.shape
            for place in np.ndindex(numbers.shape):
                error = "" if is_direction or key not in errors else _written(spread[place])
                rows.append([title, _named(key, place), str(numbers[place]), error])
            if is_direction:
                for place in np.ndindex(spread.shape):
                    rows.append([title, f"{_named(key, place)}_degrees", "", _written(spread[place])])
        rows += [[title, "warning", warning, ""] for warning in warnings]
    return rows


def _named(key: str, place: tuple[int, ...]) -> str:
    return "_".join([key, *(str(each + 1) for each in place)])


def _written(error: object) -> str:
    return "not fixed" if error is None else str(error)

"""Describing a job's options once, so that checks, `--help` and the panels all follow from it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

from spheroid.core.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Control:
    """The label, help text and allowed values of one option.

    A "length" is positive and in the input's own units; a "share" runs from 0 to 1; a "number" is any other
    within its limits. A "point" is three coordinates.
    An "integer" may also be one of its `choices`, which are then words such as "all".
    Where the option's default is None, None means automatic.
    """

    label: str
    help: str
    kind: Literal["choice", "switch", "integer", "length", "share", "number", "point"]
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (0, math.inf)
    advanced: bool = False

    def check(self, value: object) -> None:
        """Raise InputError if `value` is not allowed."""
        low, high = self.limits
        match self.kind:
            case "choice":
                valid, wanted = value in self.choices, f"one of {', '.join(self.choices)}"
            case "switch":
                valid, wanted = isinstance(value, bool), "true or false"
            case "integer":
                is_word = isinstance(value, str) and value in self.choices
                valid = is_word or (isinstance(value, Integral) and low <= int(value) <= high)
                wanted = ", or ".join((f"a whole number from {low:.0f} to {high:.0f}", *self.choices))
            case "length":
                valid, wanted = (
                    isinstance(value, Real) and 1e-30 <= float(value) <= 1e30,
                    "a positive number, from 1e-30 to 1e30",
                )
            case "point":
                coordinates = list(value) if isinstance(value, Iterable) else []
                valid = len(coordinates) == 3 and all(
                    isinstance(x, Real) and abs(float(x)) <= 1e30 for x in coordinates
                )
                wanted = "three numbers: x, y and z"
            case "share" | "number":
                valid = isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high
                wanted = f"a number from {low:g} to {high:g}"
        if not valid:
            raise InputError(f"{self.label} must be {wanted}, not {value!r}.")


def option(default: T, control: Control) -> T:
    """Return a dataclass field with this `default` that carries its `control`."""
    return field(default=default, metadata={"control": control})


def controls(options: Any) -> Iterator[tuple[str, Control, Any]]:
    """Yield the name, control and default of each option of a dataclass, or of an instance of one."""
    for item in fields(options):
        if "control" in item.metadata:
            yield item.name, item.metadata["control"], item.default


def describe_options(options: Any) -> dict[str, str]:
    """Return each option's label and its value in words. Advanced ones are left out at their defaults."""
    words = {None: "automatic", True: "yes", False: "no"}
    values = ((control, getattr(options, name), default) for name, control, default in controls(options))
    return {
        control.label: words[value] if value is None or isinstance(value, bool) else str(value)
        for control, value, default in values
        if value != default or not control.advanced
    }


def check_options(options: Any) -> None:
    """Raise InputError for the first value that its control does not allow."""
    for name, control, default in controls(options):
        value = getattr(options, name)
        if value is not None or default is not None:
            control.check(value)

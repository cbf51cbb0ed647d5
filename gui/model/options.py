"""Options in the window: how a choice is written, and changing one that rules others out."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any, TypeVar

from spheroid.core.errors import InputError
from spheroid.core.options import controls

Options = TypeVar("Options", bound=Any)


def typeset(choice: str) -> str:
    """Return a choice with its unit in symbols, such as "µT" for "uT"."""
    return re.sub(r"(?<![a-z])uT$", "µT", choice).replace("^2", "²")


def with_option(options: Options, name: str, value: object) -> tuple[Options, list[str]]:
    """Return `options` with the new value, and the labels of the fewest others reset to allow it."""
    if value is not None:  # A value that is wrong on its own raises here.
        next(control for key, control, _ in controls(options) if key == name).check(value)
    others = [
        (other, control.label, default)
        for other, control, default in controls(options)
        if other != name and getattr(options, other) != default
    ]
    for count in range(len(others)):
        for reset in combinations(others, count):
            changes = {other: default for other, _, default in reset} | {name: value}
            try:
                return replace(options, **changes), [label for _, label, _ in reset]
            except InputError:
                continue
    changes = {other: default for other, _, default in others} | {name: value}
    return replace(options, **changes), [label for _, label, _ in others]

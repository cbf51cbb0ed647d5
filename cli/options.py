"""Command-line flags from the core's own option definitions."""

from dataclasses import asdict, field, fields, make_dataclass
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

from spheroid.core.errors import InputError
from spheroid.core.options import controls

Options = TypeVar("Options")

_DEVICE_HELP = "auto, cpu, cuda, cuda:N or mps."


def as_flags(options: Any) -> Any:
    """Return a dataclass with the fields of `options` and their help, for cyclopts. It checks nothing."""
    helps = {"device": _DEVICE_HELP}
    for name, control, default in controls(options):
        choices = f" One of {', '.join(control.choices)}." if control.kind == "choice" else ""
        helps[name] = control.help + choices + (" Automatic by default." if default is None else "")
    flags = [
        (item.name, Annotated[item.type, Parameter(help=helps.get(item.name))], field(default=item.default))
        for item in fields(options)
    ]
    made = make_dataclass(f"{options.__name__}Flags", flags, frozen=True, kw_only=True)
    made.__module__ = __name__  # cyclopts does not look into classes of the standard library's `types`.
    return made


def from_flags(options: type[Options], flags: Any) -> Options:
    """Return checked `options` from the values of `as_flags(options)`. Choices may be in any letter case.

    Where case alone tells two choices apart, as with mG and mg, the options get the value as it was typed.
    """
    values = asdict(flags)
    for name, control, _ in controls(options):
        choices = {each.casefold(): each for each in control.choices}
        if len(choices) == len(control.choices) and isinstance(typed := values[name], str):
            values[name] = choices.get(typed.strip().casefold(), typed)
    return options(**values)


def split_columns(columns: str | None) -> tuple[str, ...] | None:
    """Return the names or numbers in the value of `--columns`."""
    return None if columns is None else tuple(map(str.strip, columns.split(",")))


def parse_unit(text: str) -> str:
    """Return the symbol of the unit that `--unit` names."""
    from spheroid.core.records.quantities import LENGTH_UNITS, length_unit

    if not (unit := length_unit(text)):
        raise InputError(f"--unit must be one of {', '.join(LENGTH_UNITS)}, not {text!r}.")
    return unit

"""Command-line flags from the core's own option definitions."""

from dataclasses import asdict, field, fields, make_dataclass
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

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
    """Return checked `options` from the values of `as_flags(options)`. Choices may be in any letter case."""
    values = asdict(flags)
    for name, control, _ in controls(options):
        if control.choices and isinstance(typed := values[name], str):
            choices = (each for each in control.choices if each.casefold() == typed.strip().casefold())
            values[name] = next(choices, typed)
    return options(**values)


def split_columns(columns: str | None) -> tuple[str, ...] | None:
    """Return the names or numbers in the value of `--columns`."""
    return None if columns is None else tuple(map(str.strip, columns.split(",")))

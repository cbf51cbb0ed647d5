"""Command-line flags from the core's own option definitions."""

from dataclasses import field, fields, make_dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from spheroid.core.options import controls

_DEVICE_HELP = "auto, cpu, cuda, cuda:N or mps."


def as_flags(options: Any) -> Any:
    """A dataclass with the fields of `options`, each with its control's help. It checks nothing."""
    helps = {"device": _DEVICE_HELP}
    for name, control, default in controls(options):
        choices = f" One of {', '.join(control.choices)}." if control.choices else ""
        helps[name] = control.help + choices + (" Automatic by default." if default is None else "")
    flags = [
        (item.name, Annotated[item.type, Parameter(help=helps.get(item.name))], field(default=item.default))
        for item in fields(options)
    ]
    made = make_dataclass(f"{options.__name__}Flags", flags, frozen=True, kw_only=True)
    made.__module__ = __name__  # cyclopts does not look into classes of the standard library's `types`.
    return made

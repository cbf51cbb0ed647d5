"""Results go to standard output; progress, warnings and errors go to standard error."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

from rich.console import Console
from rich.text import Text

from spheroid.core.progress import Progress, silent

_COLOURS = {"note": "cyan", "warning": "yellow", "error": "red"}


@cache
def error_console() -> Console:
    """Return the one console of standard error, which keeps messages above a progress bar."""
    return Console(stderr=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def report(level: Literal["note", "warning", "error"], message: str) -> None:
    """Print one unwrapped line on standard error. The message is never read as markup."""
    error_console().print(Text.assemble((f"{level}: ", _COLOURS[level]), message), soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback, which draws a bar if standard error is a terminal."""
    console = error_console()
    if not console.is_terminal:
        yield silent
        return
    from rich import progress as bars

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda fraction, message: bar.update(task, completed=fraction, description=message)

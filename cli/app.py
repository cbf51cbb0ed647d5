"""The `spheroid` command: the table of subcommands, and how failures reach the user."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, Parameter

from spheroid.cli.console import report
from spheroid.cli.window import open_window
from spheroid.core.errors import InputError

# Each is the function of that name in the module of that name, imported only when it runs.
COMMANDS = {
    "fit": "Fit shapes to point clouds or meshes, and measure them.",
    "calibrate": "Calibrate a magnetometer or an accelerometer from a log.",
    "detect": "Find objects in 360° panoramas.",
    "evaluate": "Score predicted boxes against true ones, by spherical AP.",
    "convert": "Convert boxes between dataset formats.",
    "blur": "Copy panoramas with the objects in their boxes blurred.",
    "train": "Train a detector on your own boxes, with GLDL.",
    "generate": "Write generated panoramas with their boxes, to try training on.",
    "render": "Draw a cloud with its fit, or a panorama with its boxes, with no display.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. An InputError is printed without a traceback, and exits with status 1."""
    # Torch and VTK create half a million long-lived objects. Garbage collection passes over them, during
    # import and again at exit, cost most of a second.
    gc.set_threshold(30_000)
    atexit.register(gc.freeze)
    app = App(
        name="spheroid",
        help="Robust shape fitting in point clouds, and spherical boxes in 360° panoramas.",
        version=lambda: version("spheroid"),
        default_command=open_window,
        default_parameter=Parameter(negative_iterable=()),
    )
    for name, summary in COMMANDS.items():
        app.command(f"spheroid.cli.{name}:{name}", help=summary)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A Windows pipe's encoding is not Unicode.
    try:
        app(arguments)
    except InputError as error:
        report("error", str(error))
        sys.exit(1)
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Redirect, or the flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)

"""`spheroid [FILE...]`"""

from pathlib import Path


def open_window(*files: Path) -> int:
    """Open the app.

    Parameters
    ----------
    files
        Point clouds, meshes, sensor logs, panoramas, their folders or a project to open.
        With none, a built-in example opens.
    """
    from spheroid.gui.app import run

    return run(files)

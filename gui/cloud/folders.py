"""Opening a folder of scans."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from spheroid.core.io.clouds import CLOUD_SUFFIXES, find_clouds, is_table
from spheroid.core.io.images import IMAGE_SUFFIXES
from spheroid.core.io.streams import format_suffix
from spheroid.gui.shell.workspace_manager import WorkspaceManager

MAX_OPENED_SCANS = 100
_EXAMINED_FILES = 2000
_TEXTURES_PER_MESH = 4


def is_scan_folder(path: Path) -> bool:
    """Return whether `path` is a folder of scans rather than of panoramas, judged by its first files.

    Text files beside images may be their labels, and a few images beside a mesh its textures.
    """
    walk = (Path(name) for _, _, names in os.walk(path) for name in names if not name.startswith("."))
    files = list(islice(walk, _EXAMINED_FILES))
    images = sum(each.suffix.lower() in IMAGE_SUFFIXES for each in files)
    scans = sum(format_suffix(each) in CLOUD_SUFFIXES and not (images and is_table(each)) for each in files)
    return scans > 0 and images <= _TEXTURES_PER_MESH * scans


def open_scan_folders(manager: WorkspaceManager, folders: Sequence[Path]) -> None:
    """Open each scan in `folders` and their subfolders."""
    scans, shell = [scan for folder in folders for scan in find_clouds(folder)], manager.shell
    if 0 < len(scans) <= MAX_OPENED_SCANS:
        shell.open_files(scans)
    else:
        advice = f" The window opens {MAX_OPENED_SCANS} at once; `spheroid fit` takes any number." * bool(
            scans
        )
        shell.banner.show_error(f"{folders[0]}: holds {len(scans):,} scans.{advice}")

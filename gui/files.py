"""Which kind of document a file becomes."""

import os
from pathlib import Path
from typing import Literal

from spheroid.core.io.clouds import CLOUD_SUFFIXES
from spheroid.core.io.images import IMAGE_SUFFIXES

Kind = Literal["cloud", "panorama", "boxes", "project", "absent"]
Purpose = Literal["cloud", "log"]
"""What a table is opened for: to fit shapes, or to calibrate a sensor."""

PURPOSES: tuple[Purpose, ...] = ("cloud", "log")
PROJECT_SUFFIX = ".spheroid"
OPENABLE = {
    "Everything that Spheroid opens": [PROJECT_SUFFIX, *CLOUD_SUFFIXES, ".log", *IMAGE_SUFFIXES, ".json"],
    "Projects": [PROJECT_SUFFIX],
    "Point clouds and meshes": [*CLOUD_SUFFIXES],
    "Panoramas": [*IMAGE_SUFFIXES],
}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".xyz", ".pts", ".asc")


def kind_of(path: Path) -> Kind:
    """Tables of points come under any name, so whatever is not known to be something else is a cloud."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or os.path.isdir(path):
        return "panorama"
    if suffix == PROJECT_SUFFIX:
        return "project"
    return "boxes" if suffix == ".json" else "cloud"


def is_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    return kind_of(path) == "cloud" and (suffix in TABLE_SUFFIXES or suffix not in CLOUD_SUFFIXES)

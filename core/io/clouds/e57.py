"""E57, through pye57."""

from pathlib import Path
from typing import Any

import numpy as np
import pye57
from pye57.utils import convert_spherical_to_cartesian

from spheroid.core.io.checks import check_count, check_limit
from spheroid.core.io.clouds.attributes import scaled_colours, varying
from spheroid.core.io.clouds.scans import join_scans
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud, Colours

_CHANNELS = ("colorRed", "colorGreen", "colorBlue")


def read_e57(path: Path) -> Cloud:
    """Read every scan, moved by its pose. The standard fixes the unit as metres."""
    with pye57.E57(str(path)) as file:
        scans = [file.get_header(index) for index in range(file.scan_count)]
        check_limit(sum(scan.point_count for scan in scans))
        return join_scans([_read_scan(file, scan) for scan in scans if scan.point_count], unit="m")


def _read_scan(file: Any, scan: Any) -> Cloud:
    """Return one scan in the file's global frame, with NaN for invalid points.

    Unlike pye57's `read_scan`, this notices a scan that ends early, and reads the pose's parts by name.
    """
    system = "cartesian" if "cartesianX" in scan.point_fields else "spherical"
    axes = ("X", "Y", "Z") if system == "cartesian" else ("Range", "Azimuth", "Elevation")
    invalid = f"{system}InvalidState"
    fields = [system + axis for axis in axes] + [invalid] * (invalid in scan.point_fields)
    values, buffers = file.make_buffers(fields, scan.point_count)
    for name in {*_CHANNELS, "intensity"}.intersection(scan.point_fields):
        # pye57's own buffers for colours are of 8 bits, and overflow.
        values[name] = np.empty(scan.point_count, np.float32)
        buffers.append(
            pye57.libe57.SourceDestBuffer(file.image_file, name, values[name], scan.point_count, True, True)
        )
    reader = scan.points.reader(buffers)
    try:
        check_count(scan.point_count, reader.read())
    finally:
        reader.close()
    points = np.column_stack([values[name] for name in fields[:3]])
    if system == "spherical":
        points = convert_spherical_to_cartesian(points)
    if invalid in values:
        points[values[invalid] != 0] = np.nan

    def pose(part: str, names: str, default: list[float]) -> Floats:
        defined = scan.has_pose() and scan["pose"].isDefined(part)
        return np.array([scan["pose"][part][name].value() for name in names] if defined else default)

    position = pose("translation", "xyz", [0, 0, 0]).astype(np.float64)
    return Cloud(
        file.to_global(points, pose("rotation", "wxyz", [1, 0, 0, 0]), position),
        colours=_colours(scan, values),
        intensity=varying(values["intensity"]) if "intensity" in values else None,
        scanners=position[None],
    )


def _colours(scan: Any, values: dict[str, Floats]) -> Colours | None:
    """Return the colours among a scan's `values`, scaled by the limit that it states, if it does."""
    if not values.keys() >= set(_CHANNELS):
        return None
    limit = "colorLimits/colorRedMaximum"
    node = scan["colorLimits"]["colorRedMaximum"] if scan.node.isDefined(limit) else None
    white = node.value() if isinstance(node, pye57.libe57.IntegerNode | pye57.libe57.FloatNode) else 0
    return scaled_colours([values[name] for name in _CHANNELS], white if white > 0 else None)

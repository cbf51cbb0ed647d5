"""Formats that hold points alone: PCD, LAS and LAZ, E57, and NumPy arrays."""

import struct
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud

_BATCH = 1_000_000
_BEST_LZF_RATIO = 88
"""Three bytes of LZF stand for at most 264."""


def read_pcd(path: Path) -> Cloud:
    from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

    with path.open("rb") as stream:
        lines: list[str] = []
        for line in islice(stream, 1000):
            lines.append(line.decode("utf-8-sig", "replace").strip())
            if lines[-1].startswith("DATA"):
                break
        else:
            raise FileError("has no complete PCD header")
        header = MetaData.parse_header(lines)
        size = path.stat().st_size - stream.tell()
        check_count(sum(header.count), min(size, 100_000), "numbers a point")
        fields = header.build_dtype()
        names = fields.names or ()
        if not {"x", "y", "z"} <= set(names):
            raise FileError("its points have no x, y and z")
        if header.data == Encoding.ASCII:
            check_count(header.points, size // len(names))
            check_limit(header.points)
            # pypcd4 would round the text to the declared type, which is mostly float32.
            points = np.loadtxt(stream, usecols=[names.index(axis) for axis in "xyz"], ndmin=2)
            check_count(header.points, len(points))
            return Cloud(points)
        if header.data != Encoding.BINARY:
            packed, unpacked = struct.unpack("<II", stream.read(8))
            check_count(packed, size - 8, "bytes")
            check_count(unpacked, packed * _BEST_LZF_RATIO, "bytes")
            size = unpacked
            if header.points * fields.itemsize < size:  # Fields are stored in turn, so they would be mixed.
                raise FileError("is damaged: it holds more points than its header declares")
        check_count(header.points, size // fields.itemsize)
        check_limit(header.points)
    return Cloud(_coordinates(PointCloud.from_path(path).pc_data))


def read_las(path: Path) -> Cloud:
    import laspy

    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(104)
    if not start.startswith(b"LASF"):
        raise FileError("has no LAS header")
    first_point, records = struct.unpack_from("<II", start, 96)
    check_count(first_point, size, "bytes")
    check_count(records, first_point // 54, "header records")
    layers = laspy.DecompressionSelection.base().decompress_z()
    backend = laspy.LazBackend.Lazrs
    with laspy.open(path, read_evlrs=False, laz_backend=backend, decompression_selection=layers) as reader:
        header = reader.header
        if header.are_points_compressed:
            _check_laz_sizes(path, header)
        else:
            check_count(header.point_count, (size - first_point) // header.point_format.size)
        check_limit(header.point_count)
        batches = [np.column_stack([part.x, part.y, part.z]) for part in reader.chunk_iterator(_BATCH)]
    points = np.concatenate([np.empty((0, 3)), *batches])
    check_count(header.point_count, len(points))
    # LAZ has no checksum: damage decodes as points that wander off.
    margin = (header.maxs - header.mins).max() / 10
    may_stray = header.are_points_compressed and margin > 0
    if may_stray and ((points < header.mins - margin).any() or (points > header.maxs + margin).any()):
        raise FileError("is damaged: its points lie far outside the bounds that its header declares")
    return Cloud(points)


def _check_laz_sizes(path: Path, header: Any) -> None:
    """lazrs allocates whatever the file claims, and ends the process if that fails."""
    import lazrs  # type: ignore[import-untyped]

    size, start = path.stat().st_size, header.offset_to_point_data
    with path.open("rb") as stream:

        def numbers(layout: str, place: int) -> tuple[int, ...]:
            check_count(place + struct.calcsize(layout), size, "bytes")
            stream.seek(place)
            return struct.unpack(layout, stream.read(struct.calcsize(layout)))

        (index,) = numbers("<q", start)
        if index <= start:  # A writer that could not seek back puts the index's place at the end.
            (index,) = numbers("<q", size - 8)
        check_count(numbers("<II", index)[1], size // 20, "chunks")
        if header.point_format.id < 6:
            return
        # These formats start each chunk with one raw point, a count, and the sizes of the xy and z layers.
        stream.seek(start)
        start += 8
        for _, length in lazrs.read_chunk_table(
            stream, lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
        ):
            if length:
                check_count(
                    sum(numbers("<II", start + header.point_format.size + 4)), min(length, size), "bytes"
                )
            start += length


def read_e57(path: Path) -> Cloud:
    import pye57

    with pye57.E57(str(path)) as file:
        scans = [file.get_header(index) for index in range(file.scan_count)]
        check_limit(sum(scan.point_count for scan in scans))
        parts = [_read_e57_scan(file, scan) for scan in scans if scan.point_count]
    notes = (f"Joined {len(parts)} scans, each at its own pose.",) if len(parts) > 1 else ()
    return Cloud(np.concatenate([np.empty((0, 3)), *parts]), notes)


def _read_e57_scan(file: Any, scan: Any) -> Floats:
    """Unlike pye57's `read_scan`, this notices a scan that ends early, and takes the pose by name."""
    from pye57.utils import convert_spherical_to_cartesian

    system = "cartesian" if "cartesianX" in scan.point_fields else "spherical"
    axes = ("X", "Y", "Z") if system == "cartesian" else ("Range", "Azimuth", "Elevation")
    invalid = f"{system}InvalidState"
    fields = [system + axis for axis in axes] + [invalid] * (invalid in scan.point_fields)
    values, buffers = file.make_buffers(fields, scan.point_count)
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

    placed: Floats = file.to_global(
        points, pose("rotation", "wxyz", [1, 0, 0, 0]), pose("translation", "xyz", [0, 0, 0])
    )
    return placed


def read_npy(path: Path) -> Cloud:
    # A memory map never unpickles, and fails at once if the file is shorter than its header says.
    array = np.lib.format.open_memmap(path, mode="r")
    if {"x", "y", "z"} <= set(array.dtype.names or ()):
        check_limit(array.size)
        return Cloud(_coordinates(array.ravel()))
    if array.dtype.kind not in "fiu":
        raise FileError(f"holds values of type {array.dtype}, not coordinates")
    notes: tuple[str, ...] = ()
    rows = np.asarray(array)
    if rows.ndim == 2 and len(rows) == 3 and rows.shape[1] > 3:
        rows, notes = rows.T, ("The array's three rows are used as x, y and z.",)
    if rows.ndim < 2 or rows.shape[-1] < 3 or (rows.ndim > 2 and rows.shape[-1] > 3) or rows.shape[-1] > 16:
        raise FileError(f"holds an array of shape {array.shape}, but points need the shape (N, 3)")
    if rows.shape[-1] > 3:
        notes = (f"The first three of the array's {rows.shape[-1]} columns are used as x, y and z.",)
    check_limit(rows.size // rows.shape[-1])
    return Cloud(rows[..., :3].reshape(-1, 3), notes)


def _coordinates(records: Any) -> Floats:
    return np.stack([np.asarray(records[axis]) for axis in "xyz"], axis=1, dtype=np.float64)

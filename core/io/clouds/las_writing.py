"""Writing points as LAS or LAZ, with further values as extra bytes."""

import math
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList
from numpy.typing import NDArray

from spheroid.core.errors import InputError
from spheroid.core.io.checks import FileError, reading
from spheroid.core.io.clouds.las import BATCH, open_las
from spheroid.core.io.streams import format_suffix, unpacked
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud

_Values = Mapping[str, NDArray[Any]]
_Parts = Generator[Any, None, None]
_SOFTWARE = "Spheroid"
"""Also the description of its extra bytes, by which they are told from other programs' of the same name."""
_MIN_STEPS = 10_000
"""The fewest integer steps that the middle half of the points must span."""


def write_las(
    path: Path, points: Floats, values: _Values, source: Cloud | None, kept: Any, progress: Progress
) -> None:
    """Write `points` `(N, 3)` with their `values` `(N,)`. They are the rows of `source` that are `kept`.

    From a LAS or LAZ source, the header, the coordinate system and every attribute are copied. From another,
    colours and intensity are kept, and missing points, which LAS cannot hold, are left out.
    """
    if source and source.path and format_suffix(source.path) in (".las", ".laz"):
        parts = _copied(source.path, points, kept)
    else:
        is_finite = np.isfinite(points).all(axis=1)
        values = {name: column[is_finite] for name, column in values.items()}
        rows = np.flatnonzero(is_finite) if kept is None else np.flatnonzero(kept)[is_finite]
        parts = _converted(points := points[is_finite], source or Cloud(points), rows)
    with closing(parts):
        header, names = _with_extra_bytes(next(parts), values)
        with _writer(path, header) as writer:
            done = 0
            for part in parts:
                progress(done / len(points), "Writing points")
                record = laspy.PackedPointRecord.zeros(len(part), header.point_format)
                for name in set(part.array.dtype.names) - set(names.values()):
                    record.array[name] = part.array[name]
                for name, column in values.items():
                    record.array[names[name]] = column[done : done + len(part)]
                writer.write_points(record)
                done += len(part)
            if header.evlrs:
                writer.write_evlrs(header.evlrs)


@contextmanager
def _writer(path: Path, header: Any) -> Iterator[Any]:
    """Yield laspy's writer, which compresses if the name ends in .laz. A failure to write is an OSError."""
    backend = None
    failures: tuple[type[Exception], ...] = ()
    if path.suffix == ".laz":
        backend = laspy.LazBackend.Lazrs
        if not backend.is_available():
            raise InputError("Writing LAZ needs the package lazrs. Run: pip install lazrs")
        failures = (import_module("lazrs").LazrsError,)
    try:
        with laspy.open(path, "w", header=header, laz_backend=backend, encoding_errors="replace") as writer:
            yield writer
    except failures as error:
        raise OSError(f"the disk may be full ({error})") from error


def _with_extra_bytes(source: Any, values: _Values) -> tuple[Any, dict[str, str]]:
    """Return a copy of the header `source` with a dimension for each of `values`, and each one's name."""
    header = deepcopy(source)
    header.generating_software = _SOFTWARE
    if str(header.version) == "1.0":  # laspy cannot write it, and 1.1 has the same layout.
        header.version = laspy.header.Version(1, 1)
    # A cloud-optimised file's index refers to places in that file.
    for records in header.vlrs, header.evlrs or VLRList():
        records[:] = [each for each in records if each.user_id != "copc"]
    dimensions = header.point_format.extra_dimensions
    header.remove_extra_dims([each.name for each in dimensions if each.description == _SOFTWARE])
    taken = set(header.point_format.dimension_names)
    names = {name: f"spheroid_{name}" if name in taken else name for name in values}
    types = {name: "f4" if column.dtype.kind == "f" else "i4" for name, column in values.items()}
    header.add_extra_dims([laspy.ExtraBytesParams(names[name], types[name], _SOFTWARE) for name in values])
    return header, names


def _copied(path: Path, points: Floats, kept: Any) -> _Parts:
    """Yield a LAS file's header, and then in batches its `kept` records, which must be at `points`."""
    changed = FileError("has changed since it was read, so its attributes no longer match the points")
    with (
        reading(path, "LAS"),
        unpacked(path) as plain,
        open_las(plain, laspy.DecompressionSelection.all()) as reader,
    ):
        if reader.header.point_count != len(points if kept is None else kept):
            raise changed
        yield reader.header
        done = 0
        for index, whole in enumerate(reader.chunk_iterator(BATCH)):
            part = whole if kept is None else whole[kept[index * BATCH : (index + 1) * BATCH]]
            if not np.array_equal(np.column_stack([part.x, part.y, part.z]), points[done : done + len(part)]):
                raise changed
            done += len(part)
            yield part


def _converted(points: Floats, source: Cloud, rows: Any) -> _Parts:
    """Yield a new header for finite `points`, and then their records with the attributes of these `rows`."""
    header = laspy.LasHeader(version="1.4", point_format=6 if source.colours is None else 7)
    header.global_encoding.wkt = True  # The standard asks it of these point formats.
    low, high = points.min(axis=0), points.max(axis=0)
    scale = 10.0 ** math.ceil(math.log10(max((high / 2 - low / 2).max() / 2e9, 1e-300)))
    quartiles = np.quantile(points[:: len(points) // 10_000 + 1], (0.25, 0.75), axis=0)
    if 0 < np.ptp(quartiles, axis=0).max() < _MIN_STEPS * scale:
        raise InputError("A few points lie so far off that LAS would round the others away. Save as PLY.")
    header.scales, header.offsets = [scale] * 3, np.round((low / 2 + high / 2) / (1e6 * scale)) * 1e6 * scale
    intensity = None if source.intensity is None else _16_bits(source.intensity[rows])
    yield header
    for start in range(0, len(points), BATCH):
        batch = slice(start, start + BATCH)
        part = laspy.ScaleAwarePointRecord.zeros(len(points[batch]), header=header)
        part.x, part.y, part.z = points[batch].T
        part.return_number[:] = part.number_of_returns[:] = 1
        if source.colours is not None:
            part.red, part.green, part.blue = source.colours[rows[batch]].T.astype(np.uint16) * 257
        if intensity is not None:
            part.intensity = intensity[batch]
        yield part


def _16_bits(values: Floats) -> NDArray[np.uint16]:
    """Return `values` unchanged if they fit, and else stretched over the range. Unknown ones become 0."""
    known = values[np.isfinite(values)].astype(np.float64)
    if (known != known.round().clip(0, 65535)).any():
        values = (values - known.min()) * (65535 / (np.ptp(known) or 1))
    return np.nan_to_num(values, posinf=0, neginf=0).round().astype(np.uint16)

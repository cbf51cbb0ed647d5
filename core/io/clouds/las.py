"""LAS and LAZ, through laspy."""

import struct
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.records.clouds import Cloud

_BATCH = 1_000_000


def read_las(path: Path) -> Cloud:
    """Read every point, with the file's scale and offset applied."""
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
    # LAZ has no checksum: damaged data decodes without error, to points far outside the bounds.
    margin = (header.maxs - header.mins).max() / 10
    checks_bounds = header.are_points_compressed and margin > 0
    if checks_bounds and ((points < header.mins - margin).any() or (points > header.maxs + margin).any()):
        raise FileError("is damaged: its points lie far outside the bounds that its header declares")
    return Cloud(points)


def _check_laz_sizes(path: Path, header: Any) -> None:
    """Check a LAZ file's chunk count and layer sizes against the size of the file.

    lazrs allocates whatever the file declares, and aborts the process if that fails.
    """
    import lazrs  # type: ignore[import-untyped]

    size, start = path.stat().st_size, header.offset_to_point_data
    with path.open("rb") as stream:

        def unpack_at(layout: str, offset: int) -> tuple[int, ...]:
            check_count(offset + struct.calcsize(layout), size, "bytes")
            stream.seek(offset)
            return struct.unpack(layout, stream.read(struct.calcsize(layout)))

        (table_offset,) = unpack_at("<q", start)
        if table_offset <= start:  # A writer that cannot seek puts the chunk table's offset at the end.
            (table_offset,) = unpack_at("<q", size - 8)
        check_count(unpack_at("<II", table_offset)[1], size // 20, "chunks")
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
                    sum(unpack_at("<II", start + header.point_format.size + 4)), min(length, size), "bytes"
                )
            start += length

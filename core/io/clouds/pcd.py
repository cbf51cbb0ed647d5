"""PCD, the Point Cloud Library's format, in every version: ascii, binary and binary_compressed."""

import struct
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.io.streams import body_lines, header_words, load_rows
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud

_PADDING = "_"
"""The name of every field that only aligns the others."""
_MAX_LZF_RATIO = 88
"""Three bytes of LZF stand for at most 264."""


class _Field(NamedTuple):
    """One field of each point: `length` numbers of `size` bytes, whose `kind` is "f", "i" or "u"."""

    name: str
    kind: str
    size: int
    length: int

    @property
    def dtype(self) -> str:
        return f"<{self.kind}{self.size}"


def read_pcd(path: Path) -> Cloud:
    """Read a PCD file's points. As in PCL, VIEWPOINT does not move them."""
    with path.open("rb") as stream:
        fields, count, encoding = _read_header(stream)
        size = path.stat().st_size - stream.tell()
        read = {"ascii": _read_ascii, "binary": _read_binary, "binary_compressed": _read_compressed}[encoding]
        return Cloud(read(stream, size, fields, count) if count else np.empty((0, 3)))


def _read_header(stream: BinaryIO) -> tuple[list[_Field], int, str]:
    """Return the fields, the number of points and the data's encoding, with PCL's defaults for old files."""
    header: dict[str, list[str]] = {}
    for words in filter(None, header_words(stream)):
        header[words[0]] = words[1:]
        if words[0] == "data":
            break
    else:
        raise FileError("has no complete PCD header")
    names = header.get("fields", header.get("columns", []))
    if not {"x", "y", "z"} <= set(names):
        raise FileError("its points have no x, y and z")
    kinds = header.get("type", ["f"] * len(names))
    sizes = [*map(int, header.get("size", [4] * len(names)))]
    lengths = [*map(int, header.get("count", [1] * len(names)))]
    if not len(names) == len(kinds) == len(sizes) == len(lengths):
        raise FileError("is damaged: FIELDS, SIZE, TYPE and COUNT list different numbers of fields")
    fields = [*map(_Field, names, kinds, sizes, lengths)]
    for field in fields:
        if (
            field.kind not in ("f", "i", "u")
            or field.size < 1
            or field.length < (field.name in ("x", "y", "z"))
        ):
            raise FileError(f"is damaged: its field {field.name!r} has no valid TYPE, SIZE or COUNT")
    match header:
        case {"points": [count]}:
            points = int(count)
        case {"width": [width]}:
            points = int(width) * int(next(iter(header.get("height", [])), 1))
        case _:
            raise FileError("is damaged: its header has neither POINTS nor WIDTH")
    encoding = " ".join(header["data"]).replace("binaryscompressed", "binary_compressed")
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise FileError(f"its DATA is {encoding[:30]!r}, not ascii, binary or binary_compressed")
    return fields, points, encoding


def _read_ascii(stream: BinaryIO, size: int, fields: list[_Field], count: int) -> Floats:
    """Return points `(N, 3)` from text, in double precision whatever type the header declares."""
    check_count(count, (size + 1) // 6)
    check_limit(count)
    lines = body_lines(stream)
    first = next(lines, "")
    if len(first.split()) < sum(field.length for field in fields):
        fields = _without_padding(fields)
    if len(first.split()) != sum(field.length for field in fields):
        raise FileError("is truncated or damaged: its points do not match its header")
    columns = [sum(field.length for field in fields[:index]) for index in _xyz_indices(fields)]
    points = load_rows(chain([first], lines), count, "points", columns)
    if next(lines, None):
        raise FileError("is damaged: it holds more points than its header declares")
    return points


def _read_binary(stream: BinaryIO, size: int, fields: list[_Field], count: int) -> Floats:
    """Return points `(N, 3)` from records that are stored one after another."""
    stride = _byte_count(fields)
    check_count(count, size // stride)
    check_limit(count)
    content, start = stream.read(size), 0
    # PCL pads the file with zeros: after the points or, in its first versions, before them.
    if content[count * stride :].strip(b"\0\r\n"):
        start = size - count * stride
        if content[:start].strip(b"\0"):
            raise FileError("is damaged: it holds more points than its header declares")
    axes: list[Floats] = [
        np.ndarray(count, fields[index].dtype, content, start + _byte_count(fields[:index]), (stride,))
        for index in _xyz_indices(fields)
    ]
    return np.stack(axes, axis=1, dtype=np.float64)


def _read_compressed(stream: BinaryIO, size: int, fields: list[_Field], count: int) -> Floats:
    """Return points `(N, 3)` from LZF data, which holds all values of one field before those of the next."""
    import lzf  # type: ignore[import-not-found]

    check_count(8, size, "bytes")
    packed_size, unpacked_size = struct.unpack("<II", stream.read(8))
    check_count(packed_size, size - 8, "bytes")
    check_count(unpacked_size, packed_size * _MAX_LZF_RATIO, "bytes")
    if unpacked_size != count * _byte_count(fields):  # PCL compresses no padding, but other writers do.
        fields = _without_padding(fields)
    check_count(count, unpacked_size // _byte_count(fields))
    check_limit(count)
    if unpacked_size > count * _byte_count(fields):
        raise FileError("is damaged: it holds more points than its header declares")
    content = lzf.decompress(stream.read(packed_size), unpacked_size) or b""
    check_count(unpacked_size, len(content), "bytes")
    axes = [
        np.frombuffer(content, fields[index].dtype, count, count * _byte_count(fields[:index]))
        for index in _xyz_indices(fields)
    ]
    return np.stack(axes, axis=1, dtype=np.float64)


def _xyz_indices(fields: Sequence[_Field]) -> list[int]:
    return [[field.name for field in fields].index(axis) for axis in "xyz"]


def _byte_count(fields: Sequence[_Field]) -> int:
    """Return the bytes that these fields take for one point."""
    return sum(field.size * field.length for field in fields)


def _without_padding(fields: Sequence[_Field]) -> list[_Field]:
    return [field for field in fields if field.name != _PADDING]

"""PCD, the Point Cloud Library's format, in every version: ascii, binary and binary_compressed."""

import struct
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.io.clouds.attributes import ATTRIBUTE_NAMES, named_colours, named_intensity
from spheroid.core.io.streams import body_lines, header_words, load_rows
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud

_PADDING = "_"
"""The name of every field that only aligns the others."""
_USUAL_TYPES = ("f4", "f8", "i1", "i2", "i4", "u1", "u2", "u4")
_MAX_LZF_RATIO = 88
"""Three bytes of LZF stand for at most 264."""
_Values = dict[str, NDArray[Any]]
"""The coordinates and attributes, each `(N,)`, by the field's name."""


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
        header = _read_header(stream)
        fields, count, encoding = _parse_header(header)
        size = path.stat().st_size - stream.tell()
        read = {"ascii": _read_ascii, "binary": _read_binary, "binary_compressed": _read_compressed}[encoding]
        if not count:
            return Cloud(np.empty((0, 3)))
        values = read(stream, size, fields, count)
    points = np.stack([values[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    return Cloud(points, (), named_colours(values), named_intensity(values), scanners=_viewpoint(header))


def _read_header(stream: BinaryIO) -> dict[str, list[str]]:
    """Return the words of each line of the header, by its keyword."""
    header: dict[str, list[str]] = {}
    for words in filter(None, header_words(stream)):
        header[words[0]] = words[1:]
        if words[0] == "data":
            return header
    raise FileError("has no complete PCD header")


def _viewpoint(header: dict[str, list[str]]) -> Floats | None:
    """Return the position `(1, 3)` that starts the VIEWPOINT line, if there is a valid one."""
    try:
        position = np.array(header.get("viewpoint", [])[:3], np.float64).reshape(1, 3)
    except ValueError:
        return None
    return position if np.isfinite(position).all() else None


def _parse_header(header: dict[str, list[str]]) -> tuple[list[_Field], int, str]:
    """Return the fields, the number of points and the data's encoding, with PCL's defaults for old files."""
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


def _read_ascii(stream: BinaryIO, size: int, fields: list[_Field], count: int) -> _Values:
    """Return the values from text, in double precision whatever type the header declares."""
    check_count(count, (size + 1) // 6)
    check_limit(count)
    lines = body_lines(stream)
    first = next(lines, "")
    if len(first.split()) < sum(field.length for field in fields):
        fields = _without_padding(fields)
    if len(first.split()) != sum(field.length for field in fields):
        raise FileError("is truncated or damaged: its points do not match its header")
    wanted = _wanted_indices(fields)
    columns = [sum(field.length for field in fields[:index]) for index in wanted.values()]
    rows = load_rows(chain([first], lines), count, "points", columns)
    if next(lines, None):
        raise FileError("is damaged: it holds more points than its header declares")
    # Packed colours are the bits of the declared type.
    return {
        name: column.astype(fields[index].dtype) if name.startswith("rgb") else column
        for (name, index), column in zip(wanted.items(), rows.T, strict=True)
    }


def _read_binary(stream: BinaryIO, size: int, fields: list[_Field], count: int) -> _Values:
    """Return the values from records that are stored one after another."""
    stride = _byte_count(fields)
    check_count(count, size // stride)
    check_limit(count)
    content, start = stream.read(size), 0
    # PCL pads the file with zeros: after the points or, in its first versions, before them.
    if content[count * stride :].strip(b"\0\r\n"):
        start = size - count * stride
        if content[:start].strip(b"\0"):
            raise FileError("is damaged: it holds more points than its header declares")
    return {
        name: np.ndarray(count, fields[index].dtype, content, start + _byte_count(fields[:index]), (stride,))
        for name, index in _wanted_indices(fields).items()
    }


def _read_compressed(stream: BinaryIO, size: int, fields: list[_Field], count: int) -> _Values:
    """Return the values from LZF data, which holds all values of one field before those of the next."""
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
    return {
        name: np.frombuffer(content, fields[index].dtype, count, count * _byte_count(fields[:index]))
        for name, index in _wanted_indices(fields).items()
    }


def _wanted_indices(fields: Sequence[_Field]) -> dict[str, int]:
    """Return the index of x, y and z, and of each attribute that is one number of a usual size."""
    names = [field.name for field in fields]
    return {axis: names.index(axis) for axis in "xyz"} | {
        field.name: index
        for index, field in enumerate(fields)
        if field.name in ATTRIBUTE_NAMES and field.length == 1 and field.dtype[1:] in _USUAL_TYPES
    }


def _byte_count(fields: Sequence[_Field]) -> int:
    """Return the bytes that these fields take for one point."""
    return sum(field.size * field.length for field in fields)


def _without_padding(fields: Sequence[_Field]) -> list[_Field]:
    return [field for field in fields if field.name != _PADDING]

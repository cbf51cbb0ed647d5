"""What a text table is for, and the preview from which to pick its columns."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spheroid.core.calibration.units import known_unit
from spheroid.core.errors import InputError
from spheroid.core.io.columns import AmbiguousColumnsError, Columns, candidates, stack
from spheroid.core.io.tables import read_table
from spheroid.core.io.tables.tags import tag_of
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.table import Preview

_GLANCE_BYTES = 1 << 16
_HEAD_ROWS, _DRAWN_ROWS = 5, 1500
_SENSOR_WORD = r"(?<![a-z])(magn?|magnet(ometer|ic)|compass|acc(el)?|accelerometer)[xyz]?(?![a-z])"
_SENSOR_COLUMN = re.compile(rf"{_SENSOR_WORD}|^[ma][\W_]?[xyz]$|^[xyz](mag|acc)", re.IGNORECASE)


def is_sensor_log(path: Path) -> bool:
    """Whether a table plainly is one, by its headers, its rows or its name. Only its start is read."""
    try:
        with path.open("rb") as stream, TemporaryDirectory() as folder:
            start = Path(folder, "start")
            start.write_bytes(glance := stream.read(_GLANCE_BYTES))
            options = candidates(read_table(start, label="mag"), planar=True)
    except (OSError, InputError):  # Reading it in earnest will say what is wrong.
        return False
    tags = [tag_of(line) or "" for line in glance.decode(errors="replace").splitlines()[:200]]
    is_tagged = 10 * sum(bool(_SENSOR_COLUMN.search(tag)) for tag in tags) > len(tags)
    if is_tagged or (options and all(len(option) == 2 for option in options)):
        return True
    others = [option for option in options if not _is_sensor(option)]
    has_positions = any(option[0].name.casefold() == "x" for option in others)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.stem).lower()
    return (len(others) < len(options) and not has_positions) or bool(re.search(_SENSOR_WORD, words))


def _is_sensor(columns: Columns) -> bool:
    return all(known_unit(column.unit) or _SENSOR_COLUMN.search(column.name) for column in columns)


def asks_for_columns(error: InputError) -> bool:
    """The readers name their option wherever a choice of columns would help."""
    return "--columns" in str(error)


def preview(source: Source, error: InputError | None = None) -> Preview:
    table = read_table(source.path, label="mag")
    titles = {str(c.number): f"{c.name} ({c.unit})" if c.unit else c.name for c in table.columns}
    values = stack(table.columns)
    options = tuple(tuple(str(c.number) for c in option) for option in candidates(table, planar=True))
    reason = ""
    if isinstance(error, AmbiguousColumnsError):
        options = tuple(option for option in error.candidates if set(option) <= titles.keys())
    elif error:
        reason = in_plain_words(source, error)
    rows = values[:: int(np.ceil(len(values) / _DRAWN_ROWS))]
    return Preview(source, titles, values[:_HEAD_ROWS], rows, options, reason)


def in_plain_words(source: Source, error: InputError) -> str:
    """A reader's message without the path, and without its advice for the command line."""
    if isinstance(error, AmbiguousColumnsError):
        return "Several sets of columns could be the sensor. Press Choose Columns."
    sentences = re.split(r"(?<=\.) ", str(error).removeprefix(f"{source.path}: "))
    text = " ".join(each for each in sentences if "--columns" not in each) or sentences[0]
    return text[:1].upper() + text[1:]

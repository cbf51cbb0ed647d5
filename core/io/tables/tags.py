"""Logs that hold several sensors, one to a row, with a cell to say which: `ACC,1,2,3` and `MAG,4,5,6`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spheroid.core.io.checks import FileError

_SENSORS = "acc(?:el(?:erometer|eration)?)?|gyr(?:o|oscope)?|mag(?:n|netic|netometer)?|compass|imu|sensor"
_NAME = rf"(?:[a-z]+_)?(?:{_SENSORS})(?:[_\d]\w*|raw|uncal\w*)?"
# Only these names count, because any other text may be a class or a remark.
_TAG = re.compile(rf'(?i)(?<![^,;|\t "$]){_NAME}(?![\w-])|(?<![^,;|\t"])[agm](?![^,;|\t "])')
_TWO_NUMBERS = re.compile(r"(?<![\w.])\d.*?[,;|\t ]\W{0,3}\d")
_LABELLED = re.compile(r"[a-zA-Z)] ?[:=] *[-+.\d]")
"""Rows such as `Mag X: 1` are told apart by their labels instead."""
_SEARCHED_CHARS = 200
_MAX_TAGS = 12


class SeveralSensorsError(FileError):
    """The rows with any of these `names` could be meant."""

    def __init__(self, names: list[str]) -> None:
        listed = " and ".join(map(repr, names[:5]))
        super().__init__(
            f"mixes rows labelled {listed}; keep the rows of one kind or, to calibrate, name it with --sensor"
        )
        self.names = names


@dataclass(frozen=True)
class Tags:
    """The sensor tags in a log: the one whose rows are read, and the others."""

    kept: str
    others: dict[str, int]
    """The number of rows with each other tag."""

    def blank_other_rows(self, text: str) -> str:
        """Return the text with other sensors' rows emptied, which keeps the line numbers."""
        return "\n".join("" if tag_of(line) in self.others else line for line in text.split("\n"))

    def __str__(self) -> str:
        return f"Read the rows marked {self.kept!r}, and skipped {sum(self.others.values()):,} others."


def tag_of(line: str) -> str | None:
    """Return the sensor that a row names, in capitals; "" if it names none; None for any other line."""
    if not _TWO_NUMBERS.search(line, 0, _SEARCHED_CHARS) or _LABELLED.search(line, 0, _SEARCHED_CHARS):
        return None
    found = _TAG.search(line, 0, _SEARCHED_CHARS)
    return found[0].upper() if found else ""


def find_tags(sample: Sequence[str], lines: Iterable[str], wanted: str) -> Tags | None:
    """Return the log's tags, keeping the one that mentions `wanted`; None unless it has several sensors.

    All the `lines` are read only if over a third of the `sample` has a tag.
    """
    if 3 * sum(bool(tag_of(line)) for line in sample) <= len(sample):
        return None
    counts = {tag: count for tag, count in Counter(map(tag_of, lines)).items() if tag is not None}
    names = [tag for tag, count in counts.items() if tag and count > 1]
    if len(names) > _MAX_TAGS or len(counts) < 2:
        return None
    if all(len(name) == 1 for name in names):  # Letters may as well be classes of points.
        if "M" not in names or len(names) < 2 or counts.get("", 0) > counts["M"] / 10:
            return None
    elif len(names) < 2 and wanted.upper() not in names[0]:
        return None
    kept = pick_sensor(names, wanted)
    del counts[kept]
    return Tags(kept, counts)


def pick_sensor(names: list[str], wanted: str) -> str:
    """Return the name that is or mentions `wanted`, preferring raw values. Raise FileError for several."""
    if wanted in names and wanted not in ("mag", "acc"):
        return wanted
    wanted = wanted.casefold()
    names = [name for name in names if name.casefold() == wanted and wanted not in ("mag", "acc")] or names
    meant = [name for name in names if wanted in name.casefold() or name.casefold() == wanted[:1]] or names
    meant = [name for name in meant if re.search("raw|uncal", name, re.IGNORECASE)] or meant
    if len(meant) > 1:
        raise SeveralSensorsError(meant)
    return meant[0]

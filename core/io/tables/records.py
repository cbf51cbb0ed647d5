"""Text whose records span lines, with one value a line: `rostopic echo`, or `X: 1`, `Y: 2` and `Z: 3`."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from spheroid.core.io.streams import open_text, text_blocks
from spheroid.core.io.tables import cells

_ENTRY = re.compile(r"([ \t]*)([^\W\d][^:=,;\n]{0,60}?)[ \t]*[:=][ \t]*(.{0,200}?)[\s,;]*")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?|\.?nan) ?([^\W\d][\w/^]{0,10})?")
_AXES = [re.compile(rf"(?i)(?<![a-z])\w{{0,5}}{axis}(?![a-z])|\b{axis}_?axis") for axis in "xy"]
_SAMPLED_LINES = 2000
_MIN_RECORDS = 3
Record = dict[str, tuple[str, str]]
"""The number and the unit under each key."""


def convert_records(path: Path, target: Path) -> bool:
    """If the text at `path` has records that span lines, write them to `target` as CSV, and return True."""
    with open_text(path) as stream:
        lines = _lines(text_blocks(stream))
        start = list(islice(lines, _SAMPLED_LINES))
        counts = Counter(chain.from_iterable(records := list(_records(start))))
        keys = [key for key, count in counts.items() if count >= max(_MIN_RECORDS, len(records) / 4)]
        rows = sum(len(re.findall(r"(?<![\w.])\d+", line[:200])) > 2 and "[" not in line for line in start)
        if rows > len(records) * len(keys) / 2 or not all(any(map(axis.search, keys)) for axis in _AXES):
            return False
        # Start each record at the same key, in case the capture began in the middle of one.
        keys = _in_record_order(keys)
        units = {key: unit for record in records for key, (_, unit) in record.items()}
        with target.open("w", encoding="utf-8", newline="") as output:
            writer = csv.writer(output)
            writer.writerow(f"{key} ({units[key]})" if units[key] else key for key in keys)
            for record in _records(chain(start, lines), first=keys[0]):
                writer.writerow(record[key][0] if key in record else "nan" for key in keys)
    return True


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    """Yield each line, without a serial monitor's time."""
    for block in blocks:
        yield from cells.strip_row_wrappers(block, ",").split("\n")


def _in_record_order(keys: list[str]) -> list[str]:
    """Return the cycle of `keys` from an x, if it starts at a y or a z."""
    if not re.search(r"(?i)(?<![a-z])\w{0,5}[yz](?![a-z])", keys[0]):
        return keys
    first = next(index for index, key in enumerate(keys) if _AXES[0].search(key))
    return keys[first:] + keys[:first]


def _records(lines: Iterable[str], first: str = "") -> Iterator[Record]:
    """Yield the records of `lines`. One ends at `---`, or before a repeated key or the key `first`.

    Indented keys are named as in `magnetic_field.x`.
    """
    record: Record = {}
    parents: list[tuple[int, str]] = []
    for line in lines:
        key = number = None
        if entry := _ENTRY.fullmatch(line):
            indent, name, value = len(entry[1]), " ".join(entry[2].split()), entry[3]
            parents = [parent for parent in parents if parent[0] < indent]
            key, number = ".".join([*(parent[1] for parent in parents), name]), _NUMBER.fullmatch(value)
            parents += [] if value else [(indent, name)]
        if record and (line.startswith("---") or (number and (key in record or key == first))):
            yield record
            record = {}
        if key and number:
            record[key] = number[1].replace(",", ".").replace(".nan", "nan"), number[2] or ""
    if record:
        yield record

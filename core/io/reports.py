"""Writing inspections as one self-contained HTML page."""

import math
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from spheroid.core.io.atomic import check_target, replacing
from spheroid.core.phrases import counted
from spheroid.core.records.formatting import Row, parameter_rows, summary_rows
from spheroid.core.records.inspections import InspectedShape, Inspection
from spheroid.core.records.measurements import Measurement
from spheroid.core.records.quantities import unit_symbol

REPORT_SUFFIXES = (".html", ".htm")


class _Table(NamedTuple):
    """The measurements of all shapes of one kind."""

    kind: str
    columns: list[tuple[str, str]]
    """Each measurement's title and unit."""
    rows: list[tuple[InspectedShape, list[tuple[str, str]]]]
    """Each shape, with a value and an error for each column."""
    total_volume: str


def write_report(path: Path | str, inspections: Sequence[Inspection]) -> None:
    """Write a page with each file's picture, shapes, measurements, verdicts and settings."""
    import jinja2

    path = Path(path)
    check_target(path, [], REPORT_SUFFIXES)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        base64=lambda content: b64encode(content).decode(),
        counted=counted,
        file_name=lambda file: Path(file).name,
        thousands="{:,}".format,
    )
    template = environment.from_string((files("spheroid.resources") / "report.html").read_text("utf-8"))
    page = template.render(
        inspections=inspections,
        date=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        version=version("spheroid"),
        tables=_tables,
        parameters=_parameters,
        summary_rows=summary_rows,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _tables(inspection: Inspection) -> list[_Table]:
    by_kind = defaultdict(list)
    for shape in inspection.shapes:
        by_kind[shape.fit.shape.name].append(shape)
    return [_table(kind, shapes, inspection.unit) for kind, shapes in by_kind.items()]


def _table(kind: str, shapes: Sequence[InspectedShape], unit: str) -> _Table:
    fullest = sorted(shapes, key=lambda shape: -len(shape.measurements))
    columns = {each.name: each for shape in fullest for each in shape.measurements}
    rows = []
    for shape in shapes:
        cells = {each.name: each.row()[2:] for each in shape.measurements}
        rows.append((shape, [cells.get(name, ("", "")) for name in columns]))
    titles = [(each.title, unit_symbol(unit, each.power) if each.power else "") for each in columns.values()]
    volumes = [each for shape in shapes for each in shape.measurements if each.name == "volume"]
    # Other volumes may lie inside one another, as a pipe's bore does.
    is_pile = kind in ("ellipsoid", "sphere") and len(volumes) > 1 and shapes[0].fit.union is None
    return _Table(kind, titles, rows, _total(volumes).text(unit) if is_pile else "")


def _total(volumes: Sequence[Measurement]) -> Measurement:
    errors = (each.error for each in volumes)
    return Measurement("volume", sum(each.value for each in volumes), math.hypot(*errors), 3)


def _parameters(shape: InspectedShape, unit: str) -> list[list[Row]]:
    """Return the rows of each of a shape's parameters."""
    groups: list[list[Row]] = []
    for row in parameter_rows(shape.fit, unit):
        if row[0]:
            groups.append([])
        groups[-1].append(row)
    return groups

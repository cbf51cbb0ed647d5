"""What `spheroid fit` prints for people to read."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spheroid.core.records.fits import Fit
from spheroid.core.records.formatting import parameter_rows, summary_rows
from spheroid.core.records.inspections import InspectedShape, Inspection, grouped_warnings

_MAX_WARNINGS = 8
_MAX_NAMED_SHAPES = 5


def warning_lines(fits: Sequence[Fit]) -> list[str]:
    """Return the fits' warnings. For several fits, each of the commonest is given once, with its shapes."""
    if len(fits) == 1 or (fits and fits[0].union):  # A solid's ellipsoids share their warnings.
        return list(fits[0].warnings)
    groups = list(grouped_warnings(fits, range(1, len(fits) + 1)).items())
    lines = []
    for warning, shapes in groups[:_MAX_WARNINGS]:
        named = ", ".join(map(str, shapes[:_MAX_NAMED_SHAPES]))
        more = f" and {len(shapes) - _MAX_NAMED_SHAPES:,} more" if len(shapes) > _MAX_NAMED_SHAPES else ""
        lines.append(f"{'Shape' if len(shapes) == 1 else 'Shapes'} {named}{more}: {warning}")
    if rest := groups[_MAX_WARNINGS:]:
        lines.append(f"Other warnings: {len(rest):,}. `spheroid fit --json` gives every shape's own.")
    return lines


def print_fit(shape: InspectedShape, unit: str) -> None:
    """Print a fit's verdict, and each parameter and measurement with its standard error."""
    one = shape.fit
    verdict = ("reliable", "green") if one.reliable else ("not reliable", "red")
    table = Table("", "", Column(justify="right"), Column(style="dim"), box=None, show_header=False)
    measured = [each.row(unit) for each in shape.measurements]
    parameters = [row for row in parameter_rows(one, unit) if row[0] not in {each[0] for each in measured}]
    for row in (*parameters, *measured, *summary_rows(one, unit)):
        table.add_row(*row)
    console = Console(highlight=False)
    console.print(Text.assemble((one.shape.name.capitalize(), "bold"), ": ", verdict), table, sep="\n")


def print_shapes(inspections: Sequence[Inspection], *, with_files: bool) -> None:
    """Print a table with a row for each shape, the measurements between shapes, and the totals."""
    rows = [("File", "No.", "Shape", "Points", "Patches", "Noise", "Reliable", "Size", "Parameters")]
    for inspection in inspections:
        unit = inspection.unit
        for shape, fitted in zip(inspection.shapes, inspection.fitted["shapes"], strict=True):
            one, size = shape.fit, shape.headline
            rows.append(
                (
                    *(inspection.file, str(shape.number), one.shape.name),
                    *(f"{shape.points:,}", str(fitted.get("patches", 1)), f"{one.sigma:.3g} {unit}".strip()),
                    "yes" if one.reliable else "no",
                    f"{size.title.lower()} {size.text(unit)}" if size else "",
                    _parameters(one),
                )
            )
    shapes = [shape for inspection in inspections for shape in inspection.shapes]
    is_solid = shapes[0].fit.union is not None
    hidden = ["File"] * (not with_files) + ["Patches", "Noise", "Reliable"] * is_solid
    # Not a rich table, which would wrap the rows, and takes seconds for thousands.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [f"{cell:{side}{width}}" for cell, side, width in zip(row, "<><>>><<<", widths, strict=True)]
        print(
            "  ".join(
                cell for cell, title in zip(cells, rows[0], strict=True) if title not in hidden
            ).rstrip()
        )
    for inspection in inspections:
        for line in _relation_lines(inspection):
            print(f"{inspection.file}: {line}" if with_files else line)
    if is_solid:
        return
    reliable, covered = sum(each.fit.reliable for each in shapes), sum(each.points for each in shapes)
    total = sum(each.fitted["points"] for each in inspections)
    print(f"Shapes: {len(shapes):,}, {reliable:,} reliable. Points on them: {covered:,} of {total:,}.")


def _relation_lines(inspection: Inspection) -> list[str]:
    """Return a line for each measured pair of shapes, or for a solid's match."""
    unit = inspection.unit
    lines = [
        f"{each.first.name} and {each.second.name}: "
        + ", ".join(f"{one.title.lower()} {one.text(unit)}" for one in each.measurements)
        for each in inspection.relations
    ]
    if inspection.shapes and (one := inspection.shapes[0].fit).union:
        parts = [f"{caption}: {value} {end}".strip() for caption, _, value, end in summary_rows(one, unit)]
        lines.append(". ".join(["Reliable" if one.reliable else "Not reliable", *parts]) + ".")
    return lines


def _parameters(one: Fit) -> str:
    """Return a fit's parameters on one line, such as "centre 1.0 2.0 3.0, radius 0.5"."""
    parts = (
        f", {name.lower()} {value}" if name else f" {value}" for name, _, value, _ in parameter_rows(one)
    )
    return "".join(parts).removeprefix(", ")

"""`spheroid convert IN OUT`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spheroid.cli.console import print_json, report
from spheroid.core.io.box_formats import (
    FORMATS,
    check_output_name,
    format_name,
    read_dataset,
    write_dataset,
)
from spheroid.core.io.box_updates import check_keeps_drawn_boxes, write_counts
from spheroid.core.phrases import counted

_COUNTS = "counts"
_TARGETS = (
    f"One of {', '.join(FORMATS)}, or {_COUNTS} for a table of counts. Default: spheroid, or csv for .csv."
)


def convert(
    source: Annotated[Path, Parameter(name="IN")],
    target: Annotated[Path, Parameter(name="OUT")],
    /,
    *,
    source_format: Annotated[str | None, Parameter(name="--from")] = None,
    target_format: Annotated[str | None, Parameter(name="--to", help=_TARGETS)] = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Convert boxes between dataset formats.

    Parameters
    ----------
    source
        A file or a folder of boxes, or a YOLO data.yaml.
    target
        The .json or .csv file to write; for 360indoor, yolo and voc, a folder.
    source_format
        The format of IN, where it cannot be recognised.
    overwrite
        Replace OUT even if it has drawn boxes that IN lacks, or cannot be read as boxes.
    json
        Print the summary as JSON.
    """
    target_format = (target_format or ("csv" if target.suffix.lower() == ".csv" else "spheroid")).lower()
    if target_format != _COUNTS:
        target_format = format_name(target_format)
        check_output_name(target, target_format)
    dataset = read_dataset(source, source_format)
    warnings = list(dataset.warnings)
    if target_format == _COUNTS:
        write_counts(target, dataset, overwrite=overwrite)
    else:
        if not overwrite:
            check_keeps_drawn_boxes(target, dataset, target_format)
        warnings += write_dataset(target, dataset, target_format)
    for warning in warnings:
        report("warning", warning)
    images, boxes = len(dataset.images), len(dataset.boxes)
    amount = f"{counted(boxes, 'box')} in {counted(images, 'image')}"
    if json:
        formats = {"from": dataset.format, "to": target_format}
        print_json(formats | {"images": images, "boxes": boxes, "warnings": warnings})
    else:
        print(f"Read {amount} as {dataset.format}; wrote {target_format}.")

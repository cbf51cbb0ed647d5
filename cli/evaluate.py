"""`spheroid evaluate TRUTH PREDICTIONS`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spheroid.cli.console import print_json, report
from spheroid.core import sphere
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target, replacing
from spheroid.core.io.box_formats import format_name, read_dataset
from spheroid.core.io.boxes import mixed_truth_warnings, pair_images
from spheroid.core.phrases import counted, list_images
from spheroid.core.records.boxes import Box, Dataset

if TYPE_CHECKING:
    from spheroid.core.sphere.precision import Curves, Evaluation

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_MIN_PREDICTIONS_FOR_GPU = 100_000


def evaluate(
    truth: Path,
    predictions: Path,
    /,
    *,
    dialect: Annotated[str | None, Parameter(name="--from")] = None,
    max_detections: int = 100,
    plot: Path | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    device: str = "auto",
    seed: int = 0,
) -> None:
    """Score predicted boxes against true ones, by spherical AP.

    Parameters
    ----------
    truth
        The true boxes, in any format that convert reads.
    predictions
        The predicted boxes, likewise, or a list of COCO results. A box with no score counts as certain.
    dialect
        coco, pandora or sph2pob, for a COCO file whose unit cannot be told from its numbers.
    max_detections
        Only this many of a class's boxes, those of highest score, count in each image.
    plot
        Draw the precision-recall curves in this PNG, SVG or PDF file.
    json
        Print the scores and curves as JSON instead of a table.
    device
        auto, cpu, cuda, cuda:N or mps.
    seed
        Has no effect: scoring draws no random numbers.
    """
    if plot:
        check_target(plot, [truth, predictions], _PLOT_SUFFIXES)
    dialect = dialect and format_name(dialect)
    true = read_dataset(truth, dialect=dialect)
    found = read_dataset(predictions, truth=true, dialect=dialect)
    if plot:
        check_target(plot, [*true.images, *found.images, *true.sources, *found.sources])
    if all(box.crowd for box in true.boxes):
        raise InputError(f"{truth}: has no true box to score against.")
    paired, warnings = _predictions_by_image(true, found, truth, predictions)
    warnings += mixed_truth_warnings(truth, true)
    if 0 < (count := sum(box.is_drawn for box in found.boxes)) < len(found.boxes):
        warnings.append(
            f"{predictions} has {counted(count, 'drawn box')} beside detections. All count as predictions: "
            "to score the model alone, detect into a new file."
        )

    from spheroid.core.device import pick_device

    chosen = pick_device(device, prefer_gpu=sum(map(len, paired)) >= _MIN_PREDICTIONS_FOR_GPU)
    result = sphere.average_precision(
        list(true.images.values()), paired, max_detections=max_detections, device=chosen
    )
    warnings = [*true.warnings, *found.warnings, *warnings, *result.warnings]
    for warning in warnings:
        report("warning", warning)
    if plot:
        _plot(result, plot)
    if json:
        print_json(result.to_dict() | {"images": len(true.images), "warnings": warnings})
    else:
        _print_table(result)


def _predictions_by_image(
    true: Dataset, found: Dataset, truth: Path, predictions: Path
) -> tuple[list[Sequence[Box]], list[str]]:
    """Return the predictions for each image of the truth, and warnings of images that only one file has."""
    try:
        pairs = pair_images(true, found)
    except InputError as error:
        raise InputError(f"{predictions}: {error}") from error
    if found.images and not pairs:
        raise InputError(
            f"{predictions}: has no image in common with {truth}. "
            f"It lists {list_images(found.images)}; the truth lists {list_images(true.images)}."
        )
    warnings = []
    if missed := [image for image in true.images if image not in pairs]:
        amount = counted(len(missed), "image")
        warnings.append(
            f"{predictions} lacks {amount}, whose objects count as missed: {list_images(missed)}."
        )
    if unknown := sorted(found.images.keys() - pairs.values()):
        amount = counted(len(unknown), "image")
        warnings.append(f"{truth} lacks {amount}, whose predictions do not count: {list_images(unknown)}.")
    return [found.images[pairs[image]] if image in pairs else () for image in true.images], warnings


def _print_table(result: "Evaluation") -> None:
    def cells(curves: "Curves") -> list[str]:
        scores = (f"{score:.3f}" for score in (curves.ap, curves.ap50, curves.ap75))
        return [*scores, f"{curves.truths:,}", f"{curves.predictions:,}"]

    numbers = (Column(name, justify="right") for name in ("AP", "AP50", "AP75", "true", "predicted"))
    table = Table(Column("class", overflow="fold"), *numbers, box=None)
    for label, curves in result.per_class.items():
        table.add_row(Text(label), *cells(curves))
    table.add_row("all classes", *cells(result), style="bold")
    Console(highlight=False).print(table)


def _plot(result: "Evaluation", path: Path) -> None:
    """Save the precision-recall curves at IoU 0.5 and 0.75."""
    from matplotlib.figure import Figure

    from spheroid.core.sphere.precision import IOU_THRESHOLDS, RECALLS

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, level in zip(figure.subplots(1, 2, sharey=True), (0, 5), strict=True):
        for number, curves in enumerate(result.per_class.values()):
            axes.plot(
                RECALLS, curves.precision[level], c="0.8", lw=0.7, label=None if number else "Each class"
            )
        axes.plot(RECALLS, result.precision[level], lw=2.5, label="Mean")
        title = f"IoU {IOU_THRESHOLDS[level]:.2f}: AP {result.precision[level].mean():.3f}"
        axes.set(title=title, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)

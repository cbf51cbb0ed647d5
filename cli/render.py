"""`spheroid render FILE OUT.png`"""

import math
import re
import shutil
import sys
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from spheroid.cli.console import progress_bar, report
from spheroid.core.calibration import CalibrationOptions
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io.atomic import check_target
from spheroid.core.io.checks import reading
from spheroid.core.progress import silent
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.cloud import CloudDocument, CloudState
from spheroid.gui.documents.exports import Drawing, Still
from spheroid.gui.documents.fitted import CloudDisplay
from spheroid.gui.documents.log import LogDocument, LogState
from spheroid.gui.documents.order import (
    LARGEST_GIF_SIDE,
    LARGEST_SIDE,
    PIXELS,
    SMALLEST_SIDE,
    Orbit,
    Order,
    format_of,
)
from spheroid.gui.files import kind_of
from spheroid.gui.jobs import finished_tasks, picture_tasks
from spheroid.gui.jobs.process import Task, run_apart
from spheroid.gui.jobs.store import Store
from spheroid.gui.scenes.palette import DARK, LIGHT

_SIDES = range(SMALLEST_SIDE, LARGEST_SIDE + 1)


def render(
    file: Path,
    out: Path,
    /,
    *,
    size: str = "1600x1000",
    boxes: Path | None = None,
    camera: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    transparent: bool = False,
    dark: bool = False,
    show: str | None = None,
    calibrate: bool = False,
    columns: str | None = None,
    up: Annotated[str, Parameter(allow_leading_hyphen=True)] = "auto",
    shape: str = FitOptions.shape,
    count: int = FitOptions.count,
    method: str = FitOptions.method,
    device: str = FitOptions.device,
    seed: int = FitOptions.seed,
) -> None:
    """Draw a cloud with its fit, a panorama with its boxes, a calibration or a project, with no display.

    Parameters
    ----------
    file
        A point cloud, a mesh, a panorama, a sensor log or a .spheroid project.
    out
        The PNG, JPEG or TIFF file to write, or a GIF for an orbit.
    size
        WIDTHxHEIGHT in pixels, each from 16 to 8192.
    boxes
        A boxes file that has an entry for the panorama. Nothing is detected.
    camera
        AZIMUTH,ELEVATION in degrees; for a panorama, the longitude and latitude to face.
        By default the camera faces the fit or the boxes.
    transparent
        Leave the background clear.
    dark
        Use the dark theme's colours.
    show
        Which of a project's files to draw, by name or by number from 1. By default, the one that was on show.
    calibrate
        The file is a sensor log: draw its samples, raw and calibrated.
    columns
        A table's x, y and z: three headers or numbers from 1, with commas between them.
    up
        The axis of a cloud that points up: auto, x, y, z, -x, -y or -z.
    shape
        ellipsoid, sphere, cylinder, cone, plane or auto.
    count
        The most shapes to find.
    method
        surface, or the paper's template.
    device
        auto, cpu, cuda, cuda:N or mps.
    seed
        The same seed gives the same fit.
    """
    pixels, angles = _parse_size(size), None if camera is None else _parse_camera(camera)
    options = FitOptions(shape=shape, count=count, method=method, device=device, seed=seed)
    is_orbit = format_of(out, (*PIXELS, "GIF"), transparent=transparent) == "GIF"
    if is_orbit and max(pixels) > LARGEST_GIF_SIDE:
        raise InputError(f"{out}: a GIF may have at most {LARGEST_GIF_SIDE} pixels a side.")
    if dark and transparent:
        raise InputError("--dark and --transparent rule each other out.")
    if show is not None and kind_of(file) != "project":
        raise InputError(f"{file}: is not a project, so --show does not apply to it.")
    check_target(out, [file, boxes] if boxes else [file])
    if kind_of(file) == "cloud":
        with reading(file, "cloud"):  # Checked here, since the process that fits cannot see this one's pipes.
            pass
    source = Source.of(file, None if columns is None else tuple(map(str.strip, columns.split(","))))
    match kind_of(file):
        case "project":
            if boxes or calibrate or columns or up != "auto" or options != FitOptions(device=device):
                raise InputError(
                    f"{file}: is a project, which holds its own boxes, columns and fitting options."
                )
            document = _from_project(file, show, out, device)
        case "panorama" if calibrate or columns:
            raise InputError(f"{file}: is a panorama, so --calibrate and --columns do not apply to it.")
        case "panorama":
            document = _panorama(source, boxes)
        case "boxes":
            raise InputError(f"{file}: is neither a cloud nor a panorama. Give a boxes file with --boxes.")
        case "cloud" if boxes:
            raise InputError(f"{file}: is not a panorama, so --boxes does not apply to it.")
        case "cloud" if calibrate:
            document = _calibrated_log(source, CalibrationOptions(seed=seed, device=device))
        case _:
            document = _fitted_cloud(source, options, up)
    order = Order(
        Orbit(document) if is_orbit else _as_shown(document),
        pixels,
        DARK if dark else LIGHT,
        transparent,
        angles,
    )
    with progress_bar() as progress:
        picture_tasks.save(order, out, Store(), progress)


def _from_project(file: Path, name: str | None, out: Path, device: str) -> Document[Any]:
    from spheroid.gui.projects.file import read_project

    project = read_project(file)
    entries = project.documents
    if not entries:
        raise InputError(f"{file}: is an empty project.")
    choices = {entry.name: entry for entry in entries} | {str(n): entry for n, entry in enumerate(entries, 1)}
    entry = entries[project.current % len(entries)] if name is None else choices.get(name)
    if entry is None:
        names = ", ".join(each.name for each in entries)
        raise InputError(f"{file}: holds nothing called {name!r}. It holds {names}.")
    check_target(out, project.paths())
    source = entry.source()
    try:  # Drawing a panorama's boxes takes torch in any case.
        document: Document[Any] = _run(
            partial(finished_tasks.entry, entry, source), device, apart=entry.kind != "panorama"
        )
        return document
    finally:
        if source.live:
            shutil.rmtree(source.path.parent, ignore_errors=True)


def _as_shown(document: Document[Any]) -> Still:
    from spheroid.gui.documents.panorama import PanoramaDocument
    from spheroid.gui.scenes.flat import draw_flat

    if isinstance(document, PanoramaDocument) and document.view == "flat":
        return Drawing(document.name, partial(draw_flat, document), 2.0)
    return document


def _fitted_cloud(source: Source, options: FitOptions, up: str) -> Document[Any]:
    state = CloudState(options, display=CloudDisplay(up=up.lower()))
    document: CloudDocument = _run(partial(finished_tasks.cloud, source, state), options.device)
    result = document.result
    warnings = [warning for fit in result for warning in fit.warnings] if result else ["No shape was found."]
    _report(document.sample.notes, warnings)
    return document


def _calibrated_log(source: Source, options: CalibrationOptions) -> Document[Any]:
    document: LogDocument = _run(partial(finished_tasks.log, source, LogState(options)), options.device)
    outcome = document.outcome
    _report(outcome.trace.notes, outcome.calibration.warnings if outcome.calibration else [outcome.problem])
    return document


def _panorama(source: Source, boxes: Path | None) -> Document[Any]:
    from spheroid.gui.jobs import panorama_tasks

    if boxes:
        return panorama_tasks.open_with_boxes(source, boxes, Store(), silent)
    return panorama_tasks.open_panorama(source, Store(), silent)


def _run(task: Task, device: str, *, apart: bool = True) -> Any:
    """Torch and VTK each take over a second to load, so another process fits while this one loads VTK."""
    with progress_bar() as progress:
        if apart and "torch" not in sys.modules:
            return run_apart(task, device, progress, partial(import_module, "spheroid.gui.scenes.picture"))
        return task(Store(device), progress)


def _report(notes: Iterable[str], warnings: Iterable[str]) -> None:
    for note in notes:
        report("note", note)
    for warning in warnings:
        report("warning", warning)


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*[x×,]\s*(\d{1,9})\s*", text, re.IGNORECASE)
    if not found or int(found[1]) not in _SIDES or int(found[2]) not in _SIDES:
        raise InputError(f"--size must be WIDTHxHEIGHT, each from {_SIDES[0]} to {_SIDES[-1]}, not {text!r}.")
    return int(found[1]), int(found[2])


def _parse_camera(text: str) -> tuple[float, float]:
    try:
        azimuth, elevation = map(float, text.split(","))
    except ValueError:
        azimuth = elevation = math.nan
    if not (math.isfinite(azimuth) and abs(elevation) <= 90):
        raise InputError(
            f"--camera must be AZIMUTH,ELEVATION with an elevation from -90 to 90, not {text!r}."
        )
    return azimuth, elevation

"""`spheroid render FILE OUT.png`"""

import math
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from spheroid.cli.console import progress_bar, report
from spheroid.cli.fit_tables import warning_lines
from spheroid.cli.look import Look
from spheroid.cli.options import as_flags, from_flags, split_columns
from spheroid.core.calibration import CalibrationOptions
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io.atomic import check_target
from spheroid.core.io.box_formats import is_boxes_file
from spheroid.core.io.checks import reading
from spheroid.core.progress import Progress, silent
from spheroid.gui.cloud import tasks as cloud_tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.export import tasks as picture_tasks
from spheroid.gui.export.document import (
    LARGEST_GIF_SIDE,
    LARGEST_SIDE,
    PIXELS,
    SMALLEST_SIDE,
    VECTORS,
    ExportRequest,
    Orbit,
    format_of,
)
from spheroid.gui.jobs.process import Task, run_in_subprocess
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.document import Document, Source
from spheroid.gui.model.exports import Drawing, Still
from spheroid.gui.model.palette import DARK, LIGHT
from spheroid.gui.panorama import tasks as panorama_tasks
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.sensor import tasks as sensor_tasks
from spheroid.gui.sensor.document import LogDocument, LogState
from spheroid.gui.shell.projects.file import is_project, read_project, restore
from spheroid.gui.shell.projects.stored import Stored

_Flags = as_flags(FitOptions)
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
    photo: bool = True,
    axes: Annotated[bool, Parameter(negative=())] = False,
    graticule: Annotated[bool, Parameter(negative=())] = False,
    show: str | None = None,
    calibrate: bool = False,
    columns: str | None = None,
    look: Annotated[Look, Parameter(name="*")] = Look(),  # noqa: B008
    fit_flags: Annotated[_Flags, Parameter(name="*")] = _Flags(),  # type: ignore[valid-type]  # noqa: B008
) -> None:
    """Draw a cloud with its fit, a panorama with its boxes, a calibration or a project, with no display.

    Parameters
    ----------
    file
        A point cloud, a mesh, a panorama, a sensor log or a .spheroid project.
    out
        The PNG, JPEG or TIFF file to write, a GIF for an orbit, or for a panorama an SVG or PDF file.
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
    photo
        Show a panorama's photograph. Without it, the sphere is a line drawing.
    axes
        Draw the axes of a panorama's boxes; in a vector figure, with marks for the angles.
    graticule
        Draw meridians and parallels on a panorama.
    show
        Which of a project's files to draw, by name or by number from 1. By default, the one that was on show.
    calibrate
        The file is a sensor log: draw its samples, raw and calibrated.
    columns
        A table's x, y and z: three headers or numbers from 1, with commas between them.
    """
    pixels = _parse_size(size)
    angles = None if camera is None else _parse_camera(camera)
    options = from_flags(FitOptions, fit_flags)
    kind, device = _kind_of(file), options.device
    vectors = VECTORS if kind in ("panorama", "project") else ()
    format = format_of(out, (*PIXELS, *["GIF"] * photo, *vectors), transparent=transparent)
    is_orbit, is_diagram = format == "GIF", format in VECTORS or not photo
    if (axes or graticule or not photo) and kind != "panorama" and (kind != "project" or axes or graticule):
        raise InputError(
            f"{file}: is not a panorama, so --axes, --graticule and --no-photo do not apply to it."
        )
    if is_orbit and max(pixels) > LARGEST_GIF_SIDE:
        raise InputError(f"{out}: a GIF may have at most {LARGEST_GIF_SIDE} pixels a side.")
    if dark and transparent:
        raise InputError("--dark and --transparent rule each other out.")
    if show is not None and kind != "project":
        raise InputError(f"{file}: is not a project, so --show does not apply to it.")
    check_target(out, [file, boxes] if boxes else [file])
    if kind == "cloud":
        with reading(file, "cloud"):  # Checked here, since the process that fits cannot see this one's pipes.
            pass
    source = Source.of(file, split_columns(columns))
    match kind:
        case "project":
            if boxes or calibrate or columns or look != Look() or options != FitOptions(device=device):
                raise InputError(f"{file}: is a project, which holds its own boxes, columns and options.")
            document = _from_project(file, show, out, device)
        case "panorama" if calibrate or columns:
            raise InputError(f"{file}: is a panorama, so --calibrate and --columns do not apply to it.")
        case "panorama":
            document = _panorama(source, boxes)
            display = replace(document.state.display, axes=axes, graticule=graticule)
            document.state = replace(document.state, display=display)
        case "boxes":
            raise InputError(f"{file}: is neither a cloud nor a panorama. Give a boxes file with --boxes.")
        case "cloud" if boxes:
            raise InputError(f"{file}: is not a panorama, so --boxes does not apply to it.")
        case "cloud" if calibrate:
            document = _calibrated_log(source, CalibrationOptions(seed=options.seed, device=device))
        case _:
            document = _fitted_cloud(source, options, look, angles)
    if (kind == "panorama" or calibrate) and options != FitOptions(seed=options.seed, device=device):
        report("warning", f"{file}: no shape is fitted to it, so the fitting options are ignored.")
    if (kind == "panorama" or calibrate) and look != Look():
        report("warning", f"{file}: is not drawn as a cloud, so the display options are ignored.")
    request = ExportRequest(
        Orbit(document)
        if is_orbit
        else _diagram(document, out, angles, photo)
        if is_diagram
        else _as_shown(document),
        pixels,
        DARK if dark else LIGHT,
        transparent,
        angles,
    )
    with progress_bar() as progress:
        picture_tasks.save(request, out, Store(), progress)


def _kind_of(file: Path) -> str:
    """Return "project", "panorama", "boxes" or, for any other name, "cloud"."""
    if is_project(file):
        return "project"
    if panorama_tasks.is_panorama_path(file):
        return "panorama"
    return "boxes" if is_boxes_file(file) else "cloud"


def _restore_fitted(entry: Stored, source: Source, store: Store, progress: Progress) -> Document[Any]:
    """Restore a project's entry. A cloud whose fit failed is fitted again, which raises the cause."""
    document = restore(entry, source, store, progress)
    if isinstance(document, CloudDocument) and document.needs_fit:
        cloud_tasks.fit_document(document, store, progress)
    return document


def _from_project(file: Path, name: str | None, out: Path, device: str) -> Document[Any]:
    """Return the project's document called `name`, or by default its current one."""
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
    try:  # A panorama needs torch in this process anyway, so a subprocess would gain nothing.
        document: Document[Any] = _run(
            partial(_restore_fitted, entry, source), device, in_subprocess=entry.kind != "panorama"
        )
        return document
    finally:
        if source.live:
            shutil.rmtree(source.path.parent, ignore_errors=True)


def _as_shown(document: Document[Any]) -> Still:
    """Return what the window would show for `document`: its 3-D view, or a panorama's flat view."""
    from spheroid.gui.panorama.scene.flat import draw_flat

    if isinstance(document, PanoramaDocument) and document.view == "flat":
        return Drawing(document.name, partial(draw_flat, document), 2.0)
    return document


def _diagram(document: Document[Any], out: Path, angles: tuple[float, float] | None, photo: bool) -> Still:
    """Return a panorama's sphere as a drawing, or its flat view if a project shows that."""
    from spheroid.gui.panorama.scene.vector import draw_sphere

    if not isinstance(document, PanoramaDocument):
        raise InputError(f"{out}: only a panorama is drawn as SVG or PDF, or with --no-photo.")
    if document.view == "flat" and photo:
        return _as_shown(document)
    if angles:
        document.camera = Camera(*angles)
    elif document.state.display.axes and not document.camera:
        document.camera = document.view_camera.orbited(-35, -15)  # From straight ahead, angles do not show.
    return Drawing(document.name, partial(draw_sphere, document, photo=photo), 1.0)


def _fitted_cloud(
    source: Source, options: FitOptions, look: Look, angles: tuple[float, float] | None
) -> Document[Any]:
    """Return a cloud's fitted document, and print its notes and warnings."""
    state = CloudState(options, display=look.display())
    document: CloudDocument = _run(partial(cloud_tasks.open_and_fit, source, state), options.device)
    look.apply(document, angles)
    result = document.result
    _report(document.sample.notes, warning_lines(result) if result else ["No shape was found."])
    return document


def _calibrated_log(source: Source, options: CalibrationOptions) -> Document[Any]:
    """Return a sensor log's calibrated document, and print its notes and warnings."""
    document: LogDocument = _run(
        partial(sensor_tasks.open_and_calibrate, source, LogState(options)), options.device
    )
    result = document.result
    _report(result.samples.notes, result.calibration.warnings if result.calibration else [result.error])
    return document


def _panorama(source: Source, boxes: Path | None) -> Document[Any]:
    if boxes:
        return panorama_tasks.open_with_boxes(source, boxes, Store(), silent)
    return panorama_tasks.open_panorama(source, Store(), silent)


def _run(task: Task, device: str, *, in_subprocess: bool = True) -> Any:
    """Run `task` with a progress bar, and return its result.

    Torch and VTK each take over a second to import, so by default a subprocess runs the task while this
    process imports VTK.
    """
    with progress_bar() as progress:
        if in_subprocess and "torch" not in sys.modules:
            return run_in_subprocess(
                task, device, progress, partial(import_module, "spheroid.gui.export.scene")
            )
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

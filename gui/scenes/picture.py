"""Drawing a document to an image, with no window."""

from ctypes.util import find_library
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
from PIL import Image
from pyvista.plotting import BasePlotter

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.gui.documents.base import Document, entry_for
from spheroid.gui.documents.camera import Size
from spheroid.gui.scenes.base import Frame
from spheroid.gui.scenes.catalogue import SCENES

_ORDINARY_SIDE = 640
"""A picture of any size looks like a view whose shorter side has this many pixels."""
_LARGEST_OVERSAMPLED = 5000


def draw_picture(
    document: Document[Any],
    size: Size,
    *,
    angles: tuple[float, float] | None = None,
    transparent: bool = False,
) -> Image.Image:
    """From the document's own camera, or framed from an azimuth and elevation."""
    oversampling = min(max(_LARGEST_OVERSAMPLED // max(size), 1), 2)
    frame = Frame((size[0] * oversampling, size[1] * oversampling), for_export=True)
    frame = replace(frame, scale=max(min(frame.size) / _ORDINARY_SIDE, 0.25))
    with pv.vtk_verbosity("error"):  # It would warn that there is no display, before doing without.
        plotter = pv.Plotter(off_screen=True, window_size=list(frame.size))
    try:
        _check_opengl(plotter)
        plotter.disable_anti_aliasing()
        scene = entry_for(document, SCENES)(plotter, document.snapshot())
        if angles:
            scene.document.look(scene.home(size, angles))
        plotter.renderer.camera_set = True  # Or the first render would reset it.
        scene.prepare(frame)
        picture = _capture(plotter)
        if transparent:
            plotter.renderer.set_background("black")
            picture = _cut_out(picture, _capture(plotter))
    finally:
        plotter.close()
    return picture.resize(size, Image.Resampling.LANCZOS)


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise InputError(f"{path}: pictures are saved as PNG, so the name must end in .png.")


def write_picture(path: Path, picture: Image.Image) -> None:
    check_picture_name(path)
    with replacing(path) as scratch:
        picture.save(scratch, "PNG", dpi=(300, 300))


def _check_opengl(plotter: BasePlotter) -> None:
    """VTK's last resort is OSMesa, and it crashes on the first frame if that is missing too."""
    is_last_resort = plotter.render_window and plotter.render_window.IsA("vtkOSOpenGLRenderWindow")
    if is_last_resort and not find_library("OSMesa"):
        raise InputError(
            "Drawing needs OpenGL, and none was found. On Debian, install libegl1 and libgl1-mesa-dri."
        )


def _capture(plotter: BasePlotter) -> Image.Image:
    plotter.render()  # A screenshot alone would return the frame before.
    return Image.fromarray(np.asarray(plotter.screenshot()))


def _cut_out(on_white: Image.Image, on_black: Image.Image) -> Image.Image:
    """Opacity from how much of the background shows, which is right for translucent surfaces too."""
    premultiplied = np.asarray(on_black)
    showing = (np.asarray(on_white, dtype=np.int16) - premultiplied).max(axis=-1).clip(0, 255)
    pixels = np.dstack([premultiplied, (255 - showing).astype(np.uint8)])
    return Image.frombytes("RGBa", on_black.size, pixels.tobytes()).convert("RGBA")

"""Drawing a document to an image, with no window."""

from collections.abc import Iterable, Iterator
from ctypes.util import find_library
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyvista as pv
from PIL import Image, ImageChops
from pyvista.plotting import BasePlotter

from spheroid.core.errors import InputError
from spheroid.gui.model.camera import Size
from spheroid.gui.model.document import Document
from spheroid.gui.model.palette import LIGHT, Palette
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.shell import registry

_REFERENCE_SIDE = 540
"""Lines and text are scaled as if the picture's shorter side had this many pixels."""
_LARGEST_OVERSAMPLED = 5000


class OffscreenRenderer:
    """Draws a document without a window. With `scale`, it matches the window's view at that zoom."""

    def __init__(
        self,
        document: Document[Any],
        size: Size,
        palette: Palette = LIGHT,
        *,
        transparent: bool = False,
        scale: float | None = None,
    ) -> None:
        self.size, self._transparent = size, transparent
        times = min(max(_LARGEST_OVERSAMPLED // max(size), 1), 2)
        self._frame = Frame(
            (size[0] * times, size[1] * times),
            times * (scale or max(min(size) / _REFERENCE_SIDE, 0.125)),
            for_export=scale is None,
            palette=palette,
        )
        with pv.vtk_verbosity("error"):  # It would warn that there is no display, before doing without.
            self._plotter = pv.Plotter(off_screen=True, window_size=list(self._frame.size))
        _check_opengl(self._plotter)
        self._plotter.disable_anti_aliasing()
        self._plotter.renderer.camera_set = True  # The first render would otherwise reset it.
        scene_class = registry.load(registry.DOCUMENT_KINDS[document.kind].scene)
        self.scene: Scene[Any] = scene_class(self._plotter, document.snapshot())
        self.scene.is_exported = self._frame.for_export

    def close(self) -> None:
        self.scene.close()
        self._plotter.close()

    def picture(self) -> Image.Image:
        self.scene.prepare(self._frame)
        picture = self._capture()
        if not self.scene.is_finished:
            raise RuntimeError("The picture's labels could not be drawn.")
        if self._transparent:
            self._plotter.renderer.set_background("black")
            picture = _alpha_from_backgrounds(picture, self._capture())
        return picture.resize(self.size, Image.Resampling.LANCZOS)

    def orbit(self, count: int) -> Iterator[Image.Image]:
        """Yield `count` pictures over one turn of the camera."""
        camera = self.scene.camera(self.size)
        for step in range(
            count
        ):  # A scene may step back to frame its figures, so all frames keep the farthest.
            self.scene.document.set_camera(camera.orbited(360 * step / count, 0))
            camera = replace(camera, distance=self.scene.camera(self.size).distance)
        for step in range(count):
            self.scene.document.set_camera(camera.orbited(360 * step / count, 0))
            yield self.picture()

    def frames(self, documents: Iterable[Document[Any]]) -> Iterator[Image.Image]:
        """Yield a picture of each document, from the present camera."""
        camera = self.scene.camera(self.size)
        for document in documents:
            self.scene.document = document.snapshot()
            self.scene.document.set_camera(camera)
            yield self.picture()

    def _capture(self) -> Image.Image:
        self._plotter.render()  # A screenshot alone would return the frame before.
        return Image.fromarray(np.asarray(self._plotter.screenshot()))


def _check_opengl(plotter: BasePlotter) -> None:
    """Raise an InputError if VTK has fallen back on OSMesa and that is missing, since it would crash."""
    is_osmesa = plotter.render_window and plotter.render_window.IsA("vtkOSOpenGLRenderWindow")
    if is_osmesa and not find_library("OSMesa"):
        raise InputError(
            "Drawing needs OpenGL, and none was found. On Debian, install libegl1 and libgl1-mesa-dri."
        )


def _alpha_from_backgrounds(on_white: Image.Image, on_black: Image.Image) -> Image.Image:
    """Return RGBA from renders on white and on black, which is exact for translucent surfaces too."""
    showing = ImageChops.subtract(on_white, on_black).split()
    opacity = ImageChops.invert(reduce(ImageChops.lighter, showing))
    return Image.merge("RGBa", (*on_black.split(), opacity)).convert("RGBA")

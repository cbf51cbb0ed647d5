"""The depth buffer of a drawn frame: what it hides, and the shading that brings out its edges and creases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkFloatArray
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats
from spheroid.gui.model.camera import Camera, Size

_MAX_SHADED_PIXELS = 2_500_000
_SOFT_RINGS = ((3, 45), (6, 15), (10, 60))
"""Rings of four neighbours: their distance in logical pixels, and their turn in degrees."""
_SHARP, _SOFT, _DARKEST = 42, 26, 140
"""The shade, of 255, from a pair of adjacent pixels and from a pair in a ring; and the most in all."""
_FAR = 1e6


@dataclass(frozen=True, eq=False)
class DepthImage:
    """The distance in front of the camera of each pixel's opaque surface, from the lower left."""

    depths: Floats
    """`(H, W)`, for every `stride`th pixel; very large where there is only background."""
    stride: int
    camera: Camera
    size: Size

    @classmethod
    def read(cls, renderer: vtkRenderer, camera: Camera) -> Self:
        """Read the frame that `renderer` has just drawn."""
        (width, height), buffer = renderer.GetSize(), vtkFloatArray()
        renderer.GetRenderWindow().GetZbufferData(0, 0, width - 1, height - 1, buffer)
        stride = int(np.ceil(np.sqrt(width * height / _MAX_SHADED_PIXELS)))
        z = vtk_to_numpy(buffer).reshape(height, width)[stride // 2 :: stride, stride // 2 :: stride]  # type: ignore[no-untyped-call]
        near, far = renderer.GetActiveCamera().GetClippingRange()
        with np.errstate(divide="ignore"):
            depths = near + z * (far - near) if camera.orthographic else near / (1 - z * (1 - near / far))
        return cls(np.where(z < 1, depths, np.float32(_FAR)), stride, camera, (width, height))

    def shows(self, points: Floats, tolerance: float) -> NDArray[np.bool_]:
        """Return a mask of `points` `(N, 3)` in the picture, and at most `tolerance` behind what is drawn."""
        pixels = np.floor(self.camera.project(points, self.size) / self.stride)
        is_shown = np.asarray(((pixels >= 0) & (pixels < self.depths.shape[::-1])).all(axis=1))
        x, y = pixels[is_shown].astype(int).T
        depths = (self.camera.position - points[is_shown]) @ self.camera.axes[2]
        is_shown[is_shown] = depths <= self.depths[y, x] + tolerance
        return is_shown

    def drawn_share(self, x: float, y: float, width: int, height: int) -> float:
        """Return the share of a rectangle of pixels that is not background."""
        left, right, low, high = (max(int(each) // self.stride, 0) for each in (x, x + width, y, y + height))
        part = self.depths[low:high, left:right]
        return np.count_nonzero(part < _FAR) / max(part.size, 1)

    def shade(self, scale: float) -> NDArray[np.uint8]:
        """Return how much to darken each pixel `(H, W)`, from 0 to 255. The background stays as it is.

        This is eye-dome lighting, with each neighbour paired with its opposite, so that a slanted plane is
        left alone and only what lies behind an edge or in a crease is darkened.
        """
        is_drawn = self.depths < _FAR
        shade = np.zeros(self.depths.shape, np.uint8)
        if not is_drawn.any():
            return shade
        box = tuple(slice(*np.flatnonzero(is_drawn.any(axis))[[0, -1]] + (0, 1)) for axis in (1, 0))
        camera, depths = self.camera, self.depths[box]
        # In these units, a surface at 45° to the view deepens by 1 from one pixel to the next.
        relative = depths / np.float32(camera.distance) if camera.orthographic else np.log(depths)
        relative *= camera.focal_length(self.size) / self.stride
        unit = scale / self.stride
        margin = int(_SOFT_RINGS[-1][0] * unit) + 2
        padded = np.pad(relative, margin, "edge")

        def rise(x: int, y: int, most: float) -> Floats:
            rises: Floats = (
                relative - padded[margin + y :, margin + x :][: len(relative), : relative.shape[1]]
            )
            return np.clip(rises, -most, most, out=rises)

        def ring(distance: float, turn: float) -> Floats:
            """Return how far, from 0 to 2, each pixel lies behind four neighbours at that distance."""
            pixels = max(distance * unit, 1)
            x, y = (round(pixels * each(np.radians(turn))) for each in (np.cos, np.sin))
            most = 2.5 * pixels + 8 * unit
            pairs = ((rise(a, b, most) + rise(-a, -b, most)) / most for a, b in ((x, y), (-y, x)))
            return np.asarray(np.add(*(np.clip(pair - 0.1, 0, 1) for pair in pairs)))

        # The blur turns the few far neighbours into a soft shadow.
        soft = Image.fromarray(
            (sum(ring(*each) for each in _SOFT_RINGS) * np.float32(_SOFT)).astype(np.uint8)
        )
        total = np.asarray(soft.filter(ImageFilter.GaussianBlur(2.2 * unit))) + _SHARP * ring(1, 0)
        shade[box] = np.minimum(total, _DARKEST) * is_drawn[box]
        return shade

"""The built-in mesh: an elephant, modelled as a smooth blend of tapered limbs."""

from itertools import pairwise

import numpy as np

from spheroid.core.io.clouds.meshes import sample_mesh
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud

_VOXEL, _BLEND = 0.04, 0.05
_LOW, _HIGH = (-1.7, -1.4, -0.08), (2.8, 1.4, 3.0)
# fmt: off
_LIMBS = (  # Chains of x, y, z and radius. Each is mirrored in y.
    ((-0.55, 0, 1.62, 0.74), (0.45, 0, 1.72, 0.76)),  # body
    ((1.25, 0, 2.12, 0.52), (1.5, 0, 1.95, 0.4)),  # head
    ((1.72, 0, 1.85, 0.24), (1.98, 0, 1.35, 0.17), (2.16, 0, 0.95, 0.13), (2.5, 0, 0.85, 0.1)),  # trunk
    ((0.55, 0.38, 1.35, 0.33), (0.62, 0.42, 0.7, 0.23), (0.62, 0.42, 0.08, 0.24)),  # front legs
    ((-0.68, 0.38, 1.35, 0.37), (-0.74, 0.42, 0.7, 0.24), (-0.84, 0.42, 0.08, 0.24)),  # hind legs
    ((-1.22, 0, 1.85, 0.08), (-1.5, 0, 1.1, 0.06)),  # tail
)
# fmt: on
_EAR_CENTER, _EAR_RADII, _EAR_TURN = (0.98, 0.74, 2.1), (0.08, 0.46, 0.6), 0.5


def example_figure() -> Cloud:
    import pyvista  # VTK is slow to import.

    x, y, z = (np.arange(low, high, _VOXEL, dtype=np.float32) for low, high in zip(_LOW, _HIGH, strict=True))
    places = np.stack(np.meshgrid(x, np.abs(y), z, indexing="ij"))
    parts = [np.min([_tapered(places, *pair) for pair in pairwise(limb)], axis=0) for limb in _LIMBS]
    distance = -_BLEND * np.logaddexp.reduce([-each / _BLEND for each in (*parts, _ear(places))])
    distance = np.maximum(distance, 0.01 - places[2])  # Flat soles.
    grid = pyvista.ImageData(dimensions=distance.shape, spacing=(_VOXEL,) * 3, origin=_LOW)
    surface = grid.contour([0], distance.ravel(order="F"), method="flying_edges")
    cloud = sample_mesh(np.asarray(surface.points), surface.regular_faces)
    return Cloud(cloud.points, ("Generated: an elephant of blended limbs.", *cloud.notes), mesh=cloud.mesh)


def _tapered(places: Floats, start: tuple[float, ...], end: tuple[float, ...]) -> Floats:
    """Return about the signed distance of `places` `(3, ...)` from a limb between two spheres."""
    first, step = np.array(start, np.float32), np.subtract(end, start, dtype=np.float32)
    offsets = places.T - first[:3]
    along = (offsets @ step[:3] / (step[:3] @ step[:3])).clip(0, 1)
    return np.asarray(
        np.linalg.norm(offsets - along[..., None] * step[:3], axis=-1) - first[3] - along * step[3]
    ).T


def _ear(places: Floats) -> Floats:
    """Return about the signed distance of `places` `(3, ...)` from a flat disc with a rounded rim."""
    x, y, z = (places.T - np.array(_EAR_CENTER, np.float32)).T
    cos, sin = np.cos(_EAR_TURN), np.sin(_EAR_TURN)
    thickness, width, height = _EAR_RADII
    rim = (np.hypot((y * cos - x * sin) / width, z / height) - 1).clip(0) * width
    return np.asarray(np.hypot(x * cos + y * sin, rim) - thickness)

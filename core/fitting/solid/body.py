"""The solid object that a mesh or a cloud bounds, or the reason why it bounds none."""

import hashlib
from dataclasses import dataclass

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.fitting.solid.grid import DistanceGrid, distance_grid
from spheroid.core.fitting.solid.neighbourhoods import distinct
from spheroid.core.fitting.solid.surface import Surface, surface_of_mesh, surface_of_points
from spheroid.core.records.arrays import Floats
from spheroid.core.records.meshes import Mesh

_MIN_POINTS = 100
_SIZE_LIMITS = (1e-25, 1e25)
MARKER = np.float64(1e35)
"""Some scanners mark a missing point with coordinates beyond this."""
_MAX_DOUBTFUL, _MAX_OPEN, _MAX_LOOSE = 0.35, 0.2, 0.35
"""Limits on the grid's shares, beyond which an input is refused."""
_SURE_DOUBTFUL = 0.22
_NOTED_SHARE = 0.05
_MIN_VOXELS = 1.5
_MIN_SPACINGS, _SURE_SPACINGS = 1.5, 3.5
"""The object's mean thickness, in point spacings, below which it is refused, and below which it is unsure."""
_VOLUME_ROUGHNESS = 0.45
"""Points that fill a volume have a roughness above this."""

_latest: dict[bytes, "Body"] = {}


@dataclass(frozen=True, eq=False)
class Body:
    """An object in scaled coordinates: the input's, less `origin` and over `scale`."""

    origin: Floats
    scale: float
    points: Floats
    """The input's points, or the mesh's vertices."""
    mesh: Mesh | None
    surface: Surface
    grid: DistanceGrid

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and highest corner of the bounding box, which leaves out stray points."""
        return (
            np.maximum(self.surface.points.min(axis=0), self.points.min(axis=0)),
            np.minimum(self.surface.points.max(axis=0), self.points.max(axis=0)),
        )

    @property
    def doubts(self) -> list[str]:
        """The reasons not to trust the estimate of the object's inside."""
        if self.surface.roughness > _VOLUME_ROUGHNESS:
            return ["The points are so noisy that the object's surface, and so the IoU, is uncertain."]
        if self.surface.thickness < _SURE_SPACINGS * self.surface.spacing:
            return ["The points are so sparse that the object's surface, and so the IoU, is uncertain."]
        if self.grid.doubtful_share > _SURE_DOUBTFUL:
            return ["The surface is so open that the object's inside, and so the IoU, is uncertain."]
        return []

    @property
    def notes(self) -> list[str]:
        """What was assumed in making a solid of the input."""
        shares = {
            "Holes make up {:.0%} of the surface. They were closed smoothly.": self.grid.open_share,
            "About {:.0%} of the surface is too thin or stray to have a volume.": self.grid.loose_share,
            "About {:.0%} of the surface lies inside, and is taken as filled.": self.grid.buried_share,
        }
        return [text.format(share) for text, share in shares.items() if share > _NOTED_SHARE]


def body_of(points: Floats, mesh: Mesh | None) -> Body:
    """Return the object that `mesh` bounds, or without one the `points` `(N, 3)`.

    Raises InputError if they bound none. The latest is cached, since a change of count needs it again.
    """
    digest = hashlib.sha256()
    for array in mesh or (points,):
        digest.update(np.ascontiguousarray(array).data)
    key = digest.digest()
    if (body := _latest.get(key)) is None:
        body = _checked(_estimate(points, mesh))
        _latest.clear()
        _latest[key] = body
    return body


def _estimate(points: Floats, mesh: Mesh | None) -> Body:
    rng = np.random.default_rng(0)
    if mesh:
        whole = np.abs(mesh.vertices).max(axis=1)[mesh.triangles].max(axis=1) < MARKER
        is_used = np.bincount(mesh.triangles[whole].ravel(), minlength=len(mesh.vertices)) > 0
        points, triangles = mesh.vertices[is_used], (np.cumsum(is_used) - 1)[mesh.triangles[whole]]
    else:
        points = points[np.abs(points).max(axis=1) < MARKER]
    some = distinct(points[:: len(points) // 100_000 + 1].astype(np.float64))
    if len(some) < (4 if mesh else _MIN_POINTS):
        raise _refusal(f"There are too few distinct, usable points to bound an object: {len(some)}")
    origin = np.median(some, axis=0)
    scale = float(np.quantile(np.abs(some - origin).max(axis=1), 0.9))
    if not _SIZE_LIMITS[0] < scale < _SIZE_LIMITS[1]:
        raise InputError(f"An object about {2 * scale:.3g} across is beyond computing with. Use other units.")
    points = (points - origin) / scale
    if mesh:
        mesh = Mesh(points, triangles)
        if not mesh.area() > 0:
            raise _refusal("The mesh has no area")
    surface = surface_of_mesh(mesh, rng) if mesh else surface_of_points(points, rng)
    return Body(origin, scale, points, mesh, surface, distance_grid(surface))


def _checked(body: Body) -> Body:
    """Return `body`, or raise an InputError that says why its inside is not known."""
    grid, surface = body.grid, body.surface
    if surface.roughness > _VOLUME_ROUGHNESS and surface.thickness < _SURE_SPACINGS * surface.spacing:
        raise _refusal("The points fill a volume, or are mostly noise and clutter")
    if body.mesh and surface.thickness < _MIN_VOXELS * grid.voxel:
        raise _refusal("The mesh is flat, or too thin for its size")
    if grid.doubtful_share > _MAX_DOUBTFUL or grid.open_share > _MAX_OPEN:
        raise _refusal(
            "The mesh is too open to have an inside"
            if body.mesh
            else "The points do not go all round one object, or are too sparse for its thin parts"
        )
    if grid.loose_share > _MAX_LOOSE:
        raise _refusal("Most of the surface is too thin to have an inside")
    if surface.thickness < _MIN_SPACINGS * surface.spacing:
        raise _refusal("The points are too sparse for an object this thin")
    return body


def _refusal(cause: str) -> InputError:
    return InputError(
        f"{cause}. The solid method needs a closed object; use the surface method to fit shapes to a surface."
    )

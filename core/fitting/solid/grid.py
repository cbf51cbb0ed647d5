"""An object's signed distance on a voxel grid, from the winding number of its surface."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from spheroid.core.fitting.solid.surface import Surface
from spheroid.core.records.arrays import Floats, Integers

_VOXELS = (500_000, 4_000_000)
_VOXELS_ACROSS = 4
"""How many voxels the object's mean thickness should span, within the limits of `_VOXELS`."""
_STRETCH, _PADDING = 1.1, 8
"""The grid's side is the object's times the first, plus the second in voxels."""
_BLUR = 0.4
"""The least standard deviation, in voxels, of the Gaussian that smooths the samples."""


@dataclass(frozen=True, eq=False)
class DistanceGrid:
    """Signed distances from an object, negative inside, in a frame whose origin is the grid's middle."""

    distance: Floats
    origin: Floats
    axes: Floats
    """The grid's axes as rows, in the surface's coordinates."""
    voxel: float
    open_share: float
    """The share of the solid's boundary that spans holes in the surface."""
    loose_share: float
    """The share of the surface that bounds no volume."""
    buried_share: float
    """The share of the surface that lies inside the solid."""
    doubtful_share: float
    """The volume that is neither clearly inside nor clearly outside, over the solid's."""

    @property
    def volume(self) -> float:
        return float(np.clip(0.5 - self.distance / self.voxel, 0, 1).sum(dtype=float)) * self.voxel**3

    @property
    def half_sides(self) -> Floats:
        """The coordinates of the last voxel's centre."""
        return np.asarray((np.array(self.distance.shape) - 1) / 2 * self.voxel)

    def to_local(self, points: Floats) -> Floats:
        """Return `points` `(N, 3)` in the grid's frame."""
        return (points - self.origin) @ self.axes.T

    def centers(self, indices: Integers) -> Floats:
        """Return the centres `(N, 3)`, in the grid's frame, of the voxels at these flat `indices`."""
        return np.column_stack(np.unravel_index(indices, self.distance.shape)) * self.voxel - self.half_sides

    def at(self, local: Floats) -> Floats:
        """Return the distances `(N,)` at points `(N, 3)` of the grid's frame; beyond it, its border's."""
        cells = (local + self.half_sides) / self.voxel
        return np.asarray(ndimage.map_coordinates(self.distance, cells.T, order=1, mode="nearest"))


def distance_grid(surface: Surface) -> DistanceGrid:
    """Return the grid of the solid that `surface` bounds, with holes closed smoothly.

    The inside is where the generalised winding number (Jacobson et al., 2013) is above its value on the
    surface, as in Poisson surface reconstruction.
    """
    centred = surface.points - surface.points.mean(axis=0)
    frames = np.eye(3), np.linalg.eigh(centred.T @ centred)[1].T
    axes = min(frames, key=lambda each: float(np.ptp(each @ centred.T, axis=1).prod()))
    local = axes @ surface.points.T
    middle, extent = (local.max(axis=1) + local.min(axis=1)) / 2, np.ptp(local, axis=1) * _STRETCH

    sizes = extent.max() * np.geomspace(1e-4, 0.1, 400)
    counts = (extent / sizes[:, None] + _PADDING).prod(axis=1)
    coarsest, finest = (sizes[np.argmax(counts < limit)] for limit in _VOXELS)
    voxel = float(np.clip(max(surface.thickness / _VOXELS_ACROSS, surface.spacing / 2), finest, coarsest))
    shape = tuple(fft.next_fast_len(int(each) + _PADDING, real=True) for each in extent / voxel)
    cells = (local - middle[:, None]) / voxel + (np.array(shape)[:, None] - 1) / 2

    blur = max(_BLUR, 0.4 * surface.spacing / voxel)
    winding = _winding_numbers(cells, axes @ surface.area_vectors.T / voxel**2, shape, blur)
    winding = np.abs(winding - np.median(winding[0]))
    level = winding - np.median(ndimage.map_coordinates(winding, cells[:, ::16], order=1))
    distance = _signed_distances(level)

    sampled, reach = tuple(np.rint(cells).astype(np.intp)), 1 + round(surface.spacing / voxel / 2)
    is_near = np.zeros(shape, bool)
    is_near[sampled] = True
    is_near = ndimage.maximum_filter(is_near, 2 * reach + 1)
    return DistanceGrid(
        distance * np.float32(voxel),
        middle @ axes,
        axes,
        voxel,
        open_share=1 - float(is_near[np.abs(distance) <= 1].mean()),
        loose_share=float((distance[sampled] > 1 + 2 * reach).mean()),
        buried_share=float((distance[sampled] < -1 - 2 * reach).mean()),
        doubtful_share=int(np.count_nonzero((np.abs(level) < 0.2) & ~is_near))
        / max(int(np.count_nonzero(level > 0)), 1),
    )


def _winding_numbers(cells: Floats, area_vectors: Floats, shape: tuple[int, ...], blur: float) -> Floats:
    """Return each voxel's winding number, up to a constant, from samples `(3, S)` in voxel units.

    Its Laplacian is minus the divergence of the area vectors, which is solved by FFT on a staggered grid.
    """
    divergence = np.zeros(shape, np.float32)
    nearest = np.rint(cells).astype(np.intp)
    for axis in range(3):
        faces = nearest.copy()
        faces[axis] -= 1
        below, upper_share = np.ravel_multi_index(tuple(faces), shape), cells[axis] - nearest[axis] + 0.5
        flux = (
            np.bincount(
                np.r_[below, np.ravel_multi_index(tuple(nearest), shape)],
                np.r_[area_vectors[axis] * (1 - upper_share), area_vectors[axis] * upper_share],
                divergence.size,
            )
            .reshape(shape)
            .astype(np.float32)
        )
        divergence += flux - np.roll(flux, 1, axis)
    x, y, z = np.ix_(fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2]))
    laplacian = (6 - 2 * (np.cos(2 * np.pi * x) + np.cos(2 * np.pi * y) + np.cos(2 * np.pi * z))).astype("f")
    laplacian[0, 0, 0] = 1
    return np.asarray(
        fft.irfftn(fft.rfftn(divergence) * np.exp(-(blur**2) / 2 * laplacian) / laplacian, shape)
    )


def _signed_distances(level: Floats) -> Floats:
    """Return each voxel's distance in voxels from the zero set of `level`, negative where it is above."""
    inside = level > 0
    boundary = np.zeros(level.shape, bool)
    for axis in range(3):
        differs = inside != np.roll(inside, 1, axis)
        boundary |= differs | np.roll(differs, -1, axis)
    distance = ndimage.distance_transform_edt(~boundary).astype(np.float32) + 0.5
    slope = np.sqrt(sum(np.gradient(level, axis=axis)[boundary] ** 2 for axis in range(3)))
    distance[boundary] = np.minimum(np.abs(level[boundary]) / (slope + 1e-9), 1)
    return np.asarray(np.where(inside, -distance, distance))

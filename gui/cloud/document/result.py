"""Fitted shapes as the window holds them, with values for the drawn points alone."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.meshes import Mesh, join_meshes, shape_meshes
from spheroid.gui.cloud.document.region import Mask
from spheroid.gui.cloud.document.sample import PointSample

_SCENE_VERTICES = 60_000


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The covered parts of a scene's shapes, as one mesh in file coordinates."""

    mesh: Mesh
    owners: Integers
    """The index of each vertex's shape."""
    normals: Floats
    """Each vertex's outward unit normal `(V, 3)`."""
    outline: Integers
    """The vertices `(E, 2)` of each edge on the boundary."""
    middles: Floats
    """The mean vertex `(shapes, 3)` of each shape."""
    centres: Floats
    """The middle `(shapes, 3)` of each whole shape."""

    @classmethod
    def of(cls, scene: Segmentation, progress: Progress) -> Self:
        meshes = shape_meshes(scene, _SCENE_VERTICES, progress)
        mesh, owners = join_meshes(meshes)
        scaled = Mesh(mesh.vertices / np.ptp(mesh.vertices, axis=0).max(), mesh.triangles)
        corners = mesh.triangles.ravel()
        normals = np.column_stack([np.bincount(corners, each.repeat(3)) for each in scaled.area_vectors().T])
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
        middles = np.array([each.vertices.mean(axis=0) for each in meshes])
        u, v = (each.reshape(-1, 1) for each in np.mgrid[0.125:1:0.25, 0.125:1:0.25])
        centres = np.array([fit.shape.surface(u, v).mean(axis=0) for fit in scene])
        return cls(mesh, owners, normals.astype(np.float32), mesh.boundary()[:, :2], middles, centres)


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(Segmentation):
    """Fits with per-point values for the drawn sample, or a leading part of it.

    The fits' own per-point arrays are empty, and patches are left out.
    """

    nearest: Integers = field(repr=False)
    """The index of the point's shape, or for an outlier the nearest; -1 for a point that was left out."""
    fitted: int
    """How many points of the whole cloud took part."""
    sample: PointSample | None = None
    """The points that the values are for, where they are not the document's first sample."""
    surfaces: Surfaces | None = field(default=None, repr=False)
    """None for a single fit, which is drawn whole."""
    cancelled: bool = False
    """Whether these are only the shapes that a search had found when it was cancelled."""

    @classmethod
    def of(
        cls,
        whole: Segmentation,
        rows: Integers,
        sample: PointSample | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Return `whole` reduced to the drawn points.

        `rows` has each one's index in it, or -1 if left out.
        """
        is_fitted = rows >= 0
        labels = np.where(is_fitted, whole.labels[rows], -1)
        nearest = np.where(is_fitted & bool(whole), labels.clip(0), -1)
        if len(whole) > 1 and whole.scene_points is not None and (labels >= 0).any():
            from scipy.spatial import KDTree

            inliers, outliers = labels >= 0, is_fitted & (labels < 0)
            # A tree of repeated points takes quadratic time.
            distinct, first = np.unique(whole.scene_points[rows[inliers]], axis=0, return_index=True)
            neighbours = KDTree(distinct).query(whole.scene_points[rows[outliers]], eps=1)[1]
            nearest[outliers] = labels[inliers][first].take(neighbours, mode="clip")
        return cls(
            fits=tuple(fit.without_row_values() for fit in whole),
            labels=labels,
            dropped=0,
            probability=np.where(is_fitted, whole.probability[rows], 0).astype(np.float32),
            distance=np.where(is_fitted, whole.distance[rows], np.nan).astype(np.float32),
            nearest=nearest,
            fitted=len(whole.labels) - whole.dropped,
            sample=sample,
            surfaces=Surfaces.of(whole, progress) if whole and whole.scene_points is not None else None,
        )


def indices_among(kept: Mask) -> Integers:
    """Return each row's index among the rows that are `kept`, or -1 for the others."""
    return np.where(kept, np.cumsum(kept) - 1, -1)

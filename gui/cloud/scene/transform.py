"""The transform from a cloud's coordinates to the scene's, and the cloud's default view."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.clipping import Clipping
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.document.region import Mask
from spheroid.gui.model.camera import Camera

_Y_UP_FORMATS = (".obj", ".off", ".ply")
_FRAMING_POINTS = 20_000
# Rows are the scene's x, y and z in the file's axes. Each is a rotation, so nothing is mirrored.
_UPRIGHT = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "x": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((0, 0, -1), (1, 0, 0), (0, -1, 0)),
    "-x": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}


@dataclass(frozen=True, eq=False)
class SceneTransform:
    """The similarity that centres a cloud, scales it to radius 1 and turns its up axis to z.

    It is applied in float64, since OpenGL's float32 cannot hold survey coordinates.
    """

    origin: Floats
    radius: float
    rotation: Floats
    is_depth_image: bool
    """Whether the points come from a depth camera, which is on the scene's +x side."""

    @classmethod
    def of(cls, document: FittedDocument[Any]) -> Self:
        """Return the transform for the document's points and its chosen or guessed up axis."""
        points = document.first_sample.points[:_FRAMING_POINTS]
        origin = np.median(points, axis=0)
        radius = float(np.quantile(np.linalg.norm(points - origin, axis=1), 0.9)) or 1.0
        # Depth cameras look along z with y down, or along -z with y up.
        depth = points[:, 2] * np.sign(origin[2])
        in_frustum = (np.abs(points[:, :2]).max(axis=1) < depth).all() and abs(origin[2]) < 20 * radius
        if in_frustum:
            usual = "-y" if origin[2] > 0 else "y"
        else:
            is_survey = np.abs(origin[:2]).max() > 100 * radius
            usual = "y" if document.source.path.suffix.lower() in _Y_UP_FORMATS and not is_survey else "z"
            # An object that was scanned on a turntable, or modelled on a floor, has its base at zero.
            low, high = points[:, 1:].min(axis=0), points[:, 1:].max(axis=0)
            stands_on_y, stands_on_z = np.abs(low) < 0.05 * (high - low)
            usual = "z" if stands_on_z and not stands_on_y else usual
        up = usual if document.state.display.up == "auto" else document.state.display.up
        return cls(origin, radius, np.array(_UPRIGHT[up], dtype=float), bool(in_frustum) and up == usual)

    def apply(self, points: Floats) -> Floats:
        """Return `points` `(..., 3)` in scene coordinates."""
        return self.turn(points - self.origin) / self.radius

    def turn(self, vectors: Floats) -> Floats:
        """Return `vectors` `(..., 3)` along the scene's axes."""
        # Not a matrix product, whose threads would wait for the cores that the worker is using.
        order = np.abs(self.rotation).argmax(axis=1)
        turned: Floats = vectors[..., order] * self.rotation.sum(axis=1).astype(vectors.dtype)
        return turned

    def restore(self, points: Floats) -> Floats:
        """Return scene `points` `(..., 3)` in the file's coordinates."""
        restored: Floats = self.origin + self.radius * points @ self.rotation
        return restored

    def planes(self, clipping: Clipping) -> Floats:
        """Return the coefficients `(P, 4)` of the clipping planes in the scene, positive where they hide."""
        points, normals = clipping.planes()
        normals = self.turn(normals)
        return np.column_stack([normals, -(self.apply(points) * normals).sum(axis=1)]).clip(-1e9, 1e9)

    def default_view(self, document: FittedDocument[Any]) -> tuple[Camera, Floats]:
        """Return the default camera's angles, and the scene points `(N, 3)` that it should frame."""
        points = self.apply(document.sample.points[:_FRAMING_POINTS])
        flatness = np.linalg.norm(document.sample.normals[:_FRAMING_POINTS], axis=1)
        result = document.result
        if not result or (result.labels[:_FRAMING_POINTS] < 0).all():
            targets = points[np.linalg.norm(points, axis=1) < 2.5]
            return self._view_angles(targets, np.zeros(3)), targets
        labels = result.labels[:_FRAMING_POINTS]
        inliers = points[labels >= 0]
        middle = inliers.mean(axis=0)
        reach = np.quantile(np.linalg.norm(inliers - middle, axis=1), 0.99)
        if result.surfaces:
            vertices = result.surfaces.mesh.vertices
            shapes = self.apply(vertices[:: len(vertices) // _FRAMING_POINTS + 1])
            centres = self.apply(result.surfaces.centres)
        else:
            surfaces = [self.apply(fit.shape.mesh(16)[0]) for fit in result]
            shapes, centres = np.concatenate(surfaces), np.array([each.mean(axis=0) for each in surfaces])
        # The rest of a scanned object belongs in the picture; of loose clutter, a margin is enough.
        away = np.linalg.norm(points - middle, axis=1)
        solid = (flatness > 0.9) & (away < 3 * reach)
        is_object = solid[labels < 0].sum() > 0.2 * (labels < 0).sum()
        around = points[
            (solid if is_object else away < 1.1 * reach) & (result.nearest[:_FRAMING_POINTS] >= 0)
        ]
        shapes = middle + 1.08 * (shapes[np.linalg.norm(shapes - middle, axis=1) < 4 * reach] - middle)
        # A scan covers the side of each shape that faced the scanner.
        scanned_side = (inliers - centres[labels[labels >= 0]]).mean(axis=0) / (reach or 1)
        targets = np.concatenate([inliers, around])
        return self._view_angles(targets, scanned_side), np.concatenate([targets, shapes])

    def _view_angles(self, targets: Floats, scanned_side: Floats) -> Camera:
        """Return a camera that sees `targets` broadside, from their `scanned_side` if they have one."""
        if self.is_depth_image:
            return Camera(12, 10)
        centred = targets - targets.mean(axis=0)
        scatter = centred.T @ centred
        spreads, directions = np.linalg.eigh(scatter[:2, :2])
        broadside = np.append(directions[:, 0], 0)
        is_one_sided = abs(broadside @ scanned_side) > 0.05
        if broadside @ (scanned_side if is_one_sided else np.array([1.0, -0.5, 0])) < 0:
            broadside = -broadside
        is_low = scatter[2, 2] < 0.15 * spreads[0]
        return Camera.facing(broadside).orbited(8 if is_one_sided else 20, 40 if is_low else 16)


def is_unclipped(points: Floats, planes: Floats) -> Mask:
    """Return a mask of the scene `points` `(..., 3)` that none of the `planes` `(P, 4)` hides."""
    inside = np.ones(points.shape[:-1], dtype=bool)
    for plane in planes.astype(points.dtype):
        inside &= np.einsum("...j,j->...", points, plane[:3]) <= -plane[3]
    return inside

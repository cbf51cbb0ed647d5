"""Standing a cloud upright at the origin, and finding its best side."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.model.camera import Camera

_Y_UP_FORMATS = (".obj", ".off", ".ply")
_ENOUGH_POINTS = 20_000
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
class Stage:
    """From a file's coordinates to the scene's, in float64: the float32 of OpenGL cannot hold a survey's."""

    origin: Floats
    radius: float
    rotation: Floats
    seen_from_front: bool
    """The points are a depth camera's, and it stood on the scene's +x side."""

    @classmethod
    def of(cls, document: FittedDocument[Any]) -> Self:
        points = document.first_sample.points[:_ENOUGH_POINTS]
        origin = np.median(points, axis=0)
        radius = float(np.quantile(np.linalg.norm(points - origin, axis=1), 0.9)) or 1.0
        # Depth cameras look along z with y down, or along -z with y up.
        depth = points[:, 2] * np.sign(origin[2])
        in_sight = (np.abs(points[:, :2]).max(axis=1) < depth).all() and abs(origin[2]) < 20 * radius
        if in_sight:
            usual = "-y" if origin[2] > 0 else "y"
        else:
            is_survey = np.abs(origin[:2]).max() > 100 * radius
            usual = "y" if document.source.path.suffix.lower() in _Y_UP_FORMATS and not is_survey else "z"
        up = usual if document.state.display.up == "auto" else document.state.display.up
        return cls(origin, radius, np.array(_UPRIGHT[up], dtype=float), bool(in_sight) and up == usual)

    def place(self, points: Floats) -> Floats:
        # Not a matrix product, whose threads would wait for the cores that the worker is using.
        order = np.abs(self.rotation).argmax(axis=1)
        placed: Floats = (points - self.origin)[..., order] * (self.rotation.sum(axis=1) / self.radius)
        return placed

    def best_side(self, document: FittedDocument[Any]) -> tuple[Camera, Floats]:
        """The angles to look from, and the points that the picture should hold."""
        points = self.place(document.sample.points[:_ENOUGH_POINTS])
        flatness = np.linalg.norm(document.sample.normals[:_ENOUGH_POINTS], axis=1)
        result = document.result
        if not result or (result.labels[:_ENOUGH_POINTS] < 0).all():
            subject = points[np.linalg.norm(points, axis=1) < 2.5]
            return self._angles(subject, np.zeros(3)), subject
        labels = result.labels[:_ENOUGH_POINTS]
        inliers = points[labels >= 0]
        middle = inliers.mean(axis=0)
        reach = np.quantile(np.linalg.norm(inliers - middle, axis=1), 0.99)
        surfaces = [self.place(fit.shape.mesh(16)[0]) for fit in result]
        # The rest of a scanned object belongs in the picture; of loose clutter, a margin is enough.
        away = np.linalg.norm(points - middle, axis=1)
        solid = (flatness > 0.9) & (away < 3 * reach)
        is_object = solid[labels < 0].sum() > 0.2 * (labels < 0).sum()
        around = points[(solid if is_object else away < 1.1 * reach) & (result.nearest[:_ENOUGH_POINTS] >= 0)]
        shapes = np.concatenate(surfaces)
        shapes = middle + 1.08 * (shapes[np.linalg.norm(shapes - middle, axis=1) < 4 * reach] - middle)
        # A scan covers the side of each shape that faced the scanner.
        centres = np.array([surface.mean(axis=0) for surface in surfaces])
        scanned_side = (inliers - centres[labels[labels >= 0]]).mean(axis=0) / (reach or 1)
        subject = np.concatenate([inliers, around])
        return self._angles(subject, scanned_side), np.concatenate([subject, shapes])

    def _angles(self, subject: Floats, scanned_side: Floats) -> Camera:
        if self.seen_from_front:
            return Camera(12, 10)
        centred = subject - subject.mean(axis=0)
        scatter = centred.T @ centred
        spreads, directions = np.linalg.eigh(scatter[:2, :2])
        broadside = np.append(directions[:, 0], 0)
        is_one_sided = abs(broadside @ scanned_side) > 0.05
        if broadside @ (scanned_side if is_one_sided else np.array([1.0, -0.5, 0])) < 0:
            broadside = -broadside
        is_low = scatter[2, 2] < 0.15 * spreads[0]
        return Camera.facing(broadside).orbited(8 if is_one_sided else 20, 40 if is_low else 16)

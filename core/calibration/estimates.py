"""Fitting one model to a log, with the figures that it is judged by."""

from dataclasses import dataclass, replace

import numpy as np

from spheroid.core.calibration import directions, geometry
from spheroid.core.calibration.disturbances import disturbed_stretch
from spheroid.core.calibration.surfaces import Job, Surface, find_surface
from spheroid.core.calibration.thinning import View, lengths
from spheroid.core.fitting.poses import unscaled
from spheroid.core.fitting.shapes.base import Primitive
from spheroid.core.fitting.shapes.ellipsoid import EllipsoidModel
from spheroid.core.fitting.shapes.plane import PlaneModel
from spheroid.core.fitting.shapes.sphere import SphereModel
from spheroid.core.fitting.uncertainty import variations
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Coverage, Model

_PRIMITIVES: dict[Model, Primitive] = {
    "full": EllipsoidModel(),
    "diagonal": EllipsoidModel(aligned=True),
    "offset": SphereModel(),
    "planar": EllipsoidModel(dimensions=2),
}
_MOST_STRETCHES = 3
_LEAST_CALM = 0.5
_LEAST_ON_RING = 0.6
_THICKEST_SHELL = 0.3
"""Sigma over the shortest semi-axis. A thicker shell is a heap, and not worth refining."""
_THICKEST_RING = 0.17
"""Sigma across the plane over the ring's radius: a boat that rolls by about 15 degrees each way."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """One model's answer. Its figures are weighted by direction, and its lengths relative to the radius."""

    model: Model
    surface: Surface
    center: Floats
    matrix: Floats
    """Symmetric, with determinant 1."""
    radius: float
    center_moves: Floats
    """`(P, D)`: independent errors of one sigma each, in the log's units."""
    matrix_moves: Floats
    """`(P, D, D)`: the matrix's part in the same errors."""
    leak: Floats
    """`(D,)`: see `geometry.offset_leak`."""
    share: float
    """Of inliers, lone spikes aside: unlike a run of outliers, they say nothing against the rest."""
    distinct: int
    """How many different samples are inliers."""
    spread: float
    breadth: float
    """See `geometry.breadth`."""
    cells: Coverage
    disturbed: tuple[range, ...] = ()
    """Runs of samples that were left out whole."""
    still: np.ndarray | None = None
    """Where only the samples of a sensor at rest were used, which they are."""
    plane: Surface | None = None
    """Where three columns were reduced to two. All the above are then in its first two axes."""

    @property
    def parameters(self) -> int:
        return self.surface.refined.em.primitive.parameters

    @property
    def looseness(self) -> float:
        """The largest standard error of the offset, along any line, or of an entry of the matrix."""
        of_center = np.linalg.norm(self.center_moves, 2) / self.radius
        return float(max(of_center, np.linalg.norm(self.matrix_moves, axis=0).max()))

    @property
    def levels(self) -> int:
        """The most different values that the inliers take on any one of the log's axes."""
        return max(len(np.unique(values)) for values in (self.plane or self.surface).inliers.T)

    @property
    def turns(self) -> float:
        """How many times a planar log goes round."""
        return float(np.ptp(np.unwrap(np.arctan2(*(self.surface.inliers - self.center).T))) / (2 * np.pi))

    def share_of(self, samples: Floats) -> float:
        """The share of these that lie on the surface, with no weights. A few thousand stand for all."""
        some = samples[:: len(samples) // 2000 + 1]
        return float(self.surface.probability(_flattened(some, self.plane) if self.plane else some).mean())

    def probability(self, samples: Floats) -> Floats:
        """That each of the log's samples is an inlier."""
        if self.plane is None:
            chances = self.surface.probability(samples)
        else:
            chances = self.surface.probability(_flattened(samples, self.plane)) * self.plane.probability(
                samples
            )
        for stretch in self.disturbed:
            chances[stretch.start : stretch.stop] = 0
        return chances if self.still is None else chances * self.still


def estimate(model: Model, samples: Floats, view: View, job: Job) -> Estimate | None:
    """The `view` serves until there is a centre to take directions from. None if the model does not apply."""
    if model == "planar" and samples.shape[1] == 3:
        return _in_plane(samples, view, job)
    surface = find_surface(_PRIMITIVES[model], samples, view, job)
    if not surface.sigma < _THICKEST_SHELL * surface.pose[2].min():
        return None
    weights = _by_direction(surface, samples)
    surface = surface.refitted(samples, weights)
    # A stretch is weighed half by the directions that it holds, and half by the time that it takes.
    weights += weights.mean()
    calm = np.ones(len(samples), dtype=bool)
    for _ in range(_MOST_STRETCHES):
        if not (stretch := _worst_stretch(surface, len(samples))):
            break
        left = calm.copy()
        left[stretch.start : stretch.stop] = False
        if np.average(left, weights=weights) < _LEAST_CALM:
            break
        calm = left
        surface = surface.refitted(samples, _by_direction(surface, samples, calm))
    found = _measured(model, surface)
    share = found.share * float(np.average(calm, weights=weights))
    return replace(found, share=share, disturbed=_runs(~calm))


def _by_direction(surface: Surface, samples: Floats, calm: np.ndarray | slice = slice(None)) -> Floats:
    center, matrix, radius = _correction(*surface.pose)
    vectors = (samples[calm] - center) @ matrix
    on_surface = abs(lengths(vectors) - radius) < 3 * surface.sigma
    weights = np.zeros(len(samples))
    weights[calm] = directions.direction_weights(directions.cells_of(vectors), on_surface)
    return weights


def _worst_stretch(surface: Surface, total: int) -> range | None:
    center, matrix, radius = _correction(*surface.pose)
    refined, cloud = surface.refined, surface.cloud
    assert cloud.weights is not None
    vectors, parameters = (cloud.points - center) @ matrix / radius, refined.em.primitive.parameters
    shares = disturbed_stretch(
        vectors, cloud.weights, refined.probability, surface.sigma / radius, parameters
    )
    edges = np.r_[0, surface.rows[1:], total]
    return shares and range(*(edges[round(share * len(surface.rows))] for share in shares))


def _in_runs(missed: Floats, weights: Floats) -> float:
    """The weight of the outliers whose neighbours in the log are outliers too."""
    return float((weights * missed) @ (np.roll(missed, 1) + np.roll(missed, -1)) / 2)


def _runs(flags: np.ndarray) -> tuple[range, ...]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return tuple(map(range, edges[::2], edges[1::2]))


def _in_plane(samples: Floats, view: View, job: Job) -> Estimate | None:
    plane = find_surface(PlaneModel(), samples, view, job)
    flat, on_plane = _flattened(samples, plane), plane.probability(samples) >= 0.5
    weights, rows = view.weights, np.flatnonzero(on_plane)
    if np.average(on_plane, weights=weights) < 0.3 or plane.sigma > _THICKEST_RING * np.median(
        lengths(flat[rows])
    ):
        return None
    ring = estimate("planar", flat[rows], view.of(rows), job)
    # Steel that passes a still sensor draws a loop as well, but the sensor's rest need not lie on it.
    if ring is None or ring.share_of(flat[rows]) < _LEAST_ON_RING:
        return None
    # A ring crowds into so few boxes that thinning leaves it less weight than it has by heading.
    held = max(_by_direction(ring.surface, flat[rows]).sum(), weights[rows].sum())
    share = ring.share * held / (held + _in_runs(1.0 - on_plane, weights))
    disturbed = tuple(range(rows[each.start], rows[each.stop - 1] + 1) for each in ring.disturbed)
    return replace(ring, plane=plane, share=share, disturbed=disturbed)


def _flattened(samples: Floats, plane: Surface) -> Floats:
    origin, axes, _ = plane.pose
    return (samples - origin) @ axes[:2].T


def _correction(origin: Floats, axes: Floats, size: Floats) -> tuple[Floats, Floats, float]:
    """The centre, the symmetric matrix of determinant 1 that makes the surface a sphere, and its radius."""
    radius = float(np.exp(np.log(size).mean()))
    if len(size) == 1:
        return origin, np.eye(len(origin)), radius
    matrix = (axes.T * (radius / size)) @ axes
    return origin, (matrix + matrix.T) / 2, radius


def _measured(model: Model, surface: Surface) -> Estimate:
    refined, cloud = surface.refined, surface.cloud
    primitive, probability, weights = refined.em.primitive, refined.probability, cloud.weights
    assert weights is not None
    center, matrix, radius = _correction(*surface.pose)
    vectors = (cloud.points - center) @ matrix
    length, cells = lengths(vectors).clip(1e-12 * radius), directions.cells_of(vectors)
    kept = weights * probability + 1e-300
    support, unit = kept * directions.purity(cells, probability) ** 2 + 1e-300, vectors / length[:, None]

    varied = variations(refined)
    moved = [
        _correction(*pose) for pose in zip(*unscaled(primitive, varied.mixture.pose, cloud), strict=True)
    ]
    # Unequal weights make the samples worth fewer than their number.
    stretch = varied.stretch * np.sqrt(np.average(weights, weights=kept))
    return Estimate(
        model,
        surface,
        center,
        matrix,
        radius,
        center_moves=(np.array([one[0] for one in moved]) - center) * stretch[:, None],
        matrix_moves=(np.array([one[1] for one in moved]) - matrix) * stretch[:, None, None],
        leak=geometry.offset_leak(unit, support, primitive.parameters),
        share=float(kept.sum() / (kept.sum() + _in_runs(1 - probability, weights))),
        distinct=len(np.unique(surface.inliers, axis=0)),
        spread=float(np.sqrt(np.average((length / radius - 1) ** 2, weights=kept))),
        breadth=geometry.breadth(unit, support, primitive.parameters),
        cells=directions.coverage(cells, probability, len(center)),
    )

"""The solid method: from a mesh or a cloud to the fits of a union of ellipsoids."""

from collections.abc import Sequence

import numpy as np

from spheroid.core.device import pick_device, single_threaded
from spheroid.core.fitting.options import MAX_SOLIDS, FitOptions
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.solid import search
from spheroid.core.fitting.solid.body import Body, body_of
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids
from spheroid.core.fitting.solid.enclosure import Enclosure
from spheroid.core.fitting.solid.match import measure, nearest_ellipsoids, segmentation
from spheroid.core.fitting.solid.objective import Objective
from spheroid.core.fitting.solid.overlap import Overlap
from spheroid.core.progress import Progress, sub_progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import NO_VALUES, Fit, Iteration, Segmentation, UnionMatch
from spheroid.core.records.meshes import Mesh
from spheroid.core.records.shapes import Shape

_ROUNDS = {"quick": 0.5, "auto": 2, "thorough": 10}
"""Rounds of the search for each ellipsoid, up to `_ROUNDS_COUNT` of them."""
_ROUNDS_COUNT = 20
_MAX_RESIZE = 3
"""A warm start is used if its count differs by at most this."""
_MAX_FRAMES = 48
_MIN_IOU = {False: 0.7, True: 0.4}
"""The least IoU of a reliable result, by whether it encloses the object."""


def fit_solid(
    points: Floats, mesh: Mesh | None, settings: FitOptions, starts: Sequence[Fit], progress: Progress
) -> Segmentation:
    """Return the ellipsoids whose union matches the object that `mesh`, or else `points`, bounds."""
    progress(0, "Finding the object's inside")
    body = body_of(points, mesh)
    device = pick_device(settings.device, prefer_gpu=False)
    with single_threaded():
        objective = (Enclosure if settings.enclose else Overlap)(
            body, device, np.random.default_rng(settings.seed)
        )
        best = _search(objective, body, settings, starts, sub_progress(progress, 0.1, 0.9))
        union = objective.constrained(best.union)
        frames = _frames(best.history, union)
        steps = _to_shapes(frames, body)
        ious = objective.ious(frames).cpu().numpy()
        match, exposed = measure(body, union, steps[-1], encloses=settings.enclose)
    # The steps' rough estimates share their samples, and so most of their error with the last one.
    ious = (ious.astype(float) - float(ious[-1]) + match.iou).clip(0, 1).tolist()

    progress(0.9, "Labelling the points")
    labels, distances = nearest_ellipsoids(steps[-1], points)
    total = int(np.count_nonzero(labels >= 0))
    doubts = [*body.doubts, *_mismatch(match)]
    notes = [f"Rows left out because they are not finite: {len(points) - total:,}."] * (total < len(points))
    fits = []
    for index, shape in enumerate(steps[-1]):
        own = distances[labels == index].astype(np.float64)
        sigma = max(float(np.sqrt(own @ own / max(len(own), 1))), 1e-4 * body.scale)
        share = len(own) / max(total, 1)
        fits.append(
            Fit(
                shape=shape,
                method="solid",
                sigma=sigma,
                inlier_fraction=share,
                coverage=float(exposed[index]),
                reliable=not doubts,
                warnings=(*doubts, *body.notes, *notes),
                std_errors={},
                dropped=len(points) - total,
                inlier_probability=NO_VALUES,
                distance=NO_VALUES,
                history=tuple(
                    Iteration(shapes[index], sigma, share, 0.0, total, iou=iou)
                    for shapes, iou in zip(steps, ious, strict=True)
                ),
                union=match,
            )
        )
    progress(1, "Done")
    return segmentation(points, fits, labels, distances)


def _search(
    objective: Objective, body: Body, settings: FitOptions, starts: Sequence[Fit], progress: Progress
) -> search.Candidate:
    """Return the polished union of the count in `settings`, from `starts` where they are near enough."""
    if settings.count == "all":
        best = search.count_up(objective, MAX_SOLIDS, progress)
    elif (
        starts and all(fit.union for fit in starts) and abs(len(starts) - settings.max_shapes) <= _MAX_RESIZE
    ):
        start = search.Candidate(_from_shapes([fit.shape for fit in starts], body, objective))
        best = search.resize(objective, start, settings.max_shapes, progress)
    else:
        rounds = round(_ROUNDS[settings.effort] * min(settings.max_shapes, _ROUNDS_COUNT))
        best = search.search(objective, settings.max_shapes, rounds, progress)
        order = best.union.volumes.argsort(descending=True)
        best = search.Candidate(
            best.union.take(order), history=tuple(each.take(order) for each in best.history)
        )
    return search.polish(objective, best)


def _mismatch(match: UnionMatch) -> list[str]:
    """Return a warning if the union is too unlike the object to stand for it."""
    if match.iou >= _MIN_IOU[match.encloses]:
        return []
    return [
        f"The union matches the object poorly: their IoU is {match.iou:.2f}. A higher count may do better."
    ]


def _frames(history: Sequence[Ellipsoids], final: Ellipsoids) -> Ellipsoids:
    """Return at most `_MAX_FRAMES` unions that end with `final`. An ellipsoid yet to be added is a speck."""
    specks = Ellipsoids(final.center, final.matrix * 1e-2)
    unions = [Ellipsoids.cat([each, specks.take(slice(each.size, None))]) for each in history] + [final]
    chosen = np.unique(np.linspace(0, len(unions) - 1, _MAX_FRAMES).round().astype(int))
    return Ellipsoids.stack([unions[index] for index in chosen])


def _to_shapes(unions: Ellipsoids, body: Body) -> list[list[Shape]]:
    """Return the records, in the input's units, of each ellipsoid of each of `unions`."""
    center, matrix = (each.cpu().numpy().astype(np.float64) for each in unions)
    centers = body.origin + body.scale * (body.grid.origin + center @ body.grid.axes)
    axes, semi_axes, _ = np.linalg.svd(body.scale * body.grid.axes.T @ matrix)
    record = PRIMITIVES["ellipsoid"].record
    return [
        [record(*each, NO_VALUES) for each in zip(*union, strict=True)]
        for union in zip(centers, axes.swapaxes(-1, -2), semi_axes, strict=True)
    ]


def _from_shapes(shapes: Sequence[Shape], body: Body, objective: Objective) -> Ellipsoids:
    """Return the union of ellipsoids' records, in the frame of the body's grid."""
    centers, axes, semi_axes = map(np.array, zip(*map(PRIMITIVES["ellipsoid"].pose, shapes), strict=True))
    matrix = body.grid.axes @ axes.swapaxes(1, 2) * semi_axes[:, None] / body.scale
    return Ellipsoids(
        objective.tensor(body.grid.to_local((centers - body.origin) / body.scale)), objective.tensor(matrix)
    )

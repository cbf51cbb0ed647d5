"""Refining surfaces on the points that are paired with them, each point with one surface at most."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.special import expit

from spheroid.core.device import single_threaded
from spheroid.core.errors import InputError
from spheroid.core.fitting.cloud import ScaledCloud, prepare_cloud
from spheroid.core.fitting.labelling import labelled_patches
from spheroid.core.fitting.scene.graph import NEIGHBOURS
from spheroid.core.fitting.scene.membership import Memberships
from spheroid.core.fitting.scene.refinement import RefinedScene, refine_scene
from spheroid.core.fitting.scene.report import SceneReport
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.progress import silent
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.segments import Segment

MIN_POINTS = 2 * NEIGHBOURS + 1
WIDE_BAND = 4
"""The clutter about a surface is counted out to this many times its band."""
_POINTS_PER_SURFACE, _POINTS_IN_ALL = 2000, 12_000
_FORM_TOLERANCE = 5e-3
"""A form error below this share of the points' spread is no reason for a kind with more parameters."""
_CHUNK = 1 << 15


def scaled_cloud(points: Floats) -> ScaledCloud:
    """Return `points` `(N, 3)` with their scale. Unlike `prepare_cloud`, it keeps every row in its place."""
    scaled = prepare_cloud(points[:: len(points) // 100_000 + 1], None, 3, "cpu")
    return replace(scaled, points=points, weights=None, finite=None)


def chunks(indices: Integers) -> list[Integers]:
    """Return `indices` in parts that fit a CPU's cache."""
    return np.split(indices, range(_CHUNK, len(indices), _CHUNK))


def distances(model: SurfaceModel, surface: Surfaces, cloud: ScaledCloud, rows: Integers) -> Floats:
    """Return the signed distances of the cloud's `rows` from one surface, in scaled units."""
    owner = torch.zeros_like(surface.kind)
    parts = (cloud.batch(part, torch.float64).points[None] for part in chunks(rows))
    return np.concatenate([model.distances(surface, owner, points)[0] for points in parts])


def log_prior(offsets: Floats, band: float) -> float:
    """Return the log of a surface's points per area over the clutter's per volume.

    `offsets` are the unsigned distances of the points over the surface, and its own are within `band`.
    """
    inside = np.count_nonzero(offsets < band)
    outside = np.count_nonzero(offsets < WIDE_BAND * band) - inside
    return math.log((inside + 1) * 2 * (WIDE_BAND - 1) * band / (outside + 1))


def refine(
    model: SurfaceModel,
    surfaces: Surfaces,
    cloud: ScaledCloud,
    groups: Sequence[Integers],
    priors: Sequence[float],
    most: int,
) -> RefinedScene:
    """Run the EM of each surface on up to `most` rows of its group. `priors` are as of `log_prior`."""
    rng = np.random.default_rng(0)
    samples = [rng.choice(rows, min(len(rows), most), replace=False) for rows in groups]
    owner = np.repeat(np.arange(len(groups)), [len(each) for each in samples])
    pairs = Memberships(np.arange(len(owner)), owner, np.array(priors)[owner], owner)
    return refine_scene(model, surfaces, pairs, cloud.subset(np.concatenate(samples)), rng, silent)


def responsibilities(
    model: SurfaceModel, surface: Surfaces, cloud: ScaledCloud, rows: Integers, prior: float
) -> Floats:
    """Return the probability that each of the cloud's `rows` lies on one surface, and is no clutter."""
    sigma = np.float32(surface.sigma.item())
    standardized = distances(model, surface, cloud, rows).astype(np.float32) / sigma
    return np.asarray(expit(np.float32(prior) + model.log_density(standardized, np.array(sigma))), np.float32)


def fit_segments(
    model: SurfaceModel,
    surfaces: Surfaces,
    cloud: ScaledCloud,
    groups: Sequence[Integers],
    priors: Sequence[float],
) -> list[Segment | None]:
    """Fit each surface to those of its group of ascending rows that lie on it; None where too few do."""
    refined = refine(
        model, surfaces, cloud, groups, priors, max(_POINTS_PER_SURFACE, _POINTS_IN_ALL // len(groups))
    )
    probabilities = [
        responsibilities(model, refined.surfaces.select(slice(label, label + 1)), cloud, rows, prior)
        for label, (rows, prior) in enumerate(zip(groups, priors, strict=True))
    ]
    report = SceneReport(model, refined, cloud, np.array([each.sum() for each in probabilities]) / len(cloud))
    return [
        Segment(fit, rows[each >= 0.5], each[each >= 0.5])
        if (fit := report.fit(label)) and each.max() >= 0.5
        else None
        for label, (rows, each) in enumerate(zip(groups, probabilities, strict=True))
    ]


@torch.inference_mode()
def fit_through(points: Floats, shape: str) -> Segment:
    """Return the `shape`, which may be "auto", that best fits finite `points` `(N, 3)` as a whole.

    Raises InputError if there is none.
    """
    failure = InputError(f"No {'shape' if shape == 'auto' else shape} fits these {len(points):,} points.")
    if len(points) < MIN_POINTS:
        raise failure
    cloud, rows = scaled_cloud(points), np.arange(len(points))
    primitives = list(PRIMITIVES.values()) if shape == "auto" else [PRIMITIVES[shape]]
    model = SurfaceModel(primitives, [True] * len(primitives), None, (0, math.inf), _FORM_TOLERANCE)
    with single_threaded():
        drawn = np.random.default_rng(0).integers(len(points), size=8 * 160)
        samples = cloud.batch(drawn, torch.float64).points.view(3, 8, -1).transpose(0, 1)
        zeros = samples.new_zeros(len(samples), 1)
        starts, scores = model.propose(samples, zeros, zeros[:, 0].bool(), steps=12)
        if not scores.isfinite().any():
            raise failure
        start = starts.select(scores.argmax()[None])
        # Every point starts within the noise, and clutter is a thousand times rarer than they are.
        sigma = np.sqrt(np.mean(distances(model, start, cloud, drawn) ** 2)) + 1e-9
        start = start._replace(sigma=zeros[:1] + sigma, min_sigma=zeros[:1] + 1e-9)
        (segment,) = fit_segments(replace(model, min_sigma=0), start, cloud, [rows], [math.log(1e4 * sigma)])
    if segment is None:
        raise failure
    return segment


def joined_segments(points: Floats, segments: Sequence[Segment]) -> Segmentation:
    """Return the scene of `points` `(N, 3)` that has these `segments`. A shared row goes to the later one."""
    labels, probability = np.full(len(points), -1, np.int32), np.zeros(len(points), np.float32)
    distance = np.full(len(points), np.nan, np.float32)
    for label, segment in enumerate(segments):
        labels[segment.rows], probability[segment.rows] = label, segment.probability
        for rows in chunks(segment.rows):
            distance[rows] = segment.fit.shape.distances_and_normals(points.take(rows, axis=0))[0]
    dropped = int(np.count_nonzero(~np.isfinite(points @ np.full(3, 0.25))))
    fits, patches = [each.fit for each in segments], partial(labelled_patches, points, labels)
    return Segmentation.from_labels(fits, points, labels, patches, probability, distance, dropped)

"""Assigning points to shapes that are already fitted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core.device import host_array, single_threaded
from spheroid.core.errors import InputError
from spheroid.core.fitting.cloud import ScaledCloud, prepare_cloud
from spheroid.core.fitting.clutter import absorb_clumps, around_shell
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Observations
from spheroid.core.fitting.refine import full_e_step
from spheroid.core.fitting.scene.api import label_scene
from spheroid.core.fitting.scene.graph import connected_patches
from spheroid.core.fitting.search_sample import SearchSample
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.solid.match import label_union
from spheroid.core.fitting.starts import start_at
from spheroid.core.fitting.validation import as_points
from spheroid.core.progress import Progress, silent, sub_progress
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Fit, Segmentation

_BACKGROUND_POINTS = 1200
_SAMPLE_LIMITS = (2000, 16_000)
_SAMPLED_INLIERS = 500
"""How many inliers the sample should hold, within `_SAMPLE_LIMITS`."""
_EM_STEPS = 6
_MIN_POINTS = 12
_MIN_SIGMA = 1e-12
"""In scaled units. An exact fit's sigma can be below the rounding error of its stored parameters."""


@torch.inference_mode()
def label_points(
    points: ArrayLike | Tensor, fits: Sequence[Fit], progress: Progress = silent
) -> Segmentation:
    """Return `fits` with inlier probabilities, distances and labels for `points` `(N, 3)`, without refitting.

    Each fit's `shape`, `sigma` and `inlier_fraction` are held fixed, and one E step is run. A `Fit` does
    not record the background or which part of its surface is covered, so these are estimated again, on a
    sample. `points` should therefore be the cloud that was fitted, or a random part of it. Runs on the CPU.
    """
    rows = as_points(points)
    finite = np.asarray(np.isfinite(rows).all(axis=1))
    dropped = len(rows) - int(np.count_nonzero(finite))
    if not fits or dropped == len(rows):
        zeros, missing = np.zeros(len(rows), np.float32), np.full(len(rows), np.nan, np.float32)
        unlabelled = tuple(replace(fit, inlier_probability=zeros, distance=missing) for fit in fits)
        return Segmentation.from_fits(unlabelled, np.full(len(rows), -1, np.int32), dropped)
    if fits[0].union:
        return label_union(rows, fits)
    usable = rows[finite] if dropped else rows
    try:
        reference = prepare_cloud(usable, None, _MIN_POINTS, "cpu")
    except InputError:
        # Too few or collinear points bound no region for the background, so the surfaces are added to them.
        reference = prepare_cloud(
            np.vstack([usable, *(fit.shape.lattice(64) for fit in fits)]), None, 1, "cpu"
        )
    cloud = replace(reference, points=usable, weights=None, finite=finite if dropped else None)
    if len(fits) == 1 or fits[0].method == "template":  # The template method's shapes do not compete.
        reports = (
            sub_progress(progress, index / len(fits), (index + 1) / len(fits)) for index in range(len(fits))
        )
        labelled = [_with_row_values(fit, reference, cloud, next(reports)) for fit in fits]
        return segmentation_of(labelled, rows, dropped, is_scene=len(fits) > 1)
    scene = label_scene(cloud, fits, progress)
    for index in np.setdiff1d(np.arange(len(fits)), scene.labels).tolist():
        free = np.flatnonzero(scene.labels < 0)
        if len(free) > _MIN_POINTS:
            rest = cloud.subset(free)
            faint = replace(
                scene.fits[index], inlier_fraction=fits[index].inlier_fraction * len(cloud) / len(free)
            )
            scene.assign_fit(index, _with_row_values(faint, rest, rest, silent), free, cloud)
    return scene.segmentation(rows, cloud)


def segmentation_of(fits: Sequence[Fit], points: Floats, dropped: int, *, is_scene: bool) -> Segmentation:
    """Return the result of `fits` that hold values for each of the input rows `points`.

    A row gets its most probable fit, or -1 where clutter is more probable than all the fits together.
    """
    labels = host_array(len(points), np.int32)
    best = total = torch.from_numpy(fits[0].inlier_probability) if fits else labels
    for index, one in enumerate(fits[1:], 1):
        probability = torch.from_numpy(one.inlier_probability)
        labels.masked_fill_(probability > best, index)
        best, total = best.maximum(probability), total + probability
    found = labels.masked_fill_(total < 0.5, -1).numpy()
    return Segmentation.from_fits(
        fits, found, dropped, partial(labelled_patches, points, found), points if is_scene else None
    )


def labelled_patches(points: Floats, labels: Integers) -> Integers:
    """Return the connected patch of each row, numbered over all the labels; -1 for clutter."""
    patches = np.full(len(labels), -1, np.int32)
    for label in range(labels.max() + 1):
        patches[labels == label] = patches.max() + 1 + connected_patches(points[labels == label])
    return patches


def _with_row_values(fit: Fit, reference: ScaledCloud, cloud: ScaledCloud, progress: Progress) -> Fit:
    """Return `fit` with its per-row values on `cloud`, under a mixture that is estimated on `reference`."""
    em = SurfaceEM(
        PRIMITIVES[fit.shape.name],
        noise=max(fit.sigma / cloud.scale, _MIN_SIGMA),
        mixing_weight=min(max(fit.inlier_fraction, 1e-6), 1 - 1e-6),
    )
    with single_threaded():
        rng = np.random.default_rng(0)
        sample = SearchSample.of(reference, _BACKGROUND_POINTS, rng)
        count = int(np.clip(_SAMPLED_INLIERS / max(fit.inlier_fraction, 1e-6), *_SAMPLE_LIMITS))
        batch, mixture = (
            reference.draw(count, rng, torch.float64),
            start_at(em, sample, fit, reference, torch.float64),
        )
        background = around_shell(em, mixture, Observations.of(batch, sample.background), sample.background)
        data = Observations.of(batch, background)
        mixture = absorb_clumps(em, mixture, data)
        for _ in range(_EM_STEPS):  # Only the covered part and the background's weights change.
            mixture = em.m_step(mixture, em.e_step(mixture, data, precision=1).stats)[0].at(mixture.pose)
    result = full_e_step(em, mixture, cloud, background, progress)
    probability = cloud.per_input_row(result.responsibilities, 0)
    return replace(fit, inlier_probability=probability, distance=cloud.per_input_row(result.distance, np.nan))

"""Assigning points to shapes that are already fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core.device import host_array, single_threaded
from spheroid.core.errors import InputError
from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import ScaledCloud, prepare_cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Mixture, Observations
from spheroid.core.fitting.refine import absorb_clumps, full_e_step
from spheroid.core.fitting.search_sample import SearchSample
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.starts import start_at
from spheroid.core.fitting.validation import as_points
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.arrays import Integers
from spheroid.core.records.fits import Fit, Segmentation

_BACKGROUND_POINTS = 1200
_SAMPLE_LIMITS = (2000, 16_000)
_SAMPLED_INLIERS = 500
"""How many inliers of the smallest shape the sample should hold, within `_SAMPLE_LIMITS`."""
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
    usable = rows[finite] if dropped else rows
    try:
        reference = prepare_cloud(usable, None, _MIN_POINTS, "cpu")
    except InputError:
        # Too few or collinear points bound no region for the background, so the surfaces are added to them.
        reference = prepare_cloud(
            np.vstack([usable, *(fit.shape.lattice(64) for fit in fits)]), None, 1, "cpu"
        )
    cloud = replace(reference, points=usable, weights=None, finite=finite if dropped else None)
    # As in fitting, the surface method's shapes compete for points, and the template method's do not.
    groups = [[fit] for fit in fits] if fits[0].method == "template" else [fits]
    labelled: list[Fit] = []
    for index, group in enumerate(groups):
        report = portion(progress, index / len(groups), (index + 1) / len(groups))
        labelled += _joint_e_step(group, reference, cloud, report)
    return Segmentation.from_fits(labelled, most_probable_labels(labelled, len(rows)), dropped)


def most_probable_labels(fits: Sequence[Fit], count: int) -> Integers:
    """Return the index of each of `count` points' most probable fit, or -1 where clutter is more probable.

    Clutter is compared with all the fits together.
    """
    labels = host_array(count, np.int32)
    best = total = torch.from_numpy(fits[0].inlier_probability) if fits else labels
    for index, one in enumerate(fits[1:], 1):
        probability = torch.from_numpy(one.inlier_probability)
        labels.masked_fill_(probability > best, index)
        best, total = best.maximum(probability), total + probability
    return labels.masked_fill_(total < 0.5, -1).numpy()


def _joint_e_step(
    fits: Sequence[Fit], reference: ScaledCloud, cloud: ScaledCloud, progress: Progress
) -> Iterator[Fit]:
    """Yield each of `fits` with its per-point values on `cloud`, under a mixture estimated on `reference`."""
    models, background = _estimate_mixtures(fits, reference)
    passes = (portion(progress, i / (2 * len(fits)), (i + 1) / (2 * len(fits))) for i in range(2 * len(fits)))
    densities = [np.zeros(len(cloud), np.float32)]
    if len(fits) > 1:
        alone = replace(cloud, other_density=densities[0])
        densities = [full_e_step(*model, alone, background, next(passes)).shape_density for model in models]
    total = sum(densities, np.zeros(len(cloud)))
    for fit, (em, mixture), own in zip(fits, models, densities, strict=True):
        other_density = (total - own).clip(0) / float(mixture.background_weights[0, -1])
        result = full_e_step(
            em, mixture, replace(cloud, other_density=other_density), background, next(passes)
        )
        probability = cloud.per_input_row(result.responsibilities, 0)
        yield replace(
            fit, inlier_probability=probability, distance=cloud.per_input_row(result.distance, np.nan)
        )


@single_threaded()
def _estimate_mixtures(
    fits: Sequence[Fit], cloud: ScaledCloud
) -> tuple[list[tuple[SurfaceEM, Mixture]], Background]:
    """Return each fit's EM and mixture, and the background that they share.

    Only the covered parts and the background's weights are estimated. In each mixture, the other shapes
    together are the last component of the background.
    """
    rng = np.random.default_rng(0)
    sample = SearchSample.of(cloud, _BACKGROUND_POINTS, rng)
    shares = np.clip([fit.inlier_fraction for fit in fits], 1e-6, None)
    shares *= min(1, (1 - 1e-6) / shares.sum())
    batch = cloud.draw(int(np.clip(_SAMPLED_INLIERS / shares.min(), *_SAMPLE_LIMITS)), rng, torch.float64)
    densities = batch.weights.new_zeros(len(fits), len(batch.weights))
    data = Observations.of(batch._replace(other_density=densities[0]), sample.background)

    def constrained(mixture: Mixture, mixing_weight: float) -> Mixture:
        """Return `mixture` with the recorded weights of its shape and of the other shapes."""
        background_weights = mixture.background_weights[:, : len(sample.background.mixing_weights)]
        background_weights = background_weights * ((1 - shares.sum()) / background_weights.sum())
        background_weights = F.pad(background_weights, (0, 1), value=max(shares.sum() - mixing_weight, 1e-12))
        return mixture._replace(
            mixing_weight=torch.full_like(mixture.mixing_weight, mixing_weight),
            background_weights=background_weights,
        )

    models = []
    for fit, mixing_weight in zip(fits, shares.tolist(), strict=True):
        em = SurfaceEM(PRIMITIVES[fit.shape.name], noise=max(fit.sigma / cloud.scale, _MIN_SIGMA))
        start = start_at(em, sample, fit, cloud, torch.float64)
        models.append((em, constrained(absorb_clumps(em, start, data, sample.background), mixing_weight)))
    for _ in range(_EM_STEPS):
        for index, (em, mixture) in enumerate(models):
            data.background[-1] = (densities.sum(0) - densities[index]) / mixture.background_weights[0, -1]
            expectation = em.e_step(mixture, data, precision=1)
            densities[index] = expectation.shape_density[0]
            updated = em.m_step(mixture, expectation.stats)[0].at(mixture.pose)
            models[index] = em, constrained(updated, float(mixture.mixing_weight))
    return models, sample.background

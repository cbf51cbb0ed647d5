"""Refitting known shapes under another noise or outlier share, with no search."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import logit

from spheroid.core.device import single_threaded
from spheroid.core.fitting.picking.segments import (
    distances,
    fit_segments,
    log_prior,
    refine,
    responsibilities,
    scaled_cloud,
)
from spheroid.core.fitting.poses import to_input_units
from spheroid.core.fitting.scene.api import as_surface
from spheroid.core.fitting.scene.graph import NEIGHBOURS, scaled_points
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.segments import Segment

_ANCHORS, _PREVIEW_POINTS = 2000, 200
"""Of each shape: the points that mark where it is, and those that a preview is fitted to."""
_MIN_SIGMA = 1e-9


class Tuner:
    """Refits the `segments` of `points` `(N, 3)`, each to its own points and the `free` rows over it.

    Every result starts from `segments`, and so is independent of earlier ones. `outlier_share` is the share
    of clutter under which they were fitted. A shape that would lose its points stays as it was.
    """

    @torch.inference_mode()
    def __init__(
        self, points: Floats, segments: Sequence[Segment], free: Integers, outlier_share: float
    ) -> None:
        self._cloud, self._segments, self._share = scaled_cloud(points), segments, outlier_share
        self._model = SurfaceModel(list(PRIMITIVES.values()), [True] * len(PRIMITIVES), None, (0, math.inf))
        anchors = [
            np.unique(scaled_points(self._cloud, each.rows[:: len(each.rows) // _ANCHORS + 1]), axis=0)
            for each in segments
        ]
        owners = np.repeat(np.arange(len(segments)), [len(each) for each in anchors])
        gaps, nearest = KDTree(np.concatenate(anchors)).query(scaled_points(self._cloud, free), eps=0.5)
        order = np.argsort(owners[nearest], kind="stable")
        beside = np.split(order, np.searchsorted(owners[nearest][order], np.arange(1, len(segments))))
        surfaces, self._groups, self._priors = [], [], []
        with single_threaded():
            for segment, own, near in zip(segments, anchors, beside, strict=True):
                center, sigma = own.mean(axis=0), max(segment.fit.sigma / self._cloud.scale, _MIN_SIGMA)
                spread = max(math.sqrt(own.var(axis=0).sum()), sigma)
                values = (torch.tensor(np.atleast_2d(each)) for each in (sigma, sigma, center, spread))
                surface = Surfaces(*as_surface(segment.fit, self._cloud)[:4], *values)
                offsets = np.abs(distances(self._model, surface, self._cloud, free[near]))
                # About the radius of a neighbourhood among the anchors.
                reach = 2 * spread * math.sqrt(NEIGHBOURS / len(own))
                is_over = gaps[near] < np.hypot(1.5 * offsets, reach)
                surfaces.append(surface)
                self._groups.append(np.sort(np.r_[segment.rows, free[near][is_over]]))
                self._priors.append(
                    log_prior(np.r_[np.zeros(len(segment.rows)), offsets[is_over]], self._model.band * sigma)
                )
        self._surfaces = Surfaces.join(surfaces)

    @torch.inference_mode()
    def fit(self, noise: float | None, outlier_share: float | None) -> list[Segment]:
        """Return the segments under these options. One that was not reliable stays so."""
        model, surfaces, priors = self._under(noise, outlier_share)
        with single_threaded():
            fitted = fit_segments(model, surfaces, self._cloud, self._groups, priors)
        segments = []
        for old, new in zip(self._segments, fitted, strict=True):
            if new and not old.fit.reliable:
                new = new._replace(fit=replace(new.fit, reliable=False, warnings=old.fit.warnings))
            segments.append(new or old)
        return segments

    @torch.inference_mode()
    def preview(self, noise: float | None, outlier_share: float | None) -> list[Segment]:
        """Return quickly what `fit` nearly would, but with the earlier errors, verdicts and shares."""
        model, surfaces, priors = self._under(noise, outlier_share)
        segments = []
        with single_threaded():
            refined = refine(model, surfaces, self._cloud, self._groups, priors, _PREVIEW_POINTS)
            for label, (old, rows) in enumerate(zip(self._segments, self._groups, strict=True)):
                surface, primitive = (
                    refined.surfaces.select(slice(label, label + 1)),
                    PRIMITIVES[old.fit.shape.name],
                )
                probability = responsibilities(model, surface, self._cloud, rows, priors[label])
                origin, axes, size = (
                    each[0] for each in to_input_units(primitive, surface.pose(primitive), self._cloud)
                )
                some = self._cloud.points[old.rows[:: len(old.rows) // _PREVIEW_POINTS + 1]]
                shape = primitive.record(origin, axes, size, primitive.extent(size, (some - origin) @ axes.T))
                fit = replace(
                    old.fit, shape=shape, sigma=surface.sigma.item() * self._cloud.scale, history=()
                )
                segments.append(Segment(fit, rows[probability >= 0.5], probability[probability >= 0.5]))
        return segments

    def _under(
        self, noise: float | None, outlier_share: float | None
    ) -> tuple[SurfaceModel, Surfaces, list[float]]:
        """Return the model, the starting surfaces and their log priors under these options."""
        given, found = logit(
            np.clip([self._share if outlier_share is None else outlier_share, self._share], 0.02, 0.99)
        )
        priors = [prior + found - given for prior in self._priors]
        if noise is None:
            return self._model, self._surfaces, priors
        sigma = max(noise / self._cloud.scale, _MIN_SIGMA)
        surfaces = self._surfaces._replace(sigma=torch.full_like(self._surfaces.sigma, sigma))
        return replace(self._model, noise=sigma), surfaces, priors

"""`fit` and `fit_many`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core.fitting.cloud import Cloud, prepare
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.options import FitOptions
from spheroid.core.fitting.refine import refine
from spheroid.core.fitting.report import report
from spheroid.core.fitting.search import search
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.fits import Fit, Segmentation


@torch.inference_mode()
def fit(points: ArrayLike | Tensor, shape: str = "ellipsoid", method: str = "surface", *, weights: ArrayLike | Tensor | None = None, start: Fit | None = None, progress: Progress = silent, **options: Any) -> Fit:
    settings = FitOptions(shape=shape, method=method, **options)
    primitives = list(PRIMITIVES.values()) if shape == "auto" else [PRIMITIVES[shape]]
    cloud = prepare(points, weights, primitives[0].parameters, settings.device)
    low, high = settings.radius_limits
    noise = None if settings.noise is None else settings.noise / cloud.scale
    share = None if settings.outlier_share is None else 1 - settings.outlier_share
    ems = [SurfaceEM(primitive, noise, share, (low / cloud.scale, high / cloud.scale)) for primitive in primitives]
    rng = np.random.default_rng(settings.seed)
    finding = search(ems, cloud, settings.effort, rng, portion(progress, 0, 0.6))
    refined = refine(finding.best.em, finding.best.mixture, cloud, finding.survey.background, rng, portion(progress, 0.6, 1))
    return report(refined, finding, cloud)


def fit_many(points: ArrayLike | Tensor, count: int = 1, *, start: Segmentation | None = None, **options: Any) -> Segmentation:
    one = fit(points, **options)
    return Segmentation((one,), np.where(one.inlier_probability > 0.5, 0, -1), one.dropped)

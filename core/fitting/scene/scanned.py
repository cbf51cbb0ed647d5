"""Allowing for the scanner in a scene, whose own mixture knows only round noise and evenly spread points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spheroid.core.fitting.cloud import ScaledCloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.range_noise import RangeEM
from spheroid.core.fitting.refine import refine
from spheroid.core.fitting.reliability import scan_line_warning
from spheroid.core.fitting.report import build_fit
from spheroid.core.fitting.scene.result import SceneLabels
from spheroid.core.fitting.search import warm_start
from spheroid.core.fitting.search_sample import SearchSample
from spheroid.core.fitting.sheets import Sheets, find_sheets
from spheroid.core.progress import Progress, sub_progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit
from spheroid.core.records.shapes import Plane

_PROBES = 1000
_MIN_POINTS = 100
_MIN_RELATIVE_BIAS = 0.2
"""Sigma times the root of the inliers, over their RMS radius. Below it, range noise hardly biases a fit."""
_MAIN_SHARE = 0.2
"""A shape with this share of the points is refitted even if, under round noise, it was not reliable."""
_FILLED = 0.7
"""The coverage of a plane's rectangle above which its points are no curve."""


def followed_sheets(scene: SceneLabels, cloud: ScaledCloud, rng: np.random.Generator) -> Sheets | None:
    """Return the rings or slices in which the cloud was sampled, if the scene's shapes are mostly those."""
    shares = np.array([fit.inlier_fraction for fit in scene.fits])
    is_doubtful = [
        not fit.reliable or (isinstance(fit.shape, Plane) and fit.coverage < _FILLED) for fit in scene.fits
    ]
    if len(shares) < 2 or shares @ is_doubtful < 0.6 * shares.sum():
        return None
    sheets = find_sheets(SearchSample.of(cloud, 3 * _PROBES, rng))
    return sheets if sheets and sheets.is_member.float().mean() > 0.5 else None


def judged_against(sheets: Sheets, fit: Fit) -> Fit:
    """Return `fit`, made unreliable if it is a plane along the `sheets`."""
    if fit.reliable and isinstance(fit.shape, Plane) and abs(fit.shape.normal @ sheets.normal.numpy()) > 0.95:
        return replace(fit, reliable=False, warnings=(scan_line_warning("plane"), *fit.warnings))
    return fit


def refit_under_range_noise(
    scene: SceneLabels,
    ems: Sequence[SurfaceEM],
    cloud: ScaledCloud,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    """Refit each curved shape that was seen from one side, if its noise lies along the rays."""
    curved = {em.primitive.name: replace(em, mixing_weight=None) for em in ems if em.primitive.radii}
    wanted = [
        i
        for i, fit in enumerate(scene.fits)
        if fit.shape.name in curved and (fit.reliable or fit.inlier_fraction > _MAIN_SHARE)
    ]
    if cloud.scanners is None or not wanted:
        return
    order = np.flatnonzero(np.isin(scene.labels, [-1, *wanted]))
    order = order[np.argsort(scene.labels[order], kind="stable")]
    clutter, *members = np.split(order, np.searchsorted(scene.labels[order], wanted))
    for place, (index, rows) in enumerate(zip(wanted, members, strict=True)):
        fit, probes = scene.fits[index], cloud.points[rows[:: len(rows) // _PROBES + 1]].astype(np.float64)
        if len(rows) < _MIN_POINTS or not _seems_scanned(fit, probes, len(rows)):
            continue
        # Under round noise, the returns at grazing incidence may have been taken for clutter.
        low, high = probes.min(axis=0) - 10 * fit.sigma, probes.max(axis=0) + 10 * fit.sigma
        around = cloud.points[clutter]
        own, rows = len(rows), np.r_[rows, clutter[((around > low) & (around < high)).all(axis=1)]]
        rows = rows if cloud.weights is None else rows[cloud.weights[rows] > 0]
        em, part = curved[fit.shape.name], cloud.subset(rows)
        start = replace(fit, reliable=True, inlier_fraction=min(own / len(rows), 1) * 0.8)
        if not (searched := warm_start([em], part, start, rng)):
            continue
        report = sub_progress(progress, place / len(wanted), (place + 1) / len(wanted))
        refined = refine(em, searched.best.mixture, part, searched.sample.background, rng, report)
        if isinstance(refined.em, RangeEM):
            refit = build_fit(refined, searched, part)
            scene.labels[rows], scene.probability[rows] = -1, 0
            scene.assign_fit(index, refit, rows, cloud)
            share = fit.inlier_fraction * refit.inlier_fraction * len(rows) / own
            scene.fits[index] = replace(refit.without_row_values(), inlier_fraction=share)


def _seems_scanned(fit: Fit, probes: Floats, count: int) -> bool:
    """Return whether range noise may have biased a fit to `count` points, judged by `probes` among them."""
    if fit.sigma * count**0.5 < _MIN_RELATIVE_BIAS * np.sqrt(probes.var(axis=0).sum()):
        return False
    distances, normals = fit.shape.distances_and_normals(probes)
    cosines = normals @ normals.mean(axis=0) / (np.linalg.norm(normals.mean(axis=0)) + 1e-30)
    if (cosines < 0.1).mean() > 0.04 or not distances.std():
        return False
    # Either the points reach the outline and thin out towards it, or their noise does.
    trend = np.corrcoef(cosines, np.abs(distances))[0, 1] * len(probes) ** 0.5
    return bool(np.quantile(cosines, 0.03) < 0.45 or trend > 3.5)

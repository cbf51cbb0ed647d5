"""Fitted shapes as the window holds them, with values for the drawn points alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Segmentation
from spheroid.gui.cloud.document.region import Mask
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.document.segments import PackedSegment
from spheroid.gui.cloud.document.surfaces import Surfaces


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(Segmentation):
    """Fits with per-point values for the drawn sample, or a leading part of it.

    The fits' own per-point arrays are empty, and patches are left out.
    """

    nearest: Integers = field(repr=False)
    """The index of the point's shape, or for an outlier the nearest; -1 for a point that was left out."""
    fitted: int
    """How many points of the whole cloud took part."""
    sample: PointSample | None = None
    """The points that the values are for, where they are not the document's first sample."""
    segments: tuple[PackedSegment, ...] = field(default=(), repr=False)
    """Each fit with its points in the whole cloud. A replay and the playground have none."""
    is_scene: bool = False
    """False for a single fit, which is drawn whole."""
    cancelled: bool = False
    """Whether these are only the shapes that a search had found when it was cancelled."""

    @cached_property
    def surfaces(self) -> Surfaces | None:
        """The meshes of a scene's shapes."""
        return (
            Surfaces.joined([each.surface for each in self.segments])
            if self.is_scene and self.segments
            else None
        )

    def with_segments(self, segments: Sequence[PackedSegment]) -> Self:
        return replace(self, fits=tuple(each.fit for each in segments), segments=tuple(segments))

    @classmethod
    def of(cls, whole: Segmentation, rows: Integers, sample: PointSample | None = None) -> Self:
        """Return `whole` reduced to the drawn points.

        `rows` has each one's index in it, or -1 if left out.
        """
        is_fitted = rows >= 0
        labels = np.where(is_fitted, whole.labels[rows], -1)
        nearest = np.where(is_fitted & bool(whole), labels.clip(0), -1)
        if len(whole) > 1 and whole.scene_points is not None and (labels >= 0).any():
            from scipy.spatial import KDTree

            inliers, outliers = labels >= 0, is_fitted & (labels < 0)
            # A tree of repeated points takes quadratic time.
            distinct, first = np.unique(whole.scene_points[rows[inliers]], axis=0, return_index=True)
            neighbours = KDTree(distinct).query(whole.scene_points[rows[outliers]], eps=1)[1]
            nearest[outliers] = labels[inliers][first].take(neighbours, mode="clip")
        return cls(
            fits=tuple(fit.without_row_values() for fit in whole),
            labels=labels,
            dropped=0,
            probability=np.where(is_fitted, whole.probability[rows], 0).astype(np.float32),
            distance=np.where(is_fitted, whole.distance[rows], np.nan).astype(np.float32),
            nearest=nearest,
            fitted=len(whole.labels) - whole.dropped,
            sample=sample,
            is_scene=whole.scene_points is not None,
        )


def composed(
    segments: tuple[PackedSegment, ...], sources: Sequence[FitResult], sample: PointSample, fitted: int
) -> FitResult:
    """Return the result that has these `segments`. A point of several goes to the last.

    Values are taken from those `sources` that have a segment, which is quicker than unpacking it.
    """
    if same := [source for source in sources if source.segments == segments]:
        return same[0]
    count = min([len(sample.points), *(len(source.labels) for source in sources)])
    labels, nearest = np.full(count, -1, np.int32), np.full(count, -1, np.int32)
    probability, distance = np.zeros(count, np.float32), np.full(count, np.nan, np.float32)
    indices = {segment: index for index, segment in enumerate(segments)}
    for source in sources:
        new_index = np.array([*(indices.pop(each, -1) for each in source.segments), -1], np.int32)
        own = new_index[source.labels[:count]]
        is_later = own > labels
        for new, old in (labels, own), (probability, source.probability), (distance, source.distance):
            np.copyto(new, old[:count], where=is_later)
        np.maximum(nearest, new_index[source.nearest[:count]], out=nearest)
    for segment, index in indices.items():
        places, *values = drawn_values(segment, sample)
        is_later = places < count
        is_later[is_later] = labels[places[is_later]] < index
        for new, old in zip((probability, distance), values, strict=True):
            new[places[is_later]] = old[is_later]
        labels[places[is_later]] = index
    return FitResult(
        fits=tuple(each.fit for each in segments),
        labels=labels,
        dropped=0,
        probability=probability,
        distance=distance,
        nearest=np.where(labels < 0, nearest, labels),
        fitted=fitted,
        sample=sample,
        segments=segments,
        is_scene=True,
        cancelled=any(source.cancelled for source in sources),
    )


def drawn_values(segment: PackedSegment, sample: PointSample) -> tuple[Integers, Floats, Floats]:
    """Return the indices in `sample` of a segment's drawn points, their probabilities and distances."""
    known = _drawn_values(sample)
    if segment not in known:
        (_, rows, probability), (order, drawn) = segment.unpacked(), _sorted_rows(sample)
        found = np.searchsorted(drawn, rows).clip(max=len(drawn) - 1)
        members = np.flatnonzero(drawn[found] == rows)
        places = order[found[members]]
        distance = segment.fit.shape.distances_and_normals(sample.points[places])[0]
        known[segment] = places, probability[members], distance
    return known[segment]


@lru_cache(maxsize=1)
def _drawn_values(sample: PointSample) -> WeakKeyDictionary[PackedSegment, tuple[Integers, Floats, Floats]]:
    return WeakKeyDictionary()


@lru_cache(maxsize=1)
def _sorted_rows(sample: PointSample) -> tuple[Integers, Integers]:
    """Return the order that sorts the sample's rows, and those rows."""
    order = np.argsort(sample.rows)
    return order, sample.rows[order]


def indices_among(kept: Mask) -> Integers:
    """Return each row's index among the rows that are `kept`, or -1 for the others."""
    return np.where(kept, np.cumsum(kept) - 1, -1)

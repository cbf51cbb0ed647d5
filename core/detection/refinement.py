"""Choosing refinement views: extra views aimed at truncated objects, and at small uncertain ones."""

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.backprojection import ViewDetections
from spheroid.core.detection.detections import Detections
from spheroid.core.detection.truncation import group_truncated, union_box
from spheroid.core.detection.views import TangentView, project_boxes
from spheroid.core.detection.voting import box_voting

_MAX_EXTENT = 0.85  # up to which a box is well inside a view

_FULL_PRIORITY_FOV = 15.0  # degrees: a smaller truncated object is probably complete in a neighbouring view
_TRUNCATED_MARGIN = 1.5  # the view's field over that of the truncated boxes, beyond which the object may go
_TRUNCATED_FOV_LIMITS = (60.0, 220.0)
_SINGLE_CLASS_FOV = 110.0  # A wider view detects only the class at which it is aimed.

_MIN_SCORE = 0.1
_ZOOM_FOV_LIMITS = (32.0, 90.0)
_ZOOM_MARGIN = 2.5  # the view's field over its object's
_MAX_UPSAMPLING = 3.0
_SMALL_OBJECT_PIXELS = 48
_MAX_CANDIDATES = 200
_DUPLICATE_EXTENT = 0.4  # An object this near a chosen view's centre gets no view of its own.
_UNCERTAINTY_DECAY = 0.25  # the factor on an object's uncertainty for each chosen view that contains it


def views_for_truncated_objects(
    detections: Detections, earlier_views: list[TangentView], max_views: int, size: int
) -> list[TangentView]:
    """Return views of `size` by `size` pixels, each centred on one truncated object, by descending priority.

    An object that lies well inside one of the `earlier_views` is skipped.
    """
    priority = detections.scores * (detections.boxes[:, 2:4].amax(-1) / _FULL_PRIORITY_FOV).clamp_max(1)
    views: list[TangentView] = []
    for rows in sorted(group_truncated(detections), key=lambda rows: -float(priority[rows].sum())):
        if len(views) >= max_views:
            break
        class_index, box = int(detections.classes[rows[0]]), union_box(detections.boxes[rows])
        existing = [view for view in earlier_views + views if view.only_class in (None, class_index)]
        if not (project_boxes(box[None], existing)[0] < _MAX_EXTENT).any():
            lon, lat = box[:2].tolist()
            fov = float((_TRUNCATED_MARGIN * box[2:4].max()).clamp(*_TRUNCATED_FOV_LIMITS))
            only_class = class_index if fov > _SINGLE_CLASS_FOV else None
            views.append(TangentView(lon, lat, fov, size, size, only_class))
    return views


def views_for_uncertain_objects(
    view_detections: ViewDetections, max_views: int, size: int, image_width: int
) -> list[TangentView]:
    """Return views of `size` by `size` pixels that zoom in on the most small objects with scores near 0.5.

    `image_width` is the panorama's, in pixels, and limits the zoom.
    """
    detections = box_voting(view_detections)
    detections = detections[~detections.truncated & (detections.scores >= _MIN_SCORE)]
    detections = detections[sphere.nms(detections.boxes, detections.scores)[:_MAX_CANDIDATES]]
    boxes, scores = detections.boxes, detections.scores
    extents, sizes = project_boxes(boxes, view_detections.views)
    largest_size = (sizes * (extents < 1)).amax(-1)
    uncertainty = (scores * (1 - scores)).sqrt() * (_SMALL_OBJECT_PIXELS / largest_size).clamp_max(1)

    min_fov, max_fov = _ZOOM_FOV_LIMITS
    min_fov = min(max(min_fov, 360 * size / (_MAX_UPSAMPLING * image_width)), max_fov)
    fovs = (_ZOOM_MARGIN * boxes[:, 2:4].amax(-1)).clamp(min_fov, max_fov)
    candidates = [
        TangentView(lon, lat, fov, size, size)
        for (lon, lat), fov in zip(boxes[:, :2].tolist(), fovs.tolist(), strict=True)
    ]
    extents, sizes = project_boxes(boxes, candidates)
    zoom = (extents < _MAX_EXTENT) * (sizes / largest_size.clamp_min(1)[:, None]).clamp_max(2)
    return [candidates[i] for i in _greedy_cover(uncertainty, zoom, extents < _DUPLICATE_EXTENT, max_views)]


def _greedy_cover(uncertainty: Tensor, zoom: Tensor, duplicates: Tensor, max_views: int) -> list[int]:
    """Return the indices of candidate views, each time the one with the largest uncertainty-weighted zoom.

    `zoom[i, j]` is how much the view aimed at object j enlarges object i, and is overwritten.
    `duplicates[i, j]` says that view j makes view i needless.
    """
    chosen: list[int] = []
    while len(chosen) < max_views and (gains := uncertainty @ zoom).any():
        chosen.append(best := int(gains.argmax()))
        uncertainty = torch.where(zoom[:, best] > 0, _UNCERTAINTY_DECAY * uncertainty, uncertainty)
        zoom[:, best] = zoom[:, duplicates[:, best]] = 0
    return chosen

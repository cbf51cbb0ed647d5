from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from spheroid.core import sphere
from spheroid.core.detection import Detections, DetectOptions, detect, select_boxes
from spheroid.core.detection.truncation import drop_redundant_truncated
from spheroid.core.errors import InputError

LABELS = ("chair", "couch")


def detections(*rows):
    """Rows of longitude, width, label, score and whether the box is truncated."""
    lon, width, label, score, truncated = zip(*rows, strict=True)
    boxes = torch.tensor([(x, 0, w, 20, 0) for x, w in zip(lon, width, strict=True)], dtype=torch.float64)
    classes = torch.tensor([LABELS.index(name) for name in label])
    return Detections(
        boxes, torch.tensor(score, dtype=torch.float64), classes, torch.tensor(truncated), LABELS
    )


def merged(*rows, **options):
    boxes = select_boxes(
        drop_redundant_truncated(detections(*rows)), DetectOptions(**{"min_score": 0} | options)
    )
    return [(box.fov_x, box.label, round(box.score, 6)) for box in boxes]


def test_the_higher_scoring_of_two_duplicates_stays():
    rows = (179, 20, "chair", 0.8, False), (-179, 21, "chair", 0.9, False)
    assert merged(*rows) == [(21, "chair", 0.9)]
    assert len(merged(*rows, merge_iou=0.95)) == 2


def test_nms_across_classes_needs_a_high_iou():
    assert merged((0, 30, "chair", 0.95, False), (0, 31, "couch", 0.97, False)) == [(31, "couch", 0.97)]
    assert len(merged((0, 18, "chair", 0.95, False), (0, 31, "couch", 0.97, False))) == 2


def test_a_truncated_box_inside_a_complete_one_is_dropped():
    assert merged((15, 8, "couch", 0.99, True), (0, 40, "couch", 0.8, False)) == [(40, "couch", 0.8)]


def test_a_large_truncated_box_passes_its_score_to_the_complete_one():
    assert merged((5, 30, "couch", 0.99, True), (0, 40, "couch", 0.8, False)) == [(40, "couch", 0.99)]


def test_a_truncated_box_passes_its_score_only_to_the_best_complete_one():
    rows = (0, 5, "chair", 0.99, True), (0, 5, "chair", 0.7, False), (0, 60, "chair", 0.95, False)
    assert merged(*rows) == [(60, "chair", 0.95), (5, "chair", 0.7)]


def test_a_truncated_box_stays_if_the_complete_one_scores_far_lower():
    assert merged((5, 30, "couch", 1.0, True), (0, 40, "couch", 0.1, False)) == [(30, "couch", 0.6)]


def test_a_box_that_fills_much_of_a_higher_scoring_one_is_penalised():
    large = 0, 40, "chair", 1.0, False
    assert merged(large, (5, 16, "chair", 0.9, False))[1] == (16, "chair", 0.54)
    assert merged(large, (5, 4, "chair", 0.9, False))[1] == (4, "chair", 0.9)


def test_raising_the_lowest_score_only_takes_boxes_away():
    random = np.random.default_rng(0)
    columns = random.uniform(-180, 180, 200), random.uniform(5, 40, 200), random.choice(LABELS, 200)
    found = detections(*zip(*columns, random.random(200), (random.random(200) < 0.3).tolist(), strict=True))
    everything = select_boxes(found, DetectOptions(min_score=0))
    for lowest in (0.3, 0.6, 0.9):
        expected = tuple(box for box in everything if box.score >= lowest)
        assert expected
        assert select_boxes(found, DetectOptions(min_score=lowest)) == expected


@pytest.mark.parametrize("wrong", [{"quality": "great"}, {"min_score": 90}, {"min_score": float("nan")}])
def test_options_are_checked(wrong):
    with pytest.raises(InputError, match="must be"):
        DetectOptions(**wrong)


def test_classes_only_take_boxes_away():
    rows = (0, 30, "chair", 0.95, False), (0, 31, "couch", 0.97, False), (90, 10, "chair", 0.9, False)
    assert merged(*rows, classes=("CHAIR",)) == [(10, "chair", 0.9)]


@pytest.mark.parametrize("typed", ["CAFE\u0301 table", "café\u00a0table"])
def test_a_class_is_found_however_its_accents_and_spaces_are_coded(typed):
    found = detections((0, 9, "chair", 0.9, False), (90, 9, "couch", 0.9, False))
    found = replace(found, labels=("Café table", "couch"))
    detector = SimpleNamespace(labels=found.labels, find=lambda *_: found)
    boxes = detect(np.zeros((4, 8, 3), np.uint8), detector, DetectOptions(classes=(typed,)))
    assert [box.label for box in boxes] == ["Café table"]


def test_the_detector_sets_the_lowest_score_unless_the_user_does():
    found = replace(detections((0, 9, "chair", 0.4, False), (90, 9, "chair", 0.2, False)), score_thresh=0.3)
    assert [len(select_boxes(found, DetectOptions(min_score=score))) for score in (None, 0, 0.5)] == [1, 2, 0]


@pytest.mark.parametrize("merge_iou", [0, 0.2, 0.5, 0.9])
def test_complete_boxes_survive_as_in_greedy_suppression(merge_iou):
    random = np.random.default_rng(1)
    columns = random.uniform(-180, 180, 600), random.uniform(5, 40, 600), ["chair"] * 600, random.random(600)
    found = detections(*zip(*columns, [False] * 600, strict=True))
    boxes = select_boxes(found, DetectOptions(min_score=0, merge_iou=merge_iou))
    assert {box.lon for box in boxes} == set(
        found.boxes[sphere.nms(found.boxes, found.scores, merge_iou), 0].tolist()
    )

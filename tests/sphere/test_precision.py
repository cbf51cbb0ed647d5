from dataclasses import replace

import numpy as np
import pytest

from spheroid.core import sphere
from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box


def at(lon, score=None, **changes):
    return replace(Box(lon, 0, 10, 10, score=score), **changes)


def crowded_scenes(seed):
    """Boxes under a tenth of a degree wide at the origin, where the sphere is flat."""
    generator = np.random.default_rng(seed)
    truth, predicted = [], []
    for _ in range(25):
        true, found = [], []
        for _ in range(generator.integers(12)):
            angles = generator.uniform([-0.02, -0.02, 0.04, 0.04], [0.02, 0.02, 0.08, 0.08])
            label = "abc"[generator.integers(3)]
            true.append(Box(*angles, label=label, crowd=generator.random() < 0.15))
            for _ in range(generator.integers(4)):
                guess = label if generator.random() < 0.9 else "abcd"[generator.integers(4)]
                found.append(Box(*generator.normal(angles, 0.005), 0, guess, round(generator.random(), 1)))
        truth.append(true)
        predicted.append(found)
    return truth, predicted


def coco_precision(truth, predicted, most):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))

    def dataset(images):
        boxes = [(number, box) for number, listed in enumerate(images) for box in listed]
        result = coco.COCO()
        result.dataset = {
            "images": [{"id": number} for number in range(len(images))],
            "categories": [{"id": number} for number in range(4)],
            "annotations": [
                {
                    "id": number,
                    "image_id": image,
                    "category_id": "abcd".index(box.label),
                    "bbox": [box.lon - box.fov_x / 2, box.lat - box.fov_y / 2, box.fov_x, box.fov_y],
                    "area": 1,
                    "iscrowd": int(box.crowd),
                    "score": box.score,
                }
                for number, (image, box) in enumerate(boxes, 1)
            ],
        }
        result.createIndex()
        return result

    peer = cocoeval.COCOeval(dataset(truth), dataset(predicted), "bbox")
    peer.params.maxDets = [most]
    peer.evaluate()
    peer.accumulate()
    return peer.eval["precision"][:, :, :3, 0, 0]


@pytest.mark.parametrize(("seed", "most"), [(0, 100), (1, 100), (2, 3)])
def test_every_curve_is_pycocotools(seed, most, monkeypatch):
    monkeypatch.setattr("spheroid.core.sphere.precision._PAIRS_AT_ONCE", 200)
    truth, predicted = crowded_scenes(seed)
    expected = coco_precision(truth, predicted, most)
    result = sphere.average_precision(truth, predicted, max_detections=most)
    assert list(result.per_class) == ["a", "b", "c"]
    assert np.allclose(np.stack([curves.precision for curves in result.per_class.values()], -1), expected)
    assert (result.ap, result.ap50, result.ap75) == pytest.approx(
        (expected.mean(), expected[0].mean(), expected[5].mean())
    )
    assert 0.1 < result.ap < 0.9


def test_a_curve_worked_by_hand():
    result = sphere.average_precision([[at(180), at(0)]], [[at(-180, 0.9), at(90, 0.8), at(0, 0.7)]])
    assert result.ap == pytest.approx((51 + 50 * 2 / 3) / 101)


def test_a_box_with_no_score_is_certain():
    assert sphere.average_precision([[at(0)]], [[at(90, 0.99), at(0)]]).ap == 1
    assert sphere.average_precision([[at(0)]], [[at(0, 0.99), at(90)]]).ap == 0.5


def test_a_crowd_excuses_only_its_own_class():
    truth = [at(0), at(0, label="cat"), at(90, fov_x=60, fov_y=60, crowd=True)]
    found = [
        at(lon, score, label=label)
        for lon, score in [(80, 0.9), (99, 0.8), (0, 0.5)]
        for label in ("object", "Cat")
    ]
    result = sphere.average_precision([truth], [found])
    assert {label: curves.ap for label, curves in result.per_class.items()} == pytest.approx(
        {"cat": 1 / 3, "object": 1}
    )


def test_what_does_not_count_is_reported():
    found = [at(0, 0.1), at(90, 0.9), at(0, label="dog")]
    result = sphere.average_precision([[at(0)]], [found], max_detections=1)
    assert result.ap == 0
    assert "dog" in result.warnings[0]
    assert "leaves out 1" in result.warnings[1]


def test_no_predictions_score_zero_and_no_truth_is_an_error():
    assert sphere.average_precision([[at(0)]], [[]]).ap == 0
    with pytest.raises(InputError, match="no true box"):
        sphere.average_precision([[]], [[at(0)]])


def test_matches_come_in_the_callers_order():
    truth = [at(90, label="lamp"), at(0), at(-90, crowd=True), at(40)]
    predicted = [at(1, 0.5), at(-90, 0.1), at(2, 0.9), at(90, 0.7), at(90, 0.2, label="Lamp")]
    right, excused, found = sphere.match_boxes(truth, predicted)
    assert right.tolist() == [False, False, True, False, True]
    assert excused.tolist() == [False, True, False, False, False]
    assert found.tolist() == [True, True, False, False]
    assert [flags.tolist() for flags in sphere.match_boxes([], [at(0)])] == [[False], [False], []]
    assert [flags.tolist() for flags in sphere.match_boxes([at(0)], [])] == [[], [], [False]]

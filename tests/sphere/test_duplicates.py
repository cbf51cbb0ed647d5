import pytest

from spheroid.core import sphere
from spheroid.core.records.boxes import Box


def with_iou(iou, label):
    """A small box within the drawn one, so that the IoU is the ratio of their widths."""
    return Box(0, 0, 2 * iou, 2, label=label, score=0.9)


@pytest.mark.parametrize(
    ("drawn_label", "detections", "expected"),
    [
        ("Chair", [(0.9, "chair"), (0.55, "chair"), (0.45, "chair")], [True, True, False]),
        ("chair", [(0.35, "chair"), (0.4, "chair")], [False, True]),
        ("chair", [(0.25, "chair"), (0.7, "couch"), (0.8, "couch")], [False, False, True]),
        ("stool", [(0.55, "chair"), (0.45, "chair")], [True, False]),
        ("chair", [], []),
    ],
)
def test_the_iou_that_makes_a_duplicate_depends_on_the_classes(drawn_label, detections, expected):
    boxes, drawn = [with_iou(*each) for each in detections], [Box(0, 0, 2, 2, label=drawn_label)]
    assert sphere.find_duplicates(boxes, drawn, ["chair", "couch"]).tolist() == expected

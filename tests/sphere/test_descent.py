import pytest
import torch

from spheroid.core import sphere
from spheroid.core.sphere.descent import descend, smooth_l1_loss


def box(*numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def test_smooth_l1_goes_the_short_way_round_and_turns_the_target_upright():
    # The errors are 4, 0.5, 0, 2 and 3 degrees.
    loss = smooth_l1_loss(box(178, 10.5, 20, 42, 13), box(-178, 10, 40, 20, 100))
    assert loss.item() == pytest.approx(3.5 + 0.125 + 0 + 1.5 + 2.5)


def test_only_the_iou_loss_leaves_a_distant_box_where_it_is():
    start, target = box(150, 0, 12, 12, 0), box(-175, 20, 24, 10, 30)
    for loss in (sphere.gldl_loss, smooth_l1_loss):
        path = descend(loss, start, target, [0.01, 3], 80)
        assert path.shape == (81, 2, 5)
        assert (path[0] == start).all()
        too_slow, arrived = sphere.iou(path[-1], target)
        assert too_slow == 0
        assert arrived > 0.95
    assert (descend(sphere.iou_loss, start, target, [3], 5) == start).all()


def test_the_first_step_is_as_long_as_the_rate():
    path = descend(smooth_l1_loss, box(0, 0, 20, 20, 0), box(10, -10, 30, 10, 0), [2], 10)
    assert path[1, 0].tolist() == pytest.approx([2, -2, 22, 18, 0])


def test_a_speck_can_be_reached_and_no_box_turns_inside_out():
    target = box(0, 0, 0.2, 0.1, 0)
    path = descend(smooth_l1_loss, box(0, 0, 1, 1, 0), target, [0.1, 30], 80)
    assert sphere.iou(path[-1, 0], target) > 0.8
    assert path[..., 2:4].min() > 0

import pytest
import torch

from spheroid.core import sphere
from spheroid.core.sphere.placement import placement


@pytest.mark.parametrize(
    ("roll_fraction", "transport_fraction"), [(0, 0), (0.4, 0), (1, 0), (1, 0.3), (1, 1)]
)
def test_the_covariance_is_t_r_l_at_every_stage(random_boxes, roll_fraction, transport_fraction):
    boxes = random_boxes(50)
    placed, turn, move = placement(boxes, roll_fraction, transport_fraction)
    variances = torch.nn.functional.pad(torch.deg2rad(boxes[:, 2:4] / 2).tan() ** 2, (0, 1))
    mean, covariance = sphere.gaussian(placed)
    torch.testing.assert_close(covariance, move @ turn @ variances.diag_embed() @ turn.mT @ move.mT)
    torch.testing.assert_close(mean, move[..., 2])


def test_it_starts_unturned_at_the_pole_and_ends_on_the_box(random_boxes, rotation_of):
    boxes = random_boxes(50)
    for matrix in placement(boxes, 0, 0)[1:]:
        torch.testing.assert_close(matrix, torch.eye(3, dtype=torch.float64).expand(50, 3, 3))
    placed, turn, move = placement(boxes, 1, 1)
    torch.testing.assert_close(placed, boxes)
    torch.testing.assert_close(turn[:, 1, 0], torch.deg2rad(boxes[:, 4]).sin())
    torch.testing.assert_close(move @ turn, torch.from_numpy(rotation_of(boxes).as_matrix())[..., [1, 2, 0]])

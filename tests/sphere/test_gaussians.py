import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.distributions import MultivariateNormal, kl_divergence
from torch.testing import assert_close

from spheroid.core import sphere


def box(*angles):
    return torch.tensor(angles, dtype=torch.float64)


def test_gaussian_at_the_origin():
    mean, covariance = sphere.gaussian(box(0, 0, 90, 60, 0))
    assert_close(mean, box(1, 0, 0))
    assert_close(covariance, box(0, 1, 1 / 3).diag())


def test_gaussian_turns_with_its_box_and_stays_in_the_tangent_plane(random_boxes, rotation_of):
    boxes = random_boxes(100)
    turn = torch.from_numpy(rotation_of(boxes).as_matrix())
    variances = torch.nn.functional.pad(torch.deg2rad(boxes[:, 2:4] / 2).tan() ** 2, (1, 0))
    assert_close(sphere.gaussian(boxes), (turn[..., 0], turn @ variances.diag_embed() @ turn.mT))


def test_divergence_is_torchs_after_parallel_transport(random_boxes):
    predicted, target = random_boxes(2, 200)
    (start, ours), (end, theirs) = sphere.gaussian(predicted), sphere.gaussian(target)
    axis = torch.nn.functional.normalize(torch.linalg.cross(start, end), dim=-1)
    arc = (start * end).sum(-1, keepdim=True).acos()
    carry = torch.from_numpy(Rotation.from_rotvec((arc * axis).numpy()).as_matrix())
    plane = sphere.frame(target)[:, :2]
    offset = (plane @ (arc * torch.linalg.cross(end, axis))[..., None])[..., 0]
    expected = kl_divergence(
        MultivariateNormal(offset, plane @ carry @ ours @ carry.mT @ plane.mT),
        MultivariateNormal(torch.zeros_like(offset), plane @ theirs @ plane.mT),
    )
    assert_close(sphere.kl_divergence(predicted, target), expected)


def test_three_dimensional_form_is_torchs(random_boxes):
    pair = random_boxes(2, 100)
    normals = [
        MultivariateNormal(mean, covariance + 0.3 * mean[:, :, None] * mean[:, None])
        for mean, covariance in map(sphere.gaussian, pair)
    ]
    assert_close(sphere.kl_divergence(*pair, radial_variance=0.3), kl_divergence(*normals))


def test_divergence_grows_all_the_way_to_the_antipode():
    target = box(0, 0, 90, 20, 0)
    predicted = target.repeat(181, 1)
    predicted[:, 0] = torch.arange(181)
    assert_close(sphere.kl_divergence(predicted, target), torch.deg2rad(predicted[:, 0]) ** 2 / 2)


@given(st.integers(0, 10**6))
def test_divergence_is_blind_to_rotation_and_to_how_a_box_is_written(random_boxes, turned, seed):
    predicted, target = random_boxes(2, 20, seed=seed)
    expected = sphere.kl_divergence(predicted, target)
    assert_close(sphere.kl_divergence(turned(predicted, seed), turned(target, seed)), expected)
    assert_close(sphere.kl_divergence(predicted[:, [0, 1, 3, 2, 4]] + box(0, 0, 0, 0, 90), target), expected)


def test_loss_follows_the_paper():
    divergence = math.radians(30) ** 2 / 2
    found = sphere.gldl_loss(box(30, 0, 90, 90, 0), box(0, 0, 90, 90, 0))
    assert found.item() == pytest.approx(1 - 1 / (2 + math.sqrt(divergence)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("radial_variance", [None, 1.0])
def test_loss_has_finite_gradients_at_matches_antipodes_and_extremes(dtype, radial_variance):
    places = [(0, 0), (180, 0), (0, 90), (0, -90), (33, 44), (-147, -44)]
    boxes = box(*[(*place, *size, 0) for place in places for size in [(0.05, 0.05), (30, 60), (179, 1)]])
    predicted = boxes.to(dtype).requires_grad_()
    loss = sphere.gldl_loss(predicted[:, None], predicted.detach(), radial_variance=radial_variance)
    loss.sum().backward()
    assert np.allclose(loss.diagonal().tolist(), 0.5, atol=1e-3)
    assert ((loss >= 0.5) & (loss <= 1)).all()
    assert predicted.grad.isfinite().all()


def test_gradients_match_finite_differences(random_boxes):
    predicted, target = random_boxes(2, 8)
    predicted[0, :2] = target[0, :2]
    assert torch.autograd.gradcheck(sphere.gldl_loss, (predicted.requires_grad_(), target.requires_grad_()))


LOSSES = [
    sphere.gldl_loss,
    partial(sphere.gldl_loss, radial_variance=1.0),
    sphere.kl_divergence,
    sphere.iou_loss,
]
INVALID_SIDES = [-1e6, -330, -180, -30, -1e-9, 0, 180, 181, 360, 390, 1e6]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("loss", LOSSES)
def test_invalid_sides_have_a_finite_loss_whose_gradient_points_back(loss, dtype):
    sides = [*INVALID_SIDES, 20]
    predicted = box(*[(3, 2, x, y, 5) for x in sides for y in sides]).to(dtype).requires_grad_()
    values = loss(predicted, box(0, 0, 30, 20, 0).to(dtype))
    values.sum().backward()
    fov, slope = predicted[:, 2:4], predicted.grad[:, 2:4]
    assert values.dtype == dtype and values.isfinite().all() and predicted.grad.isfinite().all()
    assert (slope[fov <= 0] < -0.01).all() and (slope[fov >= 180] > 0.01).all()
    assert (values[:-1] > values[-1]).all()
    assert loss(predicted[:, None], predicted).isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("loss", [sphere.gldl_loss, sphere.iou_loss])
def test_descent_from_invalid_sides_reaches_the_target(loss, dtype):
    sides = [(-200, 20), (-30, -20), (0, 0), (0, 20), (180, 20), (250, -40), (300, 300)]
    predicted = box(*[(0, 0, *pair, 0) for pair in sides]).to(dtype)
    target, fov = box(0, 0, 30, 20, 0).to(dtype), predicted[:, 2:4].clone().requires_grad_()
    optimiser = torch.optim.Adam([fov], lr=3, betas=(0.9, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 300)
    for _ in range(300):
        optimiser.zero_grad()
        loss(torch.cat([predicted[:, :2], fov, predicted[:, 4:]], dim=1), target).sum().backward()
        optimiser.step()
        schedule.step()
    assert_close(fov.detach(), target[2:4].expand_as(fov), atol=0.1, rtol=0)


def test_iou_does_not_wrap_a_side_round_to_a_valid_one():
    found = sphere.iou(box(*[(0, 0, side, 20, 0) for side in (-330, 0, 180, 390)]), box(0, 0, 30, 20, 0))
    share = 4 * math.asin(math.sin(math.radians(15)) * math.sin(math.radians(10))) / (2 * math.radians(20))
    assert found.tolist() == pytest.approx([0, 0, share, share], abs=1e-6)

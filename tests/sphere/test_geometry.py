import math
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from spheroid.core import sphere


def box(*angles):
    return torch.tensor(angles, dtype=torch.float64)


def test_importing_the_packages_leaves_the_heavy_libraries_alone():
    code = (
        "import sys, spheroid.core.sphere, spheroid.cli.detect;"
        "print({'torch', 'transformers', 'PIL', 'pyvista'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_directions_follow_the_convention():
    lon, lat = box(0, 90, 180, 10), box(0, 0, 0, 90)
    expected = torch.tensor([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, 0, 1]], dtype=torch.float64)
    assert_close(sphere.directions(lon, lat), expected)


def test_lon_lat_inverts_directions_of_any_length(random_boxes):
    lon, lat = random_boxes(4, 50)[..., :2].unbind(-1)
    assert_close(sphere.lon_lat(7 * sphere.directions(lon, lat)), (lon, lat))


def test_pixels_run_from_the_top_left():
    lon, lat = sphere.lon_lat(sphere.pixel_directions(2, 4))
    assert_close(lon, torch.tensor([[-135.0, -45, 45, 135]] * 2))
    assert_close(lat, torch.tensor([[45.0] * 4, [-45.0] * 4]))


def test_frame_agrees_with_scipy(random_boxes, rotation_of):
    boxes = random_boxes(100)
    expected = torch.from_numpy(rotation_of(boxes).as_matrix()).mT[:, [1, 2, 0]]
    assert_close(sphere.frame(boxes), expected)


def test_roll_lifts_the_right_side():
    assert_close(sphere.frame(box(0, 0, 10, 10, 30))[0], box(0, math.sqrt(3) / 2, 0.5))


def test_a_right_angled_box_is_the_face_of_a_cube():
    face = box(0, 0, 90, 90, 0)
    assert_close(sphere.corners(face), box([1, -1, -1], [1, 1, -1], [1, 1, 1], [1, -1, 1]))
    assert sphere.area(face) == pytest.approx(4 * math.pi / 6)


def test_area_and_contains_agree_with_counting_pixels(random_boxes):
    boxes = random_boxes(6, fov=(30, 170))
    rays = sphere.pixel_directions(200, 400, dtype=torch.float64)
    weights = rays[..., :2].norm(dim=-1) * (math.pi / 200) ** 2
    counted = (sphere.contains(boxes[:, None, None], rays) * weights).sum((1, 2))
    assert_close(counted, sphere.area(boxes), rtol=0.01, atol=0)


def test_outline_is_evenly_spaced_along_the_border(random_boxes):
    boxes = random_boxes(20, fov=(1, 179))
    points = sphere.outline(boxes, 8)
    assert_close(points[:, ::8], F.normalize(sphere.corners(boxes), dim=-1))
    steps = (points.roll(-1, dims=1) - points).norm(dim=-1).reshape(20, 4, 8)
    assert_close(steps, steps[..., :1].expand_as(steps))
    margin = box(0, 0, 1e-6, 1e-6, 0)
    assert sphere.contains((boxes + margin)[:, None], points).all()
    assert not sphere.contains((boxes - margin)[:, None], points).any()


def test_enclosing_box_recovers_a_box_from_its_outline(random_boxes):
    boxes = random_boxes(50, fov=(1, 60)) * box(1, 0.6, 1, 1, 0)
    lopsided = torch.cat([sphere.outline(boxes, 4), sphere.corners(boxes)[:, :1].expand(-1, 10, -1)], dim=1)
    assert_close(sphere.enclosing_box(lopsided), boxes, atol=0.01, rtol=0)


def test_enclosing_box_holds_every_point_even_at_the_poles(random_boxes):
    boxes = random_boxes(200, fov=(1, 120))
    boxes[:100, 1] = torch.linspace(80, 90, 100)
    points = sphere.from_plane(boxes, torch.from_numpy(np.random.default_rng(1).uniform(-1, 1, (200, 30, 2))))
    found = sphere.enclosing_box(points)
    assert sphere.contains((found + box(0, 0, 1e-9, 1e-9, 0))[:, None], points).all()
    assert (found[:, 2:4].amax(-1) < 1.5 * boxes[:, 2:4].norm(dim=-1)).all()


@pytest.mark.parametrize("fov", [(0.01, 1), (1, 60), (60, 175)])
def test_enclosing_box_with_roll_recovers_any_box(fov, random_boxes):
    boxes = random_boxes(3, 20, fov=fov)
    boxes[0, :, 1] = 90
    lopsided = torch.cat(
        [sphere.outline(boxes, 3), sphere.corners(boxes)[..., :1, :].expand(3, 20, 20, 3)], -2
    )
    with torch.device("meta"):
        found = sphere.enclosing_box(lopsided, roll=True)
    assert sphere.iou(found, boxes).min() > 0.998
    assert found[..., 4].abs().max() <= 45
    assert sphere.contains((found + box(0, 0, 1e-9, 1e-9, 0))[..., None, :], lopsided).all()


def test_enclosing_box_recovers_upright_boxes_that_are_huge_or_at_a_pole(random_boxes):
    boxes = random_boxes(60, fov=(5, 175)) * box(1, 1, 1, 1, 0)
    boxes[:30, 1] = torch.linspace(80, 89.5, 30)
    lopsided = sphere.corners(boxes)[:, [0] * 20 + [1, 2, 3]]
    assert sphere.iou(sphere.enclosing_box(lopsided), boxes).min() > 0.99


@pytest.mark.parametrize("roll", [False, True])
def test_enclosing_box_of_one_direction_and_of_none(roll):
    point = sphere.directions(box(20), box(30))
    assert_close(sphere.enclosing_box(point, roll=roll)[:4], box(20, 30, 0, 0))
    assert sphere.enclosing_box(torch.ones(0, 5, 3), roll=roll).shape == (0, 5)
    with pytest.raises(ValueError, match="N > 0"):
        sphere.enclosing_box(point[:0], roll=roll)


def test_rotation_carries_the_corners_along(random_boxes, rotation_of):
    boxes = random_boxes(100)
    turns = rotation_of(random_boxes(100, seed=1)).as_matrix()
    # The first ten land on a pole, where longitude means nothing.
    turns[:10] = (rotation_of(box([0, 90, 1, 1, 0])) * rotation_of(boxes[:10]).inv()).as_matrix()
    turns = torch.from_numpy(turns)
    assert_close(sphere.corners(sphere.rotate(boxes, turns)), sphere.corners(boxes) @ turns.mT)
    quarter = box([0, -1, 0], [1, 0, 0], [0, 0, 1])
    assert_close(sphere.rotate(box(10, 20, 30, 40, 50), quarter), box(100, 20, 30, 40, 50))


def test_canonical_form_is_the_same_box(random_boxes):
    boxes = 3 * random_boxes(200) / box(1, 3, 3, 3, 1)
    found = sphere.canonical(boxes)
    assert sphere.iou(found, boxes).min() > 1 - 1e-9
    assert (found.abs().amax(0)[[0, 4]] <= box(180, 45)).all()
    assert sphere.canonical(box(180, 1, 20, 30, 45)).tolist() == [-180, 1, 30, 20, -45]


SINGLE = [
    sphere.canonical,
    lambda boxes: sphere.rotate(boxes, torch.eye(3, device="cpu")),
    sphere.frame,
    sphere.corners,
    sphere.outline,
    sphere.area,
    lambda boxes: sphere.gaussian(boxes)[1],
]
PAIRED = [sphere.iou, sphere.iou_loss, sphere.intersection, sphere.kl_divergence, sphere.gldl_loss]
EVERY = SINGLE + [lambda boxes, function=function: function(boxes, boxes + 1) for function in PAIRED]


@pytest.mark.parametrize("function", EVERY)
@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (2, 0, 3)])
def test_any_batch_shape_type_and_default_device(function, shape, random_boxes):
    boxes = random_boxes(*shape)
    expected = function(boxes)
    with torch.device("meta"):
        single = function(boxes.float())
    assert single.shape[: len(shape)] == shape
    assert_close(single, expected.float(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("function", EVERY)
def test_whole_numbers_are_boxes_too(function):
    whole = torch.tensor([10, 20, 30, 40, 5])
    assert_close(function(whole), function(whole.float()))


@pytest.mark.parametrize("function", EVERY)
def test_four_numbers_are_refused(function):
    with pytest.raises(ValueError, match=r"\(\.\.\., 5\)"):
        function(torch.ones(5, 4))

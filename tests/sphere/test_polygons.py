import math

import pytest
import torch

from spheroid.core import sphere
from spheroid.core.sphere.polygons import clip_polygon, overlap_polygon


def area_of(polygon):
    """By signed triangles from the first corner."""
    a, b, c = polygon[:1], polygon[1:-1], polygon[2:]
    volume = (a * torch.linalg.cross(b, c)).sum(-1)
    return 2 * torch.atan2(volume, 1 + (a * b + b * c + c * a).sum(-1)).sum()


def test_the_overlap_has_the_area_that_s2_finds(random_boxes, peer_iou):
    first, second = random_boxes(2, 150, fov=(20, 175))
    shared = torch.stack([area_of(overlap_polygon(*pair)) for pair in zip(first, second, strict=True)])
    assert 40 < shared.count_nonzero() < 140
    iou = shared / (sphere.area(first) + sphere.area(second) - shared)
    torch.testing.assert_close(iou, peer_iou(first, second), rtol=0, atol=1e-9)


def test_a_box_overlaps_itself_wholly_and_its_antipode_not_at_all(random_boxes):
    for box in random_boxes(30):
        assert area_of(overlap_polygon(box, box)) == pytest.approx(sphere.area(box).item())
        opposite = box * torch.tensor([1, -1, 1, 1, -1]) + torch.tensor([180, 0, 0, 0, 0])
        assert len(overlap_polygon(box, opposite)) == 0


def test_half_an_octant():
    octant, pole = torch.eye(3, dtype=torch.float64), torch.tensor([[1, -1, 0]], dtype=torch.float64)
    assert area_of(clip_polygon(octant, pole)) == pytest.approx(math.pi / 4)

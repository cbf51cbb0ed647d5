import torch
import torch.nn.functional as F
from torch.testing import assert_close

from spheroid.core import sphere


def test_sampling_at_pixel_centres_returns_the_image():
    image = torch.randint(256, (8, 16, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    found = sphere.sample_panorama(image, sphere.pixel_directions(8, 16, dtype=torch.float64))
    assert_close(found, image.double())


def test_sampling_blends_across_the_seam():
    image = torch.tensor([[10.0, 0, 0, 30]] * 2)[..., None]
    assert sphere.sample_panorama(image, torch.tensor([-1.0, 0, 0])).item() == 20


def test_views_see_what_lies_in_their_direction(random_boxes):
    image = sphere.pixel_directions(256, 512, dtype=torch.float64)
    boxes = random_boxes(10)
    boxes[:3, :2] = torch.tensor([[180, 0], [0, 90], [30, -90]])
    with torch.device("meta"):
        views = sphere.tangent_views(image, boxes, 9, 15)
    assert_close(views, F.normalize(sphere.view_directions(boxes, 9, 15), dim=-1), atol=0.01, rtol=0)
    assert_close(views[:, 4, 7], sphere.directions(boxes[:, 0], boxes[:, 1]), atol=0.01, rtol=0)


def test_views_are_not_mirrored():
    image = torch.zeros(90, 180, 1)
    image[:45, :90], image[:45, 90:], image[45:, :90], image[45:, 90:] = 1, 2, 3, 4
    upright, rolled = sphere.tangent_views(image, torch.tensor([[0, 0, 60, 60, 0], [0, 0, 60, 60, 90]]), 2, 2)
    assert upright[..., 0].tolist() == [[1, 2], [3, 4]]
    assert rolled[..., 0].tolist() == [[3, 1], [4, 2]]

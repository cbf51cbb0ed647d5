import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from spheroid.core import sphere


@pytest.fixture(scope="session")
def random_boxes():
    """Makes float64 boxes of a batch shape, anywhere on the sphere and at any roll."""

    def make(*shape, seed=0, fov=(2, 150)):
        low, high = [-180, -90, fov[0], fov[0], -180], [180, 90, fov[1], fov[1], 180]
        return torch.from_numpy(np.random.default_rng(seed).uniform(low, high, (*shape, 5)))

    return make


@pytest.fixture(scope="session")
def rotation_of():
    """SciPy's account of `(N, 5)` boxes: the rotations that take x, y and z to their centre, right and up."""
    return lambda boxes: Rotation.from_euler("ZYX", boxes[:, [0, 1, 4]].numpy() * [1, -1, 1], degrees=True)


@pytest.fixture(scope="session")
def turned(rotation_of):
    """Gives `(N, 5)` boxes as they lie after a random turn of the whole sphere."""

    def turn(boxes, seed):
        rotation = Rotation.from_quat(np.random.default_rng(seed).normal(size=4)) * rotation_of(boxes)
        result = boxes.clone()
        result[:, [0, 1, 4]] = torch.from_numpy(rotation.as_euler("ZYX", degrees=True) * [1, -1, 1])
        return result

    return turn


@pytest.fixture(scope="session")
def peer_iou():
    """IoU of aligned `(N, 5)` boxes by Google's S2."""
    spherely = pytest.importorskip("spherely")

    def polygons(boxes):
        rings = torch.stack(sphere.lon_lat(sphere.corners(boxes)), dim=-1).tolist()
        return np.array([spherely.create_polygon([tuple(point) for point in ring]) for ring in rings])

    def iou(first, second):
        first, second = polygons(first), polygons(second)
        shared = spherely.area(spherely.intersection(first, second))
        return torch.from_numpy(shared / (spherely.area(first) + spherely.area(second) - shared))

    return iou

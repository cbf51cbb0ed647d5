"""Generated clouds whose truth is known, for examples, tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import SHAPES, Ellipsoid, Shape, Sphere


@dataclass(frozen=True, eq=False)
class SyntheticCloud:
    """Generated points `(N, 3)`, with the shape that they were drawn from."""

    points: Floats
    truth: Shape
    size: float
    """The radius, mean semi-axis or mean half side: what noise and errors are measured against."""
    is_inlier: np.ndarray


def make_cloud(
    shape: str = "ellipsoid",
    *,
    count: int = 1000,
    noise: float = 0.01,
    outlier_share: float = 0.0,
    half: bool = False,
    axis_ratio: float = 3.0,
    skewed: bool = False,
    clumped: bool = False,
    unit: float = 1.0,
    offset: float = 1.0,
    seed: int = 0,
) -> SyntheticCloud:
    """Generate `count` points: a random shape in a random pose, among outliers.

    The shape's size is `unit`. `noise`, and its distance from the origin, `offset`, are multiples of that.
    With `half`, only half of its surface has points. The outliers fill its bounding box, grown by half. If
    `skewed`, that box is turned, stretched and moved off centre. If `clumped`, half of them gather in three
    to six dense Gaussian clumps.
    """
    if shape not in SHAPES:
        raise ValueError(f"There is no shape called {shape!r}.")
    rng = np.random.default_rng(seed)
    center = unit * offset * _random_direction(rng)
    axes = Rotation.random(random_state=rng).as_matrix()
    truth = SHAPES[shape].example(center, axes, unit, axis_ratio, rng)
    outliers = round(count * outlier_share)
    surface = sample_surface(truth, count - outliers, rng, half=half)
    surface += rng.normal(scale=noise * unit, size=surface.shape)
    points = np.concatenate([surface, _outliers(truth, outliers, unit, skewed, clumped, rng)])
    order = rng.permutation(count)
    return SyntheticCloud(points[order], truth, unit, order < len(surface))


def sample_surface(shape: Shape, count: int, rng: np.random.Generator, *, half: bool = False) -> Floats:
    """Return points `(count, 3)`, uniform by area over the shape, or with `half` over a random half of it."""
    facing = _random_direction(rng)
    steps = (np.arange(256) + 0.5) / 256
    u, v = (grid.reshape(-1, 1) for grid in np.meshgrid(steps, steps))
    area = shape.area_element(u, v)
    if half and isinstance(shape, Ellipsoid | Sphere):
        area *= (shape.surface(u, v) - shape.center) @ facing > 0
    elif half:
        area *= u[:, 0] < 0.5
    cells = rng.choice(len(area), size=count, p=area / area.sum())
    jitter = rng.uniform(-0.5, 0.5, size=(2, count, 1)) / len(steps)
    return shape.surface(u[cells] + jitter[0], v[cells] + jitter[1])


def _outliers(
    shape: Shape, count: int, size: float, skewed: bool, clumped: bool, rng: np.random.Generator
) -> Floats:
    """Return outliers `(count, 3)` about the shape, as `make_cloud` describes them."""
    axes = Rotation.random(random_state=rng).as_matrix() if skewed else np.eye(3)
    corners = shape.mesh(24)[0] @ axes.T
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    sides = 1.5 * np.maximum(np.ptp(corners, axis=0), size / 2)
    if skewed:
        sides *= rng.uniform(0.9, 1.5, size=3)
        middle += sides * rng.uniform(-0.2, 0.2, size=3)
    points = middle + sides * rng.uniform(-0.5, 0.5, size=(count, 3))
    if clumped and count >= 12:
        clumps = rng.integers(3, 7)
        member = rng.integers(clumps, size=count // 2)
        widths = size * rng.uniform(0.05, 0.25, size=(clumps, 1))
        points[: count // 2] = points[-clumps:][member] + widths[member] * rng.normal(size=(count // 2, 3))
    turned: Floats = points @ axes
    return turned


def _random_direction(rng: np.random.Generator) -> Floats:
    vector = rng.normal(size=3)
    return vector / np.linalg.norm(vector)

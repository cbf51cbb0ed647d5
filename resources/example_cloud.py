"""The built-in point cloud: a noisy ellipsoid among outliers."""

import numpy as np
from scipy.spatial.transform import Rotation

from spheroid.core.records.clouds import Cloud

CENTER = (1.0, 2.0, 3.0)
SEMI_AXES = (3.0, 2.0, 1.5)
NOISE = 0.04
_INLIERS, _OUTLIERS = 3000, 2000


def example_cloud() -> Cloud:
    random = np.random.default_rng(7)
    directions = random.normal(size=(3 * _INLIERS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # Stretching a sphere crowds the tips; keeping points in proportion to the stretch evens them out.
    stretch = np.linalg.norm(directions / SEMI_AXES, axis=1) * min(SEMI_AXES)
    surface = (directions * SEMI_AXES)[random.random(len(stretch)) < stretch][:_INLIERS]
    turned = Rotation.from_euler("ZYX", [30, -25, 40], degrees=True).apply(surface)
    inliers = turned + random.normal(scale=NOISE, size=turned.shape)
    outliers = random.normal(scale=(2.6, 2.6, 1.7), size=(_OUTLIERS, 3))
    note = (
        f"Generated: {_INLIERS:,} points with noise {NOISE} on an ellipsoid with centre {CENTER} and "
        f"semi-axes {SEMI_AXES}, and {_OUTLIERS:,} outliers."
    )
    return Cloud(np.concatenate([inliers, outliers]) + CENTER, (note,))

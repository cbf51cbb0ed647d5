"""The built-in point cloud: a noisy ellipsoid among outliers."""

import numpy as np
from scipy.spatial.transform import Rotation

from spheroid.core.fitting.synthetic import sample_surface
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.shapes import Ellipsoid

CENTER = (1.0, 2.0, 3.0)
SEMI_AXES = (3.0, 2.0, 1.5)
NOISE = 0.04
_INLIERS, _OUTLIERS = 3000, 2000


def example_cloud() -> Cloud:
    random = np.random.default_rng(7)
    axes = Rotation.from_euler("ZYX", [30, -25, 40], degrees=True).as_matrix().T
    surface = sample_surface(Ellipsoid(np.zeros(3), np.array(SEMI_AXES), axes), _INLIERS, random)
    inliers = surface + random.normal(scale=NOISE, size=surface.shape)
    # Outliers are uniform in a solid ellipsoid, as the paper's method assumes them to be uniform.
    directions = Rotation.random(_OUTLIERS, random_state=random).as_matrix()[:, 0]
    outliers = directions * random.random((_OUTLIERS, 1)) ** (1 / 3) * (6, 6, 4)
    note = (
        f"Generated: {_INLIERS:,} points with noise {NOISE} on an ellipsoid with centre {CENTER} and "
        f"semi-axes {SEMI_AXES}, and {_OUTLIERS:,} outliers."
    )
    return Cloud(np.concatenate([inliers, outliers]) + CENTER, (note,))

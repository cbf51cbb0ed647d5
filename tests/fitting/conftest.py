import numpy as np
import pytest


@pytest.fixture
def error():
    """Return a function for the largest error in the centre or a semi-axis, over the true mean semi-axis."""

    def measure(shape, truth):
        offset = np.linalg.norm(shape.center - truth.center)
        return max(offset, np.abs(shape.semi_axes - truth.semi_axes).max()) / truth.semi_axes.mean()

    return measure

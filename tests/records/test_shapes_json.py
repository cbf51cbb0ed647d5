import json

import numpy as np
import pytest

from spheroid.core.records.shapes import SHAPES, Cone


@pytest.mark.parametrize("kind", SHAPES.values())
def test_a_shape_comes_back_from_its_json(kind):
    shape = kind.example(np.array([1.0, 2, 3]), np.eye(3), 2.0, 3.0, np.random.default_rng(0))
    again = kind.from_dict(json.loads(json.dumps(shape.to_dict())))
    assert np.array_equal(again.mesh(8)[0], shape.mesh(8)[0])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("apex", None),
        ("apex", [1, 2]),
        ("apex", [1, 2, 1e200]),
        ("apex", {"x": 1}),
        ("axis", [0, 0, 2]),
        ("half_angle_degrees", 90),
        ("half_angle_degrees", "wide"),
        ("height_range", [0, float("nan")]),
    ],
)
def test_an_invalid_field_is_named(key, value):
    values = {"apex": [0, 0, 0], "axis": [0, 0, 1], "half_angle_degrees": 30, "height_range": [0, 1]}
    with pytest.raises(ValueError, match=key):
        Cone.from_dict(values | {key: value})

import csv
import json

import numpy as np
import pytest
import trimesh

from spheroid.core.errors import InputError
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.exports import POINT_SUFFIXES, SHAPE_SUFFIXES, write_points, write_shapes
from spheroid.core.records.fits import Fit, Segmentation
from spheroid.core.records.shapes import Ellipsoid, Sphere

ORIGIN = np.array([512_345.678, 5_412_345.678, 1 / 3])
POINTS = ORIGIN + np.outer([1, 6, 2, 7, np.nan], [1, 0, 0])


def unit_ball(shape, probability):
    return Fit(
        shape=shape,
        method="surface",
        sigma=0.01,
        inlier_fraction=0.5,
        coverage=1.0,
        reliable=False,
        warnings=("Few points, little trust.",),
        std_errors={"center": [0.1, 0.2, np.inf]},
        dropped=1,
        inlier_probability=np.array(probability),
        distance=np.linalg.norm(POINTS - shape.center, axis=1) - 1,
        history=(),
    )


FOUND = Segmentation.from_fits(
    (
        unit_ball(Sphere(ORIGIN, 1.0), [0.9, 0.8, 0.3, 0.1, 0]),
        unit_ball(Ellipsoid(ORIGIN + np.array([10, 0, 0]), np.ones(3), np.eye(3)), [0, 0.1, 0, 0.2, 0]),
    ),
    np.array([0, 0, -1, -1, -1]),
    dropped=1,
)
NOTHING = Segmentation.from_fits((), np.full(5, -1), dropped=1)


def point_values(path):
    if path.suffix == ".csv":
        return np.genfromtxt(path, delimiter=",", names=True)
    with path.open("rb") as stream:
        return trimesh.exchange.ply.load_ply(stream)["metadata"]["_ply_raw"]["vertex"]["data"]


@pytest.mark.parametrize("suffix", POINT_SUFFIXES)
@pytest.mark.parametrize(
    ("segmentation", "distance", "probability"),
    [(FOUND, [0, 5, 1, 2, np.nan], [0.9, 0.8, 0.3, 0.2, 0]), (NOTHING, [np.nan] * 5, [0] * 5)],
)
def test_every_point_is_written_with_its_own_or_the_nearest_shape(
    tmp_path, suffix, segmentation, distance, probability
):
    path = tmp_path / f"points{suffix}"
    write_points(path, POINTS, segmentation)
    np.testing.assert_array_equal(read_cloud(path).points, POINTS)
    values = point_values(path)
    np.testing.assert_array_equal(values["label"], segmentation.labels)
    np.testing.assert_allclose(values["distance"], distance, atol=1e-9)
    np.testing.assert_array_equal(values["inlier_probability"], probability)


@pytest.mark.parametrize("suffix", [".ply", ".OBJ", ".stl"])
def test_meshes_are_closed_and_exact_at_survey_coordinates(tmp_path, suffix):
    path = tmp_path / f"shapes{suffix}"
    write_shapes(path, FOUND)
    offsets = read_cloud(path).points - ORIGIN
    second = offsets[:, 0] > 5
    offsets[second, 0] -= 10
    assert second.mean() == pytest.approx(0.5, abs=0.001)
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), 1, atol=0.002)
    mesh = trimesh.load_mesh(path).apply_translation(-ORIGIN)
    assert mesh.is_watertight and mesh.volume == pytest.approx(8 * np.pi / 3, rel=0.01)


def test_parameters_are_written_as_json_and_csv(tmp_path):
    write_shapes(tmp_path / "shapes.json", FOUND)
    assert json.loads((tmp_path / "shapes.json").read_text()) == FOUND.to_dict()
    write_shapes(tmp_path / "shapes.csv", FOUND)
    sphere, ellipsoid = csv.DictReader((tmp_path / "shapes.csv").read_text().splitlines())
    assert [float(sphere[f"center_{axis}"]) for axis in "xyz"] == ORIGIN.tolist()
    assert (sphere["shape"], sphere["points"], sphere["radius"], sphere["semi_axes_1"]) == (
        "sphere",
        "2",
        "1.0",
        "",
    )
    assert (ellipsoid["label"], ellipsoid["axes_2_y"], ellipsoid["std_errors_center_z"]) == ("1", "1.0", "")
    assert ellipsoid["warnings"] == "Few points, little trust."


@pytest.mark.parametrize("suffix", SHAPE_SUFFIXES)
def test_no_shapes_give_an_empty_table_but_no_mesh(tmp_path, suffix):
    path = tmp_path / f"shapes{suffix}"
    path.write_text("earlier")
    if suffix in (".json", ".csv"):
        write_shapes(path, NOTHING)
        assert "shape" in path.read_text()
    else:
        with pytest.raises(InputError, match="no shape was found"):
            write_shapes(path, NOTHING)
        assert path.read_text() == "earlier"


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "shapes.obj"
    path.write_text("earlier")
    monkeypatch.setattr(np, "savetxt", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_shapes(path, FOUND)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_wrong_requests_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.ply"):
        write_points(tmp_path / "points.las", POINTS, FOUND)
    with pytest.raises(InputError, match="fitted to 5 points"):
        write_points(tmp_path / "points.csv", POINTS[:4], FOUND)

import csv
import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from spheroid.core.errors import InputError
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.exports import SHAPE_SUFFIXES, write_points, write_shapes
from spheroid.core.records.fits import Fit, Segmentation
from spheroid.core.records.shapes import Cylinder, Ellipsoid, Plane, Sphere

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


@pytest.mark.parametrize("suffix", [".csv", ".ply"])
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
    np.testing.assert_array_equal(values["number"], segmentation.labels + 1)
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
    assert json.loads((tmp_path / "shapes.json").read_text()).items() >= FOUND.to_dict().items()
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
        write_points(tmp_path / "points.e57", POINTS, FOUND)
    with pytest.raises(InputError, match="fitted to 5 points"):
        write_points(tmp_path / "points.csv", POINTS[:4], FOUND)


def scene_of(shapes, clouds, patches=None):
    fits = [replace(FOUND[0], shape=shape) for shape in shapes]
    labels = np.arange(len(clouds)).repeat([len(each) for each in clouds])
    values = np.full(len(labels), 0.9), np.zeros(len(labels))
    return Segmentation.from_labels(fits, np.vstack(clouds), labels, patches, *values, 0)


def covering(name, count, random):
    """A shape about the origin, points on a part of it, and that part's area, pieces and Euler number."""
    flat = random.uniform(-1, 1, (count, 3)) * (1, 1, 0)
    x, y, radius = *flat.T[:2], np.linalg.norm(flat, axis=1)
    ball = random.normal(size=(count, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    tube = np.column_stack([np.cos(np.pi * x), np.sin(np.pi * x), 5 * y])
    plane = Plane(ORIGIN, np.eye(3)[2], np.eye(3)[:2], np.array([2.0, 2.0]))
    return {
        "table around a mug": (plane, flat[radius > 0.3], 4 - 0.09 * np.pi, 1, 0),
        "L": (plane, flat[(x < 0) | (y < 0)], 3, 1, 1),
        "washer": (plane, flat[(radius > 0.6) & (radius < 1)], 0.64 * np.pi, 1, 0),
        "two faces and strays": (plane, np.vstack([flat[abs(x) > 0.5], flat[:5] / 4]), 2, 2, 2),
        "half pipe": (Cylinder(ORIGIN, np.eye(3)[2], 1.0, 10.0), tube[tube[:, 1] < 0], 10 * np.pi, 1, 1),
        "bowl": (Sphere(ORIGIN, 1.0), ball[ball[:, 0] < 0], 2 * np.pi, 1, 1),
        "small cap": (Sphere(ORIGIN - (0, 0, 300), 300.0), flat[radius < 1], np.pi, 1, 1),
        "pebble": (Sphere(ORIGIN, 1.0), ball[abs(ball[:, 0]) < 0.8], 4 * np.pi, 1, 2),
    }[name]


@pytest.mark.parametrize("count", [3000, 60_000])
@pytest.mark.parametrize(
    "name",
    ["table around a mug", "L", "washer", "two faces and strays", "half pipe", "bowl", "small cap", "pebble"],
)
def test_a_scenes_mesh_is_the_surface_that_the_points_cover(tmp_path, name, count):
    random = np.random.default_rng(1)
    shape, points, area, pieces, euler_number = covering(name, count, random)
    scene = scene_of([shape], [ORIGIN + points + random.normal(0, 0.005, points.shape)])
    write_shapes(tmp_path / "covered.ply", scene)
    mesh = trimesh.load_mesh(tmp_path / "covered.ply", process=False).apply_translation(-ORIGIN)
    assert mesh.area == pytest.approx(area, rel=0.06)
    assert (mesh.body_count, mesh.euler_number) == (pieces, euler_number)
    assert mesh.is_winding_consistent
    assert abs(shape.distances_and_normals(ORIGIN + mesh.vertices)[0]).max() < 0.002


def test_a_single_fit_and_a_shape_without_points_stay_whole(tmp_path):
    shape, points, *_ = covering("bowl", 2000, np.random.default_rng(0))
    bowl = scene_of([shape], [ORIGIN + points])
    for result in replace(bowl, scene_points=None), scene_of([shape], [np.zeros((0, 3))]):
        write_shapes(tmp_path / "whole.ply", result)
        assert trimesh.load_mesh(tmp_path / "whole.ply").is_watertight


def test_patches_are_found_once_when_needed_and_are_written(tmp_path):
    calls = []
    patches = np.array([2, 0, 2, 1, 1])
    scene = scene_of([FOUND[0].shape] * 2, [POINTS[:3], POINTS[:2]], lambda: calls.append(1) or patches)
    assert not calls
    write_points(tmp_path / "points.csv", scene.scene_points, scene)
    assert point_values(tmp_path / "points.csv")["patch"].tolist() == [2, 0, 2, 1, 1]
    shapes = pickle.loads(pickle.dumps(scene)).to_dict()["shapes"]
    assert [(each["points"], each["patches"]) for each in shapes] == [(3, 2), (2, 1)]
    assert len(calls) == 1


def test_memory_grows_with_points_plus_shapes_and_each_fit_still_has_its_arrays(tmp_path):
    centres = np.outer(np.arange(500), [3.0, 0, 0])
    clouds = list(centres[:, None] + np.tile([0, 1.25, 0], (40, 1)))
    clouds[0][0] = np.nan
    tracemalloc.start()
    scene = scene_of([Sphere(centre, 1.0) for centre in centres], clouds)
    write_points(tmp_path / "points.ply", scene.scene_points, scene)
    write_shapes(tmp_path / "shapes.csv", scene)
    assert all(fit.inlier_probability.sum() == pytest.approx(36) for fit in scene)
    copy = pickle.loads(pickle.dumps(scene))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6, "an array for each of 500 shapes takes 40 MB"
    exact = np.linalg.norm(scene.scene_points - centres[7], axis=1) - 1
    np.testing.assert_allclose(copy[7].distance, exact, rtol=1e-6)
    assert np.array_equal(copy[7].inlier_probability > 0.5, scene.labels == 7)

"""The solid method, on objects whose inside is known in closed form."""

import json

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from spheroid.core.errors import InputError
from spheroid.core.fitting import fit, fit_many, label_points
from spheroid.core.io.clouds import read_cloud
from spheroid.core.records.meshes import Mesh, join_meshes
from spheroid.core.records.shapes import Ellipsoid

TURN = Rotation.from_rotvec([0.4, -0.7, 0.3]).as_matrix()
# A body, a head, and a leg that has 1% of the volume.
PARTS = [
    Ellipsoid(np.array(center) @ TURN, np.array(semi_axes), axes @ TURN)
    for center, semi_axes, axes in (
        ((0.0, 0, 0), (2.0, 1.2, 1.0), np.eye(3)),
        ((2.2, 0, 0.6), (0.9, 0.7, 0.6), np.eye(3)),
        ((-0.5, 0, -1.7), (1.1, 0.17, 0.15), np.eye(3)[[2, 0, 1]]),
    )
]
FIGURE = join_meshes([Mesh(*part.mesh(40)) for part in PARTS])[0]


def inside(shapes, points):
    return np.any([(((points - s.center) @ s.axes.T / s.semi_axes) ** 2).sum(1) <= 1 for s in shapes], 0)


def shapes_of(found):
    return [one.shape for one in found]


def solid(points, count, **options):
    return fit_many(points, count, method="solid", effort="quick", **options)


def samples(mesh, count=6000):
    return np.array(trimesh.sample.sample_surface(trimesh.Trimesh(*mesh, process=False), count, seed=0)[0])


def as_mesh(made):
    return Mesh(np.array(made.vertices) @ TURN, np.array(made.faces))


def beyond_the_box(found, points):
    reach = np.array([np.linalg.norm(s.axes.T * s.semi_axes, axis=1) for s in shapes_of(found)])
    centers = np.array([s.center for s in shapes_of(found)])
    return (
        max((centers + reach - points.max(0)).max(), (points.min(0) - centers + reach).max())
        / np.ptp(points, axis=0).max()
    )


@pytest.fixture(scope="module")
def skin():
    """Points on the outside of the figure."""
    shrunk = [Ellipsoid(part.center, 0.98 * part.semi_axes, part.axes) for part in PARTS]
    points = samples(FIGURE, 8000)
    return points[~inside(shrunk, points)]


@pytest.fixture(scope="module")
def true_iou():
    points = np.random.default_rng(0).uniform([-2.5, -1.6, -3.2], [3.5, 1.6, 1.6], (300_000, 3)) @ TURN
    truth = inside(PARTS, points)

    def measure(found):
        covered = inside(shapes_of(found), points)
        return (covered & truth).sum() / (covered | truth).sum()

    return measure


@pytest.fixture(scope="module")
def three(skin):
    return solid(skin, 3)


def test_it_finds_the_parts_of_a_figure_from_points_alone(three, true_iou):
    assert true_iou(three) > 0.97
    assert three.union.iou == pytest.approx(true_iou(three), abs=0.015)
    assert three.union.gap < 0.2
    for found, part in zip(three, PARTS, strict=True):
        assert np.linalg.norm(found.shape.center - part.center) < 0.2
        assert np.linalg.det(found.shape.axes) == pytest.approx(1)
        assert (found.reliable, found.warnings, found.std_errors) == (True, (), {})


def test_the_gap_is_the_length_of_a_missing_leg(skin, true_iou):
    one = fit(skin, method="solid")
    farthest = one.shape.distances_and_normals(skin)[0].max()
    assert farthest > 1.2
    assert one.union.gap == pytest.approx(farthest, rel=0.05)
    assert one.union.iou == pytest.approx(true_iou([one]), abs=0.01)
    assert one.union.volume == pytest.approx(4 / 3 * np.pi * one.shape.semi_axes.prod(), rel=1e-3)


@pytest.mark.parametrize("fault", ["none", "inside out", "mixed", "holes", "soup"])
def test_a_mesh_may_overlap_itself_and_have_faults(fault, skin, true_iou):
    vertices, triangles = FIGURE
    middles = vertices[triangles].mean(axis=1) @ TURN.T
    mesh = {
        "none": FIGURE,
        "inside out": Mesh(vertices, triangles[:, ::-1]),
        "mixed": Mesh(vertices, np.where(middles[:, 1:2] > 0, triangles, triangles[:, ::-1])),
        "holes": Mesh(vertices, triangles[np.abs(middles[:, 1]) < 1.1]),
        "soup": Mesh(vertices[triangles.ravel()], np.arange(triangles.size).reshape(-1, 3)),
    }[fault]
    assert true_iou(solid(skin, 3, mesh=mesh)) > 0.95


def test_units_offsets_strays_and_missing_rows_do_not_matter(skin, three):
    strays = np.random.default_rng(1).uniform(-6, 6, (100, 3))
    points = np.vstack([skin, strays, [[np.nan, 0, 0], [1e12, 0, 0]]]) * 1e-3 + [5e5, 4e6, 100]
    found = solid(points, 3)
    assert found.union.object_volume == pytest.approx(three.union.object_volume * 1e-9, rel=0.02)
    assert found.union.iou > 0.96
    assert (found.dropped, found.labels[-2]) == (1, -1)


@pytest.mark.parametrize("sampling", ["scan lines", "uneven", "noisy"])
def test_it_copes_with_how_scanners_sample(sampling):
    body, rng = PARTS[0], np.random.default_rng(0)
    lines = (each.reshape(-1, 1) for each in np.meshgrid(np.arange(600) / 600, np.linspace(0.02, 0.98, 40)))
    points = {
        "scan lines": body.surface(*lines),
        "uneven": np.vstack([body.lattice(60_000)[:20_000], body.lattice(1200)]),
        "noisy": body.lattice(60_000) + rng.normal(0, 0.03, (60_000, 3)),
    }[sampling]
    one = fit(points, method="solid")
    assert one.reliable
    assert one.shape.semi_axes == pytest.approx(body.semi_axes, rel=0.02)


def test_a_warm_start_keeps_the_order_and_all_stops_at_the_parts(skin, three, true_iou):
    two = solid(skin, 2, start=three)
    again = solid(skin, 3, start=two)
    assert true_iou(two) < true_iou(again)
    assert np.allclose([one.shape.center for one in again], [part.center for part in PARTS], atol=0.25)
    every = solid(skin, "all")
    assert len(every) == 3
    assert len({len(one.history) for one in every}) == 1
    assert every[0].history[0].iou < every[0].history[-1].iou == every.union.iou


def test_the_same_seed_gives_the_same_result_whatever_the_default_device(skin, three):
    with torch.device("meta"):
        assert solid(skin, 3, device="cpu").to_dict() == three.to_dict()


def test_saved_fits_label_the_points_again(skin, three):
    again = label_points(skin, [one.without_row_values() for one in three])
    assert np.array_equal(again.labels, three.labels)
    assert np.abs(again.distance).max() < 0.2
    assert (three.labels[(skin @ TURN.T)[:, 2] < -1.3] == 2).all()


def test_a_long_rod_is_matched_without_sticking_out():
    mesh = as_mesh(trimesh.creation.cylinder(radius=0.01, height=2))
    found = solid(samples(mesh), 4, mesh=mesh)
    points = np.random.default_rng(0).uniform([-0.02, -0.02, -1.2], [0.02, 0.02, 1.2], (100_000, 3))
    truth = (np.hypot(*points.T[:2]) < 0.01) & (np.abs(points[:, 2]) < 1)
    covered = inside(shapes_of(found), points @ TURN)
    assert (covered & truth).sum() / (covered | truth).sum() > 0.87
    assert beyond_the_box(found, mesh.vertices) <= 0.05


def test_one_ellipsoid_stays_near_a_cube_or_encloses_it_as_the_circumsphere():
    cube = trimesh.creation.box()
    mesh = Mesh(np.array(cube.vertices), np.array(cube.faces))
    assert 0.03 < beyond_the_box(solid(samples(mesh), 1, mesh=mesh), mesh.vertices) <= 0.05
    (one,) = solid(samples(mesh), 1, mesh=mesh, enclose=True)
    assert one.shape.semi_axes == pytest.approx([3**0.5 / 2] * 3, rel=0.03)
    assert one.union.iou == pytest.approx(2 / (np.pi * 3**0.5), abs=0.015)


def test_an_enclosing_union_holds_every_face_and_the_inside():
    mesh = as_mesh(trimesh.creation.box((3, 1, 0.6)))
    found = solid(samples(mesh), 5, mesh=mesh, enclose=True)
    interior = np.random.default_rng(0).uniform(-0.5, 0.5, (100_000, 3)) * (3, 1, 0.6) @ TURN
    assert inside(shapes_of(found), np.vstack([mesh.vertices, samples(mesh, 200_000), interior])).all()
    hulls = [ConvexHull(one.shape.mesh()[0]).equations for one in found]
    depths = [(np.c_[mesh.vertices, np.ones(8)] @ each.T).max(axis=1) for each in hulls]
    assert np.min(depths, axis=0).max() < 0, "the exported mesh leaves a corner out"
    assert found.union.encloses
    assert found.union.iou > 0.5


def test_an_enclosing_union_holds_every_point(skin):
    found = solid(skin, 3, enclose=True)
    assert inside(shapes_of(found), skin).all()
    assert found.union.iou > 0.85


def test_a_poor_match_is_not_called_reliable():
    mesh = as_mesh(trimesh.creation.torus(1, 0.15))
    one = fit(samples(mesh), method="solid", mesh=mesh)
    assert not one.reliable
    assert "matches the object poorly" in one.warnings[0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda skin, rng: skin[(skin @ TURN.T)[:, 1] > 0], "do not go all round"),
        (lambda skin, rng: rng.random((3000, 3)) * (1, 1, 0), "do not go all round"),
        (lambda skin, rng: rng.random((3000, 3)), "fill a volume"),
        (lambda skin, rng: rng.random((3000, 1)) * (1, 2, 3), "do not go all round"),
        (lambda skin, rng: skin[:20].repeat(50, axis=0), "too few"),
        (lambda skin, rng: skin * np.nan, "too few"),
    ],
)
def test_what_bounds_no_object_is_refused_with_the_cause(make, cause, skin):
    with pytest.raises(InputError, match=f"{cause}.*surface method"):
        solid(make(skin, np.random.default_rng(0)), 3)


def test_an_open_mesh_is_refused(skin):
    is_above = (FIGURE.vertices[FIGURE.triangles].mean(axis=1) @ TURN.T)[:, 1] > 0
    with pytest.raises(InputError, match=r"too open.*surface method"):
        solid(skin, 3, mesh=Mesh(FIGURE.vertices, FIGURE.triangles[is_above]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "sphere"}, "ellipsoids only"),
        ({"count": 65}, "at most 64"),
        ({"noise": 0.1}, "takes no noise"),
        ({"weights": [1]}, "takes no weights"),
        ({"method": "surface", "enclose": True}, "Only the solid method"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, message, skin):
    with pytest.raises(InputError, match=message):
        fit_many(skin, **{"method": "solid"} | options)


def test_the_command_prints_the_match_and_writes_whole_ellipsoids(spheroid, tmp_path):
    trimesh.Trimesh(*FIGURE).export(source := tmp_path / "figure.obj")
    flags = source, "--method", "solid", "--count", 3, "--effort", "quick"
    status, text, _ = spheroid("fit", *flags, "--json", "--output", tmp_path / "union.ply")
    result = json.loads(text)
    assert (status, len(result["shapes"])) == (0, 3)
    assert result["iou"] == result["shapes"][0]["union"]["iou"] > 0.96
    assert trimesh.load(tmp_path / "union.ply").is_watertight
    assert f"IoU: {result['iou']:.3f}" in spheroid("fit", *flags)[1]


def test_the_cow_has_four_legs_and_a_one_sided_scan_is_refused(data):
    cow = read_cloud(data / "clouds" / "cow.obj")
    found = fit_many(cow.points, 16, method="solid", mesh=cow.mesh)
    height = cow.points[:, 1] - cow.points[:, 1].min()
    is_shin = (height > 0.1 * height.max()) & (height < 0.15 * height.max())
    assert len(set(found.labels[is_shin])) >= 4
    assert found.distance[is_shin].max() < 0.04 * np.ptp(cow.points[:, 0])
    with pytest.raises(InputError, match="do not go all round"):
        solid(read_cloud(data / "clouds" / "bun000.ply").points, 8)


@pytest.mark.parametrize(
    ("name", "method", "axis"),
    [("cow.obj", "surface", 0), ("pear.obj", "surface", 1), ("pear.obj", "template", 1)],
)
def test_the_other_methods_give_the_main_part_and_then_the_head_or_neck(name, method, axis, data):
    points = read_cloud(data / "clouds" / name).points[::2]
    main, second = shapes_of(fit_many(points, 2, method=method))
    places = (np.array([main.center, second.center]) - points.min(axis=0)) / np.ptp(points, axis=0)
    assert places[0, axis] < 0.4 < 0.5 < places[1, axis]
    assert second.volume < main.volume / 3

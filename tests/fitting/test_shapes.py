from dataclasses import replace

import numpy as np
import pytest
import torch

from spheroid.core.fitting import fit, fit_many, search
from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.shapes.base import Moments, Pose
from spheroid.core.fitting.shapes.ellipsoid import EllipsoidModel
from spheroid.core.fitting.synthetic import make_cloud, sample_surface
from spheroid.core.records.shapes import Cone, Cylinder, Ellipsoid, Plane, Sphere

X, Y, Z = np.eye(3)


def degrees_between(first, second):
    return np.degrees(np.arccos(min(abs(first @ second), 1)))


def test_every_shape_has_a_name_among_the_options():
    assert set(PRIMITIVES) == set(SHAPE_NAMES)


@pytest.mark.parametrize(
    ("primitive", "size"),
    [
        (PRIMITIVES["plane"], []),
        (PRIMITIVES["sphere"], [1.2]),
        (PRIMITIVES["cylinder"], [1.2, 0]),
        (PRIMITIVES["cone"], [1.2, 0.3]),
        (PRIMITIVES["ellipsoid"], [0.9, 1.2, 1.7]),
        (EllipsoidModel(aligned=True), [0.9, 1.2, 1.7]),
        (EllipsoidModel(2), [0.9, 1.7]),
    ],
)
def test_the_jacobian_is_the_derivative_of_the_distance(primitive, size):
    dimensions = 2 if primitive.name == "ellipse" else 3
    points = torch.randn(dimensions, 50, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    points *= 1.3 / points.norm(dim=0)
    identity = torch.eye(dimensions, dtype=torch.float64)[None]
    pose = Pose(identity[:, 0] * 0.1, identity, torch.tensor([size], dtype=torch.float64))
    moments = Moments(identity[:, -1] * 0.2, identity)

    def measure(pose):
        return primitive.measure(pose, pose.axes @ (points - pose.origin[:, :, None]), moments, 2)

    jacobian = torch.cat(measure(pose).jacobian, 1)[0]
    for row, step in zip(jacobian, torch.eye(primitive.parameters, dtype=torch.float64) * 1e-6, strict=True):
        ahead, behind = (measure(primitive.move(pose, s[None], moments)).distance[0] for s in (step, -step))
        assert torch.allclose((ahead - behind) / 2e-6, row, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (Sphere(X, 2.0), 16 * np.pi),
        (Ellipsoid(X, np.array([2.0, 1, 1]), np.eye(3)), 2 * np.pi * (1 + 4 * np.pi / 3**1.5)),
        (Cylinder(X, Y, 2.0, 3.0), 12 * np.pi),
        (Cone(X, Z, 30.0, np.array([0.0, 3])), 6 * np.pi),
        (Plane(X, Z, np.array([X, Y]), np.array([3.0, 2])), 6),
    ],
)
def test_meshes_have_the_right_area_and_face_outwards(shape, area):
    vertices, triangles = shape.mesh()
    a, b, c = vertices[triangles.T]
    normals = np.cross(b - a, c - a)
    assert np.linalg.norm(normals, axis=1).sum() / 2 == pytest.approx(area, rel=3e-3)
    inside = X + {"cone": Z, "plane": -Z}.get(shape.name, 0)
    assert (((a + b + c) / 3 - inside) * normals).sum(axis=1).min() >= 0


@pytest.mark.parametrize("name", ["sphere", "cylinder", "cone", "plane"])
@pytest.mark.parametrize(
    ("half", "outlier_share", "named"), [(False, 0.8, True), (True, 0.6, True), (True, 0.4, False)]
)
def test_each_shape_is_found_with_its_extent(name, half, outlier_share, named):
    scene = make_cloud(
        name, count=2000, outlier_share=outlier_share, half=half, unit=1e-3, offset=1e4, seed=5
    )
    result = fit(scene.points, name if named else "auto")
    found, truth, near = result.shape, scene.truth, 0.03 * scene.size
    assert (found.name, result.reliable) == (name, True)
    match name:
        case "sphere":
            assert [*found.center, found.radius] == pytest.approx([*truth.center, truth.radius], abs=near)
        case "cylinder":
            assert degrees_between(found.axis, truth.axis) < 1
            assert found.radius == pytest.approx(truth.radius, abs=near)
            assert np.linalg.norm(found.center - truth.center) < 0.03 * truth.length
            assert found.length == pytest.approx(truth.length, rel=0.06)
        case "cone":
            assert found.axis @ truth.axis > np.cos(np.radians(1))
            assert found.half_angle_degrees == pytest.approx(truth.half_angle_degrees, abs=1)
            assert np.linalg.norm(found.apex - truth.apex) < 0.03 * truth.height_range[1]
            assert found.height_range**2 == pytest.approx(
                truth.height_range**2, abs=0.08 * truth.height_range[1] ** 2
            )
        case "plane":
            assert degrees_between(found.normal, truth.normal) < 1
            assert abs((found.center - truth.center) @ truth.normal) < near
            assert found.size.prod() == pytest.approx(truth.size.prod() / (2 if half else 1), rel=0.2)


@pytest.mark.parametrize("axis_ratio", [1.15, 4])
def test_auto_keeps_an_ellipsoid_that_no_simpler_shape_explains(axis_ratio):
    assert fit(make_cloud(axis_ratio=axis_ratio, outlier_share=0.3).points, "auto").shape.name == "ellipsoid"


@pytest.mark.parametrize(("radius", "expected"), [(20, "plane"), (1.5, "cylinder")])
def test_a_slightly_bent_plane_is_a_plane(radius, expected):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    z = np.sqrt(radius**2 - x**2) + np.random.default_rng(1).normal(scale=0.002, size=2000)
    assert fit(np.c_[x, y, z], "auto").shape.name == expected


def test_a_cylinder_does_not_lose_to_a_cone_of_no_taper(monkeypatch):
    # The cylinder's own searches are made to end on a short piece of it, as by chance they sometimes do.
    points = make_cloud("cylinder", count=2000, outlier_share=0.6).points
    multi_start = search.multi_start

    def partly(em, *arguments):
        found = multi_start(em, *arguments)
        if em.primitive.name != "cylinder":
            return found
        return [
            replace(one, evidence=one.evidence / 2, responsibilities=one.responsibilities / 2)
            for one in found
        ]

    monkeypatch.setattr(search, "multi_start", partly)
    assert fit(points, "auto").shape.name == "cylinder"


def test_a_known_radius_pins_down_a_survey_target_seen_as_a_small_cap():
    rng, center = np.random.default_rng(0), np.array([4_500_000.123, 612_345.678, 250.5])
    points = sample_surface(Sphere(center, 0.0725), 4000, rng)
    points = points[points[:, 0] - center[0] > 0.06]
    points += rng.normal(scale=0.001, size=points.shape)
    known, free = fit(points, "sphere", radius=0.0725), fit(points, "sphere")
    assert known.shape.radius == pytest.approx(0.0725)
    assert known.shape.center == pytest.approx(center, abs=1e-3, rel=0)
    assert known.reliable
    assert known.std_errors["center"][0] < free.std_errors["center"][0] / 5


def test_distance_behind_a_cone_is_from_its_apex():
    cone = sample_surface(Cone(np.zeros(3), Z, 30.0, np.array([0.2, 2])), 1000, np.random.default_rng(0))
    assert fit(np.vstack([cone, [0.3, 0, -0.4]]), "cone").distance[-1] == pytest.approx(0.5, abs=1e-5)


@pytest.fixture(scope="module")
def tabletop():
    rng = np.random.default_rng(0)
    parts = [
        sample_surface(Plane(np.zeros(3), Z, np.array([X, Y]), np.array([2.0, 1.2])), 40_000, rng),
        sample_surface(Cylinder(np.array([0.5, 0, 0.1]), Z, 0.05, 0.2), 1500, rng, half=True),
        sample_surface(Sphere(np.array([-0.4, 0.2, 0.03]), 0.03), 300, rng),
        rng.uniform([-1, -0.6, 0], [1, 0.6, 0.5], (1000, 3)),
    ]
    points = np.concatenate(parts)
    return points + rng.normal(scale=5e-4, size=points.shape), np.repeat([0, 1, 2, -1], list(map(len, parts)))


def test_small_objects_beside_a_large_table_are_labelled_and_then_the_search_stops(tabletop):
    points, labels = tabletop
    found = fit_many(points, 6, "auto")
    assert [one.shape.name for one in found] == ["plane", "cylinder", "sphere"]
    assert [one.shape.radius for one in found[1:]] == pytest.approx([0.05, 0.03], abs=3e-4)
    for label in -1, 0, 1, 2:
        assert np.mean(found.labels[labels == label] == label) > 0.95
    assert [one.inlier_fraction for one in found] == pytest.approx(
        np.bincount(labels + 1)[1:] / len(labels), rel=0.05
    )


def test_a_named_shape_passes_over_the_table(tabletop):
    assert fit(tabletop[0], "cylinder").shape.radius == pytest.approx(0.05, abs=3e-4)


@pytest.mark.parametrize(("method", "tolerance"), [("surface", 0.03), ("template", 0.2)])
def test_two_ellipsoids(error, method, tolerance):
    scenes = (
        make_cloud(count=900, noise=0.02, seed=1),
        make_cloud(count=150, noise=0.02, seed=2, unit=0.5, offset=5),
    )
    found = fit_many(np.concatenate([scene.points for scene in scenes]), 2, method=method)
    assert len(found) == 2
    for one, scene in zip(found, scenes, strict=True):
        assert error(one.shape, scene.truth) < tolerance


def test_the_depth_steps_of_a_camera_are_not_planes():
    scene = make_cloud("sphere", count=6000, noise=0.003, outlier_share=0.5)
    scene.points[:, 2] = np.round(scene.points[:, 2] / 0.05) * 0.05
    assert [one.shape.name for one in fit_many(scene.points, 3, "auto", effort="quick")] == ["sphere"]


def test_the_faces_of_an_exact_box_are_planes():
    lattice = np.mgrid[:21, :21, :21].reshape(3, -1).T
    found = fit_many(lattice[((lattice == 0) | (lattice == 20)).any(axis=1)], 8, "plane")
    assert len(found) == 6
    for one in found:
        assert abs((one.shape.center - 10) @ one.shape.normal) == pytest.approx(10, abs=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_a_noisy_cube_is_six_reliable_planes_and_no_scraps(seed):
    rng = np.random.default_rng(seed)
    points, faces = rng.uniform(-1, 1, (6000, 3)), np.arange(6000) % 6
    points[np.arange(6000), faces % 3] = np.where(faces < 3, 1, -1)
    found = fit_many(points + rng.normal(scale=0.03, size=points.shape), 8, "plane", seed=seed)
    assert [one.reliable for one in found] == [True] * 6
    assert [abs(one.shape.center @ one.shape.normal) for one in found] == pytest.approx([1] * 6, abs=0.01)


@pytest.mark.parametrize(("count", "seed"), [(1000, 0), (1000, 7), (30_000, 2)])
def test_clutter_that_crowds_about_each_object_is_no_further_shape(count, seed):
    names = ["cylinder", "plane", "sphere"]
    scenes = [
        make_cloud(name, count=count, outlier_share=0.15, seed=seed + i) for i, name in enumerate(names)
    ]
    found = fit_many(np.concatenate([each.points + 12 * i for i, each in enumerate(scenes)]), 5, "auto")
    assert sorted(one.shape.name for one in found) == names


@pytest.mark.parametrize("seed", range(3))
def test_a_small_ball_is_found_beside_a_large_heap(seed):
    rng = np.random.default_rng(seed)
    table = np.c_[rng.uniform(-6, 6, (6000, 2)), rng.normal(-2, 0.01, 6000)]
    heap = rng.uniform(-1, 1, (3000, 3)) * [3, 2, 0.8]
    ball = noisy(Sphere(np.array([5.0, 4, 0]), 0.5), count=120)
    found = fit_many(np.r_[table, heap, ball], 4, "auto")
    assert [one.shape.name for one in found] == ["plane", "sphere"]
    assert found[1].shape.center == pytest.approx([5, 4, 0], abs=0.02)


def test_the_one_shape_asked_for_may_be_faint_and_far_noisier_than_its_table():
    rng = np.random.default_rng(0)
    table = np.c_[rng.uniform(-6, 6, (8000, 2)), rng.normal(-2, 0.005, 8000)]
    ball = noisy(Sphere(np.zeros(3), 1.0), count=200, noise=0.14)
    assert fit(np.r_[table, ball], "sphere").shape.radius == pytest.approx(1, abs=0.1)


def test_a_rough_object_on_a_perfect_table_is_not_taken_for_clutter():
    rng = np.random.default_rng(0)
    ball = sample_surface(Sphere(np.zeros(3), 1.0), 2000, rng)
    ball *= 1 + 0.2 * np.sin(6 * ball).prod(axis=1, keepdims=True)
    table = np.c_[rng.uniform(-3, 3, (5000, 2)), rng.normal(-1.5, 1e-4, 5000)]
    _, rough = fit_many(np.r_[table, ball], 2, "auto")
    assert rough.shape.center == pytest.approx([0, 0, 0], abs=0.05)
    assert rough.sigma > 0.06


@pytest.mark.parametrize(("balls", "count", "noise"), [(1, 150, 0.08), (1, 5000, 0.08), (3, 1500, 0.14)])
def test_noisy_balls_beside_a_sharp_table_are_not_taken_for_clutter(balls, count, noise):
    rng = np.random.default_rng(0)
    table = np.c_[rng.uniform(-6, 6, (8000, 2)), rng.normal(-2, 0.005, 8000)]
    spheres = [Sphere(4 * index * X, 1.0) for index in range(balls)]
    found = fit_many(np.r_[table, noisy(*spheres, count=count, noise=noise)], 1 + balls, "auto")
    assert sorted(one.shape.center[0] for one in found[1:]) == pytest.approx([0, 4, 8][:balls], abs=0.05)


def noisy(*shapes, count=1500, noise=0.01):
    rng = np.random.default_rng(0)
    points = np.concatenate([sample_surface(shape, count, rng) for shape in shapes])
    return points + rng.normal(scale=noise, size=points.shape)


def square(center, axes=(X, Y), side=2.0):
    return Plane(np.asarray(center, dtype=float), np.cross(*axes), np.array(axes), np.array([side, side]))


@pytest.mark.parametrize(
    "layers",
    [
        (square([0, 0, 0]), square([0, 0, 0.07])),
        (square([-1, 0, 0]), square([1, 0, 0.1])),
        (Sphere(X, 1.0), Sphere(X, 0.92)),
        (Cylinder(X, Z, 1.0, 3.0), Cylinder(X, Z, 0.92, 3.0)),
    ],
    ids=["wall", "step", "ball", "pipe"],
)
def test_two_close_layers_are_not_one_thick_shape_in_the_gap(layers):
    points = noisy(*layers)
    assert [one.sigma for one in fit_many(points, 2, layers[0].name)] == pytest.approx([0.01, 0.01], rel=0.1)
    assert fit(points, layers[0].name).sigma < 0.012


def test_a_band_of_a_pipe_is_not_a_sphere():
    pipe = Cylinder(np.zeros(3), Z, 1.0, 8.0)
    alone = fit(noisy(pipe), "sphere")
    assert not alone.reliable
    assert any("cylinder" in warning for warning in alone.warnings)
    found = fit_many(noisy(pipe, Sphere(4 * X, 0.5)), 4, "sphere")
    assert [one.shape.radius for one in found] == pytest.approx([0.5], abs=0.01)


def test_a_ball_is_found_in_a_room():
    walls = [
        square(side * 2 * np.cross(*axes), axes, 4.0) for axes in ((X, Y), (Y, Z), (Z, X)) for side in (-1, 1)
    ]
    result = fit(np.concatenate([noisy(*walls, count=2000), noisy(Sphere(X, 0.3), count=600)]), "sphere")
    assert result.shape.radius == pytest.approx(0.3, abs=0.005)
    assert result.reliable


@pytest.mark.parametrize("shape", ["cylinder", "auto"])
def test_a_very_long_pipe(shape):
    found = fit(noisy(Cylinder(X, Y, 1.0, 300.0), count=2000), shape).shape
    assert (found.radius, found.length) == pytest.approx((1, 300), rel=0.01)


@pytest.mark.parametrize("radius", [0.9, 1.1])
def test_a_wrong_known_radius_is_not_reliable(radius):
    result = fit(noisy(Sphere(X, 1.0)), "sphere", radius=radius)
    assert not result.reliable
    assert any("known radius" in warning for warning in result.warnings)


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_rod_of_noise_is_no_plane(seed):
    points = np.random.default_rng(seed).normal(size=(2000, 3)) * [10, 1, 1]
    assert not fit(points, "plane").reliable


@pytest.mark.parametrize(("radius", "noise"), [(6, 1e-3), (9, 1e-3), (14, 5e-4), (50, 1e-4)])
@pytest.mark.parametrize(("name", "bent"), [("sphere", 2), ("cylinder", 1)])
def test_a_shallow_lens_is_known_where_its_curve_is_far_above_the_noise(name, bent, radius, noise):
    rng = np.random.default_rng(radius)
    flat = rng.uniform(-1, 1, (3000, 2))
    height = np.sqrt(radius**2 - (flat[:, :bent] ** 2).sum(axis=1)) + rng.normal(scale=noise, size=len(flat))
    [found] = fit_many(np.c_[flat, height], 3, "auto")
    assert (found.shape.name, found.reliable) == (name, True)
    assert found.shape.radius == pytest.approx(radius, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["ellipsoid", "sphere"])
def test_a_solid_ball_is_no_surface_but_a_thick_shell_is(shape, seed):
    rng = np.random.default_rng(seed)
    cube, clutter = rng.uniform(-1, 1, (6000, 3)), rng.uniform(-8, 8, (600, 3))
    lengths = np.linalg.norm(cube, axis=1, keepdims=True)
    shell = (cube / lengths + rng.normal(scale=0.13, size=cube.shape))[:3000]
    assert not fit(np.r_[cube[lengths[:, 0] < 1], clutter], shape).reliable
    assert fit(np.r_[shell, clutter], shape).reliable

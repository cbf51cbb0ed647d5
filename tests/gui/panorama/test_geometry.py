"""The editor's geometry and the rules for the user's boxes, without a window."""

import importlib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from spheroid.core.detection import DetectOptions
from spheroid.core.records.boxes import Box
from spheroid.gui.model.camera import Camera
from spheroid.gui.panorama.document import editing, geometry
from spheroid.gui.panorama.document.annotations import ImageAnnotations, Predictions
from spheroid.gui.panorama.document.figures import Areas
from spheroid.gui.panorama.document.projections import FlatProjection, GlobeProjection, InsideProjection
from spheroid.gui.panorama.document.state import DetectionRun, PanoramaState
from spheroid.gui.panorama.scene.flat import flat_shapes, flattened

CORNERS = ((-1, -1), (1, -1), (1, 1), (-1, 1))


def random_boxes(count=60, latitude=90):
    random = np.random.default_rng(0)
    rows = random.uniform((-180, -latitude, 4, 4, -180), (180, latitude, 60, 60, 180), (count, 5))
    return [(Box(*row), random) for row in rows.tolist()]


def point(box, x, y):
    return geometry.unit(geometry.gaussian_points([box], np.array([[x, y]], dtype=float))[0, 0])


def test_a_box_is_drawn_again_from_two_opposite_corners_anywhere():
    for box, _ in random_boxes():
        box = box if abs(box.lat) > 70 else replace(box, roll=0)
        again = editing.from_corners(point(box, -1, 1), point(box, 1, -1), geometry.frames([box])[0, 1])
        assert again.angles == pytest.approx(box.angles, abs=1e-6)


def test_the_held_point_follows_the_pointer_and_the_roll_stays_away_from_the_poles():
    for box, random in random_boxes():
        spot = random.uniform(-1, 1, 2)
        end = geometry.unit(point(box, *spot) + random.normal(0, 0.15, 3))
        (after,) = editing.moved([box], point(box, *spot), end)
        assert point(after, *spot) == pytest.approx(end, abs=1e-9)
        assert (after.fov_x, after.fov_y) == (box.fov_x, box.fov_y)
        if max(abs(box.lat), abs(after.lat)) < 40:
            assert after.roll == box.roll


def test_a_box_crosses_a_pole_without_spinning():
    boxes, path = [Box(0, 60, 20, 10)], geometry.direction(0.0, np.linspace(60, 120, 31))
    for start, end in pairwise(path):
        boxes = editing.moved(boxes, start, end)
    assert np.abs(boxes[0].angles) == pytest.approx((180, 60, 20, 10, 180))


def test_a_corner_goes_to_the_pointer_and_the_opposite_one_stays():
    for (box, _), (x, y) in zip(random_boxes(), CORNERS * 15, strict=True):
        to = point(box, 1.5 * x, 0.4 * y)
        after = editing.resized(box, (x, y), to)
        assert point(after, x, y) == pytest.approx(to, abs=1e-9)
        assert point(after, -x, -y) == pytest.approx(point(box, -x, -y), abs=1e-9)
    assert editing.resized(Box(0, 50, 20, 20), (1, 1), geometry.direction(40, 62)).roll == 0


def test_edges_and_the_knob_have_closed_forms_on_the_equator():
    box = Box(10, 0, 20, 10)
    assert editing.resized(box, (1, 0), geometry.direction(40, 3)).angles == pytest.approx((20, 0, 40, 10, 0))
    assert editing.resized(box, (0, -1), geometry.direction(10, -15)).angles == pytest.approx(
        (10, -5, 20, 20, 0)
    )
    wider = editing.resized(box, (-1, 0), geometry.direction(-5, 0), from_centre=True)
    assert wider.angles == pytest.approx((10, 0, 30, 10, 0))
    assert editing.rolled(box, geometry.direction(0, 0)).roll == pytest.approx(90)
    assert editing.rolled(box, geometry.direction(13, 10), step=15).roll == -15


@pytest.mark.parametrize(
    "projection",
    [
        GlobeProjection((600, 400), Camera(170, 80)),
        InsideProjection((600, 400), 170, 80, 300, 20),
        FlatProjection((600, 400), 3, 170, 40),
    ],
)
def test_each_projection_maps_pixels_to_directions_and_back(projection):
    pixels = np.random.default_rng(0).uniform((200, 100), (400, 300), (30, 2))
    assert projection.pixels(np.array([projection.direction_at(pixel) for pixel in pixels])) == pytest.approx(
        pixels
    )


def test_the_one_sigma_ellipse_touches_the_rectangle_at_the_middle_of_each_side():
    from spheroid.core import sphere

    boxes = [Box(140, 70, 50, 20, 25)]
    corners = sphere.corners(geometry.angles(boxes))[0].numpy()
    middles = (corners + np.roll(corners, -1, axis=0)) / 2
    assert np.allclose(geometry.ellipses(boxes, 4)[0, :4], np.roll(middles, -1, axis=0))
    mean, covariance = (part[0].numpy() for part in sphere.gaussian(geometry.angles(boxes)))
    offsets = geometry.ellipses(boxes, 12, 2)[0] - mean
    assert np.einsum("ni,ij,nj->n", offsets, np.linalg.pinv(covariance, 1e-9), offsets) == pytest.approx(4)


def test_flat_shapes_run_on_across_the_seam_and_round_a_pole():
    boxes = [Box(178, 0, 20, 20), Box(0, 88, 30, 30), Box(50, -80, 40, 40), Box(0, 74.9, 30, 30)]
    places, starts = flattened(geometry.outlines(boxes, 4))
    seam, pole, _, grazing = np.split(places, starts[1:-1])
    assert np.ptp(seam[:, 0]) == pytest.approx(20)
    assert abs(pole[-1, 0] - pole[0, 0]) == pytest.approx(360)
    assert np.abs(np.diff(grazing[:, 0])).max() < 10
    (fills,) = flat_shapes([Areas(geometry.corners(boxes), "#ffffff")])
    for box, shape in zip(boxes, np.split(fills.places, fills.starts[1:-1]), strict=True):
        lon, height = np.radians(shape[:, 0]), np.sin(np.radians(shape[:, 1]))
        area = abs(np.trapezoid(np.append(height, height[0]), np.append(lon, lon[0])))
        assert area == pytest.approx(4 * np.arcsin(np.sin(np.radians(box.fov_x / 2)) ** 2), rel=0.01)


@pytest.fixture
def detected(stand_ins):
    detections = importlib.import_module("panorama_stand_ins").detections

    def with_run(state, *boxes):
        return replace(
            state, runs=(DetectionRun({0: Predictions(detections(boxes))}), *state.runs)
        ).refiltered()

    return with_run


def test_no_threshold_or_later_run_undoes_what_the_user_did(detected):
    chair, lamp = Box(0, 0, 20, 20, 0, "chair", 0.9), Box(90, 0, 20, 20, 0, "lamp", 0.8)
    cup, faint = Box(-90, 0, 10, 10, 0, "cup", 0.7), Box(170, 0, 10, 10, 0, "cup", 0.2)
    drawn, corrected = Box(0, 60, 20, 20, 0, "my seat"), Box(140, -30, 20, 20, 0, "lamp")
    state = detected(PanoramaState((ImageAnnotations(Path("a.jpg")),)), chair, lamp, cup, faint)
    state = replace(state.with_changed({1: corrected}).with_added(drawn), selection=(0,)).without_selected()

    def shown(state, **options):
        return set(replace(state, options=DetectOptions(**options)).refiltered().boxes)

    assert shown(state, min_score=0.1) == {drawn, corrected, cup, faint}
    assert shown(state, min_score=1.0, merge_iou=0.1) == {drawn, corrected}
    assert shown(replace(state, hidden=frozenset({"cup", "lamp"}))) == {drawn, corrected}
    # Another run outlines each object a little differently.
    new = Box(-150, 0, 10, 10, 0, "chair", 0.9)
    again = [replace(chair, lon=8), replace(lamp, fov_x=24), Box(1, 60, 20, 20, 0, "chair", 0.99), new]
    assert shown(detected(state, *again)) == {drawn, corrected, new}


def test_deleting_one_of_two_overlapping_boxes_keeps_the_other(detected):
    chair = Box(0, 0, 20, 20, 0, "chair", 0.9)
    for other in (Box(4, 0, 20, 20, 0, "couch", 0.8), Box(9, 0, 20, 20, 0, "chair", 0.8)):
        state = detected(PanoramaState((ImageAnnotations(Path("a.jpg")),)), chair, other)
        state = replace(state, selection=(1,)).without_selected()
        assert replace(state, options=DetectOptions(min_score=0.3)).refiltered().boxes == (chair,)


@pytest.mark.parametrize("columns", [range(-1, 9), range(2, 5), range(-5, 0), range(8, 11), range(6, 8)])
def test_a_texture_runs_on_round_the_seam(columns):
    from spheroid.gui.panorama.scene import wrapped_columns

    image = np.arange(48).reshape(2, 8, 3)
    assert np.array_equal(wrapped_columns(image, columns), image.take(columns, axis=1, mode="wrap"))

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spheroid.core.progress import silent
from spheroid.core.records.boxes import Box
from spheroid.gui.model.plot import Area, Line, Text
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.lesson_options import PARAMETERS, GldlOptions, LessonOptions, SweepOptions
from spheroid.gui.panorama.lessons.document import anchors, descent, gaussian, losses
from spheroid.gui.panorama.lessons.document.content import role_tags
from spheroid.gui.panorama.lessons.document.pairing import Pair, paired
from spheroid.gui.panorama.stored import StoredLessonOptions

AWKWARD = [
    Box(0, 90, 20, 10, 30),
    Box(180, -90, 0.05, 0.02),
    Box(-180, 0, 179, 179, -180),
    Box(0, 0, 179, 0.5, 45),
    Box(179.9, 60, 30, 30),
]


def number(text):
    return float(text.replace("−", "-"))


def half_tangent(degrees):
    return math.tan(math.radians(degrees) / 2)


@pytest.mark.parametrize("box", [Box(-140, -35, 50, 20, 25), Box(20, 10, 3, 1.5, -70)])
def test_the_numbers_of_figure_1_are_the_supplements(box):
    theta, phi = math.radians(box.lon), math.radians(90 - box.lat)
    mean = [math.sin(phi) * math.cos(theta), math.sin(phi) * math.sin(theta), math.cos(phi)]
    south = [math.cos(phi) * math.cos(theta), math.cos(phi) * math.sin(theta), -math.sin(phi)]
    move = np.column_stack([np.cross(south, mean), south, mean])
    turn = Rotation.from_euler("z", box.roll, degrees=True).as_matrix()
    variances = np.diag([half_tangent(box.fov_x) ** 2, half_tangent(box.fov_y) ** 2, 0])
    for frame, rotation in ((0, np.eye(3)), (gaussian.TURNED, turn), (gaussian.MOVED, move @ turn)):
        panel = gaussian.gaussian_content(box, frame).chart.plots[-1]
        words = [each.text for each in panel.series if isinstance(each, Text)]
        factor = {"covariance Σ": 1, "covariance Σ / 10⁻³": 1e-3}[words[4]]
        assert list(map(number, words[1:4])) == pytest.approx(rotation[:, 2], abs=6e-4)
        expected = (rotation @ variances @ rotation.T).ravel() / factor
        assert list(map(number, words[5:])) == pytest.approx(expected, abs=6e-4)


def test_the_curves_against_longitude_are_the_closed_form_across_the_seam():
    lesson_options = LessonOptions(GldlOptions(tau=1.5))
    _, kl, gldl, smooth_l1 = losses.losses_content(
        Box(-170, 0, 30, 20), Box(175, 0, 30, 20), lesson_options
    ).chart.plots
    offset = kl.series[1].x - 175
    expected = (np.radians(offset) / half_tangent(30)) ** 2 / 2
    assert kl.series[2].x == pytest.approx([190])
    assert kl.series[1].y == pytest.approx(expected, abs=1e-9)
    assert gldl.series[1].y == pytest.approx(1 - 1 / (1.5 + np.sqrt(expected)))
    assert smooth_l1.series[1].y == pytest.approx(np.where(abs(offset) < 1, offset**2 / 2, abs(offset) - 0.5))


@pytest.mark.parametrize(
    ("form", "at_the_antipode"), [("2-D", (math.pi / half_tangent(30)) ** 2 / 2), ("3-D", 2)]
)
def test_only_the_3d_form_falls_again_towards_the_antipode(form, at_the_antipode):
    lesson_options = LessonOptions(GldlOptions(form=form), SweepOptions(whole_range=True))
    curve = (
        losses.losses_content(Box(9, 0, 30, 20), Box(0, 0, 30, 20), lesson_options).chart.plots[1].series[1]
    )
    assert curve.x[-1] == 180
    assert curve.y[-1] == pytest.approx(at_the_antipode)
    assert (curve.y.max() > 2 * curve.y[-1]) == (form == "3-D")


def test_the_shaded_overlap_is_the_inner_box_seen_from_afar():
    inner, outer = Box(50, 70, 10, 6, 20), Box(50, 70, 30, 30)
    globe = losses.with_globe(losses.losses_content(inner, outer, LessonOptions()).chart, inner, outer).plots[
        0
    ]
    shade = [each for each in globe.series if isinstance(each, Area)][-1]
    outline = [each for each in globe.series if isinstance(each, Line)][-1]

    def area(x, y):
        return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2

    assert area(shade.x, shade.y) == pytest.approx(area(outline.x[:-1], outline.y[:-1]), rel=1e-3)
    assert area(shade.x, shade.y) > 0.05


def test_every_lesson_copes_with_awkward_boxes():
    gldl = GldlOptions(form="3-D", thickness=1e-7)
    for first, second in zip(AWKWARD, AWKWARD[1:] + AWKWARD[-1:], strict=True):
        contents = [gaussian.gaussian_content(first, 40), anchors.anchors_content(first, gldl, None)]
        contents += [
            losses.losses_content(first, second, LessonOptions(gldl, SweepOptions(name, whole)))
            for name in PARAMETERS
            for whole in (False, True)
        ]
        if first.lat:  # Those at a pole or on the seam.
            contents.append(descent.descent_content(descent.run_descent(first, second, gldl, silent), 60))
        for content in contents:
            assert "nan" not in f"{content.readings}{[plot.title for plot in content.chart.plots]}"
            for plot in content.chart.plots:
                assert plot.x_range[0] < plot.x_range[1]
                assert np.isfinite(plot.y_range or 0).all()


def test_only_gldl_finds_anchors_for_a_speck_between_their_centres():
    content = anchors.anchors_content(Box(0, 0, 1, 1), GldlOptions(), None)
    readings = dict(content.readings)
    assert readings["IoU-ATSS"] == "0 anchors"
    assert readings["GLDL-ATSS"] != "0 anchors"
    assert "never learn" in content.remark


def test_a_roles_tag_stands_on_its_box_and_away_from_the_other():
    for tag, side in zip(role_tags(Box(-10, 0, 40, 20), Box(10, 0, 40, 20)), (1, -1), strict=True):
        lon, lat = geometry.lon_lat(tag.points).T
        assert 20 < side * lon[0] < 30
        assert lat.max() == pytest.approx(10, abs=0.01)


def test_a_pair_holds_while_either_box_moves():
    a, b, near = Box(0, 0, 9, 9), Box(90, 0, 9, 9), Box(5, 0, 9, 9)
    moved = Box(40, 0, 9, 9)
    assert paired(None, [a], [0]) is None
    assert paired(None, [a, b, near], [0]) == (a, near)
    assert paired(None, [a, b, near], [1, 0]) == (b, a)
    assert paired(Pair(a, b), [moved, b, near], [0]) == (moved, b)
    assert paired(Pair(a, b), [moved, a, near], [0]) == (a, moved)
    assert paired(Pair(a, b), [a, b, near], [2]) == (near, a)
    assert paired(Pair(a, b), [a, b], []) == (a, b)
    assert paired(Pair(a, b), [a], []) is None
    assert paired(Pair(a, b), [b, b], [0]) == (b, b)


def test_the_settings_survive_a_project():
    lesson_options = LessonOptions(GldlOptions(1.5, 0.3, "3-D", 0.01), SweepOptions("roll", whole_range=True))
    assert (
        StoredLessonOptions.model_validate_json(
            StoredLessonOptions.of(lesson_options).model_dump_json()
        ).restore()
        == lesson_options
    )
    assert StoredLessonOptions().restore() == LessonOptions()

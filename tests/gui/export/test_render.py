import os
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from PIL import Image

from spheroid.core.fitting import FitOptions
from spheroid.core.io.boxes import write_boxes
from spheroid.core.records.boxes import Box
from spheroid.gui.render import fonts
from spheroid.gui.render.sprites import tag_image


@pytest.fixture
def render(spheroid, tmp_path):
    def run(file, *flags):
        status, _, errors = spheroid("render", file, tmp_path / "out.png", "--size", "320x240", *flags)
        assert status == 0, errors
        return np.asarray(Image.open(tmp_path / "out.png")).astype(int)

    return run


@pytest.fixture
def points():
    random = np.random.default_rng(0)
    shell = random.normal(size=(800, 3))
    shell *= np.array([0.3, 0.2, 0.1]) / np.linalg.norm(shell, axis=1, keepdims=True)
    return np.concatenate([shell + random.normal(0, 0.002, shell.shape), random.uniform(-0.4, 0.4, (200, 3))])


@pytest.fixture
def cloud(points, tmp_path):
    np.save(tmp_path / "cloud.npy", points)
    return tmp_path / "cloud.npy"


@pytest.fixture
def panorama(tmp_path):
    """Dark grey, with red to the upper left of longitude -60, latitude 0, and blue to its lower right."""
    pixels = np.full((180, 360, 3), 60, np.uint8)
    pixels[70:90, 100:120] = 255, 0, 0
    pixels[90:110, 120:140] = 0, 0, 255
    Image.fromarray(pixels).save(tmp_path / "room.png")
    return tmp_path / "room.png"


def middle_of(mask):
    assert mask.any()
    return np.argwhere(mask).mean(axis=0)


def test_it_draws_a_fitted_cloud_with_no_display(cloud, tmp_path):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    command = [sys.executable, "-m", "spheroid.main", "render", cloud, tmp_path / "out.png"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert "WARN" not in done.stderr
    picture = Image.open(tmp_path / "out.png")
    assert picture.size == (1600, 1000)
    red, _, blue = np.asarray(picture).astype(int).transpose(2, 0, 1)
    assert (blue - red > 80).mean() > 0.005
    assert middle_of(red - blue > 25) == pytest.approx((500, 800), abs=80)


def test_survey_coordinates_draw_like_any_others(render, points, cloud):
    near = render(cloud, "--camera", "30,20")
    np.save(cloud, points + np.array([4_512_345, 5_654_321, 300]))
    assert np.abs(render(cloud, "--camera", "30,20") - near).mean() < 0.5


@pytest.mark.parametrize("marker", [-9_999_999, 3.4e38, 1e90, 1e200])
def test_a_marker_of_missing_data_does_not_spoil_the_picture(render, points, cloud, marker):
    pictures = []
    for points[-1] in (100, marker):
        np.save(cloud, points)
        pictures.append(render(cloud, "--camera", "30,20"))
    assert np.abs(pictures[0] - pictures[1]).mean() < 0.5


def test_a_label_is_set_in_a_font_that_has_its_letters(tmp_path, monkeypatch):
    chinese = TTFont(fonts.bundled_font())
    for table in chinese["cmap"].tables:
        if table.isUnicode():
            table.cmap[ord("椅")] = "Q"
    chinese.save(tmp_path / "chinese.ttf")
    installed = [tmp_path / "removed.ttf", fonts.bundled_font("STIXGeneral"), tmp_path / "chinese.ttf"]
    monkeypatch.setattr(fonts, "_installed", lambda: installed)
    assert tag_image("椅 0.90", "red", 1).tobytes() == tag_image("Q 0.90", "red", 1).tobytes()
    assert fonts.font_file_for("椅子") == tmp_path / "chinese.ttf"
    assert fonts.font_file_for("子") == fonts.font_file_for("chaise à bras") == fonts.bundled_font()


def test_the_camera_and_the_shape_are_as_asked(render, cloud):
    def proportions(*flags):
        picture = render(cloud, *flags)
        height, width = np.argwhere(picture[..., 0] - picture[..., 2] > 25).std(axis=0)
        return width / height

    assert proportions("--camera", "-90,0") == pytest.approx(3, rel=0.2)
    assert proportions("--camera", "0,0") == pytest.approx(2, rel=0.2)
    assert proportions("--camera", "0,0", "--up", "-y") == pytest.approx(1.5, rel=0.2)
    assert proportions("--camera", "0,0", "--shape", "sphere") == pytest.approx(1, rel=0.2)


def test_a_transparent_picture_on_white_is_the_plain_one(render, cloud):
    plain, clear = render(cloud), render(cloud, "--transparent")
    opacity = clear[..., 3:] / 255
    assert np.median(opacity[:5]) == 0
    assert ((opacity > 0.1) & (opacity < 0.6)).mean() > 0.03, "the surface is not translucent"
    assert np.abs(clear[..., :3] * opacity + 255 * (1 - opacity) - plain).mean() < 1


def test_a_calibration_is_drawn_as_an_ellipsoid_beside_a_sphere(render, points, tmp_path):
    table = np.column_stack([points[:, ::-1], points * (1, 1, 1.5)])[:800]
    np.savetxt(tmp_path / "log.txt", table)
    picture = render(tmp_path / "log.txt", "--calibrate", "--columns", "4, 5, 6", "--camera", "-90,0")
    left, right = (np.argwhere(half.min(axis=2) < 245).std(axis=0) for half in np.hsplit(picture[62:190], 2))
    assert left[1] / left[0] > 1.6
    assert right[1] / right[0] == pytest.approx(1, abs=0.15)


def test_the_globe_is_not_mirrored(render, panorama):
    red, _, blue = render(panorama, "--camera", "-60,0").transpose(2, 0, 1)
    assert (middle_of(red - blue > 150) < (110, 150)).all()
    assert (middle_of(blue - red > 150) > (130, 170)).all()


def test_the_camera_faces_the_boxes(render, panorama, tmp_path):
    write_boxes(tmp_path / "boxes.json", {panorama: [Box(140, 35, 30, 30, label=r"$\bad{|$")]})
    picture = render(panorama, "--boxes", tmp_path / "boxes.json")
    assert middle_of(np.ptp(picture, axis=2) > 40) == pytest.approx((120, 160), abs=12)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cloud.npy out.png --size 100", "--size"),
        ("cloud.npy out.png --size 99999x10", "--size"),
        ("cloud.npy out.png --camera 10", "--camera"),
        ("cloud.npy out.png --camera 10,100", "--camera"),
        ("cloud.npy out.png --shape cube", "cube"),
        ("cloud.npy out.svg", "PNG"),
        ("cloud.npy out.jpg --transparent", "JPEG cannot"),
        ("cloud.npy out.gif --size 2000x100", "at most 1600"),
        ("cloud.npy out.png --show 2", "not a project"),
        ("cloud.spheroid out.png --count 2", "holds its own"),
        ("cloud.npy out.png --boxes boxes.json", "not a panorama"),
        ("room.png out.png --calibrate", "is a panorama"),
        ("missing.ply out.png", "missing.ply"),
        ("room.png out.png --boxes boxes.json", "room.png"),
        ("room.png room.png", "would be overwritten"),
        ("room.png nowhere/out.png --size 32x32", "cannot be written"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(
    spheroid, cloud, panorama, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    write_boxes(tmp_path / "boxes.json", {tmp_path / "other.png": []})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = spheroid("render", *arguments.split())
    assert status == 1
    assert cause in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs pipes with names")
def test_a_pipe_is_named_as_one(tmp_path):
    pipe, other_end = os.pipe()
    os.close(other_end)
    command = [sys.executable, "-m", "spheroid.main", "render", f"/dev/fd/{pipe}", tmp_path / "out.png"]
    run = subprocess.run(command, pass_fds=[pipe], capture_output=True, text=True, check=False)
    os.close(pipe)
    assert "is a pipe" in run.stderr


def test_it_takes_every_option_of_fit_in_any_letter_case(render, cloud, spheroid):
    helps = {name: spheroid(name, "--help")[1] for name in ("fit", "render")}
    for option in fields(FitOptions):
        assert all(f"--{option.name.replace('_', '-')} " in text for text in helps.values())

    def disc(*flags):
        picture = render(cloud, *flags)
        return picture[..., 0] - picture[..., 2] > 25

    sphere = disc("--shape", "sphere", "--effort", "quick")
    assert np.array_equal(disc("--shape", "SPHERE", "--effort", "Quick", "--method", "Surface"), sphere)
    assert not np.array_equal(disc("--shape", "sphere", "--effort", "quick", "--radius", "0.1"), sphere)


@pytest.mark.parametrize("arguments", ["room.png", "log.txt --calibrate"])
def test_fitting_options_are_ignored_with_a_warning_where_no_shape_is_fitted(
    spheroid, points, panorama, tmp_path, arguments
):
    np.savetxt(tmp_path / "log.txt", points)
    name, *flags = arguments.split()
    results = []
    for more in (["--seed", "0"], ["--shape", "cone", "--noise", "0.1"]):
        out = tmp_path / "out.png"
        status, _, errors = spheroid("render", tmp_path / name, out, "--size", "64x64", *flags, *more)
        results.append((status, "are ignored" in " ".join(errors.split()), out.read_bytes()))
    picture = results[0][2]
    assert results == [(0, False, picture), (0, True, picture)]

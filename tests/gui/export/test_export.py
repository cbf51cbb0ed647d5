from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageSequence
from PyQt6.QtCore import QPoint, QTimer
from PyQt6.QtWidgets import QApplication

from spheroid.core.progress import silent
from spheroid.gui.export import tasks as picture_tasks
from spheroid.gui.export.dialog import ExportChoice, ExportDialog
from spheroid.gui.export.document import PIXELS, ExportRequest, FrameSequence, Orbit
from spheroid.gui.jobs.store import Store
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.palette import DARK
from spheroid.gui.model.plot import Line, Plot


def small(picture, side=80):
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture.astype(np.uint8))
    return np.asarray(picture.convert("L").resize((side, side), Image.Resampling.BOX), float).ravel()


def likeness(first, second):
    return np.corrcoef(small(first), small(second))[0, 1]


def test_the_view_is_exported_at_any_size_on_each_background(user, cloud_file, stand_ins, tmp_path):
    user.open(cloud_file)
    user.drag(user.window.view, QPoint(30, 30), QPoint(90, 60))
    width, height = user.window.view.extent
    user.export(tmp_path / "plain.png", size=(width, height))
    plain = Image.open(tmp_path / "plain.png")
    assert plain.size == (width, height)
    assert likeness(plain, user.sees()) > 0.85

    user.export(tmp_path / "large.jpg", size=(4 * width, 4 * height))
    large = Image.open(tmp_path / "large.jpg")
    assert (large.format, large.width) == ("JPEG", 4 * width)
    ink = [(255 - small(each)).sum() for each in (plain, large)]
    assert ink[1] == pytest.approx(ink[0], rel=0.1), "points and lines are out of proportion"

    user.press("Ctrl+Shift+T")
    user.export(tmp_path / "clear.tiff", size=(width, height), background="Transparent")
    clear = Image.open(tmp_path / "clear.tiff")
    assert (clear.format, clear.getpixel((0, 0))[3]) == ("TIFF", 0)
    on_white = Image.alpha_composite(Image.new("RGBA", clear.size, "white"), clear).convert("RGB")
    assert np.abs(np.asarray(on_white, int) - np.asarray(plain)).mean() < 1

    def copy(dialog):
        user.fill_in(dialog, size=(320, 200), background="As in the window")
        user.wait(lambda: not dialog.preview.image.isNull())
        QTimer.singleShot(0, lambda: user.click(dialog.copy))

    user.press("Ctrl+E", copy)
    user.wait()
    copied = QApplication.clipboard().image()
    assert (copied.width(), copied.height(), copied.pixelColor(0, 0).name()) == (320, 200, DARK.background)

    user.export(tmp_path / "window.png", "Whole window", size=(2 * user.window.width(),))
    whole = Image.open(tmp_path / "window.png")
    assert whole.size == (2 * user.window.width(), 2 * user.window.height())
    assert likeness(whole, user.sees(user.window)) > 0.97

    loaded = []  # A detector that is loaded after software OpenGL crashes its process.
    user.window.worker.submit(Job("", stand_ins.has_opengl, loaded.append))
    user.wait()
    assert loaded == [False]


def test_an_export_refuses_what_it_cannot_do_and_harms_no_file(user, panorama_file, stand_ins, tmp_path):
    user.open(panorama_file)
    original = panorama_file.read_bytes()
    user.press("Ctrl+E", panorama_file, "Yes")
    assert "is an input" in user.message
    user.press("Ctrl+E", tmp_path / "figure.bmp")
    user.wait()
    assert "must end in .png" in user.message

    def check_limits(dialog):
        assert (dialog.presets.currentText(), max(dialog.pixels)) == ("Standard", 2400)
        user.fill_in(dialog, kind="JPEG", background="White")
        dialog.height_box.setValue(99_999)
        assert (dialog.presets.currentText(), max(dialog.pixels)) == ("Custom", 8192)
        assert dialog.pixels[0] / dialog.pixels[1] == pytest.approx(dialog.choice.aspect, rel=0.01)
        assert "8,192" in dialog.note.text()
        dialog.reject()

    user.press("Ctrl+E", check_limits)
    earlier = tmp_path / "orbit.gif"
    earlier.write_text("earlier")
    user.press("Ctrl+E", lambda dialog: user.fill_in(dialog, "Orbit"), earlier, "Yes")
    user.wait(lambda: "Drawing frame" in user.window.status.activity.text())
    user.press("Esc")
    user.wait()
    assert earlier.read_text() == "earlier"
    assert panorama_file.read_bytes() == original
    assert {path.name for path in tmp_path.iterdir()} - {"settings"} == {"room.png", "orbit.gif"}


def test_the_chosen_size_is_remembered_for_its_kind_of_picture(user):
    choices = [ExportChoice("Still", PIXELS, 2.0), ExportChoice("FrameSequence", ("GIF",), 2.0)]
    first = ExportDialog(user.window, choices)
    user.choose(first.presets, "4K")
    first.save.click()
    second = ExportDialog(user.window, choices)
    assert (second.presets.currentText(), second.pixels) == ("4K", (3840, 2160))
    user.choose(second.what, "FrameSequence")
    assert (second.presets.currentText(), second.pixels) == ("Standard", (640, 320))


def test_plots_are_true_vectors_and_an_orbit_goes_round_once(user, tmp_path):
    user.do("Example sensor log")
    user.wait()
    for what, words in (("Field strength", {"Time (s)", "Rejected"}), ("Coverage", {"+x", "−z"})):
        user.export(tmp_path / f"{what}.svg", what)
        drawn = ElementTree.parse(tmp_path / f"{what}.svg")
        assert words <= {text.text for text in drawn.findall(".//{*}text")}
        assert not drawn.findall(".//{*}image")
        assert max(len(path.get("d", "")) for path in drawn.findall(".//{*}path")) > 5000
    user.export(tmp_path / "plot.pdf", "Field strength")
    content = (tmp_path / "plot.pdf").read_bytes()
    assert content.startswith(b"%PDF")
    assert b"/Subtype /Image" not in content
    assert b"/Type3" not in content

    request = ExportRequest(Orbit(user.document.snapshot(), count=6), (240, 160))
    user.workspace.shell.save_in_background(
        tmp_path / "orbit.gif",
        partial(picture_tasks.save, request, tmp_path / "orbit.gif"),
        user.window.render_worker,
    )
    user.export(tmp_path / "first.png", "3-D view", size=(240, 160))
    frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(Image.open(tmp_path / "orbit.gif"))]
    first = Image.open(tmp_path / "first.png")
    assert len(frames) == 6
    assert {frame.getpixel((0, 0)) for frame in frames} == {(255, 255, 255)}
    assert likeness(frames[0], first) > 0.99 > max(likeness(frame, first) for frame in frames[1:])


def test_a_long_animation_keeps_its_ends_and_its_length(tmp_path, monkeypatch):
    monkeypatch.setattr(picture_tasks, "_MAX_FRAMES", 3)
    plots = [Plot(series=(Line([0, 1], [y, y], "#ff0000", width=20),), y_range=(-1, 9)) for y in range(9)]
    animation = FrameSequence([Chart("", [plot]) for plot in plots], 0.1, None)
    picture_tasks.save(ExportRequest(animation, (123, 77), DARK), tmp_path / "a.gif", Store(), silent)
    heights, durations = [], []
    for frame in ImageSequence.Iterator(Image.open(tmp_path / "a.gif")):
        assert frame.size == (123, 77)
        red, green, _ = np.asarray(frame.convert("RGB"), int).transpose(2, 0, 1)
        heights.append(np.nonzero(red - green > 100)[0].mean())
        durations.append(frame.info["duration"])
    assert np.diff(heights) == pytest.approx([-26, -26], abs=4)
    assert durations[:2] == [300, 300]


def test_a_small_mark_keeps_its_colour_in_a_gif(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers((0, 80, 160), (80, 160, 255), (200, 200, 3), np.uint8)
    pixels[0, :3] = 0, 138, 100
    monkeypatch.setattr(picture_tasks, "_frames", lambda *_: [Image.fromarray(pixels)])
    picture_tasks.save(ExportRequest(Orbit(None, count=1), (200, 200)), tmp_path / "a.gif", Store(), silent)
    with Image.open(tmp_path / "a.gif") as gif:
        assert np.abs(np.asarray(gif.convert("RGB"), int) - pixels).max() <= 16

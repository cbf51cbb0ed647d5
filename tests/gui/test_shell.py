import os
import shutil
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PyQt6.QtGui import QDragEnterEvent, QDropEvent
from PyQt6.QtWidgets import QApplication

from spheroid.gui.jobs.worker import Job

SPHEROID = [sys.executable, "-m", "spheroid.main"]


def test_dropped_files_pick_their_workspace_and_replace_the_example(user, cloud_file, panorama_file):
    user.press("Ctrl+2")
    user.wait()
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in (cloud_file, panorama_file)])
    details = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    middle = user.window.rect().center()
    QApplication.sendEvent(user.window.windowHandle(), QDragEnterEvent(middle, *details))
    QApplication.sendEvent(user.window.windowHandle(), QDropEvent(QPointF(middle), *details))
    user.wait()
    assert [each.document.name for each in user.window.desk.workspaces] == ["ball.xyz", "room.png"]
    assert user.window.commands["detect"].isEnabled()
    user.press("Ctrl+2")
    assert user.document.name == "ball.xyz"
    assert not user.window.commands["detect"].isEnabled()


def test_each_bad_file_is_named_and_the_open_one_stays(user, cloud_file, tmp_path):
    user.open(cloud_file)
    (tmp_path / "empty.xyz").touch()
    for name in ("broken.jpg", "broken.json"):
        (tmp_path / name).write_text("nonsense")
    names = "missing.ply", "empty.xyz", "broken.jpg", "broken.json"
    user.open(*(tmp_path / name for name in names))
    assert [name in line for name, line in zip(names, user.message.splitlines(), strict=True)] == [True] * 4
    assert "Unexpected" not in user.message
    assert user.document.name == "ball.xyz"


def test_a_screenshot_is_the_view_at_a_higher_resolution(user, cloud_file, tmp_path):
    user.open(cloud_file)
    user.drag(user.window.view, QPoint(30, 30), QPoint(90, 60))
    user.press("Ctrl+E", tmp_path / "figure")
    user.wait()
    picture, seen = Image.open(tmp_path / "figure.png"), Image.fromarray(user.sees().astype(np.uint8))
    assert max(picture.size) == 2400
    thumbnails = [np.ravel(image.convert("L").resize((60, 60))) for image in (picture, seen)]
    assert np.corrcoef(thumbnails)[0, 1] > 0.9


def test_a_screenshot_leaves_the_worker_free_of_opengl_and_its_errors_are_shown(
    user, panorama_file, stand_ins, tmp_path
):
    """A detector that is loaded after software OpenGL crashes its process."""
    user.open(panorama_file)
    user.press("Ctrl+E", tmp_path / "figure.bmp")
    loaded = []
    user.window.worker.submit(Job("", stand_ins.has_opengl, loaded.append))
    user.wait()
    assert loaded == [False]
    assert "must end in .png" in user.message


def test_quitting_waits_for_a_file_that_is_being_written(user, stand_ins, tmp_path, monkeypatch):
    monkeypatch.setattr(user.window.worker, "shut_down", lambda: None)  # Other tests share it.
    written = []
    task = partial(stand_ins.answer_when, tmp_path / "gate", "written")
    user.window.worker.submit(Job("Saving", task, written.append, writes=True))
    user.press("Ctrl+Q")
    assert user.window.isVisible()
    (tmp_path / "gate").touch()
    user.wait(user.window.isHidden)
    assert written


def test_the_window_loads_without_torch():
    code = "import sys, spheroid.gui.app, spheroid.gui.window; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("settings", [{}, {"QT_QPA_PLATFORM": "xcb"}])
def test_without_a_display_it_says_so(settings):
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | settings
    done = subprocess.run(SPHEROID, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "display" in done.stderr.split(".")[0]
    assert "cursor" not in done.stderr


@pytest.mark.skipif(not shutil.which("xdotool"), reason="needs xdotool")
def test_the_command_opens_a_window_that_ctrl_q_closes(display, cloud_file, tmp_path):
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path), "QT_QPA_PLATFORM": "xcb"}
    with subprocess.Popen([*SPHEROID, cloud_file], env=environment, stderr=subprocess.PIPE, text=True) as app:
        try:
            search = [
                "xdotool",
                "search",
                "--sync",
                "--all",
                "--onlyvisible",
                "--pid",
                str(app.pid),
                "--name",
                "^Spheroid$",
            ]
            window = subprocess.check_output(search, text=True, timeout=120).split()[0]
            for _ in range(120):
                subprocess.run(["xdotool", "windowfocus", window, "key", "ctrl+q"], capture_output=True)
                time.sleep(0.5)
                if app.poll() is not None:
                    break
            assert app.returncode == 0
            assert "Traceback" not in app.stderr.read()
        finally:
            app.kill()

import gc
import os
import shutil
import subprocess
import sys
import time
import weakref
from functools import partial
from html import escape

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QEvent, QMimeData, QPoint, QPointF, QSettings, Qt, QUrl
from PyQt6.QtGui import QAction, QDragEnterEvent, QDropEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QToolBar

from spheroid.gui.jobs.worker import Job
from spheroid.gui.widgets.fields import NumberField, Scale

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
    assert [each.document.name for each in user.window.manager.workspaces] == ["ball.xyz", "room.png"]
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


def test_the_theme_reaches_every_part_and_it_the_layout_and_recent_files_are_remembered(new_user, cloud_file):
    user = new_user()
    window, view = user.window, user.window.view
    user.open(cloud_file)
    user.do("Example sensor log")
    user.wait()
    parts = view, user.workspace.plots.strength.canvas, window.docks.right, window.menuBar()
    assert min(np.median(user.sees(part)) for part in parts) > 230
    user.press("Ctrl+Shift+T")
    assert max(np.median(user.sees(part)) for part in parts) < 50
    glyph = np.asarray(Image.fromqpixmap(window.commands["open_files"].icon().pixmap(18, 18)))
    assert glyph[glyph[..., 3] > 200][:, :3].min() > 200
    user.press("Ctrl+Tab")
    assert user.document.name == "ball.xyz"
    assert np.median(user.sees()) < 50

    edge, width = window.docks.right.geometry().topLeft() + QPoint(-1, 200), window.docks.right.width()
    user.drag(window, edge, QPoint(-60, 0), after_each=lambda: QTest.qWait(20))
    assert window.docks.right.width() == pytest.approx(width + 60, abs=2)
    user.press("F9")
    cpu = next(action for action in window.status.device.choices.actions() if action.text() == "CPU")
    cpu.trigger()
    user.press("Ctrl+Q")

    user = new_user()
    window = user.window
    user.wait()
    assert window.docks.left.isHidden()
    assert window.docks.right.width() == pytest.approx(width + 60, abs=2)
    assert window.commands["theme_dark"].isChecked()
    assert window.status.device.text() == "Device: CPU"
    user.press("Alt+F")
    for key in (Qt.Key.Key_R, Qt.Key.Key_1):
        QTest.keyClick(QApplication.activePopupWidget(), key)
    user.wait()
    assert user.document.source.path == cloud_file
    user.do("reset_layout")
    assert window.docks.left.isVisible()
    user.wait(lambda: abs(window.docks.right.width() - width) < 3)


def test_jobs_get_the_chosen_device_and_never_one_that_has_gone(new_user, stand_ins):
    QSettings().setValue("device", "cuda:97")
    user, seen = new_user(), []
    user.window.worker.submit(Job("", stand_ins.device, seen.append))
    user.wait()
    user.window.status.device.choices.actions()[-1].trigger()
    user.window.worker.submit(Job("", stand_ins.device, seen.append))
    user.wait()
    assert seen == ["auto", "cpu"]


def test_every_example_fits_a_small_screen_and_has_its_keys_to_itself_and_on_the_sheet(user):
    window, sheets = user.window, []

    def read(sheet):
        sheets.append(" ".join(label.text() for label in sheet.columns))
        sheet.reject()

    window.resize(1280, 690)
    usual = window.docks.right.width()
    user.press("Ctrl+1")
    user.wait()
    for title in [example.title for example in window.examples]:
        user.do(title)
        user.wait()
        user.press("F1", read)
        assert not window.banner.has_error, user.message
        assert (window.width(), window.height()) == (1280, 690), title
        if user.workspace.mode == "cloud":
            user.wait(lambda: window.docks.right.width() == usual)
        toolbar = window.findChild(QToolBar)
        assert toolbar.sizeHint().width() <= 1280, title
        shown = [action for action in window.commands.values() if action.isVisible()]
        keys = [each.toString() for action in shown for each in action.shortcuts() if not each.isEmpty()]
        assert len(set(keys)) == len(keys), title
        assert all(escape(each) in sheets[-1] for each in keys), title
        assert all(
            callable(window.action_set.bind(name, window.command_targets))
            for name, each in window.commands.items()
            if each in shown
        )


def test_a_closed_file_leaves_nothing_behind(user, cloud_file, panorama_file):
    user.open(cloud_file, panorama_file)
    user.do("Example sensor log")
    user.wait()
    documents = [weakref.ref(each.document) for each in user.window.manager.workspaces]
    user.press("Ctrl+N")
    user.wait()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    QApplication.processEvents()
    gc.collect()
    assert [document() for document in documents] == [None] * 3


def test_quitting_waits_for_a_file_that_is_being_written(user, stand_ins, tmp_path):
    written = []
    task = partial(stand_ins.answer_when, tmp_path / "gate", "written")
    user.window.worker.submit(Job("Saving", task, written.append, output_folder=tmp_path))
    user.press("Ctrl+Q")
    assert user.window.isVisible()
    (tmp_path / "gate").touch()
    user.wait(user.window.isHidden)
    assert written


def test_the_preloads_cover_the_replay_of_an_em_run():
    code = (
        "import sys; from spheroid.gui.shell import feature, torch_preload as preload;"
        "preload.start([name for each in feature.load_features() for name in each.preloads]);"
        "preload.is_done.wait(); loaded = set(sys.modules);"
        "from spheroid.core.fitting import label_points; print(*set(sys.modules) - loaded, end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b""


def test_the_window_loads_without_torch():
    code = "import sys, spheroid.gui.app, spheroid.gui.shell.window; sys.exit('torch' in sys.modules)"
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
    environment = os.environ | {"QT_QPA_PLATFORM": "xcb"}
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


def test_quitting_asks_nothing_after_only_opening_and_orbiting(user, cloud_file):
    user.open(cloud_file)
    user.drag(user.window.view, QPoint(30, 30), QPoint(90, 60))
    assert user.document.camera
    assert user.window.windowTitle() == "Spheroid"
    user.press("Ctrl+Q")
    assert user.window.isHidden()


def test_panels_that_were_not_dragged_grow_with_the_window(user, cloud_file):
    user.open(cloud_file)
    strip, left = user.workspace.strip, user.window.docks.left
    user.window.resize(1280, 800)
    user.wait(lambda: strip.height() == 200)
    width = left.width()
    user.window.resize(1600, 1200)
    user.wait(lambda: (strip.height(), left.width()) == (300, width + 40))


@pytest.mark.parametrize(
    ("whole", "text", "value"), [(True, "2,000", 2000), (True, "1 500", 1500), (False, "0,125", 0.125)]
)
def test_a_whole_number_may_be_typed_with_its_thousands_apart(app, whole, text, value):
    field, heard = NumberField(Scale(0, 10_000, whole=whole)), []
    field.edited.connect(heard.append)
    QTest.keyClicks(field.text, text)
    QTest.keyClick(field.text, Qt.Key.Key_Return)
    assert heard == [value]


def test_macos_is_left_to_guess_the_role_of_no_menu_item(user):
    roles = {action.text(): action.menuRole() for action in user.window.commands.values()}
    for menu in user.window.menus.menus.values():
        roles |= {each.text(): each.menuRole() for each in menu.actions() if not each.isSeparator()}
    assert {"&Settings Panel", "&Theme", "As the &System", "Open &Recent", "De&vice"} <= roles.keys()
    assert {text: role for text, role in roles.items() if role != QAction.MenuRole.NoRole} == {
        "&Quit": QAction.MenuRole.QuitRole,
        "&About Spheroid": QAction.MenuRole.AboutRole,
    }

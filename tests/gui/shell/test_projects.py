import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPoint

from spheroid.core.errors import InputError
from spheroid.gui.cloud.stored import StoredCloud
from spheroid.gui.sensor.stored import StoredCapture, StoredLog
from spheroid.gui.shell import settings
from spheroid.gui.shell.projects.file import Project, read_project, write_project

SAMPLE = Path(__file__).with_name("version-1") / "everything.spheroid"


def names(user):
    return [each.document.name for each in user.window.manager.workspaces]


def show(user, name):
    user.window.manager.show(user.window.manager.workspaces[names(user).index(name)])
    user.wait()
    return user.document


def holds(whole, part):
    """Whether every value in `part` is in `whole`, which may have gained keys."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == pytest.approx(part)


@pytest.fixture
def folder(tmp_path, cloud_file, panorama_file):
    folder = tmp_path / "Mesures d'été & co"
    (folder / "scans").mkdir(parents=True)
    cloud_file.rename(folder / "scans" / "ball.xyz")
    panorama_file.rename(folder / "room.png")
    return folder


def test_open_tune_undo_save_move_reopen_export_and_render(user, folder, tmp_path, spheroid):
    window = user.window
    user.press("Ctrl+O", folder / "room.png")
    user.wait()
    user.press("Ctrl+B")
    boxes = user.document.state.boxes
    user.press("Ctrl+O", folder / "scans" / "ball.xyz")
    user.wait()
    user.drag(window.view, QPoint(30, 30), QPoint(90, 60))
    assert not user.document.has_unsaved_work
    fields = user.workspace.options.fields
    user.slide(fields["noise"], 25)
    assert user.document.has_unsaved_work
    user.press("Ctrl+Z")
    assert not user.document.has_unsaved_work
    user.press("Ctrl+Shift+Z")
    user.choose(fields["shape"], "sphere")
    user.wait()
    state, camera, fit = user.document.state, user.document.camera, user.document.result[0].to_dict()
    user.export(tmp_path / "before.png", size=(400, 300))

    user.press("Ctrl+N", "Cancel")
    assert window.windowTitle() == "Spheroid"
    user.press("Ctrl+N", "Save", folder / "study")
    assert names(user) == []
    moved = folder.rename(tmp_path / "elsewhere")
    assert str(tmp_path) not in (moved / "study.spheroid").read_text(encoding="utf-8")

    user.press("Ctrl+O", moved / "study.spheroid")
    user.wait()
    assert (names(user), window.windowTitle()) == (["room.png", "ball.xyz"], "study – Spheroid")
    assert (user.document.state, user.document.camera) == (state, camera)
    assert user.document.result[0].to_dict() == fit
    user.export(tmp_path / "after.png", size=(400, 300))
    status, _, errors = spheroid(
        "render", moved / "study.spheroid", tmp_path / "drawn.png", "--size", "400x300"
    )
    assert status == 0, errors
    before, *others = (
        np.asarray(Image.open(tmp_path / f"{n}.png"), int) for n in ("before", "after", "drawn")
    )
    assert all(np.abs(other - before).mean() < 0.1 for other in others)
    status, _, errors = spheroid("render", moved / "study.spheroid", moved / "room.png")
    assert "is an input" in errors

    assert show(user, "room.png").state.boxes == boxes
    user.press("Ctrl+B")
    assert window.windowTitle() == "study* – Spheroid"
    user.press("Ctrl+S")
    user.press("Ctrl+Q")
    assert window.isHidden()
    assert len(read_project(moved / "study.spheroid").documents[0].images[0].boxes) == 2


def test_missing_files_lose_nothing_and_one_relinks_all(user, folder, tmp_path, stand_ins):
    project = tmp_path / "study.spheroid"
    user.open(folder / "scans" / "ball.xyz", folder / "room.png")
    user.press("Ctrl+B")
    boxes = user.document.state.boxes
    user.press("Ctrl+S", project)
    saved = project.read_bytes()
    user.press("Ctrl+N")
    moved = folder.rename(tmp_path / "moved")
    user.open(project)
    assert "room.png: cannot be found" in user.workspace.reason.text()
    user.press("Ctrl+S")
    assert project.read_bytes() == saved

    user.answering(lambda: user.click(user.workspace.locate), moved / "scans" / "ball.xyz")
    user.wait()
    assert user.workspace.locate.isVisible(), "a cloud was taken for the panorama"
    user.answering(lambda: user.click(user.workspace.locate), moved / "room.png")
    user.wait()
    assert user.document.state.boxes == boxes
    assert show(user, "ball.xyz").result[0].shape.center == pytest.approx((5, 6, 7), abs=0.01)
    assert show(user, "room.png").has_unsaved_work
    user.press("Ctrl+S")
    assert project.read_bytes() == saved.replace(folder.name.encode(), b"moved")


def test_no_save_drops_work_without_asking(user, folder, stand_ins):
    project, room = folder / "study.spheroid", folder / "room.png"
    user.open(folder / "scans" / "ball.xyz", room)
    user.press("Ctrl+B")
    user.press("Ctrl+S", project)
    user.press("Ctrl+B")
    user.answering(lambda: user.open(project), "Save")
    assert len(user.document.state.boxes) == 2, "what was read before saving was opened"

    user.press("Ctrl+W")
    saved = project.read_bytes()
    user.press("Ctrl+S", "Cancel")
    user.press("Ctrl+W")
    user.open(room)
    user.press("Ctrl+S", room, "Yes")
    assert "is an input" in user.message
    assert project.read_bytes() == saved

    user.open(project)
    project.write_bytes(saved + b"\n")
    user.press("Ctrl+B")
    user.press("Ctrl+S", "Cancel")
    user.press("Ctrl+Shift+S", project, "Yes", "Cancel")
    (folder / "link.spheroid").symlink_to(folder / "nowhere" / "study.spheroid")
    user.press("Ctrl+Shift+S", folder / "link.spheroid")
    assert "cannot be written" in user.message
    (folder / "broken.spheroid").write_bytes(saved[:200])
    user.open(folder / "broken.spheroid")
    assert "broken.spheroid: is not a Spheroid project, or is damaged" in user.message
    assert user.document.has_unsaved_work
    assert project.read_bytes() == saved + b"\n"


def test_version_1_opens_whole(user, tmp_path, spheroid):
    project = shutil.copytree(SAMPLE.parent, tmp_path / "copy") / SAMPLE.name
    user.open(project)
    assert not user.message
    assert all(each.has_scene for each in user.window.manager.workspaces)
    assert show(user, "ball.xyz").result[0].shape.radius == pytest.approx(2, abs=0.02)
    for name in ("compass.csv", "Capture 1"):
        calibration = show(user, name).result.calibration
        assert calibration.offset == pytest.approx((20, -10, 5), abs=0.3)
    assert [box.label for box in show(user, "room.png").state.boxes] == ["fenêtre"]
    user.press("Ctrl+S")
    assert holds(*(json.loads(path.read_bytes()) for path in (project, SAMPLE)))


def test_only_abandoned_work_is_recovered_and_only_once(new_user, panorama_file):
    first = new_user()
    first.open(panorama_file)
    first.press("Ctrl+B")
    first.wait(first.window.autosave.path.exists)
    second = new_user()
    assert second.window.autosave.abandoned_files() == []

    abandoned = shutil.copy(first.window.autosave.path, settings.recovery_folder() / "killed.spheroid")
    first.press("Ctrl+Z")
    first.wait(lambda: not first.window.autosave.path.exists())
    second.window.start([panorama_file])
    second.wait()
    assert not second.document.state.boxes
    second.click(second.window.banner.action_button)
    second.wait()
    assert len(second.document.state.boxes) == 1
    assert second.document.has_unsaved_work
    assert first.window.autosave.abandoned_files() == []
    second.press("Ctrl+Q", "Cancel")
    assert abandoned.exists()
    second.press("Ctrl+Q", "Discard")
    assert list(settings.recovery_folder().iterdir()) == []

    abandoned.write_text("{")
    first.window.start([])
    first.wait()
    assert "could not be restored" in first.message
    assert abandoned.with_suffix(".unread").read_text() == "{"


@pytest.mark.skipif(not shutil.which("xdotool"), reason="needs xdotool")
def test_work_comes_back_after_a_kill(new_user, panorama_file, tmp_path):
    def autosaved():
        return list(settings.recovery_folder().glob("[!.]*.spheroid"))

    command = [sys.executable, "-m", "spheroid.main", panorama_file]
    with subprocess.Popen(command, env=os.environ | {"QT_QPA_PLATFORM": "xcb"}) as app:
        try:
            search = f"xdotool search --sync --all --onlyvisible --pid {app.pid} --name ^Spheroid$"
            window = subprocess.check_output(search.split(), text=True, timeout=120).split()[0]
            for _ in range(200):
                subprocess.run(["xdotool", "windowfocus", window, "key", "ctrl+b"], capture_output=True)
                time.sleep(0.3)
                if autosaved() or app.poll() is not None:
                    break
            user = new_user()
            assert autosaved()
            assert user.window.autosave.abandoned_files() == [], "the work of a running app was offered"
        finally:
            app.kill()
    user.window.start([])
    user.wait()
    assert "has been restored" in user.message
    assert user.document.source.path == panorama_file
    count = len(user.document.state.boxes)
    user.press("Ctrl+S", tmp_path / "rescued")
    user.wait(lambda: not autosaved())
    assert len(read_project(tmp_path / "rescued.spheroid").documents[0].images[0].boxes) == count > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "version 3.*Update Spheroid"),
        ({"format": "boxes"}, "not a Spheroid project"),
        ({"documents": 3}, "damaged: documents"),
        ({"documents": [{"kind": "torus"}]}, "number 1 is of an unknown kind"),
        ({"documents": [{"kind": ["log"]}, 7]}, "unknown kind"),
        ({"documents": [{"kind": "log", "file": "a\0b"}]}, "file"),
        ({"documents": [{"kind": "capture", "text": "π"}]}, "text"),
        ({"documents": [{"kind": "log", "camera": {"azimuth": 0, "elevation": 99}}]}, "camera.elevation"),
    ],
)
def test_a_bad_project_is_refused_with_its_cause(tmp_path, change, cause):
    path = tmp_path / "bad.spheroid"
    path.write_text(json.dumps({"format": "spheroid project", "version": 1, "documents": []} | change))
    with pytest.raises(InputError, match=f"bad.spheroid: .*{cause}"):
        read_project(path)


def test_any_bytes_of_a_capture_and_any_place_of_a_file_come_back(tmp_path):
    for name in ("real/inner", "big"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "alias").symlink_to(tmp_path / "real" / "inner")
    (tmp_path / "alias" / "data").symlink_to(tmp_path / "big")
    files = [
        tmp_path / "alias" / "data" / "磁 場.csv",
        tmp_path / "beside.csv",
        tmp_path / "alias" / ".." / "up.csv",
    ]
    if sys.platform == "linux":
        files.append(tmp_path / os.fsdecode(b"caf\xe9.csv"))
    for file in files:
        file.touch()
    capture = StoredCapture(text=bytes(range(256)).decode("latin-1"))
    path = tmp_path / "alias" / "a.spheroid"
    write_project(path, Project(documents=(capture, *(StoredLog(file=file) for file in files))))
    first, *logs = read_project(path).documents
    assert first == capture
    assert all(log.file.samefile(file) for log, file in zip(logs, files, strict=True))
    assert json.loads(path.read_bytes())["documents"][1]["file"] == "data/磁 場.csv"


def test_another_scan_of_the_same_size_is_fitted_again(user, cloud_file, tmp_path):
    points, project = np.loadtxt(cloud_file), tmp_path / "study.spheroid"
    np.savetxt(cloud_file, points + 10)
    size = cloud_file.stat().st_size
    user.open(cloud_file)
    user.press("Ctrl+S", project)
    np.savetxt(cloud_file, points + 11)
    assert cloud_file.stat().st_size == size
    user.open(project)
    assert user.document.result[0].shape.center == pytest.approx((16, 17, 18), abs=0.01)


def test_reading_a_saved_file_in_another_way_asks_first(user, cloud_file, tmp_path):
    def use_as_log():
        user.window.commands["use_as_log"].trigger()
        user.wait()

    user.open(cloud_file)
    user.choose(user.workspace.options.fields["shape"], "sphere")
    user.press("Ctrl+S", tmp_path / "study.spheroid")
    user.answering(use_as_log, "Cancel")
    assert user.document.state.options.shape == "sphere"
    user.answering(use_as_log, "Yes")
    assert user.workspace.table_use == "log"
    assert user.document.has_unsaved_work


def test_a_file_that_cannot_be_reached_does_not_block_saving(user, cloud_file, tmp_path):
    project = tmp_path / "study.spheroid"
    write_project(project, Project(documents=(StoredLog(file=tmp_path / ("n" * 300)),)))
    user.open(project)
    assert "cannot be found" in user.workspace.reason.text()
    user.open(cloud_file)
    user.press("Ctrl+S")
    assert len(read_project(project).documents) == 2


def test_render_says_why_a_project_has_no_fit(cloud_file, tmp_path, spheroid):
    project = tmp_path / "study.spheroid"
    write_project(project, Project(documents=(StoredCloud(file=cloud_file),)))
    status, _, errors = spheroid("render", project, tmp_path / "out.png", "--device", "cuda:99")
    assert status != 0
    assert "cuda" in errors.lower()
    assert not (tmp_path / "out.png").exists()


def test_huge_numbers_are_refused_or_set_aside(user, tmp_path):
    project = shutil.copytree(SAMPLE.parent, tmp_path / "copy") / SAMPLE.name

    def open_with(change):
        fields = json.loads(SAMPLE.read_bytes())
        change(cloud := fields["documents"][0])
        project.write_text(json.dumps(fields | {"documents": [cloud]}).replace('"endless"', "9" * 5000))
        user.open(project)
        user.sees()
        return user.message

    for key, value in (("sigma", 1e308), ("sigma", 1e-320), ("radius", 1e200), ("inlier_fraction", -3)):
        assert f"{key}: input should be" in open_with(
            lambda cloud, new={key: value}: cloud["fits"][0].update(new)
        )
    assert "is damaged" in open_with(lambda cloud: cloud.update(selected="endless"))
    for change in ({"distance": 1e308}, {"distance": 1e-320}, {"view_angle": 1e-320}, {"focus": [1e308] * 3}):
        camera = {"azimuth": 0, "elevation": 0, "distance": 5} | change
        assert not open_with(lambda cloud, camera=camera: cloud.update(camera=camera))
        assert user.document.camera is None


def test_a_cloud_whose_fit_fails_opens_so_that_it_can_be_mended(user, cloud_file, tmp_path):
    project = tmp_path / "study.spheroid"
    user.open(cloud_file)
    user.type_into(user.workspace.options.fields["noise"], "1e308")
    user.wait()
    user.press("Ctrl+S", project)
    user.open(project)
    assert user.workspace.mode == "cloud"
    user.type_into(user.workspace.options.fields["noise"], "auto")
    user.wait()
    assert user.document.result[0].shape.center == pytest.approx((5, 6, 7), abs=0.01)

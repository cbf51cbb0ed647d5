"""Saving boxes over a file that has changed elsewhere, or that was never read."""

import json
import shutil
from dataclasses import replace

import pytest
from PyQt6.QtWidgets import QMessageBox

from spheroid.core.io.boxes import read_boxes, write_boxes
from spheroid.core.records.boxes import Box
from spheroid.gui.shell import settings

CHAIR = Box(20, 10, 30, 20, label="chair")
MORE = tuple(Box(-150 + 20 * n, -30, 10, 10, label="cup") for n in range(6))


@pytest.fixture
def labels(panorama_file):
    write_boxes(path := panorama_file.with_suffix(".json"), {panorama_file: [CHAIR]})
    return path


def save(user, *answers, command="save"):
    def act():
        user.window.commands[command].trigger()
        user.wait(lambda: user.workspace.box_files.writer.is_idle)

    user.answering(act, *answers)


def declining(*words):
    """It checks the question, and takes its default button."""
    asked = []

    def answer(question):
        asked.append((question.informativeText(), question.standardButton(question.defaultButton())))
        question.defaultButton().click()

    def check():
        ((text, default),) = asked
        assert default == QMessageBox.StandardButton.Cancel
        assert all(word in text for word in words), text

    return answer, check


@pytest.mark.parametrize("when", ["open", "closed", "closed, with no baseline"])
def test_a_project_asks_before_losing_boxes_added_elsewhere(user, labels, panorama_file, tmp_path, when):
    project = tmp_path / "work.spheroid"
    user.open(labels)
    user.press("Ctrl+S", project)
    user.press("Ctrl+N")
    if "no baseline" in when:
        fields = json.loads(project.read_bytes())
        del fields["documents"][0]["images"][0]["saved_boxes"]
        project.write_text(json.dumps(fields))
    if when == "open":
        user.open(project)
    write_boxes(labels, {panorama_file: [CHAIR, *MORE]})
    if when != "open":
        user.open(project)
    answer, check = declining("loses 6 boxes", "room.png")
    save(user, answer)
    check()
    save(user, labels, "Yes", "Cancel", command="save_as")
    assert read_boxes(labels) == {panorama_file: (CHAIR, *MORE)}

    user.press("Ctrl+B")
    mine = user.document.state.boxes
    save(user, "Yes")
    assert read_boxes(labels)[panorama_file] == user.document.state.boxes == (*mine, *MORE)
    save(user)
    user.press("Ctrl+Z")
    save(user, "Cancel")
    save(user, "Save")
    assert read_boxes(labels) == {panorama_file: mine}


def test_own_saves_other_images_and_a_copied_folder_cause_no_question(user, labels, panorama_file, tmp_path):
    (folder := tmp_path / "first").mkdir()
    labels, image = (path.rename(folder / path.name) for path in (labels, panorama_file))
    user.open(labels)
    user.press("N")
    user.press("]")
    write_boxes(labels, {image: [CHAIR], folder / "other.png": MORE})
    for _ in range(2):  # The second starts before the first has finished.
        user.workspace.box_files.save()
        user.workspace.editing.nudge("Roll", 1, 0)
    user.wait(lambda: user.workspace.box_files.writer.is_idle)
    user.press("]")
    user.press("Ctrl+S", folder / "work")
    for name, roll in (("unsaved boxes", -5), ("boxes saved after the project", -5)):
        user.press("Ctrl+N", *["Discard"] * user.document.has_unsaved_work)
        copy = shutil.copytree(folder, tmp_path / name, copy_function=shutil.copy)
        user.open(copy / "work.spheroid")
        user.press("]")
        save(user)
        expected = {copy / "room.png": (replace(CHAIR, roll=roll),), copy / "other.png": MORE}
        assert read_boxes(copy / "room.json") == expected
        write_boxes(labels, {image: [replace(CHAIR, roll=-4)], folder / "other.png": MORE})


def test_two_windows_keep_each_others_boxes_detections_and_deletions(new_user, labels, panorama_file):
    first, second = new_user(), new_user()
    for user in (first, second):
        user.open(labels)
    first.press("Ctrl+B")
    save(first)
    both = first.document.state.boxes
    save(second, "Yes")
    assert second.document.state.boxes == both

    found = Box(90, 0, 9, 9, label="cup", score=0.9), Box(120, 0, 9, 9, label="cup", score=0.1)
    write_boxes(labels, {panorama_file: [*both, *found]})
    first.workspace.set_option("options", "min_score", 0.5)
    save(first, "Yes")
    assert (first.document.state.boxes, read_boxes(labels)[panorama_file]) == (
        (*both, found[0]),
        both + found,
    )

    write_boxes(labels, {panorama_file: [CHAIR]})
    answer, check = declining("brings back 1 box")
    save(second, answer)
    check()


def test_undoing_an_import_and_recovering_do_not_forget_what_the_file_holds(new_user, labels, panorama_file):
    user = new_user()
    user.open(labels)
    write_boxes(labels, {panorama_file: [CHAIR, *MORE]})
    user.open(labels)
    save(user)
    user.press("Ctrl+Z")
    save(user, "Cancel")
    user.press("Ctrl+B")
    user.wait(user.window.autosave.path.exists)
    shutil.copy(user.window.autosave.path, settings.recovery_folder() / "killed.spheroid")
    user = new_user()
    user.window.start([])
    user.wait()
    save(user, "Cancel")
    assert read_boxes(labels) == {panorama_file: (CHAIR, *MORE)}


def test_a_file_that_was_never_read_is_not_wiped(user, labels, panorama_file, tmp_path):
    def exporting(format):
        def answer(dialog):
            dialog.choices.setCurrentIndex(dialog.choices.findData(format))
            dialog.accept()

        return answer

    user.open(panorama_file)
    user.press("Ctrl+B")
    save(user, labels, "Yes", "Cancel", command="save_as")
    user.do("export_boxes", exporting("pandora"), labels, "Yes", "Cancel")
    user.do("export_boxes", exporting("360indoor"), tmp_path, "Cancel")
    assert read_boxes(labels) == {panorama_file: (CHAIR,)}
    other = tmp_path / "other.json"
    for content in ('{"name": "a package"}', labels.read_text()[:-9]):
        other.write_text(content)
        save(user, other, "Yes", command="save_as")
        assert "not replaced" in user.message
        user.do("export_boxes", exporting("sph2pob"), other, "Yes")
        assert other.read_text() == content

    other.unlink()
    user.do("export_boxes", exporting("pandora"), other)
    user.press("Alt+Right")
    user.do("export_boxes", exporting("pandora"), other, "Yes")  # The window wrote all that it replaces.
    assert read_boxes(other)[panorama_file][0].lon == pytest.approx(user.document.state.boxes[0].lon)
    save(user, mine := tmp_path / "mine.json")
    user.do("export_boxes", exporting("360vot"), mine, "Yes")
    assert read_boxes(mine) == {panorama_file: user.document.state.boxes}

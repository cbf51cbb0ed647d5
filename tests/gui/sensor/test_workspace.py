import json

import numpy as np
import pytest
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from spheroid.core.calibration import EXPORTS, export_text
from spheroid.core.io.logs import read_log
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.palette import LIGHT, rgb
from spheroid.gui.sensor.scene.coverage import SENSOR_COLOURS, coverage_map
from spheroid.gui.sensor.tasks import is_sensor_log
from spheroid.resources import example_log

COLOURS = SENSOR_COLOURS[LIGHT]
OFFSET = pytest.approx((20, -10, 5), abs=0.2)


@pytest.fixture
def write(tmp_path):
    def table(rows, header="", name="table.csv"):
        np.savetxt(tmp_path / name, rows, "%.4f", ",", header=header, comments="")
        return tmp_path / name

    return table


def near(pixels, colour):
    return np.abs(pixels[..., :3] - rgb(colour)).max(axis=-1) < 45


@pytest.mark.parametrize(
    ("name", "header", "expected"),
    [
        ("a.csv", "MagX,MagY,MagZ", True),
        ("a.csv", "ax,ay,az", True),
        ("a.csv", "X (µT),Y (µT),Z (µT)", True),
        ("a.csv", "Magnetic Field x,Magnetic Field y,Magnetic Field z", True),
        ("MagnetometerUncalibrated.csv", "z,y,x", True),
        ("mag3_raw.txt", "", True),
        ("a.csv", "", False),
        ("a.csv", "x (m),y (m),z (m)", False),
        ("image.csv", "image_x,image_y,image_z", False),
        ("magma.csv", "x,y,z,magnitude", False),
        ("track.csv", "x,y,z,ax,ay,az", False),
    ],
)
def test_only_a_plain_log_is_taken_for_one(write, tumble, name, header, expected):
    rows = np.tile(tumble(50), 2)[:, : max(header.count(",") + 1, 3)]
    assert is_sensor_log(write(rows, header, name)) == expected


@pytest.mark.parametrize("row", ["Acc: 0 0 9.8\nMag: {} {} {}\n", "ACC,0,0,9.8\nMAG,{},{},{}\n"])
def test_rows_that_name_their_sensor_make_a_log(tumble, tmp_path, row):
    (tmp_path / "a.txt").write_text("".join(row.format(*sample) for sample in tumble(50)))
    assert is_sensor_log(tmp_path / "a.txt")


def test_the_example_is_calibrated_and_everything_is_drawn(user):
    user.press("Alt+X")
    menu = QApplication.activePopupWidget()
    user.click(menu, menu.actionGeometry(user.window.commands["Example sensor log"]).center())
    user.wait()
    calibration = user.document.result.calibration
    assert calibration.offset == pytest.approx(example_log.OFFSET, abs=0.1)
    assert calibration.verdict[:20] in user.workspace.result.text()
    left, right = np.array_split(user.sees()[70:-40], 2, axis=1)
    assert near(left, COLOURS.raw).sum() > 1000 > near(left, COLOURS.calibrated).sum()
    assert near(right, COLOURS.calibrated).sum() > 1000
    assert near(right, COLOURS.gap).sum() > 1000
    assert near(right, COLOURS.rejected).sum() > 50
    before, after, rejected = user.workspace.plots.strength.plot.series
    assert np.nanstd(after.y) < 0.5 < 10 < np.nanstd(before.y)
    assert np.isnan(before.y).sum() == np.isnan(after.y).sum() == calibration.rejected
    assert "µT" in user.workspace.result.text()
    assert user.workspace.plots.strength.plot.title == "Field strength (µT)"
    assert user.workspace.targets.copies["adafruit"].text() == " Adafruit"
    assert np.mean(np.abs(rejected.x - 38) < 1) > 0.5, "the passing magnet is not marked"


def test_the_map_shows_a_gap_where_it_is_and_as_large_as_it_is(user, write, tumble):
    user.open(write(tumble(3000, gap=np.pi / 3), "mx,my,mz"))
    calibration = user.document.result.calibration
    pixels = np.asarray(coverage_map(calibration, 400, 1, None))
    inside = pixels[..., 3] > 128
    gap = near(pixels, COLOURS.gap) & inside
    assert gap.sum() / inside.sum() == pytest.approx(1 - calibration.coverage, abs=0.03)
    assert 0.15 < gap.sum() / inside.sum() < 0.25
    assert gap[:100].sum() > 0.98 * gap.sum()
    assert near(user.sees(user.workspace.plots.map), COLOURS.gap).any()


def test_one_click_copies_each_export_and_another_saves_it(user, write, tumble, tmp_path):
    user.open(write(tumble(), "x (uT),y (uT),z (uT)"))
    exports, calibration = user.workspace.targets, user.document.result.calibration
    for target in EXPORTS:
        user.click(exports.copies[target])
        assert QApplication.clipboard().text() == export_text(calibration, target)
    user.answering(lambda: user.click(exports.saves["python"]), tmp_path / "paste")
    assert (tmp_path / "paste.py").read_text(encoding="utf-8") == export_text(calibration, "python")
    user.press("Ctrl+Shift+E", tmp_path / "whole")
    assert json.loads((tmp_path / "whole.json").read_text())["offset"] == OFFSET


def test_a_calibration_never_replaces_a_boxes_file(user, write, tumble, tmp_path):
    (boxes := tmp_path / "boxes.json").write_text(content := '{"version": 1, "images": []}')
    user.open(write(tumble(), "mx,my,mz"))
    user.press("Ctrl+Shift+E", boxes, "Yes")
    assert "is a boxes file" in user.message
    assert boxes.read_text() == content


def test_an_export_that_needs_a_unit_asks_for_it(user, write, tumble):
    user.open(write(tumble(), "mx,my,mz"))
    QApplication.clipboard().setText("mine")
    user.click(user.workspace.targets.copies["px4"])
    assert "under Sensor, Unit" in user.message
    assert QApplication.clipboard().text() == "mine"
    user.choose(user.workspace.options.fields["unit"], "µT")
    user.wait()
    user.click(user.workspace.targets.copies["px4"])
    assert "CAL_MAG" in QApplication.clipboard().text()


def test_samples_are_exported_at_the_given_field_and_never_over_the_log(
    user, write, tumble, tmp_path, stand_ins
):
    log = write(tumble(), "mx,my,mz")
    user.open(log)
    user.window.worker.submit(Job("Busy", stand_ins.until_cancelled, channel="busy"))
    user.type_into(user.workspace.options.fields["field"], "1000")
    assert not user.workspace.targets.isEnabled(), "a stale calibration can be copied"
    user.window.worker.withdraw("busy")
    user.wait()
    user.do("export_samples", tmp_path / "calibrated.csv")
    user.wait()
    lengths = np.linalg.norm(read_log(tmp_path / "calibrated.csv").samples, axis=1)
    assert lengths == pytest.approx(np.full(600, 1000), rel=0.02)
    original = log.read_bytes()
    user.do("export_samples", log, "Yes")
    assert "is an input" in user.message
    assert log.read_bytes() == original
    user.press("Ctrl+Z")
    user.wait()
    assert user.document.result.calibration.field == pytest.approx(50, abs=0.1)


def test_a_table_switches_between_shapes_and_calibration_in_its_place(user, write, tumble, cloud_file):
    user.open(write(tumble()), cloud_file)
    user.window.manager.show(user.window.manager.workspaces[0])
    user.click(user.button("use_as_log"))
    user.wait()
    assert user.document.result.calibration.offset == OFFSET
    assert user.window.commands["show_cloud"].isChecked()
    user.click(user.button("use_as_cloud"))
    user.wait()
    assert user.document.result[0].shape.center == OFFSET
    assert [each.document.name for each in user.window.manager.workspaces] == ["table.csv", "ball.xyz"]


def test_columns_are_picked_from_a_preview_and_can_be_picked_again(user, write, tumble):
    user.open(write(np.column_stack([tumble() / 10, tumble()])))
    dialog = user.dialog()
    assert list(dialog.cards) == [("1", "2", "3"), ("4", "5", "6")]
    user.click(dialog.cards["4", "5", "6"])
    user.click(dialog.buttons["log"])
    user.wait()
    assert user.document.result.calibration.offset == OFFSET

    user.click(user.button("choose_columns"))
    dialog = user.dialog()
    assert dialog.columns == ("4", "5", "6")
    QTest.keyClicks(dialog.axes[0], "6")
    assert not dialog.buttons["cloud"].isEnabled()
    QTest.keyClicks(dialog.axes[2], "4")
    user.click(dialog.buttons["cloud"])
    user.wait()
    assert user.document.result[0].shape.center[::-1] == OFFSET
    assert len(user.window.manager.workspaces) == 1


@pytest.mark.parametrize("rows", [np.ones((300, 3)), np.eye(3), np.outer(np.arange(300.0) % 17, (1, 2, 3))])
def test_samples_that_allow_no_calibration_are_shown_with_the_reason(user, write, rows):
    user.press("Ctrl+L", write(rows, "x,y,z"))
    user.wait()
    result = user.document.result
    assert result.calibration is None
    assert "No calibration" in user.workspace.result.text()
    assert result.error[:15] in user.workspace.result.text()
    assert "Unexpected" not in result.error
    assert near(user.sees()[70:], COLOURS.raw).any()
    assert len(user.workspace.plots.strength.plot.series[0].y) == len(rows)
    assert not user.window.commands["export_calibration"].isEnabled()


@pytest.mark.parametrize("width", [2, 3])
def test_a_sensor_that_turned_on_the_level_is_drawn_as_a_ring(user, write, width):
    turn = np.linspace(0, 12, 400)
    ring = np.column_stack([20 + 60 * np.cos(turn), -10 + 40 * np.sin(turn), 5 + 0 * turn])
    ring += np.random.default_rng(0).normal(0, 0.2, ring.shape)
    user.press("Ctrl+L", write(ring[:, :width]))
    user.wait()
    assert user.document.result.calibration.status == "planar"
    assert near(user.sees()[70:-40], COLOURS.calibrated).sum() > 500
    assert near(user.sees(user.workspace.plots.map), COLOURS.gap).any() == (width == 3)


def test_an_export_refuses_an_ending_of_another_format(user, write, tumble, tmp_path):
    user.open(write(tumble(), "mx,my,mz"))
    for export, name, allowed in (
        (user.window.commands["export_calibration"].trigger, "out.csv", ".json"),
        (user.window.commands["export_samples"].trigger, "out.json", ".csv"),
        (user.workspace.targets.saves["python"].click, "out.h", ".py"),
    ):
        user.answering(export, tmp_path / name)
        user.wait()
        assert f"{name}: the name must end in one of {allowed}." in user.message
        assert not (tmp_path / name).exists()


def test_two_sensors_are_shown_side_by_side_exported_to_their_slots_and_checked(
    user, write, tumble, tmp_path
):
    def table(name, moved):
        rows = np.stack([np.insert(tumble() + shift, 0, i, axis=1) for i, shift in enumerate((0, moved))], 1)
        return write(rows.reshape(-1, 4), "instance,x (uT),y (uT),z (uT)", name)

    user.open(table("first.csv", 30))
    workspace = user.workspace
    assert user.document.result.calibration.offset == OFFSET and "mag2" in workspace.sensors.table.text()
    user.click(workspace.sensors.buttons.button(1))
    assert user.document.result.calibration.offset - 30 == OFFSET
    user.click(workspace.targets.copies["px4"])
    assert "CAL_MAG0_XOFF 0.2" in (text := QApplication.clipboard().text().replace("0.199", "0.2"))
    assert "CAL_MAG1_XOFF" in text and "CAL_MAG1_ID" in user.message
    user.do("export_samples", tmp_path / "second.csv")
    user.wait()
    assert np.linalg.norm(read_log(tmp_path / "second.csv").samples, axis=1) == pytest.approx(50, rel=0.02)
    user.press("Ctrl+Shift+E", tmp_path / "saved.json")

    user.open(table("later.csv", 35))
    user.do("check_calibration", tmp_path / "saved.json")
    user.wait()
    assert "Still holds" in user.workspace.check.text() and user.workspace.check.isVisible()
    user.click(user.workspace.sensors.buttons.button(1))
    assert "No longer holds" in user.workspace.check.text()


def test_the_stretch_before_a_step_is_shaded(user, write, tumble):
    user.open(write(np.vstack([tumble(300) + 15, tumble()]), "mx,my,mz"))
    shade = user.workspace.plots.strength.plot.series[-1]
    assert shade.name == "Other offset" and (shade.x.min(), shade.x.max()) == pytest.approx((1, 300), abs=2)

import gzip

import numpy as np
import openpyxl
import pytest
import trimesh

OFFSET = pytest.approx((20, -10, 5), abs=0.3)


def as_text(rows, separator=" "):
    return "".join(separator.join(f"{value:.4f}" for value in row) + "\n" for row in rows)


def write_workbook(path, header, rows):
    workbook = openpyxl.Workbook()
    for row in (header, *rows.tolist()):
        workbook.active.append(row)
    workbook.save(path)
    return path


def test_scans_meshes_workbooks_and_compressed_files_open_as_clouds(user, cloud_file, tmp_path):
    points = np.loadtxt(cloud_file)
    pose = as_text([[0, 0, 0], *np.eye(3)]) + as_text(np.eye(4))
    (tmp_path / "scan.ptx").write_text(f"20\n40\n{pose}{as_text(np.c_[points, np.full(800, 0.5)])}")
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    ply = f"ply\nformat ascii 1.0\nelement vertex 800\n{properties}end_header\n{as_text(points)}"
    (tmp_path / "scan.ply.gz").write_bytes(gzip.compress(ply.encode()))
    trimesh.creation.icosphere(3, radius=2).apply_translation((5, 6, 7)).export(tmp_path / "ball.glb")
    write_workbook(tmp_path / "scan.xlsx", ["x", "y", "z"], points)
    for name in ("scan.ptx", "scan.ply.gz", "ball.glb", "scan.xlsx"):
        user.open(tmp_path / name)
        assert not user.message
        assert (user.document.name, user.document.kind) == (name, "cloud")
        assert user.document.fit.shape.center == pytest.approx((5, 6, 7), abs=0.01)
        assert user.window.commands["choose_columns"].isEnabled() == (name == "scan.xlsx")


def test_compressed_utf16_logs_and_workbooks_open_for_calibration(user, tumble, tmp_path):
    header = ["X (µT)", "Y (µT)", "Z (µT)"]
    text = ",".join(header) + "\n" + as_text(tumble(), ",")
    (tmp_path / "run.csv.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    write_workbook(tmp_path / "run.xlsx", header, tumble())
    for name in ("run.csv.gz", "run.xlsx"):
        user.open(tmp_path / name)
        assert (user.document.name, user.document.kind) == (name, "log")
        assert user.workspace.calibration.unit == "uT"
        assert user.workspace.calibration.offset == OFFSET


def test_a_workbooks_columns_can_be_chosen(user, tumble, tmp_path):
    header = ["ax", "ay", "az", "mx", "my", "mz"]
    user.open(write_workbook(tmp_path / "imu.xlsx", header, np.c_[tumble() / 10, tumble()]))
    assert user.workspace.calibration.offset == OFFSET
    user.click(user.button("choose_columns"))
    dialog = user.dialog()
    assert dialog.columns == ("4", "5", "6")
    user.click(dialog.cards["1", "2", "3"])
    user.click(dialog.buttons["log"])
    user.wait()
    assert 10 * user.workspace.calibration.offset == OFFSET

"""The solid method in the window, on the built-in figure."""

import json

import numpy as np
from PIL import Image
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest


def centers(result):
    return np.array([fit.shape.center for fit in result])


def test_the_figure_is_fitted_slid_played_saved_and_edited(user, tmp_path):
    user.do("Example solid figure")
    user.wait()
    first, fields = user.document.result, user.workspace.options.fields
    assert (len(first), first.union.iou > 0.92) == (16, True)
    assert f"{first.union.iou:.3f}" in user.workspace.result.text()

    QTest.keyClick(fields["count"].slider, Qt.Key.Key_Right)
    user.wait()
    more = user.document.result
    assert len(more) == 17
    assert np.median(np.linalg.norm(centers(more)[:16] - centers(first), axis=1)) < 0.1, "it was not warm"

    final = user.sees()
    user.workspace.replay.go_to(0)
    assert len(user.document.displayed) == 17
    assert (user.sees() != final).any()
    user.export(tmp_path / "run.gif", "Solid run", size=(160, 120))
    assert Image.open(tmp_path / "run.gif").n_frames > 8

    user.press("Ctrl+S", project := tmp_path / "figure.spheroid")
    user.wait()
    assert json.loads(project.read_text())["version"] == 2
    saved = user.document
    user.open(project)
    assert user.document is not saved
    assert (user.document.result.union, user.document.step) == (more.union, 0)
    assert np.array_equal(centers(user.document.result), centers(more))

    user.document.select(3)
    user.do("delete_shapes")
    user.wait()
    assert user.document.result.union is None
    assert "IoU is not known" in user.workspace.result.text()
    user.do("export_shapes", tmp_path / "rest.json")
    user.wait()
    rest = json.loads((tmp_path / "rest.json").read_text())
    assert (len(rest["shapes"]), "iou" in rest, "union" in rest["shapes"][0]) == (16, False, False)


def test_enclose_is_offered_only_with_the_solid_method(user, tmp_path):
    directions = np.random.default_rng(0).normal(size=(3000, 3))
    np.savetxt(
        path := tmp_path / "egg.xyz", directions / np.linalg.norm(directions, axis=1)[:, None] * (3, 2, 2)
    )
    user.open(path)
    fields = user.workspace.options.fields
    assert fields["enclose"].isHidden()
    user.choose(fields["method"], "solid")
    user.click(fields["enclose"].box, QPoint(6, 8))
    user.wait()
    assert user.document.result.union.encloses
    assert user.document.result.distance.max() <= 0
    user.choose(fields["method"], "surface")
    user.wait()
    assert (user.document.state.options.enclose, user.document.fit.method) == (False, "surface")

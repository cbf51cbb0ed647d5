"""Five jobs in the Point cloud workspace, each from opening the file to its report, by mouse and keyboard.

`workbench.py` times them, and the tests check what they find. An action is a click, a key, a choice from a
list or a typed text; a dialog's button and the name typed into it are two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtCore import QPoint, Qt, QTimer
from PyQt6.QtGui import QKeySequence
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QLineEdit, QToolBar

from spheroid.gui.cloud.document.measurements import kept_values

if TYPE_CHECKING:
    from spheroid.gui.shell.window import MainWindow

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


@dataclass
class Hands:
    """Works a window with input events, and counts its actions. `wait` returns when the window is idle."""

    window: "MainWindow"
    wait: Callable[[], object]
    actions: int = 0

    @property
    def workspace(self) -> Any:
        return self.window.manager.current

    def tool(self, command: str, path: Path | None = None) -> None:
        """Click a button of the toolbar, and type `path` into the dialog that it opens."""

        def answer() -> None:
            if dialog := QApplication.activeModalWidget():
                timer.stop()
                name = dialog.findChild(QLineEdit, "fileNameEdit")
                name.setText(str(path))
                QTest.keyClick(name, Qt.Key.Key_Return)

        timer = QTimer(interval=20, timeout=answer)
        if path:
            timer.start()
        QTest.mouseClick(self.window.findChild(QToolBar).widgetForAction(self.window.commands[command]), LEFT)
        self._done(2 if path else 1)

    def press(self, keys: str) -> None:
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)
        QTest.keySequence(self.window, QKeySequence(keys))
        self._done()

    def choose_unit(self, unit: str) -> None:
        box = self.workspace.measurements.unit.box
        box.showPopup()
        row = box.view().visualRect(box.model().index(box.findText(unit), 0))
        QTest.mouseClick(box.view().viewport(), LEFT, pos=row.center())
        self._done()

    def filter(self, text: str) -> None:
        QTest.keyClicks(self.workspace.shapes.filter, text)
        self._done()

    def pixel_on(self, index: int) -> QPoint:
        """Return a pixel at which a shape is seen, near its middle."""
        view, document = self.window.view, self.workspace.document
        view.grabFramebuffer()
        points = view.scene.transform.apply(document.sample.points[document.result.labels == index][:300])
        pixels = view.scene.camera(view.extent).project(points, view.extent).round().astype(int)
        for x, y in pixels[np.linalg.norm(pixels - np.median(pixels, axis=0), axis=1).argsort()].tolist():
            if (place := view.scene.pick(x, y, view.extent)) and document.label_at(place) == index:
                return QPoint(x, view.height() - y)
        raise LookupError(f"{document.listed[index].title} is not in sight.")

    def click_shape(self, index: int, modifier: Qt.KeyboardModifier = PLAIN) -> None:
        QTest.mouseClick(self.window.view, LEFT, modifier, self.pixel_on(index))
        self._done()

    def click_row(self, index: int, modifier: Qt.KeyboardModifier = PLAIN) -> None:
        """Click a shape's row in the table."""
        shapes = self.workspace.shapes
        row = shapes.table.order.index(shapes.indices.index(index))
        cell = shapes.table.visualRect(shapes.table.model().index(row, 0))
        QTest.mouseClick(shapes.table.viewport(), LEFT, modifier, cell.center())
        self._done()

    def kept(self) -> list[Any]:
        """Return the kept measurements."""
        document = self.workspace.document
        values = kept_values(document.result, document.listed, document.state.measurements, document.measured)
        return [each.value for each in values]

    def _done(self, actions: int = 1) -> None:
        self.actions += actions
        self.wait()


def can(hands: Hands, scan: Path, report: Path) -> None:
    """Keep the diameter and the height of a can."""
    hands.tool("open_files", scan)
    hands.choose_unit("m")
    hands.click_shape(0)
    hands.press("M")
    hands.tool("export_report", report)


def box(hands: Hands, scan: Path, report: Path) -> None:
    """Keep the three sides of a box, and the angle between two of its faces."""
    hands.tool("open_files", scan)
    hands.choose_unit("m")
    hands.tool("measure_all")
    first, *others = (each.fit.shape for each in hands.workspace.document.listed)
    hands.click_row(0)
    beside = next(index for index, each in enumerate(others, 1) if abs(each.normal @ first.normal) < 0.5)
    hands.click_row(beside, Qt.KeyboardModifier.ControlModifier)
    hands.press("M")
    hands.tool("export_report", report)


def mug(hands: Hands, scan: Path, report: Path) -> None:
    """Keep the thickness of a mug's wall."""
    hands.tool("open_files", scan)
    hands.choose_unit("m")
    walls = [index for index, each in enumerate(hands.workspace.document.listed) if "Cylinder" in each.title]
    hands.click_shape(walls[0])
    hands.click_shape(walls[1], Qt.KeyboardModifier.ControlModifier)
    hands.press("M")
    hands.tool("export_report", report)


def room(hands: Hands, scan: Path, report: Path) -> None:
    """Show the sphere targets of a room alone, from above, with their diameters."""
    hands.tool("open_files", scan)
    hands.filter("sphere")
    for keys in ("Ctrl+A", "Shift+V", "Z"):
        hands.press(keys)
    hands.tool("measure_all")
    hands.tool("export_report", report)


def pebbles(hands: Hands, scan: Path, report: Path) -> None:
    """Report the volume of each of many pebbles."""
    hands.tool("open_files", scan)
    hands.choose_unit("mm")
    hands.tool("export_report", report)

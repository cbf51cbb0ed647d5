"""Regenerates docs/images from the built-in examples.

xvfb-run --auto-servernum --server-args='-screen 0 1600x1000x24' .venv/bin/python scripts/screenshots.py
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from PyQt6.QtCore import QSettings
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from spheroid.gui.jobs.worker import Worker
from spheroid.gui.theme import apply_theme
from spheroid.gui.window import MainWindow

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def capture(window: MainWindow, name: str) -> None:
    while not window.worker.is_idle:
        QTest.qWait(50)
    if window.banner.has_error:
        sys.exit(window.banner.message.text())
    QTest.qWait(500)
    Image.fromqpixmap(window.grab()).convert("RGB").save(FOLDER / name, optimize=True)


def main() -> None:
    app = QApplication(["spheroid"])
    apply_theme(app)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as settings:  # Not the size that the user last gave the window.
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, settings)
        window = MainWindow(Worker(app))
        window.show()
        window.start([])
        capture(window, "point-cloud.png")
        window.open_example_log()
        capture(window, "calibration.png")
        window.show_panorama()
        capture(window, "panorama.png")
        window.close()


if __name__ == "__main__":
    main()

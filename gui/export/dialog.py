"""The dialog in which the user chooses what to export, and sees it first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from PIL import Image
from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QRectF, QSettings, QSignalBlocker, QSizeF, Qt, pyqtSignal
from PyQt6.QtGui import QBrush, QColor, QImage, QPainter, QPaintEvent
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QPushButton,
    QSpinBox,
    QWidget,
)

from spheroid.gui.export.document import LARGEST_GIF_SIDE, LARGEST_SIDE, OPAQUE, SMALLEST_SIDE, VECTORS
from spheroid.gui.model.camera import Size
from spheroid.gui.widgets.layout import column, plain_label, row
from spheroid.gui.widgets.theme import COLOURS

_BACKGROUNDS = ("White", "Transparent", "As in the window")
_CUSTOM = "Custom"
_SIDES = {"Small": (1200, 400), "Standard": (2400, 640), "Large": (4800, 1200)}
"""The longer side of a still and of a GIF, which keep the proportions of their content."""
_SCREENS = {"Full HD": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320), "Square": (2000, 2000)}


@dataclass(frozen=True)
class ExportChoice:
    """One entry in the dialog's list of what can be exported. `aspect` is width over height."""

    title: str
    formats: Sequence[str]
    aspect: float
    is_window: bool = False
    """Whether it is the whole window, whose proportions and background are fixed."""

    def size(self, longer: int) -> Size:
        """Return the width and height for a longer side of `longer` pixels."""
        shorter = max(round(longer / max(self.aspect, 1 / self.aspect)), SMALLEST_SIDE)
        return (longer, shorter) if self.aspect >= 1 else (shorter, longer)

    @property
    def is_gif(self) -> bool:
        return "GIF" in self.formats

    def presets(self) -> dict[str, Size]:
        """Return the sizes on offer, by name."""
        own = {name: self.size(sides[self.is_gif]) for name, sides in _SIDES.items()}
        return own if self.is_gif or self.is_window else own | _SCREENS


class ExportDialog(QDialog):
    changed = pyqtSignal()

    def __init__(self, parent: QWidget, choices: Sequence[ExportChoice]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export Picture")
        self._choices, self._aspect = choices, 1.0
        self.is_for_clipboard = False
        self.preview = _Preview()
        self.what, self.format, self.background, self.presets = (QComboBox() for _ in range(4))
        self.what.addItems(choice.title for choice in choices)
        self.background.addItems(_BACKGROUNDS)
        self.width_box, self.height_box = _side_box("Width"), _side_box("Height")
        self.linked = QCheckBox("Keep the proportions")
        self.note = plain_label("", "note", wraps=True)
        self.copy, self.save = QPushButton("Copy"), QPushButton("Save…")
        self._lay_out()
        self._wanted_background = str(QSettings().value("export/background", _BACKGROUNDS[0]))
        self._show_choice()

        self.what.currentIndexChanged.connect(self._show_choice)
        self.format.currentIndexChanged.connect(self._show_format)
        self.background.textActivated.connect(self._choose_background)
        self.presets.textActivated.connect(self._choose_preset)
        self.width_box.valueChanged.connect(
            lambda width: self._on_side_changed(self.height_box, width / self._aspect)
        )
        self.height_box.valueChanged.connect(
            lambda height: self._on_side_changed(self.width_box, height * self._aspect)
        )
        self.copy.clicked.connect(lambda: self._finish(for_clipboard=True))
        self.save.clicked.connect(lambda: self._finish(for_clipboard=False))

    @property
    def choice(self) -> ExportChoice:
        return self._choices[self.what.currentIndex()]

    @property
    def pixels(self) -> Size:
        return self.width_box.value(), self.height_box.value()

    @property
    def is_transparent(self) -> bool:
        return self.background.currentIndex() == 1

    @property
    def is_themed(self) -> bool:
        """Whether the picture takes the window's colours."""
        return self.background.currentIndex() == 2

    def _lay_out(self) -> None:
        form = QFormLayout()
        form.setSpacing(8)
        form.addRow("What", self.what)
        form.addRow("Format", self.format)
        form.addRow("Background", self.background)
        form.addRow("Size", self.presets)
        times = plain_label("×")
        times.setAlignment(Qt.AlignmentFlag.AlignCenter)
        form.addRow("", row(self.width_box, times, self.height_box))
        form.addRow("", self.linked)
        self.what.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.copy.setToolTip("Put the picture on the clipboard")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(self.copy, QDialogButtonBox.ButtonRole.ActionRole)
        buttons.addButton(self.save, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.rejected.connect(self.reject)
        controls = column(form, self.note, spacing=12)
        controls.addStretch()
        controls.addWidget(buttons)
        self.setLayout(
            row(self.preview, controls, stretched=self.preview, spacing=18, margins=(16, 16, 16, 16))
        )
        self.save.setDefault(True)

    def _show_choice(self) -> None:
        """Fill in the formats and sizes for the current choice, as last used for its kind."""
        choice, settings, family = self.choice, QSettings(), self.choice.formats[0]
        with QSignalBlocker(self.format):
            self.format.clear()
            self.format.addItems(choice.formats)
            self.format.setCurrentText(str(settings.value(f"export/{family}/format")))
        sizes = choice.presets()
        self.presets.clear()
        self.presets.addItems([*sizes, _CUSTOM])
        chosen = settings.value(f"export/{family}/size")
        sizes[_CUSTOM] = choice.size(settings.value(f"export/{family}/side", SMALLEST_SIDE, int))
        chosen = chosen if chosen in sizes else "Standard"
        size = sizes[chosen]
        for box in (self.width_box, self.height_box):
            with QSignalBlocker(box):
                box.setMaximum(LARGEST_GIF_SIDE if choice.is_gif else LARGEST_SIDE)
        self.linked.setChecked(True)
        self.linked.setEnabled(not choice.is_window)
        self.presets.setCurrentText(chosen)
        self.copy.setEnabled(not choice.is_gif)
        self.preview.show_message("Drawing…")
        self._show_size(size, size[0] / size[1] if chosen in _SCREENS else choice.aspect)
        self._show_format()

    def _show_format(self) -> None:
        """Update the background and the note for the current format."""
        name, is_window = self.format.currentText(), self.choice.is_window
        is_refused = name in OPAQUE and self._wanted_background == _BACKGROUNDS[1]
        shown = _BACKGROUNDS[2] if is_window else _BACKGROUNDS[0] if is_refused else self._wanted_background
        self.background.setCurrentText(shown)
        self.background.setEnabled(not is_window)
        largest = self.width_box.maximum()
        limit = f"Up to {largest:,} pixels a side. Lines, points and letters grow with the picture."
        note = (
            "Lines and letters are vectors, so the size sets the proportions." if name in VECTORS else limit
        )
        self.note.setText(f"{name} cannot be transparent. {note}" if is_refused and not is_window else note)
        self.changed.emit()

    def _choose_background(self, name: str) -> None:
        self._wanted_background = name
        self._show_format()

    def _choose_preset(self, name: str) -> None:
        if size := self.choice.presets().get(name):
            self._show_size(size, size[0] / size[1])
            self.changed.emit()
        else:
            self.width_box.setFocus()
            self.width_box.selectAll()

    def _show_size(self, size: Size, aspect: float) -> None:
        self._aspect = aspect
        for box, value in zip((self.width_box, self.height_box), size, strict=True):
            with QSignalBlocker(box):
                box.setValue(value)

    def _on_side_changed(self, other: QSpinBox, value: float) -> None:
        """Set the `other` side to `value` if the proportions are kept, within its limit."""
        self.presets.setCurrentText(_CUSTOM)
        if not self.linked.isChecked():
            self._aspect = self.width_box.value() / self.height_box.value()
        elif value > other.maximum():
            self._show_size(replace(self.choice, aspect=self._aspect).size(other.maximum()), self._aspect)
        else:
            with QSignalBlocker(other):
                other.setValue(round(value))
        self.changed.emit()

    def _finish(self, *, for_clipboard: bool) -> None:
        """Save the settings for the next export, and accept the dialog."""
        for box in (self.width_box, self.height_box):
            box.interpretText()
        settings, family = QSettings(), self.choice.formats[0]
        settings.setValue("export/background", self._wanted_background)
        settings.setValue(f"export/{family}/format", self.format.currentText())
        settings.setValue(f"export/{family}/size", self.presets.currentText())
        settings.setValue(f"export/{family}/side", max(self.pixels))
        self.is_for_clipboard = for_clipboard
        self.accept()


def _side_box(name: str) -> QSpinBox:
    box = QSpinBox()
    box.setAccessibleName(name)
    box.setToolTip(f"{name} in pixels")
    box.setRange(SMALLEST_SIDE, LARGEST_SIDE)
    box.setSuffix(" px")
    box.setKeyboardTracking(False)
    box.setCorrectionMode(QSpinBox.CorrectionMode.CorrectToNearestValue)
    box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
    box.setAlignment(Qt.AlignmentFlag.AlignRight)
    return box


class _Preview(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image, self.message = QImage(), ""
        self.setMinimumSize(480, 340)

    def show_picture(self, picture: Image.Image) -> None:
        self.image, self.message = ImageQt(picture).copy(), ""
        self.update()

    def show_message(self, message: str) -> None:
        self.image, self.message = QImage(), message
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(COLOURS["hover"]))
            if self.image.isNull():
                painter.setPen(QColor(COLOURS["muted"]))
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.message
                )
                return
            room = QSizeF(self.size()) - QSizeF(16, 16)
            place = QRectF()
            place.setSize(QSizeF(self.image.size()).scaled(room, Qt.AspectRatioMode.KeepAspectRatio))
            place.moveCenter(QRectF(self.rect()).center())
            painter.fillRect(place, _chequers())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(place, self.image)


def _chequers() -> QBrush:
    tile = QImage(2, 2, QImage.Format.Format_RGB32)
    tile.fill(QColor("white"))
    for place in (0, 1):
        tile.setPixelColor(place, place, QColor("#e2e4e8"))
    return QBrush(tile.scaled(16, 16))

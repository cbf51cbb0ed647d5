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
"""The longer side of a still and of a GIF, which keep the proportions of their subject."""
_SCREENS = {"Full HD": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320), "Square": (2000, 2000)}


@dataclass(frozen=True)
class Offer:
    title: str
    formats: Sequence[str]
    aspect: float
    is_window: bool = False
    """Its proportions and its background are not free."""

    def size(self, longer: int) -> Size:
        shorter = max(round(longer / max(self.aspect, 1 / self.aspect)), SMALLEST_SIDE)
        return (longer, shorter) if self.aspect >= 1 else (shorter, longer)

    @property
    def is_gif(self) -> bool:
        return "GIF" in self.formats

    def presets(self) -> dict[str, Size]:
        own = {name: self.size(sides[self.is_gif]) for name, sides in _SIDES.items()}
        return own if self.is_gif or self.is_window else own | _SCREENS


class ExportDialog(QDialog):
    changed = pyqtSignal()

    def __init__(self, parent: QWidget, offers: Sequence[Offer]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export Picture")
        self._offers, self._aspect = offers, 1.0
        self.is_for_clipboard = False
        self.preview = _Preview()
        self.what, self.format, self.background, self.presets = (QComboBox() for _ in range(4))
        self.what.addItems(offer.title for offer in offers)
        self.background.addItems(_BACKGROUNDS)
        self.across, self.up = _side("Width"), _side("Height")
        self.linked = QCheckBox("Keep the proportions")
        self.note = plain_label("", "note", wraps=True)
        self.copy, self.save = QPushButton("Copy"), QPushButton("Save…")
        self._lay_out()
        self._wanted_background = str(QSettings().value("export/background", _BACKGROUNDS[0]))
        self._show_offer()

        self.what.currentIndexChanged.connect(self._show_offer)
        self.format.currentIndexChanged.connect(self._show_format)
        self.background.textActivated.connect(self._choose_background)
        self.presets.textActivated.connect(self._choose_preset)
        self.across.valueChanged.connect(lambda width: self._follow(self.up, width / self._aspect))
        self.up.valueChanged.connect(lambda height: self._follow(self.across, height * self._aspect))
        self.copy.clicked.connect(lambda: self._finish(for_clipboard=True))
        self.save.clicked.connect(lambda: self._finish(for_clipboard=False))

    @property
    def offer(self) -> Offer:
        return self._offers[self.what.currentIndex()]

    @property
    def pixels(self) -> Size:
        return self.across.value(), self.up.value()

    @property
    def is_transparent(self) -> bool:
        return self.background.currentIndex() == 1

    @property
    def is_themed(self) -> bool:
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
        form.addRow("", row(self.across, times, self.up))
        form.addRow("", self.linked)
        self.what.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.copy.setToolTip("Put the picture on the clipboard")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(self.copy, QDialogButtonBox.ButtonRole.ActionRole)
        buttons.addButton(self.save, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.rejected.connect(self.reject)
        choices = column(self.note, spacing=12)
        choices.insertLayout(0, form)
        choices.addStretch()
        choices.addWidget(buttons)
        layout = row(self.preview, stretched=self.preview)
        layout.addLayout(choices)
        layout.setSpacing(18)
        layout.setContentsMargins(16, 16, 16, 16)
        self.setLayout(layout)
        self.save.setDefault(True)

    def _show_offer(self) -> None:
        offer, settings, family = self.offer, QSettings(), self.offer.formats[0]
        with QSignalBlocker(self.format):
            self.format.clear()
            self.format.addItems(offer.formats)
            self.format.setCurrentText(str(settings.value(f"export/{family}/format")))
        sizes = offer.presets()
        self.presets.clear()
        self.presets.addItems([*sizes, _CUSTOM])
        chosen = settings.value(f"export/{family}/size")
        sizes[_CUSTOM] = offer.size(settings.value(f"export/{family}/side", SMALLEST_SIDE, int))
        chosen = chosen if chosen in sizes else "Standard"
        size = sizes[chosen]
        for box in (self.across, self.up):
            with QSignalBlocker(box):
                box.setMaximum(LARGEST_GIF_SIDE if offer.is_gif else LARGEST_SIDE)
        self.linked.setChecked(True)
        self.linked.setEnabled(not offer.is_window)
        self.presets.setCurrentText(chosen)
        self.copy.setEnabled(not offer.is_gif)
        self.preview.show_message("Drawing…")
        self._show_size(size, size[0] / size[1] if chosen in _SCREENS else offer.aspect)
        self._show_format()

    def _show_format(self) -> None:
        name, is_window = self.format.currentText(), self.offer.is_window
        is_refused = name in OPAQUE and self._wanted_background == _BACKGROUNDS[1]
        shown = _BACKGROUNDS[2] if is_window else _BACKGROUNDS[0] if is_refused else self._wanted_background
        self.background.setCurrentText(shown)
        self.background.setEnabled(not is_window)
        limit = (
            f"Up to {self.across.maximum():,} pixels a side. Lines, points and letters grow with the picture."
        )
        note = (
            "Lines and letters are vectors, so the size sets the proportions." if name in VECTORS else limit
        )
        self.note.setText(f"{name} cannot be transparent. {note}" if is_refused and not is_window else note)
        self.changed.emit()

    def _choose_background(self, name: str) -> None:
        self._wanted_background = name
        self._show_format()

    def _choose_preset(self, name: str) -> None:
        if size := self.offer.presets().get(name):
            self._show_size(size, size[0] / size[1])
            self.changed.emit()
        else:
            self.across.setFocus()
            self.across.selectAll()

    def _show_size(self, size: Size, aspect: float) -> None:
        self._aspect = aspect
        for box, value in zip((self.across, self.up), size, strict=True):
            with QSignalBlocker(box):
                box.setValue(value)

    def _follow(self, other: QSpinBox, value: float) -> None:
        self.presets.setCurrentText(_CUSTOM)
        if not self.linked.isChecked():
            self._aspect = self.across.value() / self.up.value()
        elif value > other.maximum():
            self._show_size(replace(self.offer, aspect=self._aspect).size(other.maximum()), self._aspect)
        else:
            with QSignalBlocker(other):
                other.setValue(round(value))
        self.changed.emit()

    def _finish(self, *, for_clipboard: bool) -> None:
        for box in (self.across, self.up):
            box.interpretText()
        settings, family = QSettings(), self.offer.formats[0]
        settings.setValue("export/background", self._wanted_background)
        settings.setValue(f"export/{family}/format", self.format.currentText())
        settings.setValue(f"export/{family}/size", self.presets.currentText())
        settings.setValue(f"export/{family}/side", max(self.pixels))
        self.is_for_clipboard = for_clipboard
        self.accept()


def _side(name: str) -> QSpinBox:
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

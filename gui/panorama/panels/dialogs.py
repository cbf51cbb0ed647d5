"""The questions that the Panorama workspace asks."""

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import FORMATS
from spheroid.core.io.images.placement import parse_fov
from spheroid.core.phrases import counted
from spheroid.gui.widgets.layout import column, plain_label

_FORMATS = {
    "spheroid": "Spheroid: everything, in one file",
    "360indoor": "360-Indoor: a file for each image, without roll",
    "pandora": "PANDORA: COCO, centres in radians",
    "sph2pob": "Sph2Pob: COCO, in degrees",
    "360vot": "360VOT: one box in each image",
    "csv": "CSV: a row for each box",
    "coco": "COCO: pixels, for CVAT and Label Studio",
    "yolo": "YOLO: pixels, a folder with data.yaml",
    "voc": "Pascal VOC: pixels, a file for each image",
}
CROPS, COUNTS, BLURRED = "crops", "counts", "blurred"


class _Question(QDialog):
    """A dialog with a column of widgets above OK and Cancel."""

    def __init__(self, parent: QWidget, title: str, *widgets: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(400)
        self._buttons = buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.setLayout(column(*widgets, buttons, spacing=10, margins=(16, 16, 16, 14)))


class ChoiceDialog(_Question):
    """Asks for one of `choices` and, with a `count` above 1, whether it applies to all the images."""

    def __init__(
        self, parent: QWidget, title: str, text: str, choices: dict[str, str], count: int = 1
    ) -> None:
        self.choices, self.for_all = QComboBox(), _for_all(count)
        for key, name in choices.items():
            self.choices.addItem(name, key)
        super().__init__(parent, title, plain_label(text, wraps=True), self.choices, self.for_all)
        self.for_all.setVisible(count > 1)
        self.for_all.setChecked(True)

    @classmethod
    def for_export(cls, parent: QWidget, count: int) -> "ChoiceDialog":
        choices = {name: _FORMATS.get(name, name) for name in FORMATS} | {
            COUNTS: "Counts: a CSV table by panorama and class",
            CROPS: "Pictures: each box undistorted",
            BLURRED: "Panoramas: full size, with chosen classes blurred",
        }
        return cls(parent, "Export Boxes", "The boxes are exported as they are shown.", choices, count)

    @property
    def choice(self) -> str:
        return str(self.choices.currentData())


class BlurDialog(_Question):
    """Asks which of `labels` to blur. `left_out` counts the panoramas that will not be exported."""

    def __init__(self, parent: QWidget, labels: list[str], left_out: int) -> None:
        self.classes = QListWidget()
        self.classes.setAccessibleName("Classes to blur")
        self._items = [QListWidgetItem(label, self.classes) for label in labels]
        for item in self._items:
            item.setCheckState(Qt.CheckState.Checked)
        text = "Which classes should be blurred? An object that has no box stays sharp."
        if left_out:
            text += f" Not exported: {counted(left_out, 'panorama')} with no labels yet."
        super().__init__(parent, "Blur Classes", plain_label(text, wraps=True), self.classes)
        if ok := self._buttons.button(QDialogButtonBox.StandardButton.Ok):
            self.classes.itemChanged.connect(lambda: ok.setEnabled(bool(self.chosen)))

    @property
    def chosen(self) -> list[str]:
        return [item.text() for item in self._items if item.checkState() == Qt.CheckState.Checked]


class FieldOfViewDialog(_Question):
    def __init__(self, parent: QWidget, reason: str, fov: tuple[float, ...] | None, count: int) -> None:
        self.fov = fov
        self.text, self.for_all = QLineEdit(" x ".join(f"{angle:g}" for angle in fov or ())), _for_all(count)
        self.text.setPlaceholderText("such as 200, or 200 x 90")
        self.text.setAccessibleName("Field of view")
        self._error = plain_label(role="note", wraps=True)
        question = plain_label(
            f"{reason}How many degrees does it cover across, or across and up?", wraps=True
        )
        super().__init__(parent, "Field of View", question, self.text, self._error, self.for_all)
        self._error.hide()
        self.for_all.setVisible(count > 1)
        self.resize(self.minimumWidth(), self.heightForWidth(self.minimumWidth()))

    def accept(self) -> None:
        try:
            self.fov = parse_fov(self.text.text()) if self.text.text().strip() else None
        except InputError as error:
            self._error.setText(str(error))
            self._error.show()
        else:
            super().accept()


class NameDialog(_Question):
    def __init__(self, parent: QWidget, title: str, text: str, name: str) -> None:
        self.text = QLineEdit(name)
        self.text.selectAll()
        super().__init__(parent, title, plain_label(text, wraps=True), self.text)


def _for_all(count: int) -> QCheckBox:
    return QCheckBox(f"For all {count:,} panoramas")

"""The page of Understand GLDL: a choice of lesson, its controls and its numbers."""

from collections.abc import Sequence
from html import escape

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QPushButton, QWidget

from spheroid.gui.panorama.document.lesson_options import GldlOptions, SweepOptions
from spheroid.gui.panorama.lessons.document.content import LessonContent
from spheroid.gui.widgets.forms import OptionsForm
from spheroid.gui.widgets.layout import Section, as_widget, column, plain_label, row, tab_button
from spheroid.gui.widgets.player import Player
from spheroid.gui.widgets.rich_text import RichLabel, coloured

LESSONS = {
    "Gaussian": "GLDL's idea: stand a Gaussian in for each box. Unlike boxes, any two Gaussians can be "
    "compared by one smooth formula, the KL divergence.",
    "Losses": "A detector is judged by IoU, so a good loss falls where IoU rises. Drag either box; "
    "Shift+click another to make it the target.",
    "Descent": "Training follows a loss downhill. Here each loss moves the prediction onto the target.",
    "Anchors": "A detector starts from a grid of fixed boxes, its anchors. A rule picks those that learn "
    "each object; an object with none is never learnt.",
}
_SECONDS = 4
_TABS = """
QToolButton { background: none; border-bottom: 2px solid transparent; border-radius: 0; padding: 4px 0; }
QToolButton:hover, QToolButton:focus { border-bottom-color: palette(placeholder-text); }
QToolButton:checked { border-bottom-color: palette(highlight); color: palette(highlight); }
"""


class LessonsPage(QWidget):
    lesson_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.tabs = {lesson: tab_button(lesson) for lesson in LESSONS}
        self.tabs["Gaussian"].setChecked(True)
        for tab in self.tabs.values():
            tab.toggled.connect(lambda is_on: self.lesson_changed.emit() if is_on else None)
        switch = _button_row(*self.tabs.values())
        switch.setStyleSheet(_TABS)
        self.summary, self.remark = plain_label("", "note", wraps=True), plain_label(wraps=True)
        self.copies_note = plain_label("These boxes are copies: your labels do not change.", wraps=True)
        self.readings = RichLabel("")
        self.swap, self.add = QPushButton("Swap"), QPushButton("Add a Prediction")
        self.swap.setToolTip("Exchange the prediction and the target. KL is not the same both ways.")
        self.add.setToolTip("Add a box that nearly hits the selected one, for this lesson only.")
        self.stages = [QPushButton(text) for text in ("At the pole", "Turn by R", "Move by T")]
        self.gaussian_player, self.descent_player = Player(_SECONDS), Player(_SECONDS)
        self.sweep, self.gldl = OptionsForm(SweepOptions), OptionsForm(GldlOptions)
        self._pair_buttons, self._stage_buttons = _button_row(self.add, self.swap), _button_row(*self.stages)
        self._settings = Section("GLDL", self.gldl)
        controls = self._stage_buttons, self.gaussian_player, self.descent_player, self._pair_buttons
        lesson = Section(
            "", switch, self.copies_note, self.summary, *controls, self.readings, self.remark, self.sweep
        )
        lesson.heading.hide()
        for text in (self.summary, self.remark):
            text.setContentsMargins(0, 3, 0, 3)
        self.setLayout(column(lesson, self._settings))

    @property
    def lesson(self) -> str:
        return next(lesson for lesson, tab in self.tabs.items() if tab.isChecked())

    def show_content(self, content: LessonContent) -> None:
        lesson = self.lesson
        for widget, lessons in (
            (self._stage_buttons, ["Gaussian"]),
            (self.gaussian_player, ["Gaussian"]),
            (self.sweep, ["Losses"]),
            (self.descent_player, ["Descent"]),
            (self._pair_buttons, ["Losses", "Descent"]),
            (self._settings, ["Losses", "Descent", "Anchors"]),
        ):
            widget.setVisible(lesson in lessons)
        for widget in (self._stage_buttons, self.gaussian_player, self.descent_player, self.sweep):
            widget.setEnabled(bool(content.readings))
        self.gldl.fields["tau"].setEnabled(lesson != "Anchors")
        self.gldl.fields["c"].setEnabled(lesson != "Descent")
        self.summary.setText(LESSONS[lesson])
        self.readings.setText(_table(content.readings))
        self.readings.setVisible(bool(content.readings))
        self.remark.setText(content.remark)


def _button_row(*buttons: QWidget) -> QWidget:
    for button in buttons:
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return as_widget(row(*buttons))


def _table(readings: Sequence[tuple[str, str]]) -> str:
    """Return captions and values as an HTML table. Tabs and line breaks in a value make a matrix."""
    rows: list[str] = []
    for caption, value in readings:
        for index, line in enumerate(value.splitlines()):
            gap = 1 if index else 10 if rows and "\n" in value else 4
            style = f'style="padding-top: {gap}px"'
            cells = "".join(f'<td align="right" {style}>{escape(cell)}</td>' for cell in line.split("\t"))
            rows.append(f"<tr><td {style}>{'' if index else coloured(caption, 'muted')}</td>{cells}</tr>")
    return f'<table width="100%" cellspacing="0">{"".join(rows)}</table>'

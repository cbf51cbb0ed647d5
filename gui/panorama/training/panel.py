"""The page on which a detector is trained."""

from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QProgressBar, QPushButton, QToolButton, QWidget

from spheroid.core.detection.gldl import Summary, TrainOptions
from spheroid.core.phrases import counted
from spheroid.gui.panorama.training.document.dataset import TrainingSet, listed
from spheroid.gui.panorama.training.document.run import TrainingRun
from spheroid.gui.widgets.fields import SwitchField, TextField
from spheroid.gui.widgets.forms import OptionsForm, Rows
from spheroid.gui.widgets.layout import Section, as_widget, column, framed_button, plain_label, row
from spheroid.gui.widgets.rich_text import RichLabel, paragraph
from spheroid.gui.widgets.theme import icon

_RULE = "Only boxes that you have drawn or accepted are learnt. Add what is missing beside them."


class TrainingPage(QWidget):
    def __init__(self, find_more: QAction) -> None:
        super().__init__()
        self.training_set = RichLabel(_RULE)
        self.with_empty = SwitchField("Learn them as background")
        self.with_empty.setToolTip("Only if they truly hold none of your classes.")
        self.folder, self.browse = TextField(), QToolButton()
        self.folder.setAccessibleName("Model folder")
        self.browse.setIcon(icon("folder-open-outline", "muted"))
        self.browse.setToolTip("Choose the folder for the model")
        place = Rows()
        for index, widget in enumerate((plain_label("Model folder"), self.folder, self.browse)):
            place.grid.addWidget(widget, 0, index)
        self.options = OptionsForm(TrainOptions)
        self.train, self.resume, self.stop = QPushButton("Train"), QPushButton("Resume"), QPushButton("Stop")
        self.stop.setToolTip("It can be resumed later.")
        self.detect = QPushButton("Detect with This Model")
        self.detect.setToolTip(
            "In the panorama on show. It replaces earlier detections, never your own boxes."
        )
        self.bar, self.status = QProgressBar(), RichLabel("")
        self.bar.setRange(0, 1000)
        self.bar.setTextVisible(False)
        buttons = as_widget(
            row(self.train, self.resume, self.detect, self.bar, self.stop, stretched=self.bar)
        )
        buttons.setStyleSheet("#primary:disabled { background: palette(mid); border-color: palette(mid); }")
        self._settings = Section("Settings", place, self.options)
        self.find_more = framed_button(find_more)
        learning = Section("Boxes to learn", self.training_set, self.with_empty, self.find_more)
        self.setLayout(column(learning, Section("Training", buttons, self.status), self._settings))
        self._show_buttons(self.train)

    def show_training_set(self, training_set: TrainingSet, *, with_empty: bool) -> None:
        empty = training_set.empty if training_set.objects else []
        lines = [(line, "text") for line in training_set.summary().splitlines()]
        if training_set.objects:
            lines.append((_RULE, "muted"))
        lines += [(warning, "warning") for warning in training_set.warnings()]
        if empty:
            treatment = "Learnt as background" if with_empty else "Left out"
            names = listed(path.name for path in empty)
            lines.append((f"{treatment}: {counted(len(empty), 'panorama')} with no boxes ({names}).", "text"))
        self.training_set.setText("".join(paragraph(*line) for line in lines))
        self.with_empty.setVisible(bool(empty))
        self.with_empty.show_value(with_empty)
        self.train.setEnabled(bool(training_set.objects))
        self.resume.setEnabled(bool(training_set.objects))

    def show_running(self, run: TrainingRun, *, is_stopping: bool) -> None:
        report = run.latest
        self._show_buttons(self.stop)
        self.stop.setEnabled(not is_stopping)
        self.bar.setValue(round(1000 * report.fraction))
        left = f", about {_duration(report.seconds_left)} left" if report.seconds_left else ""
        now = "Saving a checkpoint…" if is_stopping else f"{report.message}{left}"
        self._show_status([(now, "text"), *((note, "muted") for note in run.notes)])

    def show_idle(self, run: TrainingRun | None, *, checkpoint_status: str, has_model: bool) -> None:
        """Show the page while nothing is training. `run` is the last training into the chosen folder."""
        if checkpoint_status:
            self._show_buttons(self.train, self.resume)
        elif has_model:
            self._show_buttons(self.train, self.detect)
        else:
            self._show_buttons(self.train)
        lines = [(line, "bad") for line in (run.failure.splitlines() if run else [])]
        if checkpoint_status:
            lines.append((checkpoint_status, "text"))
        elif has_model and run and run.summary:
            lines += _summary_lines(run.summary)
            lines.append(
                ("Y accepts the selected detection, X rejects it, and both go on to the next.", "muted")
            )
        elif has_model:
            lines.append(("The folder holds a model.", "text"))
        self._show_status(lines or [("You can go on working while it runs.", "muted")])

    def _show_buttons(self, *buttons: QPushButton) -> None:
        """Show only these buttons, with the last as the primary one."""
        for button in (self.train, self.resume, self.stop, self.detect):
            button.setVisible(button in buttons)
            role = "primary" if button is buttons[-1] and button is not self.stop else ""
            if button.objectName() != role:
                button.setObjectName(role)
                button.setStyleSheet("/* restyle */")
        self.train.setText("Train Again" if len(buttons) > 1 else "Train")
        self.bar.setVisible(self.stop in buttons)
        self.find_more.setVisible(self.stop not in buttons)
        for widget in (self._settings, self.with_empty):
            widget.setEnabled(self.stop not in buttons)

    def _show_status(self, lines: list[tuple[str, str]]) -> None:
        self.status.setText("".join(paragraph(*line) for line in lines))


def _summary_lines(summary: Summary) -> list[tuple[str, str]]:
    """Return the lines that report a finished training, each with its colour's name."""
    held_out = summary.validation_images
    where = counted(held_out, "held-out panorama") if held_out else "panoramas that it learnt from"
    by_class = sorted(summary.ap50_per_class.items(), key=lambda entry: entry[1])
    return [
        (f"Finished after {counted(summary.steps, 'step')} in {_duration(summary.seconds)}.", "good"),
        (f"AP50 is {summary.ap50:.2f} on {where}.", "text"),
        (f"Weakest first: {listed(f'{label} {ap50:.2f}' for label, ap50 in by_class)}.", "muted"),
        *((warning, "warning") for warning in summary.warnings),
    ]


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

"""The small pieces from which the panels are put together."""

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QFrame, QHBoxLayout, QLabel, QScrollArea, QToolButton, QVBoxLayout, QWidget


def plain_label(text: str = "", role: str = "", *, wraps: bool = False) -> QLabel:
    """Return a label that never reads its text as markup. `role` selects its style in the style sheet."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setObjectName(role)
    label.setWordWrap(wraps)
    if wraps:
        label.setMinimumWidth(1)  # One long word must not widen the window.
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label


def button_for(action: QAction, *, with_text: bool = False) -> QToolButton:
    button = QToolButton()
    button.setDefaultAction(action)
    if with_text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def switch_for(*actions: QAction) -> QFrame:
    """Return a segmented control with a button for each of the checkable `actions`."""
    switch, layout = QFrame(), row(*(button_for(action, with_text=True) for action in actions))
    layout.setContentsMargins(2, 2, 2, 2)
    layout.setSpacing(2)
    switch.setObjectName("switch")
    switch.setLayout(layout)
    return switch


def row(*widgets: QWidget, stretched: QWidget | None = None) -> QHBoxLayout:
    """Return a horizontal layout without margins, in which `stretched` takes the spare room."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(6)
    for widget in widgets:
        layout.addWidget(widget, stretch=int(widget is stretched))
    return layout


def column(*widgets: QWidget, stretched: QWidget | None = None, spacing: int = 0) -> QVBoxLayout:
    """Return a vertical layout without margins, in which `stretched` takes the spare room."""
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for widget in widgets:
        layout.addWidget(widget, stretch=int(widget is stretched))
    return layout


class Section(QFrame):
    """A heading, with buttons beside it, above some widgets."""

    def __init__(self, title: str, *widgets: QWidget, actions: tuple[QAction, ...] = ()) -> None:
        super().__init__()
        self.setObjectName("section")
        self.heading = plain_label(title, "heading")
        self.heading.setMinimumHeight(24)
        layout = column(*widgets, spacing=6)
        layout.insertLayout(0, row(self.heading, *map(button_for, actions), stretched=self.heading))
        layout.setContentsMargins(12, 8, 10, 10)
        self.setLayout(layout)


def scrolling(*sections: QWidget) -> QScrollArea:
    """Return a vertical scroll area of `sections`."""
    content, layout = QWidget(), column(*sections)
    layout.addStretch(1)
    content.setLayout(layout)
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setMinimumWidth(content.minimumSizeHint().width() + 10)
    return area

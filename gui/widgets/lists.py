"""The list that shows files, shapes or boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

from PyQt6.QtCore import QPoint, QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from spheroid.gui.widgets import theme
from spheroid.gui.widgets.theme import COLOURS, icon, swatch

_MAX_EDITED_ROWS = 20
"""Each edit of a row in the list measures the columns again, so more are quicker to rebuild."""


@dataclass(frozen=True)
class Entry:
    mark: str
    """A colour, as #rrggbb, or the name of an icon."""
    title: str
    detail: str = ""
    tip: str = ""


class EntryList(QTreeWidget):
    """A list of entries with a mark, a title and a detail. `picked` gives the index that the user selects."""

    picked = pyqtSignal(int)

    def __init__(self) -> None:
        super().__init__()
        self._entries: Sequence[Entry] = ()
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        if header := self.header():
            header.setStretchLastSection(False)
            header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
            header.setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.itemSelectionChanged.connect(self._pick)
        theme.changed.connect(self._rebuild)

    def show_entries(self, entries: Sequence[Entry], selected: int | None) -> None:
        with QSignalBlocker(self):
            if entries is not self._entries:
                self._replace(entries)
            if selected is None:
                self.clearSelection()
            elif (item := self.topLevelItem(selected)) and not item.isSelected():
                self.setCurrentItem(item)

    def _replace(self, entries: Sequence[Entry]) -> None:
        """Show `entries`, editing only the rows that differ if those are few."""
        pairs = enumerate(zip_longest(self._entries, entries))
        changes = [(index, new) for index, (old, new) in pairs if new != old]
        self._entries = entries
        if len(changes) > _MAX_EDITED_ROWS:
            self._rebuild()
            return
        for index, new in changes:
            if new is None:
                self.takeTopLevelItem(len(entries))
            else:
                _fill(self.topLevelItem(index) or QTreeWidgetItem(self), new)

    def _rebuild(self) -> None:
        """Make every row anew, in the present theme's colours, keeping the selection and the top row."""
        items = [QTreeWidgetItem() for _ in self._entries]
        for item, entry in zip(items, self._entries, strict=True):
            _fill(item, entry)
        selected = [self.indexOfTopLevelItem(item) for item in self.selectedItems()]
        top = self.indexAt(QPoint(0, 0)).row()
        with QSignalBlocker(self):
            self.clear()
            self.addTopLevelItems(items)
            for index in selected:
                self.setCurrentItem(self.topLevelItem(index))
        if 0 <= top < len(items):
            self.scrollToItem(items[top], QTreeWidget.ScrollHint.PositionAtTop)

    def _pick(self) -> None:
        for item in self.selectedItems():
            self.picked.emit(self.indexOfTopLevelItem(item))


def _fill(item: QTreeWidgetItem, entry: Entry) -> None:
    item.setIcon(0, swatch(entry.mark) if entry.mark.startswith("#") else icon(entry.mark, "muted"))
    item.setText(0, " ".join(entry.title.split()))
    item.setText(1, entry.detail)
    item.setForeground(1, QColor(COLOURS["muted"]))
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    item.setToolTip(0, f"<nobr>{escape(entry.tip or entry.title)}</nobr>")

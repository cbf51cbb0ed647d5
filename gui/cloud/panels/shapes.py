"""The table of a cloud's shapes, with its filter."""

import math
from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QIcon
from PyQt6.QtWidgets import QLineEdit, QWidget

from spheroid.core.records.measurements import Measurement
from spheroid.core.records.shapes import Cylinder, Ellipsoid, Sphere
from spheroid.gui.cloud.document import CloudDocument, measurements
from spheroid.gui.cloud.document.listing import ListedShape
from spheroid.gui.cloud.scene.colouring import listed_colour
from spheroid.gui.widgets.layout import column
from spheroid.gui.widgets.table import ItemColumn, ItemTable
from spheroid.gui.widgets.theme import icon, swatch

_MEASURED_CELLS = 16
_FEW_SHAPES = 6
"""So few need no filter."""


class ShapeTable(QWidget):
    """Lists the document's shapes that match the filter, and selects them. An item is an index into those."""

    def __init__(self, document: CloudDocument) -> None:
        super().__init__()
        self._document = document
        self.indices: list[int] = []
        """The index in the document of each item."""
        self._shown: tuple[object, ...] = ()
        self._has_diameters = self._has_volumes = False
        self.filter = QLineEdit()
        self.filter.setPlaceholderText("Filter")
        self.filter.setAccessibleName("Filter")
        self.filter.setToolTip("Words of a name or a kind, or kept, hidden or unreliable (Ctrl+F)")
        self.filter.setClearButtonEnabled(True)
        self.filter.textChanged.connect(self.refresh)

        def size(title: str, is_wanted: Callable[[], bool]) -> ItemColumn:
            text, key = partial(self._size_text, title.lower()), partial(self._size_key, title.lower())
            return ItemColumn(title, text, partial(self._widest, f"▴{title}", text), key, is_wanted=is_wanted)

        self.table = ItemTable(
            "Shapes",
            ItemColumn(
                "Shape",
                lambda item: self._shape(item).title,
                key=lambda item: self._shape(item).number,
                mark=self._swatch,
                tip=self._tip,
            ),
            ItemColumn("", lambda _: "", "00", self._flag_key, self._flag, tip=self._tip),
            size("Diameter", lambda: self._has_diameters),
            size("Volume", lambda: self._has_volumes),
            ItemColumn("Points", self._points, partial(self._widest, "▴Points", self._points), self._count),
            ItemColumn(
                "Noise",
                self._noise,
                partial(self._widest, "▴Noise", self._noise),
                lambda item: self._shape(item).fit.sigma,
            ),
            several=True,
            sort_by=0,
        )
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.picked.connect(lambda items: document.select(*(self.indices[item] for item in items)))
        self.filter.returnPressed.connect(self.table.setFocus)
        self.setLayout(column(self.filter, self.table, stretched=self.table, spacing=4))

    def refresh(self) -> None:
        listed, words = self._document.listed, self.filter.text().casefold().split()
        shown = words, self._document.unit
        is_same = bool(self._shown) and listed is self._shown[0] and shown == self._shown[1]
        if not is_same:
            self._shown = listed, shown
            self.indices = [index for index, each in enumerate(listed) if _matches(each, words)]
            kinds = [listed[index].fit.shape.name for index in self.indices]
            self._has_diameters = not {"plane", "ellipsoid"}.issuperset(kinds)
            self._has_volumes = 2 * sum(kind in ("ellipsoid", "sphere") for kind in kinds) >= len(kinds) > 0
            self.filter.setVisible(len(listed) > _FEW_SHAPES or bool(words))
        items = {index: item for item, index in enumerate(self.indices)}
        selected = [items[index] for index in self._document.selection if index in items]
        self.table.show_items(len(self.indices), selected, keeps_order=is_same)
        if not is_same:
            self.table.fit_names([max((each.title for each in listed), key=len, default="")[:16]])

    def start_filtering(self) -> None:
        self.filter.show()
        self.filter.setFocus()
        self.filter.selectAll()

    def _shape(self, item: int) -> ListedShape:
        return self._document.listed[self.indices[item]]

    def _count(self, item: int) -> int:
        result = self._document.result
        return result.segments[self.indices[item]].count if result else 0

    def _points(self, item: int) -> str:
        return f"{self._count(item):,}"

    def _widest(self, title: str, text: Callable[[int], str]) -> str:
        """Return the longest of a column's title and some of its cells, with a digit to spare."""
        items = range(0, len(self.indices), len(self.indices) // _MEASURED_CELLS + 1)
        return max([title, *map(text, items)], key=len) + "0"

    def _swatch(self, item: int) -> QIcon:
        shape = self._shape(item)
        if shape.is_hidden:
            return icon("eye-off-outline", "muted")
        return swatch(listed_colour(shape, len(self._document.listed)))

    def _flag(self, item: int) -> QIcon:
        shape = self._shape(item)
        if not shape.fit.reliable:
            return icon("pin" if shape.is_kept else "alert-outline", "warning")
        return icon("pin", "muted") if shape.is_kept else QIcon()

    def _flag_key(self, item: int) -> tuple[bool, bool]:
        return not self._shape(item).is_kept, not self._shape(item).fit.reliable

    def _tip(self, item: int) -> str:
        shape = self._shape(item)
        return ", ".join([shape.title, f"{self._count(item):,} points", *_flags(shape)])

    def _size(self, ending: str, item: int) -> Measurement | None:
        """Return the shape's first measurement whose name has this `ending`."""
        document, index = self._document, self.indices[item]
        # Measuring every preview of a drag would slow it.
        shown = None if document.needs_tuning else document.result
        sizes = measurements.sizes(shown.segments[index] if shown else document.entries[index].segment)
        return next((each for each in sizes if each.name.endswith(ending)), None)

    def _size_text(self, ending: str, item: int) -> str:
        return (
            measurements.short_text(size, self._document.unit) if (size := self._size(ending, item)) else ""
        )

    def _size_key(self, ending: str, item: int) -> float:
        shape = self._shape(item).fit.shape
        if hasattr(shape, ending):  # Its error takes far longer to compute.
            return float(getattr(shape, ending))
        if ending == "diameter" and isinstance(shape, Ellipsoid | Sphere | Cylinder):
            return 2 * float(shape.semi_axes[0] if isinstance(shape, Ellipsoid) else shape.radius)
        return size.value if (size := self._size(ending, item)) else -math.inf

    def _noise(self, item: int) -> str:
        return f"{self._shape(item).fit.sigma:.2g} {self._document.unit}"


def _flags(shape: ListedShape) -> list[str]:
    flags = {"kept": shape.is_kept, "hidden": shape.is_hidden, "unreliable": not shape.fit.reliable}
    return [name for name, is_set in flags.items() if is_set]


def _matches(shape: ListedShape, words: list[str]) -> bool:
    text = " ".join([shape.title.casefold(), shape.fit.shape.name, *_flags(shape)])
    return all(word in text for word in words)

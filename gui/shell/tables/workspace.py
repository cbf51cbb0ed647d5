"""The base of workspaces whose file may be a text table."""

from typing import ClassVar

from PyQt6.QtWidgets import QSizePolicy, QToolButton, QWidget

from spheroid.core.io.clouds import is_table
from spheroid.gui.model.document import Columns
from spheroid.gui.shell.workspace import DocumentT, Workspace
from spheroid.gui.widgets.layout import as_widget, framed_button, row, switch_for


class TableWorkspace(Workspace[DocumentT]):
    table_use: ClassVar[str | None] = None
    """The name of the `TableUse` that opens it."""

    @property
    def columns(self) -> Columns | None:
        """The table's x, y and z, where they are known."""
        return self.document.source.columns

    @property
    def has_table_file(self) -> bool:
        source = self.document.source
        return source.is_users_file and is_table(source.path)

    @property
    def can_choose_columns(self) -> bool:
        return self.has_table_file

    def use_columns(self, columns: Columns) -> None:
        """Switch a live source to other columns. A file is opened again instead."""
        raise NotImplementedError

    def _columns_button(self) -> list[QWidget]:
        """Return the Choose Columns button in a list, which is empty unless the source is a table."""
        if not (self.has_table_file or self.document.source.live):
            return []
        return [framed_button(self.shell.actions["choose_columns"])]

    def _use_switch(self) -> list[QWidget]:
        """Return the switch between a table's uses in a list, which is empty for any other file."""
        if not self.has_table_file:
            return []
        actions = [action for name, action in self.shell.actions.items() if name.startswith("use_as_")]
        switch = switch_for(*actions)
        for button in switch.findChildren(QToolButton):
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        return [as_widget(row(switch, margins=(12, 10, 10, 0)))]

"""Undo and redo for one document."""

from dataclasses import replace
from typing import Generic

from PyQt6.QtGui import QUndoCommand, QUndoStack

from spheroid.gui.model.document import Document, Edit, State

_NOT_A_DRAG = -1


class History(Generic[State]):
    """The undo stack of a document's states."""

    def __init__(self, document: Document[State]) -> None:
        self.stack = QUndoStack()
        self._document = document
        self._drags = 0
        self.is_dragging = False

    def change(self, text: str, state: State) -> None:
        """Set the document's state, as an undo step called `text`."""
        if state != self._document.state:
            drag = self._drags if self.is_dragging else _NOT_A_DRAG
            self.stack.push(_EditCommand(self._document, Edit(text, self._document.state, state), drag))

    def set_dragging(self, is_dragging: bool) -> None:
        """Start or end a drag, whose changes merge into one undo step."""
        self.is_dragging = is_dragging
        self._drags += 1


class _EditCommand(QUndoCommand, Generic[State]):
    def __init__(self, document: Document[State], edit: Edit[State], drag: int) -> None:
        super().__init__(edit.text)
        self._document, self._edit, self._drag = document, edit, drag

    def id(self) -> int:
        return self._drag

    def mergeWith(self, other: QUndoCommand | None) -> bool:
        # A detection that lands in the middle of a drag stays a step of its own.
        if not isinstance(other, _EditCommand) or other.text() != self.text():
            return False
        self._edit = replace(self._edit, after=other._edit.after)
        self.setObsolete(self._edit.after == self._edit.before)
        return True

    def redo(self) -> None:
        self._document.state = self._edit.after

    def undo(self) -> None:
        self._document.state = self._edit.before

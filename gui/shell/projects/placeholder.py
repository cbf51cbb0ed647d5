"""The document that stands for a project's entry while it is being read, or while its file is missing."""

from spheroid.gui.model.document import Document
from spheroid.gui.shell.projects.stored import Stored


class PlaceholderDocument(Document[Stored]):
    """Holds the entry unchanged, so that saving the project loses none of it."""

    def __init__(self, entry: Stored) -> None:
        super().__init__(entry.source(), entry)
        self.error = ""
        """Why it could not be read. Empty while it is being read."""

    def set_error(self, error: str) -> None:
        self.error = error
        self.notify()

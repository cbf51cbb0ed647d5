"""A project's entry that is not open: it is still being read, or its file is missing."""

from spheroid.gui.documents.base import Document
from spheroid.gui.projects.stored import Stored


class AbsentDocument(Document[Stored]):
    """It holds the entry as it was read, so that saving the project loses none of it."""

    def __init__(self, entry: Stored) -> None:
        super().__init__(entry.source(), entry)
        self.problem = ""
        """Empty while it is being read."""

    def explain(self, problem: str) -> None:
        self.problem = problem
        self.notify()

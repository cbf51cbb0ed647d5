"""The stored form of each kind of document."""

from typing import Any

from spheroid.gui.documents.base import Document
from spheroid.gui.projects.stored import Stored

FORMS: dict[type[Document[Any]], type[Stored]] = {}

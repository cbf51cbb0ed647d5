"""The stored form of each kind of document."""

from typing import Any

from spheroid.gui.documents.base import Document
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.log import CaptureDocument, LogDocument
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.playground import PlaygroundDocument
from spheroid.gui.projects.cloud import StoredCloud, StoredPlayground
from spheroid.gui.projects.log import StoredCapture, StoredLog
from spheroid.gui.projects.panorama import StoredPanorama
from spheroid.gui.projects.stored import Stored

FORMS: dict[type[Document[Any]], type[Stored]] = {
    CloudDocument: StoredCloud,
    PlaygroundDocument: StoredPlayground,
    LogDocument: StoredLog,
    CaptureDocument: StoredCapture,
    PanoramaDocument: StoredPanorama,
}

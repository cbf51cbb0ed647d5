"""The workspace for each kind of document. Their commands and examples reach the menus from here."""

from typing import Any

from spheroid.gui.absent_workspace import AbsentWorkspace
from spheroid.gui.capture_workspace import CaptureWorkspace
from spheroid.gui.cloud_playground import PlaygroundWorkspace
from spheroid.gui.cloud_workspace import CloudWorkspace
from spheroid.gui.documents.base import Document
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.log import CaptureDocument, LogDocument
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.playground import PlaygroundDocument
from spheroid.gui.lab_workspace import LabWorkspace
from spheroid.gui.log_workspace import LogWorkspace
from spheroid.gui.projects.absent import AbsentDocument
from spheroid.gui.workspace import Workspace

WORKSPACES: dict[type[Document[Any]], type[Workspace[Any]]] = {
    CloudDocument: CloudWorkspace,
    PlaygroundDocument: PlaygroundWorkspace,
    LogDocument: LogWorkspace,
    CaptureDocument: CaptureWorkspace,
    AbsentDocument: AbsentWorkspace,
    PanoramaDocument: LabWorkspace,
}

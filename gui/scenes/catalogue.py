"""The scene that draws each kind of document."""

from typing import Any

from spheroid.gui.documents.base import Document
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.log import LogDocument
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.playground import PlaygroundDocument
from spheroid.gui.scenes.base import Scene
from spheroid.gui.scenes.cloud import CloudScene
from spheroid.gui.scenes.log import LogScene
from spheroid.gui.scenes.panorama import PanoramaScene
from spheroid.gui.scenes.playground import PlaygroundScene

SCENES: dict[type[Document[Any]], type[Scene[Any]]] = {
    CloudDocument: CloudScene,
    PlaygroundDocument: PlaygroundScene,
    LogDocument: LogScene,
    PanoramaDocument: PanoramaScene,
}

"""The registry of features and of their kinds of document.

Entries are names under `spheroid.gui`, imported on first use. So the worker can load a stored form without
Qt, and a command can draw a scene without the window.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple

FEATURES = ("cloud", "sensor", "panorama", "export")
"""The packages whose `commands` module defines a `FEATURE`. The first one's first example opens at start."""
PICTURE_TASK, PICTURE_REQUEST = "export.tasks:draw", "export.document:ExportRequest"
"""The task that draws a document, and the class of what it is given."""


class DocumentKind(NamedTuple):
    """The classes that save, draw and edit one kind of document."""

    stored: str
    scene: str
    workspace: str


DOCUMENT_KINDS = {
    "cloud": DocumentKind(
        "cloud.stored:StoredCloud", "cloud.scene:CloudScene", "cloud.workspace:CloudWorkspace"
    ),
    "playground": DocumentKind(
        "cloud.playground.stored:StoredPlayground",
        "cloud.playground.scene:PlaygroundScene",
        "cloud.playground.workspace:PlaygroundWorkspace",
    ),
    "log": DocumentKind("sensor.stored:StoredLog", "sensor.scene:LogScene", "sensor.workspace:LogWorkspace"),
    "capture": DocumentKind(
        "sensor.stored:StoredCapture", "sensor.scene:LogScene", "sensor.capture.workspace:CaptureWorkspace"
    ),
    "panorama": DocumentKind(
        "panorama.stored:StoredPanorama",
        "panorama.scene:PanoramaScene",
        "panorama.workspace:PanoramaWorkspace",
    ),
}
"""By `Document.kind`, which is also the `kind` key of an entry in a project."""


def load(name: str) -> Any:
    """Import and return the object that an entry names."""
    return resolve_name(f"spheroid.gui.{name}")

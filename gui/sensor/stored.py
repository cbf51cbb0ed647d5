"""A sensor log and a live capture in a project. The same samples and options give the same calibration."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from spheroid.core.calibration import CalibrationOptions
from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.sensor import tasks
from spheroid.gui.sensor.document import CaptureDocument, DrawnSamples, LogDocument, LogState, capture_source
from spheroid.gui.shell.projects.stored import Stored, StoredRecord


class StoredSensor(StoredRecord):
    field: float | None = None
    unit: str | None = None
    seed: int = 0

    def calibrate(self, document: LogDocument, store: Store, progress: Progress) -> None:
        """Give `document` these options, and calibrate it."""
        document.state = LogState(CalibrationOptions(**dict(self)))
        tasks.calibrate_document(document, store, progress)


class StoredLog(Stored):
    kind: Literal["log"] = "log"
    sensor: StoredSensor = StoredSensor()

    @classmethod
    def of(cls, document: LogDocument) -> Self:
        return cls(**cls.basics(document), sensor=StoredSensor.of(document.state.options))

    def restore(self, source: Source, store: Store, progress: Progress) -> LogDocument:
        document = tasks.open_log(source, store, progress)
        self.sensor.calibrate(document, store, progress)
        return document


class StoredCapture(Stored):
    kind: Literal["capture"] = "capture"
    title: str = "Capture"
    sensor: StoredSensor = StoredSensor()
    text: str = Field("", pattern=r"^[\x00-\xff]*$")
    """All that the port sent, with one Latin-1 character for each byte."""

    @classmethod
    def of(cls, document: CaptureDocument) -> Self:
        data = document.source.path.read_bytes() if document.received else b""
        sensor = StoredSensor.of(document.state.options)
        return cls(**cls.basics(document), title=document.name, sensor=sensor, text=data.decode("latin-1"))

    @property
    def name(self) -> str:
        return self.title

    def source(self) -> Source:
        return capture_source(Path(self.title).name.strip(".") or "Capture", self.columns)

    def restore(self, source: Source, store: Store, progress: Progress) -> CaptureDocument:
        source.path.parent.mkdir(mode=0o700, exist_ok=True)
        document = CaptureDocument(
            source, DrawnSamples(), source.path.write_bytes(self.text.encode("latin-1"))
        )
        self.sensor.calibrate(document, store, progress)
        return document

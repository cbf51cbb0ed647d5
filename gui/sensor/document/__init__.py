"""An open sensor log, with the options of its calibration and how that ended."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir
from typing import Self
from uuid import uuid4

import numpy as np

from spheroid.core.calibration import CalibrationOptions
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.calibrations import Calibration, Log
from spheroid.gui.model.document import Document, Source

MOST_SAMPLES = 30_000
_LARGEST = 1e30
"""Beyond it a value marks a missing one, and OpenGL could not hold it."""


@dataclass(frozen=True, eq=False)
class Trace:
    """The part of a log that is drawn: finite samples from all through it, in order."""

    raw: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    time: Floats = field(default_factory=lambda: np.zeros(0))
    time_title: str = "Sample"
    rows: Integers = field(default_factory=lambda: np.zeros(0, int))
    """Where each sample is in the log."""
    total: int = 0
    """How many finite samples the log has."""
    unit: str = ""
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, log: Log) -> Self:
        finite = np.flatnonzero((np.abs(log.samples) < _LARGEST).all(axis=1))
        rows = finite[np.linspace(0, len(finite) - 1, min(len(finite), MOST_SAMPLES)).round().astype(int)]
        if log.time is not None and np.isfinite(log.time[rows]).all():
            time, title = log.time[rows], f"Time ({log.time_unit})" if log.time_unit else "Time"
        else:
            time, title = rows + 1.0, cls.time_title
        columns = tuple(map(str, log.columns))
        return cls(log.samples[rows], time, title, rows, len(finite), log.unit, columns, log.notes)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Samples, with their calibration or the reason why they have none."""

    trace: Trace
    calibration: Calibration | None = None
    problem: str = ""

    @property
    def is_rejected(self) -> np.ndarray:
        if self.calibration is None:
            return np.zeros(len(self.trace.rows), bool)
        return np.asarray(self.calibration.inlier_probability[self.trace.rows] < 0.5)

    @property
    def calibrated(self) -> Floats:
        return self.calibration.apply(self.trace.raw) if self.calibration else self.trace.raw[:0]


@dataclass(frozen=True)
class LogState:
    options: CalibrationOptions = field(default_factory=CalibrationOptions)


class LogDocument(Document[LogState]):
    kind = "log"

    def __init__(self, source: Source, trace: Trace) -> None:
        super().__init__(source, LogState())
        self.outcome = Outcome(trace)
        """It stays on screen while its successor is computed."""
        self.is_recording = False
        self._settled_for: CalibrationOptions | None = None

    @property
    def needs_calibration(self) -> bool:
        return self._settled_for != self.state.options

    def expect_calibration(self) -> None:
        self._settled_for = None
        self.notify()

    def settle(self, options: CalibrationOptions, outcome: Outcome) -> None:
        self.outcome, self._settled_for = outcome, options
        self.notify()


def capture_source(name: str, columns: tuple[str, ...] | None = None) -> Source:
    """A new scratch file, in a folder that is yet to be made."""
    return Source(Path(gettempdir(), f"spheroid-{uuid4().hex}", name), columns=columns, live=True)


class CaptureDocument(LogDocument):
    """A log that grows in a scratch file."""

    kind = "capture"

    def __init__(self, source: Source, trace: Trace, received: int = 0) -> None:
        super().__init__(source, trace)
        self.received = received
        """How many bytes it has."""

    @property
    def work(self) -> object:
        return self.received and (self.received, self.state)

    def set_recording(self, is_recording: bool) -> None:
        self.is_recording = is_recording
        self.notify()

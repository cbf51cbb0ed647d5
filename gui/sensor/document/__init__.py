"""An open sensor log or live capture, with the options and the result of its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir
from typing import Self
from uuid import uuid4

import numpy as np

from spheroid.core.calibration import CalibrationOptions
from spheroid.core.calibration.saved import SavedCalibration
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.calibrations import Calibration, Check, Log, Sensor, SensorResult
from spheroid.gui.model.document import Document, Source

MAX_DRAWN_SAMPLES = 30_000
_MAX_VALUE = 1e30
"""A larger value marks a missing one, and OpenGL could not hold it."""


@dataclass(frozen=True, eq=False)
class DrawnSamples:
    """The part of a log that is drawn: finite samples, evenly spaced through it and in order."""

    raw: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    time: Floats = field(default_factory=lambda: np.zeros(0))
    time_title: str = "Sample"
    rows: Integers = field(default_factory=lambda: np.zeros(0, int))
    """Each sample's row in the log."""
    total: int = 0
    """How many finite samples the log has."""
    unit: str = ""
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    sensor: Sensor = field(default_factory=Sensor)

    @classmethod
    def of(cls, log: Log) -> Self:
        finite = np.flatnonzero((np.abs(log.samples) < _MAX_VALUE).all(axis=1))
        rows = finite[
            np.linspace(0, len(finite) - 1, min(len(finite), MAX_DRAWN_SAMPLES)).round().astype(int)
        ]
        if log.time is not None and np.isfinite(log.time[rows]).all():
            time, title = log.time[rows], f"Time ({log.time_unit})" if log.time_unit else "Time"
        else:
            time, title = rows + 1.0, cls.time_title
        columns = tuple(map(str, log.columns))
        return cls(
            log.samples[rows], time, title, rows, len(finite), log.unit, columns, log.notes, log.sensor
        )


@dataclass(frozen=True, eq=False)
class CalibrationResult:
    """One sensor's drawn samples, with their calibration or the reason why there is none."""

    samples: DrawnSamples
    calibration: Calibration | None = None
    error: str = ""
    check: Check | None = None

    @property
    def of_sensor(self) -> SensorResult:
        """The result without the drawn samples."""
        return SensorResult(self.samples.sensor, self.calibration, self.error, self.check)

    @property
    def is_rejected(self) -> np.ndarray:
        """A mask of the drawn samples that are outliers."""
        if self.calibration is None:
            return np.zeros(len(self.samples.rows), bool)
        return np.asarray(self.calibration.inlier_probability[self.samples.rows] < 0.5)

    @property
    def calibrated(self) -> Floats:
        """The drawn samples after calibration; none without one."""
        return self.calibration.apply(self.samples.raw) if self.calibration else self.samples.raw[:0]


@dataclass(frozen=True)
class LogState:
    options: CalibrationOptions = field(default_factory=CalibrationOptions)


class LogDocument(Document[LogState]):
    kind = "log"

    def __init__(self, source: Source, samples: DrawnSamples) -> None:
        super().__init__(source, LogState())
        self.results: tuple[CalibrationResult, ...] = (CalibrationResult(samples),)
        """The last result of each sensor. They stay on screen while the next are computed."""
        self.shown = 0
        """Which of the `results` is drawn."""
        self.saved: tuple[SavedCalibration, ...] = ()
        """The calibrations to check on this log."""
        self.is_recording = False
        self._result_options: CalibrationOptions | None = None

    @property
    def result(self) -> CalibrationResult:
        return self.results[self.shown]

    def show_sensor(self, index: int) -> None:
        self.shown = index
        self.notify()

    @property
    def needs_calibration(self) -> bool:
        return self._result_options != self.state.options

    def invalidate_calibration(self) -> None:
        """Mark the result as outdated."""
        self._result_options = None
        self.notify()

    def set_results(self, options: CalibrationOptions, results: Sequence[CalibrationResult]) -> None:
        """Record each sensor's result of calibrating with `options`."""
        self.results, self._result_options = tuple(results), options
        self.shown = min(self.shown, len(results) - 1)
        self.notify()


def capture_source(name: str, columns: tuple[str, ...] | None = None) -> Source:
    """Return the source of a new capture: a scratch file in a folder that does not exist yet."""
    return Source(Path(gettempdir(), f"spheroid-{uuid4().hex}", name), columns=columns, live=True)


class CaptureDocument(LogDocument):
    """A log that grows in a scratch file."""

    kind = "capture"

    def __init__(self, source: Source, samples: DrawnSamples, received: int = 0) -> None:
        super().__init__(source, samples)
        self.received = received
        """The size of the scratch file in bytes."""

    @property
    def work(self) -> object:
        return self.received and (self.received, self.state)

    @property
    def has_unsaved_work(self) -> bool:
        """Whether closing would lose work. It would while recording, even just after a save."""
        return super().has_unsaved_work or (self.is_recording and self.received > 0)

    def set_recording(self, is_recording: bool) -> None:
        self.is_recording = is_recording
        self.notify()

"""A sensor's log, and what calibrating it returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.counts import as_signed

Status = Literal["ok", "partial", "planar"]
Model = Literal["full", "diagonal", "offset", "planar"]
SensorKind = Literal["magnetometer", "accelerometer"]
Stability = Literal["steady", "unsteady", "step", "outdated", "drift", "intermittent"]
"""What the offset did during a log.

It is "unsteady" if it may have wandered, and "outdated" if it stepped too late for the new one to be found.
"""


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of a log, `samples[start:stop]`."""

    start: int
    stop: int
    kind: Literal["used", "other offset", "disturbed"]

    def __str__(self) -> str:
        return f"{self.start + 1:,} to {self.stop:,}"

    def to_dict(self) -> dict[str, Any]:
        """Return the stretch as plain JSON values, with its rows counted from 1."""
        return {"first_row": self.start + 1, "last_row": self.stop, "kind": self.kind}


@dataclass(frozen=True)
class Sensor:
    """Which of a log's sensors some samples come from, as far as the log says."""

    name: str = ""
    """Such as "mag2", which `--sensor` takes."""
    label: str = ""
    """What the file calls it, such as a topic."""
    kind: SensorKind | None = None
    slot: int = 0
    """The autopilot's set of parameters for it, from 0."""
    autopilot: Literal["", "px4", "ardupilot"] = ""
    device_id: int | None = None
    max_offset: float | None = None
    """ArduPilot's `COMPASS_OFFS_MAX`, in milligauss."""
    corrections: Literal["none", "matrix unknown", "included"] = "none"
    """What remains in the samples of the autopilot's own calibration."""

    def __str__(self) -> str:
        details = [self.label] * bool(self.label) + [f"device {self.device_id}"] * bool(self.device_id)
        return f"{self.name} ({', '.join(details)})" if details else self.name


@dataclass(frozen=True, eq=False)
class Log:
    """A sensor's samples as they come from a file."""

    samples: Floats = field(repr=False)
    """`(N, 3)`, or `(N, 2)` from a two-axis compass, as the file has them. Missing values are NaN."""
    columns: tuple[int, ...]
    """Where x, y and z are in the file, from 1. Empty unless it is a table."""
    names: tuple[str, ...]
    """Their headers; empty where there is none."""
    unit: str = ""
    """As the file spells it; empty if it does not say. `calibrate` takes it as it is."""
    time: Floats | None = field(default=None, repr=False)
    """`(N,)`: the file's clock, from 0, in seconds where its unit is known."""
    time_unit: str = ""
    """Either "s", or empty where the clock's unit is unknown."""
    notes: tuple[str, ...] = ()
    """What the reader decided, for the user: the columns used and the rows skipped."""
    skipped: int = 0
    """How many lines were neither a row, the header nor empty."""
    sensor: Sensor = Sensor()


@dataclass(frozen=True, eq=False)
class Coverage:
    """The directions in which the field was seen, in the sensor's calibrated frame."""

    directions: Floats = field(repr=False)
    """`(K, D)`: unit vectors, the centres of cells of equal size. A direction belongs to the nearest."""
    counts: Integers = field(repr=False)
    """`(K,)`: the accepted samples in each cell. The cells with none are the gaps."""
    gap: Floats | None = None
    """`(D,)`: the middle of the widest gap; None if there is none worth filling."""

    @property
    def share(self) -> float:
        """The share of the cells that hold samples, from 0 to 1."""
        return float(np.mean(self.counts > 0))


@dataclass(frozen=True, eq=False)
class Calibration:
    """A sensor's calibration: calibrated = matrix (raw - offset). D is 3, or 2 for a two-column log."""

    status: Status
    """"ok" for the full model; "partial" or "planar" where the data fix only a simpler one.

    A full model is "partial" too if its offset changes too much to be relied on.
    """
    model: Model
    offset: Floats
    """`(D,)`: the hard iron, in the samples' unit."""
    matrix: Floats
    """`(D, D)`, symmetric: the soft iron. Its determinant is 1 unless a field strength was given."""
    field: float
    """The length of a calibrated sample; for a planar calibration, of its part in the plane."""
    unit: str
    """Of the raw samples; empty if unknown."""
    spread: float
    """The inliers' standard deviation of calibrated length, over its mean."""
    spread_before: float
    """The same for the raw samples."""
    offset_error: Floats
    """`(D,)`: standard errors. Infinite where the data say nothing."""
    matrix_error: Floats
    """`(D, D)`: standard errors. Infinite for the entries that the model leaves out."""
    cells: Coverage
    inlier_probability: Floats
    """One for each input row. Below 0.5 a sample is rejected; rows that are not finite have 0."""
    dropped: int
    """How many rows were not finite."""
    verdict: str
    """How far to trust the result, in plain words."""
    advice: str
    """Which way to turn the sensor next; empty if there is no need."""
    warnings: tuple[str, ...] = ()
    normal: Floats | None = None
    """`(3,)`: for a planar calibration of three columns, the axis about which the sensor turned."""
    columns: tuple[int, ...] = ()
    """Where the samples were in their file, from 1."""
    stability: Stability = "steady"
    offset_change: float = 0.0
    """How far the offset moved during the log, over the field."""
    stretches: tuple[Stretch, ...] = ()
    """All the rows, in order."""
    sensor: Sensor = Sensor()
    wrapped_bits: int | None = None
    """The width of the samples, if they were signed counts given as unsigned. `apply` unwraps them."""

    @property
    def is_good(self) -> bool:
        """Whether the verdict is the best one: the full model, with small errors."""
        return self.verdict.startswith("Good")

    @property
    def coverage(self) -> float:
        """The share of all directions that were seen, from 0 to 1."""
        return self.cells.share

    @property
    def samples(self) -> int:
        """The number of finite rows."""
        return len(self.inlier_probability) - self.dropped

    @property
    def rejected(self) -> int:
        """The number of finite rows that are outliers."""
        return int(np.count_nonzero(self.inlier_probability < 0.5)) - self.dropped

    @property
    def gain(self) -> float:
        """The matrix's overall scale: 1 unless a field strength was given."""
        return float(np.linalg.det(self.matrix) ** (1 / len(self.matrix)))

    def apply(self, raw: ArrayLike) -> Floats:
        """Return `raw` samples `(..., D)` calibrated."""
        with np.errstate(all="ignore"):  # Rows that are not finite stay so.
            samples: Floats = np.asarray(raw, dtype=np.float64)
            samples = as_signed(samples, self.wrapped_bits) if self.wrapped_bits else samples
            calibrated: Floats = (samples - self.offset) @ self.matrix
        return calibrated

    def to_dict(self) -> dict[str, Any]:
        """Return the calibration as plain JSON values. An infinite standard error becomes None."""
        errors = {"offset": self.offset_error, "matrix": self.matrix_error}
        return {
            "sensor": self.sensor.name or None,
            "device_id": self.sensor.device_id,
            "status": self.status,
            "model": self.model,
            "offset": self.offset.tolist(),
            "matrix": self.matrix.tolist(),
            "field": self.field,
            "unit": self.unit or None,
            "spread": self.spread,
            "spread_before": self.spread_before,
            "coverage": self.coverage,
            "std_errors": {name: np.where(np.isfinite(e), e, None).tolist() for name, e in errors.items()},  # type: ignore[call-overload]
            "normal": None if self.normal is None else self.normal.tolist(),
            "samples": self.samples,
            "rejected": self.rejected,
            "dropped": self.dropped,
            "columns": list(self.columns or range(1, len(self.offset) + 1)),
            "stability": self.stability,
            "offset_change": self.offset_change,
            "stretches": [stretch.to_dict() for stretch in self.stretches],
            "verdict": self.verdict,
            "advice": self.advice,
            "warnings": list(self.warnings),
        }


@dataclass(frozen=True)
class Check:
    """Whether a saved calibration holds on another log. A figure is None where the log cannot give it."""

    holds: bool | None
    """None if the log cannot show it."""
    verdict: str
    spread: float | None = None
    """Of the log's samples under the saved calibration."""
    field_ratio: float | None = None
    """Their median length over the saved field."""
    offset_change: float | None = None
    """The distance from the saved offset to the log's own, over the field."""
    direction_error_degrees: float | None = None
    """The angle within which the two calibrations agree on 95% of the samples."""


@dataclass(frozen=True, eq=False)
class SensorResult:
    """One sensor's calibration, or the reason why it has none."""

    sensor: Sensor
    calibration: Calibration | None
    error: str = ""
    check: Check | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain JSON values. Without a calibration, its status is "refused"."""
        names = {"sensor": self.sensor.name, "device_id": self.sensor.device_id}
        own = (
            self.calibration.to_dict()
            if self.calibration
            else names | {"status": "refused", "error": self.error}
        )
        return own | ({"check": asdict(self.check)} if self.check else {})

"""Generated sensor logs with known truth, and baselines for real ones. The tests use these too."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from spheroid.core.records.arrays import Floats

FIELD = 48.0
CHANGES = ("step", "drift", "warm-up", "switched motor", "throttled motor")


def unit(vectors: Floats) -> Floats:
    """Return `vectors` `(..., D)` scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@dataclass
class Sensor:
    """A simulated sensor with random hard and soft iron. Its methods return raw samples `(N, 3)`."""

    seed: int
    noise: float = 0.01
    tilted: bool = True

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.offset = self.rng.normal(0, FIELD, 3)
        axes = Rotation.random(rng=self.rng).as_matrix() if self.tilted else np.eye(3)
        logs = self.rng.uniform(-0.09, 0.09, 3)
        self.matrix = axes * np.exp(logs - logs.mean()) @ axes.T

    def read(self, directions: Floats) -> Floats:
        """Return the noisy raw samples for fields `(N, 3)` given as multiples of `FIELD`."""
        noisy = directions + self.rng.normal(0, self.noise, directions.shape)
        return FIELD * noisy @ np.linalg.inv(self.matrix) + self.offset

    def tumble(self, count: int = 1500) -> Floats:
        """Return a log of smooth random turning through all directions."""
        return self.read(unit(self._wander(count, count / 200)))

    def rest(self, count: int) -> Floats:
        """Return a log of lying still in one random direction."""
        return self.read(np.tile(unit(self.rng.normal(size=3)), (count, 1)))

    def cap(self, degrees: float, count: int = 1500) -> Floats:
        """Return a log of random directions within `degrees` of +z."""
        height = self.rng.uniform(np.cos(np.radians(degrees)), 1, count)
        return self.read(_around_z(self.rng.uniform(0, 2 * np.pi, count), height))

    def level(self, count: int = 1000) -> Floats:
        """Return a log of two turns about z, where the field dips by 50 degrees."""
        return self.read(_around_z(np.linspace(0, 4 * np.pi, count), np.full(count, np.sin(np.radians(50)))))

    def poses(self, directions: Floats, count: int = 200, shake: float | None = None) -> Floats:
        """Return `count` samples at rest in each direction; with `shake`, also the movement between them."""
        parts, way = [], np.linspace(0, 1, count // 4)[:, None]
        for here, there in zip(directions, np.roll(directions, -1, axis=0), strict=True):
            parts.append(np.tile(here, (count, 1)))
            if shake is not None:
                parts.append(unit(here * (1 - way) + there * way) + shake * self._wander(len(way), 2))
        return self.read(np.concatenate(parts))

    def walk(self, count: int = 1500) -> Floats:
        """Return a log of being carried past steel without turning."""
        return self.read(np.array([0.4, 0, 0.9]) + 0.3 * self._wander(count, count / 25))

    def changing(self, kind: str, size: float, count: int = 3000) -> tuple[Floats, Floats]:
        """Return a tumble whose offset changes by `size` times the field, and what is added `(N, 3)` to it.

        `kind` is one of `CHANGES`. `offset` is that at the end, or that with the motor off.
        """
        rng, time = self.rng, np.linspace(0, 1, count)
        cycles, phase = rng.uniform(2.5, 25), rng.random()
        strength = {
            "step": time < rng.uniform(0.02, 0.98),
            "drift": 1 - time,
            "warm-up": (np.exp(-4 * time) - np.exp(-4)) / (1 - np.exp(-4)),
            "switched motor": (cycles * time + phase) % 1 < rng.uniform(0.15, 0.85),
            "throttled motor": (0.5 + 0.4 * self._wander(count, count / cycles / 8)[:, 0]).clip(0, 1),
        }[kind]
        added = np.outer(strength, size * FIELD * unit(rng.normal(size=3)))
        return self.read(unit(self._wander(count, count / rng.uniform(40, 200)))) + added, added

    def _wander(self, count: int, smoothness: float) -> Floats:
        """Return a smooth random path `(count, 3)` of unit variance, correlated over `smoothness` samples."""
        knots = gaussian_filter1d(
            self.rng.normal(size=(min(count, 4000), 3)), smoothness * min(1, 4000 / count), axis=0
        )
        places = np.linspace(0, len(knots) - 1, count)
        return (
            np.column_stack([np.interp(places, np.arange(len(knots)), knot) for knot in knots.T])
            / knots.std()
        )


def with_spikes(samples: Floats, reach: float, rng: np.random.Generator) -> Floats:
    """Return `samples` with 30% replaced by random points in a box `reach` times the log's own."""
    spoilt, rows = samples.copy(), rng.choice(len(samples), len(samples) * 3 // 10, replace=False)
    low, high = samples.min(axis=0), samples.max(axis=0)
    spoilt[rows] = (low + high) / 2 + reach * (high - low) * rng.uniform(-0.5, 0.5, spoilt[rows].shape)
    return spoilt


def with_magnet(samples: Floats, peak: float, rng: np.random.Generator) -> Floats:
    """Return `samples` with a dipole passing during 30% of them. `peak` is its largest field."""
    count = len(samples) * 3 // 10
    start, path = rng.integers(len(samples) - count), np.linspace(-2, 2, count)[:, None]
    along, aside, _ = Rotation.random(rng=rng).as_matrix()
    place, moment = aside + path * along, unit(rng.normal(size=3))
    field = (3 * unit(place) * (unit(place) @ moment)[:, None] - moment) / (1 + path**2) ** 1.5
    spoilt = samples.copy()
    spoilt[start : start + count] += peak * field / np.linalg.norm(field, axis=1).max()
    return spoilt


def least_squares(samples: Floats) -> tuple[Floats, Floats]:
    """Return the offset and matrix of the plain algebraic fit, x' A x + 2 b' x = 1 about the mean."""
    mean = samples.mean(axis=0)
    x, y, z = (samples - mean).T
    design = np.column_stack([x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z, 2 * x, 2 * y, 2 * z])
    terms = np.linalg.lstsq(design, np.ones(len(x)))[0]
    form = terms[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    values, axes = np.linalg.eigh(form)
    return mean - np.linalg.solve(form, terms[6:]), axes * np.sqrt(abs(values)) @ axes.T


def robust_spread(samples: Floats, offset: Floats, matrix: Floats) -> float:
    """Return the scaled median deviation of all calibrated lengths, with 72 equal cells weighted equally."""
    calibrated = (samples - offset) @ matrix
    length = np.linalg.norm(calibrated, axis=1)
    band = np.floor((calibrated[:, 2] / length + 1) * 3).clip(0, 5)
    sector = np.floor(np.arctan2(calibrated[:, 1], calibrated[:, 0]) / np.pi * 6) % 12
    cells = (band * 12 + sector).astype(int)
    weights = 1 / np.bincount(cells)[cells]
    middle = np.quantile(length, 0.5, weights=weights, method="inverted_cdf")
    return float(1.4826 * np.quantile(abs(length / middle - 1), 0.5, weights=weights, method="inverted_cdf"))


def _around_z(angle: Floats, height: Floats) -> Floats:
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])

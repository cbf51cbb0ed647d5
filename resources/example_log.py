"""The built-in sensor log: a magnetometer turned by hand, which misses one side and passes a magnet."""

import numpy as np

from spheroid.core.records.calibrations import Log

FIELD = 48.0
OFFSET = (14.0, -22.0, 9.0)
DISTORTION = ((1.2, 0.12, -0.1), (0.12, 1.02, 0.08), (-0.1, 0.08, 0.84))
_NOISE = 0.35
_SECONDS, _RATE = 60, 50


def example_log() -> Log:
    random = np.random.default_rng(5)
    time = np.arange(_SECONDS * _RATE) / _RATE
    # Steady turns about one axis, which tilts to and fro and never quite turns over.
    turn = 2.1 * time + 0.6 * np.sin(0.7 * time)
    height = -0.17 + 0.82 * np.arcsin(np.sin(0.47 * time + 0.3 * np.sin(1.3 * time))) / (np.pi / 2)
    ring = np.sqrt(1 - height**2)
    directions = np.column_stack([ring * np.cos(turn), height, ring * np.sin(turn)])
    samples = FIELD * directions @ DISTORTION + OFFSET + random.normal(0, _NOISE, directions.shape)
    samples += np.exp(-(((time[:, None] - 38) / 0.45) ** 2)) * 16 * directions[38 * _RATE]
    spikes = random.choice(len(time), 24, replace=False)
    samples[spikes] += random.normal(0, 12, (len(spikes), 3))
    note = (
        f"Generated: a field of {FIELD:g} µT with offset ({', '.join(f'{each:g}' for each in OFFSET)}), "
        f"soft iron, {len(spikes)} spikes and a passing magnet."
    )
    return Log(samples, (1, 2, 3), ("x", "y", "z"), "uT", time, "s", (note,))

"""Sensor logs: the samples in a table, and calibrated samples as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spheroid.core.io.atomic import replacing
from spheroid.core.io.columns import choose_columns, describe, stack
from spheroid.core.io.tables import read_table
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Log


def read_log(path: Path | str, columns: Sequence[str] | None = None) -> Log:
    """The magnetometer's columns of a table, or those that `columns` names by header or by number from 1.

    Raises `AmbiguousColumnsError`, with the candidates, where several triples could be the sensor.
    """
    table = read_table(path, label="mag")
    chosen = choose_columns(table, columns, prefer="^m|mag", planar=True)
    numbers, names = tuple(c.number for c in chosen), tuple(c.name for c in chosen)
    return Log(stack(chosen), numbers, names, chosen[0].unit, notes=describe(table, chosen))


def write_samples(
    path: Path | str,
    samples: Floats,
    *,
    unit: str = "",
    time: Floats | None = None,
    inlier_probability: Floats | None = None,
) -> None:
    """Samples `(N, D)`, raw or calibrated, as a CSV file that `read_log` reads back."""
    with replacing(Path(path)) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow("xyz"[: samples.shape[1]])
        writer.writerows(np.asarray(samples).tolist())

"""Accuracy, robustness and speed of sensor calibration, as Markdown tables. Run it on a quiet machine."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sensor_logs import FIELD, Sensor, least_squares, robust_spread, with_magnet, with_spikes

from spheroid.core.calibration import calibrate
from spheroid.core.errors import InputError
from spheroid.core.io.logs import read_log
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration

Row = Sequence[object]
REACHES, PEAKS = (1.5, 5, 100), (0.3, 1, 5)


def print_table(titles: Row, rows: Iterable[Row]) -> None:
    for row in (titles, ["---"] * len(titles), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def attempt(samples: Floats) -> Calibration | None:
    """Return the calibration of `samples`, or None if it is refused."""
    try:
        return calibrate(samples)
    except InputError:
        return None


def real_logs(folder: Path) -> Iterator[tuple[dict[str, Any], Floats, Calibration | None]]:
    """Yield the manifest entry, the samples and the calibration of each log in `folder`."""
    for entry in json.loads((folder / "manifest.json").read_text()):
        samples = read_log(folder / entry["file"], [str(number) for number in entry["columns"]]).samples
        yield entry, samples, attempt(samples)


def accuracy(entry: dict[str, Any], samples: Floats, found: Calibration | None) -> Row:
    """Return a table row that compares a calibration with the published one and with least squares."""
    miss = spreads = ratio = ""
    if found and "published" in entry:
        miss = f"{np.linalg.norm(found.offset - entry['published']['b']) / found.field:.2%}"
    if found and "plain_least_squares" in entry:
        ours, plain = (
            robust_spread(samples, *fit) for fit in ((found.offset, found.matrix), least_squares(samples))
        )
        spreads, ratio = f"{ours:.2%} / {plain:.2%}", f"{ours / plain:.2f}"
    return entry["file"], entry["expect"], found.status if found else "refuse", miss, spreads, ratio


def offset_changes(samples: Floats, clean: Calibration, seed: int) -> Floats:
    """Return the offset's relative changes `(3, 3)` with spikes, a magnet, and its rows deleted.

    A refused log gives NaN.
    """
    rng = np.random.default_rng(seed)
    spiked = [with_spikes(samples, reach, rng) for reach in REACHES]
    passed = [with_magnet(samples, peak * clean.field, rng) for peak in PEAKS]
    deleted = [samples[(log == samples).all(axis=1)] for log in passed]
    found = [attempt(log) for log in (*spiked, *passed, *deleted)]
    return np.reshape(
        [np.linalg.norm(one.offset - clean.offset) / clean.field if one else np.nan for one in found], (3, -1)
    )


def robustness(name: str, spread: float, changes: Floats) -> Row:
    """Return a table row of the median and largest change of the offset under each kind of disturbance."""
    cells = []
    for kind in changes:
        refused = np.isnan(kind).sum()
        figures = f"{np.nanmedian(kind):.2%} / {np.nanmax(kind):.2%}" if refused < len(kind) else ""
        cells.append(figures + (f" ({refused} refused)" if refused else ""))
    return name, f"{spread:.1%}", *cells


def generated_robustness() -> Row:
    """Return the `robustness` row of three generated logs."""
    logs = [Sensor(seed).tumble() for seed in range(3)]
    cleans = [calibrate(log) for log in logs]
    changes = np.hstack(
        [offset_changes(log, clean, seed) for seed, (log, clean) in enumerate(zip(logs, cleans, strict=True))]
    )
    return robustness("3 generated logs", float(np.median([clean.spread for clean in cleans])), changes)


def speed(folder: Path) -> Iterator[Row]:
    """Yield a table row of the times to read and calibrate each kind and size of log, written in `folder`."""
    sensor = Sensor(0)
    for count, repeats in ((25_000, 3), (1_000_000, 1)):
        kinds = {
            "tumble": sensor.tumble(count),
            "90% at rest": np.vstack([sensor.rest(count * 9 // 10), sensor.tumble(count // 10)]),
            "level turns": sensor.level(count),
        }
        for kind, samples in kinds.items():
            (path := folder / "log.csv").write_text(
                "mx,my,mz\n" + "%.2f,%.2f,%.2f\n" * count % tuple(samples.flat)
            )
            seconds = []
            for _ in range(repeats):
                start = time.perf_counter()
                log = read_log(path)
                read = time.perf_counter()
                found = calibrate(log)
                seconds.append((read - start, time.perf_counter() - start))
            reading, total = np.median(seconds, axis=0)
            error = (
                f"{np.linalg.norm(found.offset - sensor.offset) / FIELD:.2%}" if found.status == "ok" else ""
            )
            yield f"{count:,}", kind, found.status, error, f"{reading:.2f} s", f"{total:.2f} s"


def file_layouts(folder: Path) -> Iterator[Row]:
    """Yield the offset's change when one log is saved in `folder` in each common file layout."""
    samples = Sensor(1).tumble(500).round(2)
    forms = {
        "commas": ("", "{x},{y},{z}\n"),
        "tabs, time first": ("", "{i}\t{x}\t{y}\t{z}\n"),
        "BOM, CRLF, title, z first": ("\ufeffRun 2\r\n\r\nMZ (µT),MY (µT),MX (µT)\r\n", "{z},{y},{x}\r\n"),
        "semicolons, decimal commas": ("x;y;z\n", "{x};{y};{z}\n"),
        "MotionCal": ("", "Raw:0,0,8192,0,0,0,{x},{y},{z}\n"),
        "serial monitor": ("", "10:02:03.120 -> {x} {y} {z}\n"),
        "sensors by row": ("", "ACC,0.1,0.2,9.8\nMAG,{x},{y},{z}\n"),
    }
    expected = calibrate(samples).offset
    for name, (head, line) in forms.items():
        text = head + "".join(line.format(i=i, x=x, y=y, z=z) for i, (x, y, z) in enumerate(samples))
        (path := folder / "saved").write_bytes((text.replace(".", ",") if ";" in line else text).encode())
        yield name, f"{np.linalg.norm(calibrate(read_log(path)).offset - expected):g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(os.environ.get("SPHEROID_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    parser.add_argument(
        "--logs", type=Path, default=default / "magnetometer", help="real logs, with a manifest.json"
    )
    folder = parser.parse_args().logs
    logs = list(real_logs(folder)) if folder.is_dir() else []
    titles = (
        "Log",
        "Expected",
        "Result",
        "From published offset",
        "Robust spread: ours / least squares",
        "Ratio",
    )
    print_table(titles, (accuracy(*log) for log in logs))

    print("The offset's move, as a share of the radius, with 30% of a log spoilt: median / largest.\n")
    good = [
        (entry["file"], samples, found) for entry, samples, found in logs if found and entry["expect"] == "ok"
    ]
    rows = [
        robustness(name, found.spread, offset_changes(samples, found, 0)) for name, samples, found in good
    ]
    titles = "Log", "Spread", "Spikes", "Passing magnet", "The magnet's rows deleted"
    print_table(titles, [generated_robustness(), *rows])

    with tempfile.TemporaryDirectory() as scratch:
        print_table(("Saved with", "Change in the offset"), file_layouts(Path(scratch)))
        print_table(("Rows", "Log", "Result", "Offset error", "Reading", "In all"), speed(Path(scratch)))


if __name__ == "__main__":
    main()

"""Calibration of logs whose offset changes, and its speed on large flight logs, as Markdown tables."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import flight_logs
import numpy as np
from calibration import Row, attempt, print_table
from sensor_logs import CHANGES, FIELD, Sensor

from spheroid.core.calibration import calibrate_sensors
from spheroid.core.io.logs import read_logs
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration

TWO_SENSORS, CLEAN = "two sensors", "clean"


def generated(kind: str, seed: int, folder: Path) -> list[tuple[Calibration | None, Floats]]:
    """Return the calibration and the true offset of each sensor in a random log of this `kind`."""
    rng = np.random.default_rng([seed, 1])
    noise, count = rng.choice([0.003, 0.01, 0.02]), rng.choice([600, 3000, 6000])
    size, sensor = np.exp(rng.uniform(np.log(0.05), np.log(1.6))), Sensor(seed, noise)
    if kind != TWO_SENSORS:
        samples, _ = sensor.changing(kind.replace(CLEAN, "step"), size * (kind != CLEAN), count)
        return [(attempt(samples), sensor.offset)]
    shift = size * FIELD * np.eye(3)[seed % 3]
    rows = [np.insert(sensor.tumble(count) + i * shift, 0, i, axis=1) for i in range(2)]
    path = folder / "log.csv"
    np.savetxt(path, np.stack(rows, 1).reshape(-1, 4), "%.3f", ",", header="instance,x,y,z", comments="")
    return [
        (each.calibration, sensor.offset + i * shift)
        for i, each in enumerate(calibrate_sensors(read_logs(path)))
    ]


def honesty(kind: str, seeds: range, folder: Path) -> Row:
    """Return a table row of how logs of this `kind` end, and how many are `ok` but wrong."""
    counts: Counter[str] = Counter()
    misses = []
    for found, truth in (each for seed in seeds for each in generated(kind, seed, folder)):
        counts[found.status if found else "refused"] += 1
        counts["noticed"] += bool(found and found.stability != "steady")
        if found and found.status == "ok":
            misses.append(miss := np.linalg.norm(found.offset - truth))
            counts["wrong"] += bool(miss > max(0.02 * FIELD, 3 * np.linalg.norm(found.offset_error)))
    median = f"{np.median(misses) / FIELD:.2%}" if misses else ""
    return kind, *(counts[key] for key in ("ok", "partial", "refused", "noticed", "wrong")), median


def speed(folder: Path) -> Iterator[Row]:
    """Yield a table row of the times to read and calibrate two compasses in 100 MB of each format."""
    sensors = Sensor(0), Sensor(1)
    first, second = (10 * each.tumble(50_000) for each in sensors)
    compasses = {"": first, "2": second}
    parameters = {f"COMPASS_OFS{suffix}_{axis}": 0 for suffix in compasses for axis in "XYZ"}
    messages, topics = (
        flight_logs.dataflash_messages(compasses, parameters),
        {"/a": first / 1e7, "/b": second / 1e7},
    )
    writers = {
        "flight.ulg": lambda path: path.write_bytes(
            flight_logs.ulog({1: first / 1e3, 2: second / 1e3}, {}, 32)
        ),
        "flight.bin": lambda path: path.write_bytes(flight_logs.dataflash(messages, filler=23)),
        "flight.log": lambda path: path.write_bytes(flight_logs.dataflash(messages, as_text=True, filler=15)),
        "flight.tlog": lambda path: path.write_bytes(flight_logs.telemetry(compasses, parameters, 40)),
        "ros1.bag": lambda path: flight_logs.write_bag(path, topics, "bag", 1600),
        "ros2": lambda path: flight_logs.write_bag(path, topics, "MCAP", 1600),
    }
    for name, write in writers.items():
        write(path := folder / name)
        size = sum(each.stat().st_size for each in (path.iterdir() if path.is_dir() else [path]))
        start = time.perf_counter()
        logs = read_logs(path)
        read = time.perf_counter()
        statuses = [each.to_dict()["status"] for each in calibrate_sensors(logs)]
        times = (f"{end - start:.1f} s" for end in (read, time.perf_counter()))
        yield name, f"{size / 1e6:.0f} MB", ", ".join(statuses), *times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="logs of each kind; 0 for the times alone")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        titles = (
            "Log",
            "`ok`",
            "`partial`",
            "Refused",
            "Change reported",
            "`ok` but wrong",
            "Median error if `ok`",
        )
        print_table(
            titles, (honesty(kind, seeds, Path(scratch)) for kind in (CLEAN, TWO_SENSORS, *CHANGES) if seeds)
        )
        print_table(("File", "Size", "Results", "Reading", "In all"), speed(Path(scratch)))


if __name__ == "__main__":
    main()

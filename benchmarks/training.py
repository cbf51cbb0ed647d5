"""What `spheroid train` reaches with its defaults, as a Markdown table. Run it on a quiet machine.

Each data set has 150 generated panoramas of 512 x 256 to train on, and 100 fresh ones to score.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from rooms import generate_room

from spheroid.core import sphere
from spheroid.core.io.boxes import read_boxes, write_boxes
from spheroid.resources.lake_generator import generate_panorama

GENERATORS = {
    "lake": generate_panorama,
    "rooms-by-colour": partial(generate_room, "colour"),
    "rooms-by-shape": partial(generate_room, "shape"),
}
POLAR_LAT = 60


def write_data(name: str, folder: Path, seed: int, count: int) -> Path:
    """Generate `count` panoramas of the named data set in a new folder, and return their boxes file."""
    folder.mkdir()
    images = {}
    for number in range(count):
        path = folder / f"{number:03}.png"
        pixels, images[path] = GENERATORS[name](seed, number)
        Image.fromarray(pixels).save(path)
    write_boxes(folder / "boxes.json", images)
    return folder / "boxes.json"


def spheroid(*arguments: object) -> Any:
    """Run a Spheroid command with --json, and return what it prints."""
    command = [sys.executable, "-m", "spheroid.main", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measure(name: str, folder: Path, flags: list[str], device: str, fresh: int) -> str:
    """Train on the named data set, evaluate on `fresh` new panoramas, and return the table's row."""
    train, truth = write_data(name, folder / "train", 1, 150), write_data(name, folder / "fresh", 2, fresh)
    model, found = folder / "model", folder / "found.json"
    start = time.perf_counter()
    steps = spheroid("train", train, "--output", model, "--device", device, *flags)["steps"]
    cells = [name, f"{time.perf_counter() - start:.0f} s", str(steps)]

    for lowest in (), ("--min-score", 0):
        spheroid("detect", truth.parent, "--model", model, "--output", found, "--device", device, *lowest)
        scores = spheroid("evaluate", truth, found)
        cells += [f"{100 * scores[key]:.1f}" for key in (("ap50", "ap75", "ap") if lowest else ("ap50",))]

    # Mark the true boxes outside the polar caps as crowds, so that detections of them are ignored.
    true, predicted = read_boxes(truth), read_boxes(found)
    polar = [[replace(box, crowd=abs(box.lat) < POLAR_LAT) for box in boxes] for boxes in true.values()]
    cells.append(f"{100 * sphere.average_precision(polar, [predicted[path] for path in true]).ap50:.1f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--minutes", default="6")
    parser.add_argument("--steps", help="instead of the minutes")
    parser.add_argument("--fresh", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    flags = ["--steps", given.steps] if given.steps else ["--minutes", given.minutes]
    print(f"| Data | Run | Steps | AP50, default score | AP50 | AP75 | AP | AP50 beyond {POLAR_LAT}° |")
    print("|---" * 8 + "|")
    for name in given.data:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(name, Path(folder), flags, given.device, given.fresh), flush=True)


if __name__ == "__main__":
    main()

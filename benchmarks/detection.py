"""Accuracy, time and memory of the pretrained detector on the pasted panoramas, as Markdown.

Settings were chosen on the even-numbered panoramas, so the odd-numbered ones are the fair test. AP is that of
`spheroid evaluate` on the boxes of `spheroid detect --min-score 0.05`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measuring import peak_megabytes
from PIL import Image

from spheroid.core import sphere
from spheroid.core.detection import DetectOptions, Detector, detect
from spheroid.core.detection.api import load_pretrained
from spheroid.core.detection.backprojection import backproject_equirectangular
from spheroid.core.detection.detections import Pixels
from spheroid.core.detection.multiview import MultiViewDetector, PlanarNetwork
from spheroid.core.detection.options import DEFAULT_MODEL
from spheroid.core.detection.views import ViewSampler
from spheroid.core.device import describe_device, pick_device
from spheroid.core.io.boxes import read_boxes
from spheroid.core.io.images import read_panorama
from spheroid.core.records.boxes import Box

DATA = Path(os.environ.get("SPHEROID_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
QUALITIES = ("preview", "standard", "best")
SPLITS = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}
FLAT_WIDTH = 1333  # as DETR's own preprocessing would leave a panorama
ROLLS = (180, 90)  # The first brings the views onto each other, the second halfway between.
LARGE = (8192, 4096)

Method = Callable[[Pixels], Sequence[Box]]


def detect_equirectangular(network: PlanarNetwork, image: Pixels) -> list[Box]:
    """Return the baseline's boxes: one pass over the equirectangular image, back-projected, with no NMS."""
    [planar] = network(ViewSampler(image, network.device).equirectangular(FLAT_WIDTH)[None])
    found = backproject_equirectangular(planar, 360, network.labels)
    rows = zip(found.boxes.tolist(), found.classes.tolist(), found.scores.tolist(), strict=True)
    return [Box(*angles, label=found.labels[index], score=score) for angles, index, score in rows]


def detect_at_quality(detector: Detector, quality: str, image: Pixels) -> Sequence[Box]:
    """Return the boxes of `spheroid detect --min-score 0.05` at this quality."""
    return detect(image, detector, DetectOptions(quality, min_score=0.05))


def detect_shifted(method: Method, degrees: float, image: Pixels) -> list[Box]:
    """Return the boxes found after shifting the panorama in longitude, shifted back."""
    columns = round(image.shape[1] * degrees / 360)
    boxes = method(np.roll(image, columns, axis=1))
    return [replace(box, lon=box.lon - 360 * columns / image.shape[1]) for box in boxes]


def measure_accuracy(method: Method, truth: dict[Path, Sequence[Box]]) -> list[str]:
    """Return table cells: each split's AP50 and AP75, then the median and the longest detection time."""
    found, seconds = [], []
    for path in truth:
        image = read_panorama(path)
        start = time.perf_counter()
        found.append(method(image))
        seconds.append(time.perf_counter() - start)
    scores = [sphere.average_precision(list(truth.values())[part], found[part]) for part in SPLITS.values()]
    cells = [f"{100 * score.ap50:.1f} / {100 * score.ap75:.1f}" for score in scores]
    return [*cells, f"{statistics.median(seconds):.2f}", f"{max(seconds):.2f}"]


def measure_command(path: Path, *flags: str) -> list[str]:
    """Run `spheroid detect`, and return table cells: its seconds, and its peak resident memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "spheroid.main", "detect", str(path), *flags]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return [f"{time.perf_counter() - start:.1f}", f"{peak_megabytes(usage) / 1000:.2f}"]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--quality", nargs="+", choices=QUALITIES, default=QUALITIES)
    parser.add_argument("--skip", nargs="+", choices=("memory", "accuracy", "roll"), default=())
    given = parser.parse_args()
    truth: dict[Path, Sequence[Box]] = dict(sorted(read_boxes(DATA / "pasted" / "truth.json").items()))
    print(f"{describe_device(given.device)}, {torch.get_num_threads()} threads")

    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.jpg")
        Image.fromarray(read_panorama(next(iter(truth)))).resize(LARGE).save(large, quality=92)
        # Before the model is loaded here, since a child's peak starts at its parent's.
        flags = "--device", given.device, "--model", given.model, "--quality"
        commands = (
            {} if "memory" in given.skip else {q: measure_command(large, *flags, q) for q in given.quality}
        )
        image = read_panorama(large)

    network = load_pretrained(given.model, pick_device(given.device))
    methods: dict[str, Method] = {
        q: partial(detect_at_quality, MultiViewDetector(network), q) for q in given.quality
    }
    detect_equirectangular(network, image)  # The first pass prepares the library's kernels.
    for quality, cells in commands.items():
        start = time.perf_counter()
        methods[quality](image)
        cells.insert(0, f"{time.perf_counter() - start:.2f}")
    if commands:
        header = "An 8K image", "Seconds, model loaded", "Seconds, whole command", "Peak GB"
        print_table(header, ([quality, *cells] for quality, cells in commands.items()))

    if "standard" in methods and "roll" not in given.skip:
        methods |= {
            f"standard, rolled {roll}°": partial(detect_shifted, methods["standard"], roll) for roll in ROLLS
        }
    if "accuracy" not in given.skip:
        methods = {"The flat image": partial(detect_equirectangular, network)} | methods
        print_table(
            ["Method", *(f"AP50 / AP75, {part}" for part in SPLITS), "Median seconds", "Longest"],
            ([name, *measure_accuracy(method, truth)] for name, method in methods.items()),
        )


if __name__ == "__main__":
    main()

"""What training reaches from a few real panoramas, scored on meetings that it has not seen.

FOLDER is a clone of github.com/linto-ai/panoramic-dataset-for-gestures-detection. Each draw trains on frames
of two sittings, and is scored on a third. `voting` and `speaking` are both a raised arm.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from spheroid.core import sphere
from spheroid.core.detection import DetectOptions, detect, gldl, load_detector
from spheroid.core.io.images import read_panorama
from spheroid.core.records.boxes import Box

SITTINGS = ("seg", "img", "frame")
CLASSES = {"voting": "arm", "speaking": "arm", "person": "person"}
WIDTH, HEIGHT = 1280, 640


def read_sitting(folder: Path, sitting: str) -> dict[Path, list[Box]]:
    """Return the boxes of the sitting's frames that show a raised arm."""
    images = {}
    for path in sorted(folder.glob(f"Annotations/{sitting}[0-9]*.xml")):
        boxes = []
        for each in ElementTree.parse(path).iter("object"):
            corners = (each.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax"))
            left, top, right, bottom = map(float, corners)
            lon, lat = 180 * (left + right) / WIDTH - 180, 90 - 90 * (top + bottom) / HEIGHT
            fov_x = 360 * (right - left) / WIDTH * float(np.cos(np.radians(lat)))
            if label := CLASSES.get(each.findtext("name", "")):
                boxes.append(Box(lon, lat, fov_x, 180 * (bottom - top) / HEIGHT, label=label))
        if any(box.label == "arm" for box in boxes):
            images[folder / "JPEGImages" / f"{path.stem}.jpg"] = boxes
    return images


def sample(folder: Path, sitting: str, count: int, seed: int) -> dict[Path, list[Box]]:
    """Return `count` random frames of the sitting."""
    images = list(read_sitting(folder, sitting).items())
    return dict(images[index] for index in np.random.default_rng(seed).permutation(len(images))[:count])


def measure(folder: Path, count: int, scored: int, draw: int, options: gldl.TrainOptions) -> list[float]:
    """Train on `count` frames, score on `scored` frames of another sitting, and return the table's row."""
    unseen, first, second = (SITTINGS[(draw + offset) % 3] for offset in range(3))
    images = sample(folder, first, count - count // 2, draw) | sample(folder, second, count // 2, draw)
    truth = sample(folder, unseen, scored, draw)
    with tempfile.TemporaryDirectory() as model:
        start = time.process_time()
        summary = gldl.train(images, Path(model), options)
        training = time.process_time() - start
        detector = load_detector(model, options.device)
        threshold = json.loads(Path(model, "detector.json").read_bytes())["sure_score"]
    start = time.perf_counter()
    found = [detect(read_panorama(path), detector, DetectOptions(min_score=0)) for path in truth]
    seconds = (time.perf_counter() - start) / len(truth)
    classes = sphere.average_precision(list(truth.values()), found).per_class
    sure = [[box for box in boxes if box.score >= threshold] for boxes in found]
    by_default = sphere.average_precision(list(truth.values()), sure).per_class["arm"].ap50
    scores = classes["arm"].ap50, by_default, classes["person"].ap50, summary.ap50, threshold
    return [*(100 * score for score in scores), summary.steps, summary.seconds, training, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--scored", type=int, default=20)
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--steps", type=int)
    for name in "backbone", "assignment", "loss", "device":
        parser.add_argument(f"--{name}", default=getattr(gldl.TrainOptions(), name))
    given = vars(parser.parse_args())
    folder, count, scored, draws = map(given.pop, ("folder", "images", "scored", "draws"))
    print("| Draw | Arms | By default | People | Reported | Score | Steps | Run, s | CPU, s | Detect, s |")
    print("|---" * 10 + "|")
    rows = []
    for draw in draws:
        rows.append(measure(folder, count, scored, draw, gldl.TrainOptions(seed=draw, **given)))
        print(f"| {draw} |", " | ".join(f"{value:.1f}" for value in rows[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{each.mean():.1f} ± {each.std():.1f}" for each in np.array(rows).T), "|")


if __name__ == "__main__":
    main()

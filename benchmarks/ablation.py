"""The GLDL paper's ablation, and a row with the exact IoU loss, on generated panoramas, as Markdown tables.

Every run has the tiny network, the same steps, and the same 150 panoramas to train on. Each is scored on 100
fresh ones, both from one pass over the flat image, as in the paper, and from the default seven views.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import torch
from training import GENERATORS, write_data

from spheroid.core import sphere
from spheroid.core.detection import DetectOptions, detect, gldl, load_detector
from spheroid.core.detection.gldl.anchors import ASSIGNMENTS, anchor_levels
from spheroid.core.io.boxes import read_boxes
from spheroid.core.io.images import read_panorama

ROWS = (
    ("fixed-iou", "smooth-l1"),
    ("fixed-iou", "gldl"),
    ("iou-atss", "gldl"),
    ("gldl-atss", "gldl"),
    ("gldl-atss", "iou"),
)
SIZES = (8, 12, 18, 27, 40, 60)


def train_and_evaluate(
    train: Path, fresh: Path, shared: gldl.TrainOptions, job: tuple[tuple[str, str], int]
) -> list[float]:
    """Train one model, and return its AP50, AP75 and AP from one pass, then from seven views."""
    (assignment, loss), seed = job
    options = replace(shared, assignment=assignment, loss=loss, seed=seed)
    with tempfile.TemporaryDirectory() as model:
        gldl.train(read_boxes(train), Path(model), options)
        detector = load_detector(model, "cpu")
    truth, scores = read_boxes(fresh), []
    for quality in "preview", "standard":
        found = [detect(read_panorama(path), detector, DetectOptions(quality, min_score=0)) for path in truth]
        result = sphere.average_precision(list(truth.values()), found)
        scores += [100 * result.ap50, 100 * result.ap75, 100 * result.ap]
    print(assignment, loss, seed, np.round(scores, 1), file=sys.stderr, flush=True)
    return scores


def print_positives(boxes: Path, width: int) -> None:
    """Print how many positive anchors each assignment rule gives an object, by the object's size."""
    levels = anchor_levels(width)
    images = [torch.tensor([box.angles for box in listed]) for listed in read_boxes(boxes).values()]
    sizes = torch.cat(images)[:, 2:4].prod(-1).sqrt()
    groups = [(low <= sizes) & (sizes < high) for low, high in pairwise(SIZES)]
    print("\nPositive anchors for an object, and the share that the rule leaves out, by √(fov_x fov_y):\n")
    print("| Assignment |", " | ".join(f"{low} to {high}°" for low, high in pairwise(SIZES)), "|")
    print("|---" * len(SIZES) + "|")
    print("| Objects |", " | ".join(str(int(group.sum())) for group in groups), "|")
    for name, assign in reversed(ASSIGNMENTS.items()):
        counts = torch.cat(
            [(assign(levels, each) == torch.arange(len(each))[:, None]).sum(1) for each in images]
        )
        cells = (
            f"{counts[each].float().mean():.1f} ({(counts[each] == 0).float().mean():.0%})" for each in groups
        )
        print(f"| {name} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=GENERATORS, default="lake")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--width", type=int, default=512, help="256 takes a third of the time on a CPU")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fresh", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    shared = gldl.TrainOptions(
        steps=given.steps, backbone="tiny", width=given.width, batch=4, device=given.device
    )
    threads = max(1, torch.get_num_threads() // given.jobs)
    pool = ProcessPoolExecutor(
        given.jobs, multiprocessing.get_context("spawn"), torch.set_num_threads, (threads,)
    )
    with tempfile.TemporaryDirectory() as folder, pool:
        train = write_data(given.data, Path(folder, "train"), 1, 150)
        fresh = write_data(given.data, Path(folder, "fresh"), 2, given.fresh)
        jobs = pool.map(partial(train_and_evaluate, train, fresh, shared), product(ROWS, range(given.seeds)))
        scores = np.array(list(jobs)).reshape(len(ROWS), given.seeds, -1)
        print(f"{given.data}, {given.steps} steps at {given.width}: mean ± s.d., {given.seeds} seeds\n")
        print("| Assignment | Loss | One pass: AP50 | AP75 | AP | Seven views: AP50 | AP75 | AP |")
        print("|---" * 8 + "|")
        for names, runs in zip(ROWS, scores, strict=True):
            cells = (f"{each.mean():.1f} ± {each.std(ddof=len(each) > 1):.1f}" for each in runs.T)
            print("|", " | ".join([*names, *cells]), "|")
        print_positives(train, given.width)


if __name__ == "__main__":
    main()

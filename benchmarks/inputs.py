"""Generated boxes, for the benchmarks that need many."""

import numpy as np
import torch
from torch import Tensor

from spheroid.core.records.boxes import Box

generator = np.random.default_rng(0)


def reseed(seed: int) -> None:
    generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def scattered(count: int, fov: tuple[float, float] = (5, 90)) -> Tensor:
    """Boxes spread evenly over the sphere, at any roll."""
    boxes = generator.uniform([-180, -1, fov[0], fov[0], -90], [180, 1, fov[1], fov[1], 90], (count, 5))
    boxes[:, 1] = np.degrees(np.arcsin(boxes[:, 1]))
    return torch.from_numpy(boxes)


def jittered(boxes: Tensor, amount: float = 0.15) -> Tensor:
    """What a detector might predict for each box."""
    noise = amount * torch.from_numpy(generator.normal(size=boxes.shape))
    moved = boxes + noise * torch.cat([boxes[:, [2, 3, 2, 3]], torch.full_like(boxes[:, :1], 45)], dim=1)
    moved[:, 1].clamp_(-90, 90)
    moved[:, 2:4].clamp_(1, 179)
    return moved


def truth_and_predictions(images: int) -> tuple[list[list[Box]], list[list[Box]]]:
    """For each image, 25 true boxes of 37 classes, and 100 detections."""
    truth, predicted = [], []
    for _ in range(images):
        boxes, classes = scattered(25), generator.integers(37, size=25)
        truth.append(_records(boxes, classes, [None] * 25))
        found = jittered(boxes.repeat(4, 1), 0.1)
        predicted.append(_records(found, np.tile(classes, 4), generator.random(100).tolist()))
    return truth, predicted


def _records(boxes: Tensor, classes: np.ndarray, scores: list[float | None]) -> list[Box]:
    rows = zip(boxes.tolist(), classes.tolist(), scores, strict=True)
    return [Box(*angles, f"class {number}", score) for angles, number, score in rows]

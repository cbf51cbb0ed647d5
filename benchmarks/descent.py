"""Moves boxes onto targets by gradient descent under each loss, and prints the mean IoU as Markdown.

Every loss gets the same starts, the same five numbers in degrees to move, and Adam with a cosine schedule.
In each case it is shown at whichever of the learning rates suits it best. There is no network here, so this
shows where a loss leads, and not how well it trains a detector.
"""

import itertools
from functools import partial

import numpy as np
import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.sphere.descent import Loss, descend, smooth_l1_loss

STARTS = ("overlapping", "apart")
SIZES = (5, 30, 90, 140)
LATITUDES = (0, 45, 85)
PAIRS = 100
RATES = (0.3, 1.0, 3.0, 10.0, 30.0)  # degrees a step, at first
BUDGETS = (20, 200)  # steps

LOSSES: dict[str, Loss] = {
    "Smooth L1": smooth_l1_loss,
    "GLDL": sphere.gldl_loss,
    "GLDL, 3-D": partial(sphere.gldl_loss, radial_variance=1.0),
    "IoU": sphere.iou_loss,
    "GLDL + IoU": lambda *pair: sphere.gldl_loss(*pair) + sphere.iou_loss(*pair),
}


def make_pairs(start: str, size: float, latitude: float, generator: np.random.Generator) -> Tensor:
    """Return `(2, PAIRS, 5)`: upright squares like anchors, and targets whose longer side is `size`."""

    def uniform(low: float, high: float) -> Tensor:
        return torch.from_numpy(generator.uniform(low, high, PAIRS))

    one = torch.ones(PAIRS, dtype=torch.float64)
    targets = torch.stack(
        [uniform(-180, 180), latitude * one, size * one, size * uniform(0.4, 0.9), uniform(-90, 90)], dim=-1
    )
    side = size * uniform(0.6, 1)
    # A square's corners lie farther out than those of either box.
    corner = np.arctan(2**0.5 * np.tan(np.radians(size) / 2))
    arc = np.radians(size) * uniform(0.1, 0.4) if start == "overlapping" else 2 * corner * uniform(1.01, 1.15)
    heading = uniform(0, 2 * np.pi)
    local = torch.stack([arc.sin() * heading.cos(), arc.sin() * heading.sin(), arc.cos()], dim=-1)
    lon, lat = sphere.lon_lat((local[:, None] @ sphere.frame(targets))[:, 0])
    return torch.stack([torch.stack([lon, lat, side, side, 0 * one], dim=-1), targets])


def best_iou(loss: Loss, starts: Tensor, targets: Tensor, steps: int) -> Tensor:
    """Return the mean final IoU of each case, at its best learning rate."""
    ends = descend(loss, starts, targets, RATES, steps)[-1]
    return sphere.iou(ends, targets).reshape(len(RATES), -1, PAIRS).mean(-1).amax(0)


def main() -> None:
    torch.set_num_threads(1)
    generator = np.random.default_rng(0)
    cases = list(itertools.product(STARTS, SIZES, LATITUDES))
    starts, targets = torch.cat([make_pairs(*case, generator) for case in cases], dim=1)
    before = sphere.iou(starts, targets).reshape(-1, PAIRS).mean(-1)
    after = [[best_iou(loss, starts, targets, steps) for steps in BUDGETS] for loss in LOSSES.values()]
    print(f"Mean IoU of {PAIRS} pairs after {' / '.join(map(str, BUDGETS))} steps\n")
    print(f"| Start | Size | Latitude | At first | {' | '.join(LOSSES)} |\n|---|{'--:|' * (3 + len(LOSSES))}")
    for row, (start, size, latitude) in enumerate(cases):
        cells = (" / ".join(f"{means[row]:.2f}" for means in budgets) for budgets in after)
        print(f"| {start} | {size}° | {latitude}° | {before[row]:.2f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

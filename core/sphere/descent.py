"""Moving boxes onto targets by gradient descent on their five numbers, to see where a loss leads."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.progress import Progress, silent
from spheroid.core.sphere.boxes import canonical

Loss = Callable[[Tensor, Tensor], Tensor]

_FOV_LIMITS = (0.5, 179.0)
"""The degrees to which a field of view is clamped after each step. A tiny target lowers the first."""


def smooth_l1_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the smooth L1 loss, summed over the five numbers in degrees, for boxes that broadcast.

    Longitude is taken the short way round, and the target is written with its roll in [-45, 45).
    """
    error = predicted - canonical(target)
    error = torch.cat([(error[..., :1] + 180) % 360 - 180, error[..., 1:]], dim=-1)
    return F.smooth_l1_loss(error, torch.zeros_like(error), reduction="none").sum(-1)


@torch.enable_grad()
def descend(
    loss: Loss,
    starts: Tensor,
    targets: Tensor,
    rates: Sequence[float],
    steps: int,
    progress: Progress = silent,
) -> Tensor:
    """Return the paths `(steps + 1, len(rates), ..., 5)` of `starts` under Adam with a cosine schedule.

    A rate is the first step's length in degrees. Adam treats each number alone, so boxes do not affect each
    other. On its way over a pole, a box's latitude passes 90.
    """
    boxes = [starts.detach().clone().requires_grad_() for _ in rates]
    optimiser = torch.optim.Adam(
        [{"params": part, "lr": rate} for part, rate in zip(boxes, rates, strict=True)]
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    narrowest = (targets[..., 2:4].amin(-1, keepdim=True) / 2).clamp_max(_FOV_LIMITS[0])
    path = [torch.stack(boxes).detach()]
    for step in range(steps):
        progress(step / steps, "Descending")
        optimiser.zero_grad()
        loss(torch.stack(boxes), targets).sum().backward()
        optimiser.step()
        schedule.step()
        for part in boxes:
            part.data[..., 2:4].clamp_min_(narrowest).clamp_max_(_FOV_LIMITS[1])
        path.append(torch.stack(boxes).detach())
    return torch.stack(path)

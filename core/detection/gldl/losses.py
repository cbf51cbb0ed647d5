"""What training minimises: a focal loss on the scores, and a choice of losses on the boxes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.batches import Batch
from spheroid.core.detection.gldl.offsets import decode, encode

# They give the three losses slopes of about the same size near a match.
_WEIGHTS = {"gldl": 6.0, "iou": 2.0, "smooth-l1": 1.0}
_SMOOTH_BELOW = 1 / 9  # as in RetinaNet
_PERFECT_GLDL = 0.5
_QUALITY_FLOOR = 0.0


def detection_loss(logits: Tensor, offsets: Tensor, batch: Batch, box_loss: str) -> Tensor:
    """The mean for a positive anchor, from `(B, A, classes)` logits and `(B, A, 5)` offsets."""
    offsets = offsets.flatten(0, 1)[batch.positives]
    boxes = decode(offsets, batch.sizes)
    match box_loss:
        case "gldl":
            misfit = sphere.gldl_loss(boxes, batch.targets) - _PERFECT_GLDL
        case "iou":
            misfit = sphere.iou_loss(boxes, batch.targets)
        case _:
            wanted = encode(batch.targets, batch.sizes)
            misfit = F.smooth_l1_loss(offsets, wanted, beta=_SMOOTH_BELOW, reduction="none")
    quality = _QUALITY_FLOOR + (1 - _QUALITY_FLOOR) * sphere.iou(boxes.detach(), batch.targets)
    total = _score_loss(logits, batch, quality) + _WEIGHTS[box_loss] * misfit.sum()
    return total / max(len(batch.positives), len(logits))


def _score_loss(logits: Tensor, batch: Batch, quality: Tensor) -> Tensor:
    """Quality focal loss (Li et al., NeurIPS 2020): a positive learns its IoU, so good boxes rank first."""
    logits = logits.flatten(0, 1)
    wanted = torch.zeros_like(logits).index_put_((batch.positives, batch.classes), quality)
    losses = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (losses * (logits.sigmoid() - wanted).square() * batch.counted.view(-1, 1)).sum()

"""What training minimises: a focal loss on the scores, and a choice of losses on the boxes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.batches import Batch
from spheroid.core.detection.gldl.offsets import decode, encode

# They give the three losses slopes of about the same size near a match.
_WEIGHTS = {"gldl": 15.0, "iou": 5.0, "smooth-l1": 2.5}
_SMOOTH_BELOW = 1 / 9  # as in RetinaNet
_PERFECT_GLDL = 0.5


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
    logits = logits.flatten(0, 1)
    scoring = _score_loss(logits, batch, sphere.iou(boxes.detach(), batch.targets))
    # The focal loss alone is slow to tell apart classes that differ only in outline.
    naming = F.cross_entropy(logits[batch.positives], batch.classes, reduction="sum")
    total = scoring + naming + _WEIGHTS[box_loss] * misfit.sum()
    return total / max(len(batch.positives), len(batch.panoramas))


def _score_loss(logits: Tensor, batch: Batch, quality: Tensor) -> Tensor:
    """Quality focal loss (Li et al., NeurIPS 2020): a positive learns its IoU, so good boxes rank first."""
    wanted = torch.zeros_like(logits).index_put_((batch.positives, batch.classes), quality)
    losses = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (losses * (logits.sigmoid() - wanted).square() * batch.counted.view(-1, 1)).sum()

"""The training loss: a quality focal loss on the scores, and a choice of regression losses on the boxes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.batches import TrainingBatch
from spheroid.core.detection.gldl.box_coder import decode, encode

# These give the three losses gradients of about the same size near a match.
_REGRESSION_WEIGHTS = {"gldl": 15.0, "iou": 5.0, "smooth-l1": 2.5}
_SMOOTH_L1_BETA = 1 / 9  # as in RetinaNet
_MIN_GLDL_LOSS = 0.5  # its value for equal boxes


def detection_loss(logits: Tensor, offsets: Tensor, batch: TrainingBatch, box_loss: str) -> Tensor:
    """Return the total loss per positive anchor, from logits `(B, A, classes)` and offsets `(B, A, 5)`."""
    offsets = offsets.flatten(0, 1)[batch.positives]
    boxes = decode(offsets, batch.anchor_fovs)
    match box_loss:
        case "gldl":
            regression = sphere.gldl_loss(boxes, batch.targets) - _MIN_GLDL_LOSS
        case "iou":
            regression = sphere.iou_loss(boxes, batch.targets)
        case _:
            target_offsets = encode(batch.targets, batch.anchor_fovs)
            regression = F.smooth_l1_loss(offsets, target_offsets, beta=_SMOOTH_L1_BETA, reduction="none")
    logits = logits.flatten(0, 1)
    focal = _quality_focal_loss(logits, batch, sphere.iou(boxes.detach(), batch.targets))
    # The focal loss alone is slow to separate classes that differ only in outline.
    cross_entropy = F.cross_entropy(logits[batch.positives], batch.classes, reduction="sum")
    total = focal + cross_entropy + _REGRESSION_WEIGHTS[box_loss] * regression.sum()
    return total / max(len(batch.positives), len(batch.inputs))


def _quality_focal_loss(logits: Tensor, batch: TrainingBatch, ious: Tensor) -> Tensor:
    """Return the summed quality focal loss (Li et al., NeurIPS 2020).

    A positive anchor's target score is its box's IoU, so that accurate boxes rank first.
    """
    targets = torch.zeros_like(logits).index_put_((batch.positives, batch.classes), ious)
    losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (losses * (logits.sigmoid() - targets).square() * batch.valid.view(-1, 1)).sum()

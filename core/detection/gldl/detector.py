"""Running a trained network: it sees the panorama turned several ways, and the views vote."""

from pathlib import Path

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings, Pixels
from spheroid.core.detection.gldl import offsets
from spheroid.core.detection.gldl.anchors import anchor_levels
from spheroid.core.detection.gldl.data import resized
from spheroid.core.detection.gldl.network import Network
from spheroid.core.detection.gldl.settings import Settings
from spheroid.core.detection.gldl.storage import read_model
from spheroid.core.detection.gldl.turning import to_pole, turned
from spheroid.core.progress import Progress, silent

_LOWEST_SCORE = 0.05
_MOST_IN_A_VIEW = 400
_MOST_FOUND = 200
_SAME_OBJECT = 0.5
_SQUARE = 0.15  # the logarithm of the ratio of the sides

# The place that each view has at its north pole, and a roll. The first view is the panorama as it is.
_UPRIGHT_TURNS = [(-90 - turn, 90, 0) for turn in (0, 183, 91, 274)]
# With a cube's three axes and four diagonals through the poles, every direction lies near the equator of
# several views. The later ones are upside down.
_FREE_TURNS = [(-90, 90, 0), (180, 0, 90), (90, 0, 90), *((135 - 90 * n, 35, 70 - 77 * n) for n in range(4))]
_FREE_TURNS += [(lon + 180, -lat, roll + 33) for lon, lat, roll in _FREE_TURNS]


class TrainedDetector:
    def __init__(self, network: Network, settings: Settings, device: torch.device) -> None:
        self.settings, self.labels = settings, settings.labels
        self._network, self._device = network, device
        self._anchors = torch.cat(anchor_levels(settings.width)).double()
        self._any_way_up = settings.tilt >= 90

    @torch.no_grad()
    def find(self, image: Pixels, quality: str, progress: Progress = silent) -> Findings:
        turns = _FREE_TURNS if self._any_way_up else _UPRIGHT_TURNS
        count = {"preview": 1, "standard": len(turns) // 2}.get(quality)
        rotations = to_pole(turns[:count])
        panorama = torch.from_numpy(resized(image, self.settings.width)).to(self._device)
        seen = []
        for number, rotation in enumerate(rotations):
            progress(number / len(rotations), f"View {number + 1} of {len(rotations)}")
            boxes, scores, classes = self._look(panorama, rotation)
            seen.append((boxes, scores, classes, torch.full_like(classes, number)))
        boxes, scores, classes, views = map(torch.cat, zip(*seen, strict=True))
        boxes, scores, classes = self._vote(boxes, scores, classes, views, rotations)
        boxes = sphere.canonical(boxes)
        if not self.settings.rolled:
            boxes[:, 4] = 0
        elif not self._any_way_up:
            # The network cannot tell a square's roll, and most of this model's objects stand upright.
            boxes[(boxes[:, 2] / boxes[:, 3]).log().abs() < _SQUARE, 4] = 0
        progress(1, "Merging the views")
        cut = torch.zeros_like(classes, dtype=torch.bool)
        return Findings(boxes, scores, classes, cut, self.labels, sure_score=self.settings.sure_score)

    def _look(self, panorama: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, shifts = self._network(turned(panorama, rotation.float().to(self._device))[None])
        scores, places = (each.cpu() for each in logits.flatten().topk(min(_MOST_IN_A_VIEW, logits.numel())))
        scores = scores.double().sigmoid()
        scores, places = scores[scores >= _LOWEST_SCORE], places[scores >= _LOWEST_SCORE]
        cells, classes = places // len(self.labels), places % len(self.labels)
        anchors = self._anchors[cells]
        local = offsets.decode(shifts[0].cpu()[cells].double(), anchors[:, 2])
        return sphere.rotate(offsets.placed_at(anchors, local), rotation.T), scores, classes

    def _vote(
        self, boxes: Tensor, scores: Tensor, classes: Tensor, views: Tensor, rotations: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """An object's score is the mean of the views' best, and its box the mean of all that were given."""
        # A view has the less say, the nearer to its poles a box lies.
        height = sphere.directions(boxes[:, 0], boxes[:, 1]) @ rotations[:, 2].T
        say = 1.01 - height.square()
        say /= say.sum(1, keepdim=True)
        votes = scores * say.gather(1, views[:, None])[:, 0]
        leaders = sphere.nms(boxes, votes, _SAME_OBJECT, classes)[:_MOST_FOUND]
        if not len(leaders):
            return boxes, scores, classes
        overlap = sphere.pairwise_iou(boxes, boxes[leaders]) * (classes[:, None] == classes[leaders])
        # Each follows the best leader that it overlaps, as in the suppression.
        follows, group = (overlap > _SAME_OBJECT).max(1)
        boxes, scores, views, votes, group = (each[follows] for each in (boxes, scores, views, votes, group))
        best = torch.zeros_like(say[leaders])
        best.view(-1).scatter_reduce_(0, group * len(rotations) + views, scores, "amax")
        return (
            _mean_boxes(boxes, votes * scores, group, len(leaders)),
            (best * say[leaders]).sum(1),
            classes[leaders],
        )


def load_trained(folder: Path, device: torch.device) -> TrainedDetector:
    network, settings = read_model(Path(folder))
    return TrainedDetector(network.to(device, memory_format=torch.channels_last).eval(), settings, device)  # type: ignore[call-overload]


def _mean_boxes(boxes: Tensor, weights: Tensor, group: Tensor, count: int) -> Tensor:
    """Taken over offsets from one box of each group, which unlike angles have no wrap and no pole."""
    rows = torch.arange(len(boxes), device=boxes.device)
    anchors = boxes[rows.new_zeros(count).scatter_reduce(0, group, rows, "amax")]
    sizes = anchors[:, 2]
    shifts = offsets.encode(offsets.seen_from(anchors[group], boxes), sizes[group])
    total = torch.zeros_like(anchors).index_add(0, group, weights[:, None] * shifts)
    mean = total / torch.zeros_like(sizes).index_add(0, group, weights)[:, None]
    return offsets.placed_at(anchors, offsets.decode(mean, sizes))

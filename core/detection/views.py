"""Making a detector for flat pictures see a whole sphere."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings, Pixels
from spheroid.core.detection.lifting import Rectangles, lift_from_flat, lift_from_view
from spheroid.core.detection.second_looks import MOST_LOOKS, Look, aim_second_looks
from spheroid.core.errors import InputError
from spheroid.core.progress import Progress

_VIEW_PIXELS = 640
_VIEW_FOV = 100.0
_VIEW_CENTRES = (
    *((lon, 0) for lon in range(-180, 180, 60)),
    *((lon, lat) for lat in (-50, 50) for lon in range(-180, 180, 90)),
)
_VIEWS_AT_ONCE_ON_GPU = 7
_FLAT_WIDTH = 1280
_FLAT_MARGIN = 160  # repeated from across the seam, on each side


class Network(Protocol):
    """An object detector for flat pictures."""

    labels: tuple[str, ...]
    device: torch.device

    def __call__(self, pictures: Tensor) -> list[Rectangles]:
        """What each of the `(B, H, W, 3)` pictures of bytes shows."""


class ViewDetector:
    """Runs a network on overlapping tangent views, then again on the objects that their borders cut."""

    def __init__(self, network: Network, batch_size: int | None = None) -> None:
        self._network = network
        self.labels = network.labels
        self._batch_size = batch_size or (1 if network.device.type == "cpu" else _VIEWS_AT_ONCE_ON_GPU)

    def find(self, image: Pixels, quality: str, progress: Progress) -> Findings:
        panorama = _Scales(image, self._network.device)
        if quality == "preview":
            progress(0, "Looking at the flat image")
            found = self._look_at_flat(panorama)
        else:
            found = self._look_all_round(panorama, progress)
        progress(1, "Merging boxes")
        return replace(found, sure_score=0.9)

    def _look_all_round(self, panorama: "_Scales", progress: Progress) -> Findings:
        layout = [(*centre, _VIEW_FOV, _VIEW_FOV, 0) for centre in _VIEW_CENTRES]
        views = torch.tensor(layout, dtype=torch.float64, device="cpu")
        taken: list[Look] = []

        def report(done: int) -> None:
            number = done + 1 - len(layout)
            doing = f"Second look {number}" if number > 0 else f"View {done + 1} of {len(layout)}"
            progress(done / (len(layout) + MOST_LOOKS), doing)

        first, *others = self._look(panorama, views, report)
        found = sum(others, first)
        while looks := aim_second_looks(found, taken):
            views = torch.stack([look.view for look in looks])
            sights = self._look(panorama, views, report, earlier=len(layout) + len(taken))
            for look, seen in zip(looks, sights, strict=True):
                found += seen if look.only_class is None else seen[seen.classes == look.only_class]
            taken += looks
        return found

    def _look_at_flat(self, panorama: "_Scales") -> Findings:
        flat = panorama.at_width(_FLAT_WIDTH)
        wrapped = torch.cat([flat[:, -_FLAT_MARGIN:], flat, flat[:, :_FLAT_MARGIN]], dim=1)
        [found] = self._network(wrapped[None])
        return lift_from_flat(found, 360 * wrapped.shape[1] / _FLAT_WIDTH, self._network.labels)

    def _look(
        self, panorama: "_Scales", views: Tensor, report: Callable[[int], None], earlier: int = 0
    ) -> list[Findings]:
        found: list[Findings] = []
        while len(found) < len(views):
            report(earlier + len(found))
            batch = views[len(found) : len(found) + self._batch_size]
            try:
                seen = self._network(torch.stack([panorama.through(view) for view in batch]))
            except torch.OutOfMemoryError as error:
                if self._batch_size == 1:
                    raise InputError(
                        "The GPU has too little free memory for this model. Use the CPU."
                    ) from error
                self._batch_size //= 2
            else:
                found += [
                    lift_from_view(*pair, self._network.labels) for pair in zip(seen, batch, strict=True)
                ]
        return found


class _Scales:
    """A panorama at the sizes that its views need, so that sampling a large one does not alias."""

    def __init__(self, image: Pixels, device: torch.device) -> None:
        self._image = Image.fromarray(image)
        self._device = device
        self._sizes: dict[int, Tensor] = {}

    def at_width(self, width: int) -> Tensor:
        if width not in self._sizes:
            scaled = self._image.resize((width, max(1, width // 2)), Image.Resampling.BICUBIC, reducing_gap=2)
            self._sizes[width] = torch.from_numpy(np.array(scaled)).to(self._device)
        return self._sizes[width]

    def through(self, view: Tensor) -> Tensor:
        # Pixels are coarsest at a view's centre. Powers of two let views share a size.
        matching = math.pi * _VIEW_PIXELS / math.tan(math.radians(view[2]) / 2)
        source = self.at_width(min(2 ** round(math.log2(matching)), self._image.width))
        picture = sphere.tangent_views(source, view.float().to(self._device), _VIEW_PIXELS, _VIEW_PIXELS)
        return picture.round().byte()

"""Making a detector for flat pictures see a whole sphere."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Protocol

import torch
from torch import Tensor

from spheroid.core.detection.consensus import agreed
from spheroid.core.detection.findings import Findings, Pixels
from spheroid.core.detection.lens import View
from spheroid.core.detection.lifting import Rectangles, Sightings, lift_from_flat, lift_from_views
from spheroid.core.detection.pictures import Pictures
from spheroid.core.detection.pieces import with_pieces_joined, without_parts
from spheroid.core.detection.plans import PLANS, Plan
from spheroid.core.detection.second_looks import aim_at_cut_objects, aim_at_doubtful_objects
from spheroid.core.errors import InputError
from spheroid.core.progress import Progress

TOO_LITTLE_MEMORY = "The GPU has too little free memory for this model. Use the CPU."

_VIEWS_AT_ONCE_ON_GPU = 16
_FLAT_WIDTH = 1280
_FLAT_MARGIN = 160  # repeated from across the seam, on each side
_BLANK = 8  # the most by which a colour varies in a picture that shows nothing


class Network(Protocol):
    """An object detector for flat pictures."""

    labels: tuple[str, ...]
    sure_score: float
    device: torch.device

    def __call__(self, pictures: Tensor) -> list[Rectangles]:
        """What each of the `(B, H, W, 3)` pictures of bytes shows."""


class ViewDetector:
    """Runs a network on overlapping tangent views, then again on cut and doubtful objects."""

    def __init__(self, network: Network, batch_size: int | None = None) -> None:
        self._network = network
        self.labels = network.labels
        self.batch_size = batch_size or (1 if network.device.type == "cpu" else _VIEWS_AT_ONCE_ON_GPU)

    def find(self, image: Pixels, quality: str, progress: Progress) -> Findings:
        pictures = Pictures(image, self._network.device)
        try:
            if quality == "preview":
                progress(0, "Looking at the flat image")
                found = self._look_at_flat(pictures)
            else:
                found = self._look_all_round(pictures, PLANS[quality], progress)
        except torch.OutOfMemoryError as error:
            raise InputError(TOO_LITTLE_MEMORY) from error
        progress(1, "Merging boxes")
        return replace(without_parts(found), sure_score=self._network.sure_score)

    def _look_at_flat(self, pictures: Pictures) -> Findings:
        flat = pictures.flat(_FLAT_WIDTH)
        wrapped = torch.cat([flat[:, -_FLAT_MARGIN:], flat, flat[:, :_FLAT_MARGIN]], dim=1)
        [found] = self._run(wrapped[None])
        return lift_from_flat(found, 360 * wrapped.shape[1] / _FLAT_WIDTH, self.labels)

    def _look_all_round(self, pictures: Pictures, plan: Plan, progress: Progress) -> Findings:
        tick = _ticker(plan, progress)
        seen = self._look(pictures, plan.views, tick)
        taken: list[View] = []
        # Half of what is left each time, so that an object that is cut again can have a wider look.
        while looks := aim_at_cut_objects(
            seen, taken, (plan.for_cut_objects - len(taken) + 1) // 2, plan.look_pixels
        ):
            seen = seen.extended(self._look(pictures, looks, tick))
            taken += looks
        if looks := aim_at_doubtful_objects(
            seen, plan.second_looks - len(taken), plan.look_pixels, pictures.width
        ):
            seen = seen.extended(self._look(pictures, looks, tick))
        return with_pieces_joined(agreed(seen), seen.sources)

    def _look(self, pictures: Pictures, views: Sequence[View], tick: Callable[[int], None]) -> Sightings:
        seen = [
            found if view.only_class is None else found.rows(found.classes == view.only_class)
            for view, found in zip(views, self._in_batches(pictures, views, tick), strict=True)
        ]
        return lift_from_views(seen, views, self.labels)

    def _in_batches(
        self, pictures: Pictures, views: Sequence[View], tick: Callable[[int], None]
    ) -> Iterator[Rectangles]:
        for _, of_one_size in groupby(views, key=lambda view: (view.width, view.height)):
            waiting = list(of_one_size)
            while batch := waiting[: self.batch_size]:
                try:
                    seen = self._run(torch.stack([pictures.through(view) for view in batch]))
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self.batch_size = len(batch) // 2
                else:
                    del waiting[: len(batch)]
                    tick(len(batch))
                    yield from seen

    def _run(self, pictures: Tensor) -> list[Rectangles]:
        """Spares the network blank pictures, such as what a partial panorama does not cover."""
        planes = pictures.permute(0, 3, 1, 2).flatten(2).contiguous()
        busy = (planes.amax(-1) - planes.amin(-1) > _BLANK).any(-1)
        seen = iter(self._network(pictures[busy]) if busy.any() else [])
        edges = torch.zeros((0, 4), dtype=torch.float64, device="cpu")
        nothing = Rectangles(edges, edges[:, 0], edges[:, 0].long())
        return [next(seen) if shows else nothing for shows in busy.tolist()]


def _ticker(plan: Plan, progress: Progress) -> Callable[[int], None]:
    """Reports the start at once, and then the pixels done whenever it is told of some more finished views."""
    costs = [view.width * view.height for view in plan.views] + [plan.look_pixels**2] * plan.second_looks
    done = 0

    def tick(finished: int) -> None:
        nonlocal done
        done += finished
        doing = f"View {done + 1} of {len(plan.views)}" if done < len(plan.views) else "Taking second looks"
        progress(sum(costs[:done]) / sum(costs), doing)

    tick(0)
    return tick

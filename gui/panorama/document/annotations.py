"""One panorama's boxes: the user's own, and those that a detector offers.

A box with a score is the detector's. One without is the user's: drawn, corrected, accepted or imported.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self
from zlib import crc32

import numpy as np

from spheroid.core import detection
from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box, folded
from spheroid.gui.model.document import Source
from spheroid.gui.panorama.document import geometry

if TYPE_CHECKING:
    from spheroid.core.detection import Findings

MOST_BOXES = 5000
"""In one panorama, however they came there, so that whatever is saved can be opened."""

# The IoUs above which a found box is one that the user has already dealt with.
_SAME_OBJECT = 0.5
_SAME_OUTLINE = 0.75  # though the model has a class of its own for each of the two
_BEST_MATCH = 0.3  # for the closest box of a class, since another run may outline the object differently


def check_count(count: int, place: str) -> None:
    if count > MOST_BOXES:
        raise InputError(f"{place}: {count:,} boxes are too many. The limit is {MOST_BOXES:,} in a panorama.")


def checksum_of(image: Path) -> int | None:
    """The CRC-32 of a file, or None if it cannot be read."""
    with suppress(OSError):
        if image.is_file():
            with image.open("rb") as file:
                return reduce(lambda crc, part: crc32(part, crc), iter(partial(file.read, 1 << 20), b""), 0)
    return None


@dataclass(frozen=True)
class ImageVersion:
    """An image's file as it was when the detector ran on it."""

    file: Source
    """Its size and date, if known, spare an untouched file from being read again."""
    checksum: int

    def was_replaced(self) -> bool:
        """Return whether the file now has other contents. One that cannot be read may yet come back."""
        return self.file.has_changed and checksum_of(self.file.path) not in (None, self.checksum)


def sureness(box: Box) -> float:
    """The user's own boxes are surer than any detector's."""
    return math.inf if box.score is None else box.score


class Sieve(NamedTuple):
    """What chooses among a detector's findings."""

    min_score: float | None = None
    merge_iou: float = DetectOptions.merge_iou
    hidden: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Offer:
    """A detector's findings in one panorama or, with none, the scored boxes that a file listed."""

    findings: "Findings | None" = None
    listed: tuple[Box, ...] = ()
    model: str = ""
    quality: str = ""
    version: int = 0
    """It changes when the model is trained again."""
    fov: tuple[float, ...] | None = None
    """What the picture was taken to cover. With another, the findings lie beside their objects."""
    image: ImageVersion | None = None
    """None for the example, for imported boxes, and where a project has no checksum."""

    @cached_property
    def _merged(self) -> dict[float, tuple[Box, ...]]:
        """The memo of `merged`. It is no field, so copies and comparisons never see it."""
        return {}

    @property
    def recipe(self) -> tuple[str, int, str]:
        return self.model, self.version, self.quality

    @property
    def sure_score(self) -> float:
        """The lowest score, unless the user has chosen one. It lets all of a file's boxes through."""
        return min([0.0, *map(sureness, self.listed)]) if self.findings is None else self.findings.sure_score

    @cached_property
    def likely_labels(self) -> tuple[str, ...]:
        """The classes found at the default threshold, the most often found first. It needs no NMS."""
        if (found := self.findings) is None:
            labels = [box.label for box in self.listed]
        else:
            labels = [found.labels[each] for each in found.classes[found.scores >= found.sure_score].tolist()]
        return tuple(label for label, _ in Counter(labels).most_common())

    def lowest(self, sieve: Sieve) -> float:
        return self.sure_score if sieve.min_score is None else sieve.min_score

    def suits(self, sheet: "Sheet") -> bool:
        return self.findings is None or self.fov == sheet.fov

    def is_merged(self, merge_iou: float) -> bool:
        return self.findings is None or merge_iou in self._merged

    def merged(self, merge_iou: float) -> tuple[Box, ...]:
        """One box for each object, however unsure, so that moving the threshold costs nothing."""
        if self.findings is None:
            return self.listed
        if merge_iou not in self._merged:
            options = DetectOptions(min_score=0.0, merge_iou=merge_iou)
            self._merged[merge_iou] = detection.select_boxes(self.findings, options)
        return self._merged[merge_iou]


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    fov: tuple[float, ...] | None = None
    """What a picture covers that is not a whole sphere, where the user has said so."""
    boxes: tuple[Box, ...] = ()
    dismissed: tuple[Box, ...] = ()
    """What the user has deleted, and the detector's boxes as they were before being corrected."""
    truth: tuple[Box, ...] | None = None
    basis: tuple[Offer, Sieve] | None = None
    """What the detector's share of `boxes` was taken from."""
    spared: frozenset[Box] = frozenset()
    """The detector's boxes that the user saw, and left, beside one that was drawn, corrected or deleted."""

    @cached_property
    def own(self) -> tuple[Box, ...]:
        return tuple(box for box in self.boxes if box.score is None)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes of the user's boxes."""
        return tuple(dict.fromkeys(box.label for box in self.own))

    @property
    def is_labelled(self) -> bool:
        """Otherwise nobody has said what it holds, which is not the same as holding nothing."""
        return bool(self.boxes or self.dismissed or self.basis)

    @property
    def bare(self) -> "Sheet":
        """What a task needs in order to read its image."""
        return Sheet(self.path, self.fov)

    def covering(self, fov: tuple[float, ...] | None) -> Self:
        """Without what was detected under another field of view."""
        sheet = replace(self, fov=fov)
        is_stale = self.basis and not self.basis[0].suits(sheet)
        return replace(sheet, boxes=self.own, basis=None) if is_stale else sheet

    def with_changed(self, changes: Mapping[int, Box]) -> Self:
        boxes = list(self.boxes)
        replaced = [boxes[index] for index in changes if boxes[index].score is not None]
        for index, box in changes.items():
            boxes[index] = replace(box, score=None)
        return replace(self, boxes=tuple(boxes), dismissed=(*self.dismissed, *replaced))

    def without(self, indices: Sequence[int]) -> Self:
        gone = set(indices)
        boxes = tuple(box for index, box in enumerate(self.boxes) if index not in gone)
        return replace(self, boxes=boxes, dismissed=(*self.dismissed, *(self.boxes[i] for i in indices)))

    def under(self, offer: Offer | None, sieve: Sieve) -> "Sheet":
        """The sheet with the offered boxes that pass the sieve, in place of the detector's earlier ones.

        Where there is no room for them all, the least sure are left out.
        """
        if offer is None or self.basis == (offer, sieve):
            return self
        lowest, offered = offer.lowest(sieve), offer.merged(sieve.merge_iou)
        claimed, spared = _claimed(offer, sieve.merge_iou, self.own, self.dismissed), self.spared
        if claimed:
            seen = {offered[index] for index in claimed}.intersection(self.boxes)
            spared = (spared | seen).difference(self.dismissed)
        hidden = set(map(folded, sieve.hidden))
        passed = [
            box
            for index, box in enumerate(offered)
            if sureness(box) >= lowest
            and folded(box.label) not in hidden
            and (index not in claimed or box in spared)
        ]
        if len(passed) > (room := MOST_BOXES - len(self.own)):
            passed = sorted(passed, key=sureness, reverse=True)[:room]
        return replace(self, boxes=(*self.own, *passed), basis=(offer, sieve), spared=spared)


@lru_cache(maxsize=4096)
def _claimed(
    offer: Offer, merge_iou: float, own: tuple[Box, ...], dismissed: tuple[Box, ...]
) -> frozenset[int]:
    """Which of the offered boxes mark an object that the user has drawn, corrected or deleted."""
    offered, claims = offer.merged(merge_iou), (*own, *dismissed)
    if not claims or not offered:
        return frozenset()
    if offer.findings is None:
        refused, indices = Counter(dismissed), []
        for index, box in enumerate(offered):
            if refused[box]:  # Of a box that a file lists twice, the user may have deleted one.
                refused[box] -= 1
                indices.append(index)
        return frozenset(indices)
    overlap = geometry.overlaps(claims, offered)
    claimed, named = (np.array([folded(box.label) for box in boxes]) for boxes in (claims, offered))
    is_foreign = ~np.isin(claimed, [*map(folded, offer.findings.labels)])
    is_alike = (claimed[:, None] == named) | is_foreign[:, None]
    repeats = overlap > np.where(is_alike, _SAME_OBJECT, _SAME_OUTLINE)
    kin = overlap * (claimed[:, None] == named)
    repeats |= (kin > _BEST_MATCH) & (kin == kin.max(axis=1, keepdims=True))
    return frozenset(np.flatnonzero(repeats.any(axis=0)).tolist())

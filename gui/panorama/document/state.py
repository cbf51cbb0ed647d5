"""What undo restores in the Panorama workspace, and the edits to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from uuid import uuid4

from spheroid.core.detection import DetectOptions
from spheroid.core.options import Control, option
from spheroid.core.records.boxes import Box, folded
from spheroid.gui.panorama.document.annotations import Offer, Sheet, Sieve, check_count
from spheroid.gui.panorama.document.lesson_options import LabState

FEW_BOXES = 20


@dataclass(frozen=True, eq=False)
class DetectionRun:
    """The predictions of one press of Detect, or of one import, which are undone as a whole."""

    by_image: Mapping[int, Offer] = field(default_factory=dict)
    key: str = field(default_factory=lambda: uuid4().hex)
    """The same in every version of the run. Each result that arrives makes a new version."""

    def with_result(self, index: int, offer: Offer) -> Self:
        return replace(self, by_image={**self.by_image, index: offer})


def _switch(default: bool, label: str, tip: str) -> bool:
    return option(default, Control(label, tip, "switch"))


@dataclass(frozen=True)
class PanoramaDisplay:
    outlines: bool = _switch(True, "Outlines", "Draw each box's edges on the sphere.")
    labels: bool = _switch(True, "Labels", "Write each box's label and score.")
    graticule: bool = _switch(False, "Graticule", "Draw meridians and parallels every 30 degrees.")
    rectangles: bool = _switch(
        True, "Tangent rectangles", "On the globe, draw each box on the plane that touches its centre."
    )
    axes: bool = _switch(False, "Axes", "Draw each box's X to its right, Y up it, and Z out of the sphere.")
    gaussians: bool = _switch(True, "Gaussians", "Draw each box's density, with ellipses at 1 and 2 sigma.")
    details: str = option(
        "auto",
        Control(
            "Of which boxes",
            "Which boxes get a rectangle, axes and a Gaussian. "
            f"auto is the selected ones and, on the globe, all of up to {FEW_BOXES}.",
            "choice",
            choices=("auto", "selected", "all"),
        ),
    )


@dataclass(frozen=True)
class PanoramaState:
    sheets: tuple[Sheet, ...]
    current: int = 0
    selection: tuple[int, ...] = ()
    """Indices into `boxes`, in the order of choosing."""
    runs: tuple[DetectionRun, ...] = ()
    """The newest first."""
    options: DetectOptions = field(default_factory=DetectOptions)
    hidden: frozenset[str] = frozenset()
    """The classes whose detections are left out."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """The colours that the user has given to classes."""
    display: PanoramaDisplay = field(default_factory=PanoramaDisplay)
    lab: LabState = field(default_factory=LabState)
    lesson_boxes: Mapping[int, tuple[Box, ...]] | None = None
    """In a lesson, the edited copies of boxes, by image. They are shown and edited, and never saved."""

    @property
    def is_in_lesson(self) -> bool:
        return self.lesson_boxes is not None

    @property
    def sheet(self) -> Sheet:
        return self.sheets[self.current]

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        """The boxes that the views show and edits change: the current image's, or a lesson's copies."""
        return (self.lesson_boxes or {}).get(self.current, self.sheet.boxes)

    @cached_property
    def chosen(self) -> tuple[Box, ...]:
        return tuple(self.boxes[index] for index in self.selection)

    @property
    def sieve(self) -> Sieve:
        return Sieve(self.options.min_score, self.options.merge_iou, self.hidden)

    def offer(self, index: int) -> Offer | None:
        offers = (run.by_image[index] for run in self.runs if index in run.by_image)
        return next((offer for offer in offers if offer.suits(self.sheets[index])), None)

    def has_run(self, run: DetectionRun) -> bool:
        """Return whether any version of `run` is in this state, which it is not once it is undone."""
        return any(each.key == run.key for each in self.runs)

    def with_latest_runs(self, latest: Mapping[str, DetectionRun]) -> Self:
        """Return the state with each run replaced by the version that `latest` has under its key."""
        runs = tuple(latest.get(run.key, run) for run in self.runs)
        return self if runs == self.runs else replace(self, runs=runs)

    def sifted(self, index: int) -> Sheet:
        """A sheet as it would be shown. Only the current one is kept up to date."""
        return self.sheets[index].under(self.offer(index), self.sieve)

    def is_outdated(self, index: int) -> bool:
        """Return whether an image's file has been replaced since the detector ran on it."""
        offer = self.offer(index)
        return bool(offer and offer.image and offer.image.was_replaced())

    def verified(self, index: int) -> Sheet:
        """Return an image's annotations as they would be shown, less the detections if it was replaced."""
        sheet = self.sifted(index)
        return Sheet(sheet.path, sheet.fov, sheet.own) if self.is_outdated(index) else sheet

    def settled(self) -> Self:
        """With the current sheet up to date, and the same boxes selected if they are still there."""
        sheet = self.sifted(self.current)
        if sheet is self.sheet:
            return self
        return self.with_sheets({self.current: sheet})._with_selection_of(self)

    def without_lesson(self) -> Self:
        """Return the state that shows and edits the real boxes again."""
        return replace(self, lesson_boxes=None)._with_selection_of(self) if self.is_in_lesson else self

    def _with_selection_of(self, other: Self) -> Self:
        """Return the state in which the boxes that `other` has selected are selected, if they are there."""
        if not other.selection or self.boxes is other.boxes:
            return self
        indices = {box: index for index, box in enumerate(self.boxes)}
        selection = dict.fromkeys(indices[box] for box in other.chosen if box in indices)
        return replace(self, selection=tuple(selection))

    def _edited(self, edit: Callable[[Sheet], Sheet]) -> Self:
        """Return the state with `edit` applied to the current image or, in a lesson, to its copy."""
        if self.lesson_boxes is None:
            return self.with_sheets({self.current: edit(self.sheet)})
        copy = edit(replace(self.sheet, boxes=self.boxes))
        return replace(self, lesson_boxes={**self.lesson_boxes, self.current: copy.boxes})

    def with_sheets(self, changes: Mapping[int, Sheet]) -> Self:
        return replace(self, sheets=tuple(changes.get(index, old) for index, old in enumerate(self.sheets)))

    def with_added(self, *boxes: Box) -> Self:
        """They become the selection."""
        check_count(len(self.boxes) + len(boxes), self.sheet.path.name)
        extended = (*self.boxes, *(replace(box, score=None) for box in boxes))
        state = self._edited(lambda sheet: replace(sheet, boxes=extended))
        return replace(state, selection=tuple(range(len(self.boxes), len(extended))))

    def with_changed(self, changes: Mapping[int, Box]) -> Self:
        """A detector's box that is changed becomes the user's."""
        changes = {index: box for index, box in changes.items() if box != self.boxes[index]}
        return self._edited(lambda sheet: sheet.with_changed(changes)) if changes else self

    def with_chosen(self, boxes: Sequence[Box]) -> Self:
        return self.with_changed(dict(zip(self.selection, boxes, strict=True)))

    def without_chosen(self) -> Self:
        if not self.selection:
            return self
        return replace(self._edited(lambda sheet: sheet.without(self.selection)), selection=())

    def with_renamed(self, old: str, new: str) -> Self:
        """In every sheet."""
        changes = {}
        for number in range(len(self.sheets)):
            sheet = self.sifted(number)
            members = {i: box for i, box in enumerate(sheet.boxes) if folded(box.label) == folded(old)}
            if members:
                changes[number] = sheet.with_changed(
                    {i: replace(box, label=new) for i, box in members.items()}
                )
        state = self.with_sheets(changes)
        return (
            replace(state, colours={new: self.colours[old], **self.colours}) if old in self.colours else state
        )

    def with_imported(self, images: Mapping[int, Sequence[Box]]) -> Self:
        """The sheets hold just these boxes. Those with a score go through the sieve, as a detector's do."""
        by_image, changes = {}, {}
        for index, boxes in images.items():
            by_image[index] = offer = Offer(listed=tuple(box for box in boxes if box.score is not None))
            old, basis = self.sheets[index], (offer, Sieve(merge_iou=self.options.merge_iou))
            changes[index] = Sheet(old.path, old.fov, tuple(boxes), truth=old.truth, basis=basis)
        copies = self.lesson_boxes and {i: old for i, old in self.lesson_boxes.items() if i not in images}
        runs = (DetectionRun(by_image), *self.runs)
        return replace(self.with_sheets(changes), selection=(), runs=runs, lesson_boxes=copies)

    def with_merged(self, images: Mapping[int, Sequence[Box]]) -> Self:
        """Return the state with a file's boxes added to those that are shown, as one more import."""
        kept, reimported = {}, {}
        for index, boxes in images.items():
            sheet = self.sifted(index)
            check_count(len(sheet.boxes) + len(boxes), sheet.path.name)
            kept[index] = replace(sheet, boxes=(*sheet.boxes, *boxes))
            if any(box.score is not None for box in boxes):  # An image has one source of scored boxes.
                reimported[index] = (*self.verified(index).boxes, *boxes)
        state = self.with_sheets(kept).with_imported(reimported)
        return state.with_sheets(
            {index: replace(state.sheets[index], dismissed=kept[index].dismissed) for index in reimported}
        )

    def with_truth(self, images: Mapping[int, Sequence[Box]]) -> Self:
        truths = {index: tuple(boxes) for index, boxes in images.items()}
        sheets = (replace(sheet, truth=truths.get(index)) for index, sheet in enumerate(self.sheets))
        return replace(self, sheets=tuple(sheets))

"""The training set that the open panoramas make, and warnings about their labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from spheroid.core.phrases import counted
from spheroid.core.records.boxes import Box, folded
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.panorama.document.annotations import ImageVersion

_FEW_BOXES = 5
_MAX_NAMED = 8
_MAX_COMPARED = 100
_MIN_SIMILARITY = 0.85


@dataclass(frozen=True)
class TrainingSet:
    images: Mapping[Path, Sequence[Box]]
    """Every open image, with its boxes after the detection filter."""
    fovs: Mapping[Path, tuple[float, ...] | None]
    """The field of view that the user gave to each, if any."""
    is_example: bool = False
    versions: Mapping[Path, ImageVersion] = field(default_factory=dict)
    """The files that the detections in `images` were found in."""
    replaced: Sequence[Path] = ()
    """The images whose detections are left out, because their files have been replaced since."""

    @classmethod
    def of(cls, documents: Sequence[PanoramaDocument]) -> Self:
        """Gather the documents' boxes. Of an image that is open twice, the later document's count, if any."""
        images: dict[Path, Sequence[Box]] = {}
        fovs, versions, replaced = {}, {}, []
        for state in (document.state for document in documents):
            for index in range(len(state.images)):
                annotations, predictions = state.saveable(index), state.predictions(index)
                fovs[annotations.path] = annotations.fov
                if state.is_outdated(index):
                    replaced.append(annotations.path)
                    if not annotations.boxes:  # The new picture is unlabelled, so it is no background.
                        continue
                elif predictions and predictions.image:
                    versions[annotations.path] = predictions.image
                if annotations.boxes or annotations.path not in images:
                    images[annotations.path] = annotations.boxes
        return cls(images, fovs, documents[0].source.built_in, versions, replaced)

    @property
    def objects(self) -> list[Box]:
        """All the boxes that are not crowds."""
        return [box for boxes in self.images.values() for box in boxes if not box.crowd]

    @property
    def empty(self) -> list[Path]:
        """The images with no boxes."""
        return [path for path, boxes in self.images.items() if not boxes]

    def summary(self) -> str:
        """Return two lines that count the boxes, images and classes."""
        objects = self.objects
        if not objects:
            return "There are no boxes yet. Detect or draw some first."
        detected = sum(box.score is not None for box in objects)
        whose = f"{len(objects) - detected:,} of yours and {counted(detected, 'detection')}"
        classes = (f"{min(labels)} {labels.total()}" for labels in self._classes().values())
        return (
            f"{counted(len(objects), 'box')} in {counted(len(self.images) - len(self.empty), 'panorama')}: "
            f"{whose if detected else 'all yours'}.\nClasses: {listed(classes)}."
        )

    def warnings(self) -> list[str]:
        """Return warnings about likely mistakes in the labels. None prevents training."""
        classes = self._classes()
        warnings = []
        if self.replaced:
            files = listed(path.name for path in self.replaced)
            warnings.append(f"{files} changed after the detector ran, so what it found there is left out.")
        if unnamed := classes.get(Box.label):
            warnings.append(
                f"The label “{Box.label}” of a new box is still on {counted(unnamed.total(), 'box')}."
            )
        names = list(classes)[:_MAX_COMPARED]
        for index, name in enumerate(names):
            for alike in get_close_matches(name, names[:index], 1, _MIN_SIMILARITY):
                if alike.rstrip("0123456789") != name.rstrip("0123456789"):
                    warnings.append(
                        f"“{min(classes[alike])}” and “{min(classes[name])}” are two classes. A slip?"
                    )
        if rare := [min(labels) for labels in classes.values() if labels.total() < _FEW_BOXES]:
            warnings.append(f"Fewer than {_FEW_BOXES} boxes are too few to learn from: {listed(rare)}.")
        return warnings[:_MAX_NAMED]

    def _classes(self) -> dict[str, Counter[str]]:
        """Return the count of each spelling of each class, by folded name and the commonest class first."""
        classes: dict[str, Counter[str]] = defaultdict(Counter)
        for label, count in Counter(box.label for box in self.objects).items():
            classes[folded(label)][label] = count
        return dict(sorted(classes.items(), key=lambda entry: -entry[1].total()))


def listed(names: Iterable[str]) -> str:
    """Return the first few names, and a count of the rest."""
    named = list(names)
    rest = f" and {len(named) - _MAX_NAMED} more" if len(named) > _MAX_NAMED else ""
    return ", ".join(named[:_MAX_NAMED]) + rest

"""Panoramas in a project: their boxes, what the user has deleted, and all that the detector found."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat

from spheroid.core import detection
from spheroid.core.detection import DetectOptions
from spheroid.core.detection.options import DEFAULT_MODEL
from spheroid.core.errors import InputError
from spheroid.core.phrases import some
from spheroid.core.progress import Progress
from spheroid.core.records.boxes import Box
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.panorama import tasks
from spheroid.gui.panorama.document import BoxesFile, PanoramaDocument, ViewName, geometry, source_of
from spheroid.gui.panorama.document.annotations import MOST_BOXES, ImageVersion, Offer, Sheet, Sieve
from spheroid.gui.panorama.document.box_files import read_baseline
from spheroid.gui.panorama.document.class_keys import ClassKeys
from spheroid.gui.panorama.document.conflicts import Baseline, baseline_of
from spheroid.gui.panorama.document.lesson_options import GldlOptions, LabState, SweepOptions
from spheroid.gui.panorama.document.state import DetectionRun, PanoramaDisplay, PanoramaState
from spheroid.gui.shell.projects.stored import Part, Stored, StoredPath

_Latitude = Annotated[float, Field(ge=-90, le=90)]
_Fov = Annotated[float, Field(gt=0, lt=180)]
_Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]


class StoredBox(Part):
    lon: FiniteFloat
    lat: _Latitude
    fov_x: _Fov
    fov_y: _Fov
    roll: FiniteFloat = 0.0
    label: str = "object"
    score: FiniteFloat | None = None
    crowd: bool = False


_Boxes = Annotated[tuple[StoredBox, ...], Field(max_length=MOST_BOXES)]


class StoredOffer(Part):
    model: str = ""
    model_changed_ns: int = 0
    quality: str = ""
    sure_score: float = 0.5
    labels: tuple[str, ...] = ()
    checksum: int | None = None
    """The CRC-32 of the image's file when it was searched."""
    findings: str | None = None
    """Before merging, a line each: lon, lat, fov_x, fov_y, roll, score, an index into `labels`, and 1 if it
    was cut. As lists, the thousand of each panorama would make a folder's project slow to save."""
    listed: _Boxes = ()
    """In place of findings, the scored boxes of an imported file."""

    def restore(self, fov: tuple[float, ...] | None, image: Path | None) -> Offer:
        if self.findings is None:
            return Offer(listed=_restored(self.listed))
        try:
            table = np.array(self.findings.split(), dtype=float).reshape(-1, 8)
        except ValueError as error:
            raise InputError("The stored detections are not rows of eight numbers.") from error
        if not (np.isfinite(table).all() and np.isin(table[:, 6], range(len(self.labels))).all()):
            raise InputError("A stored detection has a number that is not finite, or an unknown class.")
        rows = geometry.tensor(table)
        boxes, scores, classes, cut = (
            rows[:, :5].clone(),
            rows[:, 5].clone(),
            rows[:, 6].long(),
            rows[:, 7].bool(),
        )
        findings = detection.Findings(boxes, scores, classes, cut, self.labels, self.sure_score)
        version = (
            ImageVersion(Source.of(image), self.checksum) if image and self.checksum is not None else None
        )
        return Offer(findings, (), self.model, self.quality, self.model_changed_ns, fov, version)


class StoredImage(Part):
    file: StoredPath | None = None
    """None for the example."""
    fov: tuple[float, ...] | None = None
    boxes: _Boxes = ()
    dismissed: tuple[StoredBox, ...] = ()
    spared: tuple[StoredBox, ...] = ()
    truth: _Boxes | None = None
    detections: StoredOffer | None = None
    is_sifted: bool = True
    """`boxes` holds those of `detections` that pass the present settings. Otherwise they are taken anew."""
    saved_boxes: tuple[int, ...] | None = None
    """The CRC-32 of each box that the boxes file held for it, when that was last read or written."""

    def searched_version(self) -> ImageVersion | None:
        """Return the version that the detector ran on. It has no date, since a project stores none."""
        checksum = self.detections.checksum if self.detections else None
        return ImageVersion(Source(self.file), checksum) if self.file and checksum is not None else None

    def known_boxes(self) -> tuple[Box, ...]:
        """Return the boxes that are shown, were deleted, or were imported with a score."""
        return _restored((*self.boxes, *self.dismissed, *(self.detections.listed if self.detections else ())))

    def unsearched(self) -> Self:
        own = tuple(box for box in self.boxes if box.score is None)
        return type(self)(file=self.file, fov=self.fov, boxes=own, truth=self.truth)


class StoredDetection(Part):
    model: str = DEFAULT_MODEL
    """A name, unless there is a folder."""
    model_folder: StoredPath | None = None
    quality: str = "standard"
    min_score: float | None = None
    merge_iou: float = 0.5
    hidden_classes: tuple[str, ...] = ()


class StoredDisplay(Part):
    outlines: bool = True
    labels: bool = True
    graticule: bool = False
    rectangles: bool = True
    axes: bool = False
    gaussians: bool = True
    details: Literal["auto", "selected", "all"] = "auto"


class StoredLab(Part):
    tau: float = 2.0
    c: float = 2.0
    kl_form: str = "2-D"
    radial_variance: float = 1.0
    plot_against: str = "longitude"
    whole_range: bool = False

    @classmethod
    def of(cls, lab: LabState) -> Self:
        return cls(
            tau=lab.gldl.tau,
            c=lab.gldl.c,
            kl_form=lab.gldl.form,
            radial_variance=lab.gldl.thickness,
            plot_against=lab.sweep.parameter,
            whole_range=lab.sweep.whole_range,
        )

    def restore(self) -> LabState:
        return LabState(
            GldlOptions(self.tau, self.c, self.kl_form, self.radial_variance),
            SweepOptions(self.plot_against, self.whole_range),
        )


class StoredPanorama(Stored):
    kind: Literal["panorama"] = "panorama"
    images: tuple[StoredImage, ...] = Field((StoredImage(),), min_length=1)
    current: int = 0
    selection: tuple[int, ...] = ()
    view: ViewName = "globe"
    detection: StoredDetection = StoredDetection()
    display: StoredDisplay = StoredDisplay()
    colours: dict[str, _Colour] = Field(default_factory=dict)
    class_keys: tuple[str, ...] = ()
    """The class of each number key, from key 1."""
    boxes_file: StoredPath | None = None
    imported_files: tuple[StoredPath, ...] = ()
    lab: StoredLab = StoredLab()

    @classmethod
    def of(cls, document: PanoramaDocument) -> Self:
        state, is_example = document.state.without_lesson(), document.source.built_in
        options = state.options
        file = document.boxes_file()
        baseline = file.baseline if file else {}
        folder = Path(options.model) if Path(options.model).is_absolute() else None
        return cls(
            **cls.basics(document),
            images=tuple(
                _stored_image(sheet, state.offer(index), state.sieve, baseline.get(sheet.path), is_example)
                for index, sheet in enumerate(state.sheets)
            ),
            current=state.current,
            selection=state.selection,
            view=document.view,
            detection=StoredDetection(
                model=folder.name if folder else options.model,
                model_folder=folder,
                quality=options.quality,
                min_score=options.min_score,
                merge_iou=options.merge_iou,
                hidden_classes=tuple(sorted(state.hidden)),
            ),
            display=StoredDisplay(
                **{name: getattr(state.display, name) for name in StoredDisplay.model_fields}
            ),
            colours=document.palette | dict(state.colours),
            class_keys=tuple(document.class_keys.labels),
            boxes_file=document.boxes_path,
            imported_files=document.imported,
            lab=StoredLab.of(state.lab),
        )

    def restore(self, source: Source, store: Store, progress: Progress) -> PanoramaDocument:
        chosen = self.detection
        model, hidden = str(chosen.model_folder or chosen.model), frozenset(chosen.hidden_classes)
        options = DetectOptions(chosen.quality, chosen.min_score, chosen.merge_iou, model=model)
        sieve = Sieve(options.min_score, options.merge_iou, hidden)
        images, replaced = list(self.images), []
        for index, image in enumerate(self.images):
            progress(index / len(images), "Checking the panoramas")
            if (version := image.searched_version()) and version.was_replaced():
                images[index] = image.unsearched()
                replaced.append(index)
        offers = {
            index: each.detections.restore(each.fov, each.file)
            for index, each in enumerate(images)
            if each.detections
        }
        sheets = tuple(
            Sheet(
                image.file or source.path,
                image.fov,
                _restored(image.boxes),
                _restored(image.dismissed),
                None if image.truth is None else _restored(image.truth),
                (offers[index], sieve) if index in offers and image.is_sifted else None,
                frozenset(_restored(image.spared)),
            )
            for index, image in enumerate(images)
        )
        current = self.current % len(sheets)
        count = 0 if current in replaced else len(sheets[current].boxes)
        selection = dict.fromkeys(index for index in self.selection if 0 <= index < count)
        state = PanoramaState(
            sheets,
            current,
            tuple(selection),
            (DetectionRun(offers),) if offers else (),
            options,
            hidden,
            display=PanoramaDisplay(**dict(self.display)),
            lab=self.lab.restore(),
        )
        if len(sheets) > 1:
            source = source_of([sheet.path for sheet in sheets])
        document = tasks.open_state(source, state)
        document.view, document.palette = self.view, dict(self.colours)
        document.imported = self.imported_files
        document.class_keys = ClassKeys(self.class_keys)
        document.assign_class_keys()
        if self.boxes_file:
            baseline = self._baseline(self.boxes_file, [sheet.path for sheet in sheets])
            document.boxes_files = (BoxesFile(self.boxes_file, baseline),)
        if replaced:
            names = some(Path(sheets[index].path.name) for index in replaced)
            document.notice = (
                f"{names} changed after the detector ran, so what it found there has been dropped. "
                "Your own boxes stay."
            )
        return document

    def _baseline(self, file: Path, paths: Sequence[Path]) -> Baseline:
        """Return the stored baseline, plus the file's boxes that the project also holds.

        Save Boxes may have run after the project was saved, and an older project stores no baseline.
        """
        images, in_file = dict(zip(paths, self.images, strict=True)), read_baseline(file, paths)
        baseline = {
            p: frozenset(each.saved_boxes) for p, each in images.items() if each.saved_boxes is not None
        }
        for path, held in baseline_of({path: images[path].known_boxes() for path in in_file}).items():
            if shared := held & in_file[path]:
                baseline[path] = baseline.get(path, frozenset()) | shared
        return baseline

    def relinked(self, path: Path) -> Self:
        """A folder is found again by its new place, or by any of its images."""
        if len(self.images) == 1 or not self.file:
            return self.model_copy(update={"file": path, "images": (_moved(self.images[0], path),)})
        inner = [Path(os.path.relpath(image.file or self.file, self.file)) for image in self.images]
        if not path.is_dir():
            depth = next(
                (len(each.parts) for each in inner if path.parts[-len(each.parts) :] == each.parts), 1
            )
            path = path.parents[depth - 1]
        images = tuple(_moved(image, path / each) for image, each in zip(self.images, inner, strict=True))
        return self.model_copy(update={"file": path, "images": images})


def _moved(image: StoredImage, path: Path) -> StoredImage:
    return image.model_copy(update={"file": path})


@lru_cache(maxsize=4096)
def _stored_image(
    sheet: Sheet, offer: Offer | None, sieve: Sieve, saved: frozenset[int] | None, is_example: bool
) -> StoredImage:
    return StoredImage(
        file=None if is_example else sheet.path,
        fov=sheet.fov,
        boxes=_stored(sheet.boxes),
        dismissed=_stored(sheet.dismissed),
        spared=_stored(sheet.spared),
        truth=None if sheet.truth is None else _stored(sheet.truth),
        detections=_stored_offer(offer) if offer else None,
        is_sifted=offer is None or sheet.basis == (offer, sieve),
        saved_boxes=None if saved is None else tuple(sorted(saved)),
    )


@lru_cache(maxsize=4096)
def _stored_offer(offer: Offer) -> StoredOffer:
    if (found := offer.findings) is None:
        return StoredOffer(listed=_stored(offer.listed))
    columns = found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), found.cut.int().tolist()
    return StoredOffer(
        model=offer.model,
        model_changed_ns=offer.version,
        quality=offer.quality,
        sure_score=found.sure_score,
        labels=found.labels,
        checksum=offer.image.checksum if offer.image else None,
        findings="\n".join(
            " ".join(map(str, (*angles, *rest))) for angles, *rest in zip(*columns, strict=True)
        ),
    )


def _stored(boxes: Iterable[Box]) -> tuple[StoredBox, ...]:
    return tuple(StoredBox(**vars(box)) for box in boxes)


def _restored(boxes: Sequence[StoredBox]) -> tuple[Box, ...]:
    return tuple(Box(**dict(box)) for box in boxes)

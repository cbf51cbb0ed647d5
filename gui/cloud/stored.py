"""What a point cloud keeps in a project. These fields are the file format."""

import math
import sys
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.fitting.options import MAX_SHAPES, MAX_SOLIDS
from spheroid.core.progress import Progress
from spheroid.core.records.fits import NO_VALUES, Fit, Iteration, LineOfSight, UnionMatch
from spheroid.core.records.quantities import LENGTH_UNITS
from spheroid.core.records.shapes import SHAPES, Shape
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.document.listing import ListedShape
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.document.segments import PackedSegment
from spheroid.gui.cloud.document.state import KeptMeasurement, ShapeEntry
from spheroid.gui.cloud.stored_display import StoredDisplay
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.stored import Part, Stored, StoredRecord

Vector = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Positive = Annotated[float, Field(ge=sys.float_info.min, le=1e150)]
Share = Annotated[float, Field(ge=0, le=1.001)]

VERSION_1_SHAPES = {"ellipsoid", "sphere", "cylinder", "cone", "plane", "auto"}
_VERSION_1_COUNTS = range(1, 51)
_STORED_FITS: "WeakKeyDictionary[Fit, StoredFit | None]" = WeakKeyDictionary()


class StoredOptions(StoredRecord):
    shape: str = "ellipsoid"
    count: int | Literal["all"] = 1
    method: str = "surface"
    noise: float | None = None
    outlier_share: float | None = None
    min_radius: float | None = None
    max_radius: float | None = None
    radius: float | None = None
    noise_model: str = "auto"
    scanner: Vector | None = None
    effort: str = "auto"
    template_size: int | None = None
    accelerate: bool = True
    seed: int = 0
    enclose: bool = False


class StoredRegion(StoredRecord):
    keep: bool
    eye: Vector
    axes: tuple[Vector, Vector, Vector]
    orthographic: bool
    outline: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field(min_length=3)
    planes: tuple[tuple[Vector, Vector], ...] = ()


class StoredUnion(StoredRecord):
    iou: Share
    gap: Annotated[FiniteFloat, Field(ge=0)]
    volume: Positive
    object_volume: Positive
    encloses: bool
    count: int = Field(ge=1, le=MAX_SOLIDS)


class StoredLineOfSight(StoredRecord):
    direction: Vector
    scanner: Vector | None = None
    range_sigma: Positive
    growth: FiniteFloat = 0.0
    footprint: FiniteFloat = 0.0


class StoredFit(Part):
    """A fit, with the keys of `spheroid fit --json`. An undetermined standard error is null.

    The fields of the shape's record are extra fields here, and the record checks them.
    """

    model_config = ConfigDict(extra="allow")
    method: str = "surface"
    sigma: Positive
    inlier_fraction: Share
    coverage: Share
    reliable: bool
    warnings: tuple[str, ...] = ()
    std_errors: dict[str, float | list[float | None] | None] = Field(default_factory=dict)
    correlation: tuple[tuple[Annotated[float, Field(ge=-1.001, le=1.001)], ...], ...] | None = None
    union: StoredUnion | None = None
    line_of_sight: StoredLineOfSight | None = None
    shape: str

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        """Check the shape's fields and the sizes of their standard errors, and drop unknown fields."""
        if self.shape not in SHAPES:
            raise ValueError(f"there is no shape called {self.shape!r}")
        record, extra = self._record(), self.model_extra or {}
        for key, errors in self.std_errors.items():
            if isinstance(errors, list) and (len(errors),) != np.shape(getattr(record, key, 0))[:1]:
                raise ValueError(f"the standard errors of {key} do not match it")
        size = sum(np.size(getattr(record, name)) for name in record.fitted_fields())
        if self.correlation is not None and [*map(len, self.correlation)] != [size] * size:
            raise ValueError(f"the correlation should be {size} by {size}")
        extra.clear()
        extra.update({item.name: np.asarray(getattr(record, item.name)).tolist() for item in fields(record)})
        return self

    def _record(self) -> Shape:
        return SHAPES[self.shape].from_dict(self.model_extra or {})

    def as_fit(self) -> Fit:
        """Return the fit, with no per-point values or history."""
        errors = {
            key: np.nan_to_num(np.array(each, float), nan=math.inf).tolist()
            for key, each in self.std_errors.items()
        }
        measures = self.sigma, self.inlier_fraction, self.coverage, self.reliable, self.warnings
        correlation = None if self.correlation is None else np.array(self.correlation)
        fit = Fit(self._record(), self.method, *measures, errors, 0, NO_VALUES, NO_VALUES, (), correlation)
        union = UnionMatch(**dict(self.union)) if self.union else None
        sight = LineOfSight(**dict(self.line_of_sight)) if self.line_of_sight else None
        return replace(fit, union=union, line_of_sight=sight)


class StoredFitted(Stored):
    """The view settings that a cloud and the playground both store."""

    display: StoredDisplay = StoredDisplay()
    orthographic: bool = False
    selected: int = Field(0, ge=0)
    step: int | None = Field(None, ge=0)
    """The iteration on show, from 0; null for the result."""
    picked: Vector | None = None

    @classmethod
    def view_fields(cls, document: FittedDocument[Any]) -> dict[str, Any]:
        """Return the values of this class's fields for `document`."""
        view = {name: getattr(document, name) for name in ("orthographic", "selected", "step", "picked")}
        return {**cls.basics(document), **view, "display": StoredDisplay.of(document.state.display)}

    def restore_view(self, document: FittedDocument[Any]) -> None:
        """Set the document's projection, selected shape, replay step and clicked point."""
        document.set_orthographic(self.orthographic)
        document.select(self.selected if self.selected < len(document.result or ()) else 0)
        document.go_to(self.step)
        document.pick(self.picked)


class StoredStep(Part):
    """One EM iteration. `shape` has the fields of the shape's record."""

    shape: dict[str, Any]
    sigma: FiniteFloat
    inlier_fraction: FiniteFloat
    log_likelihood: FiniteFloat
    points: int
    iou: Share | None = None


class StoredShape(Part):
    """What is kept beside a fit: what the user has made of it, its points and its EM steps."""

    number: int = Field(ge=1, le=10**9)
    name: str = ""
    hidden: bool = False
    kept: bool = False
    tuning: tuple[Positive | None, Share | None] = (None, None)
    """The noise and the outlier share that it was fitted under."""
    count: Annotated[int, Field(ge=0)] = 0
    points: str | None = None
    """Its `count` rows and their probabilities, packed and in Base64. One E step finds a single fit's."""
    steps: tuple[StoredStep, ...] = ()


class StoredMeasurement(StoredRecord):
    numbers: tuple[int, ...] = Field(min_length=1, max_length=2)
    name: str


class StoredCloud(StoredFitted):
    kind: Literal["cloud"] = "cloud"
    options: StoredOptions = StoredOptions()
    regions: tuple[StoredRegion, ...] = ()
    fits: tuple[StoredFit, ...] | None = Field(None, max_length=MAX_SHAPES)
    """Null if there were no kept shapes, and no finished fit for `options` and `regions`."""
    shapes: tuple[StoredShape, ...] | None = None
    """One for each of `fits`. The first release saved none."""
    status: Literal["found", "edited", "kept"] = "found"
    """Whether `fits` are as a search found them, were edited, or are kept ones that a search is to add to."""
    selection: tuple[Annotated[int, Field(ge=0)], ...] | None = None
    measurements: tuple[StoredMeasurement, ...] = ()
    unit: str | None = None
    cancelled: bool = False
    """Whether `fits` are from a cancelled search."""
    checksum: int | None = None
    """The CRC-32 of the fitted points. File size is not enough, since scans often have equal sizes."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.unit not in (None, *LENGTH_UNITS):
            raise ValueError(f"there is no unit called {self.unit!r}")
        if self.shapes is not None and not len({each.number for each in self.shapes}) == len(
            self.shapes
        ) == len(self.fits or ()):
            raise ValueError("each fit should have one shape, with a number of its own")
        return self

    @property
    def version(self) -> int:
        names = {self.options.shape, *(fit.shape for fit in self.fits or ())}
        is_old = (
            names <= VERSION_1_SHAPES
            and self.options.count in _VERSION_1_COUNTS
            and self.options.method != "solid"
            and (self.options.noise_model, self.options.scanner) == ("auto", None)
        )
        is_plain = self.status == "found" and not self.unit and not any(each.planes for each in self.regions)
        return max(1 if is_old and is_plain else 2, self.display.version)

    @classmethod
    def of(cls, document: CloudDocument) -> Self:
        """Return the cloud's entry: with the shapes on show, or during a search with what it replaces."""
        state = document.state
        values: dict[str, Any] = cls.view_fields(document) | {
            "options": StoredOptions.of(state.options),
            "regions": tuple(map(StoredRegion.of, document.regions)),
            "selection": document.selection,
            "measurements": tuple(map(StoredMeasurement.of, state.measurements)),
            "unit": state.unit,
            "checksum": document.sample.checksum,
        }
        entries, result = _shapes_to_save(document)
        if result is None and not entries:
            note = (
                f"{document.name} has no fit for its present options, so it is saved without shapes. "
                "It will be fitted when the project is opened."
            )
            return cls(**values, note=note if document.finished else "")
        values["status"] = (
            "kept" if result is None else "edited" if state.is_edited or state.shapes else "found"
        )
        has_points = result is None or result.is_scene
        fits = [
            _stored_fit(each.segment.fit) if index < MAX_SHAPES else None
            for index, each in enumerate(entries)
        ]
        omitted = tuple(
            f"{ListedShape(each.segment.fit, each.number, each.name).title} of {document.name}"
            for each, fit in zip(entries, fits, strict=True)
            if fit is None
        )
        shapes = tuple(
            _stored_shape(each, has_points) for each, fit in zip(entries, fits, strict=True) if fit
        )
        # A copy with an update does not validate the fits a second time.
        entry = cls(**values, omitted=omitted, cancelled=bool(result and result.cancelled))
        return entry.model_copy(update={"fits": tuple(filter(None, fits)), "shapes": shapes})

    def restore(self, source: Source, store: Store, progress: Progress) -> CloudDocument:
        """Return the document with its saved shapes, or fitted again if it has none or the file changed."""
        document = tasks.open_cloud(source, store, progress)
        document.state = CloudState(
            FitOptions(**dict(self.options)),
            tuple(Region(**dict(each)) for each in self.regions),
            unit=self.unit,
            display=self.display.as_display(),
        )
        is_stale = (
            self.is_stale(source) if self.checksum is None else self.checksum != document.sample.checksum
        )
        if is_stale and self.status != "found" and self.fits:
            # The error leaves a placeholder, which saves the entry unchanged.
            raise InputError(
                f"{source.path}: has changed since the project was saved, so the edited shapes no longer "
                "match its points. Find the earlier file, or close this entry and open the file anew."
            )
        if self.fits is None or is_stale:
            if self.fits:
                document.notes = (
                    "The file has changed since the project was saved, so it was fitted again.",
                )
            # Open the document even if the fit fails, so that its options can be corrected.
            # Its workspace then fits it again, and reports the error.
            with suppress(ValueError, RuntimeError, ArithmeticError):
                tasks.fit_document(document, store, progress)
        else:
            try:
                self._restore_shapes(document, self.fits, store, progress)
            except (ValueError, IndexError) as error:
                raise InputError(
                    f"{source.path.name}: its saved shapes cannot be restored: {error}"
                ) from error
        self.restore_view(document)
        if self.selection is not None and document.step is None:
            document.select(*dict.fromkeys(self.selection))
        return document

    def _restore_shapes(
        self, document: CloudDocument, stored: Sequence[StoredFit], store: Store, progress: Progress
    ) -> None:
        source, request = document.source, document.request
        shapes = self.shapes or [
            StoredShape(number=number, tuning=request.tuning) for number in range(1, len(stored) + 1)
        ]
        fits: Sequence[Fit] = [
            _with_steps(fit.as_fit(), shape.steps) for fit, shape in zip(stored, shapes, strict=True)
        ]
        if self.step is not None and not any(fit.history for fit in fits) and not self.cancelled:
            fits = tasks.with_history(source, request, fits, store, progress)
        if any(each.points is None for each in shapes):
            result = tasks.restore_fits(source, request, fits, store, progress)
            pairs = zip(result.segments, shapes, strict=True)
            result = result.with_segments([replace(segment, tuning=each.tuning) for segment, each in pairs])
        else:
            if any(each.count > document.sample.total for each in shapes):
                raise ValueError("a shape has more points than the file")
            segments = [
                PackedSegment(fit, each.count, b64decode(each.points or ""), each.tuning)
                for fit, each in zip(fits, shapes, strict=True)
            ]
            result = tasks.restore_segments(source, request, segments, store, progress)
        document.set_result(request, replace(result, cancelled=self.cancelled))
        if self.status != "found":
            document.finished = {}  # They are not what a search finds.
            entries = tuple(
                ShapeEntry(segment, each.number, each.name, each.hidden, each.kept)
                for segment, each in zip(result.segments, shapes, strict=True)
            )
            kept = tuple(KeptMeasurement(**dict(each)) for each in self.measurements)
            state = replace(document.state, measurements=kept)
            document.state = state.with_shapes(entries, is_edited=self.status == "edited")


def _shapes_to_save(document: CloudDocument) -> tuple[Sequence[ShapeEntry], FitResult | None]:
    """Return the shapes on show with their result; during a search, the kept ones or those it replaces."""
    state, result, found = document.state, document.result, document.finished.get(document.request.key)
    if result is not None and (
        state.is_edited or (found is document.search is not None and not document.needs_search)
    ):
        if document.needs_tuning:  # The result is only a preview.
            return document.entries, result
        pairs = zip(document.entries, result.segments, strict=True)
        return [replace(entry, segment=segment) for entry, segment in pairs], result
    if found is None or state.shapes:
        return state.shapes, None
    return [ShapeEntry(each, number) for number, each in enumerate(found.segments, 1)], found


def store_ahead(fits: Sequence[Fit]) -> None:
    """Put `fits` in their stored form, for which the next save then need not wait."""
    for fit in fits:
        _stored_fit(fit)


def _stored_fit(fit: Fit) -> StoredFit | None:
    """Return a fit's stored form, or None if that could not be read back. Every autosave asks for it."""
    if fit not in _STORED_FITS:
        try:
            _STORED_FITS[fit] = StoredFit.model_validate(fit.to_dict())
        except ValidationError:
            _STORED_FITS[fit] = None
    return _STORED_FITS[fit]


def _stored_shape(entry: ShapeEntry, has_points: bool) -> StoredShape:
    segment = entry.segment
    return StoredShape(
        number=entry.number,
        name=entry.name,
        hidden=entry.is_hidden,
        kept=entry.is_kept,
        tuning=segment.tuning,
        count=segment.count if has_points else 0,
        points=b64encode(segment.packed).decode() if has_points else None,
        steps=_stored_steps(segment.fit),
    )


@lru_cache(maxsize=100)
def _stored_steps(fit: Fit) -> tuple[StoredStep, ...]:
    """Return a fit's steps, if they can be read back. The template method's hold too many points."""
    try:
        steps = tuple(
            StoredStep.model_validate(vars(step) | {"shape": step.shape.to_dict()})
            for step in (fit.history if fit.method != "template" else ())
        )
        _with_steps(fit, steps)
    except ValueError:
        return ()
    return steps


def _with_steps(fit: Fit, steps: Sequence[StoredStep]) -> Fit:
    kind = type(fit.shape)
    history = tuple(
        Iteration(kind.from_dict(each.shape), **each.model_dump(exclude={"shape"})) for each in steps
    )
    return replace(fit, history=history) if steps else fit

"""What a point cloud keeps in a project. These fields are the file format."""

import math
import sys
from contextlib import suppress
from dataclasses import fields, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from spheroid.core.fitting import FitOptions
from spheroid.core.fitting.options import MAX_SHAPES
from spheroid.core.progress import Progress
from spheroid.core.records.fits import NO_VALUES, Fit
from spheroid.core.records.shapes import SHAPES, Shape
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.cloud.document.fitted import FittedDocument, shape_title
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.stored_display import StoredDisplay
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.stored import Part, Stored, StoredRecord

Vector = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Positive = Annotated[float, Field(ge=sys.float_info.min, le=1e150)]
Share = Annotated[float, Field(ge=0, le=1.001)]

VERSION_1_SHAPES = {"ellipsoid", "sphere", "cylinder", "cone", "plane", "auto"}
_VERSION_1_COUNTS = range(1, 51)


class StoredOptions(StoredRecord):
    shape: str = "ellipsoid"
    count: int | Literal["all"] = 1
    method: str = "surface"
    noise: float | None = None
    outlier_share: float | None = None
    min_radius: float | None = None
    max_radius: float | None = None
    radius: float | None = None
    effort: str = "auto"
    template_size: int | None = None
    accelerate: bool = True
    seed: int = 0


class StoredRegion(StoredRecord):
    keep: bool
    eye: Vector
    axes: tuple[Vector, Vector, Vector]
    orthographic: bool
    outline: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field(min_length=3)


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
        return Fit(self._record(), self.method, *measures, errors, 0, NO_VALUES, NO_VALUES, (), correlation)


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


class StoredCloud(StoredFitted):
    kind: Literal["cloud"] = "cloud"
    options: StoredOptions = StoredOptions()
    regions: tuple[StoredRegion, ...] = ()
    fits: tuple[StoredFit, ...] | None = Field(None, max_length=MAX_SHAPES)
    """Null if there was no finished fit for `options` and `regions`."""
    cancelled: bool = False
    """Whether `fits` are from a cancelled search."""
    checksum: int | None = None
    """The CRC-32 of the fitted points. File size is not enough, since scans often have equal sizes."""

    @property
    def version(self) -> int:
        names = {self.options.shape, *(fit.shape for fit in self.fits or ())}
        is_old = names <= VERSION_1_SHAPES and self.options.count in _VERSION_1_COUNTS
        return max(1 if is_old else 2, self.display.version)

    @classmethod
    def of(cls, document: CloudDocument) -> Self:
        """Return the cloud's entry, with its last successful fit if that is for the present options."""
        values: dict[str, Any] = cls.view_fields(document) | {
            "options": StoredOptions.of(document.state.options),
            "regions": tuple(map(StoredRegion.of, document.regions)),
            "checksum": document.sample.checksum,
        }
        if document.last_fit is None:
            return cls(**values)
        request, result = document.last_fit
        if request != document.request:
            note = (
                f"{document.name} has no fit for its present options, so it is saved without shapes. "
                "It will be fitted when the project is opened."
            )
            return cls(**values, note=note)
        stored = stored_fits(result.fits)
        omitted = tuple(f"{title} of {document.name}" for title, fit in stored.items() if fit is None)
        # A copy with an update does not validate the fits a second time.
        return cls(**values, omitted=omitted, cancelled=result.cancelled).model_copy(
            update={"fits": tuple(filter(None, stored.values()))}
        )

    def restore(self, source: Source, store: Store, progress: Progress) -> CloudDocument:
        """Return the document with its saved fits, or fitted again if it has none or the file changed."""
        document = tasks.open_cloud(source, store, progress)
        document.state = CloudState(
            FitOptions(**dict(self.options)),
            tuple(Region(**dict(each)) for each in self.regions),
            display=self.display.as_display(),
        )
        is_stale = self.is_stale(source) or self.checksum not in (None, document.sample.checksum)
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
            # An error here leaves a placeholder, which saves the entry unchanged.
            fits = [each.as_fit() for each in self.fits]
            request = replace(document.request, cancelled=self.cancelled)
            document.set_result(document.request, tasks.restore_fits(source, request, fits, store, progress))
        self.restore_view(document)
        return document


@lru_cache(maxsize=8)
def stored_fits(fits: tuple[Fit, ...]) -> dict[str, StoredFit | None]:
    """Return each fit's stored form by its title. It is cached, since every autosave asks for it."""
    return {shape_title(index, fit): _stored_fit(index, fit) for index, fit in enumerate(fits)}


def _stored_fit(index: int, fit: Fit) -> StoredFit | None:
    """Return a cloud's fit number `index` in its stored form, or None if that could not be read back."""
    try:
        return StoredFit.model_validate(fit.to_dict()) if index < MAX_SHAPES else None
    except ValidationError:
        return None

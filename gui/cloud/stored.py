"""What a point cloud keeps in a project. These fields are the file format."""

import math
import sys
from contextlib import suppress
from dataclasses import fields
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from spheroid.core.fitting import FitOptions
from spheroid.core.fitting.options import MAX_SHAPES
from spheroid.core.progress import Progress
from spheroid.core.records import shapes
from spheroid.core.records.fits import NO_VALUES, Fit
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.cloud.document.fitted import CloudDisplay, FittedDocument, shape_title
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.stored import Part, Stored, StoredRecord

Vector = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Bounded = Annotated[float, Field(ge=-1e150, le=1e150)]
"""A number whose square is finite. The window shows no coordinate beyond 1e100."""
Point = tuple[Bounded, Bounded, Bounded]
Positive = Annotated[float, Field(ge=sys.float_info.min, le=1e150)]
Share = Annotated[float, Field(ge=0, le=1.001)]

_VERSION_1_SHAPES = {"ellipsoid", "sphere", "cylinder", "cone", "plane", "auto"}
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


class StoredDisplay(StoredRecord):
    colour: str | None = None
    outliers: bool = True
    shapes: bool = True
    point_size: int | None = None
    distance_range: float | None = None
    up: str = "auto"
    left_out: bool = True
    key: bool = True
    marks: bool = True


class StoredRegion(StoredRecord):
    keep: bool
    eye: Vector
    axes: tuple[Vector, Vector, Vector]
    orthographic: bool
    outline: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field(min_length=3)


class _StoredFit(Part):
    """A fit, with the keys of `spheroid fit --json`. An undetermined standard error is null."""

    method: str = "surface"
    sigma: Positive
    inlier_fraction: Share
    coverage: Share
    reliable: bool
    warnings: tuple[str, ...] = ()
    std_errors: dict[str, float | list[float | None] | None] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        """Check that standard errors match their parameters in size, and that directions are unit vectors."""
        for key, errors in self.std_errors.items():
            if isinstance(errors, list) and (len(errors),) != np.shape(getattr(self, key, (0, 0, 0)))[:1]:
                raise ValueError(f"the standard errors of {key} do not match it")
        for key in ("axis", "normal", "axes"):
            if not np.allclose(np.linalg.norm(getattr(self, key, (1,)), axis=-1), 1, atol=1e-3):
                raise ValueError(f"{key} must have a length of 1")
        return self

    def as_fit(self, kind: type[shapes.Shape]) -> Fit:
        """Return the fit, with a shape of class `kind` and no per-point values or history."""
        values = {item.name: getattr(self, item.name) for item in fields(kind)}
        shape = kind(
            **{key: np.array(each) if isinstance(each, tuple) else each for key, each in values.items()}
        )
        errors = {
            key: np.nan_to_num(np.array(each, float), nan=math.inf).tolist()
            for key, each in self.std_errors.items()
        }
        measures = self.sigma, self.inlier_fraction, self.coverage, self.reliable, self.warnings
        return Fit(shape, self.method, *measures, errors, 0, NO_VALUES, NO_VALUES, ())


class _StoredEllipsoid(_StoredFit):
    shape: Literal["ellipsoid"]
    center: Point
    semi_axes: tuple[Positive, Positive, Positive]
    axes: tuple[Vector, Vector, Vector]


class _StoredSphere(_StoredFit):
    shape: Literal["sphere"]
    center: Point
    radius: Positive


class _StoredCylinder(_StoredFit):
    shape: Literal["cylinder"]
    center: Point
    axis: Vector
    radius: Positive
    length: Bounded


class _StoredCone(_StoredFit):
    shape: Literal["cone"]
    apex: Point
    axis: Vector
    half_angle_degrees: float = Field(ge=0, lt=90)
    height_range: tuple[Bounded, Bounded]


class _StoredPlane(_StoredFit):
    shape: Literal["plane"]
    center: Point
    normal: Vector
    axes: tuple[Vector, Vector]
    size: tuple[Bounded, Bounded]


StoredFit = Annotated[
    _StoredEllipsoid | _StoredSphere | _StoredCylinder | _StoredCone | _StoredPlane,
    Field(discriminator="shape"),
]
_FIT_VALIDATOR: TypeAdapter[StoredFit] = TypeAdapter(StoredFit, config={"defer_build": True})
_SHAPES = {
    each.name: each for each in (shapes.Ellipsoid, shapes.Sphere, shapes.Cylinder, shapes.Cone, shapes.Plane)
}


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
    checksum: int | None = None
    """The CRC-32 of the fitted points. File size is not enough, since scans often have equal sizes."""

    @property
    def version(self) -> int:
        names = {self.options.shape, *(fit.shape for fit in self.fits or ())}
        return 1 if names <= _VERSION_1_SHAPES and self.options.count in _VERSION_1_COUNTS else 2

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
        request, fits = document.last_fit
        if request != document.request:
            note = (
                f"{document.name} has no fit for its present options, so it is saved without shapes. "
                "It will be fitted when the project is opened."
            )
            return cls(**values, note=note)
        stored = stored_fits(fits)
        omitted = tuple(f"{title} of {document.name}" for title, fit in stored.items() if fit is None)
        # A copy with an update does not validate the fits a second time.
        return cls(**values, omitted=omitted).model_copy(
            update={"fits": tuple(filter(None, stored.values()))}
        )

    def restore(self, source: Source, store: Store, progress: Progress) -> CloudDocument:
        """Return the document with its saved fits, or fitted again if it has none or the file changed."""
        document = tasks.open_cloud(source, store, progress)
        document.state = CloudState(
            FitOptions(**dict(self.options)),
            tuple(Region(**dict(each)) for each in self.regions),
            display=CloudDisplay(**dict(self.display)),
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
            fits = [each.as_fit(_SHAPES[each.shape]) for each in self.fits]
            document.set_result(
                document.request, tasks.restore_fits(source, document.request, fits, store, progress)
            )
        self.restore_view(document)
        return document


@lru_cache(maxsize=8)
def stored_fits(fits: tuple[Fit, ...]) -> dict[str, StoredFit | None]:
    """Return each fit's stored form by its title. It is cached, since every autosave asks for it."""
    return {shape_title(index, fit): _stored_fit(index, fit) for index, fit in enumerate(fits)}


def _stored_fit(index: int, fit: Fit) -> StoredFit | None:
    """Return a cloud's fit number `index` in its stored form, or None if that could not be read back."""
    try:
        return _FIT_VALIDATOR.validate_python(fit.to_dict()) if index < MAX_SHAPES else None
    except ValidationError:
        return None

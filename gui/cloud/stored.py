"""What a point cloud keeps in a project. These fields are the file format."""

import math
from contextlib import suppress
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, ValidationError, model_validator

from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.progress import Progress
from spheroid.core.records import shapes
from spheroid.core.records.fits import Fit
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.cloud.document.fitted import CloudDisplay, FittedDocument
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.document.result import NO_VALUES
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.stored import Part, Stored

Vector = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Bounded = Annotated[float, Field(ge=-1e30, le=1e30)]
"""Small enough to be drawn, which is done in single precision."""
Place = tuple[Bounded, Bounded, Bounded]
Positive = Annotated[float, Field(ge=1e-30, le=1e30)]
Share = Annotated[float, Field(ge=0, le=1.001)]


class StoredRecord(Part):
    """Its fields have the names of a record's."""

    @classmethod
    def of(cls, record: object) -> Self:
        return cls(**{name: getattr(record, name) for name in cls.model_fields})


class StoredOptions(StoredRecord):
    shape: str = "ellipsoid"
    count: int = 1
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


class _Fit(Part):
    """The keys are those of `spheroid fit --json`. A standard error that nothing fixes is null."""

    method: str = "surface"
    sigma: Positive
    inlier_fraction: Share
    coverage: Share
    reliable: bool
    warnings: tuple[str, ...] = ()
    std_errors: dict[str, float | list[float | None] | None] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key, errors in self.std_errors.items():
            if isinstance(errors, list) and (len(errors),) != np.shape(getattr(self, key, (0, 0, 0)))[:1]:
                raise ValueError(f"the standard errors of {key} do not match it")
        for key in ("axis", "normal", "axes"):
            if not np.allclose(np.linalg.norm(getattr(self, key, (1,)), axis=-1), 1, atol=1e-3):
                raise ValueError(f"{key} must have a length of 1")
        return self

    def as_fit(self, kind: type[shapes.Shape]) -> Fit:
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


class _Ellipsoid(_Fit):
    shape: Literal["ellipsoid"]
    center: Place
    semi_axes: tuple[Positive, Positive, Positive]
    axes: tuple[Vector, Vector, Vector]


class _Sphere(_Fit):
    shape: Literal["sphere"]
    center: Place
    radius: Positive


class _Cylinder(_Fit):
    shape: Literal["cylinder"]
    center: Place
    axis: Vector
    radius: Positive
    length: Bounded


class _Cone(_Fit):
    shape: Literal["cone"]
    apex: Place
    axis: Vector
    half_angle_degrees: float = Field(ge=0, lt=90)
    height_range: tuple[Bounded, Bounded]


class _Plane(_Fit):
    shape: Literal["plane"]
    center: Place
    normal: Vector
    axes: tuple[Vector, Vector]
    size: tuple[Bounded, Bounded]


StoredFit = Annotated[_Ellipsoid | _Sphere | _Cylinder | _Cone | _Plane, Field(discriminator="shape")]
_SHAPES = {
    each.name: each for each in (shapes.Ellipsoid, shapes.Sphere, shapes.Cylinder, shapes.Cone, shapes.Plane)
}


class StoredFitted(Stored):
    display: StoredDisplay = StoredDisplay()
    orthographic: bool = False
    selected: int = Field(0, ge=0)
    step: int | None = Field(None, ge=0)
    """The iteration on show, from 0; null for the result."""
    picked: Vector | None = None

    @classmethod
    def shared(cls, document: FittedDocument[Any]) -> dict[str, Any]:
        view = {name: getattr(document, name) for name in ("orthographic", "selected", "step", "picked")}
        return {**cls.basics(document), **view, "display": StoredDisplay.of(document.state.display)}

    def restore_view(self, document: FittedDocument[Any]) -> None:
        document.set_orthographic(self.orthographic)
        document.select(self.selected if self.selected < len(document.result or ()) else 0)
        document.go_to(self.step)
        document.pick(self.picked)


class StoredCloud(StoredFitted):
    kind: Literal["cloud"] = "cloud"
    options: StoredOptions = StoredOptions()
    regions: tuple[StoredRegion, ...] = ()
    fits: tuple[StoredFit, ...] | None = Field(None, max_length=100)
    """Null where there was no finished fit to keep."""
    checksum: int | None = None
    """Of the points that were fitted. Two scans from one sensor often have the very same size."""

    @classmethod
    def of(cls, document: CloudDocument) -> Self:
        options, regions = StoredOptions.of(document.state.options), map(StoredRegion.of, document.regions)
        work = cls.shared(document) | {"options": options, "regions": tuple(regions)}
        work["checksum"] = document.sample.checksum
        if document.result is not None and not document.needs_fit:
            with suppress(ValidationError):  # A degenerate fit must not keep the rest from being saved.
                return cls.model_validate(work | {"fits": [fit.to_dict() for fit in document.result]})
        return cls.model_validate(work)

    def restore(self, source: Source, store: Store, progress: Progress) -> CloudDocument:
        document = tasks.open_cloud(source, store, progress)
        document.state = CloudState(
            FitOptions(**dict(self.options)),
            tuple(Region(**dict(each)) for each in self.regions),
            display=CloudDisplay(**dict(self.display)),
        )
        is_stale = self.is_stale(source) or self.checksum not in (None, document.sample.checksum)
        # The document opens whatever the fit does, so that its options can be mended. A refit says why.
        if self.fits is None or is_stale:
            with suppress(ValueError, RuntimeError, ArithmeticError):
                tasks.settle(document, store, progress)
        else:
            with suppress(InputError):
                fits = [each.as_fit(_SHAPES[each.shape]) for each in self.fits]
                found = tasks.reinstate(source, document.request, fits, store, progress)
                document.settle(document.request, found)
        self.restore_view(document)
        return document

"""What a project keeps of how a cloud is shown. These fields are the file format."""

from dataclasses import asdict
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field

from spheroid.gui.cloud.document.clipping import Clipping, ClippingBox, SectionPlane
from spheroid.gui.cloud.document.display import CloudDisplay
from spheroid.gui.shell.projects.stored import Part

_VERSION_1_COLOURINGS = (None, "inlier probability", "signed distance", "shape")


def _orthonormal(vectors: Any) -> Any:
    rows = np.atleast_2d(vectors)
    if not np.allclose(rows @ rows.T, np.eye(len(rows)), atol=1e-3):
        raise ValueError("directions must have length 1, and be at right angles")
    return vectors


_Coordinate = Annotated[float, Field(ge=-1e150, le=1e150)]
_Length = Annotated[float, Field(gt=0, le=1e150)]
_Vector = tuple[_Coordinate, _Coordinate, _Coordinate]


class StoredBox(Part):
    center: _Vector
    axes: Annotated[tuple[_Vector, _Vector, _Vector], AfterValidator(_orthonormal)]
    half_sizes: tuple[_Length, _Length, _Length]


class StoredSection(Part):
    point: _Vector
    normal: Annotated[_Vector, AfterValidator(_orthonormal)]
    thickness: _Length | None = None


class StoredClipping(Part):
    box: StoredBox | None = None
    section: StoredSection | None = None


class StoredDisplay(Part):
    colour: str | None = None
    outliers: bool = True
    shapes: bool = True
    point_size: int | None = None
    distance_range: float | None = None
    up: str = "auto"
    left_out: bool = True
    key: bool = True
    marks: bool = True
    points: bool = True
    point_opacity: float | None = None
    shape_opacity: float | None = None
    beside: bool = False
    mesh: bool = True
    depth_shading: bool = True
    dimensions: bool = True
    handles: bool = True
    clipping: StoredClipping = StoredClipping()

    @classmethod
    def of(cls, display: CloudDisplay) -> Self:
        return cls(**asdict(display))

    @property
    def version(self) -> int:
        """The earliest format version that can read it. Version 1 ignores the fields that it lacks."""
        return 1 if self.colour in _VERSION_1_COLOURINGS else 2

    def as_display(self) -> CloudDisplay:
        box, section = self.clipping.box, self.clipping.section
        clipping = Clipping(
            ClippingBox(**dict(box)) if box else None, SectionPlane(**dict(section)) if section else None
        )
        return CloudDisplay(**self.model_dump(exclude={"clipping"}), clipping=clipping)

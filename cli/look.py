"""The flags of `spheroid render` that say how a cloud is shown."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from cyclopts import Parameter

from spheroid.cli.console import report
from spheroid.cli.options import parse_unit
from spheroid.core.errors import InputError
from spheroid.gui.cloud.document import CloudDocument
from spheroid.gui.cloud.document.clipping import Clipping
from spheroid.gui.cloud.document.display import CloudDisplay
from spheroid.gui.cloud.document.measurements import main_dimensions
from spheroid.gui.cloud.document.region import vector
from spheroid.gui.model.camera import Camera

_COLOURINGS = {
    "probability": "inlier probability",
    "distance": "signed distance",
    "shape": "shape",
    "own": "own colours",
    "intensity": "intensity",
    "plain": "plain",
}
_SECTION = re.compile(r"([xyz])(?:([<>])=?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?))?|view")


@dataclass(frozen=True, kw_only=True)
class Look:
    """How a cloud is shown.

    Parameters
    ----------
    up
        The axis of a cloud that points up: auto, x, y, z, -x, -y or -z.
    unit
        The unit of the file's lengths, such as mm, to print with them. Nothing is converted.
    colour
        What the points' colours tell: probability, distance, shape, own, intensity or plain.
    point_opacity
        Of the points or the mesh, from 0, which hides them, to 1.
    shape_opacity
        Of the shapes, from 0, which hides them, to 1.
    side_by_side
        Draw the solid method's ellipsoids beside the object, not within it.
    dimensions
        Draw the main measurements: the distances of opposite faces, and the sizes of curved shapes.
    cutaway
        Cut away the cloud's sides near the camera, as the clipping box does, to see into a room.
    section
        Cut the cloud in half across x, y, z or the view; or keep one side of a plane, as with "z<1.5".
    """

    up: Annotated[str, Parameter(allow_leading_hyphen=True)] = "auto"
    unit: str | None = None
    colour: str | None = None
    point_opacity: float | None = None
    shape_opacity: float | None = None
    side_by_side: bool = False
    dimensions: bool = False
    cutaway: bool = False
    section: str | None = None

    def display(self) -> CloudDisplay:
        """Return the display, without its clipping. Raise an InputError for any flag that is not allowed."""
        colour = None if self.colour is None else _COLOURINGS.get(self.colour.lower())
        if self.colour is not None and colour is None:
            raise InputError(f"--colour must be one of {', '.join(_COLOURINGS)}, not {self.colour!r}.")
        if self.unit is not None:
            parse_unit(self.unit)
        self._parsed_section()
        return CloudDisplay(
            colour,
            points=self.point_opacity != 0,
            point_opacity=self.point_opacity,
            shapes=self.shape_opacity != 0,
            shape_opacity=self.shape_opacity,
            beside=self.side_by_side,
            up=self.up.lower(),
        )

    def apply(self, document: CloudDocument, angles: tuple[float, float] | None) -> None:
        """Set a fitted document's dimensions and, for a camera at `angles`, its clipping."""
        from spheroid.gui.cloud.scene.colouring import colourings, is_solid  # They import VTK, which is slow.
        from spheroid.gui.cloud.scene.extent import Extent
        from spheroid.gui.cloud.scene.transform import SceneTransform

        display, transform, section = document.state.display, SceneTransform.of(document), None
        extent = Extent.of(document.first_sample, transform)
        camera = Camera(*angles) if angles else transform.default_view(document)[0]
        if found := self._parsed_section():
            section = extent.starting_section(camera, found[1] or "view")
            if found[2]:
                axis = np.eye(3)["xyz".index(found[1])]
                point, normal = (
                    np.where(axis, float(found[3]), section.point),
                    axis if found[2] == "<" else -axis,
                )
                section = replace(section, point=vector(point), normal=vector(normal))
        clipping = Clipping(extent.starting_box(camera) if self.cutaway else None, section)
        result = document.result
        kept = tuple(main_dimensions(result, document.listed)) if result and self.dimensions else ()
        document.state = replace(
            document.state,
            display=replace(display, clipping=clipping),
            measurements=kept,
            unit=self.unit and parse_unit(self.unit),
        )
        if self.dimensions and not kept:
            report("warning", f"{document.source.path}: has no reliable shape with a dimension to draw.")
        if not clipping.contains(document.sample.points).any():
            raise InputError(
                f"{document.source.path}: no point is left after the cut, so there is nothing to draw."
            )
        if display.colour and display.colour not in colourings(document.sample):
            report("warning", f"{document.source.path}: has no {display.colour}, so --colour is ignored.")
        if self.side_by_side and not is_solid(document):
            report("warning", "--side-by-side is ignored without --method solid.")

    def _parsed_section(self) -> re.Match[str] | None:
        if self.section is None:
            return None
        if found := _SECTION.fullmatch(self.section.lower().replace(" ", "")):
            return found
        raise InputError(
            f'--section must be x, y, z or view, or a side such as "z<1.5", not {self.section!r}.'
        )

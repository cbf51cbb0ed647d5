"""Which surfaces are drawn, and the opacities that the user has left automatic."""

from typing import Any

from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.scene.colouring import colouring, is_solid

_SURFACE_AROUND_SOLIDS, _DOTS_AROUND_SOLIDS = 0.14, 0.6


def surrounds_solids(document: FittedDocument[Any]) -> bool:
    """Return whether solids are drawn within the object."""
    display = document.state.display
    return is_solid(document) and display.shapes and not display.beside


def fog(document: FittedDocument[Any]) -> float:
    """Return the share by which the farthest parts fade. Loose points have no other sign of depth."""
    return 0 if not document.state.display.depth_shading else 0.25 if document.sample.is_surface else 0.5


def point_opacity(document: FittedDocument[Any]) -> float:
    """Return the opacity of the points or the mesh: by default opaque, unless solids lie within."""
    chosen: float | None = document.state.display.point_opacity
    if chosen is None and surrounds_solids(document):
        return _SURFACE_AROUND_SOLIDS if document.sample.is_surface else _DOTS_AROUND_SOLIDS
    return 1 if chosen is None else chosen


def shape_opacity(document: FittedDocument[Any]) -> float | None:
    """Return the shapes' opacity, or None for a veil over the points."""
    display = document.state.display
    chosen: float | None = display.shape_opacity
    if chosen is None and (is_solid(document) or not display.points or fills_gaps(document)):
        return 1
    return chosen


def repeats_points(document: FittedDocument[Any]) -> bool:
    """Return whether the points already show each shape, in its own colour."""
    return document.state.display.points and colouring(document) == "shape"


def fills_gaps(document: FittedDocument[Any]) -> bool:
    """Return whether trimmed surfaces lie among a dense scan in its colours, and so can close its gaps."""
    sample, displayed = document.sample, document.displayed
    is_scan = sample.is_surface and not (sample.mesh and document.state.display.mesh)
    is_opaque = point_opacity(document) == 1
    return is_scan and is_opaque and bool(displayed and displayed.surfaces) and repeats_points(document)


def shown_surfaces(document: FittedDocument[Any], marked: tuple[int, ...]) -> list[bool]:
    """Return for each displayed shape whether its surface is drawn.

    That of an unreliable shape may reach far beyond its points, so it closes no gaps unless it is `marked`.
    """
    display = document.state.display
    draws_all = display.shape_opacity is not None or not fills_gaps(document)
    return [
        display.shapes and not each.is_hidden and (draws_all or each.fit.reliable or index in marked)
        for index, each in enumerate(document.displayed_shapes)
    ]

"""The unit of length of a LAS file, from its coordinate reference system."""

import math
from typing import Any

_SYMBOLS = {1.0: "m", 0.3048: "ft", 1200 / 3937: "ftUS", 0.001: "mm", 0.01: "cm", 1000.0: "km"}
"""By the unit's length in metres."""
_GEOTIFF_UNITS = {9001: "m", 9002: "ft", 9003: "ftUS"}
_LINEAR_UNITS_KEY, _VERTICAL_UNITS_KEY = 3076, 4099
_DEGREES = "degrees"


def unit_and_notes(header: Any) -> tuple[str, tuple[str, ...]]:
    """Return the unit of a laspy header's coordinates, or "" and a note if x, y and z do not share one."""
    horizontal, vertical = _axis_units(header)
    if horizontal == _DEGREES:
        return "", ("x and y are longitude and latitude, which distorts shapes; project the points first.",)
    if horizontal and vertical and horizontal != vertical and {horizontal, vertical} != {"ft", "ftUS"}:
        return "", (f"x and y are in {horizontal} but z is in {vertical}, which distorts shapes.",)
    return horizontal, ()


def _axis_units(header: Any) -> tuple[str, str]:
    """Return the horizontal and the vertical unit, each "" if not stated."""
    records = [*header.vlrs, *(header.evlrs or ())]
    if not any(record.user_id == "LASF_Projection" for record in records):
        return "", ""
    from pyproj.exceptions import CRSError

    try:
        crs = header.parse_crs()
    except CRSError:  # The points are still good.
        crs = None
    units = [_symbol(axis.unit_conversion_factor) for axis in crs.axis_info] if crs else []
    horizontal, _, vertical = [*units, "", "", ""][:3]
    if crs and crs.is_geographic:
        horizontal = _DEGREES
    if crs and header.global_encoding.wkt:
        return horizontal, vertical
    # GeoTIFF's unit keys override those of the system, and are all that a user-defined one has.
    keys = {key.id: key.value_offset for record in records for key in getattr(record, "geo_keys", ())}
    return (
        _GEOTIFF_UNITS.get(keys.get(_LINEAR_UNITS_KEY, 0), horizontal),
        _GEOTIFF_UNITS.get(keys.get(_VERTICAL_UNITS_KEY, 0), vertical),
    )


def _symbol(metres: float) -> str:
    return next((name for size, name in _SYMBOLS.items() if math.isclose(size, metres, rel_tol=1e-7)), "")

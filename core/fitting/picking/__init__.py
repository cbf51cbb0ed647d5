"""Fitting the surface that the user points at, and refitting known ones, with no new search."""

from typing import TYPE_CHECKING

from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.fitting.picking.picker import Picker
    from spheroid.core.fitting.picking.segments import fit_through, joined_segments
    from spheroid.core.fitting.picking.tuning import Tuner

__all__ = ["Picker", "Tuner", "fit_through", "joined_segments"]
__getattr__ = lazy_exports(
    __name__, {".picker": ["Picker"], ".segments": ["fit_through", "joined_segments"], ".tuning": ["Tuner"]}
)

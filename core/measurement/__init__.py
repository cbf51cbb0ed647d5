"""Measuring fitted shapes, with standard errors. It needs no torch, so the window can use it."""

from spheroid.core.measurement.inspection import inspect
from spheroid.core.measurement.pairs import measure_between
from spheroid.core.measurement.sizes import measure_size
from spheroid.core.measurement.surfaces import measure

__all__ = ["inspect", "measure", "measure_between", "measure_size"]

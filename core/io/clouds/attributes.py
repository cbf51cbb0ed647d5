"""Colours and intensity, from the many ways in which files store them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Colours

_CHANNEL_NAMES = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
_PACKED_NAMES = ("rgb", "rgba")
_INTENSITY_NAMES = ("intensity", "scalar_intensity", "reflectance", "scalar_reflectance")
ATTRIBUTE_NAMES = frozenset(sum(_CHANNEL_NAMES, _PACKED_NAMES + _INTENSITY_NAMES))
"""The lower-case names of the fields that `named_colours` and `named_intensity` read."""


def named_colours(fields: Mapping[str, Any]) -> Colours | None:
    """Return the colours among a file's `fields`: three channels, or PCL's packed 32 bits."""
    for names in _CHANNEL_NAMES:
        if all(_is_column(fields.get(name)) for name in names):
            return scaled_colours([fields[name] for name in names])
    for name in _PACKED_NAMES:
        if _is_column(packed := fields.get(name)) and packed.dtype.itemsize == 4:
            bits = packed.view(packed.dtype.byteorder + "u4")
            return varying(np.stack([(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=1))
    return None


def named_intensity(fields: Mapping[str, Any]) -> Floats | None:
    """Return the intensity among a file's `fields`."""
    found = (fields[name] for name in _INTENSITY_NAMES if _is_column(fields.get(name)))
    return next((varying(values.astype(np.float32)) for values in found), None)


def scaled_colours(channels: Sequence[NDArray[Any]], white: float | None = None) -> Colours | None:
    """Return three `channels` `(N,)` as colours, or None if those are all the same. NaN becomes black.

    Without a stated `white`, it is the first of 1, 255 and 65535 that no value exceeds. The type is no guide:
    many programs put 8-bit values into the 16-bit fields of LAS.
    """
    if white is None:
        largest = max(np.fmax.reduce(channel, initial=0) for channel in channels)
        white = 1 if largest <= 1 else 255 if largest <= 255 else 65535
    colours = np.empty((len(channels[0]), 3), np.uint8)
    for index, channel in enumerate(channels):
        scaled = np.multiply(channel, 255 / white, dtype=np.float32)
        colours[:, index] = np.nan_to_num(scaled, copy=False).clip(0, 255).round()
    return varying(colours)


def varying(values: NDArray[Any]) -> NDArray[Any] | None:
    """Return `values`, or None if all rows that are not NaN are equal."""
    columns = values.T if values.ndim > 1 else [values]
    return values if len(values) and any(np.fmin.reduce(c) < np.fmax.reduce(c) for c in columns) else None


def _is_column(values: Any) -> TypeGuard[NDArray[Any]]:
    return isinstance(values, np.ndarray) and values.ndim == 1

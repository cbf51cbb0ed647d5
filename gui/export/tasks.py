"""Drawing and saving pictures.

They have a worker of their own, since the detector's Triton crashes if Mesa has loaded its LLVM first.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageChops, ImageColor

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.progress import Progress, silent
from spheroid.gui.export.document import (
    VECTORS,
    ExportRequest,
    Film,
    Orbit,
    Screenshot,
    format_of,
    formats_for,
)
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Document
from spheroid.gui.model.exports import Chart, Drawing

if TYPE_CHECKING:
    from spheroid.gui.export.scene import OffscreenRenderer

_MOST_FRAMES = 240
_LAST_FRAME_MS = 1500
_COMMON_COLOURS, _VISIBLY_OFF = 207, 16
_DPI = (300, 300)
_SAVING: dict[str, dict[str, Any]] = {
    "PNG": {},
    "JPEG": {"quality": 95, "subsampling": 0},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}


def draw(order: ExportRequest, store: Store, progress: Progress) -> Image.Image:
    """Of an animation, one frame."""
    match subject := order.subject:
        case Chart() | Drawing():
            from spheroid.gui.render.figure import figure_picture

            return figure_picture(subject, order.size, order.palette, order.transparent)
        case Orbit():
            return draw(replace(order, subject=subject.document), store, progress)
        case Film():
            (picture,) = _frames(replace(order, subject=replace(subject, frames=subject.frames[-1:])), store)
            return picture
        case Screenshot():
            picture = subject.window.convert("RGB")
            if subject.document:
                inner = replace(order, size=subject.view[2:])
                with _studio(subject.document, inner, subject.zoom) as studio:
                    picture.paste(studio.picture(), subject.view[:2])
            return picture
        case _:
            with _studio(subject, order) as studio:
                return studio.picture()


def save(order: ExportRequest, path: Path, store: Store, progress: Progress) -> None:
    subject = order.subject
    kind = format_of(path, formats_for(type(subject)), transparent=order.transparent)
    content = BytesIO()  # A process that is killed while it draws leaves no scratch file.
    if isinstance(subject, Orbit | Film):
        _save_gif(content, order, subject, store, progress)
    elif isinstance(subject, Chart | Drawing) and kind in VECTORS:
        from spheroid.gui.render.figure import figure_bytes

        content.write(figure_bytes(subject, order.size, order.palette, order.transparent, kind))
    else:
        draw(order, store, progress).save(content, kind, dpi=_DPI, **_SAVING[kind])
    with replacing(path, progress) as scratch:
        scratch.write_bytes(content.getbuffer())


def _save_gif(
    content: BytesIO, order: ExportRequest, subject: Orbit | Film, store: Store, progress: Progress
) -> None:
    count, step_ms = (
        subject.count if isinstance(subject, Orbit) else len(subject.frames),
        subject.seconds_each * 1000,
    )
    if not count:
        raise InputError("The animation has no frames.")
    if isinstance(subject, Film) and count > _MOST_FRAMES:
        kept = [subject.frames[round(i * (count - 1) / (_MOST_FRAMES - 1))] for i in range(_MOST_FRAMES)]
        order = replace(order, subject=replace(subject, frames=kept))
        count, step_ms = _MOST_FRAMES, step_ms * count / _MOST_FRAMES
    frames = []
    for number, picture in enumerate(_frames(order, store), 1):
        progress(number / (count + 1), f"Drawing frame {number} of {count}")
        frames.append(_in_few_colours(picture, order.palette.background))
    durations = [max(round(step_ms, -1), 20)] * count  # A GIF counts hundredths, and browsers want two.
    if isinstance(subject, Film):
        durations[-1] = max(durations[-1], _LAST_FRAME_MS)
    frames[0].save(content, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _in_few_colours(picture: Image.Image, background: str) -> Image.Image:
    """The background gets an entry of its own, or it would flicker. Some are kept for thin lines."""
    pixels, colour = np.asarray(picture), ImageColor.getrgb(background)
    common = picture.quantize(_COMMON_COLOURS, Image.Quantize.MEDIANCUT)
    entries, palette = np.array(common), bytes(common.getpalette() or []).ljust(3 * _COMMON_COLOURS)
    is_off = (np.asarray(ImageChops.difference(common.convert("RGB"), picture)) > _VISIBLY_OFF).any(axis=-1)
    if is_off.any():
        rare = Image.fromarray(pixels[is_off][None]).quantize(
            255 - _COMMON_COLOURS, Image.Quantize.MAXCOVERAGE
        )
        entries[is_off] = _COMMON_COLOURS + np.asarray(rare)[0]
        palette += bytes(rare.getpalette() or [])
    entries[(pixels == colour).all(axis=-1)] = 255
    few = Image.fromarray(entries)
    few.putpalette(palette.ljust(3 * 255) + bytes(colour))
    return few


def _frames(order: ExportRequest, store: Store) -> Iterator[Image.Image]:
    subject = order.subject
    if isinstance(subject, Orbit):
        with _studio(subject.document, order) as studio:
            yield from studio.orbit(subject.count)
    elif isinstance(subject, Film):
        if documents := [frame for frame in subject.frames if isinstance(frame, Document)]:
            with _studio(subject.framed_on, order) as studio:
                yield from studio.film(documents)
        else:
            yield from (draw(replace(order, subject=frame), store, silent) for frame in subject.frames)


@contextmanager
def _studio(
    document: Document[Any], order: ExportRequest, scale: float | None = None
) -> "Iterator[OffscreenRenderer]":
    from spheroid.gui.export.scene import OffscreenRenderer

    with closing(
        OffscreenRenderer(document, order.size, order.palette, transparent=order.transparent, scale=scale)
    ) as studio:
        if order.angles:
            studio.scene.document.set_camera(studio.scene.home(order.size, order.angles))
        yield studio

"""Drawing and saving pictures.

These tasks run in the render worker, since the detector's Triton crashes if Mesa has loaded its LLVM first.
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
    FrameSequence,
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

_MAX_FRAMES = 240
_LAST_FRAME_MS = 1500
_COMMON_COLOURS, _VISIBLE_ERROR = 207, 16
_DPI = (300, 300)
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {},
    "JPEG": {"quality": 95, "subsampling": 0},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}


def draw(request: ExportRequest, store: Store, progress: Progress) -> Image.Image:
    """Return the requested picture; for an animation, one frame."""
    match content := request.content:
        case Chart() | Drawing():
            from spheroid.gui.render.figure import figure_picture

            return figure_picture(content, request.size, request.palette, request.transparent)
        case Orbit():
            return draw(replace(request, content=content.document), store, progress)
        case FrameSequence():
            (picture,) = _frames(
                replace(request, content=replace(content, frames=content.frames[-1:])), store
            )
            return picture
        case Screenshot():
            picture = content.window.convert("RGB")
            if content.document:
                inner = replace(request, size=content.view[2:])
                with _renderer(content.document, inner, content.zoom) as renderer:
                    picture.paste(renderer.picture(), content.view[:2])
            return picture
        case _:
            with _renderer(content, request) as renderer:
                return renderer.picture()


def save(request: ExportRequest, path: Path, store: Store, progress: Progress) -> None:
    """Draw the request and write it to `path`, in the format that its suffix names."""
    content = request.content
    kind = format_of(path, formats_for(type(content)), transparent=request.transparent)
    buffer = BytesIO()  # A process that is killed while it draws leaves no scratch file.
    if isinstance(content, Orbit | FrameSequence):
        _save_gif(buffer, request, content, store, progress)
    elif isinstance(content, Chart | Drawing) and kind in VECTORS:
        from spheroid.gui.render.figure import figure_bytes

        buffer.write(figure_bytes(content, request.size, request.palette, request.transparent, kind))
    else:
        draw(request, store, progress).save(buffer, kind, dpi=_DPI, **_SAVE_OPTIONS[kind])
    with replacing(path, progress) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def _save_gif(
    buffer: BytesIO, request: ExportRequest, content: Orbit | FrameSequence, store: Store, progress: Progress
) -> None:
    """Write the animation to `buffer` as a looping GIF of at most `_MAX_FRAMES` frames."""
    count = content.count if isinstance(content, Orbit) else len(content.frames)
    step_ms = content.seconds_each * 1000
    if not count:
        raise InputError("The animation has no frames.")
    if isinstance(content, FrameSequence) and count > _MAX_FRAMES:
        kept = [content.frames[round(i * (count - 1) / (_MAX_FRAMES - 1))] for i in range(_MAX_FRAMES)]
        request = replace(request, content=replace(content, frames=kept))
        count, step_ms = _MAX_FRAMES, step_ms * count / _MAX_FRAMES
    frames = []
    for number, picture in enumerate(_frames(request, store), 1):
        progress(number / (count + 1), f"Drawing frame {number} of {count}")
        frames.append(_quantize(picture, request.palette.background))
    durations = [max(round(step_ms, -1), 20)] * count  # A GIF counts hundredths, and browsers want two.
    if isinstance(content, FrameSequence):
        durations[-1] = max(durations[-1], _LAST_FRAME_MS)
    frames[0].save(buffer, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _quantize(picture: Image.Image, background: str) -> Image.Image:
    """Return `picture` in 256 colours.

    The background gets an exact entry, so that it does not flicker. Some entries are kept for rare colours,
    such as those of thin lines.
    """
    pixels, colour = np.asarray(picture), ImageColor.getrgb(background)
    common = picture.quantize(_COMMON_COLOURS, Image.Quantize.MEDIANCUT)
    entries, palette = np.array(common), bytes(common.getpalette() or []).ljust(3 * _COMMON_COLOURS)
    is_off = (np.asarray(ImageChops.difference(common.convert("RGB"), picture)) > _VISIBLE_ERROR).any(axis=-1)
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


def _frames(request: ExportRequest, store: Store) -> Iterator[Image.Image]:
    """Yield the pictures of the request's animation."""
    content = request.content
    if isinstance(content, Orbit):
        with _renderer(content.document, request) as renderer:
            yield from renderer.orbit(content.count)
    elif isinstance(content, FrameSequence):
        if documents := [frame for frame in content.frames if isinstance(frame, Document)]:
            with _renderer(content.camera_document, request) as renderer:
                yield from renderer.frames(documents)
        else:
            yield from (draw(replace(request, content=frame), store, silent) for frame in content.frames)


@contextmanager
def _renderer(
    document: Document[Any], request: ExportRequest, scale: float | None = None
) -> "Iterator[OffscreenRenderer]":
    """Yield an off-screen renderer of `document` for the request, and close it afterwards."""
    from spheroid.gui.export.scene import OffscreenRenderer

    with closing(
        OffscreenRenderer(
            document, request.size, request.palette, transparent=request.transparent, scale=scale
        )
    ) as renderer:
        if request.angles:
            renderer.scene.document.set_camera(renderer.scene.home(request.size, request.angles))
        yield renderer

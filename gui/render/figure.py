"""A chart or a drawing as a matplotlib figure, saved as vectors or drawn to an image."""

from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from spheroid.gui.model.camera import Size
from spheroid.gui.model.exports import Chart, Drawing
from spheroid.gui.model.palette import Palette
from spheroid.gui.render.chart import draw_chart

_SHORTER_INCHES = 3.2
"""The figure's shorter side at any size in pixels, so that lines and text keep their proportions."""


def figure_bytes(
    content: Chart | Drawing, size: Size, palette: Palette, transparent: bool, kind: str
) -> bytes:
    """Return the figure as a file in the matplotlib format `kind`."""
    dpi = min(size) / _SHORTER_INCHES
    with matplotlib.rc_context(_style(palette)):
        # The half pixel keeps rounding from cutting off a row.
        figure = Figure(((size[0] + 0.5) / dpi, (size[1] + 0.5) / dpi), dpi)
        if isinstance(content, Chart):
            draw_chart(content, figure, palette)
        else:
            content.draw(figure, palette)
        figure.savefig(stream := BytesIO(), format=kind, dpi=dpi, transparent=transparent)
    return stream.getvalue()


def figure_picture(content: Chart | Drawing, size: Size, palette: Palette, transparent: bool) -> Image.Image:
    """Return the figure as an image of `size`."""
    times = -(-320 // min(size))  # FreeType refuses letters of less than a pixel.
    large = size[0] * times, size[1] * times
    picture = Image.frombytes("RGBA", large, figure_bytes(content, large, palette, transparent, "rgba"))
    return picture.convert("RGBA" if transparent else "RGB").resize(size, Image.Resampling.LANCZOS)


def _style(palette: Palette) -> dict[Any, Any]:
    """Return matplotlib's settings for `palette`, independent of the user's matplotlibrc."""
    return {
        **{name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"},
        **dict.fromkeys(("figure.facecolor", "axes.facecolor"), palette.background),
        **dict.fromkeys(("text.color", "axes.labelcolor"), palette.ink),
        **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), palette.muted),
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titleweight": "bold",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "svg.fonttype": "none",  # Text stays text.
        "pdf.fonttype": 42,  # Publishers refuse Type 3.
    }

"""Finding a font for a label, which may be in any script."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib

_BUNDLED = Path(matplotlib.get_data_path(), "fonts", "ttf")


def bundled_font(face: str = "DejaVuSans") -> Path:
    """Return the file of a font that comes with matplotlib, and so is the same on every system."""
    return _BUNDLED / f"{face}.ttf"


def font_file_for(text: str) -> Path:
    """Return the default font or, if it lacks glyphs for `text`, the installed one that lacks fewest."""
    if text.isascii() or not _missing_glyphs(bundled_font(), text):
        return bundled_font()
    faces = _installed()
    if whole := next((face for face in faces if not _missing_glyphs(face, text)), None):
        faces.insert(0, faces.pop(faces.index(whole)))  # The next label is probably in the same script.
        return whole
    return min([bundled_font(), *faces], key=lambda face: _missing_glyphs(face, text))


def font_family_for(text: str) -> str:
    """Return the family name of `font_file_for(text)`, as an SVG file refers to it."""
    from matplotlib.ft2font import FT2Font

    return FT2Font(str(font_file_for(text))).family_name


@cache
def _installed() -> list[Path]:
    """Return the system's upright fonts of regular weight, sans-serif ones first."""
    from matplotlib.font_manager import fontManager

    plain = (
        each for each in fontManager.ttflist if each.style == "normal" and each.weight in range(300, 501)
    )
    faces = dict.fromkeys(Path(each.fname) for each in sorted(plain, key=lambda each: "Serif" in each.name))
    # The LastResort font has only placeholder glyphs.
    return [face for face in faces if face.parent != _BUNDLED and "LastResort" not in face.name]


def _missing_glyphs(face: Path, text: str) -> int:
    """Return how many characters of `text` the font lacks."""
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):  # It may have been removed since matplotlib listed it.
        font = FT2Font(str(face))
        return sum(not font.get_char_index(ord(letter)) for letter in text)
    return len(text)

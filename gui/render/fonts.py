"""Finding a font for a label, which may be in any script."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib

_BUNDLED = Path(matplotlib.get_data_path(), "fonts", "ttf")


def bundled_font(face: str = "DejaVuSans") -> Path:
    """A font that comes with matplotlib, and so is the same on every system."""
    return _BUNDLED / f"{face}.ttf"


def font_file_for(text: str) -> Path:
    """The usual font or, if it lacks some of the letters, the installed one that lacks the fewest."""
    if text.isascii() or not _lacking(bundled_font(), text):
        return bundled_font()
    faces = _installed()
    if whole := next((face for face in faces if not _lacking(face, text)), None):
        faces.insert(0, faces.pop(faces.index(whole)))  # The next label is probably in the same script.
        return whole
    return min([bundled_font(), *faces], key=lambda face: _lacking(face, text))


def font_family_for(text: str) -> str:
    """That font's name, by which an SVG file refers to it."""
    from matplotlib.ft2font import FT2Font

    return FT2Font(str(font_file_for(text))).family_name


@cache
def _installed() -> list[Path]:
    from matplotlib.font_manager import fontManager

    plain = (
        each for each in fontManager.ttflist if each.style == "normal" and each.weight in range(300, 501)
    )
    faces = dict.fromkeys(Path(each.fname) for each in sorted(plain, key=lambda each: "Serif" in each.name))
    # A last resort has every letter, but only as a placeholder.
    return [face for face in faces if face.parent != _BUNDLED and "LastResort" not in face.name]


def _lacking(face: Path, text: str) -> int:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):  # It may have been removed since matplotlib listed it.
        letters = FT2Font(str(face))
        return sum(not letters.get_char_index(ord(letter)) for letter in text)
    return len(text)

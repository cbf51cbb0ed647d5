"""Counts and lists, as messages word them."""

from collections.abc import Iterable
from pathlib import Path


def counted(number: int, noun: str) -> str:
    """Return `number` with `noun` in the singular or plural, as in "1 box" or "1,200 boxes"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith(("x", "s")) else "s")


def list_images(paths: Iterable[Path]) -> str:
    """Return the first three image paths and a count of the rest, or "no images"."""
    names = [str(path) for path in paths]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "") or "no images"


def list_names(paths: Iterable[Path]) -> str:
    """Return `list_images` of the file names alone."""
    return list_images(Path(path.name) for path in paths)

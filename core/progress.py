"""How long jobs report progress and learn that they are no longer wanted."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and what is going on. It cancels the job by raising."""


def silent(fraction: float, message: str) -> None:
    """The progress callback that ignores every report."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """A callback for a step that takes `progress` from `start` to `end`."""
    return lambda fraction, message: progress(start + (end - start) * fraction, message)

"""How long-running jobs report progress and are cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""A callback that takes the share done, from 0 to 1, and a message. It cancels the job by raising."""


def silent(fraction: float, message: str) -> None:
    """Ignore a progress report. This is the default callback."""


def sub_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps a step's progress from 0 to 1 onto `start` to `end` of `progress`."""
    return lambda fraction, message: progress(start + (end - start) * fraction, message)

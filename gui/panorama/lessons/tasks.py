"""The worker's tasks for Understand GLDL."""

from collections.abc import Callable
from typing import TypeVar

from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store

T = TypeVar("T")


def compute(work: Callable[[Progress], T], store: Store, progress: Progress) -> T:
    """Many steps on a few boxes, which neither a GPU nor more threads make quicker."""
    from spheroid.core.device import single_threaded

    with single_threaded():
        return work(progress)

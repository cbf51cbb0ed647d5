"""The worker's tasks for Understand GLDL."""

from collections.abc import Callable
from typing import TypeVar

from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store

T = TypeVar("T")


def compute(work: Callable[[Progress], T], store: Store, progress: Progress) -> T:
    """Run `work` as a task on one thread, since more threads only slow a loop over a few boxes."""
    from spheroid.core.device import single_threaded

    with single_threaded():
        return work(progress)

"""Clocks and scales that the benchmarks share."""

import resource
import sys
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def timed(job: Callable[[], T], runs: int = 1) -> tuple[float, T]:
    """The shortest of the runs in seconds, and the result."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def peak_megabytes(usage: resource.struct_rusage | None = None) -> float:
    """By default of this process. On Linux a new process starts from its parent's peak."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6

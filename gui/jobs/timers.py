"""The timer that delays or debounces a call."""

from collections.abc import Callable

from PyQt6.QtCore import QObject, QTimer


def single_shot_timer(parent: QObject, slot: Callable[[], object], interval_ms: int = 0) -> QTimer:
    """Return a stopped timer that calls `slot` once, `interval_ms` after its latest start."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(interval_ms)
    timer.timeout.connect(slot)
    return timer

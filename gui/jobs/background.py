"""Short work for the window that must not wait behind the worker's, such as reading the next panorama."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

T = TypeVar("T")


class BackgroundThread(QObject):
    """One thread, on which a request replaces any that is still waiting."""

    _finished = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self._pool = ThreadPoolExecutor(1)
        self._callbacks: dict[Future[Any], Callable[[Future[Any]], object]] = {}
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return not self._callbacks

    def submit(self, work: Callable[[], T], then: Callable[[Future[T]], object]) -> None:
        """Run `work` on the thread, and then call `then` with its future on the main thread."""
        self._callbacks = {future: each for future, each in self._callbacks.items() if not future.cancel()}
        future = self._pool.submit(work)
        self._callbacks[future] = then
        future.add_done_callback(self._finished.emit)

    def close(self) -> None:
        self._callbacks.clear()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _deliver(self, future: Future[Any]) -> None:
        if then := self._callbacks.pop(future, None):
            then(future)

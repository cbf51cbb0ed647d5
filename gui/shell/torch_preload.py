"""Importing torch into the window's process in the background."""

import gc
import sys
from collections.abc import Iterable
from importlib import import_module
from threading import Event, Thread

is_done = Event()


def start(modules: Iterable[str]) -> None:
    """Import torch and then `modules` on a thread, and set `is_done` at the end."""
    Thread(target=_load, args=(modules,)).start()


def _load(modules: Iterable[str]) -> None:
    """Import torch and `modules`, with the interpreter tuned so that the window stays responsive."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 10)  # The window waits this long at each of its calls into Qt.
    gc.disable()
    try:
        import torch

        torch.set_num_threads(1)  # The window's computations are too small to gain from more.
        for module in modules:
            import_module(module)
    finally:
        gc.freeze()  # Otherwise each full collection walks every module's objects, for over 100 ms.
        gc.enable()
        sys.setswitchinterval(usual)
        is_done.set()

"""Loading torch into the window's process, for box geometry, without holding up the window."""

import gc
import sys
from threading import Event, Thread

is_done = Event()


def start() -> None:
    Thread(target=_load_torch).start()


def _load_torch() -> None:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 10)  # The window waits this long at each of its calls into Qt.
    gc.disable()
    try:
        import torch

        torch.set_num_threads(1)  # Box geometry is too small to gain from more.
    finally:
        gc.freeze()  # Or each full collection would walk every module's objects, for over 100 ms.
        gc.enable()
        sys.setswitchinterval(usual)
        is_done.set()

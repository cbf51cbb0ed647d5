"""Loading torch into the window's process, for box geometry, without holding up the window."""

import ctypes
import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from threading import Event, Thread

is_done = Event()


def start() -> None:
    Thread(target=_load_torch).start()


def _load_torch() -> None:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 10)  # The window waits this long at each of its calls into Qt.
    gc.disable()
    try:
        _link_libraries()
        import torch

        torch.set_num_threads(1)  # Box geometry is too small to gain from more.
    finally:
        gc.freeze()  # Or each full collection would walk every module's objects, for over 100 ms.
        gc.enable()
        sys.setswitchinterval(usual)
        is_done.set()


def _link_libraries() -> None:
    """Python holds its lock while it links a module, but not during a call through ctypes."""
    spec = find_spec("torch")
    if sys.platform == "linux" and spec and spec.origin:
        folder = Path(spec.origin).with_name("lib")
        for name, scope in (("global_deps", os.RTLD_GLOBAL), ("python", os.RTLD_LOCAL)):
            ctypes.CDLL(None).dlopen(bytes(folder / f"libtorch_{name}.so"), os.RTLD_NOW | scope)

"""Choosing where torch computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from spheroid.core.errors import InputError

HOST = torch.device("cpu")
# How the two errors of torch's MPSAllocator.mm begin: the memory is full, or one buffer exceeds Metal's limit.
_MPS_MEMORY_ERRORS = ("MPS backend out of memory", "Invalid buffer size")


def pick_device(name: str = "auto", *, worth_a_gpu: bool = True) -> torch.device:
    """The device called `name`. "auto" is CUDA, then MPS, then the CPU, where small jobs always stay."""
    name = name.strip().lower()
    if name == "auto":
        return _best_device() if worth_a_gpu else HOST
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or (":" in name and not index.isdecimal()):
        raise InputError(f"There is no device called {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if kind == "cpu":
        return HOST
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if kind != _best_device().type or int(index or 0) >= count:
        raise InputError(f"The device {name} is not available. In use: {describe_device()}.")
    return torch.device(name)


def describe_device(name: str = "auto") -> str:
    """The device in words, with the reason where "auto" falls back on the CPU."""
    device = pick_device(name)
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    if _best_device().type != "cpu":
        return "CPU (chosen)"
    if torch.backends.cuda.is_built() or torch.backends.mps.is_built():
        return "CPU (no usable GPU was found)"
    return "CPU (this build of PyTorch has no GPU support)"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is torch's report that a GPU, CUDA or MPS, has run out of memory.

    Every such error is a RuntimeError. MPS has no type of its own for it, so its message is tested.
    """
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and str(error).startswith(_MPS_MEMORY_ERRORS)
    )


def widest_float(device: torch.device) -> torch.dtype:
    """float64, except on Apple's GPUs, which lack it."""
    return torch.float32 if device.type == "mps" else torch.float64


def host_array(length: int, dtype: type[np.generic]) -> torch.Tensor:
    """Zeros for a value a point. In NumPy's huge pages, first touched by all cores, they are far quicker."""
    return torch.from_numpy(np.empty(length, dtype)).zero_()


@contextmanager
def single_threaded(wanted: bool = True) -> Iterator[None]:
    """Tiny operations lose more in waking torch's threads than they gain, above all on a busy CPU."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")

"""The group of processes that train together under `torchrun`. Without it, the group is one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from spheroid.core.device import HOST, pick_device


@dataclass(frozen=True)
class ProcessGroup:
    """This process's device and rank, and the number of processes."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, the only process that writes files."""
        return self.rank == 0

    def data_parallel(self, network: nn.Module) -> nn.Module:
        """Return the network, wrapped so that its gradients are averaged over the processes."""
        return nn.parallel.DistributedDataParallel(network) if self.world_size > 1 else network

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over all processes."""
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=HOST)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()


@contextmanager
def join_process_group(device_name: str) -> Iterator[ProcessGroup]:
    """Join the group that `torchrun`'s environment describes, if any, for the duration of the block."""
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    else:
        device = HOST  # MPS has no distributed backend.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()

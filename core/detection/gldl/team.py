"""The processes that train together under `torchrun`. Without it, the team is one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from spheroid.core.device import HOST, pick_device


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes."""
        return self.rank == 0

    def sharing(self, network: nn.Module) -> nn.Module:
        """The network, with gradients that are averaged over the team."""
        return nn.parallel.DistributedDataParallel(network) if self.size > 1 else network

    def highest(self, *values: float) -> list[float]:
        """Each process has its own clock and its own Ctrl+C, but all must act alike."""
        if self.size == 1:
            return list(values)
        agreed = torch.tensor(values, dtype=torch.float64, device=HOST)
        distributed.all_reduce(agreed, distributed.ReduceOp.MAX)
        return agreed.tolist()


@contextmanager
def joining(device_name: str) -> Iterator[Team]:
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield Team(device)
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    else:
        device = HOST  # Apple's GPUs cannot share gradients.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()

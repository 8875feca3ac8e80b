"""Several processes under torchrun. Each takes a share of the rows, and sums are all-reduced."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def share(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add(self, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Every process gets the same sums, so all of them take the same decisions."""
        if self.size > 1:
            tensors = tuple(tensor.contiguous() for tensor in tensors)
            for tensor in tensors:
                dist.all_reduce(tensor)
        return tensors


ALONE = Team()


def current_team() -> Team:
    return Team(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


@contextmanager
def joined(team: Team, device: torch.device) -> Iterator[None]:
    """Connect the processes. If one dies its connections close, and the others' next sum fails."""
    if team.size == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()

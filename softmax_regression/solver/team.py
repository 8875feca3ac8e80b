"""Several processes under torchrun. Each takes a share of the rows, and sums are all-reduced."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from ..base.errors import UserError
from .devices import own_device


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
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE") or "1"
    if size == "1":
        return ALONE
    if not (rank and rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise UserError(
            f"the environment has WORLD_SIZE={size}, but {f'RANK={rank}' if rank else 'no RANK'}. "
            "Start several processes with torchrun, or unset WORLD_SIZE to run one."
        )
    return Team(int(rank), int(size))


@contextmanager
def joined(team: Team, device: torch.device) -> Iterator[None]:
    """Connect the processes. If one dies its connections close, and the others' next sum fails."""
    if team.size == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(own_device(device).index or 0)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()

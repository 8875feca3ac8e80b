"""Checking a torch device before any work is done on it."""

import os

import torch

from ..base.errors import UserError


def own_device(name: str | torch.device) -> torch.device:
    """Under torchrun, a plain "cuda" is this process's own GPU, so that none opens another's."""
    device = torch.device(name)
    if device.type == "cuda" and device.index is None and "LOCAL_RANK" in os.environ:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    return device


def usable_device(name: str | torch.device, float64: bool = True) -> torch.device:
    """The exact solver needs float64, which Apple's MPS lacks. Adam does not."""
    try:
        device = own_device(name)
        if device.type != "cpu":
            torch.zeros(1, dtype=torch.float64 if float64 else torch.float32, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise UserError(f"device '{name}' is not available ({reason}). Use device cpu.") from None
    return device

"""Checking a torch device before any work is done on it."""

import torch

from ..base.errors import UserError


def usable_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        if device.type != "cpu":
            torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise UserError(f"device '{name}' is not available ({reason}). Use device cpu.") from None
    return device

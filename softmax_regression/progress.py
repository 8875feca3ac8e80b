"""A progress bar for long work, on a terminal only."""

from typing import Any

from tqdm import tqdm

from .solver.team import current_team


def progress_bar(description: str, unit: str, **options: Any) -> tqdm:
    disable = None if current_team().rank == 0 else True  # None: unless it is a terminal
    return tqdm(desc=description, unit=f" {unit}", delay=1, leave=False, disable=disable, **options)

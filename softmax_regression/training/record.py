"""What training gives, by whichever solver."""

from dataclasses import dataclass
from typing import Any

from ..saved.model import SavedModel
from ..solver import SearchPath
from .network import Network
from .validation import OutOfFold


@dataclass(frozen=True)
class Training:
    model: SavedModel | Network  # either turns encoded rows into logits
    history: dict[str, list[Any]]
    C: float
    path: SearchPath | None = None
    problem: str | None = None  # why it has not converged
    interrupted: bool = False
    out_of_fold: OutOfFold | None = None
    grouped: OutOfFold | None = None  # scored again, with a possible group's rows kept together

"""Rows as float32 tensors on the device, for adam and sgd."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from .base import limits
from .base.arrays import spans
from .base.errors import UserError
from .config import Settings
from .dataset import Dataset, Part
from .solver.objective import penalty_strengths

HELD_CELLS = 2**27  # a larger matrix, sparse or mapped, is converted a batch at a time


class Tensors:
    """Indexing gives (features, labels, weights). The weights have a mean of 1."""

    def __init__(self, part: Part, weights: np.ndarray | None, width: int, device: str) -> None:
        self.part, self.width, self.device = part, width, device
        self.y = torch.as_tensor(part.y, device=device)
        self.weights = self._normalised(weights)
        self.x: Tensor | None = None
        if isinstance(part.X, np.ndarray):
            self.x = self._convert(slice(None))
        elif len(part) * width <= HELD_CELLS:
            self.x = self._all()

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, where: slice | Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self.x is None and isinstance(where, slice) and where == slice(None):
            self.x = self._all()
        if self.x is None:
            x = self._convert(where if isinstance(where, slice) else where.numpy())
        else:
            x = self.x[where]
        return x, self.y[where], self.weights[where]

    def reweighted(self, weights: np.ndarray | None) -> Tensors:
        """The same rows, in the same memory."""
        other = copy.copy(self)
        other.weights = self._normalised(weights)
        return other

    def _normalised(self, weights: np.ndarray | None) -> Tensor:
        weights = np.ones(len(self)) if weights is None else weights / weights.mean()
        return torch.as_tensor(weights, dtype=torch.float32, device=self.device)

    def _all(self) -> Tensor:
        x = torch.empty(len(self), self.width, device=self.device)
        for span in spans(len(self), self.width):
            x[span] = self._convert(span)
        return x

    def _convert(self, where: slice | np.ndarray) -> Tensor:
        return torch.as_tensor(self.part.dense(where), dtype=torch.float32, device=self.device)


def training_tensors(data: Dataset, settings: Settings) -> tuple[Tensors, float]:
    """The rows, and the ridge on the mean loss that gives the same optimum as newton's C."""
    width, count = len(data.features.names), len(data.train)
    batch = min(settings.batch_size or count, count)
    if batch * max(width, len(data.classes)) > limits.BATCH_CELLS:
        raise UserError(
            f"{batch:,} rows are too many for one step. Set --batch_size 256, or use --solver "
            "newton."
        )
    weights = data.fitting_weights(settings)
    _, l2 = penalty_strengths(settings.fixed_C or math.inf, 0.0, len(data.classes))
    ridge = l2 / (count if weights is None else weights.sum())
    return Tensors(data.train, weights, width, settings.device), float(ridge)

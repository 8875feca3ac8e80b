"""Rows as float32 tensors on the device, for adam and sgd."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..base import limits
from ..base.arrays import spans
from ..base.errors import UserError
from ..datasets.encoded import Part
from ..settings import Settings
from ..solver import penalty_strengths
from .dataset import Dataset

HELD_CELLS = 2**27  # a larger matrix, sparse or mapped, is converted a batch at a time


class Tensors:
    def __init__(self, part: Part, width: int, class_weight: str | None, device: str) -> None:
        self.part, self.width, self.device = part, width, device
        self.n_classes = len(part.source.classes)
        self.y = torch.as_tensor(part.y, device=device)
        self._fitting = self._with_mean_one(part.fitting_weights(class_weight))
        self._scoring = self._with_mean_one(part.weights)
        self._x: Tensor | None = None
        if isinstance(part.X, np.ndarray):
            self._x = self._convert(slice(None))
        elif len(part) * width <= HELD_CELLS:
            self._x = self._all()

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, where: slice | Tensor) -> tuple[Tensor, Tensor]:
        """Features and targets for `nn.CrossEntropyLoss`.

        Where rows have weights, a target is the row's weight at its class and zero elsewhere,
        so that the plain loss is the weighted mean.
        """
        if self._x is None and isinstance(where, slice) and where == slice(None):
            self._x = self._all()
        x, y = self._features(where), self.y[where]
        if self._fitting is None:
            return x, y
        return x, x.new_zeros(len(y), self.n_classes).scatter_(
            1, y[:, None], self._fitting[where, None]
        )

    def chunks(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For scoring: features, class numbers, and row weights that have a mean of 1."""
        for span in spans(len(self), self.width + self.n_classes):
            x = self._features(span)
            yield (
                x,
                self.y[span],
                x.new_ones(len(x)) if self._scoring is None else self._scoring[span],
            )

    def _features(self, where: slice | Tensor) -> Tensor:
        if self._x is not None:
            return self._x[where]
        return self._convert(where if isinstance(where, slice) else where.numpy())

    def _with_mean_one(self, weights: np.ndarray | None) -> Tensor | None:
        if weights is None:
            return None
        return torch.as_tensor(weights / weights.mean(), dtype=torch.float32, device=self.device)

    def _all(self) -> Tensor:
        x = torch.empty(len(self), self.width, device=self.device)
        for span in spans(len(self), self.width):
            x[span] = self._convert(span)
        return x

    def _convert(self, where: slice | np.ndarray) -> Tensor:
        return torch.as_tensor(self.part.dense(where), dtype=torch.float32, device=self.device)


def as_tensors(data: Dataset, settings: Settings) -> tuple[Tensors, Tensors | None]:
    """The training rows and the test rows."""
    width, count = len(data.features.names), len(data.train)
    batch = min(settings.batch_size or count, count)
    if batch * max(width, len(data.classes)) > limits.BATCH_CELLS:
        raise UserError(
            f"{batch:,} rows are too many for one step. Set --batch_size 256, or use --solver "
            "newton."
        )
    test = Tensors(data.test, width, None, settings.device) if data.test else None
    return Tensors(data.train, width, settings.class_weight, settings.device), test


def ridge_for(C: float | None, train: Part) -> float:
    """The ridge on the mean loss that gives the same optimum as newton's C."""
    totals = train.class_totals()  # class weights leave their sum as it is
    return float(penalty_strengths(C or math.inf, 0.0, len(totals))[1] / totals.sum())

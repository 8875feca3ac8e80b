"""A block of rows as the solver sees it: two matrix products, dense or sparse.

`forward` takes (..., width) to (..., rows), and `backward` the other way.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .kernels import as_tensor, product, transposed

BY_FEATURE_FROM = 8  # classes x fits; with fewer, arithmetic in that layout does not vectorise


@dataclass(frozen=True)
class DenseBlock:
    """Rows x width. With `implicit_ones`, the intercept's column is not stored in x."""

    x: Tensor
    implicit_ones: bool = False
    held_twice: bool = False  # also by feature, from which logits come two or three times as fast

    def forward(self, theta: Tensor) -> Tensor:
        if self.held_twice:
            return product(theta, self.by_feature)
        if self.implicit_ones:
            return product(theta[..., :-1], self.x.T).add_(theta[..., -1:])
        return product(theta, self.x.T)

    def backward(self, residuals: Tensor) -> Tensor:
        sums = product(residuals, self.x)
        if self.implicit_ones:
            return torch.cat([sums, residuals.sum(-1, keepdim=True)], -1)
        return sums

    def squared(self) -> "DenseBlock":
        return DenseBlock(self.x.square(), self.implicit_ones)

    @cached_property
    def by_feature(self) -> Tensor:
        """Width x rows, ones included."""
        x = self.x.T
        return torch.cat([x, x.new_ones(1, len(self.x))]) if self.implicit_ones else transposed(x.T)

    @cached_property
    def outer_products(self) -> Tensor:
        """The upper triangle of each row's x x', as pairs of columns x rows."""
        x = self.by_feature
        first, second = torch.triu_indices(len(x), len(x), device=x.device)
        return x.index_select(0, first).mul_(x.index_select(0, second))


@dataclass(frozen=True)
class RunBlock:
    """The rows `chosen` of a run of X's own, times `scale`, read where they lie.

    Scaling theta and picking from the logits costs far less than a copy of the rows.
    """

    run: DenseBlock
    chosen: Tensor | None
    scale: Tensor | None  # as wide as theta

    def forward(self, theta: Tensor) -> Tensor:
        logits = self.run.forward(self._scaled(theta))
        if self.chosen is None:
            return logits
        return logits.gather(-1, self.chosen.expand(*logits.shape[:-1], -1))

    def backward(self, residuals: Tensor) -> Tensor:
        if self.chosen is not None:
            spread = residuals.new_zeros(*residuals.shape[:-1], len(self.run.x))
            residuals = spread.scatter_(-1, self.chosen.expand_as(residuals), residuals)
        return self._scaled(self.run.backward(residuals))

    def squared(self) -> "RunBlock":
        scale = None if self.scale is None else self.scale.square()
        return RunBlock(self.run.squared(), self.chosen, scale)

    def _scaled(self, values: Tensor) -> Tensor:
        return values if self.scale is None else values * self.scale


@dataclass(frozen=True)
class Compressed:
    """A matrix in compressed rows."""

    indices: Tensor
    offsets: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: Any, like: Tensor) -> "Compressed":
        return cls(
            as_tensor(matrix.indices).to(like.device, torch.int32),
            as_tensor(matrix.indptr[:-1]).to(like.device, torch.int32),
            as_tensor(matrix.data).to(like.device),
        )

    def times(self, dense: Tensor) -> Tensor:
        """dense @ self.T, held column by column. An embedding bag is torch's fastest way."""
        table = transposed(dense.flatten(0, -2))
        sums = embedding_bag(
            self.indices, table, self.offsets, mode="sum", per_sample_weights=self.values
        )
        return sums.T

    @cached_property
    def squared(self) -> "Compressed":
        return replace(self, values=self.values.square())


@dataclass(frozen=True)
class SparseBlock:
    """Sparse columns, held by row and by column, beside some dense ones and the intercept's."""

    by_row: Compressed
    by_column: Compressed
    dense: DenseBlock
    dense_columns: Tensor
    implicit_ones: bool
    squarings: int = 0  # of the sparse part, made only for the product that needs them

    def forward(self, theta: Tensor) -> Tensor:
        logits = transposed(self._raised(self.by_row).times(theta).T).view(*theta.shape[:-1], -1)
        if len(self.dense_columns):
            logits.add_(self.dense.forward(theta.index_select(-1, self.dense_columns)))
        return logits.add_(theta[..., -1:]) if self.implicit_ones else logits

    def backward(self, residuals: Tensor) -> Tensor:
        sums = self._raised(self.by_column).times(residuals)
        sums = transposed(sums.T) if len(sums) < BY_FEATURE_FROM else sums
        sums = sums.unflatten(0, residuals.shape[:-1])
        if len(self.dense_columns):
            sums[..., self.dense_columns] = self.dense.backward(residuals)
        if self.implicit_ones:
            sums[..., -1] = residuals.sum(-1)
        return sums

    def squared(self) -> "SparseBlock":
        return replace(self, dense=self.dense.squared(), squarings=self.squarings + 1)

    def _raised(self, matrix: Compressed) -> Compressed:
        for _ in range(self.squarings):
            matrix = matrix.squared
        return matrix


Block = DenseBlock | RunBlock | SparseBlock


@dataclass(frozen=True)
class TwoClassBlock:
    """Half the work: logits matter only as their difference, and residuals are opposites."""

    block: Block

    def forward(self, theta: Tensor) -> Tensor:
        odds = self.block.forward(theta.diff(dim=1))
        return torch.cat([torch.zeros_like(odds), odds], 1)

    def backward(self, residuals: Tensor) -> Tensor:
        sums = self.block.backward(residuals[:, 1::2])
        return torch.stack([-sums, sums], 2).flatten(1, 2)

"""A block of rows as the solver sees it: two matrix products, dense or sparse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

# torch.mm calls MKL, which on thin float32 products is 2 to 4 times slower than the oneDNN
# kernel that torch also ships. oneDNN compiles each new shape, so small products stay with mm.
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_ONEDNN_FROM = 2**22  # multiplications


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right, by the fastest kernel."""
    if (
        max(len(left), 16) * right.numel() >= _ONEDNN_FROM
        and _HAS_ONEDNN
        and left.dtype == torch.float32
        and left.is_cpu
        and (right.is_contiguous() or right.T.is_contiguous())
    ):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return torch.mm(left, right)


def transposed(matrix: Tensor) -> Tensor:
    """A contiguous transpose. torch copies on one thread in two dimensions, on all in three."""
    return matrix.T[None].contiguous()[0]


@dataclass
class DenseBlock:
    """Rows x width. With `implicit_ones`, the intercept's column is not stored in x."""

    x: Tensor
    implicit_ones: bool = False

    def forward(self, theta: Tensor) -> Tensor:
        """theta @ x.T: classes x rows, the layout in which softmax vectorises best."""
        if self.implicit_ones:
            return product(theta[:, :-1], self.x.T).add_(theta[:, -1:])
        return product(theta, self.x.T)

    def backward(self, residuals: Tensor) -> Tensor:
        """residuals @ x: classes x width."""
        sums = product(residuals, self.x)
        if self.implicit_ones:
            return torch.cat([sums, residuals.sum(1, keepdim=True)], 1)
        return sums

    def squared(self) -> DenseBlock:
        return DenseBlock(self.x.square(), self.implicit_ones)


@dataclass
class SparseBlock:
    """The same products, from (indices, offsets, values) by row and by column."""

    by_row: tuple[Tensor, ...]
    by_column: tuple[Tensor, ...]
    squares: bool = False

    @classmethod
    def from_scipy(cls, csr: Any, dtype: torch.dtype, device: torch.device) -> SparseBlock:
        def parts(matrix: Any) -> tuple[Tensor, ...]:
            return (
                torch.as_tensor(matrix.indices, dtype=torch.int32, device=device),
                torch.as_tensor(matrix.indptr[:-1], dtype=torch.int32, device=device),
                torch.as_tensor(matrix.data, dtype=dtype, device=device),
            )

        return cls(parts(csr), parts(csr.tocsc()))

    def forward(self, theta: Tensor) -> Tensor:
        return self._times(self.by_row, theta)

    def backward(self, residuals: Tensor) -> Tensor:
        return self._times(self.by_column, residuals)

    def squared(self) -> SparseBlock:
        return SparseBlock(self.by_row, self.by_column, squares=True)

    def _times(self, parts: tuple[Tensor, ...], dense: Tensor) -> Tensor:
        # A weighted embedding bag is a sparse product, and torch's fastest one.
        indices, offsets, values = parts
        table, values = transposed(dense), values.square() if self.squares else values
        return transposed(
            embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=values)
        )


Block = DenseBlock | SparseBlock

"""A block of rows as the solver sees it: two matrix products, dense or sparse."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

# torch.mm calls MKL, which on thin float32 products is 2 to 4 times slower than the oneDNN
# kernel that torch also ships. oneDNN compiles each new shape, so small products stay with mm.
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
DENSE_FROM = 0.2  # the share of a sparse column that is filled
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

    def squared(self) -> "DenseBlock":
        return DenseBlock(self.x.square(), self.implicit_ones)


@dataclass
class SparseBlock:
    """The same products for a sparse matrix, whose well-filled columns are held densely."""

    by_row: tuple[Tensor, ...]  # indices, offsets, values
    by_column: tuple[Tensor, ...]
    filled: DenseBlock
    filled_columns: Tensor
    squarings: int = 0

    @classmethod
    def from_scipy(
        cls, csr: Any, intercept: bool, dtype: torch.dtype, device: torch.device
    ) -> "SparseBlock":
        def parts(matrix: Any) -> tuple[Tensor, ...]:
            return (
                torch.as_tensor(matrix.indices, dtype=torch.int32, device=device),
                torch.as_tensor(matrix.indptr[:-1], dtype=torch.int32, device=device),
                torch.as_tensor(matrix.data, dtype=dtype, device=device),
            )

        count, features = csr.shape
        csr = csr.astype(str(dtype).removeprefix("torch."))  # a copy, changed below
        is_filled = np.bincount(csr.indices, minlength=features) > count * DENSE_FROM
        columns = np.flatnonzero(is_filled)
        x = np.ones((count, len(columns) + intercept), csr.dtype)
        if len(columns):
            x[:, : len(columns)] = csr[:, columns].toarray()
            csr.data[is_filled[csr.indices]] = 0
            csr.eliminate_zeros()
        if intercept:
            csr.resize(count, features + 1)
            columns = np.append(columns, features)
        filled = DenseBlock(torch.as_tensor(x, device=device))
        return cls(parts(csr), parts(csr.tocsc()), filled, torch.as_tensor(columns, device=device))

    def forward(self, theta: Tensor) -> Tensor:
        logits = self.filled.forward(theta.index_select(1, self.filled_columns))
        return logits.add_(self._times(self.by_row, theta))

    def backward(self, residuals: Tensor) -> Tensor:
        sums = transposed(self._times(self.by_column, residuals).T)
        return sums.index_copy_(1, self.filled_columns, self.filled.backward(residuals))

    def squared(self) -> "SparseBlock":
        return replace(self, filled=self.filled.squared(), squarings=self.squarings + 1)

    def _times(self, parts: tuple[Tensor, ...], dense: Tensor) -> Tensor:
        # A weighted embedding bag is a sparse product, and torch's fastest one.
        indices, offsets, values = parts
        for _ in range(self.squarings):
            values = values.square()
        table = transposed(dense)
        return embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=values).T


Block = DenseBlock | SparseBlock

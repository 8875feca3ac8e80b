"""The solver's only way to X: blocks of rows, and sums over them.

X may be an array, a memory-mapped file or a SciPy CSR matrix. Under torchrun each process
holds its share of the rows, and `Rows.total` adds up the shares.
"""

import copy
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .blocks import Block, DenseBlock, SparseBlock
from .team import ALONE, Team

BLOCK_ENTRIES = 2**21  # a block and its logits stay in the processor's cache
LARGE_BLOCK_ENTRIES = 2**25  # a GPU, and sparse products, do better with few large blocks
SPARE_SHARE = 0.33  # converted blocks and probabilities are kept up to this share of X's size,
SPARE_BYTES = (2**25, 2**29)  # but within these bounds
PROBABILITY_BYTES = 2**28  # always allowed: with many classes they cost most of a pass
CALL_FLOPS = 2e7  # what a pass's torch calls cost, however few the rows
FLOAT32_FROM = 2**17  # rows x width x classes; below it float64 costs no more


def as_tensor(array: np.ndarray) -> Tensor:
    """A view for reading only, so torch's warning about read-only arrays does not apply."""
    if min(array.strides, default=0) < 0 or not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(array)


def _pick(matrix: Tensor, where: Tensor | slice) -> Tensor:
    return matrix[where] if isinstance(where, slice) else matrix.index_select(0, where)


class Rows:
    """The rows `index` of (X - shift) * scale, with one class number for each of them.

    With an intercept the last column is all ones, and dense columns are centred on a median
    before any cast to float32. `coefficients` and `parameters` translate in and out of that form.
    """

    def __init__(
        self,
        X: Any,
        labels: np.ndarray,
        n_classes: int,
        *,
        intercept: bool = True,
        index: np.ndarray | None = None,
        shift: np.ndarray | None = None,
        scale: np.ndarray | None = None,
        device: str | torch.device = "cpu",
        team: Team = ALONE,
    ) -> None:
        self.n_classes, self.intercept, self.team = int(n_classes), bool(intercept), team
        self.device = torch.device(device)
        self.sparse = not isinstance(X, np.ndarray)
        self._source: Any = X if self.sparse else as_tensor(X)
        self._columns: Tensor | None = None
        zeros = torch.zeros(X.shape[1], dtype=torch.float64, device="cpu")
        self._shift = self._origin = zeros if shift is None else as_tensor(shift)
        self._scale = None if scale is None else as_tensor(scale)
        self._centred = shift is not None
        self._select(labels, index)
        if intercept and not self.sparse:
            self._choose_origin()
        self._lay_out()

    def _select(self, labels: np.ndarray, index: np.ndarray | None) -> None:
        self.all_labels, self.count, self._index = labels, len(labels), index
        self.share = self.team.share(self.count)
        self.labels = as_tensor(labels[self.share]).to(self.device, torch.int64)[None]

    def _choose_origin(self) -> None:
        spaced = np.arange(0, self.count, max(1, self.count // 32))
        sample = self._source[spaced if self._index is None else self._index[spaced]]
        ordered = np.sort(sample.double().numpy().T.copy())
        median, trimmed = ordered[:, len(spaced) // 2], min(1, len(spaced) // 4)
        with np.errstate(invalid="ignore"):  # non-finite values are reported by the first pass
            room = 4 * (ordered[:, -1 - trimmed] - ordered[:, trimmed])
            if sample.dtype == torch.float32:  # where centring would cost a copy on every pass
                room = np.maximum(room, np.median(room) / 16)
        if self._centred or (np.abs(median) > room).any():
            self._origin, self._centred = torch.from_numpy(median.copy()), True

    def _lay_out(self, dtype: torch.dtype | None = None) -> None:
        features, n_classes = len(self._origin), self.n_classes
        self.width = features + self.intercept
        self.small = self.count * self.width * n_classes < FLOAT32_FROM
        self.dtype = dtype or (torch.float64 if self.small else torch.float32)
        source = self._source
        self.row_entries: float = self.width
        if self.sparse:
            self.row_entries = 1 + source.nnz / source.shape[0] * features / source.shape[1]
        # With few classes a pass waits for memory, and with sparse rows it always does.
        per_entry = 4 * max(n_classes, 16) * (3 if self.sparse else 1)
        per_row = self.row_entries * per_entry + 150 * n_classes
        self.pass_flops = self.count * per_row + 500 * n_classes * self.width + CALL_FLOPS
        on_cpu = self.device.type == "cpu"
        entries = BLOCK_ENTRIES if on_cpu and not self.sparse else LARGE_BLOCK_ENTRIES
        size = max(256, int(entries // (self.row_entries + 2 * n_classes)))
        own = self.labels.shape[1]
        size = -(-own // max(1, round(own / size))) or 1
        self.spans = [slice(start, min(start + size, own)) for start in range(0, own or 1, size)]

        x_bytes = own * self.row_entries * source.dtype.itemsize
        spare = min(max(SPARE_SHARE * x_bytes, SPARE_BYTES[0]), SPARE_BYTES[1])
        if self.device.type == "cuda":
            spare = torch.cuda.mem_get_info(self.device)[0] / 2
        itemsize = self.dtype.itemsize
        self.probability_rows = min(own, int(max(spare, PROBABILITY_BYTES) / n_classes / itemsize))
        spare -= self.probability_rows * n_classes * itemsize
        self._kept_rows = own if self.sparse else int(spare / (self.width * itemsize))
        self._kept: dict[int, Block] = {}
        self._store: Tensor | None = None  # the kept dense blocks, in one piece
        self.__dict__.pop("leverage", None)

    def use_float64(self) -> None:
        if self.dtype != torch.float64:
            self._lay_out(torch.float64)

    def only_columns(self, features: Tensor) -> Self:
        """The same rows with some of the features, and the intercept."""
        part, features = copy.copy(self), features.cpu()
        part._columns, part._origin = features, self._origin[features]
        part._shift = self._shift[features]
        part._scale = None if self._scale is None else self._scale[features]
        part._lay_out(torch.float64 if self.dtype == torch.float64 else None)
        return part

    def only_rows(self, positions: np.ndarray) -> Self:
        """Some of the rows, in the same coordinates."""
        part = copy.copy(self)
        index = positions if self._index is None else self._index[positions]
        part._select(self.all_labels[positions], index)
        part._lay_out(self.dtype)
        return part

    def block(self, span: slice) -> Block:
        block = self._kept.get(span.start)
        if block is not None:
            return block
        x = self._read(slice(span.start + self.share.start, span.stop + self.share.start))
        if self.sparse:
            block = SparseBlock.from_scipy(x, self.intercept, self.dtype, self.device)
        elif len(self.spans) == 1:  # in small products, storing the ones saves calls
            block = DenseBlock(self._with_ones(self._convert(x)))
        else:
            is_copy = self._index is not None or self._columns is not None
            converted = self._convert(x, overwrite=is_copy)
            if span.stop <= self._kept_rows and (is_copy or converted is not x):
                if self._store is None:
                    kept = min(self._kept_rows, self.labels.shape[1])
                    self._store = converted.new_empty(kept, x.shape[1])
                converted = self._store[span].copy_(converted)
            block = DenseBlock(converted, implicit_ones=self.intercept)
        if span.stop <= self._kept_rows:
            self._kept[span.start] = block
        return block

    def take(self, positions: Tensor | slice) -> Tensor:
        """Some of this process's rows as a dense matrix, ones included."""
        if len(self.spans) == 1 and isinstance(block := self.block(self.spans[0]), DenseBlock):
            return _pick(block.x, positions)
        if self._store is not None and len(self._kept) == len(self.spans):
            return self._with_ones(_pick(self._store, positions))
        if isinstance(positions, slice):
            positions = torch.arange(positions.start, positions.stop, device="cpu")
        x = self._read(positions.cpu().numpy() + self.share.start)
        x = as_tensor(x.toarray()) if self.sparse else x
        return self._with_ones(self._convert(x, overwrite=True))

    def total(self, parts: Iterable[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        """Add up tuples of tensors over blocks and processes. Every sum over rows ends here."""
        sums: tuple[Tensor, ...] = ()
        for part in parts:
            sums = tuple(map(Tensor.add_, sums, part)) if sums else part
        return self.team.add(sums)

    def sum(self, term: Callable[[slice], Tensor]) -> Tensor:
        return self.total((term(span),) for span in self.spans)[0]

    @cached_property
    def leverage(self) -> Tensor:
        """Each row's squared length, with every column scaled to the same sum of squares."""

        def column_squares(span: slice) -> Tensor:
            ones = self.labels.new_ones(1, span.stop - span.start, dtype=self.dtype)
            return self.block(span).squared().backward(ones)

        inverse = self.sum(column_squares).reciprocal_().nan_to_num_(posinf=0)
        leverage = inverse.new_empty(self.labels.shape[1])
        for span in self.spans:
            leverage[span] = self.block(span).squared().forward(inverse)[0]
        return leverage

    def own(self, values: np.ndarray | None) -> Tensor | None:
        """This process's part of an array with a value for every row."""
        return None if values is None else as_tensor(values[self.share]).to(self.device)

    def coefficients(self, theta: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Weights and intercepts for (X - shift) * scale."""
        array = theta.cpu().numpy()
        if not self.intercept:
            return array.copy(), np.zeros(len(array))
        weights = array[:, :-1].copy()
        intercepts = array[:, -1] - (weights * self._offset()).sum(1)
        return weights, intercepts

    def parameters(self, weights: np.ndarray, intercepts: np.ndarray) -> Tensor:
        """The inverse of `coefficients`."""
        if self.intercept:
            weights = np.column_stack([weights, intercepts + (weights * self._offset()).sum(1)])
        return torch.tensor(weights, dtype=torch.float64, device=self.device)

    def _offset(self) -> np.ndarray:
        offset = self._origin - self._shift
        return (offset if self._scale is None else offset * self._scale).numpy()

    def _read(self, where: slice | np.ndarray) -> Any:
        if self._index is not None:
            where = self._index[where]
        if self.sparse:
            x = self._source[where]
            return x if self._columns is None else x[:, self._columns.numpy()]
        x = _pick(self._source, where if isinstance(where, slice) else as_tensor(where))
        return x if self._columns is None else x.index_select(1, self._columns)

    def _convert(self, x: Tensor, overwrite: bool = False) -> Tensor:
        """Centred, scaled, and in the working dtype. x itself, if it is all that already."""
        given, x = x, x.to(self.device)

        def out() -> Tensor | None:  # a second array of this size costs more than the arithmetic
            return x if overwrite or x is not given else None

        if self._centred:
            # The origin is a value from X, so in float32 too the difference is rounded only once.
            narrow = self.intercept and x.is_floating_point()
            x = x.to(torch.promote_types(x.dtype, self.dtype) if narrow else torch.float64)
            x = torch.sub(x, self._origin.to(x), out=out())
        x = x.to(self.dtype).contiguous()
        return x if self._scale is None else torch.mul(x, self._scale.to(x), out=out())

    def _with_ones(self, x: Tensor) -> Tensor:
        return torch.cat([x, x.new_ones(len(x), 1)], 1) if self.intercept else x

"""The solver's only way to X: blocks of rows, and sums over them.

X may be an array, a memory-mapped file or a SciPy CSR matrix. Under torchrun each process
holds its share of the rows, and `Rows.total` adds up the shares.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .blocks import BY_FEATURE_FROM, Block, DenseBlock, TwoClassBlock
from .devices import own_device
from .kernels import HEAP_BYTES, as_tensor, large_empty
from .layout import Layout, pass_flops
from .source import Source
from .team import ALONE, Team

KEEP_AFTER = 16  # passes; touching fresh memory costs about as much as this many conversions
TWO_CLASS_FROM = 2**19  # rows x width x fits; below it the extra calls cost what they save


class Rows:
    """The rows `index` of (X - shift) * scale, with one class number for each of them.

    A Rows never changes: `but` makes another, with blocks of its own.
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
        self.source = Source.of(X, bool(intercept), index, shift, scale)
        self.all_labels, self.n_classes, self.team = labels, int(n_classes), team
        # Arrays are made like this one, in its dtype and on its device.
        self.like = torch.empty(0, dtype=torch.float64, device=own_device(device))
        self.fits = 1  # how many are made side by side

    def but(self, **changes: Any) -> "Rows":
        other = object.__new__(Rows)
        for name in ("source", "all_labels", "n_classes", "team", "like", "fits"):
            setattr(other, name, changes.get(name, getattr(self, name)))
        return other

    def only_rows(self, positions: np.ndarray) -> "Rows":
        return self.but(
            source=self.source.only_rows(positions), all_labels=self.all_labels[positions]
        )

    @property
    def count(self) -> int:
        return len(self.all_labels)

    @property
    def intercept(self) -> bool:
        return self.source.intercept

    @cached_property
    def width(self) -> int:
        return self.source.features + self.intercept

    @property
    def dtype(self) -> torch.dtype:
        return self.like.dtype

    @property
    def sparse(self) -> bool:
        return self.source.filled is not None

    @cached_property
    def pass_flops(self) -> float:
        return pass_flops(self.source, self.count, self.n_classes * self.fits, self.dtype)

    @cached_property
    def labels(self) -> Tensor:
        """This process's, as fits x 1 x rows."""
        own = as_tensor(self.all_labels[self.team.share(self.count)])
        return own.to(self.like.device, torch.int64).expand(self.fits, 1, -1)

    @cached_property
    def layout(self) -> Layout:
        """Made on first use, when the memory of earlier blocks is free again."""
        return Layout.of(self.source, self.labels.shape[2], self.n_classes * self.fits, self.like)

    @property
    def spans(self) -> list[slice]:
        return self.layout.spans

    @cached_property
    def _blocks(self) -> "_Blocks":
        return _Blocks(self.source, self.layout, self.team.share(self.count).start, self.like)

    def release(self) -> None:
        """Free the kept blocks."""
        self.__dict__.pop("_blocks", None)

    def block(self, span: slice) -> Block:
        return self._blocks.get(span)

    def logit_block(self, span: slice) -> Block | TwoClassBlock:
        """For logits, and for residuals that sum to zero over the classes."""
        block = self._blocks.get(span)
        return TwoClassBlock(block) if self._by_difference else block

    @cached_property
    def _by_difference(self) -> bool:
        is_large = self.count * self.width * self.fits >= TWO_CLASS_FROM
        return self.n_classes == 2 and is_large and not self.sparse

    def take(self, positions: Tensor | slice) -> DenseBlock:
        """Some of this process's rows."""
        return self._blocks.take(positions)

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
        """Each row's squared length, with its block's columns scaled to a mean square of 1."""
        leverage = self.like.new_empty(self.labels.shape[2])
        for span in self.spans:
            squares, size = self.block(span).squared(), span.stop - span.start
            means = squares.backward(self.like.new_full((1, size), 1 / max(size, 1)))
            leverage[span] = squares.forward(means.reciprocal_().nan_to_num_(posinf=0))[0]
        return leverage

    def zeros(self) -> Tensor:
        """A theta of zeros, in the order of memory that the blocks' products use."""
        if self.sparse and self.fits * self.n_classes >= BY_FEATURE_FROM:
            return self.like.new_zeros(self.width, self.fits, self.n_classes).permute(1, 2, 0)
        return self.like.new_zeros(self.fits, self.n_classes, self.width)


class _Blocks:
    """One process's blocks, converted on demand and kept as far as the layout allows."""

    def __init__(self, source: Source, layout: Layout, first_row: int, like: Tensor) -> None:
        self.source, self.layout, self.first_row, self.like = source, layout, first_row, like
        self.kept: dict[int, Block] = {}
        self.store: Tensor | None = None  # the kept dense blocks, in one piece
        is_small = layout.kept_rows * source.features * like.itemsize <= HEAP_BYTES
        self.passes_to_wait = KEEP_AFTER if like.is_cpu and not is_small else 0

    def get(self, span: slice) -> Block:
        block = self.kept.get(span.start)
        if block is not None:
            return block
        source, keep = self.source, span.stop <= self.layout.kept_rows
        if source.filled is not None:
            block = source.sparse(self._in_source(span), self.like)
        elif len(self.layout.spans) == 1:  # in small products, storing the ones saves calls
            x = source.dense(self._in_source(span), self.like)
            x = torch.cat([x, x.new_ones(len(x), int(source.intercept))], 1)
            block = DenseBlock(x, held_twice=x.is_cpu and x.dtype == torch.float32)
        else:
            self.passes_to_wait -= span.start == 0
            keep = keep and self.passes_to_wait < 0 and not source.is_ready(self.like)
            if not keep and (run := source.run(self._in_source(span), self.like)):
                return run
            x = source.dense(self._in_source(span), self.like)
            if keep:
                if self.store is None:
                    self.store = large_empty(x, self.layout.kept_rows, x.shape[1])
                x = self.store[span].copy_(x)
            block = DenseBlock(x, source.intercept)
        if keep:
            self.kept[span.start] = block
        return block

    def take(self, positions: Tensor | slice) -> DenseBlock:
        spans, x, implicit_ones = self.layout.spans, None, self.source.intercept
        if len(spans) == 1 and isinstance(whole := self.get(spans[0]), DenseBlock):
            if isinstance(positions, slice) and positions == spans[0]:
                return whole
            x, implicit_ones = whole.x, False
        elif len(self.kept) == len(spans):
            x = self.store
        if x is None:
            x = self.source.dense(self._in_source(positions), self.like)
        else:
            x = x[positions] if isinstance(positions, slice) else x.index_select(0, positions)
        return DenseBlock(x, implicit_ones)

    def _in_source(self, positions: Tensor | slice) -> Any:
        if isinstance(positions, slice):
            return slice(positions.start + self.first_row, positions.stop + self.first_row)
        return positions.numpy(force=True) + self.first_row

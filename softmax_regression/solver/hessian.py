"""The whole Hessian, from a sample of the rows or from all of them.

Its block for classes k and l is -sum w p_k p_l x x'. Each row of blocks sums to zero, which gives
the diagonal blocks without the cancellation in p - p^2.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from .blocks import DenseBlock
from .curvature import Inverse, Model, factoring_flops
from .kernels import PANEL, Factor, product, symmetric_product
from .layout import CALL_FLOPS, ELEMENT_FLOPS, slowness
from .objective import Objective, Point
from .rows import Rows
from .sampling import CHUNK_ENTRIES, sample

OUTER_FROM = 30  # pairs of classes x fits that repay forming each row's x x'
KEPT_OUTER_FROM = 8  # the same, where those products fit one chunk and so are kept


class _Pairs(NamedTuple):
    first: Tensor
    second: Tensor
    table: Tensor  # for each entry of the square, flattened, its pair's position


@lru_cache(16)
def _pairs(size: int, offset: int, device: torch.device) -> _Pairs:
    """The upper triangle of a square, with its diagonal if `offset` is 0."""
    first, second = torch.triu_indices(size, size, offset, device=device)
    table = first.new_zeros(size, size)
    table[first, second] = table[second, first] = torch.arange(len(first), device=device)
    return _Pairs(first, second, table.view(-1))


class _Differences(NamedTuple):
    """Without L1 the unknowns are the other classes' differences from one class."""

    others: Tensor
    blocks: Tensor  # their positions in the flattened classes x classes
    centring: Tensor  # classes x others: from differences to weights that sum to zero
    penalty: Tensor  # others x others x 1: the form that the ridge takes


@lru_cache(16)
def _differences(count: int, still: int, dtype: torch.dtype, device: torch.device) -> _Differences:
    others = torch.tensor([k for k in range(count) if k != still], device=device)
    centring = torch.eye(count, dtype=dtype, device=device).sub_(1 / count)[:, others]
    blocks = (others[:, None] * count + others).view(-1)
    return _Differences(others, blocks, centring, centring[others, :, None])


def _uses_outer_products(rows: Rows, size: int, fits: int) -> tuple[bool, bool]:
    """Whether it does, and whether they are kept from one build to the next."""
    sums = fits * rows.n_classes * (rows.n_classes - 1) // 2
    kept = size >= rows.count and rows.count * (rows.width**2 // 2 + sums) <= 2 * CHUNK_ENTRIES
    return sums >= (KEPT_OUTER_FROM if kept else OUTER_FROM), kept


def _grams(block: DenseBlock, weights: Tensor, by_outer_products: bool) -> Tensor:
    """sum w x x' for each row of weights; by outer products, its upper triangle only."""
    if by_outer_products:
        return product(weights, block.outer_products.T)
    x = block.by_feature
    if len(x) >= 1.5 * PANEL:
        each = [symmetric_product(x * row, x) for row in weights.flatten(0, 1)]
        return torch.stack(each).view(*weights.shape[:2], -1)
    return product(weights.unsqueeze(2) * x, x.T).flatten(2)


class Full(Model):
    """One Hessian for all fits."""

    caution = 4.0
    pool = True

    def __init__(self, objective: Objective, point: Point, size: int | None = None) -> None:
        rows = objective.rows
        n_classes, width, device = rows.n_classes, rows.width, rows.like.device
        size, fits = size or self.sample_size(rows), 1 if self.pool else rows.fits
        self.exact, self.intercept = size >= rows.count and fits == rows.fits, rows.intercept
        # Against a rare class, the others' differences would be nearly collinear.
        self.still = int(objective.class_totals.sum(0).argmax())
        pairs, (by_outer, _) = _pairs(n_classes, 1, device), _uses_outer_products(rows, size, fits)
        count = fits * len(pairs.first)
        row_entries = width**2 // 2 + count if by_outer else width * (count if width < PANEL else 2)

        def term(block: DenseBlock, p: Tensor, weights: Tensor | None) -> tuple[Tensor]:
            both = (p if weights is None else p * weights).index_select(1, pairs.first)
            return (_grams(block, both.mul_(p.index_select(1, pairs.second)), by_outer),)

        chunks = sample(objective, point, size, row_entries, self.pool)
        (sums,) = rows.total(term(*chunk) for chunk in chunks)
        if by_outer:
            sums = sums.flatten(0, 1).index_select(1, _pairs(width, 0, device).table)
        blocks = sums.view(fits, len(pairs.first), -1).index_select(1, pairs.table).neg_()
        self.blocks = blocks.view(fits, n_classes, n_classes, width, width)
        self._own = blocks[:, :: n_classes + 1].zero_()
        self._own.sub_(blocks.view(fits, n_classes, n_classes, -1).sum(2))

    @cached_property
    def diagonal(self) -> Tensor:  # type: ignore[override]
        return self._own[..., :: self.blocks.shape[-1] + 1].mean(0)

    @cached_property
    def matrix(self) -> Tensor:
        """Fits x (classes x width) x (classes x width)."""
        return _as_matrix(self.blocks)

    @classmethod
    def row_flops(cls, rows: Rows, size: int) -> float:
        fits, width = 1 if cls.pool else rows.fits, rows.width
        count = fits * rows.n_classes * (rows.n_classes - 1) / 2
        by_outer, kept = _uses_outer_products(rows, size, fits)
        each = width**2 * slowness(rows.dtype) + 4 * ELEMENT_FLOPS
        if by_outer:
            return count * each + (1 if kept else 3) * ELEMENT_FLOPS * width**2
        return count * ((2 if width < 1.5 * PANEL else 1.3) * each + 2 * ELEMENT_FLOPS * width)

    @classmethod
    def sample_size(cls, rows: Rows) -> int:
        """Six rows an unknown, or as many as cost half a pass."""
        size = 1000 + 6 * rows.n_classes * rows.width
        size = max(size, int(rows.pass_flops / 2 / (cls.row_flops(rows, 0) + 400 * rows.width)))
        return rows.count if 2 * size > rows.count else size

    @classmethod
    def entries(cls, rows: Rows) -> int:
        return (1 if cls.pool else rows.fits) * (rows.n_classes * rows.width) ** 2

    @classmethod
    def flops(cls, rows: Rows) -> float:
        size, unknowns = cls.sample_size(rows), (rows.n_classes - 1) * rows.width
        work = size * cls.row_flops(rows, size) + 20 * ELEMENT_FLOPS * cls.entries(rows)
        if size < rows.count:
            work += rows.pass_flops + 400 * size * rows.width + 60 * CALL_FLOPS
        return work + (1 if cls.pool else rows.fits) * factoring_flops(unknowns) + 40 * CALL_FLOPS

    def times(self, ridge: Tensor, vector: Tensor) -> Tensor:
        curved = vector.reshape(len(self.blocks), -1, self.matrix.shape[1]) @ self.matrix
        return curved.view(vector.shape).addcmul_(vector, ridge)

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Inverse:
        return self._on_differences(ridge) if free is None else self._on_free(ridge, free)

    def _on_differences(self, ridge: Tensor) -> Inverse:
        fits, n_classes, _, width, _ = self.blocks.shape
        form = _differences(n_classes, self.still, ridge.dtype, ridge.device)
        blocks = self.blocks.flatten(1, 2).index_select(1, form.blocks)
        blocks = blocks.view(fits, n_classes - 1, n_classes - 1, width, width)
        blocks.diagonal(dim1=3, dim2=4).addcmul_(form.penalty, ridge)
        factor, size = Factor.of(_as_matrix(blocks)), (n_classes - 1) * width

        def solve(residual: Tensor) -> Tensor:
            columns = residual.index_select(1, form.others).view(fits, -1, size).mT
            return form.centring @ factor.solve(columns).mT.reshape(len(residual), -1, width)

        return Inverse(solve, None, [factor], centred=True)

    def _on_free(self, ridge: Tensor, free: Tensor) -> Inverse:
        fits, _, width = free.shape
        anywhere = free.any(0)
        if self.intercept:  # intercepts matter only as differences: hold one still
            anywhere[self.still, -1] = False
        chosen = anywhere.view(-1).nonzero()[:, 0]
        matrix = self.matrix.index_select(1, chosen).flatten(0, 1).index_select(1, chosen)
        matrix = matrix.view(len(self.blocks), len(chosen), len(chosen))
        matrix.diagonal(dim1=1, dim2=2).add_(ridge.take(chosen % width))
        if fits > 1:
            own = free.reshape(fits, -1).index_select(1, chosen).to(ridge)
            matrix = (matrix * own[:, :, None]).mul_(own[:, None, :])
        # A face may be singular on the way, as when all levels of a category are free.
        factor = Factor.of(matrix, may_be_singular=True)

        def solve(residual: Tensor) -> Tensor:
            flat = residual.reshape(fits, -1, 1)
            solution = factor.solve(flat.index_select(1, chosen))
            return torch.zeros_like(flat).index_copy_(1, chosen, solution).view(residual.shape)

        return Inverse(solve, free, [factor])


class Exact(Full):
    """Each fit's own Hessian, from all rows: a step then needs no conjugate gradients."""

    pool = False

    @classmethod
    def sample_size(cls, rows: Rows) -> int:
        return rows.count


def _as_matrix(blocks: Tensor) -> Tensor:
    size = blocks.shape[1] * blocks.shape[3]
    return blocks.transpose(2, 3).reshape(len(blocks), size, size)

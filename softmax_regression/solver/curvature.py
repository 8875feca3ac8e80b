"""Four models of the Hessian, from cheap to exact. Each serves as a preconditioner.

A model holds the loss's curvature only. `inverse` adds the penalty, so one model serves a
stretch of a path, and restricts itself to the `free` entries of theta, as L1 needs.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .blocks import product, transposed
from .objective import Objective, Point
from .rows import Rows
from .sampling import sample, sample_by_class, variances

Operator = Callable[[Tensor], Tensor]

MAX_ENTRIES = 2**25  # the most numbers that a model may hold
ROUNDING = {torch.float32: 1e-6, torch.float64: 1e-13}  # added to the diagonal, relatively


class NeedsFloat64(Exception):
    """float32 cannot resolve this problem's curvature."""


def _cholesky(matrix: Tensor) -> Tensor:
    """Factor a matrix, or a batch, that is positive definite but for rounding. Overwrites it."""
    diagonal, rounding = matrix.diagonal(dim1=-2, dim2=-1), ROUNDING[matrix.dtype]
    diagonal.masked_fill_(diagonal == 0, 1.0)
    for _ in range(7):
        diagonal.mul_(1 + rounding)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if matrix.dtype == torch.float32:
            pivots = factor.diagonal(dim1=-2, dim2=-1).square() / diagonal
            if failed.any() or not (pivots > 4 * rounding).all():
                raise NeedsFloat64
        if not failed.any():
            return factor
        rounding *= 100
    raise FloatingPointError("the features are too large to square in float64")


def _solve(factor: Tensor, columns: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, columns, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)


def _centred(inverse: Operator, free: Tensor | None) -> Operator:
    """Keep to the free entries or, without L1, to columns that sum to zero over the classes.

    Adding one vector to every class leaves softmax unchanged, so that direction is never useful.
    """

    def apply(residual: Tensor) -> Tensor:
        step = inverse(residual)
        return step.sub_(step.mean(0)) if free is None else step.mul_(free)

    return apply


class Model:
    caution = 10.0  # by how much the model may understate the distance to the optimum
    restricts = True  # whether it stays a good model on the free entries alone

    diagonal: Tensor  # classes x width

    def __init__(self, objective: Objective, point: Point) -> None:
        raise NotImplementedError

    @staticmethod
    def entries(rows: Rows) -> int:
        raise NotImplementedError

    @classmethod
    def flops(cls, rows: Rows) -> float:
        """The work to build and factor it."""
        raise NotImplementedError

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Operator:
        raise NotImplementedError


class Diagonal(Model):
    """Each feature's variance about each class's own mean. For very wide data."""

    caution = 30.0

    def __init__(self, objective: Objective, point: Point) -> None:
        rows = objective.rows

        def moments(span: slice) -> tuple[Tensor, Tensor]:
            block, weights = rows.block(span), variances(objective, point, span)
            return block.backward(weights), block.squared().backward(weights)

        sums, self.squares = rows.total(map(moments, rows.spans))
        self.diagonal, self.means = self.squares, None
        if rows.intercept:
            self.means = sums / sums[:, -1:].clamp(min=1e-30)
            self.means[:, -1] = 0
            self.squares = (self.squares - sums * self.means).maximum(1e-4 * self.squares)

    @staticmethod
    def entries(rows: Rows) -> int:
        return 0  # no larger than theta itself

    @classmethod
    def flops(cls, rows: Rows) -> float:
        return 8 * rows.count * rows.row_entries * max(rows.n_classes, 16)

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Operator:
        diagonal = self.squares + ridge
        # Collinear features cannot be seen from here, so only a ridge makes float32 safe.
        # With L1, a face that is singular sheds entries until it is not.
        least = float(ridge.max()) if free is None else math.inf
        if diagonal.dtype == torch.float32 and not float(self.squares.max()) < 1e7 * least:
            raise NeedsFloat64
        scales = diagonal.reciprocal_().nan_to_num_(posinf=0)
        means = self.means if free is None or self.means is None else self.means * free

        def apply(residual: Tensor) -> Tensor:
            if means is None:
                return residual * scales
            step = torch.addcmul(residual, means, residual[:, -1:], value=-1).mul_(scales)
            step[:, -1] -= torch.linalg.vecdot(step, means)
            return step

        return _centred(apply, free)


class Kronecker(Model):
    """(class covariance) x (feature Gram matrix): exact while all rows have the same p."""

    caution = 30.0
    restricts = False

    def __init__(self, objective: Objective, point: Point) -> None:
        rows = objective.rows

        def terms(x: Tensor, p: Tensor) -> tuple[Tensor]:
            x = x * (p * (1 - p)).sum(1, keepdim=True).sqrt_()
            return (product(x.T, x),)

        def pairs(span: slice) -> Tensor:
            p = objective.probabilities(point, span)
            return product(objective.weigh(p.clone(), span), p.T)

        chunks = sample(objective, point, self.sample_size(rows), rows.width)
        (self.gram,) = rows.total(terms(*chunk) for chunk in chunks)
        between = rows.sum(pairs).double().fill_diagonal_(0)
        covariance = between.sum(1).diag() - between
        covariance /= covariance.trace().clamp(min=1e-300)
        typical = 1 / (rows.n_classes - 1)
        self.gram *= typical
        self.covariance = covariance / typical + 1 / rows.n_classes

    @staticmethod
    def sample_size(rows: Rows) -> int:
        return min(rows.count, 2000 + 6 * rows.width)

    @staticmethod
    def entries(rows: Rows) -> int:
        return rows.width**2 + rows.n_classes**2

    @classmethod
    def flops(cls, rows: Rows) -> float:
        features = (2 * cls.sample_size(rows) + rows.width + 1000) * rows.width**2
        return features + (2 * rows.count + 4 * rows.n_classes) * rows.n_classes**2 + 4e7

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Operator:
        matrix = self.gram.clone()
        matrix.diagonal().add_(ridge)
        features = _cholesky(matrix)
        # The ridge is the same for all classes: even them out as far as it dominates.
        share = float((ridge / features.diagonal().square()).mean().clamp(1e-9, 1))
        covariance = self.covariance * (1 - share)
        covariance.diagonal().add_(share)
        own = covariance.diagonal() - (1 - share) / len(covariance)
        self.diagonal = own[:, None] * self.gram.diagonal()
        classes = torch.cholesky_inverse(_cholesky(covariance)).to(ridge.dtype)
        return _centred(lambda residual: product(classes, _solve(features, residual.T).T), free)


class PerClass(Model):
    """The Hessian's diagonal blocks: one feature Gram matrix for each class."""

    def __init__(self, objective: Objective, point: Point) -> None:
        rows = objective.rows
        blocks = point.theta.new_empty(rows.n_classes, rows.width, rows.width, dtype=rows.dtype)
        drawn = sample_by_class(objective, point, self.sample_size(rows))
        for block, x in zip(blocks, drawn, strict=True):
            block.copy_(product(x.T, x))
        (self.blocks,) = rows.total([(blocks,)])
        self.diagonal = self.blocks.diagonal(dim1=1, dim2=2)

    @staticmethod
    def sample_size(rows: Rows) -> int:
        wanted = min(max(2 * rows.count // rows.n_classes, 6 * rows.width), 16 * rows.width)
        return min(rows.count, 200 + wanted)

    @staticmethod
    def entries(rows: Rows) -> int:
        return rows.n_classes * rows.width**2

    @classmethod
    def flops(cls, rows: Rows) -> float:
        each = (2 * cls.sample_size(rows) + 2 * rows.width + 6000) * rows.width**2 + 4e7
        return rows.n_classes * (each + 1000 * rows.count)

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Operator:
        step, factors = max(1, 2**20 // len(ridge) ** 2), []  # a few classes at a time, in cache
        for first in range(0, len(self.blocks), step):
            blocks = self.blocks[first : first + step] + ridge.diag()
            if free is not None:
                own = free[first : first + step]
                blocks.mul_(own[:, :, None]).mul_(own[:, None, :])
            factors.append(_cholesky(blocks))

        def apply(residual: Tensor) -> Tensor:
            return torch.cat(list(map(_solve, factors, residual[:, :, None].split(step))))[:, :, 0]

        return _centred(apply, free)


class Full(Model):
    """The whole Hessian, as classes x width x classes x width."""

    caution = 4.0

    def __init__(self, objective: Objective, point: Point, every_row: bool = False) -> None:
        rows = objective.rows
        n_classes, width = rows.n_classes, rows.width
        size = rows.count if every_row else self.sample_size(rows)
        self.exact, self.intercept = size >= rows.count, rows.intercept
        group = max(1, 96 // width)  # classes a product, so that narrow data still fills the kernel
        pairs = point.theta.new_zeros(n_classes * width, n_classes * width, dtype=rows.dtype)
        for x, p in sample(objective, point, size, n_classes * width):
            z = (transposed(p)[:, None, :] * transposed(x)).flatten(0, 1)
            for first in range(0, n_classes - 1, group):
                these, later = slice(first * width, (first + group) * width), (first + 1) * width
                pairs[these, later:] += product(z[these], z[later:].T)
        (pairs,) = rows.total([(pairs,)])
        # Block (k, l) is -sum p_k p_l x x'. Each row of blocks sums to zero, which gives the
        # diagonal blocks without the cancellation in p - p^2.
        upper = pairs.new_full((n_classes, n_classes), -1.0).triu_(1)[:, None, :, None]
        blocks = pairs.view(n_classes, width, n_classes, width).mul_(upper)
        self.hessian = (pairs + pairs.T).view_as(blocks)
        self.hessian.diagonal(dim1=0, dim2=2).sub_(self.hessian.sum(2).permute(1, 2, 0))
        self.diagonal = self.hessian.view_as(pairs).diagonal().view(n_classes, width)

    @staticmethod
    def sample_size(rows: Rows) -> int:
        size = rows.n_classes * rows.width
        size = max(1000 + 6 * size, int(rows.pass_flops / 2 / (size**2 + 400 * size)))
        return rows.count if 2 * size > rows.count else size

    @staticmethod
    def entries(rows: Rows) -> int:
        return (rows.n_classes * rows.width) ** 2

    @classmethod
    def flops(cls, rows: Rows) -> float:
        size, used = rows.n_classes * rows.width, 1 - 1 / rows.n_classes
        build = cls.sample_size(rows) * (used * size**2 + 200 * size)
        return build + (used * size) ** 3 + 1000 * size**2

    def times(self, ridge: Tensor, vector: Tensor) -> Tensor:
        curved = self.hessian.view(vector.numel(), -1) @ vector.view(-1)
        return curved.view_as(vector).addcmul_(vector, ridge)

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Operator:
        n_classes, width = self.hessian.shape[:2]
        if free is None:
            # Solve for differences from the last class, where the penalty takes this form.
            matrix = self.hessian[:-1, :, :-1].clone(memory_format=torch.contiguous_format)
            centring = torch.eye(n_classes - 1, dtype=ridge.dtype, device=ridge.device)
            matrix.diagonal(dim1=1, dim2=3).addcmul_(centring.sub_(1 / n_classes)[..., None], ridge)
            chosen = torch.arange((n_classes - 1) * width, device=ridge.device)
            matrix = matrix.view(len(chosen), -1)
        else:
            chosen = free.view(-1).nonzero()[:, 0]
            if self.intercept:  # intercepts matter only as differences: hold the last one still
                chosen = chosen[:-1]
            matrix = self.hessian.view(free.numel(), -1).index_select(0, chosen)
            matrix = matrix.index_select(1, chosen)
            matrix.diagonal().add_(ridge[chosen % width])
        factor = _cholesky(matrix)

        def apply(residual: Tensor) -> Tensor:
            solution = _solve(factor, residual.take(chosen)[:, None])
            return torch.zeros_like(residual).put_(chosen, solution)

        return _centred(apply, free)

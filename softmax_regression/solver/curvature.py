"""Models of the Hessian that leave out its coupling of classes. Each serves as a preconditioner.

A model holds the loss's curvature only. `inverse` adds the penalty, so one model serves a
stretch of a path, and restricts itself to the `free` entries of theta, as L1 needs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .kernels import Factor, NeedsFloat64, large_empty, product, symmetric_product
from .layout import CALL_FLOPS, ELEMENT_FLOPS, slowness
from .objective import Objective, Point
from .rows import Rows
from .sampling import grams, pooled, sample, variances

Operator = Callable[[Tensor], Tensor]

MAX_ENTRIES = 2**25  # the most numbers that a model may hold
FLOAT32_RANGE = 1e7  # of curvature over ridge, beyond which float32 loses the ridge
UNCENTRED = 1e-3  # the share of a mean square that stays, so that a variance is never rounding
DIAGONAL_PASSES = 2  # two products, the squares of X, and arithmetic on arrays of theta's size
CACHED_ENTRIES = 2**20  # so many numbers are factored at a time
CLUSTER_BELOW = 0.25  # classes that keep this little of their confusion for outsiders are a cluster
CLUSTERS_UP_TO = 200  # classes; with more, looking for clusters costs more than it saves


def factoring_flops(size: int) -> float:
    """A Cholesky factorisation runs far below the speed of a product."""
    return size**3 + 500 * size**2


def gram_flops(rows: Rows, count: int) -> float:
    """Gathering `count` rows, and their Gram matrix."""
    return count * rows.width * (1.3 * rows.width * slowness(rows.dtype) + 400)


@dataclass(frozen=True)
class Inverse:
    """Keeps to the free entries or, without L1, to columns that sum to zero over the classes.

    Adding one vector to every class leaves softmax unchanged, so that direction is never useful.
    """

    solve: Operator
    free: Tensor | None
    factors: Sequence[Factor] = ()
    centred: bool = False  # `solve` sees to it

    def __call__(self, residual: Tensor) -> Tensor:
        step = self.solve(residual)
        if self.free is not None:
            return step.mul_(self.free)
        return step if self.centred else step.sub_(step.mean(1, keepdim=True))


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

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Inverse:
        raise NotImplementedError


def _class_means(sums: Tensor) -> Tensor:
    """From sums of the rows weighted by curvature, whose last column is the weights' own sum."""
    means = sums / sums[:, -1:].clamp(min=1e-30)
    means[:, -1] = 0
    return means


def _about(means: Tensor | None, solve: Operator) -> Operator:
    """`solve` is for features centred on each class's mean, which parts them from the intercept."""
    if means is None:
        return solve

    def apply(residual: Tensor) -> Tensor:
        centred = torch.addcmul(residual, means, residual[..., -1:], value=-1)
        step = solve(centred)
        step[..., -1] -= torch.mul(step, means, out=centred).sum(-1)
        return step

    return apply


class Diagonal(Model):
    """Each feature's variance about each class's own mean. For very wide data."""

    caution = 30.0

    def __init__(self, objective: Objective, point: Point) -> None:
        rows = objective.rows

        def moments(span: slice) -> tuple[Tensor, Tensor]:
            block, weights = rows.block(span), variances(objective, point, span)
            return block.backward(weights), block.squared().backward(weights)

        sums, self.diagonal = rows.total(map(moments, rows.spans))
        self.variances, self.means = self.diagonal, None
        if rows.intercept:
            self.means = _class_means(sums)
            self.variances = self.diagonal.addcmul(sums, self.means, value=UNCENTRED - 1)

    @staticmethod
    def entries(rows: Rows) -> int:
        return 0  # no larger than theta itself

    @classmethod
    def flops(cls, rows: Rows) -> float:
        return DIAGONAL_PASSES * rows.pass_flops

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Inverse:
        # Collinear features cannot be seen from here, so only a ridge makes float32 safe.
        # With L1, a face that is singular sheds entries until it is not.
        if ridge.dtype == torch.float32:
            least = ridge.max() if free is None else math.inf
            if not self.variances.amax() < FLOAT32_RANGE * least:
                raise NeedsFloat64
        scales = (self.variances + ridge).reciprocal_().nan_to_num_(posinf=0)
        means = self.means if free is None or self.means is None else self.means * free
        return Inverse(_about(means, lambda residual: residual * scales), free)


class Shared(Model):
    """One covariance matrix of the features for all classes, each with its own mean and scale."""

    caution = 30.0
    restricts = False

    def __init__(self, objective: Objective, point: Point) -> None:
        rows = objective.rows

        def sums(span: slice) -> tuple[Tensor, Tensor]:
            weights = variances(objective, point, span)
            return rows.block(span).backward(weights), weights.sum(1, keepdim=True)

        by_class, totals = rows.total(map(sums, rows.spans))
        self.means = means = _class_means(by_class) if rows.intercept else None

        def terms() -> Iterator[tuple[Tensor, ...]]:
            for block, p, weights in sample(objective, point, self.sample_size(rows), rows.width):
                each = torch.addcmul(p, p, p, value=-1)[0]
                each = each if weights is None else each.mul_(weights[0])
                x = block.by_feature * each.sum(0).sqrt_()
                yield symmetric_product(x, x), block.backward(each)

        gram, drawn = rows.total(terms())
        self.scales = totals / totals.mean().clamp_(min=1e-30)
        self.diagonal = self.scales * gram.diagonal() / rows.n_classes
        if means is not None:
            cross = product(drawn.addcmul(means, drawn[:, -1:], value=-0.5).T, means)
            gram.sub_(cross + cross.T, alpha=1 - UNCENTRED)
        self.covariance = gram.div_(rows.n_classes)

    @staticmethod
    def sample_size(rows: Rows) -> int:
        size = 2000 + 6 * rows.width
        return rows.count if 2 * size > rows.count else size

    @staticmethod
    def entries(rows: Rows) -> int:
        return rows.width**2

    @classmethod
    def flops(cls, rows: Rows) -> float:
        own = gram_flops(rows, cls.sample_size(rows)) + factoring_flops(rows.width)
        return own + rows.pass_flops + 100 * CALL_FLOPS

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Inverse:
        matrix = self.covariance.clone()
        matrix.diagonal().add_(ridge)
        factor = Factor.of(matrix)
        # The ridge is the same for all classes: even them out as far as it dominates.
        share = (ridge / factor.lower.diagonal().square()).mean().clamp_(1e-9, 1)
        scales = self.scales.lerp(torch.ones_like(self.scales), share).reciprocal_()

        def solve(residual: Tensor) -> Tensor:
            return factor.solve(residual.flatten(0, 1).T).T.reshape(residual.shape).mul_(scales)

        return Inverse(_about(self.means, solve), free, [factor])


class PerClass(Model):
    """The Hessian's diagonal blocks: one Gram matrix of the features for each class.

    Classes that are mostly confused with each other can move together at little cost, which
    their own blocks cannot know. Each such cluster gets a block as well.
    """

    def __init__(self, objective: Objective, point: Point) -> None:
        rows = objective.rows
        self.clusters = _clusters(objective, point)

        def weights(span: slice) -> Tensor:
            own = variances(objective, point, span)
            if self.clusters is None:
                return own
            p, row_weights = pooled(objective, point, span)
            spread = (self.clusters.square() @ p).sub_((self.clusters @ p).square_()).clamp_(min=0)
            return torch.cat([own, (spread if row_weights is None else spread * row_weights)[0]])

        count = rows.n_classes + (0 if self.clusters is None else len(self.clusters))
        blocks = large_empty(rows.like, count, rows.width, rows.width)
        drawn = grams(objective, weights, self.sample_size(rows))
        for block, gram in zip(blocks, drawn, strict=True):
            block.copy_(gram)
        (self.blocks,) = rows.total([(blocks,)])
        self.diagonal = self.blocks[: rows.n_classes].diagonal(dim1=1, dim2=2)

    @staticmethod
    def sample_size(rows: Rows) -> int:
        wanted = min(max(2 * rows.count // rows.n_classes, 6 * rows.width), 16 * rows.width)
        return min(rows.count, 200 + wanted)

    @staticmethod
    def entries(rows: Rows) -> int:
        return rows.n_classes * rows.width**2

    @classmethod
    def flops(cls, rows: Rows) -> float:
        each = 0.6 * gram_flops(rows, cls.sample_size(rows)) + 1.5 * factoring_flops(rows.width)
        drawing = rows.count * (20 + 10 * rows.fits) * ELEMENT_FLOPS
        return rows.n_classes * (each + drawing + 25 * CALL_FLOPS) + 100 * CALL_FLOPS

    def inverse(self, ridge: Tensor, free: Tensor | None) -> Inverse:
        n_classes, clusters = len(self.diagonal), self.clusters if free is None else None
        blocks = self.blocks[:n_classes] if clusters is None else self.blocks
        step, factors = max(1, CACHED_ENTRIES // len(ridge) ** 2), []
        for first in range(0, len(blocks), step):
            part = blocks[first : first + step].clone()
            part.diagonal(dim1=1, dim2=2).add_(ridge)
            if free is not None:
                own = free[:, first : first + step].any(0)
                part.mul_(own[:, :, None]).mul_(own[:, None, :])
            factors.append(Factor.of(part, may_be_singular=free is not None))

        def solve(residual: Tensor) -> Tensor:
            if clusters is not None:
                residual = torch.cat([residual, clusters @ residual], 1)
            parts = map(Factor.solve, factors, residual.permute(1, 2, 0).split(step))
            steps = torch.cat([part.permute(2, 0, 1) for part in parts], 1).contiguous()
            if clusters is None:
                return steps
            return (clusters.T @ steps[:, n_classes:]).add_(steps[:, :n_classes])

        return Inverse(solve, free, factors)


def _clusters(objective: Objective, point: Point) -> Tensor | None:
    """Unit vectors over the classes, by row: the soft modes of the graph of their confusion."""
    rows = objective.rows
    if objective.l1 or not 2 < rows.n_classes <= CLUSTERS_UP_TO:
        return None

    def confusion(span: slice) -> Tensor:
        p, weights = pooled(objective, point, span)
        return product(p[0] if weights is None else p[0] * weights[0], p[0].T)

    between = rows.sum(confusion).double().fill_diagonal_(0)
    roots = between.sum(1).clamp_(min=1e-300).rsqrt_()
    kept, modes = torch.linalg.eigh(between * roots * roots[:, None])
    # The last mode moves all classes together.
    soft = (modes * roots[:, None]).T[:-1][kept[:-1] > 1 - CLUSTER_BELOW][-(rows.n_classes // 3) :]
    soft = soft - soft.mean(1, keepdim=True)
    return torch.nn.functional.normalize(soft).to(rows.like) if len(soft) else None

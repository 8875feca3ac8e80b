"""The objective, its gradient and its Hessian-vector product.

    f(theta) = sum_i w_i * cross_entropy_i + l1 * |W|_1 + l2 / 2 * |W|^2

This is scikit-learn's objective divided by C. theta is classes x width, in float64; its last
column is the unpenalised intercept, if there is one. Products run in the rows' dtype.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .rows import Rows

# Logits are worked in bits, since exp2 is several times faster than exp, and are floored this
# far below a row's largest, since denormal numbers are very slow.
LN2 = math.log(2)
LOGIT_FLOOR = {torch.float32: -52.0, torch.float64: -220.0}


def penalty_strengths(C: float, l1_ratio: float, n_classes: int) -> tuple[float, float]:
    """(l1, l2). With two classes scikit-learn penalises w = W[1] - W[0], and |w|^2 = 2 |W|^2."""
    return l1_ratio / C, (1 - l1_ratio) / C * (2 if n_classes == 2 else 1)


@dataclass
class Point:
    theta: Tensor
    value: float
    loss: float
    gradient: Tensor  # of everything but the L1 term
    probabilities: dict[int, Tensor] = field(default_factory=dict)  # by block, as memory allows
    store: Tensor | None = None  # their memory, in one piece: small ones would fragment the heap
    lagging: bool = False  # the probabilities keep a share of earlier points'


class Objective:
    def __init__(
        self, rows: Rows, weights: np.ndarray | None, C: float, l1_ratio: float = 0.0
    ) -> None:
        self.rows, self.all_weights, self.C, self.l1_ratio = rows, weights, C, l1_ratio
        self.weights = rows.own(weights)
        self.l1, self.l2 = penalty_strengths(C, l1_ratio, rows.n_classes)
        self.penalised = torch.ones(rows.width, dtype=torch.float64, device=rows.device)
        if rows.intercept:
            self.penalised[-1] = 0
        self.unpenalised = self.penalised == 0
        self.ridge = self.l2 * self.penalised
        self.lasso = self.l1 * self.penalised
        self.damp(0.0)

    def without_features(self) -> Tensor:
        """The best parameters that use the intercept alone."""
        rows = self.rows
        theta = self.ridge.new_zeros(rows.n_classes, rows.width)
        if rows.intercept:
            totals = np.bincount(rows.all_labels, self.all_weights, rows.n_classes)
            logs = np.log(np.maximum(totals / totals.sum(), 1e-20))
            theta[:, -1] = torch.from_numpy(logs - logs.mean())
        return theta

    def at(self, theta: Tensor, earlier: Point | None = None, lag: float = 0.0) -> Point:
        """Value and gradient, in one pass over the rows.

        The Hessian takes a share `lag` of its probabilities from `earlier`, which gives them up.
        """
        rows, working = self.rows, self._in_bits(theta)
        point, before = Point(theta, math.nan, math.nan, theta, lagging=lag > 0), {}
        if earlier:
            point.store, earlier.store = earlier.store, None
            before, earlier.probabilities = earlier.probabilities, {}

        def terms(span: slice) -> tuple[Tensor, Tensor]:
            block, labels = rows.block(span), rows.labels[:, span]
            losses, p, right, wrong = _cross_entropy(block.forward(working), labels)
            residuals = p.scatter_(0, labels, wrong.neg_())
            if self.weights is not None:
                weights = self.weights[span].to(p.dtype)
                losses, residuals = losses.mul_(weights), residuals * weights
            gradient = block.backward(residuals).double()
            if span.stop <= rows.probability_rows:
                p.scatter_(0, labels, right)
                if lag and span.start in before:
                    p.lerp_(before[span.start], lag)
                self._keep(point, span, p)
            return losses.sum(dtype=torch.float64), gradient

        loss, point.gradient = rows.total(map(terms, rows.spans))
        point.loss = float(loss)
        if earlier is None and not math.isfinite(point.loss):
            raise FloatingPointError("the features hold values that are not finite, or above 1e38")
        point.value = point.loss + self.l1_term(theta)
        if self.l2:
            shrink = theta * self.ridge
            point.value += dot(shrink, theta) / 2
            point.gradient.add_(shrink)
        return point

    def _keep(self, point: Point, span: slice, p: Tensor) -> None:
        if len(self.rows.spans) > 1:
            if point.store is None:
                point.store = p.new_empty(self.rows.probability_rows, len(p))
            p = point.store[span].view_as(p).copy_(p)
        point.probabilities[span.start] = p

    def _in_bits(self, theta: Tensor) -> Tensor:
        return (theta / LN2).to(self.rows.dtype)

    def l1_term(self, theta: Tensor) -> float:
        return float(theta.abs().mul_(self.lasso).sum()) if self.l1 else 0.0

    def l1_change(self, before: Tensor, after: Tensor) -> float:
        return float(after.abs().sub_(before.abs()).mul_(self.lasso).sum()) if self.l1 else 0.0

    def loss_moments(self, theta: Tensor) -> list[float]:
        """The weighted sums of the rows' cross-entropies, and of their squares."""
        rows, working = self.rows, self._in_bits(theta)

        def term(span: slice) -> Tensor:
            losses = _cross_entropy(rows.block(span).forward(working), rows.labels[:, span])[0]
            return self.weigh(torch.cat([losses, losses.square()]), span).sum(1).double()

        return rows.sum(term).tolist()

    def probabilities(self, point: Point, span: slice) -> Tensor:
        """classes x rows, for one block. Not to be changed in place."""
        p = point.probabilities.get(span.start)
        if p is None:
            p = self.rows.block(span).forward(self._in_bits(point.theta))
            p.sub_(p.amax(0)).clamp_(min=LOGIT_FLOOR[p.dtype]).exp2_()
            p.mul_(p.sum(0).reciprocal_())
            if span.stop <= self.rows.probability_rows:
                self._keep(point, span, p)
        return p

    def weigh(self, values: Tensor, span: slice) -> Tensor:
        """Multiply a block's values by its row weights, in place."""
        return values if self.weights is None else values.mul_(self.weights[span].to(values.dtype))

    def hessian_product(self, point: Point, vector: Tensor) -> Tensor:
        """sum_i w_i (diag(p_i) - p_i p_i') V x_i x_i' + l2 V, in one pass over the rows."""
        rows = self.rows

        def term(span: slice) -> Tensor:
            block, p = rows.block(span), self.probabilities(point, span)
            change = block.forward(vector)
            if p.dtype == torch.float64:  # spares a saturated row the cancellation below
                change.sub_(change.gather(0, rows.labels[:, span]))
            change.mul_(p).addcmul_(p, change.sum(0), value=-1)
            return block.backward(self.weigh(change, span))

        return rows.sum(term).addcmul_(vector, self.hessian_ridge)

    def damp(self, damping: float) -> None:
        """Shorten Newton steps by a ridge that the Hessian has and the objective has not."""
        self.damping = damping
        self.hessian_ridge = (self.penalised * (self.l2 + damping)).to(self.rows.dtype)

    def steepest(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """The shortest subgradient: zero exactly at the optimum."""
        at_zero = gradient - gradient.clamp(-self.lasso, self.lasso)
        return torch.where(theta == 0, at_zero, gradient.addcmul(theta.sign(), self.lasso))


def dot(a: Tensor, b: Tensor) -> float:
    return float(torch.dot(a.reshape(-1), b.reshape(-1)))


def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Losses, probabilities (zero at the label), the label's probability, and the others' sum.

    The others are summed apart from the label, so a loss of 1e-12 keeps all its digits.
    """
    floor = LOGIT_FLOOR[logits.dtype]
    own = logits.sub_(logits.amax(0)).gather(0, labels)
    floored = own.clamp(min=floor)
    right = floored.exp2()
    p = logits.clamp_(min=floor).exp2_().scatter_(0, labels, torch.zeros_like(own))
    wrong = p.sum(0, keepdim=True)
    losses = (wrong / right).log1p_().add_(floored.sub_(own), alpha=LN2)
    inverse = (right + wrong).reciprocal_()
    return losses, p.mul_(inverse), right.mul_(inverse), wrong.mul_(inverse)

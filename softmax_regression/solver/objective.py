"""The objective, its gradient and its Hessian-vector product.

    f(theta) = sum_i w_i * cross_entropy_i + l1 * |W|_1 + l2 / 2 * |W|^2

This is scikit-learn's objective divided by C. Several fits on the same rows, such as the folds
of a search, are one problem: the sum of their objectives. All arrays have the rows' dtype.

    theta, gradients, steps     fits x classes x width; an intercept is the last column
    logits, probabilities       fits x classes x rows, in which softmax vectorises best
    labels, weights, losses     fits x 1 x rows
"""

import copy
import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .kernels import NeedsFloat64, as_tensor, fetch, inner, large_empty
from .rows import Rows

# Logits are worked in bits, since exp2 is several times faster than exp, and are floored this
# far below a row's largest, since denormal numbers are very slow.
LN2 = math.log(2)
LOGIT_FLOOR = {torch.float32: -52.0, torch.float64: -220.0}
LOG1P_UP_TO = 1024  # numbers; torch's log1p is ten times slower than log, but is one call
# A lagging probability keeps at least these shares of its last value, and of its true one.
FALL, RISE = 0.1, 0.3

NOT_FINITE = "the features hold values that are not finite, or far too large"


def penalty_strengths(C: float, l1_ratio: float, n_classes: int) -> tuple[float, float]:
    """(l1, l2). With two classes scikit-learn penalises w = W[1] - W[0], and |w|^2 = 2 |W|^2."""
    return l1_ratio / C, (1 - l1_ratio) / C * (2 if n_classes == 2 else 1)


@dataclass
class Point:
    theta: Tensor
    value: float = math.nan
    loss: float = math.nan
    gradient: Tensor = field(init=False)  # of everything but the L1 term
    slope: float = math.nan  # the gradient's, along the step that led here
    size: float = math.nan  # |W|^2
    probabilities: dict[int, Tensor] = field(default_factory=dict)  # by block, as memory allows
    store: Tensor | None = None  # their memory, in one piece: small ones would fragment the heap
    pull: Tensor | None = None  # if the probabilities lag: what their Newton step takes as gradient

    @property
    def model_gradient(self) -> Tensor:
        return self.gradient if self.pull is None else self.pull


class Objective:
    """`weights` is fits x all rows, or None for ones."""

    def __init__(
        self, rows: Rows, weights: np.ndarray | None, C: float, l1_ratio: float = 0.0
    ) -> None:
        self.rows, self.all_weights, self.l1_ratio = rows, weights, l1_ratio
        self.weights = None
        if weights is not None:
            self.weights = as_tensor(weights[:, None, rows.team.share(rows.count)]).to(rows.like)
        each = [None] if weights is None else weights
        self.class_totals = np.array(
            [np.bincount(rows.all_labels, w, rows.n_classes) for w in each]
        )
        self.penalised = rows.like.new_ones(rows.width)
        self.penalised[rows.source.features :] = 0
        self.unpenalised = self.penalised == 0
        self._set_penalty(C)

    def _set_penalty(self, C: float) -> None:
        self.C, self.damping = C, 0.0
        self.l1, self.l2 = penalty_strengths(C, self.l1_ratio, self.rows.n_classes)
        self.ridge = self.hessian_ridge = self.penalised * self.l2
        self.lasso = self.penalised * self.l1
        self._lasso_range = -self.lasso, self.lasso

    def with_C(self, C: float) -> "Objective":
        other = copy.copy(self)
        other._set_penalty(C)
        return other

    def on(self, rows: Rows) -> "Objective":
        """The same problem, on the same rows in another form."""
        return Objective(rows, self.all_weights, self.C, self.l1_ratio)

    def damp(self, damping: float) -> None:
        """Shorten Newton steps by a ridge that the Hessian has and the objective has not."""
        if damping != self.damping:
            self.damping, self.hessian_ridge = damping, self.penalised * (self.l2 + damping)

    @property
    def floor_loss(self) -> float:
        """The most that flooring the logits adds to the loss."""
        rows = self.rows
        return 2 ** LOGIT_FLOOR[rows.dtype] * rows.n_classes * float(self.class_totals.sum())

    def without_features(self) -> Tensor:
        """The best parameters that use the intercept alone."""
        theta, totals = self.rows.zeros(), self.class_totals
        if self.rows.intercept:
            logs = np.log(np.maximum(totals / totals.sum(1, keepdims=True), 1e-20))
            theta[..., -1] = torch.from_numpy(logs - logs.mean(1, keepdims=True))
        return theta

    def at(self, theta: Tensor) -> Point:
        """Value and gradient, in one pass over the rows."""
        point = self._evaluate(Point(theta), None, None)
        if math.isfinite(point.value):
            return point
        if theta.dtype == torch.float32:
            raise NeedsFloat64
        raise FloatingPointError(NOT_FINITE)

    def after(self, earlier: Point, theta: Tensor, step: Tensor, lag: bool) -> Point:
        """`at`, for a trial along `step`, whose value may overflow.

        `earlier` gives up its probabilities. With `lag`, the new ones are those that its
        quadratic model foresaw, which makes the next step that of a primal-dual method.
        """
        point, before = Point(theta, store=earlier.store), earlier.probabilities
        earlier.store, earlier.probabilities = None, {}
        return self._evaluate(point, before if lag else None, step)

    def _evaluate(
        self, point: Point, before: dict[int, Tensor] | None, step: Tensor | None
    ) -> Point:
        rows, theta = self.rows, point.theta
        in_bits, n_classes = theta / LN2, rows.n_classes

        def terms(span: slice) -> tuple[Tensor, Tensor]:
            block, labels = rows.logit_block(span), self.of_block(rows.labels, span)
            logits, q = block.forward(in_bits), before.get(span.start) if before else None
            losses, p, right, wrong = _cross_entropy(
                logits if q is None else logits.clone(), labels
            )
            residuals = p.scatter_(1, labels, wrong.neg_())
            if before is None and self.weights is None:
                sums = block.backward(residuals)
                p.scatter_(1, labels, right)
            else:
                residuals = torch.cat([residuals] * (1 if before is None else 2), 1)
                p.scatter_(1, labels, right)
                if q is not None:
                    q = _lagging(q, p, logits)
                    residuals[:, n_classes:].add_(_linearised(q, logits)).sub_(p)
                sums = block.backward(self.weigh(residuals, span))
            if span.stop <= rows.layout.probability_rows:
                self._keep(point, span, p if q is None else q)
            return self.weigh(losses, span).sum(dtype=torch.float64), sums

        loss, gradient = rows.total(map(terms, rows.spans))
        shrunk = theta * self.penalised
        if before is not None:
            gradient, pull = gradient.chunk(2, 1)
            point.pull = torch.add(pull, shrunk, alpha=self.l2)
        point.gradient = gradient = torch.add(gradient, shrunk, alpha=self.l2)
        size = shrunk.square().sum()  # in float32, a long dot product loses the small terms
        slope = size if step is None else inner(gradient, step)
        l1_size = shrunk.abs_().sum(dtype=torch.float64) if self.l1 else size
        point.loss, point.size, point.slope, l1_term = fetch(loss, size, slope, l1_size)
        point.value = point.loss + self.l1 * l1_term + self.l2 * point.size / 2
        return point

    def of_block(self, by_row: Tensor, span: slice) -> Tensor:
        return by_row if len(self.rows.spans) == 1 else by_row[..., span]

    def _keep(self, point: Point, span: slice, p: Tensor) -> None:
        rows = self.rows
        if len(rows.spans) > 1:
            if point.store is None:
                kept = rows.layout.probability_rows
                point.store = large_empty(p, kept, rows.fits * rows.n_classes)
            p = point.store[span].view_as(p).copy_(p)
        point.probabilities[span.start] = p

    def l1_change(self, before: Tensor, after: Tensor) -> Tensor:
        return after.abs().sub_(before.abs()).mul_(self.lasso).sum()

    def loss_moments(self, theta: Tensor) -> np.ndarray:
        """Fits x 2: the weighted sums of the rows' cross-entropies, and of their squares."""
        rows, in_bits = self.rows, theta / LN2

        def term(span: slice) -> Tensor:
            logits = rows.logit_block(span).forward(in_bits)
            losses = _cross_entropy(logits, self.of_block(rows.labels, span))[0].double()
            return self.weigh(torch.cat([losses, losses.square()], 1), span).sum(2)

        return rows.sum(term).numpy(force=True)

    def probabilities(self, point: Point, span: slice) -> Tensor:
        """Of one block. Not to be changed in place."""
        p = point.probabilities.get(span.start)
        if p is None:
            p = self.rows.logit_block(span).forward(point.theta / LN2)
            p.sub_(p.amax(1, keepdim=True)).clamp_(min=LOGIT_FLOOR[p.dtype]).exp2_()
            p.mul_(p.sum(1, keepdim=True).reciprocal_())
            if span.stop <= self.rows.layout.probability_rows:
                self._keep(point, span, p)
        return p

    def weigh(self, values: Tensor, span: slice) -> Tensor:
        """Multiply a block's values by its row weights, in place."""
        return values if self.weights is None else values.mul_(self.of_block(self.weights, span))

    def hessian_product(self, point: Point, vector: Tensor) -> Tensor:
        """sum_i w_i (diag(p_i) - p_i p_i') V x_i x_i' + l2 V, in one pass over the rows."""
        rows = self.rows

        def term(span: slice) -> Tensor:
            block, p = rows.logit_block(span), self.probabilities(point, span)
            change = block.forward(vector)
            if p.dtype == torch.float64:  # spares a saturated row the cancellation below
                change.sub_(change.gather(1, self.of_block(rows.labels, span)))
            change.mul_(p).addcmul_(p, change.sum(1, keepdim=True), value=-1)
            return block.backward(self.weigh(change, span))

        return rows.sum(term).addcmul_(vector, self.hessian_ridge)

    def steepest(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """The shortest subgradient: zero exactly at the optimum."""
        at_zero = gradient - gradient.clamp(*self._lasso_range)
        return torch.where(theta == 0, at_zero, gradient.addcmul(theta.sign(), self.lasso))


def _linearised(q: Tensor, logits: Tensor) -> Tensor:
    """The softmax of the logits, which are in bits, to first order about probabilities q."""
    change = torch.sub(logits, q.log2()).mul_(q)
    change.addcmul_(q, change.sum(1, keepdim=True), value=-1)
    return torch.add(q, change, alpha=LN2, out=change)


def _lagging(q: Tensor, p: Tensor, logits: Tensor) -> Tensor:
    """Move q as foreseen, but keep it well above zero and near the true p. Overwrites q."""
    moved = _linearised(q, logits).div_(RISE)
    moved = torch.maximum(moved, q.mul_(FALL / RISE), out=moved).clamp_(min=p)
    return moved.mul_(moved.sum(1, keepdim=True).reciprocal_())


def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Losses, probabilities (zero at the label), the label's probability, and the others' sum.

    The others are summed apart from the label, so a loss of 1e-12 keeps all its digits.
    """
    floor = LOGIT_FLOOR[logits.dtype]
    own = logits.sub_(logits.amax(1, keepdim=True)).gather(1, labels)
    p = logits.clamp_(min=floor).exp2_()
    right = own.clamp(min=floor).exp2_()
    wrong = p.scatter_(1, labels, torch.zeros_like(own)).sum(1, keepdim=True)
    if own.numel() <= LOG1P_UP_TO:
        losses, inverse = (right - 1).add_(wrong).log1p_(), right.add(wrong).reciprocal_()
    else:  # what rounding took from the total is given back
        total = right + wrong
        losses, inverse = total.log(), total.reciprocal()
        losses.addcmul_(total.sub_(right).sub_(wrong), inverse, value=-1)
    return losses.sub_(own, alpha=LN2), p.mul_(inverse), right.mul_(inverse), wrong.mul_(inverse)

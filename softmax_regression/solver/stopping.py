"""When to stop: a small Newton decrement, once the curvature behind it can be believed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .curvature import Diagonal
from .hessian import Full
from .kernels import JITTER, NeedsFloat64, dot, fetch
from .objective import Objective, Point
from .sampling import variances
from .schedule import Schedule

TOL = 1e-6
FINEST = 1e-14  # float64 resolves no smaller gap
FINEST_IN_FLOAT32 = 1e-10  # its values are coarser than this, but its gradients are not
ROUGH = 1e-2  # the tolerance for a fit that only serves as a starting point
MAX_ITER = 300

SLACK = 30  # the last step leaves the gap at least this much smaller than it found it
PROPPED_FROM = 2  # with curvature overstated by this factor, most of it is about to fade
STALE_FROM = 1e3  # a model that overstates curvature by this factor is rebuilt,
FLOAT64_FROM = 1e4  # and from this factor on, what is left of the curvature is float32's rounding
SPREAD = 10  # curvature that rests on this many faint rows' worth does not fade
# A row can be ordinary in each column, yet far out where nearly collinear columns differ. If its
# loss is within the gap, its curvature there is at most about this many times the relative gap.
STRAY = 100
SHORT_CUT = 0.01  # of a Newton step
SLIDING = (0.01, 100)  # times l1: a slope that is no cause for doubt, without and with a Hessian
FADING = 0.3  # logits; a Newton step moves a row whose curvature is fading by about 1


@dataclass(frozen=True)
class Stopping:
    tol: float = TOL  # the objective's relative distance from its optimum
    max_iter: int = MAX_ITER
    report: Callable[[Point], object] | None = None  # called after each iteration
    hasty: bool = False  # believe the decrement, and take the last step without evaluating it


class Goal:
    """The relative gap that one fit aims at. It tightens as far as curvature may hide a gain."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.asked, self.tol = objective, tol, max(tol, FINEST)
        self.doubtful = False  # it is met, unless nearly collinear features hide a gain
        self.unchecked = False  # it is met only as far as float64 and a rough model can tell
        self._safe = 1.0  # the gap that would leave no room for what the curvature may hide
        self._last_chance = self._renewed = False

    def heed_cut(self, length: float) -> None:
        """A step cut so short shows that the quadratic model is blind to some rows."""
        if length < SHORT_CUT:
            self._safe = min(self._safe, self.asked / 1000)

    def is_met(
        self, before: Point, after: Point, step: Tensor, gap: float, schedule: Schedule
    ) -> bool:
        """Judge a step that had at most `gap` to gain. If it was not taken, `after` is `before`."""
        objective, relative = self.objective, gap / before.value
        self._last_chance &= before.value - after.value <= self.tol * before.value
        if not relative <= self.tol:
            return False
        if self.asked >= ROUGH:
            return True
        float32 = step.dtype == torch.float32
        if float32 and objective.floor_loss > self.asked * after.value / 10:
            raise NeedsFloat64
        excess = _proven_gap(objective, after) / (max(self.asked, FINEST) * after.value)
        if excess <= 1:
            return True

        factor = _overstatement(objective, after, schedule, gap)
        softest, ridge_share = _softest(objective, schedule)
        # With more features than rows, some directions keep far less curvature than any one weight.
        exponent = 3 if objective.rows.width > objective.rows.count else 1.5
        self._safe = safe = min(self._safe, SLACK * self.asked / factor**exponent, softest / STRAY)
        # A diagonal model is blind to collinear features, so it goes on until there is proof.
        blind = isinstance(schedule.model, Diagonal)
        if blind and not objective.l1:
            safe = min(safe, relative / excess)
        whole = isinstance(schedule.model, Full)
        if not whole and (objective.l1 or not objective.l2):  # the gap is a rougher estimate
            safe = min(safe, self.asked / (10 if objective.l1 else 1000))
        # Without a penalty, a faint row's curvature may be all that keeps two columns apart.
        propped = factor > PROPPED_FROM and not (float32 or objective.l1 or objective.l2)
        if propped or _may_slide(objective, after, SLIDING[whole]):
            safe = min(safe, relative / 100)
        if relative <= safe and SPREAD * ridge_share < softest < 1:
            # A soft direction's curvature may be that of a few rows, which is fading or has faded.
            if softest < SLACK / objective.rows.count and not (schedule.is_exact or self._renewed):
                self._renewed = True
                schedule.forget()
                return False
            if _fading_share(schedule.sample or objective, after, step, schedule) > softest / 2:
                safe = relative / 100
        if after is before and relative <= safe and relative * factor > self.asked:
            return False

        singular = softest < 5 * JITTER[step.dtype] and SPREAD * ridge_share < JITTER[step.dtype]
        if (relative <= safe or self._last_chance) and not (singular and float32):
            self.doubtful = blind or singular
            self.unchecked = relative > safe and not whole and bool(objective.l1 or objective.l2)
            return True
        self._last_chance = relative <= FINEST and after is not before
        self.tol = max(relative / 100, safe / 2, FINEST)
        if factor > STALE_FROM:
            schedule.forget()
        if float32 and (singular or factor > FLOAT64_FROM or self.tol < FINEST_IN_FLOAT32):
            raise NeedsFloat64(self.tol)
        return False


def _may_slide(objective: Objective, point: Point, share: float) -> bool:
    """Whether L1 might still fall along a direction in which the loss is flat.

    The slope there is about l1 itself. A whole Hessian shows such a direction, unless an
    outlier's curvature hides it, and then the slope is far steeper.
    """
    if not objective.l1:
        return False
    slope = objective.steepest(point.theta, point.gradient)
    return slope.abs().max().item() > share * objective.l1


def _fading_share(objective: Objective, point: Point, step: Tensor, schedule: Schedule) -> float:
    """The largest share of a weight's curvature that rests on rows which the step moves far."""
    rows, point = objective.rows, Point(point.theta) if schedule.sample else point

    def term(span: slice) -> Tensor:
        moves = rows.block(span).forward(step)
        far = moves.amax((0, 1)) - moves.amin((0, 1)) > FADING
        if not far.any():
            return torch.zeros_like(step[0])
        return rows.block(span).squared().backward(variances(objective, point, span).mul_(far))

    shares = rows.sum(term) / (schedule.current().diagonal + objective.hessian_ridge)
    return shares.nan_to_num_(0.0).max().item()


def _softest(objective: Objective, schedule: Schedule) -> tuple[float, float]:
    """The model's least curvature, against its diagonal, and the least that the ridge leaves."""
    ridge_share = objective.l2 / (schedule.current().diagonal.max().item() or 1.0)
    inverse = schedule.last_inverse
    if not (inverse and inverse.factors) or ridge_share > STRAY * TOL:
        return 1.0, ridge_share
    return min(fetch(*(factor.softest() for factor in inverse.factors))), ridge_share


def _proven_gap(objective: Objective, point: Point) -> float:
    """A bound by duality, which the penalty gives whatever the loss's curvature."""
    if not (objective.l1 or objective.l2):
        return math.inf
    slope = objective.steepest(point.theta, point.gradient) if objective.l1 else point.gradient
    if objective.l2:  # no direction of the weights has less curvature than the ridge
        return dot(slope, slope) / (2 * objective.l2)
    # Residuals shrunk by this share are a dual point, whose value is lower by at most as much.
    share = slope.abs().max().item() / objective.l1
    return share * (2 * point.value - point.loss)


def _overstatement(objective: Objective, point: Point, schedule: Schedule, gap: float) -> float:
    """By what factor some weight's curvature is overstated, and so its possible gain understated.

    A far outlier on the right side of the boundary has a faint loss, yet a huge curvature. That
    fades as the fit goes on, and a model built earlier may still hold it.

    Raises `NeedsFloat64` if the curvature shows that rounding has made `gap` too small.
    """
    still = objective.unpenalised
    if objective.l1:
        still = still | ((point.theta == 0) & (point.gradient.abs() <= objective.l1)).all(0)
    ridge, modelled = objective.hessian_ridge, schedule.current().diagonal

    def factor(every: Tensor, lasting: Tensor) -> float:
        ratios = every.maximum(modelled).add_(ridge).div_(lasting.add_(ridge))
        return min(ratios.nan_to_num_(nan=1.0).masked_fill_(still, 1).max().item(), 1e30)

    sample = schedule.sample if isinstance(schedule.model, Full) else None
    if sample and (schedule.stands_in or schedule.foresees_under(gap, objective, point)):
        # The sample's curvature alone would end the fit. If many of its rows share it, it is true.
        one_row = objective.class_totals.sum() / sample.rows.count
        if (found := factor(*_curvatures(sample, Point(point.theta), max(gap, one_row)))) < 2:
            return found
    every, lasting = _curvatures(objective, point, gap / objective.rows.fits)
    if every.dtype == torch.float32 and not objective.l1:
        # No one weight can gain more than all of them together, unless rounding spoilt the solve.
        alone = (point.gradient.square() / (every + ridge)).nan_to_num_(0.0, 0.0).max().item() / 2
        if alone > max(2 * gap, TOL * point.value / SLACK):
            raise NeedsFloat64
    return factor(every, lasting)


def _curvatures(objective: Objective, point: Point, faint: float) -> tuple[Tensor, Tensor]:
    """The Hessian's diagonal, and the part of it that does not rest on a few faint rows."""
    rows = objective.rows

    def terms(span: slice) -> tuple[Tensor, Tensor]:
        every, squares = variances(objective, point, span), rows.block(span).squared()
        strong = torch.nn.functional.threshold(every, 2 * faint, 0.0)
        return squares.backward(torch.cat([every, strong])), squares.squared().backward(every)

    second, fourth = rows.total(map(terms, rows.spans))
    every, lasting = second.chunk(2)
    return every, torch.where(every / fourth * every > SPREAD * faint, every, lasting)

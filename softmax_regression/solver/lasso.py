"""The proximal Newton direction: the minimum of a quadratic model plus the L1 term.

With the sign of every entry fixed, the L1 term is linear, and the step is a plain Newton step
on the entries that are free to move. Those that reach zero on the way are pinned there, and the
rest are solved again. Every round lowers the model, so the result is always a descent.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from .curvature import Operator, factoring_flops
from .direction import Direction, conjugate_gradients
from .hessian import Full
from .kernels import dot, fetch, inner
from .objective import Objective, Point
from .schedule import Schedule

ROUNDS = (4, 30)  # for one step: the next step goes on where they leave off
ROUNDS_BUDGET = 10  # passes that the rounds' factorisations may cost
MOST_ROUNDS = 100  # while nothing has been gained
NEWCOMERS = 10  # entries of each class that may enter at once, beyond a doubling
NEGLIGIBLE = 0.02  # a round that promises this share of the gain so far is the last


def cheapest_equivalent(objective: Objective, theta: Tensor) -> Tensor:
    """Shift each feature's weights over all classes: the same model, with the least penalty."""
    count = theta.shape[1]
    if not objective.l1:
        return theta - theta.mean(1, keepdim=True)
    if objective.l2:  # the best shift is the median of the weights and of these knots
        knots = torch.arange(-count, count + 1, 2).to(theta)[:, None]
        knots = theta.mean(1, keepdim=True) + knots * (objective.l1 / (count * objective.l2))
        shift = torch.cat([theta, knots], 1).sort(1).values[:, count : count + 1]
    else:  # of two medians take the earlier class's, so that the answer is unique
        middle = theta.argsort(dim=1, stable=True)[:, (count - 1) // 2 : count // 2 + 1]
        shift = theta.gather(1, middle.amin(1, keepdim=True))
    return theta.addcmul(shift, objective.penalised, value=-1)


def _with_entering(held: Tensor, steepest: Tensor) -> tuple[Tensor, int, bool]:
    """The entries that may move, how many are new, and whether others must wait their turn."""
    urge = steepest.abs().masked_fill_(held, math.inf)
    # Moving all classes of a feature together does nothing for the loss: one stays at zero.
    least, where = urge.min(1, keepdim=True)
    free = urge.scatter_(1, where, least.masked_fill_(least < math.inf, 0)) > 0
    n_held, n_free = map(int, fetch(held.count_nonzero(), free.count_nonzero()))
    room = 2 * n_held + NEWCOMERS * held.shape[0] * held.shape[1]  # guessed signs hold so far
    if n_free <= room:
        return free, n_free - n_held, False
    return urge >= urge.reshape(-1).topk(room, sorted=False).values.min(), room - n_held, True


@dataclass
class _Trial:
    theta: Tensor
    gradient: Tensor  # of the quadratic model
    gain: float


@dataclass
class _Subproblem:
    objective: Objective
    point: Point
    times_hessian: Operator
    solve: Callable[[Tensor, Tensor], Direction]  # (residual, free entries)
    costs_passes: bool = False

    def at(self, theta: Tensor) -> _Trial:
        objective, start = self.objective, self.point
        step = theta - start.theta
        gradient = start.model_gradient + self.times_hessian(step)
        smooth = inner(gradient + start.model_gradient, step)
        change = objective.l1_change(start.theta, theta).add_(smooth, alpha=0.5)
        return _Trial(theta, gradient, -change.item())

    def descend(self, now: _Trial, rounds: int, target: float) -> tuple[_Trial, float]:
        """The best point found, and an estimate of what it leaves unexplored."""
        objective, free, waiting = self.objective, None, False
        ceiling = unexplored = 0.0
        for round_ in range(MOST_ROUNDS):
            if round_ >= rounds and now.gain > 0:
                break
            steepest, fresh = objective.steepest(now.theta, now.gradient), free is None
            if free is None:
                held = (now.theta != 0).logical_or_(objective.unpenalised)
                free, entering, waiting = _with_entering(held, steepest)
                if not entering and (round_ or not free.any()):
                    ceiling = min(ceiling, now.gain + unexplored) if round_ else 0.0
                    break
            downhill = steepest.neg_().mul_(free)
            signs = torch.where(now.theta == 0, downhill, now.theta).mul_(objective.penalised)
            direction = self.solve(downhill, free)
            step, unexplored = direction.step, direction.unexplored
            most = -direction.slope / 2  # no step on these entries can gain more
            enough = fresh and most < NEGLIGIBLE * max(now.gain, target / 2)
            if fresh:
                ceiling = now.gain + most + unexplored
            end = now.theta + step
            crossed = end * signs < 0
            if crossed.any():
                now, pinned = self._along(now, step, crossed)
                free = free & ~pinned
                enough &= now.gain > 0  # a step of nothing would be taken for rounding
            elif self.costs_passes:  # the next Newton step sees what else wants to enter
                now = _Trial(end, now.gradient, now.gain + most)
                break
            else:
                now, free = self.at(end), None
            if enough or (waiting and free is None):
                break
        return now, math.inf if waiting else max(ceiling - now.gain, 0.0)

    def _along(self, now: _Trial, step: Tensor, crossed: Tensor) -> tuple[_Trial, Tensor]:
        """Go as far as pays, stopping entries at zero. Returns the point and those stopped."""
        reach = (now.theta / step).abs_().masked_fill_(~crossed, math.inf)
        breaks = reach[crossed].sort().values.tolist()
        lengths = [1.0, breaks[len(breaks) // 2], breaks[len(breaks) // 8], breaks[0]]
        for length in sorted(set(lengths) - {0.0}, reverse=True):
            pinned = reach <= length
            trial = self.at(now.theta.add(step, alpha=length).masked_fill_(pinned, 0))
            if trial.gain > now.gain:
                return trial, pinned
        return now, reach <= breaks[0]


def proximal_direction(
    objective: Objective, point: Point, schedule: Schedule, target: float
) -> Direction:
    start = best = _Trial(point.theta, point.model_gradient, 0.0)
    model, unexplored = schedule.current(), 0.0
    if isinstance(model, Full):

        def solve(downhill: Tensor, free: Tensor) -> Direction:
            step = schedule.inverse(objective, free)(downhill)
            return Direction(step, -dot(downhill, step), 0.0)

        fits = objective.rows.fits
        each = fits * factoring_flops(int(point.theta.count_nonzero()) // fits + 1)
        rounds = min(max(ROUNDS_BUDGET * objective.rows.pass_flops // each, ROUNDS[0]), ROUNDS[1])
        times = partial(model.times, objective.hessian_ridge)
        best, unexplored = _Subproblem(objective, point, times, solve).descend(
            start, int(rounds), target
        )
        if not schedule.is_exact:
            unexplored += 2 * model.caution * schedule.stretch * best.gain
    if not schedule.stands_in:
        on_data = _Subproblem(
            objective,
            point,
            partial(objective.hessian_product, point),
            partial(conjugate_gradients, objective, point, schedule, target=target),
            costs_passes=True,
        )
        if best is not start:
            best = max(start, on_data.at(best.theta), key=lambda trial: trial.gain)
        best, unexplored = on_data.descend(best, ROUNDS[0], target)
    end = cheapest_equivalent(objective, best.theta)
    step = end - point.theta
    slope = objective.l1_change(point.theta, end).add_(inner(point.gradient, step))
    return Direction(step, slope.item(), unexplored + (0 if point.pull is None else best.gain))

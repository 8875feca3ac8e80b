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

from .curvature import Full, Operator
from .direction import Direction, conjugate_gradients
from .objective import Objective, Point, dot
from .schedule import Schedule

ROUNDS = 4
MOST_ROUNDS = 100  # while nothing has been gained


def cheapest_equivalent(objective: Objective, theta: Tensor) -> Tensor:
    """Shift each feature's weights over all classes: the same model, with the least penalty."""
    count = len(theta)
    if not objective.l1:
        return theta - theta.mean(0)
    if objective.l2:  # the best shift is the median of the weights and of these knots
        knots = torch.arange(-count, count + 1, 2).to(theta)[:, None]
        knots = theta.mean(0) + knots * (objective.l1 / (count * objective.l2))
        shift = torch.cat([theta, knots]).median(0).values
    else:  # of two medians take the earlier class's, so that the answer is unique
        middle = theta.argsort(dim=0, stable=True)[(count - 1) // 2 : count // 2 + 1]
        shift = theta.gather(0, middle.amin(0, keepdim=True))
    return theta.addcmul(shift, objective.penalised, value=-1)


def _with_entering(objective: Objective, held: Tensor, steepest: Tensor) -> tuple[Tensor, bool]:
    """The entries that may move, and whether some that want to must wait for a later step."""
    urge = steepest.abs().masked_fill_(held, math.inf)
    # Moving all classes of a feature together does nothing for the loss: one stays at zero.
    least, where = urge.min(0, keepdim=True)
    free = urge.scatter_(0, where, least.masked_fill_(least < math.inf, 0)) > 0
    room = 2 * int(held.count_nonzero()) + 10 * len(held)  # guessed signs hold for a doubling
    if int(free.count_nonzero()) <= room:
        return free, False
    return urge >= urge.view(-1).topk(room, sorted=False).values.min(), True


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
        gradient = start.gradient + self.times_hessian(step.to(objective.rows.dtype))
        change = dot(gradient + start.gradient, step) / 2 + objective.l1_change(start.theta, theta)
        return _Trial(theta, gradient, -change)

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
                free, waiting = _with_entering(objective, held, steepest)
                if not free.any() or (round_ and torch.equal(free, held)):
                    ceiling = min(ceiling, now.gain + unexplored) if round_ else 0.0
                    break
            downhill = steepest.neg_().mul_(free)
            signs = torch.where(now.theta == 0, downhill, now.theta).mul_(objective.penalised)
            direction = self.solve(downhill.to(objective.rows.dtype), free)
            step, unexplored = direction.step.double(), direction.unexplored
            most = dot(downhill, step) / 2  # no step on these entries can gain more
            enough = fresh and most < max(0.02 * now.gain, 0.01 * target)
            if fresh:
                ceiling = now.gain + most + unexplored
            end = now.theta + step
            crossed = end * signs < 0
            if crossed.any():
                now, pinned = self._along(now, step, crossed)
                free = free & ~pinned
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
    start = best = _Trial(point.theta, point.gradient, 0.0)
    on_data = _Subproblem(
        objective,
        point,
        partial(objective.hessian_product, point),
        lambda residual, free: conjugate_gradients(
            objective, point, schedule, residual, free, target
        ),
        costs_passes=True,
    )
    model, unexplored = schedule.model, 0.0
    if isinstance(model, Full):
        on_model = _Subproblem(
            objective,
            point,
            partial(model.times, objective.hessian_ridge),
            lambda residual, free: Direction(schedule.inverse(objective, free)(residual), 0.0),
        )
        # A round factors the entries in use. Allow as many as cost about ten passes.
        factoring = (int(point.theta.count_nonzero()) + 1) ** 3
        rounds = min(max(10 * objective.rows.pass_flops // factoring, ROUNDS), 30)
        best, unexplored = on_model.descend(start, int(rounds), target)
    if not schedule.is_exact_at(point):
        if best is not start:
            best = max(start, on_data.at(best.theta), key=lambda trial: trial.gain)
        best, unexplored = on_data.descend(best, ROUNDS, target)
    return Direction(cheapest_equivalent(objective, best.theta) - point.theta, unexplored)

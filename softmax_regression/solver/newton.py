"""Newton's method: a direction and a line search, until the goal is met."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .curvature import NeedsFloat64
from .direction import newton_direction
from .lasso import proximal_direction
from .objective import Objective, Point, dot
from .schedule import Schedule
from .stopping import FINEST, Goal, Stopping

NOISE = {torch.float32: 1e-5, torch.float64: 1e-12}  # a bound on the value's relative rounding
SEPARABLE = "the classes are separable, so without a penalty no optimum exists"


@dataclass
class Descent:
    point: Point
    history: list[float] = field(default_factory=list)  # the summed loss after each iteration
    problem: str | None = None  # why this is not the optimum, if it is not


@dataclass
class Search:
    point: Point | None = None  # None if nothing lower was found
    length: float = 0.0


def _line_search(
    objective: Objective, start: Point, step: Tensor, lag_above: float
) -> tuple[float, Search]:
    """Returns the slope at the start, and a lower point along the step."""
    l1_slope = objective.l1_change(start.theta, start.theta + step)
    slope = dot(start.gradient, step) + l1_slope
    noise = NOISE[objective.rows.dtype] * start.value
    found, trial, length = Search(), start, 1.0
    lag = 0.15 if -slope > lag_above * start.value else 0.0
    for _ in range(40 if slope < 0 else 0):
        trial = objective.at(start.theta.add(step, alpha=length), trial, lag)
        left = (dot(trial.gradient, step) + l1_slope) / slope
        # Where values differ by rounding alone, the slopes still tell which point is lower.
        change = trial.value - start.value
        lower = change <= 1e-4 * length * slope - noise or (change <= noise and left > -0.8)
        if found.point and not (lower and trial.value < found.point.value + noise * (left > 0)):
            break
        if lower:
            found.point, found.length = trial, length
            if left < 0.3 or length < 1 or length >= 64 or objective.l1:
                break
            length, lag = 2 * length, lag and 0.5
        else:
            # Try where the tangents at both ends meet: far out the loss is piecewise linear.
            meet = (change / slope - length * left) / (1 - left or 1.0)
            length = (
                min(max(meet, length / 20), 0.6 * length) if math.isfinite(meet) else length / 100
            )
            lag = 0.4
    return slope, found


def _damping(objective: Objective, point: Point, decrease: float, overshot: bool) -> float:
    """A ridge whose price at the current weights is a part of the last step's decrease."""
    if decrease < (1e-4 if overshot else 0.1) * point.value:
        return 0.0
    size = dot(point.theta * objective.penalised, point.theta)
    damping = 0.5 * decrease / size if size else 0.0
    return damping if damping > objective.l2 else 0.0


def _separable_below(objective: Objective) -> float:
    """A loss under which every row is certainly classified right. Zero with a penalty."""
    if objective.l1 or objective.l2:
        return 0.0
    weights = objective.all_weights
    return 1e-2 * (1.0 if weights is None else weights[weights > 0].min())


def _in_float64(objective: Objective, point: Point, schedule: Schedule) -> Point:
    objective.rows.use_float64()
    schedule.forget()
    return objective.at(point.theta)


def _step(
    objective: Objective, point: Point, schedule: Schedule, target: float, overshot: bool
) -> tuple[Search, float]:
    """One Newton step, and the most that there was to gain before it, as far as is known."""
    schedule.update(objective, point)
    find_direction = proximal_direction if objective.l1 else newton_direction
    direction = find_direction(objective, point, schedule, target)
    # A row that saturates loses its curvature, and the next step then throws it far to the
    # wrong side. Letting the Hessian's probabilities lag behind prevents that. Near the end
    # they must not, since the stopping rule needs the true Hessian.
    lag_above = 2e-4 if overshot else math.inf if schedule.is_exact_at(point) else 0.1
    slope, found = _line_search(objective, point, direction.step, lag_above)
    gap = abs(slope) / 2 + direction.unexplored
    if found.point is None and objective.rows.dtype == torch.float32 and not gap <= 1e-3 * target:
        raise NeedsFloat64
    if point.lagging or objective.damping or (found.length > 2 and gap > FINEST * point.value):
        return found, math.inf  # the Newton decrement came from a Hessian that was not the true one
    if found.point and found.length == 1 and target < gap < 3e-3 * point.value:
        # So short a step leaves the model valid, and it may show that the step was the last.
        left = schedule.gap_at(objective, found.point)
        if left < target / 30 and not found.point.lagging:
            return found, left
    return found, gap


def minimize(
    objective: Objective, start: Tensor | Point, schedule: Schedule, stopping: Stopping
) -> Descent:
    result = Descent(start if isinstance(start, Point) else objective.at(start))
    separable_below = _separable_below(objective)
    goal, decrease, overshot = Goal(objective, stopping.tol), 0.0, False
    while len(result.history) < stopping.max_iter:
        point = result.point
        target = goal.tol * point.value
        objective.damp(_damping(objective, point, decrease, overshot))
        try:
            found, gap = _step(objective, point, schedule, target, overshot)
        except NeedsFloat64:
            result.point = _in_float64(objective, point, schedule)
            continue
        result.point = found.point or point
        result.history.append(result.point.loss)
        if stopping.report:
            stopping.report(result.point)
        decrease, overshot = point.value - result.point.value, overshot or found.length < 1
        if result.point.value < separable_below:
            result.problem = SEPARABLE
            return result
        if goal.is_met(point, result.point, gap, schedule):
            return result
        if found.point is None and not gap <= target:
            if not (point.lagging or objective.damping):
                result.problem = "rounding errors hide any further progress"
                return result
            result.point = objective.at(point.theta)
        # After a very long step, the curvature was little but rounding.
        imprecise = goal.needs_float64 or found.length >= 16
        if imprecise and objective.rows.dtype == torch.float32:
            result.point = _in_float64(objective, result.point, schedule)
    result.problem = "it reached its limit on iterations"
    return result

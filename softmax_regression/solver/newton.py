"""Newton's method: a direction and a line search, until the goal is met."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .direction import Direction, newton_direction
from .kernels import NeedsFloat64, dot
from .lasso import proximal_direction
from .objective import Objective, Point
from .precision import NOISE
from .schedule import Schedule
from .stopping import FINEST, Goal, Stopping

SEPARABLE = "the classes are separable, so without a penalty no optimum exists"
ROUNDING = "rounding errors hide any further progress"
LIMIT = "it reached its limit on iterations"

TRIALS = 40  # for one line search: each cuts the length by 0.6 or more
ARMIJO = 1e-4  # the share of the promised decrease that a trial must achieve
STEEP = 0.3  # with this share of the slope left, the length is doubled; an exponential leaves 0.37
REVERSED = -0.8  # with less of the slope left, a trial is as high as the start
MOST_PROMISED = 2  # times the objective; a step that promises more only saturates rows
LONGEST = 64
ROUNDING_LENGTH = 16  # after so long a step, float32's curvature was little but rounding

# A row that saturates loses its curvature, and the next step then throws it far to the wrong
# side. Letting the Hessian's probabilities lag behind prevents that, and so does damping. Near the
# end neither may be used, since the stopping rule needs the true Hessian.
FAR = 0.1  # steps that gain this share of the objective are treated so,
FAR_AFTER_OVERSHOOT = 2e-4  # and, once a step has overshot, these too
LAG_UP_TO = 32  # classes; with more, lagging costs too much to be used before a step overshoots
DAMPING = 0.5  # of the last step's decrease: the price of the extra ridge at the current weights
MOST_DAMPING = 10  # times the objective: the largest decrease that counts for that
NEAR = 0.1  # after a step that gains under this share, the old Hessian may still serve
CHEAP_PASS = 1e9  # flops; below it a last step is taken for its extra digits, needed or not
NEEDLESS = (1e-4, 0.5)  # shares of the tolerance: a step so small is left out, if cheap and if not


@dataclass
class Descent:
    """A fit's progress. It outlives a change of precision."""

    objective: Objective
    theta: Tensor
    value: float = math.nan
    history: list[float] = field(default_factory=list)  # the summed loss after each iteration
    problem: str | None = None  # why this is not the optimum, if it is not
    doubtful: bool = False  # nearly collinear features may hide a further gain
    valued: Tensor | None = None  # the theta that has `value`, where `theta` is a guess beyond it


def _line_search(
    objective: Objective, start: Point, direction: Direction, lag: bool
) -> tuple[Point | None, float]:
    """A lower point along the step, if there is one, and the step's length."""
    step, slope = direction.step, direction.slope
    l1_slope = slope - dot(start.gradient, step) if objective.l1 else 0.0
    noise = NOISE[step.dtype] * start.value
    found, found_length, trial = None, 0.0, start
    length = min(1.0, MOST_PROMISED * start.value / (abs(slope) or 1.0))
    for _ in range(TRIALS if slope < 0 else 0):
        trial = objective.after(trial, start.theta.add(step, alpha=length), step, lag)
        change, left = trial.value - start.value, (trial.slope + l1_slope) / slope
        # Where values differ by rounding alone, the slopes still tell which point is lower.
        lower = change <= ARMIJO * length * slope - noise or (change <= noise and left > REVERSED)
        if found and not (lower and trial.value < found.value + noise * (left > 0)):
            break
        if lower:
            found, found_length = trial, length
            if left < STEEP or not 1 <= length < LONGEST or objective.l1 or lag:
                break
            length *= 2
        else:
            # Try where the tangents at both ends meet: far out the loss is piecewise linear.
            meet = (change / slope - length * left) / (1 - left or 1.0)
            meet = max(meet, length / 20) if math.isfinite(meet) else length / 100
            length, lag = min(meet, 0.6 * length), True
    return found, found_length


def _damping(objective: Objective, point: Point, decrease: float, far: float) -> float:
    if decrease < far * point.value or not point.size:
        return 0.0
    damping = DAMPING * decrease / point.size
    return damping if damping > objective.l2 else 0.0


def _separable_below(objective: Objective) -> float:
    """A loss under which every row is certainly classified right. Zero with a penalty."""
    if objective.l1 or objective.l2:
        return 0.0
    weights = objective.all_weights
    return 1e-2 * (1.0 if weights is None else weights[weights > 0].min())


def minimize(
    result: Descent, schedule: Schedule, stopping: Stopping, start: Point | None = None
) -> None:
    """Carry `result` on to the optimum. `start` is its theta, if that is evaluated already."""
    objective, result.problem = result.objective, None
    rows, point = objective.rows, start or objective.at(result.theta)
    if result.valued is not None and point.value > result.value:  # a far row spoilt the guess
        point = objective.at(result.valued.to(result.theta))
    result.theta, result.valued = point.theta, None
    find_direction = proximal_direction if objective.l1 else newton_direction
    goal, separable_below = Goal(objective, stopping.tol), _separable_below(objective)
    spare = NEEDLESS[rows.pass_flops >= CHEAP_PASS]
    result.value, decrease, overshot = point.value, 0.0, False
    first, float32 = len(result.history), rows.dtype == torch.float32
    while len(result.history) < stopping.max_iter:
        target, far = goal.tol * point.value, FAR_AFTER_OVERSHOOT if overshot else FAR
        objective.damp(_damping(objective, point, decrease, far))
        schedule.update(objective, point, target)
        direction = find_direction(objective, point, schedule, target)
        gap, true_hessian = direction.gap, point.pull is None and not objective.damping
        if stopping.hasty and gap <= target and not objective.damping:
            result.theta, result.valued = point.theta + direction.step, point.theta
            schedule.decrement = 0.0
            return
        # If the step would hardly matter, the goal is asked as if it had been taken.
        needless = true_hessian and gap <= spare * target and len(result.history) > first
        if needless and goal.is_met(point, point, direction.step, gap, schedule):
            break

        lag_above = far if point.pull is None else FAR_AFTER_OVERSHOOT
        can_lag = overshot or (not schedule.is_exact and rows.n_classes <= LAG_UP_TO)
        lag = can_lag and abs(direction.slope) > lag_above * point.value
        found, length = _line_search(objective, point, direction, lag)
        if found is None and float32 and true_hessian and not gap <= 1e-3 * target:
            raise NeedsFloat64
        if not true_hessian or (length > 1 and gap > FINEST * point.value):
            gap = math.inf  # the Newton decrement came from a Hessian that was not the true one
        near = length == 1 and -direction.slope < NEAR * point.value
        schedule.decrement = -direction.slope if near else 0.0

        before, point = point, found or point
        result.theta, result.value = point.theta, point.value
        result.history.append(point.loss)
        if stopping.report:
            stopping.report(point)
        decrease, overshot = before.value - point.value, overshot or length < 1
        if 0 < length < 1:  # the more a step was cut, the more the next one is damped
            goal.heed_cut(length)
            decrease = min(decrease / length**2, MOST_DAMPING * point.value)
        if point.value < separable_below:
            result.problem = SEPARABLE
            return
        if schedule.model and goal.is_met(before, point, direction.step, gap, schedule):
            break
        if found is None and not gap <= target:
            if true_hessian and (schedule.is_exact or not schedule.stands_in):
                result.problem = ROUNDING
                return
            point = objective.at(point.theta)
        if float32 and length >= ROUNDING_LENGTH:
            raise NeedsFloat64
    else:
        result.problem = LIMIT
    result.doubtful = goal.doubtful
    if goal.unchecked:
        result.problem = ROUNDING

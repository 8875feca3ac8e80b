"""One fit at one C: a starting point, Newton's method, and a second look where there is doubt."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .basis import RowSpace, can_rotate, nearly_collinear, rotated
from .kernels import NeedsFloat64, as_tensor
from .lasso import cheapest_equivalent
from .newton import SEPARABLE, Descent, minimize
from .objective import Objective
from .precision import at_first_precision, in_float64, plain_torch
from .rows import Rows
from .sampling import thinned
from .schedule import Schedule
from .stopping import MAX_ITER, ROUGH, TOL, Stopping
from .working_sets import WORKING_SETS_FROM, minimize_on_working_sets

COLLINEAR = "some features are too nearly collinear, or too far from zero, to find the optimum"

WIDE_PASSES = 30  # what a fit on wide data takes, and so what its row space may cost
AGREEMENT = 20  # times tol: the values' difference is of first order, the gap only of second
FINER = 1000  # than tol, for a problem that has shown itself hard
SAMPLE_STOPPING = Stopping(ROUGH, max_iter=20, hasty=True)


@dataclass
class Solution:
    weights: np.ndarray  # classes x features
    intercepts: np.ndarray
    value: float  # the objective, over C and the rows' total weight
    history: list[float]  # the mean cross-entropy after each iteration
    problem: str | None  # why this is not the optimum, if it is not
    in_float32: bool = False  # whether that was enough to find it


def fit(
    rows: Rows,
    weights: np.ndarray | None,
    C: float,
    l1_ratio: float,
    stopping: Stopping,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> Solution:
    """Minimise C * sum(weights * cross_entropy) + penalty. `start` is (weights, intercepts)."""
    with plain_torch(rows):
        rows = at_first_precision(rows, stopping.tol)
        objective = Objective(rows, None if weights is None else weights[None], C, l1_ratio)
        space = None
        if objective.l2 and not objective.l1 and start is None:
            space = RowSpace.of(rows, WIDE_PASSES)
        if space:
            result = _through_row_space(objective, space, stopping)
        else:
            result = _directly(objective, stopping, start)
        if (result.doubtful or result.problem) and result.problem != SEPARABLE:
            result = _look_again(result, stopping)
        source = result.objective.rows.source
        coefficients, intercepts = source.coefficients(result.theta[0])
        if not result.problem and source.logit_rounding(coefficients) ** 2 > max(stopping.tol, TOL):
            result.problem = COLLINEAR  # the optimum was found, but float64 weights cannot hold it
    total = float(objective.class_totals.sum())
    history = [loss / total for loss in result.history]
    intercepts -= intercepts.mean()
    narrow = result.theta.dtype == torch.float32
    return Solution(coefficients, intercepts, result.value / total, history, result.problem, narrow)


def solve(result: Descent, schedule: Schedule, stopping: Stopping) -> Descent:
    """Carry `result` on to the optimum: in float64 from where float32 no longer serves."""
    objective = result.objective
    wide_l1 = objective.l1 and objective.rows.width >= WORKING_SETS_FROM
    method = minimize_on_working_sets if wide_l1 else minimize
    try:
        method(result, schedule, stopping)
        return result
    except NeedsFloat64 as need:
        tol = stopping.tol if stopping.hasty else min(stopping.tol / FINER, need.aim)
    schedule.widen()
    result.objective = objective.on(in_float64(objective.rows))
    result.theta = result.theta.double()
    method(result, schedule, replace(stopping, tol=tol))
    result.doubtful |= not (objective.l1 or objective.l2)  # the cause may be collinearity
    return result


def _directly(
    objective: Objective, stopping: Stopping, start: tuple[np.ndarray, np.ndarray] | None
) -> Descent:
    rows, schedule = objective.rows, Schedule()
    if start is None:
        theta = _first_guess(objective, schedule)
    else:
        theta = rows.zeros().copy_(as_tensor(rows.source.parameters(*start)))
        theta = cheapest_equivalent(objective, theta)
        if stopping.max_iter and (sample := thinned(objective)):
            adopt(schedule, objective, sample, theta)
    return solve(Descent(objective, theta), schedule, stopping)


def _first_guess(objective: Objective, schedule: Schedule) -> Tensor:
    """With rows to spare, the optimum of a sample: it makes the early, rough steps cheap."""
    sample = thinned(objective)
    if sample is None:
        return objective.without_features()
    if not objective.l1:  # the ridge keeps its weight against each row, or the sample is overfitted
        sample = sample.with_C(objective.C * sample.rows.count / objective.rows.count)
    result = solve(Descent(sample, _first_guess(sample, schedule)), schedule, SAMPLE_STOPPING)
    if result.problem:
        schedule.forget()
        return objective.without_features()
    adopt(schedule, objective, result.objective, result.theta)
    return result.theta.to(objective.rows.like)


def adopt(schedule: Schedule, objective: Objective, sample: Objective, theta: Tensor) -> None:
    """Take the first curvature model for all rows from a sample of them."""
    with contextlib.suppress(NeedsFloat64):  # the fit itself will find that out
        schedule.forget()
        if not (objective.l1 and objective.rows.width >= WORKING_SETS_FROM):
            schedule.adopt(objective, sample, sample.at(theta))


def _through_row_space(objective: Objective, space: RowSpace, stopping: Stopping) -> Descent:
    reduced = _directly(objective.on(space.rows), stopping, None)
    result = replace(reduced, objective=objective, theta=space.expand(reduced.theta))
    # Rounding in X X' made it a slightly different problem. The true value tells how different.
    with contextlib.suppress(NeedsFloat64):
        result.value = objective.at(result.theta).value
        if abs(result.value - reduced.value) <= AGREEMENT * stopping.tol * result.value:
            return result
    return solve(result, Schedule(), stopping)


def _look_again(result: Descent, stopping: Stopping) -> Descent:
    """The Hessian squares X, and so loses what nearly collinear features still tell apart."""
    objective = result.objective
    rows, source = objective.rows, objective.rows.source
    if can_rotate(objective):
        suspects = np.ones(source.features, bool)
    elif objective.l1:
        suspects = result.theta[0, :, : source.features].any(0).numpy(force=True)
    else:
        suspects = np.ones(source.features, bool) if source.filled is None else source.filled
    if len(result.history) >= stopping.max_iter and stopping.max_iter < MAX_ITER:
        return result
    if not nearly_collinear(rows, np.flatnonzero(suspects)):
        return result
    if not can_rotate(objective):
        return replace(result, problem=result.problem or COLLINEAR)
    objective = rotated(objective)
    # Rotated columns share an outlier's curvature, where the stopping rule may not see it.
    finer = replace(stopping, tol=stopping.tol / FINER)
    result = solve(Descent(objective, objective.without_features()), Schedule(), finer)
    return replace(result, problem=result.problem or (COLLINEAR if result.doubtful else None))

"""One fit at one C: a starting point, Newton's method, and working sets for L1."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .lasso import cheapest_equivalent
from .newton import Descent, minimize
from .objective import Objective
from .rows import Rows
from .schedule import Schedule
from .stopping import ROUGH, Stopping

WORKING_SETS_FROM = 256  # features
SUBSAMPLE_FROM = 2e8  # flops in a pass


@dataclass
class Solution:
    weights: np.ndarray  # classes x features
    intercepts: np.ndarray
    value: float  # the objective, over C and the rows' total weight
    history: list[float]  # the mean cross-entropy after each iteration
    problem: str | None  # why this is not the optimum, if it is not


@contextmanager
def plain_torch(rows: Rows) -> Iterator[None]:
    """No autograd and no autocast, whatever the caller has switched on."""
    with torch.inference_mode(), torch.autocast(rows.device.type, enabled=False):
        yield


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
        if stopping.tol < 1e-7:
            rows.use_float64()
        objective, schedule = Objective(rows, weights, C, l1_ratio), Schedule()
        if start is None:
            theta = _first_guess(objective, schedule)
        else:
            theta = cheapest_equivalent(objective, rows.parameters(*start))
        result = solve(objective, theta, schedule, stopping)
        total = rows.count if weights is None else weights.sum()
        history = [loss / total for loss in result.history]
        coefficients, intercepts = rows.coefficients(result.point.theta)
        value = result.point.value / total
        return Solution(
            coefficients, intercepts - intercepts.mean(), value, history, result.problem
        )


def _first_guess(objective: Objective, schedule: Schedule) -> Tensor:
    """With rows to spare, the optimum of a sample: it makes the early, rough steps cheap."""
    rows, weights = objective.rows, objective.all_weights
    size = max(rows.count // 16, 15 * rows.n_classes * rows.width)
    if 4 * size > rows.count or rows.pass_flops < SUBSAMPLE_FROM:
        return objective.without_features()
    counts = np.bincount(rows.all_labels, minlength=rows.n_classes)
    by_class = np.clip(0.3 * size / rows.n_classes / np.maximum(counts, 1), size / rows.count, 1)
    chances = by_class[rows.all_labels]
    chosen = np.flatnonzero(np.random.default_rng(0).random(rows.count) < chances)
    standing_for = (1 if weights is None else weights[chosen]) / chances[chosen]
    if np.count_nonzero(standing_for) < size / 2:
        return objective.without_features()
    # The penalty keeps its weight against each row's loss, or the sample would be overfitted.
    C = objective.C * (1 if objective.l1 else size / rows.count)
    smaller = Objective(rows.only_rows(chosen), standing_for, C, objective.l1_ratio)
    result = solve(smaller, _first_guess(smaller, schedule), schedule, Stopping(ROUGH, 20))
    schedule.forget()
    schedule.total_rent *= size / rows.count
    if result.problem:
        return objective.without_features()
    if smaller.rows.dtype == rows.dtype and not objective.l1:
        schedule.adopt(objective, smaller, result.point)
    return result.point.theta


def solve(objective: Objective, start: Tensor, schedule: Schedule, stopping: Stopping) -> Descent:
    """`minimize`, but with L1 on wide data it works on the features that matter."""
    rows = objective.rows
    if not objective.l1 or rows.width < WORKING_SETS_FROM:
        return minimize(objective, start, schedule, stopping)
    n_features = rows.width - rows.intercept
    result, solved = Descent(objective.at(start)), None
    while True:
        point, left = result.point, stopping.max_iter - len(result.history)
        in_use = point.theta[:, :n_features].any(0)
        urge = point.gradient[:, :n_features].abs().amax(0).masked_fill_(in_use, torch.inf)
        wanted = urge > objective.l1
        if solved is not None and (result.problem or not wanted.index_fill(0, solved, False).any()):
            return result
        size = min(int(wanted.sum()) + 32, 2 * int(in_use.sum()) + 64)
        if size > 0.6 * n_features:
            last = minimize(objective, point, schedule, replace(stopping, max_iter=left))
            return Descent(last.point, result.history + last.history, last.problem)
        features = urge.topk(size).indices.sort().values
        columns = torch.cat([features, features.new_full((int(rows.intercept),), n_features)])
        # While features wait outside the set, a precise answer within it would be wasted.
        complete = int(wanted.sum()) <= size
        tol = stopping.tol if complete else max(stopping.tol, ROUGH)
        part = Objective(
            rows.only_columns(features), objective.all_weights, objective.C, objective.l1_ratio
        )
        inner = minimize(
            part, point.theta[:, columns], Schedule(), replace(stopping, tol=tol, max_iter=left)
        )
        theta = torch.zeros_like(point.theta).index_copy_(1, columns, inner.point.theta)
        if part.rows.dtype == torch.float64 and not part.rows.small:
            rows.use_float64()
            schedule.forget()
        result = Descent(objective.at(theta), result.history + inner.history, inner.problem)
        solved = features if complete or inner.problem else None

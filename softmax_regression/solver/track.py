"""Folds that move along the path of C together, as one problem."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from .fit import adopt, solve
from .folds import Fold
from .lasso import cheapest_equivalent
from .newton import Descent
from .objective import Objective
from .rows import Rows
from .sampling import thinned
from .schedule import Schedule
from .stopping import Stopping


class Track:
    """Fits at one C after another, each started from the last answers."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.schedule = objective, Schedule()
        self.visited: list[tuple[float, Tensor]] = []  # the last few
        self.last: Descent | None = None
        self.sample: Objective | None = None  # it stands for all rows until `leave_sample`

    def move_to(self, C: float, stopping: Stopping) -> Descent:
        objective = (self.sample or self.objective).with_C(C)
        result = Descent(objective, self._predict(objective))
        if self.last and self.last.objective.C < C and not objective.l1:
            result.value, result.valued = self.last.value, self.last.valued
        result = self.last = solve(result, self.schedule, stopping)
        if self.sample:
            self.sample = result.objective
        else:
            self.objective = result.objective
        earlier = [visit for visit in self.visited[-1:] if visit[0] != C]
        self.visited = [*earlier, (C, result.theta)]
        return result

    def leave_sample(self) -> None:
        assert self.sample is not None
        self.visited = self.visited[-1:]
        adopt(self.schedule, self.objective, self.sample, self.visited[0][1])
        self.sample = None

    def _predict(self, objective: Objective) -> Tensor:
        if not self.visited:
            return objective.without_features()
        last_C, last = self.visited[-1][0], self.visited[-1][1].to(objective.rows.like)
        if len(self.visited) < 2 or math.inf == objective.C:
            return last
        before_C, before = self.visited[0]
        reach = min(1.0, math.log(objective.C / last_C) / math.log(last_C / before_C))
        theta = last.lerp(before.to(last), -reach)
        if not objective.l1:
            return theta
        theta.masked_fill_((theta * last <= 0) & ~objective.unpenalised, 0)
        return cheapest_equivalent(objective, theta)


class FoldTrack(Track):
    """A track on the folds' training rows, which scores itself on their held rows."""

    def __init__(self, rows: Rows, folds: Sequence[Fold], l1_ratio: float, thin: bool) -> None:
        train, held = (np.array(side, float) for side in zip(*folds, strict=True))
        super().__init__(_on_weighted_rows(rows, train, l1_ratio))
        self.judge = _on_weighted_rows(rows, held, 0.0)
        self.sample = thinned(self.objective) if thin else None

    def loss_moments(self, theta: Tensor) -> np.ndarray:
        if self.judge.rows.dtype != theta.dtype:
            self.judge = self.judge.on(self.judge.rows.but(like=theta.new_empty(0)))
        return self.judge.loss_moments(theta)


def _on_weighted_rows(rows: Rows, weights: np.ndarray, l1_ratio: float) -> Objective:
    used = np.flatnonzero(weights.any(0))
    if len(used) < rows.count:
        rows, weights = rows.only_rows(used), weights[:, used]
    return Objective(
        rows, None if len(weights) == 1 and (weights == 1).all() else weights, 1.0, l1_ratio
    )

"""When to stop: a small Newton decrement, once the curvature behind it can be believed."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .curvature import Model
from .objective import Objective, Point
from .sampling import variances
from .schedule import Schedule

TOL = 1e-6
FINEST = 1e-14  # float64 resolves no smaller gap
ROUGH = 1e-2  # the tolerance for a fit that only serves as a starting point
MAX_ITER = 300


@dataclass(frozen=True)
class Stopping:
    tol: float = TOL  # the objective's relative distance from its optimum
    max_iter: int = MAX_ITER
    report: Callable[[Point], object] | None = None  # called after each iteration


class Goal:
    """The relative gap that one fit aims at. It tightens as far as curvature may hide a gain."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.asked, self.tol = objective, tol, max(tol, FINEST)
        self.needs_float64 = False
        self._safe = 1.0  # the gap that would leave no room for what the curvature may hide
        self._last_chance = False

    def is_met(self, before: Point, after: Point, gap: float, schedule: Schedule) -> bool:
        """Judge a step. `gap` is the most that there was to gain, as far as the step knew."""
        rows, target = self.objective.rows, self.tol * before.value
        self._last_chance = self._last_chance and before.value - after.value <= target
        if not gap <= target:
            return False
        if self.asked >= ROUGH:
            return True
        factor = _overstatement(self.objective, after, schedule.current(), gap)
        # With more features than rows, some directions keep far less curvature than any one weight.
        exponent = 3 if rows.width > rows.count else 1.5
        self._safe = min(self._safe, 30 * self.asked / factor**exponent)
        if gap <= self._safe * before.value or self._last_chance:
            return True
        self._last_chance = gap <= FINEST * before.value
        self.tol = max(gap / before.value / 100, self._safe / 2, FINEST)
        self.needs_float64 = self.tol < 1e-10 or factor > 1e4
        if factor > 1e3:
            schedule.forget()
        return False


def _overstatement(objective: Objective, point: Point, model: Model, faint: float) -> float:
    """By what factor some weight's curvature is overstated, and so its possible gain understated.

    A far outlier on the right side of the boundary has a faint loss, yet a huge curvature. That
    fades as the fit goes on, and a model built earlier may still hold it.
    """
    rows = objective.rows

    def curvatures(span: slice) -> Tensor:
        every, squares = variances(objective, point, span), rows.block(span).squared()
        second = squares.backward(torch.cat([every, every * (every > 2 * faint)]))
        return torch.cat([second, squares.squared().backward(every)])

    every, lasting, fourth = rows.sum(curvatures).chunk(3)
    # Curvature that is spread over many rows lasts, however faint each of them is.
    lasting = torch.where(every / fourth * every > 10 * faint, every, lasting)
    ridge = objective.hessian_ridge
    ratios = every.maximum(model.diagonal).add_(ridge).div_(lasting.add_(ridge))
    still = objective.unpenalised
    if objective.l1:
        still = still | ((point.theta == 0) & (point.gradient.abs() <= objective.l1))
    return min(float(ratios.nan_to_num_(nan=1.0).masked_fill_(still, 1).max()), 1e30)

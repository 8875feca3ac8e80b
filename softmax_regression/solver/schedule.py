"""Which curvature model to hold, and when to rebuild it.

The rule is rent or buy: once the passes made with a model have cost as much as a better or
fresher one would, build that one. Costs are counted in flops and never timed, so runs repeat
exactly and all processes agree.
"""

import math
from dataclasses import dataclass

from torch import Tensor

from .curvature import MAX_ENTRIES, Diagonal, Full, Kronecker, Model, Operator, PerClass
from .objective import Objective, Point, dot

FIRST_BUDGET = 8  # passes that a model may cost before any rent is paid
MODELS: tuple[type[Model], ...] = (Diagonal, Kronecker, PerClass, Full)


@dataclass
class _Inverse:
    ridge: float
    free: Tensor | None
    apply: Operator


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    return first is second if first is None or second is None else first.equal(second)


class Schedule:
    """Holds the current model. Fits on the same rows may share one, as a path's do."""

    def __init__(self) -> None:
        self.model: Model | None = None
        self.built_at: Tensor | None = None
        self.built_loss = 0.0
        self.rent = 0.0  # passes since the last build that a perfect model would have saved
        self.total_rent = 0.0
        self.stretch = 1.0  # by how much the last solve found the model to overstate curvature
        self.limit = 0  # passes for one solve, so that a poor model gets replaced in time
        self._inverse: _Inverse | None = None

    def forget(self) -> None:
        self.model = self._inverse = None

    def charge(self, passes: float) -> None:
        self.rent += passes
        self.total_rent += passes

    def adopt(self, objective: Objective, sample: Objective, point: Point) -> None:
        """Start from the Hessian of a weighted sample of the rows, if that is cheap."""
        size, rows = Full.entries(objective.rows), objective.rows
        if self._choose(objective)[0] is Full and sample.rows.count * size < 4 * rows.pass_flops:
            self.model = Full(sample, point, every_row=True)
            self.built_at, self.built_loss, self.rent = None, point.loss, 0.0

    def _choose(self, objective: Objective) -> tuple[type[Model], float]:
        """The best model that the rent so far pays for, and its price."""
        rows = objective.rows
        prices = {  # in passes
            kind: kind.flops(rows) / rows.pass_flops + 2
            for kind in MODELS
            if kind.entries(rows) <= MAX_ENTRIES and (kind.restricts or not objective.l1)
        }
        budget = FIRST_BUDGET + self.total_rent
        best = [kind for kind, price in prices.items() if kind is Diagonal or price <= budget][-1]
        return best, prices[best]

    def update(self, objective: Objective, point: Point) -> None:
        """Rebuild the model if that has become worth it."""
        rows, (best, price) = objective.rows, self._choose(objective)
        # Curvature falls with the loss, and a model that overstates it hides what is left to gain.
        outdated = point.loss < self.built_loss / 3
        cheap = price <= self.rent + (
            4 if best is Full and Full.sample_size(rows) == rows.count else 2
        )
        if not isinstance(self.model, best) or outdated or cheap:
            if not isinstance(self.model, best):
                self.stretch = 1.0
            self.forget()
            self.built_loss = point.loss
            self.model, self.built_at, self.rent = best(objective, point), point.theta, 0.0
        self.limit = int(max(30, self.total_rent))

    def is_exact_at(self, point: Point) -> bool:
        return isinstance(self.model, Full) and self.model.exact and self.built_at is point.theta

    def current(self) -> Model:
        assert self.model is not None
        return self.model

    def inverse(self, objective: Objective, free: Tensor | None) -> Operator:
        """The last factorisation serves again while the ridge is within a factor of three."""
        ridge, last = objective.l2 + objective.damping, self._inverse
        if not (last and last.ridge / 3 <= ridge <= last.ridge * 3 and _same(free, last.free)):
            self._inverse = last = None  # frees its memory first
            apply = self.current().inverse(objective.hessian_ridge, free)
            self._inverse = last = _Inverse(ridge, free, apply)
        return last.apply

    def gap_at(self, objective: Objective, point: Point) -> float:
        """A cautious Newton decrement that costs no pass, if the model is the whole Hessian."""
        if not (self._inverse and isinstance(self.model, Full)):
            return math.inf
        slope, free = point.gradient, self._inverse.free
        if free is not None:
            slope = objective.steepest(point.theta, slope)
            if slope.masked_fill(free, 0).any():
                return math.inf
        slope = slope.to(objective.rows.dtype)
        return self.model.caution * abs(dot(slope, self._inverse.apply(slope)))

"""Which curvature model to hold, and when to rebuild it.

The rule is rent or buy: once the passes made with a model have cost as much as a better or
fresher one would, build that one. Costs are counted in flops and never timed, so runs repeat
exactly and all processes agree.
"""

from __future__ import annotations

from torch import Tensor

from .curvature import MAX_ENTRIES, Diagonal, Full, Kronecker, Model, Operator, PerClass
from .objective import Objective, Point

FIRST_BUDGET = 8  # passes that a model may cost before any rent is paid
MODELS: tuple[type[Model], ...] = (Diagonal, Kronecker, PerClass, Full)


class Schedule:
    """Holds the current model. Fits on the same rows may share one, as a path's do."""

    def __init__(self) -> None:
        self.model: Model | None = None
        self.built_at: Tensor | None = None
        self.built_loss = 0.0
        self.rent = 0.0  # passes since the last build that a perfect model would have saved
        self.total_rent = 0.0
        self.limit = 0  # passes for one solve, so that a poor model gets replaced in time
        self._inverse: tuple[float, Operator] | None = None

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

    def update(self, objective: Objective, point: Point) -> Model:
        """The model to use, rebuilt if that has become worth it."""
        rows, (best, price) = objective.rows, self._choose(objective)
        # Curvature falls with the loss, and a model that overstates it hides what is left to gain.
        outdated = point.loss < self.built_loss / 3
        cheap = price <= self.rent + (
            4 if best is Full and Full.sample_size(rows) == rows.count else 2
        )
        if not isinstance(self.model, best) or outdated or cheap:
            self.forget()
            self.built_loss = point.loss
            self.model, self.built_at, self.rent = best(objective, point), point.theta, 0.0
        self.limit = int(max(30, self.total_rent))
        return self.model

    def is_exact_at(self, point: Point) -> bool:
        return isinstance(self.model, Full) and self.model.exact and self.built_at is point.theta

    def inverse(self, objective: Objective, free: Tensor | None) -> Operator:
        assert self.model is not None
        ridge = objective.hessian_ridge
        if free is not None:
            return self.model.inverse(ridge, free)
        strength = objective.l2 + objective.damping
        if self._inverse is None or not strength / 3 <= self._inverse[0] <= strength * 3:
            self._inverse = strength, self.model.inverse(ridge, None)
        return self._inverse[1]

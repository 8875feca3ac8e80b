"""Which curvature model to hold, when to rebuild it, and how far to trust it.

The rule is rent or buy: once the passes made with a model have cost as much as a better or
fresher one would, build that one. Costs are counted in flops and never timed, so runs repeat
exactly and all processes agree.
"""

import math

import torch
from torch import Tensor

from .curvature import MAX_ENTRIES, Diagonal, Inverse, Model, PerClass, Shared
from .hessian import Exact, Full
from .kernels import dot
from .layout import slowness
from .objective import Objective, Point
from .rows import Rows

MODELS: tuple[type[Model], ...] = (Diagonal, Shared, PerClass, Full, Exact)  # worst to best
FIRST_BUDGET = 8  # passes that a model may cost before any rent is paid
EXACT_BUDGET = 6  # passes that an exact Hessian may cost, since each step needs a new one
EXACT_FLOPS = 4e8  # it saves mostly torch calls, which count for little beyond this much work
SAMPLE_BUDGET = 3  # passes that the Hessian of the starting sample may cost
ALWAYS_FRESH = 0.5  # passes; a model this cheap is rebuilt for every step
DRIFT_RENT = 5  # passes that a model is taken to waste, for each share of the loss shed since
NEARLY_DONE = 10  # times the tolerance: with less left to gain, a new model would come too late
OUTDATED = 3  # curvature falls with the loss: after a fall by this factor a model hides gains
RIDGE_DRIFT = 3  # a factorisation serves while the ridge stays within this factor
LIMIT = (30, 1000)  # passes that one solve may take, however little or much rent has been paid
# A whole Hessian stands in for the true one while each step cuts the decrement by so much.
TRUSTED_CUT, EXACT_TRUSTED_CUT = 0.1, 0.003


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    if first is second:
        return True
    return first is not None and second is not None and first.equal(second)


class Schedule:
    """Holds the current model. Fits on the same rows may share one, as a path's do."""

    def __init__(self) -> None:
        self.model: Model | None = None
        self.sample: Objective | None = None  # the rows behind the model, if it was adopted
        self.stands_in = False  # whether this step takes the model for the Hessian itself
        self.is_exact = False  # and whether it is
        self.is_close = False  # whether the last solve found it close to the Hessian
        self.decrement = 0.0  # the model's, before the last step; infinite if it has made none
        self.stretch = 1.0  # by how much the last solve found the model to overstate curvature
        self.rent = 0.0  # passes since the last build that a perfect model would have saved
        self.total_rent = 0.0
        self._built_loss = math.inf
        self._inverse: tuple[float, Inverse] | None = None  # and its ridge
        self._prices: tuple[Rows, dict[type[Model], float]] | None = None

    def forget(self) -> None:
        self.model = self.sample = self._inverse = self._prices = None

    def widen(self) -> None:
        """float32 has given out. So hard a problem needs no worse a model for being dearer."""
        self.forget()
        self.total_rent = slowness(torch.float64) * (FIRST_BUDGET + self.total_rent) - FIRST_BUDGET

    def charge(self, passes: float) -> None:
        self.rent += passes
        self.total_rent += passes

    @property
    def limit(self) -> int:
        """Passes for one solve, so that a poor model gets replaced in time."""
        return int(min(max(LIMIT[0], self.total_rent), LIMIT[1]))

    def current(self) -> Model:
        assert self.model is not None
        return self.model

    def adopt(self, objective: Objective, sample: Objective, point: Point) -> None:
        """Go on from a weighted sample of the rows to all of them, with the sample's curvature."""
        rows, size = objective.rows, sample.rows.count
        self.total_rent *= size / rows.count
        self.forget()
        kind, _ = self._choose(objective)
        if kind is Exact or sample.rows.dtype != rows.dtype:
            return
        if kind is Full:
            affordable = int(SAMPLE_BUDGET * rows.pass_flops / Full.row_flops(sample.rows, size))
            self.model = Full(sample, point, max(affordable, Full.sample_size(sample.rows)))
        else:
            self.model = kind(sample, point)
        self.sample, self.decrement, self.stretch = sample, math.inf, 1.0
        self._built_loss, self.rent = point.loss, 0.0

    def _choose(self, objective: Objective) -> tuple[type[Model], float]:
        """The best model that the rent so far pays for, and its price in passes."""
        rows = objective.rows
        if self._prices is None or self._prices[0] is not rows:
            prices = {
                kind: kind.flops(rows) / rows.pass_flops
                for kind in MODELS
                if kind.entries(rows) <= MAX_ENTRIES and (kind.restricts or not objective.l1)
            }
            self._prices = rows, prices
        prices, held = self._prices[1], type(self.model)
        for kind, price in reversed(prices.items()):
            budget = FIRST_BUDGET + self.total_rent
            if kind is Exact:
                budget = min(EXACT_BUDGET, 1 + EXACT_FLOPS / rows.pass_flops)
            if price <= budget or kind is held:
                break
        return kind, price

    def update(self, objective: Objective, point: Point, target: float) -> None:
        """Prepare for a step from this point, with a new model if that has become worth it."""
        self.is_exact, outdated = False, OUTDATED * point.loss < self._built_loss
        self.stands_in = not outdated and self._has_earned_trust(objective, point)
        if self.stands_in:
            return
        best, price = self._choose(objective)
        changed = type(self.model) is not best
        shed = max(0, 1 - point.loss / (self._built_loss or 1))
        is_due = changed or price <= self.rent + ALWAYS_FRESH + DRIFT_RENT * shed
        if is_due and not outdated and best is not Exact and ALWAYS_FRESH < price > self.rent / 2:
            is_due = not self.foresees_under(NEARLY_DONE * target, objective, point)
        if is_due or outdated or best is Exact:
            self.stretch = 1.0 if changed else self.stretch
            self.model = self.sample = self._inverse = None  # frees their memory first
            self.model, self._built_loss, self.rent = best(objective, point), point.loss, 0.0
            self.stands_in = self.is_exact = isinstance(self.model, Full) and self.model.exact

    def _has_earned_trust(self, objective: Objective, point: Point) -> bool:
        if not (isinstance(self.model, Full) and self.decrement) or objective.damping:
            return False
        if self.decrement == math.inf:
            return True
        if not (self.is_close or objective.l1):
            return False
        cut = EXACT_TRUSTED_CUT if isinstance(self.model, Exact) else TRUSTED_CUT
        return self.decrement_at(objective, point) < cut * self.decrement

    def foresees_under(self, gap: float, objective: Objective, point: Point) -> bool:
        """Whether the model, at no cost in passes, sees less than this left to gain."""
        if self.model is None:
            return False
        return self.model.caution * self.stretch * self.decrement_at(objective, point) < gap

    def decrement_at(self, objective: Objective, point: Point) -> float:
        """By the last factorisation, on the entries that were free then. It costs no pass."""
        if self._inverse is None:
            return math.inf
        inverse, slope = self._inverse[1], point.model_gradient
        if inverse.free is not None:
            slope = objective.steepest(point.theta, slope).mul_(inverse.free)
        return abs(dot(slope, inverse(slope)))

    def inverse(self, objective: Objective, free: Tensor | None) -> Inverse:
        ridge = objective.l2 + objective.damping
        if self._inverse:
            last, drift = self._inverse[0], 1 if self.stands_in else RIDGE_DRIFT
            if last / drift <= ridge <= last * drift and _same(free, self._inverse[1].free):
                return self._inverse[1]
        self._inverse = None  # frees its memory first
        self._inverse = ridge, self.current().inverse(objective.hessian_ridge, free)
        return self._inverse[1]

    @property
    def last_inverse(self) -> Inverse | None:
        return self._inverse[1] if self._inverse else None

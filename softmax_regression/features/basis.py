"""What curves and pairs are made of: a column as a few bounded, centred functions."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np

from ..tables.columns import Coded, Kind, Positions, Values
from .arithmetic import Clip, Expression, Lookup, Product, Sum, Value
from .term import Columns, require

GRID_POINTS = 60


@dataclass(frozen=True)
class Ramps:
    """Each ramp rises from 0 at one knot to 1 at the next, and is level on either side."""

    column: str
    knots: list[float]
    fill: float  # for a gap
    centres: list[float]  # the ramps' training means, which are taken off
    deviations: list[float]

    reads = Kind.NUMBER

    @classmethod
    def fit(
        cls, column: str, values: np.ndarray, weights: np.ndarray | None, knots: np.ndarray
    ) -> Self:
        present = ~np.isnan(values)
        fill = np.average(values[present], weights=None if weights is None else weights[present])
        bare = cls(column, knots.tolist(), float(fill), [0.0] * (len(knots) - 1), [])
        ramps = bare.values({column: values})
        centres = np.average(ramps, 1, weights)
        ramps -= centres[:, None]
        deviations = np.sqrt(np.average(np.square(ramps, out=ramps), 1, weights))
        return replace(bare, centres=centres.tolist(), deviations=deviations.tolist())

    @cached_property
    def steps(self) -> np.ndarray:
        """How much of the column's own unit each function spans."""
        return np.diff(self.knots)

    @property
    def names(self) -> list[str]:
        for digits in range(4, 18):
            shown = [f"{float(f'{knot:.{digits}g}'):.{max(digits, 12)}g}" for knot in self.knots]
            if len(set(shown)) == len(shown):
                break
        return [f"{self.column} from {low} to {high}" for low, high in pairwise(shown)]

    def values(self, columns: Columns) -> np.ndarray:
        """Functions x rows."""
        values = cast(np.ndarray, columns[self.column])
        ramps = np.where(np.isnan(values), self.fill, values) - np.array(self.knots[:-1])[:, None]
        ramps.clip(0, self.steps[:, None], out=ramps)
        ramps /= self.steps[:, None]
        ramps -= np.array(self.centres)[:, None]
        return ramps

    def arithmetic(self, weights: np.ndarray) -> Expression:
        value = Value(self.column, self.fill)
        ramps = (
            Product((weight / step, Clip(Sum((value, -knot)), 0.0, step)))
            for weight, knot, step in zip(
                weights.tolist(), self.knots, self.steps.tolist(), strict=False
            )
            if weight
        )
        return Sum((-float(weights @ self.centres), *ramps))

    def grid(self, columns: Columns) -> Values:
        values = cast(np.ndarray, columns[self.column])
        values = np.append(values[~np.isnan(values)], self.fill)
        low, high = np.quantile(values, [0.01, 0.99])
        if low == high:
            low, high = self.knots[0], self.knots[-1]
        return np.linspace(low, high, GRID_POINTS)


@dataclass(frozen=True)
class Levels:
    """0/1 for some levels of a category. All others, and unseen ones, have 0 in each."""

    column: str
    levels: list[str]
    baseline: list[str]  # a first level that gets no function; then nothing is centred
    centres: list[float]
    deviations: list[float]

    reads = Kind.CATEGORY

    @classmethod
    def fit(
        cls,
        column: str,
        values: Coded,
        weights: np.ndarray | None,
        levels: list[str],
        drop_first: bool = False,
    ) -> Self:
        own = levels[drop_first:]
        totals = np.bincount(values.positions_in(Positions(own)) + 1, weights, len(own) + 1)
        shares = totals[1:] / totals.sum()
        centres, deviations = shares * (not drop_first), np.sqrt(shares * (1 - shares))
        return cls(column, own, levels[:drop_first], centres.tolist(), deviations.tolist())

    @property
    def steps(self) -> np.ndarray:
        return np.ones(len(self.levels))

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level or '(missing)'}" for level in self.levels]

    @cached_property
    def _known(self) -> Positions:
        return Positions(self.levels + self.baseline)

    def values(self, columns: Columns) -> np.ndarray:
        positions = cast(Coded, columns[self.column]).positions_in(self._known)
        return (positions == np.arange(len(self.levels))[:, None]) - np.array(self.centres)[:, None]

    def arithmetic(self, weights: np.ndarray) -> Expression:
        otherwise = -float(weights @ self.centres)
        table = dict(zip(self.levels, (weights + otherwise).tolist(), strict=True))
        return Lookup(self.column, dict.fromkeys(self.baseline, otherwise) | table, otherwise)

    def grid(self, columns: Columns) -> Values:
        levels = self.baseline + self.levels
        return Coded(np.arange(len(levels)), levels)


Basis = Ramps | Levels


def basis_from_json(stored: dict[str, Any]) -> Basis:
    kind = Ramps if "knots" in stored else Levels
    basis = kind(**{spec.name: stored[spec.name] for spec in fields(kind)})
    numbers = np.array([basis.steps, basis.centres, basis.deviations], float)
    require(np.isfinite(numbers).all() and basis.steps.min() > 0, basis.column)
    return basis


def knots_of(
    values: np.ndarray, weights: np.ndarray | None, ramps: int, tail: float = 0.0
) -> np.ndarray:
    """Values with about equal shares of the rows between them, and `tail` beyond either end.

    A value that many rows hold, such as zero, counts for no more than one ramp's share.
    """
    present = ~np.isnan(values)
    distinct, which = np.unique(values[present], return_inverse=True)
    if len(distinct) <= ramps + 1:
        return distinct
    shares = np.bincount(which, None if weights is None else weights[present]).astype(float)
    for _ in range(4):  # a cap lowers the total, and so the cap
        shares = shares.clip(max=shares.sum() / max(ramps, 4))
    levels = np.linspace(tail, 1 - tail, ramps + 1) * shares.sum()
    at = np.searchsorted(shares.cumsum(), levels).clip(max=len(distinct) - 1)
    return distinct[np.unique(at)]

"""A number: (value - shift) / scale, and a was-missing feature if training had gaps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from ..base.arrays import standardised
from ..tables.columns import Kind, Values
from .arithmetic import Expression, Gap, Product, Sum, Value
from .term import Caution, Columns, Entry, Term, Unit

FAR_DEVIATIONS = 3  # beyond the ends of the training range
GRID_POINTS = 40


@dataclass(frozen=True)
class Number(Term):
    shift: float
    scale: float
    mean: float  # fills gaps
    deviation: float
    low: float
    high: float
    flags_gaps: bool = False

    kind, heading, gaps_become = "number", "Numbers", "filled with the mean"

    @classmethod
    def fit(
        cls, name: str, values: np.ndarray, weights: np.ndarray | None, standardize: bool
    ) -> Self | None:
        """None if the values are all the same."""
        missing = np.isnan(values)
        if has_gaps := bool(missing.any()):
            values, weights = values[~missing], None if weights is None else weights[~missing]
        if not len(values) or (values.min() == values.max() and not has_gaps):
            return None
        mean = values[0] + np.average(values - values[0], weights=weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        moments = np.array([mean, deviation, values.min(), values.max()]).tolist()
        return cls.of(name, moments, standardize, has_gaps)

    @classmethod
    def of(cls, name: str, moments: list[float], standardize: bool, has_gaps: bool = False) -> Self:
        mean, deviation, low, high = moments
        shift, scale = (mean, deviation or 1.0) if standardize else (0.0, 1.0)
        return cls(name, shift, scale, mean, deviation, low, high, has_gaps)

    def by_magnitude(self) -> Self:
        """For a sparse column: a shift would fill it, and its deviation would inflate it."""
        return replace(self, shift=0.0, scale=max(-self.low, self.high) or 1.0)

    @property
    def inputs(self) -> dict[str, Kind]:
        return {self.name: Kind.NUMBER}

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"] if self.flags_gaps else [self.name]

    @property
    def slots(self) -> int:
        return 1 + self.flags_gaps

    def _values(self, columns: Columns) -> np.ndarray:
        return cast(np.ndarray, columns[self.name])

    def encode(self, columns: Columns) -> Iterator[Entry]:
        values = self._values(columns)
        missing = np.isnan(values)
        yield 0, standardised(np.where(missing, self.mean, values), self.shift, self.scale)
        if self.flags_gaps:
            yield 1, missing

    def arithmetic(self, weights: np.ndarray) -> Expression:
        centred = Sum((Value(self.name, self.mean), -self.shift))
        line = Product((float(weights[0]) / self.scale, centred))
        return (
            Sum((line, Product((float(weights[1]), Gap(self.name))))) if self.flags_gaps else line
        )

    def units(self) -> list[Unit]:
        typical, spread = (self.mean - self.shift) / self.scale, self.deviation / self.scale
        margin = FAR_DEVIATIONS * self.deviation
        own = Unit(self.shift, self.scale, typical, spread, self.low - margin, self.high + margin)
        return [own] + [Unit()] * self.flags_gaps

    def cautions(self, columns: Columns) -> Iterator[Caution]:
        values, unit = self._values(columns), self.units()[0]
        yield (
            (values < unit.lowest) | (values > unit.highest),
            f"{self.name} is far outside the training range {self.low:.6g} to {self.high:.6g}",
        )
        if not self.flags_gaps:
            yield np.isnan(values), f"{self.name} is missing, as it never was in training"

    def grid(self, columns: Columns) -> dict[str, Values]:
        values = self._values(columns)
        low, high = np.quantile(np.append(values[~np.isnan(values)], self.mean), [0.01, 0.99])
        if low == high:
            low, high = self.low, self.high
        return {self.name: np.linspace(low, high, GRID_POINTS)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        term = super().from_json(stored)
        numbers = (term.shift, term.scale, term.mean, term.deviation, term.low, term.high)
        if not (isinstance(term.name, str) and all(map(math.isfinite, numbers)) and term.scale > 0):
            raise ValueError(f"the scaling of column '{term.name}' is unusable")
        return term

"""A pair: two columns that act together. Its features are products of their bases."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..tables.columns import Kind, Values
from .arithmetic import Expression, Product, Sum
from .basis import Basis, Levels, Ramps, basis_from_json
from .term import Caution, Columns, Entry, Term, Unit, require


@dataclass(frozen=True)
class Pair(Term):
    first: Basis
    second: Basis
    size: float = 1.0  # multiplies the products: the larger, the less a penalty holds them back
    omitted: list[int] = field(default_factory=list)  # products that other features determine

    kind, heading, gaps_become = "pair", "Pairs", "as in the columns' own terms"

    @classmethod
    def of(cls, first: Basis, second: Basis) -> Self:
        return cls(f"{first.column}:{second.column}", first, second)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return len(self.first.centres), len(self.second.centres)

    @cached_property
    def _cells(self) -> list[tuple[int, int]]:
        omitted = set(self.omitted)
        return [cell for at, cell in enumerate(np.ndindex(self._shape)) if at not in omitted]

    @property
    def inputs(self) -> dict[str, Kind]:
        return {side.column: side.reads for side in (self.first, self.second)}

    @property
    def features(self) -> list[str]:
        first, second = (
            [side.column] if isinstance(side, Ramps) and len(side.centres) == 1 else side.names
            for side in (self.first, self.second)
        )
        return [f"{first[a]}:{second[b]}" for a, b in self._cells]

    @property
    def reasons(self) -> list[str]:
        return [self.name] * self.slots

    @property
    def slots(self) -> int:
        return len(self._cells)

    def encode(self, columns: Columns) -> Iterator[Entry]:
        first, second = self.first.values(columns) * self.size, self.second.values(columns)
        return enumerate(first[a] * second[b] for a, b in self._cells)

    def arithmetic(self, weights: np.ndarray) -> Expression:
        table = np.zeros(self._shape)
        table[*np.transpose(self._cells)] = weights * self.size
        outer, inner = self.first, self.second
        if isinstance(outer, Levels) and (isinstance(inner, Ramps) or table.shape[1] < len(table)):
            outer, inner, table = inner, outer, table.T  # one lookup holds a whole row
        products = (
            Product((outer.arithmetic(alone), inner.arithmetic(row)))
            for alone, row in zip(np.eye(len(table)), table, strict=True)
            if row.any()
        )
        return Sum((0.0, *products))

    def units(self) -> list[Unit]:
        steps = np.outer(self.first.steps, self.second.steps) / self.size
        spreads = np.outer(self.first.deviations, self.second.deviations) * self.size
        return [Unit(scale=steps[cell], spread=spreads[cell]) for cell in self._cells]

    def cautions(self, columns: Columns) -> Iterator[Caution]:
        return iter(())  # each column's own term gives them

    def grid(self, columns: Columns) -> dict[str, Values]:
        return {side.column: side.grid(columns) for side in (self.first, self.second)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        first, second = basis_from_json(stored["first"]), basis_from_json(stored["second"])
        require(0 < stored["size"] < math.inf, stored["name"])
        return cls(stored["name"], first, second, stored["size"], stored["omitted"])

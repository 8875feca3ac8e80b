"""Labelled rows: a Source as it was read, and a Sample of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from ..base.npy import SparseColumns, is_sparse
from ..tables.columns import Column, Kind, Values


@dataclass(frozen=True, eq=False)
class Source:
    columns: dict[str, Column]  # those that may become terms; none for a matrix
    labels: np.ndarray  # positions in `classes`
    classes: list[str]
    rows: np.ndarray  # the data rows in the file, from 1
    origin: dict[str, Any]  # what predicting must know of the file
    weights: np.ndarray | None = None
    matrix: np.ndarray | None = None
    dropped: dict[str, str] = field(default_factory=dict)  # column -> the setting that drops it
    untyped: dict[str, pl.Series] = field(default_factory=dict)  # those, with all the file's rows
    notes: tuple[str, ...] = ()
    # What ties the rows together. Each array has a number for every row.
    counts: bool = False  # a weight is that many equal cases
    time: str | None = None  # the column that the split follows,
    times: np.ndarray | None = None  # and the rank of each row's time
    group: str | None = None  # the column that names the units
    units: np.ndarray | None = None  # rows that are no independent cases: a group's, or copies
    bonds: np.ndarray | None = None  # rows that stay on one side of every split
    possible_group: tuple[str, np.ndarray] | None = None  # may name units, or be a category

    @classmethod
    def from_arrays(
        cls, X: np.ndarray, y: np.ndarray, names: list[str], classes: list[str]
    ) -> Self:
        columns = [Column(Kind.NUMBER, values) for values in X.T.astype(float)]
        rows, origin = np.arange(1, len(y) + 1), {"names": names, "header": True}
        return cls(
            dict(zip(names, columns, strict=True)), y.astype(np.int64), classes, rows, origin
        )

    def sample(self, positions: np.ndarray | None = None) -> Sample:
        positions = np.arange(len(self.labels)) if positions is None else positions
        return Sample(self, positions, None if self.weights is None else self.weights[positions])


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of a source, each with the weight that it has here."""

    source: Source
    positions: np.ndarray
    weights: np.ndarray | None

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def y(self) -> np.ndarray:
        return self.source.labels[self.positions]

    @property
    def rows(self) -> np.ndarray:
        return self.source.rows[self.positions]

    @property
    def each(self) -> np.ndarray:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def units(self) -> np.ndarray | None:
        """Numbered from 0."""
        if self.source.units is None:
            return None
        return np.unique(self.source.units[self.positions], return_inverse=True)[1]

    def values(self, name: str) -> Values:
        values = self.source.columns[name].values
        assert values is not None
        return values[self.positions]

    def columns(self, names: Iterable[str]) -> Mapping[str, Values]:
        if (matrix := self.source.matrix) is not None:
            if is_sparse(matrix):
                return SparseColumns(matrix[self.positions], names)
            by_column = matrix[self.positions].T.astype(float, order="C")
            return dict(zip(self.source.origin["names"], by_column, strict=True))
        return {name: self.values(name) for name in names}

    def subset(self, where: np.ndarray | slice) -> Sample:
        weights = None if self.weights is None else self.weights[where]
        return Sample(self.source, self.positions[where], weights)

    def some(self, most: float) -> np.ndarray:
        """Where so many of its rows stand, drawn at random but always alike; or all."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), int(most), replace=False))

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.y, self.weights, len(self.source.classes))

    def fitting_weights(self, class_weight: str | None) -> np.ndarray | None:
        """Row weights times class weights."""
        if not class_weight:
            return self.weights
        totals = self.class_totals()
        balancing = totals[totals > 0].mean() / totals[self.y]
        return balancing if self.weights is None else balancing * self.weights

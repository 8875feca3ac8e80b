"""A model's terms side by side: each has a slice of the features."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array

from ..base import limits
from ..base.arrays import standardised
from ..base.errors import UserError
from ..base.npy import is_sparse, scaled_sparse
from ..tables.columns import Kind
from .category import Category
from .curve import Curve
from .date import Date
from .number import Number
from .pair import Pair
from .term import Columns, Entry, Term, Unit
from .text import Text

SPARSE_FROM = 256  # features
KINDS: dict[str, type[Term]] = {
    kind.kind: kind for kind in (Number, Category, Curve, Pair, Text, Date)
}


@dataclass(frozen=True)
class Features:
    terms: list[Term]
    notes: tuple[str, ...] = field(default=(), compare=False)  # how they were chosen; not saved

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.features]

    @cached_property
    def inputs(self) -> dict[str, Kind]:
        return {name: kind for term in self.terms for name, kind in term.inputs.items()}

    @property
    def has_text(self) -> bool:
        return Kind.TEXT in self.inputs.values()

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array([len(term.features) for term in self.terms])

    @cached_property
    def placed(self) -> list[tuple[Term, slice]]:
        ends = self.widths.cumsum()
        return list(
            zip(
                self.terms,
                map(slice, (ends - self.widths).tolist(), ends.tolist(), strict=True),
                strict=True,
            )
        )

    @cached_property
    def row_entries(self) -> int:
        """The numbers stored for each row. Long lists of categories are stored sparsely."""
        stored = sum(term.slots for term in self.terms)
        return stored if len(self.names) > max(SPARSE_FROM, 6 * stored) else len(self.names)

    @cached_property
    def units(self) -> np.recarray:
        """Each field of `Unit`, as an array over the features."""
        units = [unit for term in self.terms for unit in term.units()]
        return np.rec.fromarrays(np.array(units).T, names=list(Unit._fields))

    def in_own_units(self, weights: np.ndarray, intercepts: np.ndarray | None) -> np.ndarray:
        """Classes x (features + 1), intercept last, for the columns before their scaling."""
        own = weights / self.units.scale
        implied = -(own @ self.units.shift)
        return np.column_stack([own, implied if intercepts is None else implied + intercepts])

    def check_size(self, rows: int, classes: int) -> None:
        width = len(self.names)
        for size, limit, what in [
            (width, limits.FEATURES, "features"),
            (width * classes, limits.WEIGHTS, "weights (features x classes)"),
            (rows * self.row_entries, limits.CELLS, "stored numbers"),
        ]:
            if size > limit:
                widest = self.terms[self.widths.argmax()].name
                raise UserError(
                    f"the data makes {size:,} {what}; the limit is {limit:,}. The widest column is "
                    f"'{widest}', with {self.widths.max():,}: leave it out with --drop."
                )

    def _entries(self, columns: Columns, ragged: bool = False) -> Iterator[Entry]:
        for term, where in self.placed:
            if term.ragged == ragged:
                for feature, values in term.encode(columns):
                    yield where.start + feature, values

    def encode(self, columns: Columns, dtype: type = np.float64) -> Any:
        """Rows x features, dense or CSR. Scaling is done in float64, before any cast."""
        count = len(columns[next(iter(self.inputs))])
        if self.row_entries < len(self.names):
            return self._sparse(columns, count, dtype)
        by_row: np.ndarray = np.zeros((count, len(self.names)), dtype)
        every_row = np.arange(count)
        for feature, values in self._entries(columns):
            by_row[slice(None) if isinstance(feature, int) else every_row, feature] = values
        for first, matrix in self._entries(columns, ragged=True):
            by_row[:, first : first + matrix.shape[1]] = matrix.toarray()
        return by_row

    def _sparse(self, columns: Columns, count: int, dtype: type) -> Any:
        shape, stored = (count, len(self.names)), sum(t.slots for t in self.terms if not t.ragged)
        by_row: np.ndarray = np.empty((count, stored), dtype)
        indices = np.empty((count, stored), np.int32)
        for slot, (feature, values) in enumerate(self._entries(columns)):
            indices[:, slot], by_row[:, slot] = feature, values
        starts = np.arange(count + 1, dtype=np.int32) * stored
        whole = csr_array((by_row.ravel(), indices.ravel(), starts), shape)
        for first, own in self._entries(columns, ragged=True):
            whole += csr_array((own.data.astype(dtype), own.indices + first, own.indptr), shape)
        return whole

    def encode_matrix(self, block: Any) -> Any:
        """`encode` for a matrix of numbers without gaps, dense or CSR, all columns at once."""
        return (scaled_sparse if is_sparse(block) else standardised)(block, *self._shift_and_scale)

    @cached_property
    def _shift_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        return self.units.shift.copy(), self.units.scale.copy()  # contiguous, for speed

    def to_json(self) -> list[dict[str, Any]]:
        return [term.to_json() for term in self.terms]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Self:
        return cls([KINDS[term["kind"]].from_json(term) for term in stored])

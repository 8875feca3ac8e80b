"""Columns to a matrix. Everything here is fitted on the training rows, and saved with the model."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np

from .base import limits
from .base.errors import UserError

LONG_LIST = 50  # levels; in a longer list,
RARE_BELOW = 5  # those with fewer rows than this are pooled
SPARSE_FROM = 256  # features


def _by_value(text: str) -> object:
    """What a data frame or a workbook may have made of a text: 1 of 1.0 or 01, True of TRUE."""
    try:
        return float(text) if len(text) < 16 else text
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else normalize("NFC", text)


def in_order(texts: list[str]) -> list[str]:
    """Sorted by value if all are numbers, else as text. A gap comes last."""
    numeric = all(
        isinstance(value := _by_value(text), float) and value == value for text in texts if text
    )
    return sorted(texts, key=lambda text: (not text, float(text) if numeric and text else 0, text))


class Positions:
    """Finds a text in a list: as it is, or else by a value that only one of them has."""

    def __init__(self, texts: list[str]) -> None:
        self._exact = {text: at for at, text in enumerate(texts)}

    @cached_property
    def _alike(self) -> dict[object, int]:
        values = [(_by_value(text), at) for text, at in self._exact.items()]
        counts = Counter(value for value, _ in values)
        return {value: at for value, at in values if counts[value] == 1}

    def of(self, text: str) -> int:
        return self._exact[text] if text in self._exact else self._alike.get(_by_value(text), -1)


@dataclass(frozen=True)
class Categories:
    """A column of text: a code for each row, into `levels`. The empty text is a gap."""

    codes: np.ndarray
    levels: list[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Categories:
        return Categories(self.codes[rows], self.levels)

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        return np.array([test(level) for level in self.levels], bool)[self.codes]

    def positions_in(self, known: Positions) -> np.ndarray:
        """Each row's position among the known texts, or -1."""
        return np.array([known.of(level) for level in self.levels], np.int32)[self.codes]


Values = np.ndarray | Categories  # numbers are float64, with NaN for a gap


def gaps(values: Values) -> np.ndarray:
    return (
        values.where(lambda level: not level)
        if isinstance(values, Categories)
        else np.isnan(values)
    )


@dataclass(frozen=True)
class Number:
    """Becomes (value - shift) / scale, and a was-missing feature if training had gaps."""

    name: str
    shift: float
    scale: float
    mean: float  # fills gaps
    deviation: float
    low: float
    high: float
    flags_gaps: bool = False

    @classmethod
    def fit(
        cls, name: str, values: np.ndarray, weights: np.ndarray | None, standardize: bool
    ) -> Number | None:
        missing = np.isnan(values)
        if has_gaps := bool(missing.any()):
            values, weights = values[~missing], None if weights is None else weights[~missing]
        if not len(values) or (values.min() == values.max() and not has_gaps):
            return None
        mean = values[0] + np.average(values - values[0], weights=weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        return cls.of(name, mean, deviation, values.min(), values.max(), standardize, has_gaps)

    @classmethod
    def of(
        cls,
        name: str,
        mean: float,
        deviation: float,
        low: float,
        high: float,
        standardize: bool,
        flags_gaps: bool = False,
    ) -> Number:
        shift, scale = (mean, deviation or 1.0) if standardize else (0.0, 1.0)
        return cls(
            name,
            float(shift),
            float(scale),
            float(mean),
            float(deviation),
            float(low),
            float(high),
            flags_gaps,
        )

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"] if self.flags_gaps else [self.name]


@dataclass(frozen=True)
class Category:
    """Becomes a 0/1 feature for each level, and one for all the pooled levels."""

    name: str
    levels: list[str]
    pooled: list[str] = field(default_factory=list)
    baseline: list[str] = field(default_factory=list)  # a first level that gets no feature

    @classmethod
    def fit(
        cls, name: str, values: Categories, weights: np.ndarray | None, drop_first: bool
    ) -> Category | None:
        size = len(values.levels)
        counts = np.maximum(
            np.bincount(values.codes, minlength=size), np.bincount(values.codes, weights, size)
        )
        seen = {level: count for level, count in zip(values.levels, counts, strict=True) if count}
        rare = {level for level in seen if level and seen[level] < RARE_BELOW}
        if len(seen) <= LONG_LIST or len(rare) in (1, len(seen)):
            rare = set()
        levels = in_order([level for level in seen if level not in rare])
        return (
            cls(name, levels[drop_first:], sorted(rare), levels[:drop_first])
            if len(seen) > 1
            else None
        )

    @property
    def features(self) -> list[str]:
        shown = [level or "(missing)" for level in self.levels] + ["(rare)"] * bool(self.pooled)
        return [f"{self.name}={level}" for level in shown]

    @cached_property
    def known(self) -> Positions:
        return Positions(self.levels + self.pooled + self.baseline)

    def encode(self, values: Categories) -> np.ndarray:
        """Each row's feature among this column's, or -1 for none."""
        positions = values.positions_in(self.known)
        unseen, count = positions < 0, len(self.levels)
        in_pool = (positions >= count) & (positions < count + len(self.pooled))
        own = np.where(positions < count, positions, -1)
        return np.where(in_pool | (unseen & bool(self.pooled)), count, own)


Column = Number | Category


@dataclass(frozen=True)
class Features:
    columns: list[Column]
    _per_feature: dict[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.features]

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array([len(column.features) for column in self.columns])

    @cached_property
    def placed(self) -> list[tuple[Column, int]]:
        """Each column, with the position of its first feature."""
        return list(zip(self.columns, (self.widths.cumsum() - self.widths).tolist(), strict=True))

    @cached_property
    def row_entries(self) -> int:
        """The numbers stored for each row. Long lists of categories are stored sparsely."""
        stored = sum(
            1 + (isinstance(column, Number) and column.flags_gaps) for column in self.columns
        )
        return stored if len(self.names) > max(SPARSE_FROM, 6 * stored) else len(self.names)

    def per_feature(self, attribute: str) -> np.ndarray:
        """An attribute of the number columns, such as their scale, for every feature."""
        if attribute not in self._per_feature:
            values = np.full(len(self.names), float(attribute in ("scale", "deviation")))
            for column, at in self.placed:
                if isinstance(column, Number):
                    values[at] = getattr(column, attribute)
            self._per_feature[attribute] = values
        return self._per_feature[attribute]

    @property
    def spreads(self) -> np.ndarray:
        """One standard deviation of each number, in encoded units; 1 for a 0/1 feature."""
        return self.per_feature("deviation") / self.per_feature("scale")

    def in_own_units(self, weights: np.ndarray, intercepts: np.ndarray | None) -> np.ndarray:
        """Classes x (features + 1), intercept last, for the columns before their scaling."""
        own = weights / self.per_feature("scale")
        implied = -(own @ self.per_feature("shift"))
        return np.column_stack([own, implied if intercepts is None else implied + intercepts])

    def check_size(self, rows: int, classes: int) -> None:
        width = len(self.names)
        for size, limit, what in [
            (width, limits.FEATURES, "features"),
            (width * classes, limits.WEIGHTS, "weights (features x classes)"),
            (rows * self.row_entries, limits.CELLS, "stored numbers"),
        ]:
            if size > limit:
                widest = self.columns[self.widths.argmax()].name
                raise UserError(
                    f"the data makes {size:,} {what}; the limit is {limit:,}. The widest column is "
                    f"'{widest}', with {self.widths.max():,}: leave it out with --drop."
                )

    def entries(
        self, columns: dict[str, Values], rows: np.ndarray | slice
    ) -> Iterator[tuple[int | np.ndarray, np.ndarray]]:
        """The matrix, as (feature, values) pairs. For a category the feature differs by row."""
        for column, at in self.placed:
            values = columns[column.name][rows]
            if isinstance(column, Category):
                assert isinstance(values, Categories)
                own = column.encode(values)
                yield at + own.clip(0), own >= 0
            else:
                assert isinstance(values, np.ndarray)
                missing = np.isnan(values)
                yield at, (np.where(missing, column.mean, values) - column.shift) / column.scale
                if column.flags_gaps:
                    yield at + 1, missing

    def matrix(self, columns: dict[str, Values], rows: np.ndarray, dtype: type = np.float64) -> Any:
        """Rows x features, dense or CSR. Scaling is done in float64, before any cast."""
        count, width, stored = len(rows), len(self.names), self.row_entries
        values_by_row: np.ndarray = np.zeros((count, stored), dtype)
        if stored == width:
            every_row = np.arange(count)
            for feature, values in self.entries(columns, rows):
                values_by_row[slice(None) if isinstance(feature, int) else every_row, feature] = (
                    values
                )
            return values_by_row
        from scipy.sparse import csr_array

        indices = np.empty((count, stored), np.int32)
        for slot, (feature, values) in enumerate(self.entries(columns, rows)):
            indices[:, slot], values_by_row[:, slot] = feature, values
        starts = np.arange(count + 1, dtype=np.int32) * stored
        return csr_array((values_by_row.ravel(), indices.ravel(), starts), (count, width))

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"kind": type(column).__name__.lower(), **asdict(column)} for column in self.columns
        ]

    @classmethod
    def from_json(cls, columns: list[dict[str, Any]]) -> Features:
        kinds: dict[str, Any] = {"number": Number, "category": Category}

        def build(kind: Any, keys: dict[str, Any]) -> Column:
            return kind(**{key: keys[key] for key in keys if key in kind.__dataclass_fields__})

        return cls([build(kinds[column["kind"]], column) for column in columns])

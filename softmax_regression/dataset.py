"""Data on its way to the model: a Source as it was read, and a Dataset as it is trained on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .base import limits
from .base.errors import UserError
from .base.wording import listed, quoted
from .config import Settings
from .features import Categories, Category, Column, Features, Number, Positions, Values, in_order

FLOAT32_FROM = 2**22  # cells; a smaller matrix stays in float64


@dataclass
class Part:
    """The training rows, or the test rows."""

    X: Any  # rows x features: an array, a CSR matrix or MappedRows
    y: np.ndarray  # class numbers
    weights: np.ndarray | None
    rows: np.ndarray  # the data rows in the source, from 1

    def __len__(self) -> int:
        return len(self.y)

    def dense(self, where: slice | np.ndarray) -> np.ndarray:
        block = self.X[where]
        return block if isinstance(block, np.ndarray) else block.toarray()


@dataclass
class Source:
    columns: dict[str, Values]
    labels: np.ndarray  # positions in `classes`
    classes: list[str]
    rows: np.ndarray
    weights: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column -> reason
    notes: list[str] = field(default_factory=list)
    origin: dict[str, Any] = field(default_factory=dict)  # what predicting must know of the file

    @classmethod
    def from_arrays(
        cls, X: np.ndarray, y: np.ndarray, names: list[str], classes: list[str]
    ) -> Source:
        columns: dict[str, Values] = dict(zip(names, X.T.astype(float), strict=True))
        origin = {"names": names, "header": True}
        return cls(columns, y.astype(np.int64), classes, np.arange(1, len(y) + 1), origin=origin)

    def fit_features(self, rows: np.ndarray, settings: Settings) -> Features:
        """Learn means, deviations and category levels from these rows alone."""
        weights = None if self.weights is None else self.weights[rows]
        fitted: list[Column] = []
        for name, values in self.columns.items():
            column: Column | None
            if isinstance(values, Categories):
                # Without a penalty, a feature for every level would repeat the intercept.
                column = Category.fit(
                    name, values[rows], weights, settings.inference and settings.bias
                )
            else:
                column = Number.fit(name, values[rows], weights, settings.standardize)
            if column:
                fitted.append(column)
            else:
                self.left_out[name] = "constant in the training rows"
        if not fitted:
            reasons = listed(f"'{name}': {why}" for name, why in self.left_out.items())
            raise UserError(
                f"no column is left to learn from ({reasons or 'there is only the label'})."
            )
        features = Features(fitted)
        features.check_size(len(self.labels), len(self.classes))
        return features

    def part(self, rows: np.ndarray, features: Features, exact: bool = True) -> Part:
        """Encode some rows. Unless they must be `exact`, many rows are stored in float32."""
        single = not exact and len(rows) * features.row_entries > FLOAT32_FROM
        X = features.matrix(self.columns, rows, np.float32 if single else np.float64)
        weights = None if self.weights is None else self.weights[rows]
        return Part(X, self.labels[rows], weights, self.rows[rows])

    def sample(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Some rows of every column, with codes for categories."""
        chosen = {name: values[rows] for name, values in self.columns.items()}
        return {name: v.codes if isinstance(v, Categories) else v for name, v in chosen.items()}


@dataclass
class Dataset:
    source: Source
    features: Features
    train: Part
    test: Part | None

    @property
    def classes(self) -> list[str]:
        return self.source.classes

    def training_positions(self) -> np.ndarray:
        """Where the training rows stand in the source's columns."""
        return np.searchsorted(self.source.rows, self.train.rows)

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.train.y, self.train.weights, len(self.classes))

    def fitting_weights(self, settings: Settings) -> np.ndarray | None:
        """Row weights times class weights."""
        if not settings.class_weight:
            return self.train.weights
        totals = self.class_totals()
        balancing = (totals.mean() / totals)[self.train.y]
        return balancing if self.train.weights is None else balancing * self.train.weights

    def reference(self, settings: Settings) -> int:
        if settings.reference is None:
            return 0
        if settings.reference not in self.classes:
            raise UserError(f"reference must be one of the classes {quoted(self.classes)}.")
        return self.classes.index(settings.reference)


def order_classes(codes: np.ndarray, levels: list[str], where: str) -> tuple[list[str], np.ndarray]:
    """The classes that occur, sorted, and each row's position among them."""
    counts = np.bincount(codes, minlength=len(levels))
    classes = [level for level, count in zip(levels, counts, strict=True) if count]
    distinct, rows = len(classes), len(codes)
    if distinct < 2:
        raise UserError(
            f"{where} has only one class, '{classes[0]}'. A classifier needs two or more."
        )
    try:
        values = np.array([level.replace(",", ".") for level in classes], float)
    except ValueError:
        if rows >= 50 and 2 * distinct > rows:
            raise UserError(
                f"{where} has {distinct:,} different labels in {rows:,} rows, like an identifier. "
                "Is it the right one?"
            ) from None
    else:
        fractional, scattered = (values != values.round()).any(), 2 * distinct > rows
        many_once = (
            distinct > 100
            and np.mean(counts[counts > 0] == 1) > 0.3
            and np.ptp(values) > 2 * distinct
        )
        if (
            (fractional and (distinct > 20 or (scattered and distinct > 5)))
            or (scattered and distinct > 20)
            or many_once
        ):
            raise UserError(
                f"{where} looks continuous: {distinct:,} different numbers in {rows:,} rows. This "
                "model predicts classes: group the values into bands, or use regression."
            )
    if distinct > limits.CLASSES:
        raise UserError(f"{where} has {distinct:,} classes; the limit is {limits.CLASSES:,}.")
    classes = in_order(classes)
    return classes, Categories(codes, levels).positions_in(Positions(classes)).astype(np.int64)

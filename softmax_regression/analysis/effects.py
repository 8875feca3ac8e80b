"""What a column does to the probabilities: it is changed in every row, and they are averaged."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ..base.arrays import softmax
from ..datasets.encoded import Part, as_dense
from ..features.layout import Features
from ..features.term import Term
from ..saved.model import SavedModel
from ..tables.columns import Coded, Kind, Values
from .coefficients import class_by_feature, grid_names
from .covariance import Covariance

MOST_EFFECTS = 1_000  # for each class; the most important terms get them
NUDGE = 1e-4  # of a number's deviation, to each side
# Rows are sampled beyond so many probabilities; errors are worth more work, and need it.
PLAIN_WORK, INFERENCE_WORK = 1e7, 1e8
HELD_CELLS = 2**23
FEWEST_ROWS = 200


class Average(NamedTuple):
    p: np.ndarray
    gradient: np.ndarray | None  # classes x parameters


@dataclass(frozen=True)
class Margins:
    model: SavedModel
    rows: Part
    known: Covariance | None

    @classmethod
    def of(cls, model: SavedModel, train: Part, known: Covariance | None, averages: int) -> Margins:
        most = (INFERENCE_WORK if known else PLAIN_WORK) / max(1, averages * len(model.weight))
        chosen = train.some(max(FEWEST_ROWS, min(most, HELD_CELLS / model.features.row_entries)))
        sample = train.subset(chosen)
        return cls(
            model, Part(sample.source, sample.positions, sample.weights, train.X[chosen]), known
        )

    @cached_property
    def columns(self) -> Mapping[str, Values]:
        return self.rows.columns(self.model.features.inputs)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.rows.each / self.rows.each.sum()

    @cached_property
    def _readers(self) -> dict[str, list[tuple[Term, slice]]]:
        readers = defaultdict(list)
        for term, where in self.model.features.placed:
            for name in term.inputs:
                readers[name].append((term, where))
        return readers

    @cached_property
    def _logits(self) -> np.ndarray:
        return np.ascontiguousarray(self.model.logits(self.rows.X).T)

    @cached_property
    def _z(self) -> np.ndarray:
        assert self.known
        return self.known.design.rows(as_dense(self.rows.X))

    def averages(self, name: str, replacements: Iterator[Values]) -> Iterator[Average]:
        """The mean probabilities with each of these in the column's place."""
        placed = self._readers[name]
        local = Features([term for term, _ in placed])
        where = np.concatenate([np.arange(own.start, own.stop) for _, own in placed])
        weight, columns = (
            self.model.weight[:, where],
            {key: self.columns[key] for key in local.inputs},
        )
        rest = self._logits - weight @ local.encode(columns).T
        for values in replacements:
            X = local.encode(columns | {name: values})
            p = softmax(rest + weight @ X.T)
            yield Average(p @ self.weights, self._gradient(p, where, X))

    def _gradient(self, p: np.ndarray, where: np.ndarray, X: np.ndarray) -> np.ndarray | None:
        if not self.known:
            return None
        design, weighted = self.known.design, p * self.weights
        changed, gradient = (
            design.columns(as_dense(X), where),
            np.empty((len(p), *self.known.theta.shape)),
        )
        for at, k in enumerate(design.others):
            slopes = weighted * -p[k]
            slopes[k] += weighted[k]
            gradient[:, at] = slopes @ self._z
            gradient[:, at, where] = slopes @ changed
        if not self.known.determined[where].all():  # then neither is what the column does
            gradient[:] = np.nan
        return gradient.reshape(len(p), -1)

    def along(self, name: str, grid: Values) -> Iterator[Average]:
        return self.averages(name, (grid[np.full(len(self.rows), at)] for at in range(len(grid))))

    def errors(self, gradient: np.ndarray | None) -> np.ndarray:
        if self.known is None or gradient is None:
            return np.full(len(self.model.weight), np.nan)
        return self.known.errors(gradient)


def _difference(after: Average, before: Average, per: float = 1.0) -> Average:
    if after.gradient is None or before.gradient is None:
        return Average((after.p - before.p) / per, None)
    return Average((after.p - before.p) / per, (after.gradient - before.gradient) / per)


def _effects(margins: Margins, term: Term, most: int) -> Iterator[tuple[str, Average]]:
    (name,) = term.inputs
    values = margins.columns[name]
    if isinstance(values, Coded):
        grid = term.grid(margins.columns)[name][: most + 1]

        averages = margins.along(name, grid)
        baseline = next(averages)
        for level, average in zip(grid_names(term, grid)[1:], averages, strict=True):
            yield f"{name}={level}", _difference(average, baseline)
    elif (present := ~np.isnan(values)).any():
        step = NUDGE * (values[present].std() or 1.0)
        above, below = margins.averages(name, iter([values + step, values - step]))
        yield name, _difference(above, below, 2 * step * (margins.weights @ present))


def effect_table(
    model: SavedModel, train: Part, leading: list[Term], known: Covariance | None
) -> pl.DataFrame:
    """For a number the mean slope, and for a level the mean change from the baseline."""
    terms = [
        term for term in leading if list(term.inputs.values()) in ([Kind.NUMBER], [Kind.CATEGORY])
    ]
    count = sum(len(term.features) + 1 for term in terms)
    margins = Margins.of(model, train, known, min(count, 2 * MOST_EFFECTS))
    names, effects, errors = list[str](), [], []
    for term in terms:
        if len(names) >= MOST_EFFECTS:
            break
        for name, effect in _effects(margins, term, MOST_EFFECTS - len(names)):
            names.append(name)
            effects.append(effect.p)
            errors.append(margins.errors(effect.gradient))
    shape = len(names), len(model.weight)
    columns = {"effect": np.reshape(effects, shape).T}
    if known:
        columns["std_error"] = np.reshape(errors, shape).T
    return class_by_feature(model.class_names, names, columns)

"""The rows that terms are chosen on, and whether one model beats another on held-out ones."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..base.arrays import log_softmax
from ..datasets.source import Sample
from ..features.layout import Features
from ..solver import Fold, Rows, Stopping, search
from .evidence import VARIANCES, Cases, Model
from .splitter import folds_of

AMPLE_ROWS = 15_000  # from here, one fold's rows are enough to choose terms on and to judge them
ENOUGH_HELD = 3_000  # rows; no further fold is tried
FEWEST_HELD, DECIDED = 500, 3.0  # nor with so many rows, and a lead of so many standard errors
SHARPNESS = (0.7, 0.85, 1.0, 1.2, 1.5, 2.0, 3.0)  # of the logits: the search for C will tune that


def thinned(sample: Sample, most: int, seed: int) -> tuple[Sample, np.ndarray]:
    """About `most` rows, in which rare classes keep more of theirs; and each class's chance.

    Sampling by class moves only the intercepts.
    """
    counts = np.bincount(sample.y, minlength=len(sample.source.classes))
    floor = most / 4 / np.count_nonzero(counts)
    chances = np.maximum(most / len(sample), floor / counts.clip(1)).clip(max=1)
    kept = np.random.default_rng(seed).random(len(sample)) < chances[sample.y]
    return sample.subset(np.flatnonzero(kept)), chances


def case_weights(sample: Sample, class_weight: str | None) -> np.ndarray:
    """Scaled so that their sum is the number of cases that the rows are worth."""
    weights = sample.fitting_weights(class_weight)
    if weights is None:
        return np.ones(len(sample))
    counts = sample.each if sample.source.counts else 1.0
    return weights * weights.sum() / (weights**2 / counts).sum()


@dataclass(frozen=True, eq=False)
class Study:
    sample: Sample
    chances: np.ndarray  # with which each class's rows came into the sample
    weights: np.ndarray
    bias: bool
    seed: int

    @classmethod
    def of(
        cls, train: Sample, rows: int, class_weight: str | None, bias: bool = True, seed: int = 0
    ) -> Self:
        sample, chances = thinned(train, rows, seed)
        if class_weight:  # which undoes the sampling
            chances = np.ones_like(chances)
        return cls(sample, chances, case_weights(sample, class_weight), bias, seed)

    def redundancy(self, cases: Cases, log_p: np.ndarray) -> float:
        """How many rows are worth one case, where the rows of a unit share their residuals."""
        if (units := self.sample.units) is None:
            return 1.0
        residuals = cases.residuals(log_p)
        by_unit = np.array([np.bincount(units, own) for own in residuals])
        return max(1.0, float(np.square(by_unit).sum() / (np.square(residuals).sum() + 1e-30)))

    def discounted(self, model: Model) -> tuple[Self, Model]:
        """With weights that count cases. Else a curve would find evidence in each unit's rows."""
        if (factor := self.redundancy(model.cases, model.log_p)) == 1:
            return self, model
        study = replace(self, weights=self.weights / factor)
        cases = Cases.of(self.sample.y, study.weights)
        return study, replace(model, cases=cases, variance=model.variance * factor)

    @cached_property
    def folds(self) -> list[Fold]:
        """Those that can judge anything. A class that a fold never saw has no say in it."""
        y, factors, usable = self.sample.y, self.weights / self.sample.each, []
        for train, held in folds_of(self.sample, self.seed):
            seen = np.bincount(y, train) > 0
            if seen.sum() > 1 and (held := held * seen[y]).any():
                usable.append(Fold(train * factors, held * factors))
        return usable[:1] if self.is_ample else usable

    @property
    def is_ample(self) -> bool:
        return len(self.sample) >= AMPLE_ROWS

    def start(self, features: Features) -> Model:
        """The model of these features on all rows, with C by cross-validation."""
        cases = Cases.of(self.sample.y, self.weights)
        n_classes = len(cases.classes)
        if not features.terms:
            nothing = np.empty((len(cases.y), 0), np.float32), 1.0, np.empty((n_classes, 0))
            return Model(cases, *nothing, _log_shares(cases) if self.bias else None)
        X = features.encode(self.sample.columns(features.inputs), np.float32)
        rows = Rows(X, cases.y, n_classes, intercept=self.bias)
        path, solution = search(rows, cases.weights, 0.0, self.folds, Stopping(1e-3))
        intercepts = solution.intercepts if self.bias else None
        return Model(cases, X, float(np.clip(path.C, *VARIANCES)), solution.weights, intercepts)

    def refit(self, model: Model, fold: Fold) -> Model:
        """The model of `start`, on a fold's training rows."""
        cases = Cases.of(self.sample.y, fold.train)
        kept = np.searchsorted(model.cases.classes, cases.classes)
        intercepts = None if model.intercepts is None else model.intercepts[kept]
        if self.bias and not model.weights.size:
            intercepts = _log_shares(cases)
        model = replace(model, cases=cases, weights=model.weights[kept], intercepts=intercepts)
        return model.fitted() if model.weights.size else model


def _log_shares(cases: Cases) -> np.ndarray:
    return np.log(np.bincount(cases.y, cases.weights) / cases.weights.sum())


@dataclass
class Contest:
    """The held-out losses of several models, fold after fold."""

    study: Study
    rows: list[np.ndarray] = field(default_factory=list)
    weights: list[np.ndarray] = field(default_factory=list)
    counts: list[np.ndarray] = field(default_factory=list)  # the rows' own weights in the fold
    losses: list[np.ndarray] = field(default_factory=list)  # models x sharpness x rows

    def add(self, models: list[Model], fold: Fold) -> None:
        rows, cases = np.flatnonzero(fold.held), models[0].cases
        chances, own = self.study.chances[cases.classes], (np.arange(len(rows)), cases.y[rows])
        unsampled = [model.log_p[rows] - np.log(chances) for model in models]
        self.losses.append(
            -np.array([[log_softmax(each * by)[own] for by in SHARPNESS] for each in unsampled])
        )
        self.weights.append(fold.held[rows] / chances[own[1]])
        self.counts.append((fold.held * self.study.sample.each / self.study.weights)[rows])
        self.rows.append(rows)

    def _best(self, model: int) -> np.ndarray:
        losses = np.hstack([fold[model] for fold in self.losses])
        return losses[(losses @ np.hstack(self.weights)).argmin()]

    def loss(self, model: int) -> float:
        return float(np.average(self._best(model), weights=np.hstack(self.weights)))

    def lead(self, model: int, over: int) -> float:
        """By how many standard errors its loss is lower."""
        gains, weights = self._best(over) - self._best(model), np.hstack(self.weights)
        gain, rows = np.average(gains, weights=weights), np.hstack(self.rows)
        parts, sample = weights * (gains - gain), self.study.sample
        if (units := sample.units) is not None:
            parts = np.bincount(units[rows], parts)
        elif sample.source.counts:
            parts /= np.sqrt(np.hstack(self.counts))
        return float(gain / (math.sqrt(parts @ parts) / weights.sum() + 1e-9))

    def is_over(self, model: int) -> bool:
        """Whether more folds are needless, to compare a model with the first."""
        held = sum(map(len, self.rows))
        return held >= ENOUGH_HELD or (held >= FEWEST_HELD and abs(self.lead(model, 0)) >= DECIDED)

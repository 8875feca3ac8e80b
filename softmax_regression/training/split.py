"""Which rows train the model, and which judge it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from sklearn.model_selection import train_test_split

from ..datasets.source import Sample, Source
from ..settings import Settings
from ..solver import Fold, stratified_folds


@dataclass(frozen=True)
class Split:
    train: Sample
    test: Sample | None


def split_rows(source: Source, settings: Settings) -> Split:
    share = 0 if settings.test else settings.test_size
    is_test = _random_share(source.labels, share, settings.stratify, settings.seed)
    test = source.sample(np.flatnonzero(is_test)) if is_test.any() else None
    return Split(source.sample(np.flatnonzero(~is_test)), test)


def folds_of(sample: Sample, seed: int) -> Iterator[Fold]:
    """Folds for choosing C and terms, as weights of the sample's rows."""
    return stratified_folds(sample.y, sample.weights, seed)


def _random_share(y: np.ndarray, share: float, stratify: bool, seed: int) -> np.ndarray:
    is_test = np.zeros(len(y), dtype=bool)
    rows = np.flatnonzero(np.bincount(y)[y] > 1)  # a class's only row is for training
    n_test = min(int(np.ceil(share * len(rows))), len(rows) - 1)
    if n_test > 0:
        # Stratifying needs room for every class on both sides.
        has_room = min(n_test, len(rows) - n_test) > y.max()
        strata = y[rows] if stratify and has_room else None
        is_test[train_test_split(rows, test_size=n_test, random_state=seed, stratify=strata)[1]] = (
            True
        )
    for unseen in np.setdiff1d(y, y[~is_test]):  # every class must be trained on
        is_test[np.argmax(y == unseen)] = False
    return is_test

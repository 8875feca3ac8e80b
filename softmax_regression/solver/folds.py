"""Validation folds. A fold is a pair of row weights, so all folds share one copy of the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FOLDS = 5


class Fold(NamedTuple):
    """A weight for every row. A row that stands for several may have weight on both sides."""

    train: np.ndarray
    held: np.ndarray


def stratified_folds(
    labels: np.ndarray, weights: np.ndarray | None, seed: int | None, count: int = FOLDS
) -> Iterator[Fold]:
    """Shuffle the rows, and deal each class's round the folds."""
    weights = np.ones(len(labels)) if weights is None else weights
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[weights[order] > 0]
    order = order[np.argsort(labels[order], kind="stable")]
    dealt = np.zeros(len(labels), int)
    dealt[order] = np.arange(len(order)) % count
    for number in range(min(count, len(order))):
        yield Fold(weights * (dealt != number), weights * (dealt == number))

"""Wine, three Gaussians or your own file -> a split -> standardised tensors."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from torch import Tensor

from softmax_regression.config import Settings
from softmax_regression.dataset import Dataset, Source
from softmax_regression.matrices import read_matrix
from softmax_regression.tables.source import read_table, read_test_table
from softmax_regression.tensors import Tensors


def wine() -> Source:
    """178 Italian wines of three cultivars, with 13 chemical measurements each."""
    bunch = load_wine()
    classes = bunch.target_names.tolist()
    return Source.from_arrays(bunch.data, bunch.target, bunch.feature_names, classes)


def gaussians(seed: int) -> Source:
    """Three round clouds of 500 points each."""
    centres = np.array([[2, 0], [10, 5], [3, 7]])
    y = np.repeat([0, 1, 2], 500)
    X = centres[y] + np.random.default_rng(seed).standard_normal((len(y), 2))
    return Source.from_arrays(X, y, ["x1", "x2"], ["A", "B", "C"])


def split(y: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training rows, and of the test rows."""
    is_test = np.zeros(len(y), dtype=bool)
    rows = np.flatnonzero(np.bincount(y)[y] > 1)  # a class's only row is for training
    n_test = min(int(np.ceil(settings.test_size * len(rows))), len(rows) - 1)
    if n_test > 0 and not settings.test:
        # Stratifying needs room for every class on both sides.
        has_room = min(n_test, len(rows) - n_test) > y.max()
        stratify = y[rows] if settings.stratify and has_room else None
        _, test = train_test_split(
            rows, test_size=n_test, random_state=settings.seed, stratify=stratify
        )
        is_test[test] = True
    for unseen in np.setdiff1d(y, y[~is_test]):  # every class must be trained on
        is_test[np.argmax(y == unseen)] = False
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def load_data(settings: Settings) -> Dataset:
    if settings.data == "wine":
        source = wine()
    elif settings.data == "gaussians":
        source = gaussians(settings.seed)
    elif settings.kind == "matrix":
        source = read_matrix(settings)
    else:
        source = read_table(settings)

    train_rows, test_rows = split(source.labels, settings)
    # Each feature becomes (x - mean) / deviation. Both come from the training rows alone:
    # nothing about the test rows may leak into the model.
    features = source.fit_features(train_rows, settings)
    train = source.part(train_rows, features, exact=settings.inference or not settings.standardize)
    if settings.test:
        other = read_test_table(settings, source, features)
        return Dataset(source, features, train, other.part(np.arange(len(other.rows)), features))
    test = source.part(test_rows, features) if len(test_rows) else None
    return Dataset(source, features, train, test)


def batches(rows: Tensors, batch_size: int | None) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """One epoch of (features, labels, row weights): all rows at once, or in shuffled batches."""
    if batch_size is None or batch_size >= len(rows):
        yield rows[:]
    else:
        for chosen in torch.randperm(len(rows)).split(batch_size):
            yield rows[chosen]

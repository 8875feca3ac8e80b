"""From data to batches in four steps: load, split, standardise and batch."""

from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import torch
from torch import Tensor

from softmax_regression.datasets.read import read_source
from softmax_regression.datasets.source import Source
from softmax_regression.settings import Settings
from softmax_regression.training.dataset import Dataset, encode_split
from softmax_regression.training.split import split_rows
from softmax_regression.training.tensors import Tensors
from softmax_regression.training.terms import fit_features


def wine() -> Source:
    """178 Italian wines of three cultivars, with 13 chemical measurements each."""
    header, *lines = files("softmax_regression.datasets").joinpath("wine.csv").read_text().split()
    table = np.loadtxt(lines, delimiter=",")
    X, y = table[:, :-1], table[:, -1].astype(int)
    return Source.from_arrays(X, y, header.split(",")[:-1], ["class_0", "class_1", "class_2"])


def gaussians(seed: int) -> Source:
    """Three round clouds of 500 points each."""
    centres = np.array([[2, 0], [10, 5], [3, 7]])
    y = np.repeat([0, 1, 2], 500)
    X = centres[y] + np.random.default_rng(seed).standard_normal((len(y), 2))
    return Source.from_arrays(X, y, ["x1", "x2"], ["A", "B", "C"])


def load_data(settings: Settings) -> Dataset:
    # 1. Load the rows and their labels.
    if settings.data == "wine":
        source = wine()
    elif settings.data == "gaussians":
        source = gaussians(settings.seed)
    else:
        source = read_source(settings)  # your own table or matrix

    # 2. Split. The test rows are set aside, to show how the model does on rows it never saw.
    split = split_rows(source, settings)

    # 3. Standardise. Each number becomes (x - mean) / deviation, and each category 0/1 features.
    # All of that is learnt from the training rows: nothing about the test rows may leak in.
    features = fit_features(split.train, settings)
    return encode_split(split, features, settings)


def batches(rows: Tensors, batch_size: int | None) -> Iterator[tuple[Tensor, Tensor]]:
    # 4. Batch. One epoch of (features, labels): all rows at once, or shuffled into batches.
    if batch_size is None or batch_size >= len(rows):
        yield rows[:]
    else:
        for chosen in torch.randperm(len(rows)).split(batch_size):
            yield rows[chosen]

"""Rows as the model sees them."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..base.arrays import spans
from ..base.npy import is_sparse
from ..features.layout import Features
from .source import Sample

FLOAT32_FROM = 2**22  # cells; a smaller matrix stays in float64
BLOCK_CELLS = 2**22  # encoded at a time, so that the columns' rows are never all copied


@dataclass(frozen=True, eq=False)
class MappedRows:
    """The rows `index` of a matrix, encoded when they are asked for."""

    matrix: np.ndarray
    index: np.ndarray
    features: Features

    def __getitem__(self, where: slice | np.ndarray) -> np.ndarray:
        return self.features.encode_matrix(self.matrix[self.index[where]])


@dataclass(frozen=True, eq=False)
class Part(Sample):
    X: Any  # rows x features: an array, a CSR matrix or MappedRows

    def dense(self, where: slice | np.ndarray) -> np.ndarray:
        return as_dense(self.X[where])


def as_dense(block: Any) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def encode(sample: Sample, features: Features, exact: bool = True) -> Part:
    """Unless they must be `exact`, many rows are stored in float32."""
    count, width = len(sample), features.row_entries
    dtype = np.float32 if not exact and count * width > FLOAT32_FROM else np.float64
    X: Any
    if is_sparse(sample.source.matrix):
        X = features.encode_matrix(cast(Any, sample.source.matrix)[sample.positions])
    elif sample.source.matrix is not None:
        X = MappedRows(sample.source.matrix, sample.positions, features)
    elif width < len(features.names):
        X = features.encode(sample.columns(features.inputs), dtype)
    else:
        X = np.empty((count, width), dtype)
        for span in spans(count, width, max(BLOCK_CELLS, 2048 * width)):
            X[span] = features.encode(sample.subset(span).columns(features.inputs), dtype)
    return Part(sample.source, sample.positions, sample.weights, X)

"""The information matrix of an unpenalised fit, in float64, and what can be estimated from it.

Parameters are (classes - 1) x width: each class against the reference, on centred and scaled
features, with the intercept last if there is one. Matrices over them are flattened in that order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.arrays import log_softmax, spans, standardised
from ..datasets.encoded import Part
from ..features.layout import Features

SINGULAR = 1e-11  # an eigenvalue of a matrix scaled to a unit diagonal
BLOCK_ENTRIES = 2**20


@dataclass(frozen=True)
class Design:
    part: Part
    features: Features
    intercept: bool
    reference: int

    @cached_property
    def others(self) -> np.ndarray:
        return np.delete(np.arange(len(self.part.source.classes)), self.reference)

    @cached_property
    def weights(self) -> np.ndarray:
        """Sampling weights get a mean of 1, so that their scale has no say."""
        return self.part.each / (1 if self.part.source.counts else self.part.each.mean())

    @cached_property
    def dependent(self) -> np.ndarray:
        """A basis of the combinations of features that are constant, by column."""
        gram = np.zeros((self.width, self.width))
        for span in spans(len(self.part), self.width):
            z = self.rows(self.part.dense(span))
            gram += z.T @ z
        return invert(gram).null

    @cached_property
    def _centre_and_spread(self) -> tuple[np.ndarray, np.ndarray]:
        units = self.features.units
        return units.typical * self.intercept, np.where(units.spread > 0, units.spread, 1.0)

    @property
    def width(self) -> int:
        return len(self.features.names) + self.intercept

    @cached_property
    def to_model(self) -> np.ndarray:
        """width x (features + 1): parameters @ this are the model's weights, intercept last."""
        centre, spread = self._centre_and_spread
        matrix = np.eye(self.width, len(spread) + 1)
        matrix[: len(spread)] = np.column_stack([np.diag(1 / spread), -centre / spread])
        return matrix

    def parameters(self, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        centre, spread = self._centre_and_spread
        theta = weight * spread
        if bias is not None:
            theta = np.column_stack([theta, bias + weight @ centre])
        return theta[self.others] - theta[self.reference]

    def for_all_classes(self, theta: np.ndarray) -> np.ndarray:
        return np.insert(theta, self.reference, 0.0, axis=0)

    def columns(self, X: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`rows` for some of the features alone."""
        return standardised(X, *(values[features] for values in self._centre_and_spread))

    def rows(self, X: np.ndarray) -> np.ndarray:
        z = standardised(X, *self._centre_and_spread)
        return np.column_stack([z, np.ones(len(z))]) if self.intercept else z

    def blocks(self, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some rows, their features and their log-probabilities."""
        every = self.for_all_classes(theta)
        for span in spans(len(self.part), every.size, max(BLOCK_ENTRIES, 1024 * every.size)):
            z = self.rows(self.part.dense(span))
            yield span, z, log_softmax((every @ z.T).T)


def outer_rows(by_class: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each row's outer product, flattened."""
    return (np.ascontiguousarray(by_class)[:, :, None] * z[:, None, :]).reshape(len(z), -1)


def information(design: Design, theta: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """The Hessian of minus the log-likelihood. Probabilities up to `floor` count as zero."""
    n_classes, width = len(design.others) + 1, design.width
    pairs = np.zeros((n_classes * width, n_classes * width))
    for span, z, log_p in design.blocks(theta):
        p = np.exp(log_p)
        rows = outer_rows(p * (p > floor) * np.sqrt(design.weights[span, None]), z)
        pairs -= rows.T @ rows
    # Each row of blocks sums to zero, which gives the diagonal without cancelling in p - p^2.
    blocks, every = pairs.reshape(n_classes, width, n_classes, width), np.arange(n_classes)
    blocks[every, :, every] = 0
    blocks[every, :, every] = -blocks.sum(2)
    return blocks[design.others][:, :, design.others].reshape(theta.size, theta.size)


@dataclass(frozen=True)
class Inverse:
    matrix: np.ndarray  # a generalised inverse, if there is a null space
    null: np.ndarray  # an orthonormal basis of it, by column


def invert(matrix: np.ndarray) -> Inverse:
    diagonal = matrix.diagonal()
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    scaled = matrix * scale * scale[:, None]
    try:
        root = np.linalg.inv(np.linalg.cholesky(scaled))
        if np.square(root).sum() < 1 / SINGULAR:
            return Inverse(root.T @ root * scale * scale[:, None], scaled[:, :0])
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(scaled)
    vectors, kept = vectors * scale[:, None], values >= SINGULAR
    inverse = vectors[:, kept] / values[kept] @ vectors[:, kept].T
    return Inverse(inverse, np.linalg.qr(vectors[:, ~kept]).Q)

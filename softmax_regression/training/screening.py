"""What a new block of features would gain, judged from a model's residuals without a refit.

With g the gradient and h the curvature along uncorrelated features, a prior variance s gives the
log evidence sum(g^2 s / (1 + h s) - log(1 + h s)) / 2. The best of a few variances is taken.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .evidence import VARIANCES, Cases

STRENGTHS = (1, 4, 16, 64, 256)  # the variances tried, times the block's whole curvature
SCREENED_ROWS = 6_000  # for each class; more are sampled


class Gains(NamedTuple):
    evidence: np.ndarray
    variance: np.ndarray


def _by_class(cases: Cases, log_p: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each class: each row's residual and curvature, and a sample of rows with theirs."""
    factor = np.sqrt(len(cases.classes) / len(cases.distinct) / cases.ridge)
    for k, curvature in enumerate(cases.curvatures(log_p)):
        residuals = factor * cases.weights * ((cases.y == k) - np.exp(log_p[:, k]))
        chances = (curvature * SCREENED_ROWS / curvature.sum()).clip(max=1)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        yield (
            residuals.astype(np.float32),
            rows,
            (curvature[rows] / chances[rows]).astype(np.float32),
        )


def _uncorrelated(
    x: np.ndarray, rows: np.ndarray, curvature: np.ndarray, line: np.ndarray | None = None
) -> np.ndarray:
    """Centred, clear of `line`, and rotated, which leaves the prior as it is."""
    x = x - (x[:, rows] @ curvature / curvature.sum())[:, None]
    if line is not None:
        line = line - line[rows] @ curvature / curvature.sum()
        weighted = line[rows] * curvature
        x -= np.outer(x[:, rows] @ weighted / (line[rows] @ weighted + 1e-30), line)
    if len(x) == 1:
        return x
    return np.linalg.eigh((x[:, rows] * curvature) @ x[:, rows].T).eigenvectors.T @ x


def _best(
    gradients: list[np.ndarray],
    curvatures: list[np.ndarray],
    freedom: float,
    total: Callable[[np.ndarray], np.ndarray],
    spread: Callable[[np.ndarray], np.ndarray],
) -> Gains:
    """`total` sums each block's features, and `spread` gives each feature its block's value."""
    unit = len(curvatures) / (total(np.sum(curvatures, 0)) + 1e-9)
    variances = np.clip(np.multiply.outer(STRENGTHS, unit), *VARIANCES)
    evidence = np.zeros_like(variances)
    for at, variance in enumerate(variances):
        s = spread(variance)
        gains = (
            g * g * s / (1 + h * s) - freedom * np.log1p(h * s)
            for g, h in zip(gradients, curvatures, strict=True)
        )
        evidence[at] = total(sum(gains, np.zeros_like(s))) / 2
    return Gains(evidence.max(0), np.take_along_axis(variances, evidence.argmax(0)[None], 0)[0])


def single_gains(
    cases: Cases, log_p: np.ndarray, x: np.ndarray, line: np.ndarray | None = None
) -> tuple[float, float]:
    """For features x rows, beside a `line` that the model has already."""
    gradients, curvatures = [], []
    for residuals, rows, curvature in _by_class(cases, log_p):
        own = _uncorrelated(x, rows, curvature, line)
        gradients.append(own @ residuals)
        curvatures.append(np.square(own[:, rows]) @ curvature)
    found = _best(gradients, curvatures, cases.freedom, lambda v: v.sum(keepdims=True), lambda v: v)
    return float(found.evidence[0]), float(found.variance[0])


def pair_gains(cases: Cases, log_p: np.ndarray, bases: list[np.ndarray]) -> Gains:
    """Bases x bases, for the products of each two. A basis is functions x rows."""
    widths = np.array([len(basis) for basis in bases])
    starts, gradients, curvatures = widths.cumsum() - widths, [], []
    for residuals, rows, curvature in _by_class(cases, log_p):
        x = np.concatenate([_uncorrelated(basis, rows, curvature) for basis in bases])
        gradients.append((x * residuals) @ x.T)
        x = x[:, rows]
        means, squares = (x * curvature) @ x.T, np.square(x)
        curvatures.append(((squares * curvature) @ squares.T - means**2 / curvature.sum()).clip(0))
    return _best(
        gradients,
        curvatures,
        cases.freedom,
        lambda values: np.add.reduceat(np.add.reduceat(values, starts, 0), starts, 1),
        lambda values: values.repeat(widths, 0).repeat(widths, 1),
    )

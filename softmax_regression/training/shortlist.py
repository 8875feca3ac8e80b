"""Which columns of a wide table are worth trying in curves and pairs."""

import math
from typing import cast

import numpy as np

from ..datasets.source import Sample
from ..features.number import Number
from ..features.term import Term
from ..tables.columns import Coded
from .evidence import Cases

ROWS = 4_000
MOST_CROSSED = 5_000  # columns, whose square is held in memory


def z_scores(line: Number, sample: Sample) -> np.ndarray:
    values = cast(np.ndarray, sample.values(line.name))
    return np.nan_to_num((values - line.mean) / (line.deviation or 1))


def strengths(sample: Sample, cases: Cases, terms: list[Term], products: int) -> np.ndarray:
    """How much each column, its square, or its product with another differs by class.

    Only the strongest columns are crossed, as many as so many multiplications allow.
    """
    rows = np.flatnonzero(cases.weights)
    rows = rows[:: math.ceil(len(rows) / ROWS)]
    some, weights = sample.subset(rows), cases.weights[rows] / cases.weights[rows].sum()
    is_own = cases.y[rows] == cases.heard[:, None]
    shares = (is_own @ weights)[:, None]
    contrasts = ((is_own - shares) * weights / np.sqrt(shares + 1e-12)).astype(np.float32)

    def functions(term: Term) -> np.ndarray:
        if isinstance(term, Number):
            z = z_scores(term, some).clip(-3, 3)
            x = np.array([z, z * z])
        else:
            codes = cast(Coded, some.values(term.name)).codes
            x = (codes == np.argsort(-np.bincount(codes))[:2, None]).astype(float)
        x -= (x @ weights)[:, None]
        return x / np.sqrt(np.square(x) @ weights + 1e-30)[:, None]

    found = np.array([np.square(contrasts @ functions(term).T).sum() for term in terms])
    crossed = np.argsort(-found)[: min(MOST_CROSSED, math.isqrt(products // contrasts.size))]
    if len(crossed) > 1:
        # Clipped, or two rare values in one row would pass for a pattern.
        x = np.array([functions(terms[at])[0].clip(-3, 3) for at in crossed], np.float32)
        together = np.zeros((len(x), len(x)), np.float32)
        for contrast in contrasts:
            together += np.square((x * contrast) @ x.T)
        np.fill_diagonal(together, 0)
        best = together.max(1)
        found[crossed] += (best - np.median(best)).clip(0)  # the median is what chance gives
    return found

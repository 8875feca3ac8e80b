"""The table in terms.csv: how much each term matters, and a test of it across all classes."""

import math

import numpy as np
import polars as pl

from ..datasets.encoded import Part
from ..features.layout import Features
from ..saved.model import SavedModel
from .coefficients import Baseline
from .covariance import Covariance
from .refits import Refits

SAMPLED_CELLS = 2**22  # importances are from so many numbers, or from all
REFITTING_WORK = 2e9  # terms x rows x weights; beyond it, Wald tests stand in for refits
HELD_CELLS = 2**26  # the refits hold the rows densely


def importances(weight: np.ndarray, features: Features, train: Part) -> np.ndarray:
    """The standard deviation over rows of each term's part in the log-odds of two classes.

    It is the root mean square over all pairs of classes, weighted by their shares.
    """
    shares = train.class_totals() / train.each.sum()
    rows = train.some(max(1000, SAMPLED_CELLS / (features.row_entries + len(shares))))
    X, weights = train.X[rows], train.each[rows] / train.each[rows].sum()
    is_dense = isinstance(X, np.ndarray)
    X = X - weights @ X if is_dense else X.tocsc()
    slopes = (weight - shares @ weight) * np.sqrt(2 * shares / (1 - shares @ shares))[:, None]
    alone = (weights @ (X * X) - (weights @ X) ** 2) * np.square(slopes).sum(0)
    variances = alone[features.widths.cumsum() - 1]
    for at in np.flatnonzero(features.widths > 1):
        where = features.placed[at][1]
        parts = X[:, where] @ slopes[:, where].T
        variances[at] = weights @ np.square(parts - weights @ parts).sum(1)
    return np.sqrt(variances.clip(0))


def suits_likelihood_ratios(known: Covariance) -> bool:
    design = known.design
    is_likelihood = design.part.weights is None or design.part.source.counts
    work = len(design.features.terms) * len(design.part) * known.theta.size
    is_small = work <= REFITTING_WORK and len(design.part) * design.width <= HELD_CELLS
    return known.kind == "model" and is_likelihood and is_small


def term_table(
    model: SavedModel,
    importances: np.ndarray,
    baselines: list[Baseline],
    known: Covariance | None,
    by_likelihood: bool,
) -> pl.DataFrame:
    """The most important first."""
    features, n_others = model.features, len(model.weight) - 1
    redundant = {own.where.start: own.feature for own in baselines if own.feature is not None}
    free = features.widths - [where.start in redundant for _, where in features.placed]
    table = pl.DataFrame(
        {
            "term": [term.name for term in features.terms],
            "kind": [term.kind for term in features.terms],
            "df": free * n_others,
            "importance": importances,
        }
    )
    if known:
        contrasts = [
            _contrasts(known, where, redundant.get(where.start)) for _, where in features.placed
        ]
        refits = Refits(known)
        tests = [
            (math.nan, math.nan)
            if not len(own)
            else refits.test(own)
            if by_likelihood
            else known.wald(np.kron(np.eye(n_others), own))
            for own in contrasts
        ]
        statistics, p_values = np.transpose(tests)
        table = table.with_columns(
            df=pl.Series([n_others * len(own) for own in contrasts]),
            statistic=pl.Series(statistics, nan_to_null=True),
            p_value=pl.Series(p_values, nan_to_null=True),
        )
    return table.sort("importance", descending=True, maintain_order=True)


def _contrasts(known: Covariance, where: slice, baseline: int | None) -> np.ndarray:
    """Combinations of one class's parameters that are zero if the term has no effect.

    What other terms could do as well is not among them.
    """
    contrasts = np.eye(where.stop - where.start, known.design.width, where.start)
    if baseline is not None:
        contrasts[:, baseline] -= 1
        contrasts = np.delete(contrasts, baseline - where.start, axis=0)
    if not known.design.dependent.size:
        return contrasts
    directions, sizes, _ = np.linalg.svd(contrasts @ known.design.dependent)
    return directions[:, np.count_nonzero(sizes > 1e-6) :].T @ contrasts

"""How well each class's probability ranks its rows above the others, and how true it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .scores import Scores, log_probabilities


@dataclass(frozen=True)
class Ranking:
    # By class, with NaN for one that has no rows here, or all of them.
    roc_auc: np.ndarray
    average_precision: np.ndarray
    mean_probability: np.ndarray
    brier: float

    def add_to(self, scores: dict[str, Any]) -> None:
        """Complete one part's scores in metrics.json."""
        known = self.roc_auc[~np.isnan(self.roc_auc)]
        scores |= {"roc_auc": float(known.mean()) if len(known) else None, "brier": self.brier}
        for k, own in enumerate(scores["per_class"].values()):
            for name in ("roc_auc", "average_precision"):
                own[name] = None if np.isnan(value := getattr(self, name)[k]) else float(value)


def ranking(scores: Scores) -> Ranking:
    """One more pass. Each row is placed among a class's own, so no rows x classes table is held."""
    y, weights, size = scores.true, scores.sample.each, len(scores.tally.classes)
    order = np.argsort(y, kind="stable")
    members = np.split(order, np.bincount(y, minlength=size).cumsum()[:-1])
    steps = [np.unique(-scores.losses[rows], return_inverse=True) for rows in members]
    # The weight of other classes' rows: below the first step, at it, above it, at the second...
    others = [np.zeros(2 * len(values) + 1) for values, _ in steps]
    total_probability, squares = np.zeros(size), 0.0
    for span, log_p in log_probabilities(scores.logits, scores.blocks):
        own, p = weights[span], np.exp(log_p)
        total_probability += own @ p
        squares += own @ (np.square(p).sum(1) - 2 * np.exp(-scores.losses[span]) + 1)
        for k, column in enumerate(np.ascontiguousarray(log_p.T)):
            if len(values := steps[k][0]):
                at = values.searchsorted(column)
                slots = 2 * at + (values.take(at, mode="clip") == column)
                others[k] += np.bincount(slots, own * (y[span] != k), len(others[k]))
    auc, precision = np.full((2, size), np.nan)
    for k, rows in enumerate(members):
        if len(rows) and (rest := others[k].sum()):
            right, tied = np.bincount(steps[k][1], weights[rows]), others[k][1::2]
            below, found = others[k].cumsum()[:-1:2], right[::-1].cumsum()[::-1]
            auc[k] = right @ (below + tied / 2) / (right.sum() * rest)
            precision[k] = right @ (found / (found + rest - below)) / right.sum()
    brier = squares / weights.sum() / (2 if size == 2 else 1)
    return Ranking(auc, precision, total_probability / weights.sum(), float(brier))

"""Prediction sets by split conformal prediction, calibrated for each class on its own."""

from typing import Any

import numpy as np

KEPT_ROWS = 100_000  # over all classes; a random sample calibrates as validly as all rows
KEPT_PER_CLASS = (200, 5_000)


def calibration(
    true: np.ndarray,
    p_true: np.ndarray,
    weights: np.ndarray | None,
    n_classes: int,
    counts: bool = False,
    units: np.ndarray | None = None,
) -> list[dict[str, Any]]:
    """For each class, the probabilities that its held-out rows gave it, largest first."""
    most = int(np.clip(KEPT_ROWS // n_classes, *KEPT_PER_CLASS))
    rng = np.random.default_rng(0)
    order = rng.permutation(len(true))
    order = order[np.argsort(true[order], kind="stable")]
    by_class = []
    for rows in np.split(order, np.bincount(true, minlength=n_classes).cumsum()[:-1]):
        if counts and weights is not None and len(rows):  # cases are drawn, not rows
            ends = weights[rows].astype(np.int64).cumsum()
            cases = int(ends[-1])
            rows = rows[
                ends.searchsorted(rng.choice(cases, min(most, cases), replace=False), "right")
            ]
        rows = rows[:most][np.argsort(-p_true[rows[:most]])]
        own = None if weights is None or counts else weights[rows]
        extra: dict[str, Any] = {} if own is None else {"weights": own.tolist()}
        if units is not None and len(rows):
            sizes = np.bincount(np.unique(units[rows], return_inverse=True)[1], own)
            extra["unit"] = float(sizes @ sizes / sizes.sum())  # the weight of a typical row's unit
        by_class.append({"probabilities": p_true[rows].tolist(), **extra})
    return by_class


def thresholds(by_class: list[dict[str, Any]], coverage: float) -> np.ndarray:
    """A class is in a row's set if its probability reaches this. Zero: it is always in."""
    least = np.zeros(len(by_class))
    for k, held_out in enumerate(by_class):
        p = held_out["probabilities"]
        weights = np.array(held_out.get("weights", np.ones(len(p))))
        # The new row counts too, at the largest weight: unweighted, the rank is (n + 1) * coverage.
        new = max(weights.max(initial=0), held_out.get("unit", 0))
        needed = coverage * (weights.sum() + new) * (1 - 1e-12)
        rank = np.searchsorted(weights.cumsum(), needed)
        if rank < len(p):
            least[k] = p[rank] * (1 - 1e-9)  # a tie must not be lost to rounding
    return least


def prediction_sets(probabilities: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Rows x classes, true for the classes in the set. An empty set gets the likeliest class."""
    inside = probabilities >= least
    empty = np.flatnonzero(~inside.any(1))
    inside[empty, probabilities[empty].argmax(1)] = True
    return inside

"""Scoring the folds' fits with a scikit-learn scorer."""

import copy
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .classifier import SoftmaxClassifier

Scorer = Callable[..., float]


def told_of(classes: np.ndarray, scorer: Any) -> Scorer:
    """A fold may lack a class, so a metric that can be told of all classes is."""
    metric, options = getattr(scorer, "_score_func", None), getattr(scorer, "_kwargs", {})
    accepted = inspect.signature(metric).parameters if metric else ()
    if "labels" not in accepted or "labels" in options:
        return scorer
    scorer = copy.copy(scorer)
    scorer._kwargs = options | {"labels": classes}
    if len(classes) == 2 and "pos_label" in accepted:
        scorer._kwargs.setdefault("pos_label", classes[1])
    return scorer


def held_out_scores(
    scorer: Scorer,
    fits: Iterable[tuple[np.ndarray, np.ndarray]],
    classes: np.ndarray,
    data: tuple[Any, np.ndarray],
    held: np.ndarray,
    keywords: dict[str, Any],
) -> list[float]:
    """The score of each (coef, intercept) on the rows `held` of `data`, which is X and labels."""
    (X, labels), model, scores = data, SoftmaxClassifier(), []
    own = {
        name: _safe_indexing(value, held) if np.shape(value)[:1] == labels.shape else value
        for name, value in keywords.items()
    }
    X, y, model.classes_ = X[held], classes[labels[held]], classes
    for model.coef_, model.intercept_ in fits:
        scores.append(scorer(model, X, y, **own))
    return scores

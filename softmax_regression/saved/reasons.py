"""Why a row got its class: each term's exact part in the lead over the runner-up."""

from typing import Any

import numpy as np
import polars as pl

from ..features.layout import Features
from .model import SavedModel

SHOWN = 3  # terms, and words of a text


def reasons(model: SavedModel, X: Any, log_p: np.ndarray) -> pl.Series:
    """Text such as "age (+1.20); region=north (+0.35); note: 'late', 'refund' (+0.30)".

    The figures are log-odds, and a number's is measured from its training mean. With the
    intercept's, all terms' parts add up to log(p of the predicted class / p of the runner-up).
    """
    features, every_row = model.features, np.arange(len(log_p))
    first = log_p.argmax(1)
    second = np.where(np.arange(log_p.shape[1]) == first[:, None], -np.inf, log_p).argmax(1)
    starts = features.widths.cumsum() - features.widths
    typical = model.weight * features.units.typical
    if isinstance(X, np.ndarray):
        parts = X * (model.weight[first] - model.weight[second])
        totals = np.add.reduceat(parts, starts, 1)
    else:
        parts = X.astype(float)
        rows = np.repeat(every_row, np.diff(X.indptr))
        parts.data *= model.weight[first[rows], X.indices] - model.weight[second[rows], X.indices]
        owners = np.repeat(np.arange(len(starts)), features.widths)[X.indices]
        totals = np.bincount(rows * len(starts) + owners, parts.data, len(first) * len(starts))
        totals = totals.reshape(len(first), -1).astype(float)
    by_term = np.add.reduceat(typical, starts, 1)
    totals -= by_term[first] - by_term[second]

    texts = []
    for _ in range(min(SHOWN, len(starts))):
        best = totals.argmax(1)
        size = pl.lit(pl.Series(totals[every_row, best]).clip(0, 1e15).round(2))
        name = pl.lit(_names(features, best, X, parts))
        texts.append(
            pl.when(size > 0).then(pl.format("{} (+{})", name, size.cast(pl.Decimal(scale=2))))
        )
        totals[every_row, best] = -np.inf
    text = pl.select(pl.concat_str(texts, separator="; ", ignore_nulls=True)).to_series()
    return text.replace("", "no feature: a typical row gets this class")


def _names(features: Features, chosen: np.ndarray, X: Any, parts: Any) -> pl.Series:
    """What to call each row's chosen term: by its level in that row, or with its telling words."""
    names = pl.Series([term.name for term in features.terms]).gather(chosen)
    for at in np.unique(chosen):
        term, where = features.placed[at]
        rows, own = np.flatnonzero(chosen == at), term.reasons
        if term.quotes:
            words = parts[:, where.start : where.start + len(term.quotes)][rows]
            names.scatter(rows, term.name + _telling(words, term.quotes))
        elif set(own) != {term.name}:
            # A level or a gap names the term if the row has it, and else the first feature does.
            marks = np.array([name != term.name for name in own]) * (1 + np.arange(len(own)))
            held = (X[:, where][rows] != 0) @ marks
            names.scatter(rows, pl.Series([term.name, *own]).gather(held))
    return names


def _telling(parts: Any, words: list[str]) -> pl.Series:
    """For each row, such as ": 'late', 'refund'"."""
    rows, which = (parts > 0).nonzero()
    quoted = pl.DataFrame(
        {"row": rows, "part": parts[rows, which] if len(rows) else np.empty(0)}
        | {"word": "'" + pl.Series(words).gather(which) + "'"}
    )
    strongest = pl.col("word").sort_by("part", "word", descending=True).head(SHOWN)
    found = quoted.group_by("row").agg(": " + strongest.str.join(", ")).sort("row")
    return pl.repeat("", parts.shape[0], eager=True).scatter(found["row"], found.to_series(1))

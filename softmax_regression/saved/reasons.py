"""Why a row got its class: each column's exact part in the lead over the runner-up."""

from typing import Any

import numpy as np
import polars as pl

from .model import SavedModel

SHOWN = 3


def reasons(model: SavedModel, X: Any, log_p: np.ndarray) -> pl.Series:
    """Text such as 'age (+1.20); region=north (+0.35)', in log-odds.

    A number's part is measured from its training mean. With the intercept's, the parts add up
    to log(p of the predicted class / p of the runner-up).
    """
    features, rows = model.features, np.arange(len(log_p))[:, None]
    first = log_p.argmax(1)[:, None]
    second = np.where(np.arange(log_p.shape[1]) == first, -np.inf, log_p).argmax(1)[:, None]
    if isinstance(X, np.ndarray):
        values, which = X, np.broadcast_to(np.arange(X.shape[1]), X.shape)
    else:  # every row stores the same number of entries
        values, which = X.data.reshape(len(rows), -1), X.indices.reshape(len(rows), -1)
    typical = features.units.typical
    parts = (values - typical[which]) * (model.weight[first, which] - model.weight[second, which])
    names, texts = pl.Series(features.names), []
    for _ in range(min(SHOWN, parts.shape[1])):
        best = parts.argmax(1)[:, None]
        size = pl.lit(pl.Series(parts[rows, best].ravel()).clip(0, 1e15).round(2))
        name = pl.lit(names.gather(which[rows, best].ravel()))
        texts.append(
            pl.when(size > 0).then(pl.format("{} (+{})", name, size.cast(pl.Decimal(scale=2))))
        )
        parts[rows, best] = -np.inf
    text = pl.select(pl.concat_str(texts, separator="; ", ignore_nulls=True)).to_series()
    return text.replace("", "no feature: a typical row gets this class")

"""The table in coefficients.csv."""

import numpy as np
import polars as pl
from scipy.special import ndtr

from ..base.tally import Z_95
from ..saved.model import SavedModel


def coefficient_table(model: SavedModel, reference: int, errors: np.ndarray | None) -> pl.DataFrame:
    """A row for each class and feature, the intercept last, in the data's own units."""
    own = model.features.in_own_units(model.weight, model.bias)
    against = own - own[reference]
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        columns = {"coefficient": own, "vs_reference": against, "odds_ratio": np.exp(against)}
        if errors is not None:
            columns |= {
                "std_error": errors,
                "p_value": 2 * ndtr(-np.abs(against / errors)),
                "ci_low": np.exp(against - Z_95 * errors),
                "ci_high": np.exp(against + Z_95 * errors),
            }
    # Centring the features implies an intercept, even in a model without a bias.
    names = model.features.names + ["(intercept)"] * bool(
        model.bias is not None or own[:, -1].any()
    )
    classes, features = np.divmod(np.arange(len(own) * len(names)), len(names))
    table = {
        "class": pl.Series(model.classes).gather(classes),
        "feature": pl.Series(names).gather(features),
    }
    for name, values in columns.items():
        values = values[:, : len(names)].ravel() + 0.0  # no negative zeros
        table[name] = pl.Series(np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
    return pl.DataFrame(table)

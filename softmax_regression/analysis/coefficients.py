"""The table in coefficients.csv."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..datasets.source import Sample
from ..features.layout import Features
from ..features.term import Term
from ..saved.model import SavedModel
from ..tables.columns import Coded, Kind, Values
from .covariance import Covariance


@dataclass(frozen=True)
class Baseline:
    """The level that a category's others are compared with."""

    level: str
    where: slice  # the category's features
    feature: int | None  # the level's own, which a penalised fit has


def grid_names(term: Term, grid: Values) -> list[str]:
    """A name for each value of a term's grid; none for plain numbers."""
    if isinstance(grid, Coded):
        return [grid.levels[code] or "(missing)" for code in grid.codes]
    return term.ticks(grid) or []


def baselines(features: Features, train: Sample) -> list[Baseline]:
    found = []
    for term, where in features.placed:
        kinds = list(term.inputs.values())
        if kinds == [Kind.CATEGORY] or (kinds == [Kind.DATE] and len(term.features) > 1):
            ((name, grid),) = term.grid(train.subset(slice(1)).columns(term.inputs)).items()
            own = Features([term]).encode({name: grid[:1]}).nonzero()[1]
            feature = where.start + int(own[0]) if len(own) else None
            found.append(Baseline(grid_names(term, grid)[0], where, feature))
    return found


def against_baselines(own: np.ndarray, baselines: list[Baseline]) -> np.ndarray:
    """Weights, intercept last, for the same model with every baseline's weight at zero."""
    own = own.copy()
    for baseline in baselines:
        if baseline.feature is not None:
            moved = own[:, [baseline.feature]]
            own[:, baseline.where] -= moved
            own[:, -1:] += moved
    return own


def class_by_feature(
    classes: list[str], features: list[str], columns: dict[str, np.ndarray]
) -> pl.DataFrame:
    """A row for each class and feature, from classes x features arrays. Null is not finite."""
    k, j = np.divmod(np.arange(len(classes) * len(features)), max(1, len(features)))
    table = {
        "class": pl.Series(classes).gather(k),
        "feature": pl.Series(features, dtype=pl.String).gather(j),
    }
    for name, values in columns.items():
        values = values[:, : len(features)].ravel() + 0.0  # no negative zeros
        table[name] = pl.Series(np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
    return pl.DataFrame(table)


def coefficient_table(
    model: SavedModel, reference: int, baselines: list[Baseline], known: Covariance | None
) -> pl.DataFrame:
    """In the data's own units, with the intercept last."""
    features = model.features
    own = features.in_own_units(model.weight, model.bias)
    against = against_baselines(own - own[reference], baselines)
    with np.errstate(over="ignore", invalid="ignore"):
        columns = {"coefficient": own, "vs_reference": against, "odds_ratio": np.exp(against)}
        if known:
            to_units = features.in_own_units(
                known.design.to_model[:, :-1], known.design.to_model[:, -1]
            )
            errors = known.class_errors(against_baselines(to_units, baselines).T)
            columns |= {
                "std_error": errors,
                "p_value": known.p_values(against / errors),
                "ci_low": np.exp(against - known.margin * errors),
                "ci_high": np.exp(against + known.margin * errors),
            }
    # Centring the features implies an intercept, even in a model without a bias.
    names = features.names + ["(intercept)"] * bool(model.bias is not None or own[:, -1].any())
    levels: list[str | None] = [None] * len(names)
    for baseline in baselines:
        levels[baseline.where] = [baseline.level] * len(levels[baseline.where])
    compared = pl.Series(levels, dtype=pl.String).gather(np.tile(np.arange(len(names)), len(own)))
    return class_by_feature(model.class_names, names, columns).with_columns(compared_with=compared)

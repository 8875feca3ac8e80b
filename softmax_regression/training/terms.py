"""The one place that chooses a term for each column."""

import numpy as np

from ..base.errors import UserError
from ..base.wording import listed
from ..datasets.matrix import column_moments
from ..datasets.source import Sample, Source
from ..features.category import Category
from ..features.layout import Features
from ..features.number import Number
from ..features.term import Term
from ..settings import Settings
from ..tables.columns import Coded


def fit_features(train: Sample, settings: Settings) -> Features:
    """Learn means, deviations and category levels from these rows alone."""
    source = train.source
    if source.matrix is not None:
        moments = column_moments(source.matrix, train.positions, settings.device)
        named = zip(source.origin["names"], moments, strict=True)
        features = Features([Number.of(name, own, settings.standardize) for name, own in named])
    else:
        # Without a penalty, a feature for every level would repeat the intercept.
        drop_first = settings.inference and settings.bias
        features = Features(_linear_terms(train, settings.standardize, drop_first))
    if not features.terms:
        reasons = listed(f"'{name}': {why}" for name, why in left_out(source, features).items())
        raise UserError(
            f"no column is left to learn from ({reasons or 'there is only the label'})."
        )
    features.check_size(len(source.labels) * (source.matrix is None), len(source.classes))
    return features


def _linear_terms(train: Sample, standardize: bool, drop_first: bool) -> list[Term]:
    def term(name: str, values: np.ndarray | Coded) -> Term | None:
        if isinstance(values, Coded):
            return Category.fit(name, values, train.weights, drop_first)
        return Number.fit(name, values, train.weights, standardize)

    usable = [name for name, column in train.source.columns.items() if not column.left_out]
    return [found for name in usable if (found := term(name, train.values(name)))]


def left_out(source: Source, features: Features) -> dict[str, str]:
    """Each column that no term reads, with the reason."""
    return source.dropped | {
        name: column.left_out or "constant in the training rows"
        for name, column in source.columns.items()
        if name not in features.inputs
    }

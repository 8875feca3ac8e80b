"""Rows that can be predicted, but are unlike anything that the model was trained on."""

import numpy as np

from .features import Categories, Category, Column, Features, Number, Values, gaps

FAR_DEVIATIONS = 3  # beyond the ends of the training range

Caution = tuple[np.ndarray, str]  # the rows, and the reason


def _too_far(column: Column) -> str:
    assert isinstance(column, Number)
    return f"{column.name} is far outside the training range {column.low:.6g} to {column.high:.6g}"


def cautions(features: Features, columns: dict[str, Values], count: int) -> list[Caution]:
    empty, found = np.ones(count, bool), []
    for column in features.columns:
        values = columns[column.name]
        missing = gaps(values)
        empty &= missing
        if isinstance(column, Category):
            assert isinstance(values, Categories)
            unseen = values.positions_in(column.known) < 0
            found.append((unseen & ~missing, f"{column.name} has an unseen category"))
            never_missing = column.known.of("") < 0
        else:
            assert isinstance(values, np.ndarray)
            margin = FAR_DEVIATIONS * column.deviation
            found.append(
                ((values < column.low - margin) | (values > column.high + margin), _too_far(column))
            )
            never_missing = not column.flags_gaps
        if never_missing:
            found.append((missing, f"{column.name} is missing, as it never was in training"))
    found = [(empty, "the row is empty")] + [
        (rows & ~empty, why) for rows, why in found if rows.any()
    ]
    return [(np.flatnonzero(rows), why) for rows, why in found if rows.any()]


def matrix_cautions(features: Features, block: np.ndarray) -> list[Caution]:
    """The same for a matrix, all columns at once. A row is named for its first far column."""
    margin = FAR_DEVIATIONS * features.per_feature("deviation")
    far = (block < features.per_feature("low") - margin) | (
        block > features.per_feature("high") + margin
    )
    rows = np.flatnonzero(far.any(1))
    first = far[rows].argmax(1)
    return [
        (rows[first == at], "column " + _too_far(features.columns[at])) for at in np.unique(first)
    ]

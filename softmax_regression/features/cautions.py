"""Rows that can be predicted, but are unlike anything that the model was trained on."""

import numpy as np

from ..tables.columns import gaps
from .layout import Features
from .term import Columns

Doubt = tuple[np.ndarray, str]  # the positions of the rows, and the reason


def cautions(features: Features, columns: Columns) -> list[Doubt]:
    empty = np.logical_and.reduce([gaps(columns[name]) for name in features.inputs])
    by_reason = {why: rows for term in features.terms for rows, why in term.cautions(columns)}
    found = [(empty, "the row is empty")]
    found += [(rows & ~empty, why) for why, rows in by_reason.items() if rows.any()]
    return [(np.flatnonzero(rows), why) for rows, why in found if rows.any()]


def matrix_cautions(features: Features, block: np.ndarray) -> list[Doubt]:
    """The same for a matrix, all columns at once. A row is named for its first far column."""
    far = (block < features.units.lowest.copy()) | (block > features.units.highest.copy())
    rows = np.flatnonzero(far.any(1))
    first, found = far[rows].argmax(1), []
    for at in np.unique(first):
        term, own = features.terms[at], rows[first == at]
        _, why = next(term.cautions({term.name: block[own, at]}))
        found.append((own, f"column {why}"))
    return found

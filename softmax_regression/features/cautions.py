"""Rows that can be predicted, but are unlike anything that the model was trained on."""

from typing import Any

import numpy as np

from ..base.npy import is_sparse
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


def matrix_cautions(features: Features, block: Any) -> list[Doubt]:
    """The same for a matrix, all columns at once. A row is named for its first far column."""
    lowest, highest = features.units.lowest.copy(), features.units.highest.copy()
    if is_sparse(block):  # only the stored values
        cells = block.tocoo()
        far = (cells.data < lowest[cells.col]) | (cells.data > highest[cells.col])
        far &= features.units.spread[cells.col] > 0  # a word that training lacks has no weight
        rows, first = np.unique(cells.row[far], return_index=True)
        columns, values = cells.col[far][first], cells.data[far][first]
    else:
        far = (block < lowest) | (block > highest)
        rows = np.flatnonzero(far.any(1))
        values = block[rows, columns := far[rows].argmax(1)]
    found = []
    for at in np.unique(columns):
        term, own = features.terms[at], columns == at
        _, why = next(term.cautions({term.name: values[own]}))
        found.append((rows[own], f"column {why}"))
    return found

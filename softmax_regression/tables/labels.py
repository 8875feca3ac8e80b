"""A column of labels: which rows have one, and spellings that may mean the same."""

import math
from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..base.wording import listed, quoted
from .cells import as_categories, refuse_cell
from .columns import Coded
from .margins import leave_out
from .options import Reading
from .rules import CELL_ERRORS, GAPS, PLAIN, with_na_values


def read_labels(
    column: pl.Series, keep: np.ndarray, rows: np.ndarray, reading: Reading, notes: list[str]
) -> Coded:
    """The labels as typed. Rows that have none are cleared in `keep`."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise UserError(f"column '{column.name}' must hold one label in each row.")
    labels = as_categories(column, merge_gaps=False)
    leave_out(keep, labels.where(lambda level: not level), rows, "with no label", notes)
    errors = labels.where(lambda level: level.lower() in CELL_ERRORS)
    leave_out(keep, errors, rows, "with a spreadsheet's error for a label", notes)
    gaps = {*GAPS, *with_na_values(PLAIN, reading.na_values).gaps}
    doubtful = keep & labels.where(lambda level: level.lower() in gaps)
    if doubtful.any() and reading.na_labels is None:
        why = (
            "which could be a class or a gap. Say which, with --na_labels keep or --na_labels drop."
        )
        raise refuse_cell(column, int(doubtful.argmax()), rows, why)
    if reading.na_labels == "drop":
        leave_out(keep, doubtful, rows, "labelled as missing", notes)
    infinite = keep & labels.where(lambda level: math.isinf(_value(level)))
    if infinite.any():
        others = np.unique(labels.codes[keep & ~infinite & ~doubtful])
        if not any(math.isnan(_value(labels.levels[code])) for code in others):
            why = "which is infinite, among labels that are numbers. Correct it, or leave it empty."
            raise refuse_cell(column, int(infinite.argmax()), rows, why)
    return labels


def _value(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _gist(text: str) -> str:
    return normalize("NFKC", text).casefold().rstrip(".。 ") or text


def near_twins(levels: Iterable[str], column: str) -> list[str]:
    """A note on those that differ only in case, character width or a final full stop."""
    groups = defaultdict(list)
    for level in levels:
        groups[_gist(level)].append(level)
    twins = [group for group in groups.values() if len(group) > 1]
    if not twins:
        return []
    by_case = all(len(set(map(str.casefold, group))) == 1 for group in twins)
    how = "case" if by_case else "case, character width or a final full stop"
    named = quoted(level for group in twins for level in group)
    return [f"In {column}, {named} differ only in {how}, and stay apart."]


def unmatched(labels: Iterable[str], classes: Iterable[str]) -> str:
    """Labels that are no class, each beside the class that is spelled almost like it."""
    alike = {_gist(name): name for name in classes}
    shown = {
        label: f" (the model has '{alike[_gist(label)]}')" if _gist(label) in alike else ""
        for label in labels
    }
    return listed(
        f"'{label}'{shown[label]}" for label in sorted(shown, key=lambda own: not shown[own])
    )

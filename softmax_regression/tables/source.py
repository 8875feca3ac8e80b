"""A training table: labels, weights and typed columns, with a note for all that is left out."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..base.wording import counted, listed, quoted
from ..config import Settings
from ..dataset import Source, order_classes
from ..features import Categories, Features, Positions, Values, gaps
from .cells import GAPS, as_categories, as_numbers, decimal_mark, refuse_cell
from .kinds import type_column
from .names import Names, tidy
from .read import open_table
from .typed import TypedTable


def read_table(settings: Settings) -> Source:
    assert settings.target is not None
    table = open_table(Path(settings.data), [settings.target], settings)
    names = Names(table.names)
    target = names.find(settings.target)
    weights_name = names.find(settings.weights) if settings.weights else None
    insisted, dropped, categorical = (
        {names.find(name) for name in group}
        for group in (settings.features, settings.drop, settings.categorical)
    )
    if target in insisted or target == weights_name:
        raise UserError(
            f"'{target}' holds the labels, so it cannot be a feature or the weights too."
        )
    left_out = {
        name: "--drop" if name in dropped else "not in --features"
        for name in table.names
        if name not in (target, weights_name)
        and (name in dropped or (insisted and name not in insisted))
    }
    candidates = [
        name for name in table.names if name not in left_out and name not in (target, weights_name)
    ]
    frame = table.whole().to_dict()  # each column's text is freed once it is typed
    notes = [f"Skipped {counted(table.titles, 'title line')}."] if table.titles else []
    labels, keep = _labels(frame[target], settings, notes)
    numeric = [name for name in [*candidates, weights_name] if name and name not in categorical]
    decimal = settings.decimal or decimal_mark(
        (frame[name] for name in numeric), table.delimiter, None if table.delimiter else "."
    )
    weights = _weights(frame[weights_name], decimal, keep, notes) if weights_name else None

    columns: dict[str, Values] = {}
    for name in candidates:
        typed = type_column(frame.pop(name), decimal, name in categorical, name in insisted)
        if isinstance(typed, str):
            left_out[tidy(name)] = typed
        else:
            columns[tidy(name)] = typed
    if settings.inference:
        _keep_complete(columns, keep, notes)
    rows = np.flatnonzero(keep)
    if not len(rows):
        raise UserError(" ".join(["no rows are left to train on.", *notes]))
    classes, codes = order_classes(labels.codes[rows], labels.levels, f"column '{target}'")
    notes += _near_twins(classes, target)
    for name, values in columns.items():
        notes += _near_twins(values.levels, name) if isinstance(values, Categories) else []
    return Source(
        {name: values[rows] for name, values in columns.items()}
        if len(rows) < len(keep)
        else columns,
        codes,
        classes,
        rows + 1,
        None if weights is None else weights[rows],
        left_out,
        notes,
        {
            "names": [tidy(name) for name in table.names],
            "target": tidy(target),
            "weights": weights_name and tidy(weights_name),
            "header": settings.header is not False,
            "decimal": decimal,
        },
    )


def read_test_table(settings: Settings, train: Source, features: Features) -> Source:
    """The separate test file, typed as the training file was."""
    assert settings.test is not None
    table = TypedTable.open(settings.test, features, train.origin, settings)
    if table.target is None or (settings.weights and table.weights is None):
        needed = train.origin["target" if table.target is None else "weights"]
        raise UserError(f"the test file has no column '{needed}'.")
    frame, notes = table.table.whole(), list[str]()
    columns = table.columns(frame, first_row=1)
    labels, keep = _labels(frame[table.target], settings, notes)
    weights = (
        _weights(frame[table.weights], table.decimal or ".", keep, notes) if table.weights else None
    )
    codes = labels.positions_in(Positions(train.classes))
    if (unknown := keep & (codes < 0)).any():
        which = quoted(labels.levels[code] for code in np.unique(labels.codes[unknown]))
        notes.append(
            f"Left out {counted(unknown.sum(), 'row')} of classes that training lacks: {which}."
        )
    rows = np.flatnonzero(keep & ~unknown)
    train.notes += [f"Test file: {note}" for note in notes]
    if not len(rows):
        raise UserError(" ".join(["the test file has no row to evaluate.", *notes]))
    columns = {name: values[rows] for name, values in columns.items()}
    return Source(
        columns, codes[rows], train.classes, rows + 1, None if weights is None else weights[rows]
    )


def _leave_out(keep: np.ndarray, which: np.ndarray, why: str, notes: list[str]) -> None:
    rows = np.flatnonzero(keep & which)
    if len(rows):
        notes.append(
            f"Left out {counted(len(rows), 'row')} {why} (row {listed(map(str, rows + 1), 5)})."
        )
        keep[rows] = False


def _labels(
    column: pl.Series, settings: Settings, notes: list[str]
) -> tuple[Categories, np.ndarray]:
    """The labels as typed, and which rows have one."""
    if column.dtype.is_nested():
        raise UserError(f"column '{column.name}' must hold one label in each row.")
    labels = as_categories(column, merge_gaps=False)
    keep = np.ones(len(column), bool)
    _leave_out(keep, labels.where(lambda level: not level), "with no label", notes)
    doubtful = keep & labels.where(lambda level: level.lower() in GAPS)
    if doubtful.any() and settings.na_labels is None:
        why = (
            "which could be a class or a gap. Say which, with --na_labels keep or --na_labels drop."
        )
        raise refuse_cell(column, int(doubtful.argmax()), 1, why)
    if settings.na_labels == "drop":
        _leave_out(keep, doubtful, "labelled as missing", notes)
    return labels, keep


def _weights(column: pl.Series, decimal: str, keep: np.ndarray, notes: list[str]) -> np.ndarray:
    weights = as_numbers(column, decimal)
    if (bad := keep & ~(weights >= 0)).any():
        why = "but a weight must be a number of 0 or more, never negative or missing."
        raise refuse_cell(column.cast(pl.String).fill_null(""), int(bad.argmax()), 1, why)
    _leave_out(keep, weights == 0, "with weight 0", notes)
    return weights


def _keep_complete(columns: dict[str, Values], keep: np.ndarray, notes: list[str]) -> None:
    missing = {name: gaps(values) & keep for name, values in columns.items()}
    missing = {name: rows for name, rows in missing.items() if rows.any()}
    if missing:
        where = listed(f"{name} ({rows.sum():,})" for name, rows in missing.items())
        why = f"with gaps in {where}, since filling them would bias an unpenalised fit"
        _leave_out(keep, np.logical_or.reduce(list(missing.values())), why, notes)


def _near_twins(levels: list[str], column: str) -> list[str]:
    groups = defaultdict(list)
    for level in levels:
        groups[level.casefold()].append(level)
    twins = [level for group in groups.values() if len(group) > 1 for level in group]
    return [f"In {column}, {quoted(twins)} differ only in case, and stay apart."] if twins else []

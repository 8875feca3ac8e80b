"""A table or a frame to labelled rows, with a note for all that is left out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..base.wording import counted, listed, quoted
from ..tables.cells import GAPS, as_categories, as_numbers, decimal_mark, refuse_cell
from ..tables.columns import Coded, Column, Kind, Positions, gaps
from ..tables.frames import is_frame, label_type
from ..tables.kinds import type_column
from ..tables.names import Names, tidy
from ..tables.options import Reading
from ..tables.read import PARQUET, open_table
from ..tables.rules import stored_rules
from ..tables.typed import TypedTable
from .classes import order_classes
from .source import Source


@dataclass(frozen=True)
class Roles:
    """What the user said of the columns, by the names as typed."""

    target: str
    weights: str | None = None
    features: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    complete_rows: bool = False  # leave out the rows with gaps
    text: tuple[str, ...] = ()


def read_table(data: Any, roles: Roles, reading: Reading) -> Source:
    """`data` is a path or a frame."""
    table = open_table(data, [roles.target], reading)
    names = Names(table.names)
    target = names.find(roles.target)
    weights_name = names.find(roles.weights) if roles.weights else None
    insisted, dropped, categorical, text = (
        {names.find(name) for name in group}
        for group in (roles.features, roles.drop, roles.categorical, roles.text)
    )
    if target in insisted | text or target == weights_name:
        raise UserError(
            f"'{target}' holds the labels, so it cannot be a feature or the weights too."
        )
    left_out = {
        name: "--drop" if name in dropped else "not in --features"
        for name in table.names
        if name not in (target, weights_name)
        and (name in dropped or (insisted and name not in insisted | text))
    }
    candidates = [
        name for name in table.names if name not in left_out and name not in (target, weights_name)
    ]
    frame = table.whole().to_dict()  # each column's text is freed once it is typed
    notes = [f"Skipped {counted(table.titles, 'title line')}."] if table.titles else []
    typed = {}
    if is_frame(data):
        typed["label_type"] = label_type(data[data.columns[table.names.index(target)]])
    elif data.suffix.lower() in PARQUET:
        typed["label_type"] = label_type(frame[target])
    labels, keep = _labels(frame[target], reading.na_labels, notes)
    numeric = [
        name for name in [*candidates, weights_name] if name and name not in categorical | text
    ]
    decimal = reading.decimal or decimal_mark(
        (frame[name] for name in numeric), table.delimiter, None if table.delimiter else "."
    )
    weights = _weights(frame[weights_name], decimal, keep, notes) if weights_name else None

    columns = {
        tidy(name): Column(Kind.TEXT, as_categories(frame.pop(name)))
        if name in text
        else type_column(frame.pop(name), decimal, name in categorical, name in insisted)
        for name in candidates
    }
    if roles.complete_rows:
        _keep_complete(columns, keep, notes)
    rows = np.flatnonzero(keep)
    if not len(rows):
        raise UserError(" ".join(["no rows are left to train on.", *notes]))
    classes, codes = order_classes(labels[rows], f"column '{target}'")
    notes += _near_twins(classes, target)
    for name, column in columns.items():
        if isinstance(column.values, Coded) and column.kind is Kind.CATEGORY:
            notes += _near_twins(column.values.levels, name)
    return Source(
        _only_rows(columns, rows) if len(rows) < len(keep) else columns,
        codes,
        classes,
        rows + 1,
        {
            "names": [tidy(name) for name in table.names],
            "target": tidy(target),
            "weights": weights_name and tidy(weights_name),
            "header": reading.header is not False,
            "decimal": decimal,
            **typed,
            **stored_rules({name: column.rule for name, column in columns.items()}),
        },
        weights=None if weights is None else weights[rows],
        dropped={tidy(name): why for name, why in left_out.items()},
        untyped={tidy(name): frame[name] for name in left_out},
        notes=tuple(notes),
    )


def read_test_table(data: Any, train: Source, inputs: dict[str, Kind], reading: Reading) -> Source:
    """The separate test file, typed as the training file was."""
    table = TypedTable.open(data, inputs, train.origin, reading)
    if table.target is None or (train.weights is not None and table.weights is None):
        needed = train.origin["target" if table.target is None else "weights"]
        raise UserError(f"the test file has no column '{needed}'.")
    frame, notes = table.table.whole(), list[str]()
    columns = {
        name: Column(inputs[name], values)
        for name, values in table.columns(frame, first_row=1).items()
    }
    labels, keep = _labels(frame[table.target], reading.na_labels, notes)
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
    if not len(rows):
        raise UserError(" ".join(["the test file has no row to evaluate.", *notes]))
    return Source(
        _only_rows(columns, rows),
        codes[rows],
        train.classes,
        rows + 1,
        train.origin,
        weights=None if weights is None else weights[rows],
        notes=tuple(f"Test file: {note}" for note in notes),
    )


def _only_rows(columns: dict[str, Column], rows: np.ndarray) -> dict[str, Column]:
    return {
        name: column if column.values is None else replace(column, values=column.values[rows])
        for name, column in columns.items()
    }


def _leave_out(keep: np.ndarray, which: np.ndarray, why: str, notes: list[str]) -> None:
    rows = np.flatnonzero(keep & which)
    if len(rows):
        notes.append(
            f"Left out {counted(len(rows), 'row')} {why} (row {listed(map(str, rows + 1), 5)})."
        )
        keep[rows] = False


def _labels(column: pl.Series, na_labels: str | None, notes: list[str]) -> tuple[Coded, np.ndarray]:
    """The labels as typed, and which rows have one."""
    if column.dtype.is_nested():
        raise UserError(f"column '{column.name}' must hold one label in each row.")
    labels = as_categories(column, merge_gaps=False)
    keep = np.ones(len(column), bool)
    _leave_out(keep, labels.where(lambda level: not level), "with no label", notes)
    doubtful = keep & labels.where(lambda level: level.lower() in GAPS)
    if doubtful.any() and na_labels is None:
        why = (
            "which could be a class or a gap. Say which, with --na_labels keep or --na_labels drop."
        )
        raise refuse_cell(column, int(doubtful.argmax()), 1, why)
    if na_labels == "drop":
        _leave_out(keep, doubtful, "labelled as missing", notes)
    return labels, keep


def _weights(column: pl.Series, decimal: str, keep: np.ndarray, notes: list[str]) -> np.ndarray:
    weights = as_numbers(column, decimal)
    if (bad := keep & ~(weights >= 0)).any():
        why = "but a weight must be a number of 0 or more, never negative or missing."
        raise refuse_cell(column.cast(pl.String).fill_null(""), int(bad.argmax()), 1, why)
    _leave_out(keep, weights == 0, "with weight 0", notes)
    return weights


def _keep_complete(columns: dict[str, Column], keep: np.ndarray, notes: list[str]) -> None:
    missing = {
        name: gaps(column.values) & keep
        for name, column in columns.items()
        if column.values is not None and not column.left_out
    }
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

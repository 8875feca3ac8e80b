"""A table or a frame to labelled rows, with a note for all that is left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..base.wording import counted, listed
from ..tables.cells import as_categories, as_numbers, as_text, decimal_mark, refuse_cell
from ..tables.columns import Column, Kind, Positions, gaps
from ..tables.frames import column_at, is_frame, label_type
from ..tables.kinds import Context, settle_na, type_column
from ..tables.labels import near_twins, read_labels, unmatched
from ..tables.margins import data_rows, leave_out
from ..tables.names import Names, tidy
from ..tables.notes import column_notes
from ..tables.options import Reading
from ..tables.read import open_table
from ..tables.rules import PLAIN, Rule, stored_rules, with_na_values
from ..tables.table import Table
from ..tables.typed import READER, TypedTable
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
    table = table.labelled({*table.categorical, *categorical, *text, target} - {weights_name})
    categorical |= {*table.categorical} - text
    frame = table.columns({*candidates} - categorical - text)
    untyped, notes = {tidy(name): frame[name] for name in left_out}, list(table.notes)
    rows = np.arange(count := len(frame[target])) + 1
    if max(reading.skip_rows, default=0) > count:
        raise UserError(f"--skip_rows names a row past the last one, which is {count:,}.")
    keep = data_rows(frame, rows, target, reading, notes)
    # Types are declared only if some column is more than text, and no header or total made it text.
    declared = (
        table.typed and bool(keep.all()) and any(own.dtype != pl.String for own in frame.values())
    )
    labels = read_labels(frame[target], keep, rows, reading, notes)
    _refuse_empty(keep, notes)
    cells = {name: frame.pop(name) for name in [*candidates, weights_name] if name}
    if not keep.all():  # such rows have no say in what a column is
        cells = pl.DataFrame(cells).filter(pl.Series(keep)).to_dict()
        labels, rows, keep = labels[keep], rows[keep], keep[keep]
    numeric = [own for name, own in cells.items() if name not in categorical and name not in text]
    decimal = reading.decimal or _decimal(table, numeric)
    del numeric  # each column's text is freed once it is typed
    weights = _weights(cells[weights_name], decimal, keep, rows, notes) if weights_name else None
    given = with_na_values(PLAIN, reading.na_values)
    context = Context(given, rows, table.names[0], declared, not roles.complete_rows, count)

    def typed(name: str) -> Column:
        if name in text:
            rule = Rule(given.gaps)
            return Column(Kind.TEXT, as_categories(cells.pop(name), rule=rule), rule=rule)
        if name in table.index and name not in insisted and not cells[name].dtype.is_temporal():
            return _index(cells.pop(name))
        return type_column(cells.pop(name), decimal, name in categorical, name in insisted, context)

    columns = settle_na({tidy(name): typed(name) for name in candidates})
    labelled = keep.copy()
    if roles.complete_rows:
        _keep_complete(columns, keep, rows, notes)
    _refuse_empty(keep, notes)
    if np.ptp(labels.codes[keep]) == 0 < np.ptp(labels.codes[labelled]):
        raise UserError(" ".join([f"the rows that are left hold one class of '{target}'.", *notes]))
    classes, codes = order_classes(labels[keep], f"column '{target}'")
    origin = {
        "names": [tidy(name) for name in table.names],
        "target": tidy(target),
        "weights": weights_name and tidy(weights_name),
        "header": reading.header is not False,
        "decimal": decimal,
        "reader": READER,
    }
    if table.typed:
        own = column_at(data, table.names.index(target)) if is_frame(data) else frame[target]
        origin["label_type"] = label_type(own)
    return Source(
        columns if keep.all() else _only_rows(columns, np.flatnonzero(keep)),
        codes,
        classes,
        rows[keep],
        origin | stored_rules({name: column.rule for name, column in columns.items()}),
        weights=None if weights is None else weights[keep],
        dropped={tidy(name): why for name, why in left_out.items()},
        untyped=untyped,
        notes=(*notes, *near_twins(classes, target), *column_notes(columns)),
    )


def read_test_table(data: Any, train: Source, inputs: dict[str, Kind], reading: Reading) -> Source:
    """The separate test file, typed as the training file was."""
    table = TypedTable.open(data, inputs, train.origin, reading)
    if table.target is None or (train.weights is not None and table.weights is None):
        needed = train.origin["target" if table.target is None else "weights"]
        raise UserError(f"the test file has no column '{needed}'.")
    frame, notes = table.table.whole(), list[str]()
    rows = np.arange(frame.height) + 1
    by_hand = (0,) * (0 in reading.skip_rows)  # the other numbers are the training file's
    reading = replace(reading, skip_rows=by_hand)
    keep = data_rows(frame.to_dict(), rows, table.target, reading, notes, table.number_gaps)
    labels = read_labels(frame[table.target], keep, rows, reading, notes)
    codes = labels.positions_in(Positions(train.classes))
    if (unknown := keep & (codes < 0)).any():
        which = unmatched(
            [labels.levels[code] for code in np.unique(labels.codes[unknown])], train.classes
        )
        notes.append(
            f"Left out {counted(unknown.sum(), 'row')} of classes that training lacks: {which}."
        )
    keep &= ~unknown
    _refuse_empty(keep, notes, "the test file has no row to evaluate.")
    frame, codes, rows, keep = frame.filter(pl.Series(keep)), codes[keep], rows[keep], keep[keep]
    columns = {name: Column(inputs[name], own) for name, own in table.columns(frame, rows).items()}
    weights = None
    if table.weights:
        weights = _weights(frame[table.weights], table.decimal or ".", keep, rows, notes)
    _refuse_empty(keep, notes, "the test file has no row to evaluate.")
    return Source(
        _only_rows(columns, np.flatnonzero(keep)),
        codes[keep],
        train.classes,
        rows[keep],
        train.origin,
        weights=None if weights is None else weights[keep],
        notes=tuple(f"Test file: {note}" for note in notes),
    )


def _refuse_empty(
    keep: np.ndarray, notes: list[str], why: str = "no rows are left to train on."
) -> None:
    if not keep.any():
        raise UserError(" ".join([why, *notes]))


def _decimal(table: Table, columns: list[pl.Series]) -> str:
    if table.delimiter and any(own.dtype == pl.Float64 for own in columns):
        return "."  # the reader has seen it
    return decimal_mark(columns, table.delimiter, None if table.delimiter else ".", untyped=True)


def _index(column: pl.Series) -> Column:
    is_number = column.dtype.is_numeric()
    values = as_numbers(column, ".") if is_number else as_categories(column)
    return Column(Kind.IDENTIFIER, values, "the names of the rows (--features insists on them)")


def _only_rows(columns: dict[str, Column], rows: np.ndarray) -> dict[str, Column]:
    return {
        name: column if column.values is None else replace(column, values=column.values[rows])
        for name, column in columns.items()
    }


def _weights(
    column: pl.Series, decimal: str, keep: np.ndarray, rows: np.ndarray, notes: list[str]
) -> np.ndarray:
    weights = as_numbers(column, decimal, rows)
    if (bad := ~(weights >= 0)).any():
        why = "but a weight must be a number of 0 or more, never negative or missing."
        raise refuse_cell(as_text(column).alias(column.name), int(bad.argmax()), rows, why)
    leave_out(keep, weights == 0, rows, "with weight 0", notes)
    return weights


def _keep_complete(
    columns: dict[str, Column], keep: np.ndarray, rows: np.ndarray, notes: list[str]
) -> None:
    missing = {
        name: gaps(column.values) & keep
        for name, column in columns.items()
        if column.values is not None and not column.left_out
    }
    missing = {name: own for name, own in missing.items() if own.any()}
    if missing:
        where = listed(f"{name} ({own.sum():,})" for name, own in missing.items())
        why = f"with gaps in {where}, since filling them would bias an unpenalised fit"
        leave_out(keep, np.logical_or.reduce(list(missing.values())), rows, why, notes)

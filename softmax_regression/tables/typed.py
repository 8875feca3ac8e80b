"""Reading new rows for a trained model: the model, never the file, says what each column is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from .cells import Rows, as_categories, as_dates, as_numbers, decimal_mark, with_gaps_as
from .columns import Kind, Values
from .declared import without_extension
from .frames import as_series, column_at, column_names
from .margins import data_rows
from .names import Names, as_frames_name_it
from .options import Reading
from .read import open_table
from .rules import rule_of, with_na_values
from .table import Table

READER = 2  # in `origin`. Models without it were trained with merged cells and errors as gaps


def names_by_position(width: int, origin: dict[str, Any]) -> list[str]:
    """The training file's names for rows that have none: with its label column or without."""
    names = origin["names"]
    unlabelled = [name for name in names if name != origin.get("target")]
    if width not in (len(names), len(unlabelled)):
        without = f", or {len(unlabelled)} without the label" if unlabelled != names else ""
        raise UserError(
            f"rows without a header need the training data's {len(names)} columns{without}; these "
            f"have {width}."
        )
    return names if width == len(names) else unlabelled


def _as_in_a_frame(name: str, names: Names) -> str | None:
    return next((own for own in as_frames_name_it(name) if own in names.names), None)


class TypedTable:
    def __init__(
        self,
        table: Table,
        inputs: dict[str, Kind],
        origin: dict[str, Any],
        decimal: str | None = None,
        na_values: tuple[str, ...] = (),
    ) -> None:
        self.table, self.inputs, self.origin, self.decimal = table, inputs, origin, decimal
        self.rules = {name: with_na_values(rule_of(origin, name), na_values) for name in inputs}
        self.numeric = {name for name, kind in inputs.items() if kind is Kind.NUMBER}
        self.notes: list[str] = []  # on rows that were left out
        names = Names(table.names)
        found = {name: names.get(name) for name in inputs}
        if table.typed and None in found.values():
            found = {name: match or _as_in_a_frame(name, names) for name, match in found.items()}
        if missing := [name for name, match in found.items() if match is None]:
            raise UserError(names.missing(missing))
        self.sources = {name: match for name, match in found.items() if match is not None}
        if len(set(self.sources.values())) < len(found):  # 'a' must not stand in for 'A' as well
            raise UserError(names.missing([name for name in found if name not in table.names]))
        self.target, self.weights = (
            names.get(origin[key]) if origin.get(key) else None for key in ("target", "weights")
        )
        if self.target in self.sources.values():
            self.target = None
        if table.value_labels:
            words = {source for name, source in self.sources.items() if name not in self.numeric}
            numbers = {*self.sources.values(), self.weights} - words
            self.table = table.labelled({*table.categorical, *words, self.target} - numbers)

    @classmethod
    def open(
        cls, path: Any, inputs: dict[str, Kind], origin: dict[str, Any], reading: Reading
    ) -> TypedTable:
        if reading.header is None and not origin["header"]:
            reading = replace(reading, header=False)
        table = open_table(path, list(inputs), reading, literally="reader" not in origin)
        if reading.header is False:
            names = names_by_position(len(table.names), origin)
            renaming = dict(zip(table.names, names, strict=True))
            table = replace(
                table, names=names, chunks=(chunk.rename(renaming) for chunk in table.chunks)
            )
        # A workbook's numbers have no mark of their own: they are read with a point.
        is_open = table.delimiter or (table.typed and "reader" in origin)
        decimal = reading.decimal or (None if is_open else ".")
        return cls(table, inputs, origin, decimal, reading.na_values)

    @property
    def number_gaps(self) -> dict[str, tuple[str, ...]]:
        """The file's columns of numbers, each with its own spellings of a gap."""
        return {self.sources[name]: self.rules[name].gaps for name in self.numeric}

    def data_chunks(self, reading: Reading) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
        """Without further header rows, totals and `skip_rows`; each with its rows' numbers."""
        chunks = (chunk for chunk in self.table.chunks if chunk.height)
        following, first_row, numeric = next(chunks, None), 1, self.number_gaps
        while (chunk := following) is not None:
            following = next(chunks, None)
            rows, ends = np.arange(chunk.height) + first_row, (first_row == 1, following is None)
            keep = data_rows(chunk.to_dict(), rows, self.target, reading, self.notes, numeric, ends)
            first_row += chunk.height
            if keep.any():
                yield (chunk, rows) if keep.all() else (chunk.filter(pl.Series(keep)), rows[keep])

    def columns(
        self, frame: pl.DataFrame | dict[str, pl.Series], first_row: Rows
    ) -> dict[str, Values]:
        cells = {name: frame[source] for name, source in self.sources.items()}
        if self.decimal is None:
            numbers = (cells[name] for name in cells if name in self.numeric)
            default = self.origin.get("decimal", ".")
            self.decimal = decimal_mark(numbers, self.table.delimiter, default)
        return {name: self._values(name, column, first_row) for name, column in cells.items()}

    def _values(self, name: str, column: pl.Series, rows: Rows) -> Values:
        rule = self.rules[name]
        if name in self.numeric:
            return as_numbers(column, self.decimal or ".", rows, rule)
        if self.inputs[name] is Kind.DATE:
            return as_dates(column, rule, rows)
        values = as_categories(column, rule=rule)
        is_nan = rule.gapless and rule.levels and self.table.from_pandas
        return with_gaps_as(values, rule.levels[0]) if is_nan else values


def from_frame(data: Any, inputs: dict[str, Kind], origin: dict[str, Any]) -> dict[str, Values]:
    """The model's columns of a pandas or polars frame."""
    names = column_names(data)
    if not origin["header"] and list(data.columns) in (
        list(range(len(names))),
        [f"column_{n}" for n in range(len(names))],
    ):
        names = names_by_position(len(names), origin)  # the names that pandas and polars make up
    from_pandas = not isinstance(data, pl.DataFrame)
    opened = Table(names, iter([]), typed=True, from_pandas=from_pandas)
    table, position = (
        TypedTable(opened, inputs, origin),
        {name: at for at, name in enumerate(names)},
    )
    cells = {
        name: without_extension(as_series(name, column_at(data, position[name])))
        for name in table.sources.values()
    }
    return table.columns(cells, first_row=1)

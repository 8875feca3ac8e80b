"""Reading new rows for a trained model: the model, never the file, says what each column is."""

from dataclasses import replace
from typing import Any

import polars as pl

from ..base.errors import UserError
from .cells import as_categories, as_dates, as_numbers, decimal_mark
from .columns import Kind, Values
from .frames import as_series, column_names
from .names import Names
from .options import Reading
from .read import Table, open_table
from .rules import rule_of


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


class TypedTable:
    def __init__(
        self,
        table: Table,
        inputs: dict[str, Kind],
        origin: dict[str, Any],
        decimal: str | None = None,
    ) -> None:
        self.table, self.inputs, self.origin, self.decimal = table, inputs, origin, decimal
        names = Names(table.names)
        found = {name: names.get(name) for name in inputs}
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

    @classmethod
    def open(
        cls, path: Any, inputs: dict[str, Kind], origin: dict[str, Any], reading: Reading
    ) -> TypedTable:
        if reading.header is None and not origin["header"]:
            reading = replace(reading, header=False)
        table = open_table(path, list(inputs), reading)
        if reading.header is False:
            names = names_by_position(len(table.names), origin)
            renaming = dict(zip(table.names, names, strict=True))
            table = replace(
                table, names=names, chunks=(chunk.rename(renaming) for chunk in table.chunks)
            )
        # A workbook's numbers have no mark of their own: they are read with a point.
        return cls(table, inputs, origin, reading.decimal or (None if table.delimiter else "."))

    def columns(
        self, frame: pl.DataFrame | dict[str, pl.Series], first_row: int
    ) -> dict[str, Values]:
        cells = {name: frame[source] for name, source in self.sources.items()}
        numeric = {name for name, kind in self.inputs.items() if kind is Kind.NUMBER}
        if self.decimal is None:
            default = self.origin.get("decimal", ".")
            self.decimal = decimal_mark(
                (cells[name] for name in cells if name in numeric), self.table.delimiter, default
            )
        return {
            name: as_numbers(column, self.decimal, first_row)
            if name in numeric
            else as_dates(column, rule_of(self.origin, name), first_row)
            if self.inputs[name] is Kind.DATE
            else as_categories(column)
            for name, column in cells.items()
        }


def from_frame(data: Any, inputs: dict[str, Kind], origin: dict[str, Any]) -> dict[str, Values]:
    """The model's columns of a pandas or polars frame."""
    names = column_names(data)
    if not origin["header"] and list(data.columns) in (
        list(range(len(names))),
        [f"column_{n}" for n in range(len(names))],
    ):
        names = names_by_position(len(names), origin)  # the names that pandas and polars make up
    table = TypedTable(Table(names, iter([])), inputs, origin)
    own_name = dict(zip(names, data.columns, strict=True))
    cells = {name: as_series(name, data[own_name[name]]) for name in table.sources.values()}
    return table.columns(cells, first_row=1)

"""Opening a table: delimited text, a workbook or Parquet."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
lazy from python_calamine import CalamineError, CalamineWorkbook

from ..base.errors import UserError
from ..base.wording import quoted
from . import text
from .frames import as_polars, is_frame
from .layout import HEAD_ROWS, Head, filled, find_header, lay_out
from .names import Names
from .options import Reading

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


@dataclass
class Table:
    """Columns of text; only Parquet and data frames keep types of their own."""

    names: list[str]
    chunks: Iterator[pl.DataFrame]
    delimiter: str | None = None
    titles: int = 0

    def whole(self) -> pl.DataFrame:
        frames = [frame for frame in self.chunks if frame.height]
        if not frames:
            raise UserError("the file has a header, but no rows.")
        return pl.concat(frames, rechunk=False)


def open_table(path: Any, wanted: list[str], reading: Reading) -> Table:
    """A path or a frame. `wanted` are the names by which the header is known."""
    if is_frame(path):
        frame = as_polars(path)
        return Table(frame.columns, iter([frame]))
    if not path.is_file():
        raise UserError(f"there is no file {path}.")
    if path.suffix.lower() in PARQUET:
        return _parquet(path)
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path, wanted, reading)
    layout, delimiter = text.survey(path, wanted, reading)
    chunks = text.chunks(path, layout, delimiter, reading.encoding)
    return Table(layout.names, chunks, delimiter, layout.titles)


def _parquet(path: Path) -> Table:
    def read(frame: pl.LazyFrame) -> pl.DataFrame:
        try:
            return frame.collect()
        except pl.exceptions.PolarsError as error:
            raise UserError(
                f"{path.name} is not a readable Parquet file: {str(error).splitlines()[0]}"
            ) from None

    scan = pl.scan_parquet(path, glob=False)
    names, count = read(scan.head(0)).columns, read(scan.select(pl.len())).item()
    step = max(2**23 // max(1, len(names)), 10_000)
    return Table(names, (read(scan.slice(start, step)) for start in range(0, count, step)))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))  # a workbook stores the label 1 as 1.0
    return str(value)


def _workbook(path: Path, wanted: list[str], reading: Reading) -> Table:
    try:
        book = CalamineWorkbook.from_path(path)
        names = book.sheet_names
        if reading.sheet is not None:
            chosen = Names(names).get(reading.sheet)
            if chosen is None:
                raise UserError(f"--sheet must be one of {quoted(names, None)}.")
            names = [chosen]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in names
        }
    except CalamineError as error:
        raise UserError(f"{path.name} is not a readable workbook: {error}") from None

    def head(rows: list[list[Any]]) -> Head:
        lines = enumerate(([_cell(value) for value in row] for row in rows[:HEAD_ROWS]), 1)
        return [(line, cells) for line, cells in lines if filled(cells)]

    heads = {name: head(rows) for name, rows in sheets.items() if rows}
    fitting = list(heads)
    if len(heads) > 1 and reading.header is not False:
        found = {name: (find_header(heads[name], wanted) or (0,))[0] for name in heads}
        fitting = [name for name in heads if found[name] == max(found.values())]
    if len(fitting) > 1:
        raise UserError(
            f"no single sheet has {quoted(wanted, 3)}. Choose one of {quoted(fitting)} with "
            "--sheet."
        )
    layout = lay_out(heads[fitting[0]] if fitting else [], wanted, reading.header)
    rows = sheets[fitting[0]][layout.skipped_lines :]
    columns = {
        name: [_cell(row[at]) or None for row in rows] for at, name in enumerate(layout.names)
    }
    frame = pl.DataFrame(columns, dict.fromkeys(layout.names, pl.String))
    return Table(layout.names, iter([frame]), titles=layout.titles)

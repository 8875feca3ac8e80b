"""Excel and OpenDocument workbooks, as the text that their cells hold."""

import zipfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import polars as pl
lazy from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from ..base.errors import UserError
from ..base.wording import quoted
from .layout import HEAD_ROWS, Head, filled, find_header, lay_out
from .names import Names
from .options import Reading
from .packed import refuse_large_archive
from .table import Table

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Range = tuple[range, range]  # rows and columns


def _cell(value: Any, literally: bool) -> str:
    kind = type(value)
    if kind is float and value.is_integer() and abs(value) < 1e15:
        return str(int(value))  # a workbook stores the label 1 as 1.0
    if kind is bool:
        return str(value).upper()
    if kind is timedelta and not (literally or value.days):
        return f"0 days, {value}"  # or it would pass for a time of day
    return value.value if kind is CellError else str(value)


def _head(rows: list[list[Any]]) -> Head:
    lines = enumerate(([_cell(value, True) for value in row] for row in rows[:HEAD_ROWS]), 1)
    return [(line, cells) for line, cells in lines if filled(cells)]


def _choose(book: Any, heads: dict[str, Head], wanted: list[str], header: bool | None) -> str:
    """The sheet with most of the wanted names. A hidden one only if no other has as many."""
    visible = {own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible}
    merit = {
        name: (header is not False and (find_header(head, wanted) or (0,))[0], name in visible)
        for name, head in heads.items()
        if head
    }
    fitting = [name for name in merit if merit[name] == max(merit.values())]
    if len(fitting) > 1:
        raise UserError(
            f"no single sheet has {quoted(wanted, 3)}. Choose one of {quoted(fitting)} with "
            "--sheet."
        )
    if not fitting:
        raise UserError("the file is empty.")
    return fitting[0]


def _spanned(path: Path, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and last cell of each merged range: calamine does not tell them for .ods."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"-spanned=" not in content:
        return

    def count(element: Any, what: str) -> int:
        return max(1, int(element.get(f"{_ODS}number-{what}", 1)))

    tables = fromstring(content).iter(f"{_ODS}table")
    table, top = next(own for own in tables if own.get(f"{_ODS}name") == sheet), 0
    for row in table.iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if down * across > 1:
                yield (top, left), (top + down - 1, left + across - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")


def _merged(path: Path, sheet: Any) -> list[Range]:
    top, left = sheet.start
    is_ods = path.suffix.lower() == ".ods"
    return [
        (range(start[0] - top, end[0] - top + 1), range(start[1] - left, end[1] - left + 1))
        for start, end in (_spanned(path, sheet.name) if is_ods else sheet.merged_cell_ranges)
    ]


def _fill(rows: list[list[Any]], merged: list[Range], first_row: int, header: bool) -> None:
    """Give each merged cell its range's value. Titles and notes across the table stay one cell."""
    width = len(rows[0])
    for down, across in merged:
        inside = first_row - header <= down.start < len(rows) and 0 <= across.start < width
        if inside and (len(across) < width or width == 1):
            value = rows[down.start][across.start]
            for row in rows[down.start : down.stop if down.start >= first_row else first_row]:
                row[across.start : across.stop] = [value] * len(row[across.start : across.stop])


def open_workbook(path: Path, wanted: list[str], reading: Reading, literally: bool) -> Table:
    """`literally` leaves merged cells and errors empty, as the first models were trained."""
    refuse_large_archive(path)
    merging = not literally and path.suffix.lower() != ".ods"
    try:
        book = CalamineWorkbook.from_path(path)
        names = book.sheet_names
        if reading.sheet is not None:
            chosen = Names(names).get(reading.sheet)
            if chosen is None:
                raise UserError(f"--sheet must be one of {quoted(names, None)}.")
            names = [chosen]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merging) for name in names}
        heads = {name: _head(own.to_python(nrows=HEAD_ROWS)) for name, own in sheets.items()}
        name = _choose(book, heads, wanted, reading.header)
        rows: list[list[Any]] = sheets[name].to_python(preserve_errors=not literally)
        merged = [] if literally else _merged(path, sheets[name])
    except CalamineError as error:
        raise UserError(f"{path.name} is not a readable workbook: {error}") from None
    layout = lay_out(heads[name], wanted, reading.header)
    if merged:
        _fill(rows, merged, layout.skipped_lines, reading.header is not False)
        if reading.header is not False:
            layout = layout.renamed(_head(rows[layout.skipped_lines - 1 :])[0][1])
    columns = {
        name: [_cell(row[at], literally) or None for row in rows[layout.skipped_lines :]]
        for at, name in enumerate(layout.names)
    }
    frame = pl.DataFrame(columns, dict.fromkeys(layout.names, pl.String))
    return Table(layout.names, iter([frame]), notes=layout.notes)

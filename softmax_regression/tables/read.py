"""Opening a table: the suffix of its file says how."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ..base.errors import UserError
from .declared import (
    FEATHER,
    JSON_LINES,
    PARQUET,
    STATISTICAL,
    open_columnar,
    open_json_lines,
    open_statistical,
    without_extensions,
)
from .frames import as_polars, is_frame
from .options import Reading
from .packed import PACKED, Unpacked
from .table import Table
from .text import is_binary, open_text
from .workbook import WORKBOOKS, open_workbook

FORMATS = (
    "delimited text (CSV, TSV), workbooks (.xlsx, .xls, .ods), .parquet, .feather, .jsonl, Stata "
    "(.dta), SPSS (.sav) and SAS (.sas7bdat, .xpt), also inside .gz or .zip; and as a matrix, "
    ".npy, sparse .npz and .svmlight"
)
OTHERS = (
    *(".json", ".xml", ".html", ".htm", ".yaml", ".yml", ".arff", ".pdf", ".sql", ".rtf", ".docx"),
    *(".pkl", ".pickle", ".rds", ".rdata", ".rda", ".mat", ".h5", ".db", ".sqlite", ".tar", ".7z"),
)


def open_table(path: Any, wanted: list[str], reading: Reading, literally: bool = False) -> Table:
    """A path or a frame. `wanted` are the names by which the header is known."""
    if is_frame(path):
        frame = without_extensions(as_polars(path))
        from_pandas = not isinstance(path, pl.DataFrame)
        return Table(frame.columns, iter([frame]), typed=True, from_pandas=from_pandas)
    if not path.is_file():
        raise UserError(f"there is no file {path}.")
    if path.suffix.lower() not in PACKED:
        return _open_file(path, wanted, reading, literally)
    unpacked = Unpacked(path)
    table = _open_file(unpacked.path, wanted, reading, literally)

    def chunks(_: Unpacked) -> Iterator[pl.DataFrame]:  # each of these keeps the copy in being
        yield from table.chunks

    def quickly(names: Collection[str], _: Unpacked = unpacked) -> dict[str, pl.Series] | None:
        return table.quickly(names) if table.quickly else None

    return replace(table, chunks=chunks(unpacked), quickly=quickly)


def _open_file(path: Path, wanted: list[str], reading: Reading, literally: bool) -> Table:
    suffix = path.suffix.lower()
    if suffix in (*PARQUET, *FEATHER):
        return open_columnar(path)
    if suffix in JSON_LINES:
        return open_json_lines(path)
    if suffix in STATISTICAL:
        return open_statistical(path)
    if suffix in WORKBOOKS:
        return open_workbook(path, wanted, reading, literally)
    if suffix in OTHERS or (reading.encoding == Reading.encoding and is_binary(path)):
        raise UserError(f"{path.name} has none of the formats that can be read: {FORMATS}.")
    return open_text(path, wanted, reading)

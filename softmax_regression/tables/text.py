"""Delimited text, a chunk at a time.

polars parses a chunk many times faster than the csv module, but pads short rows and forgives bad
quotes. So its result is kept only if it accounts for every delimiter; otherwise the strict csv
module reads that chunk, and names the line at fault.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from ..base.errors import UserError
from .layout import HEAD_ROWS, Head, Layout, evenness, filled, find_header, lay_out
from .options import Reading

CHUNK_CHARACTERS = 2**22
DELIMITERS = ",;\t| "


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise UserError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Name its encoding with "
            "--encoding, such as cp1252 or utf-16."
        ) from None


def _records(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    if delimiter == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')  # csv refuses it after a quote
    lines = (padding.sub('"', line) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _head(lines: list[str], delimiter: str) -> Head:
    records = _records(lines, delimiter, strict=False)
    return [(records.line_num, cells) for cells in records if filled(cells)]


def survey(path: Path, wanted: list[str], reading: Reading) -> tuple[Layout, str]:
    """The layout, and the delimiter: the one that shows the wanted names, or splits evenly."""
    lines: list[str] = []
    with _opened(path, reading.encoding) as file:
        while len(lines) < HEAD_ROWS or not filled(lines[-HEAD_ROWS:]):
            if not (line := file.readline()):
                break
            lines.append(line)
    if any("\0" in line for line in lines):
        raise UserError(f"{path.name} is not plain text. If it is UTF-16, add --encoding utf-16.")
    heads = {mark: _head(lines, mark) for mark in reading.delimiter or DELIMITERS}

    def merit(mark: str) -> tuple[Any, ...]:
        head = heads[mark]
        found = find_header(head, wanted) if reading.header is not False else None
        table = head[found[1] :] if found else head
        splits = bool(table) and len(table[0][1]) > 1 if found else evenness(head) > 0.5
        if mark == " " and evenness(table) < 0.9:  # names and cells have spaces of their own
            return (-1,)
        # Where commas split as evenly as another mark, they are decimal commas.
        return (
            found[0] if found else 0,
            splits and (mark != " " or bool(found)),
            evenness(table),
            mark not in ", ",
            mark != " ",
        )

    delimiter = max(heads, key=merit)
    return lay_out(heads[delimiter], wanted, reading.header), delimiter


def chunks(path: Path, layout: Layout, delimiter: str, encoding: str) -> Iterator[pl.DataFrame]:
    schema = dict.fromkeys(layout.names, pl.String)
    with _opened(path, encoding) as file:
        for _ in range(line := layout.skipped_lines):
            file.readline()
        size = max(CHUNK_CHARACTERS, 2**14 * len(schema))
        while text := file.read(size) + file.readline():
            text += "" if text.endswith("\n") else "\n"
            count = text.count("\n")
            frame = _quickly(text, count, schema, delimiter)
            if frame is None:
                frame, count = _strictly(text, count, file, line, schema, delimiter)
            line += count
            yield frame


def _quickly(text: str, lines: int, schema: dict[str, Any], delimiter: str) -> pl.DataFrame | None:
    has_quotes, mark = '"' in text, f"\\x{ord(delimiter):02x}"
    well_quoted = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{mark}\n]*)[{mark}\n])*\z'
    if has_quotes and not pl.Series([text]).str.contains(well_quoted).item():
        return None
    if delimiter == " " and ("  " in text or " \n" in text or "\n " in text or text[0] == " "):
        return None
    try:
        frame = pl.read_csv(text.encode(), has_header=False, separator=delimiter, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    outside = text.count(delimiter)
    if has_quotes:
        inside = pl.all().str.count_matches(delimiter, literal=True).sum()
        outside -= sum(frame.select(inside).row(0))
    elif frame.height != lines:
        return None
    return frame if outside == frame.height * (frame.width - 1) else None


def _strictly(
    text: str, lines: int, rest: TextIO, line: int, schema: dict[str, Any], delimiter: str
) -> tuple[pl.DataFrame, int]:
    """Also returns the lines used: a quoted cell may run on into the rest of the file."""
    records = _records(itertools.chain(io.StringIO(text), rest), delimiter, strict=True)
    rows, width = [], len(schema)
    while records.line_num < lines:
        start = line + records.line_num + 1
        try:
            cells = next(records)
        except csv.Error:
            raise UserError(
                f"line {start} has a quote that is not closed, or text after a closing quote."
            ) from None
        if len(cells) == width:
            rows.append(cells)
        elif len(cells) > width and not filled(cells[width:]):  # a delimiter at the line's end
            rows.append(cells[:width])
        elif filled(cells):
            raise UserError(
                f"line {start} has {len(cells)} fields, but the table has {width} columns."
            )
    columns = zip(*rows, strict=True) if rows else [()] * width
    frame = pl.DataFrame(dict(zip(schema, columns, strict=True)), schema)
    return frame.with_columns(pl.all().replace("", None)), records.line_num

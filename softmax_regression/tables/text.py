"""Delimited text, a chunk at a time.

polars parses a chunk many times faster than the csv module, but pads short rows and forgives bad
quotes. So its result is kept only if it accounts for every delimiter; otherwise the strict csv
module reads that chunk, and names the line at fault.
"""

import csv
import io
import itertools
import mmap
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from ..base import limits
from ..base.errors import UserError
from .layout import HEAD_ROWS, Head, Layout, evenness, filled, find_header, has_row_names, lay_out
from .options import Reading
from .table import Table

CHUNK_CHARACTERS = 2**22
SCAN_BYTES = 2**18  # stay in the processor's cache
DELIMITERS = ",;\t| "

# These are matched against a column's first cells, with a line break after each.
_NO_NUMBER = re.compile(r"-(?:\n|(?<=[0-9]-))")  # a dash for a gap, or in a date
_FLOATS = re.compile(r"[0-9eE.+\-\n]+")
_DECIMAL_POINT = re.compile(r"\.(?:[0-9]{1,2}|[0-9]{4,})\n|\b0\.")
_DECIMAL_COMMA = re.compile(r"[0-9],(?:[0-9]{1,2}|[0-9]{4,})\b|\b(?:0|[0-9]{4,}),[0-9]")


def is_binary(path: Path) -> bool:
    """By its first bytes. Text in UTF-16 has zeros too, but not in long runs."""
    with path.open("rb") as file:
        start = file.read(4096)
    has_mark = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    controls = len(re.findall(rb"[\x02-\x08\x0e-\x19]", start))
    return b"\0" * 8 in start or (not has_mark and controls > len(start) / 200)


def open_text(path: Path, wanted: list[str], reading: Reading) -> Table:
    layout, delimiter, head = _survey(path, wanted, reading)
    rows = [cells for line, cells in head if line > layout.skipped_lines]
    is_utf8 = reading.encoding.lower() in ("utf-8", "utf-8-sig", "utf8")
    return Table(
        layout.names,
        _chunks(path, layout, delimiter, reading.encoding),
        delimiter,
        layout.notes,
        index=layout.names[: layout.row_names],
        quickly=partial(_whole, path, layout, delimiter, rows, reading) if is_utf8 else None,
    )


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
    lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _head(lines: list[str], delimiter: str) -> Head:
    records = _records(lines, delimiter, strict=False)
    return [(records.line_num, cells) for cells in records if any(map(str.strip, cells))]


def _survey(path: Path, wanted: list[str], reading: Reading) -> tuple[Layout, str, Head]:
    """The layout, and the delimiter: the one that shows the wanted names, or splits evenly."""
    lines: list[str] = []
    with _opened(path, reading.encoding) as file:
        while len(lines) < HEAD_ROWS or not filled(lines[-HEAD_ROWS:]):
            if not (line := file.readline(limits.LINE_CHARACTERS)):
                break
            if len(line) == limits.LINE_CHARACTERS:
                raise UserError(
                    f"line {len(lines) + 1} is longer than the limit of {len(line):,} characters."
                )
            lines.append(line)
    if any("\0" in line for line in lines):
        raise UserError(f"{path.name} is not plain text. If it is UTF-16, add --encoding utf-16.")
    absent = [mark for mark in DELIMITERS[1:-1] if not any(mark in line for line in lines)]
    marks = [mark for mark in DELIMITERS if mark not in absent[1:]]  # those all give the same rows
    heads: dict[str, Head] = {}

    def merit(mark: str) -> tuple[Any, ...]:
        head = heads[mark] = _head(lines, mark)
        found = find_header(head, wanted) if reading.header is not False else None
        table = head[found[1] :] if found else head
        splits = bool(table) and len(table[0][1]) > 1 if found else evenness(head) > 0.5
        table = table[1:] if found and has_row_names(table) else table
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

    merits: dict[str, tuple[Any, ...]] = {}
    for mark in reading.delimiter or marks:
        if mark != " " or max(merits.values(), default=())[:3] != (len(wanted), True, 1):
            merits[mark] = merit(mark)  # spaces come last, and cannot beat a perfect split
    delimiter = max(merits, key=merits.__getitem__)
    return lay_out(heads[delimiter], wanted, reading.header), delimiter, heads[delimiter]


def _chunks(path: Path, layout: Layout, delimiter: str, encoding: str) -> Iterator[pl.DataFrame]:
    schema = dict.fromkeys(layout.names, pl.String)
    with _opened(path, encoding) as file:
        for _ in range(line := layout.skipped_lines):
            file.readline()
        size = max(CHUNK_CHARACTERS, 2**14 * len(schema))
        while text := file.read(size) + file.readline():
            text += "" if text.endswith("\n") else "\n"
            data = text.encode()
            count = _count(np.frombuffer(data, np.uint8), "\n")
            frame = _quickly(data, schema, delimiter)
            if frame is None:
                frame, count = _strictly(text, count, file, line, schema, delimiter)
            line += count
            yield frame


def _count(codes: np.ndarray, mark: str) -> int:
    blocks = (codes[at : at + SCAN_BYTES] for at in range(0, len(codes), SCAN_BYTES))
    return sum(int(np.count_nonzero(block == ord(mark))) for block in blocks)


def _is_well_quoted(codes: np.ndarray, delimiter: str) -> bool:
    """Each quote that opens follows a delimiter, and each that closes has one after it."""
    is_edge, seen = np.zeros(256, bool), 0
    is_edge[list(f'{delimiter}\r\n"'.encode())] = True
    for start in range(0, len(codes), SCAN_BYTES):
        quotes = start + np.flatnonzero(codes[start : start + SCAN_BYTES] == ord('"'))
        beside = np.concatenate([quotes[seen % 2 :: 2] - 1, quotes[1 - seen % 2 :: 2] + 1])
        if not is_edge[codes.take(beside, mode="clip")].all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def _is_regular(data: bytes | mmap.mmap, start: int, delimiter: str) -> bool:
    """Whether polars will split the text from `start` on as the csv module does."""
    if delimiter == " " and any(
        data.find(spaces, start) >= 0 or data[start] == ord(" ")
        for spaces in (b"  ", b" \n", b" \r", b"\n ")
    ):
        return False
    codes = np.frombuffer(data, np.uint8, offset=start)
    return data.find(b'"', start) < 0 or _is_well_quoted(codes, delimiter)


def _has_every_field(
    frame: pl.DataFrame, data: bytes | mmap.mmap, start: int, delimiter: str
) -> bool:
    outside = _count(np.frombuffer(data, np.uint8, offset=start), delimiter)
    excess = outside - frame.height * (frame.width - 1)
    if data.find(b'"', start) >= 0 and pl.String in frame.dtypes:
        inside = pl.col(pl.String).str.count_matches(delimiter, literal=True).sum()
        excess -= sum(frame.select(inside).row(0))
    return not excess


def _quickly(data: bytes, schema: dict[str, Any], delimiter: str) -> pl.DataFrame | None:
    if not _is_regular(data, 0, delimiter) or (len(schema) == 1 and b"\n\n" in b"\n" + data):
        return None
    try:
        frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    return frame if _has_every_field(frame, data, 0, delimiter) else None


def _likely_types(rows: list[list[str]], delimiter: str, decimal: str | None) -> list[Any]:
    """For each column of the first rows: a type of number if its cells are all plain ones."""
    columns = ["\n".join(cells) + "\n" for cells in zip(*rows, strict=False)]
    has_commas = any("," in cells and _DECIMAL_COMMA.search(cells) for cells in columns)
    has_points = decimal == "." or (
        decimal is None
        and not has_commas
        and (delimiter != ";" or any(map(_DECIMAL_POINT.search, columns)))
    )

    def likely(cells: str) -> Any:
        if not _FLOATS.fullmatch(cells) or _NO_NUMBER.search(cells):
            return pl.String
        if "." in cells:
            return pl.Float64 if has_points else pl.String
        lengths = set(map(len, cells.split()))
        like_codes = len(lengths) < 2 and min(lengths, default=4) > 3  # a zero may lead
        return pl.String if like_codes or "e" in cells.lower() else pl.Int64

    return list(map(likely, columns))


def _with_strays_as_text(read: Callable[..., pl.DataFrame], schema: dict[str, Any]) -> pl.DataFrame:
    """A column that further down holds more than such numbers is read again, as text."""
    with suppress(pl.exceptions.ComputeError):
        return read(schema)
    columns = list(read(schema, ignore_errors=True))
    again = [at for at, own in enumerate(columns) if own.null_count() and own.dtype != pl.String]
    texts = read(dict.fromkeys(map(str, range(len(schema))), pl.String), columns=again)
    for at, text in zip(again, texts, strict=False):
        columns[at] = text.alias(columns[at].name)
    return pl.DataFrame(columns)


def _whole(
    path: Path,
    layout: Layout,
    delimiter: str,
    first_rows: list[list[str]],
    reading: Reading,
    perhaps_numbers: Collection[str],
) -> dict[str, pl.Series] | None:
    """A regular file in one call, with no detour through text for the columns of plain numbers."""
    if {len(row) for row in first_rows} != {len(layout.names)}:
        return None
    types = _likely_types(first_rows, delimiter, reading.decimal)
    schema = {
        name: own if name in perhaps_numbers else pl.String
        for name, own in zip(layout.names, types, strict=True)
    }
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = sum(len(data.readline()) for _ in range(layout.skipped_lines))
    has_returns = data.find(b"\r", 0) >= 0
    if (has_returns and re.search(rb"\r(?!\n)", data)) or not _is_regular(data, start, delimiter):
        return None
    end = data[-4096:]
    blank_lines = max(0, end[len(end.rstrip(b"\r\n")) :].count(b"\n") - 1)

    def read(schema: dict[str, Any], **options: Any) -> pl.DataFrame:
        frame = pl.read_csv(
            path,
            has_header=False,
            separator=delimiter,
            skip_lines=layout.skipped_lines,
            schema=schema,
            glob=False,
            **options,
        )
        return frame.slice(0, frame.height - blank_lines)

    try:
        frame = _with_strays_as_text(read, schema)
    except pl.exceptions.PolarsError:
        return None
    if not _has_every_field(frame, data, start, delimiter):
        return None
    if has_returns and data.find(b'"', start) >= 0:  # line breaks inside cells
        frame = frame.with_columns(pl.col(pl.String).str.replace_all("\r\n", "\n", literal=True))
    return frame.to_dict()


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

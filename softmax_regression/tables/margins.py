"""Rows that are no data: further header rows at the top, and totals at the bottom."""

import re
from collections.abc import Collection, Mapping
from itertools import islice

import numpy as np
import polars as pl

from ..base.wording import counted, listed
from .cells import as_text
from .rules import PLAIN

MOST_HEADER_ROWS = 4
LAST_ROWS, FIRST_COLUMNS = 6, 5  # where the word Total is looked for
SAMPLE_ROWS, SAMPLE_COLUMNS = 200, 60
ENOUGH_ROWS = 10  # to tell that a column's values repeat

_GAPS = set(PLAIN.gap_spellings(numeric=True))
_NUMERIC = re.compile(r"\W{0,3}\d[\d\W]*(?:[eE][+-]?\d+|T[\d\W]+)? ?\S{0,3}|[+-]?inf")
_IMPORT_ID = re.compile(r"\{\W*ImportId")
_LONG_TYPES = {"continuous", "discrete", "string"}  # Orange's
_TYPES = {*_LONG_TYPES, "time", "c", "d", "s", "t"}
_ROLES = {"class", "meta", "ignore", "weight", "c", "m", "i", "w"}
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|合計|合计|总计", re.I)
_SUMMARY = re.compile(r"average|mean|median|count|all|overall|total .*", re.I)


def leave_out(
    keep: np.ndarray, which: np.ndarray, rows: np.ndarray, why: str, notes: list[str]
) -> None:
    """Clears `which` in `keep`, and says so by their numbers in `rows`."""
    if len(gone := np.flatnonzero(keep & which)):
        named = listed(map(str, rows[gone]), 5)
        notes.append(f"Left out {counted(len(gone), 'row')} {why} (row {named}).")
        keep[gone] = False


def data_rows(
    columns: Mapping[str, pl.Series],
    rows: np.ndarray,
    target: str | None,
    skip_rows: tuple[int, ...],
    notes: list[str],
    numeric: Collection[str] = (),
    ends: tuple[bool, bool] = (True, True),
) -> np.ndarray:
    """Which rows to keep. `ends` says whether they are the first of their file, and the last."""
    keep = np.ones(len(rows), bool)
    if skip_rows:
        leave_out(keep, np.isin(rows, skip_rows), rows, "that --skip_rows names", notes)
    if 0 in skip_rows:
        return keep
    if ends[0] and (count := _header_rows(columns, target, numeric)):
        leave_out(keep, rows < rows[0] + count, rows, "of further headers", notes)
    if ends[1] and (totals := _total_rows(columns, target, numeric)):
        leave_out(keep, np.isin(rows, rows[totals]), rows, "of totals", notes)
    return keep


def _cells(column: pl.Series, start: int, count: int) -> list[str]:
    """With the empty text for every gap."""
    own = column.slice(start, count)
    if own.dtype.is_nested() or own.dtype in (pl.Binary, pl.Object):
        return [""] * len(own)
    cells = own.to_list() if own.dtype == pl.String else as_text(own).to_list()
    return ["" if cell is None or cell.strip().lower() in _GAPS else cell.strip() for cell in cells]


def _header_rows(
    columns: Mapping[str, pl.Series], target: str | None, numeric: Collection[str]
) -> int:
    """How many of the first rows say what the columns are: questions, units, types or roles.

    `numeric` are the columns that are known to hold numbers.
    """
    chosen = {name: columns[name] for name in [*islice(columns, SAMPLE_COLUMNS), target] if name}
    if any(own.dtype.is_float() and _cells(own, 0, 1) != [""] for own in chosen.values()):
        return 0
    sample = {name: _cells(column, 0, SAMPLE_ROWS) for name, column in chosen.items()}
    rows = list(zip(*(cells[:MOST_HEADER_ROWS] for cells in sample.values()), strict=True))
    count = 0
    for at, row in enumerate(rows):
        words = {cell for cell in row if cell}
        if (
            any(map(_IMPORT_ID.match, words))
            or (
                count == at == 1
                and (_is_role_row(row) or ({*rows[0]} <= _TYPES and words <= _ROLES and "" in row))
            )
            or (not at and len(rows) > 2 and (_is_role_row(rows[1]) or {*row} <= _LONG_TYPES))
            or _is_unlike_the_rest(sample, at, numeric)
        ):
            count = at + 1
        elif words and not (at + 1 < len(rows) and any(map(_IMPORT_ID.match, rows[at + 1]))):
            break  # questions above import IDs need not show themselves
    return count


def _is_role_row(row: tuple[str, ...]) -> bool:
    return "class" in row and "" in row and {*row} <= {*_ROLES, ""}


def _is_unlike_the_rest(sample: dict[str, list[str]], at: int, numeric: Collection[str]) -> bool:
    sure = odd = usual = 0
    for name, cells in sample.items():
        if not (cell := cells[at]):
            continue
        below = [other for other in cells[at + 1 :] if other]
        data = below[MOST_HEADER_ROWS - 1 :] if len(below) > ENOUGH_ROWS else below[-3:]
        if name in numeric or (len(data) > 2 and all(map(_NUMERIC.fullmatch, data[:20]))):
            is_number = bool(_NUMERIC.fullmatch(cell)) or cell in data
            usual, sure = usual + is_number, sure + (not is_number)
        elif cell in data:
            usual += 1
        elif len(data) >= ENOUGH_ROWS and 3 * len(set(data)) <= len(data):
            longest = max(map(len, data))
            is_question = cell.endswith("?") or (len(cell) > longest and cell.count(" ") > 1)
            sure, odd = sure + is_question, odd + (not is_question)
    return sure + odd > max(1, 2 * usual) and sure > min(1, usual)


def _total_rows(
    columns: Mapping[str, pl.Series], target: str | None, numeric: Collection[str]
) -> list[int]:
    """The positions of those of the last rows that sum up the others."""
    height = len(next(iter(columns.values())))
    start = max(1, height - LAST_ROWS)
    last = {
        name: _cells(columns[name], start, LAST_ROWS) for name in islice(columns, FIRST_COLUMNS)
    }
    found = []
    for at in reversed(range(start, height)):
        filled = ((name, cells[at - start]) for name, cells in last.items() if cells[at - start])
        name, word = next(filled, ("", ""))
        word = word.rstrip(": ")
        if _TOTAL.fullmatch(word) or (name != target and _SUMMARY.fullmatch(word)):
            if name not in numeric and not _stands_apart(columns, name, target, at):
                break
            found.append(at)
        elif word:
            break
    return found


def _stands_apart(columns: Mapping[str, pl.Series], name: str, target: str | None, at: int) -> bool:
    """A firm called Total has a label like those of other rows."""
    if target is None:
        return False
    labels, words = (as_text(columns[own].slice(0, at + 1)) for own in (target, name))
    others = labels.slice(0, max(1, at - LAST_ROWS))
    return bool(not (others == labels[at]).any() and (words == words[at]).sum() == 1)

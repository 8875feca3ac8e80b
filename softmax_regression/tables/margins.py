"""Rows that are no data: further header rows at the top, and totals at the bottom."""

import re
from collections.abc import Collection, Mapping
from itertools import islice, pairwise

import numpy as np
import polars as pl

from ..base.wording import counted, listed
from .cells import as_text, unnamed
from .options import Reading
from .rules import PLAIN, with_na_values

MOST_HEADER_ROWS = 4
LAST_ROWS, FIRST_COLUMNS = 6, 5  # where the word Total is looked for
SAMPLE_ROWS, SAMPLE_COLUMNS = 200, 60
ENOUGH_ROWS = 10  # to tell that a column's values repeat

_GAPS = set(PLAIN.gap_spellings(numeric=True))
# The start of a number, with any unit, or of a date. A question may have a number too: 1. Age
_NUMERIC = re.compile(r"(?:\W{0,3}|[A-Z]{1,3}[^\w.-]{1,2}|PT?)\d(?!\d?[.)] [^\W\d])|[+-]?inf$")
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
    reading: Reading,
    notes: list[str],
    numeric: Mapping[str, Collection[str]] | None = None,
    ends: tuple[bool, bool] = (True, True),
) -> np.ndarray:
    """Which rows to keep. `ends` says whether they are the first of their file, and the last.

    `numeric` are the columns known to hold numbers, each with its own spellings of a gap.
    """
    keep, numeric = np.ones(len(rows), bool), numeric or {}
    if reading.skip_rows:
        leave_out(keep, np.isin(rows, reading.skip_rows), rows, "that --skip_rows names", notes)
    if 0 in reading.skip_rows:
        return keep
    headers = _repeated_headers(columns)
    if ends[0]:
        gaps = {*with_na_values(PLAIN, reading.na_values).gaps}.union(*numeric.values())
        headers[: _header_rows(columns, target, numeric, gaps)] = True
    leave_out(keep, headers, rows, "of further headers", notes)
    if ends[1] and (totals := _total_rows(columns, target, numeric)):
        leave_out(keep, np.isin(rows, rows[totals]), rows, "of totals", notes)
    return keep


def _cells(column: pl.Series, start: int, count: int, gaps: Collection[str] = ()) -> list[str]:
    """With the empty text for every gap."""
    own = column.slice(start, count)
    if own.dtype.is_nested() or own.dtype in (pl.Binary, pl.Object):
        return [""] * len(own)
    texts = own.to_list() if own.dtype == pl.String else as_text(own).to_list()
    cells = [(text or "").strip() for text in texts]
    return ["" if cell.lower() in _GAPS or cell.lower() in gaps else cell for cell in cells]


def _repeated_headers(columns: Mapping[str, pl.Series]) -> np.ndarray:
    """Rows that are the header again, as where files were joined."""
    chosen = list(islice(columns.items(), FIRST_COLUMNS))
    same = np.full(len(chosen[0][1]), len(chosen) > 1)
    for name, column in chosen:
        if column.dtype != pl.String or name.isdigit() or not same.any():
            return np.zeros_like(same)
        same &= unnamed(column).eq_missing(name).to_numpy()
    return same


def _header_rows(
    columns: Mapping[str, pl.Series],
    target: str | None,
    numeric: Collection[str],
    gaps: Collection[str],
) -> int:
    """How many of the first rows say what the columns are: questions, units, types or roles."""
    chosen = {name: columns[name] for name in [*islice(columns, SAMPLE_COLUMNS), target] if name}
    if any(own.dtype.is_float() and _cells(own, 0, 1) != [""] for own in chosen.values()):
        return 0
    sample = {name: _cells(column, 0, SAMPLE_ROWS, gaps) for name, column in chosen.items()}
    rows = list(zip(*(cells[: MOST_HEADER_ROWS + 1] for cells in sample.values()), strict=True))
    labels, count = sample.get(target or "", []), 0
    for at, (row, below) in enumerate(pairwise(rows)):
        has_class = bool(labels) and labels[at] and labels[at] in labels[at + MOST_HEADER_ROWS :]
        if (
            any(map(_IMPORT_ID.match, row + below))  # with the questions above them
            or (at == 0 and (_are_roles(below, row) or {*row} <= _LONG_TYPES))
            or (at == count == 1 and _are_roles(row, rows[0]))
            or (not has_class and _is_unlike_the_rest(sample, at, numeric))
        ):
            count = at + 1
        elif any(row):
            break
    return count


def _are_roles(row: tuple[str, ...], types: tuple[str, ...]) -> bool:
    """Orange's third line. In its second, a column may list its values in place of a type."""
    are_types = all(cell in _TYPES or " " in cell for cell in types)
    return are_types and {""} <= {*row} <= {*_ROLES, ""} and ("class" in row or {*types} <= _TYPES)


def _is_unlike_the_rest(sample: dict[str, list[str]], at: int, numeric: Collection[str]) -> bool:
    """Words above numbers and questions above levels are `sure` signs; a new level is `odd`."""
    sure = odd = usual = 0
    for name, cells in sample.items():
        if not (cell := cells[at]):
            continue
        below = [other for other in cells[at + 1 :] if other]
        data = below[MOST_HEADER_ROWS - 1 :] if len(below) > ENOUGH_ROWS else below[-3:]
        if cell in data:
            usual += 1
        elif name in numeric or (len(data) > 2 and all(map(_NUMERIC.match, data[:20]))):
            is_number = bool(_NUMERIC.match(cell))
            usual, sure = usual + is_number, sure + (not is_number)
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
    labels, found = _cells(columns[target], start, LAST_ROWS) if target else [], []
    for at in reversed(range(start, height)):
        filled = ((name, cells[at - start]) for name, cells in last.items() if cells[at - start])
        name, word = next(filled, ("", ""))
        if target and _TOTAL.fullmatch(labels[at - start].rstrip(": ")):
            name, word = target, labels[at - start]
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

"""Where a table starts, and what its columns are called, judged from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from ..base import limits
from ..base.errors import UserError
from ..base.wording import counted
from .names import Names, loose, tidy, told_apart

HEAD_ROWS = 60
_NUMBER = re.compile(r"[+-]?[\d.,]*\d\.?([eE][+-]?\d+)?")

Head = list[tuple[int, list[str]]]  # the first rows that are not blank: (last line, cells)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    skipped_lines: int  # everything up to the first row of data
    titles: int  # rows above the header
    row_names: bool = False  # the header has no name for the first field, as R writes it

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"Skipped {counted(self.titles, 'title line')}.",) if self.titles else ()

    def renamed(self, cells: list[str]) -> Layout:
        return replace(self, names=_names(cells))


def _names(cells: list[str]) -> list[str]:
    return told_apart([tidy(cell) or f"column {at + 1}" for at, cell in enumerate(cells)])


def refuse_wide(width: int) -> None:
    if width > limits.COLUMNS:
        raise UserError(
            f"the table has {width:,} columns; the limit is {limits.COLUMNS:,}. Save it as a .npy "
            "matrix."
        )


def filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def usual_width(head: Head) -> int:
    widths = Counter(len(cells) for _, cells in head)
    return max(widths, key=lambda width: (widths[width], width))


def evenness(head: Head) -> float:
    """The share of rows with the usual width, if that is two or more."""
    width = usual_width(head) if head else 0
    return sum(len(cells) == width for _, cells in head) / len(head) if width > 1 else 0.0


def find_header(head: Head, wanted: list[str]) -> tuple[int, int] | None:
    """(how many wanted names it has, its position) for the first row with the most of them."""
    keys, best = {loose(name) for name in wanted}, None
    for position, (_, cells) in enumerate(head):
        found = len(keys.intersection(map(loose, {*cells, *told_apart(cells)})))
        below = head[position + 1 :]
        is_title = (
            found
            and filled(cells) == 1
            and len(wanted) == 1
            and any(filled(row) > 1 and keys.intersection(map(loose, row)) for _, row in below)
        )
        if found and not is_title and (best is None or found > best[0]):
            best = found, position
        if _fills_the_table(cells, below):
            break  # such a row is never skipped as a title
    return best


def _fills_the_table(cells: list[str], below: Head) -> bool:
    if filled(cells) >= max((len(row) for _, row in below), default=0):
        return True
    used = {at for _, row in below for at, cell in enumerate(row) if cell.strip()}
    unnamed_index = len(cells) > 2 and not cells[0].strip()
    return filled(cells) + unnamed_index >= len(used)


def _mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells) > filled(cells)


def has_row_names(head: Head) -> bool:
    """Whether the first row is one name short, above rows that each start with a name."""
    (_, cells), below = head[0], [row for _, row in head[1:]]
    return (
        len(below) > 1
        and all(len(row) == len(cells) + 1 for row in below)
        and any(row[-1].strip() for row in below)
        and _all_distinct(below, 0)
        and sum(bool(_NUMBER.fullmatch(row[0])) and "." in row[0] for row in below) < len(below) / 2
        and (
            _all_distinct(below, 1) or loose(cells[0]) != "id"
        )  # or the last name is the missing one
    )


def _all_distinct(rows: list[list[str]], at: int) -> bool:
    return len({row[at] for row in rows}) == len(rows)


def _refuse_narrow_header(head: Head, position: int) -> None:
    (line, cells), below = head[position], head[position + 1 :]
    if (
        below
        and len(cells) < min(len(row) for _, row in below)
        and any(filled(row[len(cells) :]) for _, row in below)
    ):
        raise UserError(
            f"line {line} has {len(cells)} names, but the rows below it have {usual_width(below)} "
            "fields. Give every column a name there."
        )


def lay_out(head: Head, wanted: list[str], header: bool | None) -> Layout:
    if not head:
        raise UserError("the file is empty.")
    width = usual_width(head)
    refuse_wide(width)
    widest = max(filled(cells) for _, cells in head)
    first = next(at for at, (_, cells) in enumerate(head) if filled(cells) > 1 or widest <= 2)
    if header is False:
        if not _mostly_numbers(head[first][1]):
            _refuse_narrow_header(head, first)
        skipped = head[first - 1][0] if first else 0
        return Layout([str(number + 1) for number in range(width)], skipped, first)

    found = find_header(head, wanted)
    position = (
        found[1]
        if found
        else next(at for at, (_, cells) in enumerate(head) if 2 * filled(cells) > widest)
    )
    line, cells = head[position]
    if not (row_names := has_row_names(head[position:])):
        _refuse_narrow_header(head, position)
    cells = [""] * row_names + cells
    names = _names(cells)
    hint = "If the file has no header, add --header false: its columns are then named 1, 2, ..."
    if not found:
        recurs = any(
            cell.strip() and row[at : at + 1] == [cell]
            for _, row in head[position + 1 :]
            for at, cell in enumerate(cells)
        )
        like_data = _mostly_numbers(cells) or recurs or len(set(cells)) < filled(cells)
        raise UserError(Names(names).missing(wanted) + (f" {hint}" if like_data else ""))
    if header is None and _mostly_numbers(cells) and not found[0] == len(wanted) > 1:
        raise UserError(
            f"line {line} is mostly numbers, so it looks like data. {hint} If it is the header, "
            "add --header true."
        )
    return Layout(names, line, position, row_names)

"""What a comma in a cell is: a decimal mark, a mark of thousands, or the separator of a list."""

import re
from collections.abc import Iterable

import polars as pl

from ..base.errors import UserError
from .cells import NUMBER, as_text, is_gap
from .units import without_any_unit

ENOUGH_VOTES = 15  # a column that disagrees with these is refused when it is read
MOST_CHOICES = 30  # in a list that could be a number too

_LIST = re.compile(r"[0-9]+(?:(?:, ?|;)[0-9]+)*")
_NO_NUMBER = re.compile("[; ]|,.*,")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3}")


def are_lists(distinct: list[str]) -> bool:
    """Whether these are ticked choices, such as 1,2 and 2,3 and 1."""
    listed = [cell for cell in distinct if _LIST.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)]
    if sum(bool(_NO_NUMBER.search(cell)) for cell in listed) > max(1, len(distinct) / 20):
        return True
    if len(listed) < len(distinct):
        return False
    cells = [re.split("[,;] ?", cell) for cell in listed]
    if any(item[0] == "0" for cell in cells for item in cell[1:]):
        return False
    lists = [list(map(int, cell)) for cell in cells]
    first, later = {own[0] for own in lists}, {item for own in lists for item in own[1:]}
    return (
        bool(later - {5})  # halves
        and max(first | later) <= MOST_CHOICES
        and all(len(set(own)) == len(own) for own in lists)
        and (later <= first or all(own == sorted(own) for own in lists))
    )


def decimal_mark(
    columns: Iterable[pl.Series], delimiter: str | None, default: str | None, untyped: bool = False
) -> str:
    """The mark that the cells show. `default` settles it where they could have either.

    Columns that are still `untyped` may be lists, and then have no say on the others.
    """
    texts = [column for column in columns if column.dtype == pl.String]
    either, lists = None, False
    for rows in (200, None):  # the first rows nearly always decide
        votes, few_commas = {".": 0, ",": 0}, True
        for column in texts:
            if sum(votes.values()) >= ENOUGH_VOTES:
                break
            text = column.slice(0, rows).alias("").drop_nulls()
            if not text.str.contains("[.,]").any():
                continue
            text = as_text(text)
            text = without_any_unit(text.filter(~is_gap(text)))
            point, comma = text.str.contains(NUMBER["."]), text.str.contains(NUMBER[","])
            if 2 * (point | comma).sum() < len(text):
                continue
            votes["."] += (point & ~comma).any()
            if (comma & ~point).any():
                distinct = text.unique().to_list()
                if untyped and are_lists(distinct):
                    lists = True
                    continue
                votes[","] += 1
                few_commas &= untyped and _could_be_lists(distinct)
            # A point is a decimal point anywhere but among semicolons.
            unclear = "[.,]" if delimiter == ";" or default == "," else ","
            doubtful = text.filter(point & comma & text.str.contains(unclear))
            if len(doubtful) and not (comma & ~point).any():
                either = either or (column.name, doubtful[0])
        if either and votes[","] > votes["."] and few_commas and delimiter != ";":
            raise _unclear(*either)
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if delimiter == ",":
        return "."
    if either and not default:
        raise _unclear(*either)
    return "," if lists and delimiter == ";" else default or "."


def _could_be_lists(distinct: list[str]) -> bool:
    """With few different items, even where `are_lists` finds too little to say so."""
    items = {item for cell in distinct for item in cell.split(",")}
    return all(map(_LIST.fullmatch, distinct)) and len(items) <= MOST_CHOICES


def _unclear(name: str, cell: str) -> UserError:
    return UserError(
        f"in column '{name}', '{cell}' could have a decimal mark or a thousands mark. Say which is "
        "the decimal mark, with --decimal . or --decimal ,"
    )

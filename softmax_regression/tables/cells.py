"""What a cell means, given its column's rule: a gap, a number, a date or a level."""

from collections.abc import Callable, Iterable
from unicodedata import normalize

import numpy as np
import polars as pl

from ..base.errors import UserError
from .columns import Coded
from .dates import DAY, parse_dates, typed_seconds
from .lists import are_lists, could_be_lists
from .rules import DURATION, GAPS, PLAIN, Rule
from .units import duration_seconds, without_any_unit, without_unit

FEW_ROWS = 100  # in so few, finding the distinct values costs more than it saves
ENOUGH_VOTES = 15  # for a decimal mark; a column that disagrees is refused when it is read
HUGE = 1e150  # its square is still finite

_EXPONENT = r"(?:[eE][+-]?\d+)?$"
# A number with this decimal mark. The other mark, a space or an apostrophe may group thousands.
NUMBER = {
    mark: rf"^[+\-−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '’\u00a0\u202f][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    for mark, other in (".,", ",.")
}
_NOWHERE = np.empty(0, int)

Rows = int | np.ndarray  # the number of a column's first row in its file, or those of all


def unnamed(column: pl.Series) -> pl.Series:
    """For working on: polars would take a name such as ^a$ for a pattern."""
    return column.alias("")


def as_text(column: pl.Series) -> pl.Series:
    """Without padding; a null is the empty text."""
    column = unnamed(column)
    if column.dtype.is_float():
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif column.dtype == pl.Duration:
        column = column.dt.to_string()
    return column.cast(pl.String).str.strip_chars().fill_null("")


def is_gap(text: pl.Series, rule: Rule = PLAIN) -> pl.Series:
    """Among numbers or dates."""
    return text.str.to_lowercase().is_in(rule.gap_spellings(numeric=True))


def _coded(column: pl.Series) -> tuple[np.ndarray, list[str]]:
    """A code for each row, into a list of texts."""
    if len(column) <= FEW_ROWS:
        return np.arange(len(column)), [text or "" for text in column.to_list()]
    column = unnamed(column)
    distinct = sorted(set(column.slice(0, FEW_ROWS).to_list()) - {None})  # often they are all here
    codes = column.cast(pl.Enum(distinct), strict=False) if len(distinct) < FEW_ROWS / 5 else None
    if codes is None or codes.null_count() > column.null_count():
        every = column.unique().drop_nulls()
        codes, distinct = column.cast(pl.Enum(every)), every.to_list()
    codes = codes.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.UInt32).fill_null(len(distinct))
    return codes.to_numpy(), distinct + [""] * bool(column.null_count())


def _merged(codes: np.ndarray, texts: list[str], order: Callable[[str], int] | None) -> Coded:
    levels = sorted(set(texts))
    if order:
        levels.sort(key=order)
    position = {level: at for at, level in enumerate(levels)}
    recoded = np.array([position[level] for level in texts], np.int32)
    return Coded(recoded[codes], levels, ordered=order is not None)


def _blanked(texts: list[str], rule: Rule) -> list[str]:
    gaps = {*GAPS, *rule.gaps}
    return ["" if text.lower() in gaps and text not in rule.levels else text for text in texts]


def _rank(levels: list[str]) -> Callable[[str], int]:
    rank = {level.strip(): at for at, level in enumerate(levels)}
    return lambda level: rank.get(level, len(rank))


def as_categories(column: pl.Series, merge_gaps: bool = True, rule: Rule = PLAIN) -> Coded:
    """The cleaning is done on the distinct values, which are few."""
    dtype = column.dtype
    codes, texts = _coded(column if dtype == pl.String else as_text(column))
    cleaned = [text.strip() for text in texts]
    cleaned = _blanked(cleaned, rule) if merge_gaps else cleaned
    # An accent may be typed as one character or two. Where both occur, they are one level.
    distinct_texts = set(cleaned)
    cleaned = [c if (c := normalize("NFC", text)) in distinct_texts else text for text in cleaned]
    order = _rank(dtype.categories.to_list()) if isinstance(dtype, pl.Enum) else None
    return _merged(codes, cleaned, order)


def with_gaps_merged(values: Coded, rule: Rule) -> Coded:
    blanked = _blanked(values.levels, rule)
    if blanked == values.levels:
        return values
    return _merged(values.codes, blanked, _rank(values.levels) if values.ordered else None)


def with_gaps_as(values: Coded, level: str) -> Coded:
    return _merged(values.codes, [own or level for own in values.levels], None)


def parse_numbers(
    column: pl.Series, decimal: str, rule: Rule = PLAIN
) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where there is none, and the positions of cells that are other text."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        floats = column if dtype == pl.Float64 else column.cast(pl.Float64)  # saves a call
        return floats.to_numpy(), _NOWHERE
    if dtype == pl.Duration and rule.unit in (DURATION, "day"):
        seconds = unnamed(column).dt.total_microseconds().to_numpy() / 1e6
        return seconds / (DAY if rule.unit == "day" else 1), _NOWHERE
    column = unnamed(column) if dtype == pl.String else as_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    if decimal == "." and numbers.null_count() == column.null_count():
        return numbers.to_numpy(), _NOWHERE
    doubtful = numbers.is_null() & column.is_not_null()
    if decimal == ",":
        doubtful |= column.str.contains(".", literal=True)
    cells, gaps = column.filter(doubtful), rule.gap_spellings(numeric=True)
    if all(cell.strip().lower() in gaps for cell in cells.head(5).to_list()) and all(
        cell.strip().lower() in gaps for cell in cells.unique().to_list()
    ):
        return numbers.to_numpy(), _NOWHERE
    text, where = as_text(cells), np.flatnonzero(doubtful.to_numpy())
    values, gap = numbers.to_numpy(writable=True), is_gap(text, rule).to_numpy()
    values[where] = np.where(gap, np.nan, _spelled_out(text, decimal, rule.unit))
    return values, where[np.isnan(values[where]) & ~gap]


def _spelled_out(text: pl.Series, decimal: str, unit: str) -> np.ndarray:
    """Numbers with a unit, with groups of thousands, or with a decimal comma."""
    if unit == DURATION:
        return duration_seconds(text)
    text = without_unit(text, unit) if unit else text
    digits = text.str.replace_all(rf"[^0-9eE+\-−{decimal}]", "").str.replace_many(
        [",", "−"], [".", "-"]
    )
    valid = text.str.contains(NUMBER[decimal]).to_numpy()
    return np.where(valid, digits.cast(pl.Float64, strict=False).to_numpy(), np.nan)


def without_sentinels(values: np.ndarray, sentinels: tuple[float, ...]) -> np.ndarray:
    if not sentinels:
        return values
    twins = np.array(sentinels, np.float32).tolist()  # as a column of float32 holds them
    return np.where(np.isin(values, [*sentinels, *twins]), np.nan, values)


def refuse_cell(column: pl.Series, position: int, rows: Rows, why: str) -> UserError:
    row = rows[position] if isinstance(rows, np.ndarray) else rows + position
    return UserError(
        f"row {row:,} of column '{column.name}' holds '{column[int(position)]}', {why}"
    )


def refuse_infinite(column: pl.Series, values: np.ndarray, rows: Rows = 1) -> None:
    if (huge := np.abs(values) > HUGE).any():
        why = "which is infinite or nearly so. Correct it, or leave the cell empty."
        raise refuse_cell(column, int(huge.argmax()), rows, why)


def as_numbers(
    column: pl.Series, decimal: str, first_row: Rows = 1, rule: Rule = PLAIN
) -> np.ndarray:
    """For a column that is known to hold numbers."""
    values, strays = parse_numbers(column, decimal, rule)
    if len(strays):
        unit = f" in {rule.unit}" if rule.unit else ""
        why = (
            f"which is not a number{unit} with '{decimal}' as the decimal mark. Correct it, or see "
            "--decimal and --na_values."
        )
        raise refuse_cell(column, strays[0], first_row, why)
    values = without_sentinels(values, rule.sentinels)
    refuse_infinite(column, values, first_row)
    return values


def unclear_order(name: str, cell: str) -> str:
    return (
        f"in column '{name}', '{cell}' could have the day or the month first. Write the dates as "
        "year-month-day, such as 2024-01-31."
    )


NO_DATE = "which is not a date. Correct it, or name it as a gap with --na_values."


def as_dates(column: pl.Series, rule: Rule = PLAIN, first_row: Rows = 1) -> np.ndarray:
    """For a column that is known to hold dates."""
    if column.dtype in (pl.Date, pl.Datetime, pl.Time):
        return typed_seconds(unnamed(column))
    coded = as_categories(column)
    texts = pl.Series(coded.levels, dtype=pl.String)
    dates, gap = parse_dates(texts), is_gap(texts, rule).to_numpy()
    if (stray := ~dates.found & ~gap).any():
        raise refuse_cell(column, int(stray[coded.codes].argmax()), first_row, NO_DATE)
    day_first = dates.order() if rule.day_first is None else rule.day_first
    if day_first is None and dates.ambiguous.any():
        raise UserError(unclear_order(column.name, texts[int(dates.ambiguous.argmax())]))
    return np.where(gap, np.nan, dates.seconds(day_first))[coded.codes]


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
                few_commas &= untyped and could_be_lists(distinct)
            # A point is a decimal point anywhere but among semicolons.
            unclear = "[.,]" if delimiter == ";" or default == "," else ","
            doubtful = text.filter(point & comma & text.str.contains(unclear))
            if len(doubtful) and not (comma & ~point).any():
                either = either or (column.name, doubtful[0])
        if either and votes[","] > votes["."] and few_commas and delimiter != ";":
            raise _unclear_mark(*either)
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if delimiter == ",":
        return "."
    if either and not default:
        raise _unclear_mark(*either)
    return "," if lists and delimiter == ";" else default or "."


def _unclear_mark(name: str, cell: str) -> UserError:
    return UserError(
        f"in column '{name}', '{cell}' could have a decimal mark or a thousands mark. Say which is "
        "the decimal mark, with --decimal . or --decimal ,"
    )

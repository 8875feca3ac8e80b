"""What a cell means: a gap, a number with either decimal mark, or text."""

from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import polars as pl

from ..base.errors import UserError
from .columns import Coded
from .dates import parse_dates, typed_seconds
from .rules import GAPS, PLAIN, Rule

FEW_ROWS = 100  # in so few, finding the distinct values costs more than it saves

_EXPONENT = r"(?:[eE][+-]?\d+)?$"
# A number with this decimal mark. The other mark, a space or an apostrophe may group thousands.
NUMBER = {
    mark: rf"^[+\-−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '’\u00a0\u202f][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    for mark, other in (".,", ",.")
}


def as_text(column: pl.Series) -> pl.Series:
    """Without padding; a null is the empty text."""
    if column.dtype.is_float():
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif column.dtype == pl.Duration:
        column = column.dt.to_string()
    return column.cast(pl.String).str.strip_chars().fill_null("")


def is_gap(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(GAPS)


def _coded(column: pl.Series) -> tuple[np.ndarray, list[str]]:
    """A code for each row, into a list of texts."""
    if len(column) <= FEW_ROWS:
        return np.arange(len(column)), [text or "" for text in column.to_list()]
    distinct = column.unique().drop_nulls()
    codes = column.cast(pl.Enum(distinct)).to_physical()
    if codes.null_count():
        codes = codes.cast(pl.UInt32).fill_null(len(distinct))
    return codes.to_numpy(), distinct.to_list() + [""] * bool(column.null_count())


def as_categories(column: pl.Series, merge_gaps: bool = True) -> Coded:
    """The cleaning is done on the distinct values, which are few."""
    codes, texts = _coded(column if column.dtype == pl.String else as_text(column))
    cleaned = [text.strip() for text in texts]
    if merge_gaps:
        cleaned = ["" if text.lower() in GAPS else text for text in cleaned]
    # An accent may be typed as one character or two. Where both occur, they are one level.
    distinct_texts = set(cleaned)
    cleaned = [c if (c := normalize("NFC", text)) in distinct_texts else text for text in cleaned]
    levels = sorted(set(cleaned))
    if isinstance(column.dtype, pl.Enum):
        rank = {level.strip(): at for at, level in enumerate(column.dtype.categories)}
        levels.sort(key=lambda level: rank.get(level, len(rank)))
    position = {level: at for at, level in enumerate(levels)}
    recoded = np.array([position[level] for level in cleaned], np.int32)
    return Coded(recoded[codes], levels, ordered=column.dtype == pl.Enum)


def parse_numbers(column: pl.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where there is none, and the positions of cells that are other text."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        floats = column if column.dtype == pl.Float64 else column.cast(pl.Float64)  # saves a call
        return floats.to_numpy(), np.empty(0, int)
    column = column if column.dtype == pl.String else as_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    if decimal == "." and numbers.null_count() == column.null_count():
        return numbers.to_numpy(), np.empty(0, int)
    doubtful = numbers.is_null() & column.is_not_null()
    if decimal == ",":
        doubtful |= column.str.contains(".", literal=True)
    if not doubtful.any():
        return numbers.to_numpy(), np.empty(0, int)
    where = doubtful.arg_true().to_numpy()
    text = as_text(column.gather(where))
    digits = text.str.replace_all(rf"[^0-9eE+\-−{decimal}]", "").str.replace_many(
        [",", "−"], [".", "-"]
    )
    valid = text.str.contains(NUMBER[decimal]).to_numpy()
    values = numbers.to_numpy(writable=True)
    values[where] = np.where(valid, digits.cast(pl.Float64, strict=False).to_numpy(), np.nan)
    return values, where[~valid & ~is_gap(text).to_numpy()]


def refuse_cell(column: pl.Series, position: int, first_row: int, why: str) -> UserError:
    row, cell = first_row + position, column[int(position)]
    return UserError(f"row {row:,} of column '{column.name}' holds '{cell}', {why}")


def refuse_infinite(column: pl.Series, values: np.ndarray, first_row: int = 1) -> None:
    if (huge := np.abs(values) > 1e150).any():
        why = "which is infinite or nearly so. Correct it, or leave the cell empty."
        raise refuse_cell(column, int(huge.argmax()), first_row, why)


def as_numbers(column: pl.Series, decimal: str, first_row: int = 1) -> np.ndarray:
    """For a column that is known to hold numbers."""
    values, strays = parse_numbers(column, decimal)
    if len(strays):
        why = (
            f"which is not a number with '{decimal}' as the decimal mark. Correct it, or see "
            "--decimal."
        )
        raise refuse_cell(column, strays[0], first_row, why)
    refuse_infinite(column, values, first_row)
    return values


def unclear_order(name: str, cell: str) -> str:
    return (
        f"in column '{name}', '{cell}' could have the day or the month first. Write the dates as "
        "year-month-day, such as 2024-01-31."
    )


def as_dates(column: pl.Series, rule: Rule = PLAIN, first_row: int = 1) -> np.ndarray:
    """For a column that is known to hold dates."""
    if column.dtype in (pl.Date, pl.Datetime, pl.Time):
        return typed_seconds(column)
    coded = as_categories(column)
    texts = pl.Series(coded.levels, dtype=pl.String)
    dates = parse_dates(texts)
    gap = texts.str.to_lowercase().is_in(rule.gap_spellings(numeric=True)).to_numpy()
    if (stray := ~dates.found & ~gap).any():
        why = "which is not a date. Correct it, or leave the cell empty."
        raise refuse_cell(column, int(stray[coded.codes].argmax()), first_row, why)
    day_first = dates.order() if rule.day_first is None else rule.day_first
    if day_first is None and dates.ambiguous.any():
        raise UserError(unclear_order(column.name, texts[int(dates.ambiguous.argmax())]))
    return np.where(gap, np.nan, dates.seconds(day_first))[coded.codes]


def decimal_mark(columns: Iterable[pl.Series], delimiter: str | None, default: str | None) -> str:
    """The mark that the cells show. `default` settles it where they could have either."""
    texts = [column for column in columns if column.dtype == pl.String]
    either = None
    for rows in (200, None):  # the first rows nearly always decide
        votes = {".": 0, ",": 0}
        for column in texts:
            if sum(votes.values()) >= 15:  # a column that disagrees is refused when it is read
                break
            text = column.slice(0, rows).drop_nulls()
            if not text.str.contains("[.,]").any():
                continue
            text = as_text(text)
            point, comma = text.str.contains(NUMBER["."]), text.str.contains(NUMBER[","])
            if 2 * (point | comma | is_gap(text)).sum() < len(text):
                continue
            votes["."] += (point & ~comma).any()
            votes[","] += (comma & ~point).any()
            # A point is a decimal point anywhere but among semicolons.
            unclear = "[.,]" if delimiter == ";" or default == "," else ","
            doubtful = text.filter(point & comma & text.str.contains(unclear))
            if len(doubtful):
                either = either or (column.name, doubtful[0])
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if delimiter == ",":
        return "."
    if either and not default:
        raise UserError(
            f"in column '{either[0]}', '{either[1]}' could have a decimal mark or a thousands "
            "mark. Say which is the decimal mark, with --decimal . or --decimal ,"
        )
    return default or "."

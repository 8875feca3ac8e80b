"""Deciding what a column of a training table is: numbers, categories, or of no use."""

import numpy as np
import polars as pl

from .cells import NUMBER, as_categories, parse_numbers, refuse_cell, refuse_infinite, unclear_order
from .columns import Coded, Column, Kind
from .dates import parse_dates, typed_seconds
from .rules import PLAIN, Rule

STRAY_SHARE = 0.05
MANY_VALUES = 10
IDENTIFIER_ROWS = 50

MESSAGE_WORDS = 4  # on average, in texts that repeat
MANY_MESSAGES = 20
# Scripts that have no spaces count a word for two characters.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|(?:^|\s)\W?\p{L}[\p{L}\p{M}'’]*\b"
# A number in dress: 12 kg, (1.5), $4.20, <0.1, 45%, EUR 12, 3.5-
_QUANTITY = (
    r"^(?:[A-Z]{3} |[A-Z]{0,2}\p{Sc}|[(<>=~≈≤≥+\-−'\s])*"
    r"[.,]?\d[\d.,'’\s]*(?:[\p{L}\p{Sc}%°/)*²³. ]{0,12}|-)$"
)


def type_column(column: pl.Series, decimal: str, categorical: bool, insisted: bool) -> Column:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return Column(Kind.NOTHING, left_out="neither numbers nor text")
    if categorical or column.dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return _categories(as_categories(column))
    if column.dtype == pl.Duration:
        return Column(Kind.NOTHING, left_out="dates or times")
    if column.dtype.is_temporal():
        return Column(Kind.DATE, typed_seconds(column), "dates or times")
    # Words need no parsing cell by cell, so look at the first cells before choosing a route.
    if 2 * len(parse_numbers(column.head(50), decimal)[1]) < min(50, len(column)):
        values, strays = parse_numbers(column, decimal)
        if not len(strays):
            refuse_infinite(column, values)
            return _numbers(values, insisted)
    return _text(column, decimal)


def _numbers(values: np.ndarray, insisted: bool) -> Column:
    present = values[~np.isnan(values)]
    if not len(present):
        return Column(Kind.NOTHING, left_out="empty")
    low, high = present.min(), present.max()
    if low == high and len(present) == len(values):
        return Column(Kind.NOTHING, left_out="constant")
    counts_up = high - low == len(present) - 1 and len(present) > max(3, 0.9 * len(values))
    if (
        counts_up
        and not insisted
        and np.array_equal(np.sort(present), np.round(low) + np.arange(len(present)))
    ):
        return Column(Kind.IDENTIFIER, values, "row numbers (--features insists on them)")
    return Column(Kind.NUMBER, values)


def _categories(values: Coded) -> Column:
    if len(values.levels) == 1:
        return Column(Kind.NOTHING, left_out="constant" if values.levels[0] else "empty")
    return Column(Kind.CATEGORY, values)


def _text(column: pl.Series, decimal: str) -> Column:
    values = as_categories(column)
    levels = pl.Series(values.levels, dtype=pl.String)
    present = (levels != "").to_numpy()
    counts = np.bincount(values.codes, minlength=len(levels)) * present
    total = counts.sum()

    def matching(pattern: str) -> np.ndarray:
        return levels.str.contains(pattern).to_numpy()

    dates = parse_dates(levels)
    if counts[dates.found].sum() > 0.9 * total:
        order, doubt = dates.order(), None
        if order is None and dates.ambiguous.any():
            doubt = unclear_order(column.name, levels[int(dates.ambiguous.argmax())])
        rule = PLAIN if order is None else Rule(day_first=order)
        return Column(Kind.DATE, dates.seconds(order)[values.codes], "dates or times", doubt, rule)
    numbers = ~np.isnan(parse_numbers(levels, decimal)[0])
    any_mark = numbers | matching(NUMBER["."]) | matching(NUMBER[","])
    quantities = any_mark | matching(_QUANTITY)
    few_strays = counts[~any_mark].sum() <= STRAY_SHARE * total
    many = quantities.sum() > min(MANY_VALUES, max(5, total / 2))
    if few_strays or (many and counts[quantities].sum() > 0.3 * total):
        why = (
            "which is not a number, though the column seems to hold numbers. Correct it, or "
            f"use --categorical '{column.name}' or --drop '{column.name}'."
        )
        raise refuse_cell(column, int((present & ~numbers)[values.codes].argmax()), 1, why)
    words = levels.filter(present).str.count_matches(_WORD).to_numpy().mean()
    distinct = 2 * present.sum() > total
    many_rows = len(column) >= IDENTIFIER_ROWS and total >= IDENTIFIER_ROWS / 2
    if distinct and words >= (2 if many_rows else MESSAGE_WORDS):
        return Column(Kind.TEXT, values, "free text (--text learns from it)")
    if distinct and many_rows:
        return Column(Kind.IDENTIFIER, values, "identifiers (--categorical insists on them)")
    if words >= MESSAGE_WORDS and present.sum() > MANY_MESSAGES:
        return Column(Kind.TEXT, values)
    return _categories(values)

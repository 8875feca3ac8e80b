"""Deciding what a column of a training table is: numbers, categories, or of no use."""

import numpy as np
import polars as pl

from .cells import NUMBER, as_categories, parse_numbers, refuse_cell, refuse_infinite
from .columns import Coded, Column, Kind

STRAY_SHARE = 0.05
MANY_VALUES = 10
IDENTIFIER_ROWS = 50

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d:?\d\d)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|(?:19|20)\d\d-(?:0\d|1[0-2])|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = rf"(?i)^(?:(?:{_DAY})(?:[t, ]+{_TIME})?|{_TIME})$"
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
    if column.dtype.is_temporal():
        return Column(Kind.DATE, left_out="dates or times")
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

    if counts[matching(_DATE)].sum() > 0.9 * total:
        return Column(Kind.DATE, left_out="dates or times")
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
    if len(column) >= IDENTIFIER_ROWS and 2 * present.sum() > total >= IDENTIFIER_ROWS / 2:
        return Column(Kind.TEXT, values, "identifiers or free text (--categorical insists on them)")
    return _categories(values)

"""Deciding what each column of a training table is, and by which rule its cells are read."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from .cells import (
    HUGE,
    NO_DATE,
    NUMBER,
    Rows,
    as_categories,
    is_gap,
    parse_numbers,
    refuse_cell,
    refuse_infinite,
    unclear_order,
    unnamed,
    with_gaps_merged,
    without_sentinels,
)
from .columns import Coded, Column, Kind
from .dates import DATE_WORDS, parse_dates, typed_seconds
from .identifiers import are_codes, are_digit_codes, why_identifier
from .lists import are_lists
from .rules import CELL_ERRORS, DURATION, GAPS, PLAIN, Rule
from .sentinels import find_sentinels
from .units import FEW_VALUES, QUANTITY, are_durations, usual_unit

STRAY_SHARE = 0.05
DATE_SHARE = 0.9
IDENTIFIER_ROWS = 50
MESSAGE_WORDS = 4  # on average, in texts that repeat or are few
MANY_MESSAGES = 20
WORDS_NOT_GAPS = ("na", "n/a")  # North America, or not applicable

# Scripts that have no spaces count a word for two characters.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|(?:^|\s)\W?\p{L}[\p{L}\p{M}'’]*\b"
_NAME = r"^(?:\p{Lu}\S*(?: |$)){2,3}$"
_DIGIT = re.compile(r"\d")
_FIRST_WORD = re.compile(r"[^\W\d_]+")
_NOT_A_NAME = re.compile(r"[A-Z]{3} ?[-\d]|[A-Z]{1,2}[^\w\s.-]|Rs|P[T\d]")  # EUR 5, R$5, PT5M
_DATES = "dates or times"


@dataclass(frozen=True)
class Context:
    """What is known of the table around a column."""

    given: Rule = PLAIN  # the user's own spellings of a gap
    rows: Rows = 1
    first: str | None = None  # the first column
    declared: bool = False  # text is text because the source says so
    caps: bool = True  # a gap costs no row, so a doubtful cap may become one
    file_rows: int = 0  # with those that were left out


ALONE = Context()


def type_column(
    column: pl.Series, decimal: str, categorical: bool, insisted: bool, context: Context = ALONE
) -> Column:
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return Column(Kind.NOTHING, left_out="neither numbers nor text")
    if categorical or dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return _categories(as_categories(column, merge_gaps=False), context)
    if dtype == pl.Duration:
        context = replace(context, given=replace(context.given, unit=DURATION))
    elif dtype.is_temporal():
        return Column(Kind.DATE, typed_seconds(unnamed(column)), _DATES)
    if dtype != pl.String:
        values, _ = parse_numbers(column, decimal, context.given)
        return _numbers(column, values, insisted, context)
    # Words need no parsing cell by cell, so look at the first cells before choosing a route.
    first = [cell for cell in column.slice(0, 50).to_list() if cell]
    if 2 * sum(cell.lstrip()[:1].isalpha() and len(cell) > 3 for cell in first) <= len(first):
        values, strays = parse_numbers(column, decimal, context.given)
        if not len(strays) and not np.isnan(values).all():
            if are_digit_codes(unnamed(column), context.declared):
                return _words(as_categories(column, merge_gaps=False), context)
            return _numbers(column, values, insisted, context)
    return _text(column, decimal, insisted, context)


def settle_na(columns: dict[str, Column]) -> dict[str, Column]:
    """Where NA is how a file writes its gaps, it is one among words too, unless among codes."""
    spellings = {cell for own in columns.values() for cell in own.gap_counts}

    def settled(column: Column) -> Column:
        values, rule = column.values, column.rule
        if not (rule.gapless and isinstance(values, Coded) and spellings >= {*rule.levels}):
            return column
        if all(len(level) <= 5 and level.isupper() for level in values.levels) and any(
            len(level) == 2 for level in values.levels if level not in (*rule.levels, "NO")
        ):
            return column
        rule = replace(rule, levels=(), gapless=False)
        return replace(column, values=with_gaps_merged(values, rule), rule=rule)

    return {name: settled(column) for name, column in columns.items()}


def _with_spellings(rule: Rule, counts: Counter[str]) -> Rule:
    spellings = {cell.lower() for cell in counts}.union(rule.gaps).difference(GAPS)
    return replace(rule, gaps=tuple(sorted(spellings))) if spellings else rule


def _numbers(column: pl.Series, values: np.ndarray, insisted: bool, context: Context) -> Column:
    rule, counts = context.given, Counter[str]()
    values = without_sentinels(values, rule.sentinels)
    present, low = values, values.min()
    if np.isnan(low):
        missing = np.isnan(values)
        if missing.all():
            return Column(Kind.NOTHING, left_out="empty")
        present = values[~missing]
        low = present.min()
        if len(values) - len(present) > column.null_count() and column.dtype == pl.String:
            cells = column.filter(pl.Series(missing)).to_list()
            counts.update(text for cell in cells if cell and (text := cell.strip()))
    high = present.max()
    if max(-low, high) > HUGE:
        refuse_infinite(column, values, context.rows)
    if low == high and present is values:
        return Column(Kind.NOTHING, left_out="constant")
    rule = _with_spellings(rule, counts)
    if found := find_sentinels(values, float(low), float(high), context.caps):
        for sentinel in found:
            counts[f"{sentinel:.12g}"] = int((np.abs(values - sentinel) < 0.005).sum())
        rule = replace(rule, sentinels=rule.sentinels + found)
        values = without_sentinels(values, found)
    elif not (insisted or rule.unit) and len(present) > 0.5 * len(values):
        why = why_identifier(
            present, column.name, column.name == context.first, context.file_rows or len(values)
        )
        if why and (why != "row numbers" or len(present) > 0.9 * len(values)):
            return Column(Kind.IDENTIFIER, values, f"{why} (--features insists on them)", rule=rule)
    return Column(Kind.NUMBER, values, rule=rule, gap_counts=counts)


def _categories(cells: Coded, context: Context) -> Column:
    """`cells` are as typed."""
    own = Rule(gaps=context.given.gaps)
    special = {*own.gaps, *CELL_ERRORS}
    sizes = np.bincount(cells.codes, minlength=len(cells.levels)).tolist()
    by_level = dict(zip(cells.levels, sizes, strict=True))
    counts = Counter({cell: size for cell, size in by_level.items() if cell.lower() in special})
    rule = _with_spellings(own, counts)
    gaps = {*GAPS, *rule.gaps}
    if any(cell.lower() not in gaps and any(map(str.isalpha, cell)) for cell in by_level):
        kept = set(WORDS_NOT_GAPS).difference(own.gaps)
        if levels := tuple(cell for cell in by_level if cell.lower() in kept):
            gapless = sum(cell.lower() in gaps for cell in by_level) == 1
            rule = replace(rule, levels=levels, gapless=gapless)
    values = with_gaps_merged(cells, rule)
    if len(values.levels) == 1:
        return Column(Kind.NOTHING, left_out="constant" if values.levels[0] else "empty")
    return Column(Kind.CATEGORY, values, rule=rule, gap_counts=counts)


def _words(cells: Coded, context: Context) -> Column:
    """Categories, free text or identifiers."""
    rule = Rule(gaps=context.given.gaps)
    values = with_gaps_merged(cells, rule)
    texts = [level for level in values.levels if level]
    total = len(values) - values.where(lambda level: not level).sum() * ("" in values.levels)
    distinct = 2 * len(texts) > total
    if not distinct and len(texts) <= MANY_MESSAGES:
        return _categories(cells, context)
    sample = pl.Series(texts[:: max(1, len(texts) // 500)])
    words = sample.str.count_matches(_WORD).to_numpy().mean()
    many_rows = len(values) >= IDENTIFIER_ROWS and total >= IDENTIFIER_ROWS / 2
    like_names = sample.str.contains(_NAME).to_numpy().mean() > 0.8
    if distinct and words >= (2 if many_rows else MESSAGE_WORDS) and not like_names:
        return Column(Kind.TEXT, values, "free text (--text learns from it)", rule=rule)
    if distinct and many_rows:
        why = "identifiers (--categorical insists on them)"
        return Column(Kind.IDENTIFIER, values, why, rule=rule)
    column = _categories(cells, context)
    return replace(column, kind=Kind.TEXT) if words >= MESSAGE_WORDS else column


def _may_be_measured(cell: str) -> bool:
    """A quick look: it has a digit, and starts with no word but one of a date or a currency."""
    if not _DIGIT.search(cell):
        return False
    word = _FIRST_WORD.match(cell)
    return not word or word[0].lower() in DATE_WORDS or bool(_NOT_A_NAME.match(cell))


def _text(column: pl.Series, decimal: str, insisted: bool, context: Context) -> Column:
    """Cells that are not all plain numbers."""
    cells = as_categories(column, merge_gaps=False)
    if not any(map(_may_be_measured, cells.levels)):
        return _words(cells, context)
    levels = pl.Series(cells.levels, dtype=pl.String)
    present = ~is_gap(levels, context.given).to_numpy()
    counts = np.bincount(cells.codes, minlength=len(levels)) * present
    texts, total = levels.filter(present), counts.sum()
    if not total or counts[levels.str.contains(r"\d").to_numpy()].sum() < 0.3 * total:
        return _words(cells, context)
    unit = DURATION if are_durations(texts, column.name) else usual_unit(texts)
    if not unit and (dates := _dates(column, cells, counts, context)):
        return dates
    rule = replace(context.given, unit=unit)
    values, strays = parse_numbers(levels, decimal, rule)
    bare = ~np.isnan(plain := parse_numbers(levels, decimal)[0])
    if unit:  # 0.42 beside 42% is as odd as another unit
        strays = np.union1d(strays, np.flatnonzero(bare & (plain != 0) & present))
    if not len(strays):
        return _numbers(column, values[cells.codes], insisted, replace(context, given=rule))

    def matching(pattern: str) -> np.ndarray:
        return levels.str.contains(pattern).to_numpy() & present

    numbers = (bare & present) | matching(NUMBER["."]) | matching(NUMBER[","])
    quantities = numbers | matching(QUANTITY)
    few_strays = counts[~numbers].sum() <= STRAY_SHARE * total
    many = quantities.sum() > min(FEW_VALUES, max(5, total / 2))
    if not (few_strays or unit == DURATION or (many and counts[quantities].sum() > 0.3 * total)):
        return _words(cells, context)
    if are_lists(texts.to_list()) or (
        not unit
        and are_codes(levels.filter(numbers), levels.filter(present & ~numbers), column.name)
    ):
        return _words(cells, context)
    why = (
        f"which is not a number{f' in {unit}' * bool(unit)}, though the column seems to hold such. "
        f"Correct it, name it as a gap with --na_values, or use --categorical '{column.name}' or "
        f"--drop '{column.name}'."
    )
    raise refuse_cell(column, int(np.isin(cells.codes, strays).argmax()), context.rows, why)


def _dates(column: pl.Series, cells: Coded, counts: np.ndarray, context: Context) -> Column | None:
    """`counts` are the rows of each level, and 0 for a gap."""
    levels, present = pl.Series(cells.levels, dtype=pl.String), counts > 0
    sample = levels.filter(present).gather_every(max(1, len(levels) // 100))
    if len(levels) > 200 and 2 * parse_dates(sample).found.mean() < 1:
        return None
    dates = parse_dates(levels)
    if counts[dates.found].sum() <= DATE_SHARE * counts.sum():
        return None
    order, doubt = dates.order(), None
    if (stray := present & ~dates.found).any():
        doubt = str(refuse_cell(column, int(stray[cells.codes].argmax()), context.rows, NO_DATE))
    elif order is None and dates.ambiguous.any():
        doubt = unclear_order(column.name, levels[int(dates.ambiguous.argmax())])
    seconds = np.where(present, dates.seconds(order), np.nan)[cells.codes]
    return Column(Kind.DATE, seconds, _DATES, doubt, Rule(context.given.gaps, day_first=order))

"""Finding a column that names units, such as people, which have several rows each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..tables.columns import Coded, Kind, Values, gaps
from .source import Source

MANY_VALUES = 20  # a column that is named for people needs half as many
SMALL_UNITS = 30  # rows a value; larger sets are as likely to be an ordinary category's
EVIDENCE_ROWS = 4_000
EVIDENCE_COLUMNS = 100
MOST_CANDIDATES = 30

_PEOPLE = r"subj(ect)?|patient|participant|respondent|person|individual|customer|client|user"
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uu?id|guid|identifier)( .*)?|nr"
    rf"|(\w|case|hh|fam|stud|school|obs|{_PEOPLE})id|id(num|code|no|pers)"
    rf"|({_PEOPLE}|account|member|employee|student|household|speaker)"
    r"( ?(no|nr|num|number|code|key|name))?"
)
_NEVER = re.compile(
    r"\b(zip\w*|post ?code|postal|plz|region|category|type|class|status|age|year|month|week|day"
    r"|date|hour|time)\b"
)
_PLACE = re.compile(r"\b(state|country|county|city|town|district|province|area|neighbou?rhood)\b")


@dataclass(frozen=True)
class Candidate:
    name: str
    units: np.ndarray  # a number for each row
    is_certain: bool
    is_measurement: bool  # it tells the units apart, but means something too


def first_seen_codes(keys: np.ndarray) -> np.ndarray:
    """Equal keys get one number, counted up in the order in which they first appear."""
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def unit_codes(values: Values) -> np.ndarray:
    """A row with a gap is a unit of its own."""
    keys = np.unique(_keys(values), return_inverse=True)[1]
    return first_seen_codes(np.where(gaps(values), -1 - np.arange(len(keys)), keys))


def values_of(source: Source, name: str) -> Values | None:
    """A column's values, also if the user dropped it."""
    if name in source.columns:
        return source.columns[name].values
    cells = source.untyped[name].gather(source.rows - 1)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return None
    texts = cells.cast(pl.String).str.strip_chars().replace(["", "NA", "NaN"], None)
    numbers = texts.cast(pl.Float64, strict=False)
    is_exact = numbers.null_count() == texts.null_count() and not (numbers.abs() > 2**53).any()
    return (numbers if is_exact else texts.rank("dense").cast(pl.Float64)).to_numpy()


def find_units(source: Source) -> Candidate | None:
    """The likeliest such column. One that the user dropped still ties rows together."""
    names = [name for name, own in source.columns.items() if own.kind is not Kind.DATE]
    names = sorted(
        [*names, *source.untyped], key=lambda name: not _IDENTIFIER.fullmatch(_words(name))
    )
    columns = {
        name: values
        for name in names[:EVIDENCE_COLUMNS]
        if (values := values_of(source, name)) is not None
    }
    # With an explicit time, that column is no candidate, but it is evidence of a panel.
    found = [
        candidate
        for name, units in _repeated({k: v for k, v in columns.items() if k != source.time})
        if (candidate := _judge(name, units, columns, source))
    ]
    return max(found, key=lambda own: (own.is_certain, not own.is_measurement), default=None)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", name)).lower()


def _keys(values: Values) -> np.ndarray:
    return values.codes if isinstance(values, Coded) else np.nan_to_num(values, nan=np.inf)


def _repeated(columns: dict[str, Values]) -> Iterator[tuple[str, np.ndarray]]:
    """The columns that have many values, and repeat them."""
    found = 0
    for name, values in columns.items():
        words = _words(name)
        is_named = bool(_IDENTIFIER.fullmatch(words))
        if _NEVER.search(words) or found == MOST_CANDIDATES:
            continue
        sizes = np.unique_counts(_keys(values)[~gaps(values)]).counts
        fewest = MANY_VALUES // 2 if re.search(_PEOPLE, words) else MANY_VALUES
        if len(sizes) >= fewest and sizes[sizes > 1].sum() >= (0.05 if is_named else 0.8) * len(
            values
        ):
            found += 1
            yield name, unit_codes(values)


def _judge(
    name: str, units: np.ndarray, columns: dict[str, Values], source: Source
) -> Candidate | None:
    words, sizes, own = _words(name), np.bincount(units), columns[name]
    is_place = bool(_PLACE.search(words))
    if _IDENTIFIER.fullmatch(words) and not is_place:
        is_crowded = (
            len(sizes) < 50 and sizes.mean() > 100
        )  # as a product's or a branch's number is
        return Candidate(name, units, not is_crowded or bool(re.search(_PEOPLE, words)), False)
    # Whole units, in the order of their values.
    rows = np.flatnonzero((units % -(-len(units) // EVIDENCE_ROWS) == 0) & ~gaps(own))
    rows = rows[np.argsort(_keys(own)[rows], kind="stable")][: 2 * EVIDENCE_ROWS]
    others = [_keys(values[rows]) for other, values in columns.items() if other != name]
    traits = sum(_is_trait(keys, units[rows]) for keys in others)
    is_panel = any(_numbers_the_rows(keys, units[rows]) for keys in others)
    is_small = sizes.mean() <= SMALL_UNITS and sizes.max() <= len(units) / 10
    is_measurement = not (
        isinstance(own, Coded)
        or (words.endswith("id") and is_panel)
        or _looks_like_numbering(own, units)
    )
    if is_place:
        return Candidate(name, units, False, False) if is_panel else None
    if is_small and (traits >= 2 or (traits and (is_panel or not is_measurement))):
        return Candidate(name, units, traits >= 2 + is_measurement or is_panel, is_measurement)
    is_even = is_small and sizes.var() < 0.3 * sizes.mean()  # chance would vary the sizes more
    fixes_label = is_small and _is_trait(source.labels[rows], units[rows])
    if not is_measurement and (is_even or fixes_label or (traits and is_panel) or traits >= 3):
        return Candidate(name, units, False, False)
    return None


def _is_trait(keys: np.ndarray, units: np.ndarray) -> bool:
    """Whether a column is constant inside each unit, without being worked out from its value."""
    codes, inside = np.unique(keys, return_inverse=True)[1], units[1:] == units[:-1]
    differs_by_chance = 1 - np.square(np.bincount(codes) / max(1, len(codes))).sum()
    expected = differs_by_chance * inside.sum()
    if expected < 10 or (np.diff(codes)[inside] != 0).sum() > 0.03 * expected:
        return False
    # An age band or a square follows the age smoothly; a person's traits jump from one to the next.
    by_unit = codes[np.r_[True, ~inside]]
    shuffled = np.random.default_rng(0).permutation(by_unit)
    return bool(np.abs(np.diff(by_unit)).sum() > 0.6 * np.abs(np.diff(shuffled)).sum())


def _numbers_the_rows(keys: np.ndarray, units: np.ndarray) -> bool:
    """Whether a column, such as a year or a visit, has few values and none twice in a unit."""
    if not len(units):
        return False
    distinct, codes = np.unique(keys, return_inverse=True)
    sizes = np.bincount(units)
    pairs = (sizes * (sizes - 1) / 2).sum()
    is_few = 1 < len(distinct) <= 1.5 * sizes.max() and pairs / len(distinct) >= 10
    return bool(is_few and len(np.unique(units * len(distinct) + codes)) == len(units))


def _looks_like_numbering(values: np.ndarray, units: np.ndarray) -> bool:
    """Whole numbers that rise from unit to unit, or that fill their range about evenly."""
    by_unit, sizes = values[np.unique(units, return_index=True)[1]], np.bincount(units)
    by_unit, sizes = by_unit[~np.isnan(by_unit)], sizes[~np.isnan(by_unit)]
    if (by_unit != by_unit.round()).any() or sizes.std() > sizes.mean():
        return False
    is_dense = len(by_unit) > 0.95 * np.ptp(by_unit) and sizes.var() < sizes.mean()
    return bool(np.mean(np.diff(by_unit) > 0) > 0.95 or is_dense)

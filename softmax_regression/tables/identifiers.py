"""Columns that name a row rather than describe it, and would leak the order of the file."""

import re

import numpy as np
import polars as pl

NEARLY_ALL = 0.9
ENOUGH_ROWS = 8
MOST_UNITS = 20
EXPECTED_TIES = 4  # a measurement this dense would have ties

_UNNAMED = re.compile(r"(?:column|unnamed:?|\.\.\.|__index_level_|level_)[ _]?\d+_*|", re.I)
_IDENTIFIER = re.compile(
    r"\b(?:id|ids|uid|uuid|guid|pk|serial|ssn|identifier)\b"
    r"|(?:\b(?:key|code|no|nr|nummer|ref)|#)$"
    r"|^(?:index|idx|row ?(?:names?|index)?|obs|case|record|seqn?|subject|respondent|participant"
    r"|patient|customer|user|account|ticket|phone)$"
    r"|^(?!.*(?:[ao]id|[bkw]id|acid|alid|olid|umid|[ai]pid|[lq]uid|[bg]rid|covid|\bmid)$).{1,20}id$"
)
_NUMBER = re.compile(r"\bnum(?:ber)?$")  # of an account, or a count
_MEASUREMENT = re.compile(
    r"income|salary|wage|price|cost|amount|revenue|sales|balance|value|score|weight|mass|height"
    r"|length|size|area|dist|popul|total|time|date|year|durat|pressure|temp|depth|elevat|altit|mile"
    r"|volume|spen[dt]|\b(?:age|count|days?|pop|of)\b"
)
_TYPO = r"^[0-9OoIl.,\- ]+$"
_CODE = (
    r"^\p{L}[\p{L}0-9 ./_\-]*[0-9]|^[0-9]+[/_\-]?\p{L}+[0-9]|^[0-9]{3,}[\-/]?[A-J]$|^[0-9]+_[0-9]"
)


def _words(name: str) -> str:
    """CustomerID and customer_id are both 'customer id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.sub(r"[\s_.\-]+", " ", spaced).strip().lower()


def is_unnamed(name: str) -> bool:
    """Or named by a program, for want of a name."""
    return bool(_UNNAMED.fullmatch(name.strip()))


def named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(_words(name)))


def why_identifier(values: np.ndarray, name: str, is_first: bool, file_rows: int) -> str | None:
    """For numbers without gaps, in the file's order."""
    if name.lower() in ("rownames", "row.names"):
        return "identifiers"
    count, start = len(values), values[:100].tolist()
    if count <= 3 or not all(map(float.is_integer, start)):
        return None
    if (
        is_unnamed(name)
        and is_first
        and count >= ENOUGH_ROWS
        and np.mean(np.diff(start) == 1) > 0.5
    ):
        return "row numbers"  # also those of frames that were joined
    if 2 * len(set(start)) < len(start) or (values != values.round()).any():
        return None
    ordered = np.sort(values)
    steps, span = np.diff(ordered), ordered[-1] - ordered[0]
    ties = np.count_nonzero(steps == 0)
    if not ties and span < file_rows < 10 * count:
        return "row numbers"
    if ties > (1 - NEARLY_ALL) * count or count < ENOUGH_ROWS:
        return None
    if named_as_identifier(name) or (is_unnamed(name) and is_first):
        return "identifiers"
    if _NUMBER.search(_words(name)) and (is_first or ordered[-1] < 10 * ordered[0]):
        return "identifiers"
    if _MEASUREMENT.search(_words(name)):
        return None
    # Values drawn at random as closely as these would tie about this often.
    step = np.median(steps[steps > 0])
    too_few_ties = count / (3 * step) >= max(EXPECTED_TIES, 5 * ties)
    in_order = np.diff(values)
    sorted_ = min(np.mean(in_order < 0), np.mean(in_order > 0)) <= 0.02
    even = not ties and count >= 20 and steps.max() < 15 * step  # a measurement has tails
    return "identifiers" if sorted_ and (too_few_ties or (even and is_first)) else None


def are_codes(numbers: pl.Series, others: pl.Series, name: str) -> bool:
    """Whether distinct texts, some of them numbers, are codes such as PC 17599 and 113803."""
    if not numbers.str.contains("^[0-9]+$").all():
        return False
    endings = set(others.str.extract(r"^[0-9]+ ?(\p{L}.*)").drop_nulls().to_list())
    letters = {ending for ending in endings if len(ending) == 1 and ending.isupper()}
    if len(endings) > MOST_UNITS or len(letters - {*"KMBTOI"}) > 2:  # addresses, or seats
        return True
    codes = others.str.contains(_CODE) & ~others.str.contains(_TYPO)
    return named_as_identifier(name) or codes.sum() >= max(2, len(others) / 2)


def are_digit_codes(cells: pl.Series, declared: bool) -> bool:
    """Digits of one length, such as postcodes: with a leading zero, or `declared` to be text."""
    first = cells.head(20).to_list()
    if not all(cell is None or (cell.strip().isdigit() and len(cell) > 2) for cell in first):
        return False
    digits = cells.filter(cells.str.contains("[0-9]")).str.strip_chars()
    lengths = digits.str.len_bytes().unique()
    if len(lengths) != 1 or not digits.str.contains("^[0-9]+$").all():
        return False
    only_digits = len(digits) == cells.count()  # otherwise a '?' explains why they are text
    return (declared and only_digits) or (lengths[0] > 3 and digits.str.starts_with("0").any())

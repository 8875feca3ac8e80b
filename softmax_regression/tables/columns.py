"""Typed columns: what the reader hands on."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from unicodedata import normalize

import numpy as np

from .rules import PLAIN, Rule


def _by_value(text: str) -> object:
    """What a data frame or a workbook may have made of a text: 1 of 1.0 or 01, True of TRUE."""
    try:
        return float(text) if len(text) < 16 else text
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else normalize("NFC", text)


def in_order(texts: list[str]) -> list[str]:
    """Sorted by value if all are numbers, else as text. A gap comes last."""
    numeric = all(
        isinstance(value := _by_value(text), float) and value == value for text in texts if text
    )
    return sorted(texts, key=lambda text: (not text, float(text) if numeric and text else 0, text))


class Positions:
    """Finds a text in a list: as it is, or else by a value that only one of them has."""

    def __init__(self, texts: list[str]) -> None:
        self._exact = {text: at for at, text in enumerate(texts)}

    @cached_property
    def _alike(self) -> dict[object, int]:
        values = [(_by_value(text), at) for text, at in self._exact.items()]
        counts = Counter(value for value, _ in values)
        return {value: at for value, at in values if counts[value] == 1}

    def of(self, text: str) -> int:
        return self._exact[text] if text in self._exact else self._alike.get(_by_value(text), -1)


@dataclass(frozen=True)
class Coded:
    """A column of text: a code for each row, into `levels`. The empty text is a gap."""

    codes: np.ndarray
    levels: list[str]
    ordered: bool = False  # the source declares the order of the levels

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Coded:
        return Coded(self.codes[rows], self.levels, self.ordered)

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        return np.array([test(level) for level in self.levels], bool)[self.codes]

    def positions_in(self, known: Positions) -> np.ndarray:
        """Each row's position among the known texts, or -1."""
        return np.array([known.of(level) for level in self.levels], np.int32)[self.codes]


Values = np.ndarray | Coded  # numbers are float64, with NaN for a gap


class Kind(StrEnum):
    NUMBER = auto()
    CATEGORY = auto()
    TEXT = auto()  # words to learn from; coded, and used as a category if the texts repeat enough
    DATE = auto()  # seconds since 1970, in local time
    IDENTIFIER = auto()  # numbers or coded
    NOTHING = auto()


@dataclass(frozen=True)
class Column:
    kind: Kind
    values: Values | None = None
    left_out: str | None = None  # why it is no feature by default
    doubt: str | None = None  # the error to raise if it is used: day and month look alike
    rule: Rule = PLAIN
    gap_counts: Mapping[str, int] = field(default_factory=dict)  # by spelling, if not empty


def gaps(values: Values) -> np.ndarray:
    return values.where(lambda level: not level) if isinstance(values, Coded) else np.isnan(values)

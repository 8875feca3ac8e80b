"""One aspect of a date: its month, weekday or hour as 0/1 features, or a trend."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from ..tables.columns import Kind, Values
from .term import Caution, Columns, Entry, Term, Unit, require

HOUR, DAY, YEAR = 3_600, 86_400, 31_556_952  # seconds
TREND_POINTS = 12
CYCLES = {
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": [f"{hour:02}:00" for hour in range(24)],
}


def _place(seconds: np.ndarray, cycle: str) -> np.ndarray:
    if cycle == "hour":
        return (seconds // HOUR % 24).astype(int)
    days = (seconds // DAY).astype(int)
    if cycle == "weekday":
        return (days + 3) % 7  # 1970 began on a Thursday
    return days.astype("M8[D]").astype("M8[M]").astype(int) % 12


@dataclass(frozen=True)
class Date(Term):
    column: str
    aspect: str  # a cycle, or "trend"
    low: float  # the training range, in seconds since 1970
    high: float
    size: float = 1.0  # multiplies the features: the larger, the less a penalty holds them back

    kind, heading, gaps_become = "date", "Dates", "as no date"

    @classmethod
    def fit(cls, column: str, seconds: np.ndarray, aspect: str) -> Self | None:
        """None if that aspect is the same in all rows."""
        seconds = seconds[~np.isnan(seconds)]
        values = seconds if aspect == "trend" else _place(seconds, aspect)
        if not len(values) or values.min() == values.max():
            return None
        return cls(f"{column} ({aspect})", column, aspect, *map(float, np.sort(seconds)[[0, -1]]))

    @property
    def inputs(self) -> dict[str, Kind]:
        return {self.column: Kind.DATE}

    @property
    def features(self) -> list[str]:
        if self.aspect == "trend":
            return [self.name]
        return [f"{self.name}={place}" for place in CYCLES[self.aspect]]

    @property
    def slots(self) -> int:
        return 1

    def _seconds(self, columns: Columns) -> np.ndarray:
        return cast(np.ndarray, columns[self.column])

    def encode(self, columns: Columns) -> Iterator[Entry]:
        seconds = self._seconds(columns)
        if self.aspect == "trend":
            # -1 to 1 in training. It runs on for as long again, and is level after that.
            along = (2 * seconds - self.low - self.high) / (self.high - self.low)
            yield 0, np.nan_to_num(along).clip(-3, 3) * self.size
        else:
            yield _place(np.nan_to_num(seconds), self.aspect), ~np.isnan(seconds) * self.size

    def units(self) -> list[Unit]:
        if self.aspect != "trend":
            return [Unit(scale=1 / self.size, spread=self.size)] * len(self.features)
        middle, half = (self.high + self.low) / 2 / YEAR, (self.high - self.low) / 2 / YEAR
        return [Unit(1970 + middle, half / self.size, 0.0, self.size / 3**0.5)]  # in years

    def cautions(self, columns: Columns) -> Iterator[Caution]:
        seconds, span = self._seconds(columns), self.high - self.low
        yield np.isnan(seconds), f"{self.column} is missing"
        if self.aspect == "trend":
            far = (seconds < self.low - span) | (seconds > self.high + span)
            yield far, f"{self.column} is far outside the training period"

    def grid(self, columns: Columns) -> dict[str, Values]:
        """Dates near the end of training that differ in this aspect, and little in the others."""
        if self.aspect == "trend":
            return {self.column: np.linspace(self.low, self.high, TREND_POINTS)}
        last = np.datetime64(int(self.high), "s")
        if self.aspect == "month":
            firsts = (last.astype("M8[Y]").astype("M8[M]") + np.arange(12, dtype="m8[M]")).astype(
                "M8[D]"
            )
            days = np.busday_offset(firsts, 1, "forward", weekmask="Wed")
        else:
            first = last.astype("M8[M]").astype("M8[D]")
            monday = np.busday_offset(first, 0, "forward", weekmask="Mon")
            later = np.arange(7) if self.aspect == "weekday" else np.full(24, 2)
            days = monday + later.astype("m8[D]")
        hours = np.arange(24) * HOUR if self.aspect == "hour" else self.high % DAY
        return {self.column: days.astype(float) * DAY + hours}

    def ticks(self, grid: Values) -> list[str]:
        seconds = cast(np.ndarray, grid)
        if self.aspect != "trend":
            return [CYCLES[self.aspect][place] for place in _place(seconds, self.aspect)]
        unit = "M8[D]" if self.high - self.low > TREND_POINTS * DAY else "M8[m]"
        return [str(date) for date in seconds.astype(int).astype("M8[s]").astype(unit)]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        term = super().from_json(stored)
        require(term.aspect in (*CYCLES, "trend") and 0 < term.size < math.inf, term.name)
        require(-math.inf < term.low < term.high < math.inf, term.name)
        return term

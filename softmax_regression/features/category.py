"""A category: a 0/1 feature for each level, and one for all the pooled levels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from ..base.wording import counted
from ..tables.columns import Coded, Kind, Positions, Values, gaps, in_order
from .arithmetic import Expression, Lookup
from .term import Caution, Columns, Entry, Term

LONG_LIST = 50  # levels; in a longer list,
RARE_BELOW = 5  # those with fewer rows than this are pooled
# Pooled levels may be personal, such as e-mail addresses, and an unseen level is encoded as they
# are. So this stands in for them all. No cell can match it, since cells lose their padding.
UNLISTED = " (rare)"


@dataclass(frozen=True)
class Category(Term):
    levels: list[str]
    pooled: list[str] = field(default_factory=list)  # [UNLISTED]; an older file may list them
    baseline: list[str] = field(default_factory=list)  # a first level that gets no feature
    pooled_count: int = 0

    kind, heading, gaps_become = "category", "Categories", "as a category"

    @classmethod
    def fit(
        cls,
        name: str,
        values: Coded,
        weights: np.ndarray | None,
        drop_first: bool,
        is_text: bool = False,
    ) -> Self | None:
        """None if only one level occurs. A free text that few rows hold is never stored."""
        size = len(values.levels)
        counts = np.maximum(
            np.bincount(values.codes, minlength=size), np.bincount(values.codes, weights, size)
        )
        seen = {level: count for level, count in zip(values.levels, counts, strict=True) if count}
        if len(seen) < 2:
            return None
        rare = {level for level in seen if level and seen[level] < RARE_BELOW}
        if is_text and len(rare) == len(seen):
            return None
        if not is_text and (len(seen) <= LONG_LIST or len(rare) in (1, len(seen))):
            rare = set()
        levels = [level for level in seen if level not in rare]
        levels = levels if values.ordered else in_order(levels)
        return cls(
            name, levels[drop_first:], [UNLISTED] * bool(rare), levels[:drop_first], len(rare)
        )

    @property
    def inputs(self) -> dict[str, Kind]:
        return {self.name: Kind.CATEGORY}

    @property
    def features(self) -> list[str]:
        shown = [level or "(missing)" for level in self.levels] + ["(rare)"] * bool(self.pooled)
        return [f"{self.name}={level}" for level in shown]

    @property
    def slots(self) -> int:
        return 1

    @cached_property
    def known(self) -> Positions:
        return Positions(self.levels + self.pooled + self.baseline)

    def _positions(self, columns: Columns) -> np.ndarray:
        return cast(Coded, columns[self.name]).positions_in(self.known)

    def encode(self, columns: Columns) -> Iterator[Entry]:
        positions, count = self._positions(columns), len(self.levels)
        in_pool = (positions >= count) & (positions < count + len(self.pooled))
        own = np.where(positions < count, positions, -1)
        own = np.where(in_pool | ((positions < 0) & bool(self.pooled)), count, own)
        yield own.clip(0), own >= 0

    def arithmetic(self, weights: np.ndarray) -> Expression:
        table = dict.fromkeys(self.baseline, 0.0) | dict(
            zip(self.levels, weights.tolist(), strict=False)
        )
        return Lookup(self.name, table, float(weights[-1]) if self.pooled else 0.0)

    def cautions(self, columns: Columns) -> Iterator[Caution]:
        missing = gaps(columns[self.name])
        unseen = "a rare or unseen" if UNLISTED in self.pooled else "an unseen"
        yield (self._positions(columns) < 0) & ~missing, f"{self.name} has {unseen} category"
        if self.known.of("") < 0:
            yield missing, f"{self.name} is missing, as it never was in training"

    def grid(self, columns: Columns) -> dict[str, Values]:
        levels = self.baseline + self.levels
        return {self.name: Coded(np.arange(len(levels)), levels)}

    def describe(self) -> str:
        count = self.pooled_count or len(self.pooled)
        pooled = f", {count:,} rare ones pooled" if count else ""
        return f"{self.name} ({counted(len(self.baseline + self.levels), 'level')}{pooled})"

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        term = super().from_json(stored)
        texts = [term.name, *term.levels + term.pooled + term.baseline]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"the levels of column '{term.name}' are not all text")
        return term

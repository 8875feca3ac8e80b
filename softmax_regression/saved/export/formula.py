"""All that an exporter needs to know of a model."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np

from ...base.errors import UserError
from ...features.arithmetic import Expression, lookups
from ...features.layout import Features
from ...features.term import Term
from ...tables.columns import Positions
from ...tables.rules import Rule, rule_of
from ..costs import Costs
from ..records import gap_level

MOST_WEIGHTS = 2_000_000  # features x classes
SHORT_NUMBER = 16  # characters; a longer one may be a code that a float would round


def arithmetic_of(term: Term, weights: np.ndarray, wanted: str) -> list[Expression]:
    """An expression for each row of `weights`."""
    expressions = [term.arithmetic(row) for row in weights]
    if expressions[0] is None:
        raise UserError(
            f"{wanted} cannot express the {term.kind} term '{term.name}'. Predict with load or "
            "predict.py, or train without that term."
        )
    return [expression for expression in expressions if expression is not None]


def sentinels_of(origin: dict[str, Any], column: str) -> list[float]:
    """The numbers that stand for a gap, also as a column of float32 holds them."""
    own = rule_of(origin, column).sentinels
    return sorted({*map(float, own), *np.array(own, np.float32).tolist()})


class Levels:
    """A category's levels, and the other ways in which typed data writes them."""

    def __init__(self, names: list[str], rule: Rule) -> None:
        self.names, known = names, Positions(names)
        self.gap = known.of(gap_level(rule))
        self.by_text = {name: at for at, name in enumerate(names)}
        others = [normalize(form, name) for name in names for form in ("NFC", "NFD")]
        others += [case(word) for word in ("true", "false") for case in (str, str.title, str.upper)]
        self.by_text |= {text: at for text in others if (at := known.of(text)) >= 0}
        numbers = []
        for at, name in enumerate(names):
            with suppress(ValueError):
                if len(name) < SHORT_NUMBER and np.isfinite(float(name)):
                    numbers.append((float(name), at))
        counts = Counter(number for number, _ in numbers)
        self.by_value = {number: at for number, at in numbers if counts[number] == 1}


@dataclass(frozen=True)
class Formula:
    features: Features
    origin: dict[str, Any]
    weight: np.ndarray
    bias: np.ndarray  # with any change of priors
    class_names: list[str]
    classes: np.ndarray
    costs: Costs | None

    def __post_init__(self) -> None:
        if self.weight.size > MOST_WEIGHTS:
            raise UserError(
                f"the model has {self.weight.size:,} weights; the limit for an export is "
                f"{MOST_WEIGHTS:,}. Predict with load or predict.py."
            )

    def terms(self, wanted: str) -> Iterator[list[Expression]]:
        """Each term's part of each class's logit."""
        for term, where in self.features.placed:
            yield arithmetic_of(term, self.weight[:, where], wanted)

    @cached_property
    def levels(self) -> dict[str, Levels]:
        found: dict[str, dict[str, float]] = {}
        for term, where in self.features.placed:
            for node in lookups(term.arithmetic(np.ones(where.stop - where.start)) or 0.0):
                found.setdefault(node.column, {}).update(node.table)
        return {
            column: Levels(list(table), rule_of(self.origin, column))
            for column, table in found.items()
        }

    @property
    def answers(self) -> np.ndarray:
        """What `predicted` can be, all of one type."""
        if self.costs is None:
            typed, names = self.classes, self.class_names
        else:
            typed, names = self.costs.labels(self.classes), self.costs.decisions
        return np.array(names, object) if typed.dtype == object else typed

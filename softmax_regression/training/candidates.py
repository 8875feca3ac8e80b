"""The curves, pairs and dates that a model might gain from, ranked by its residuals."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from ..datasets.encoded import as_dense
from ..datasets.source import Sample
from ..features.basis import Basis, Levels, Ramps, knots_of
from ..features.curve import Curve
from ..features.date import CYCLES, Date
from ..features.layout import Features
from ..features.number import Number
from ..features.pair import Pair
from ..features.term import Term
from ..tables.columns import Coded, Kind, Positions
from .evidence import Block, Cases
from .screening import pair_gains, single_gains

CURVE_RAMPS = (4, 12, 24)  # each curve takes the number with the most evidence
PAIR_RAMPS = (1, 3, 7)  # on either side of a pair
CURVE_TAIL, PAIR_TAIL = 0.005, 0.02  # the share of rows beyond each outer knot
PAIR_LEVELS = 12  # a category's commonest
NAMED_LEVELS = 20
CURVE_COLUMNS = 200  # that are tried; of more, those most related to the label
PAIR_FUNCTIONS = 400  # of the bases whose products are tried, at each number of ramps
CURVE_FEATURES, PAIR_FEATURES = 600, 300  # that a search adds
POSTERIOR_ENTRIES = 2**25  # classes x features^2; with many classes, this lowers those two
MOST_PAIRS = 40
RANKING_ROWS = 4_000
CURVE_ENTRY = 0.0
PAIR_ENTRY = 1.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """Bases are made once, from the rows of `sample`, and never from their labels."""

    sample: Sample
    linear: dict[str, Term]  # the columns that may bend or pair
    _made: dict[tuple[object, ...], tuple[Basis, np.ndarray] | None] = field(default_factory=dict)

    def curves(self, cases: Cases, log_p: np.ndarray, taken: set[str]) -> list[Block]:
        names = [name for name, term in self.linear.items() if isinstance(term, Number)]
        names = [name for name in names if name not in taken]
        tried = self._ranked(cases, names, CURVE_COLUMNS)[:CURVE_COLUMNS]
        found = [self.curve(cases, log_p, name, len(names)) for name in tried]
        found = [block for block in found if block and block.promise > CURVE_ENTRY]
        return _affordable(cast(list[Block], found), _room(cases, CURVE_FEATURES))

    def curve(self, cases: Cases, log_p: np.ndarray, name: str, rivals: int = 0) -> Block | None:
        line, forms = self.linear.get(name), list[Block]()
        if not isinstance(line, Number):
            return None
        straight = next(line.encode({name: self.sample.values(name)}))[1] * line.scale
        straight = ((straight - straight.mean()) / (line.deviation or 1)).astype(np.float32)
        for count in CURVE_RAMPS:
            made = self._basis(name, count, CURVE_TAIL)
            if made and len(made[1]) > max((len(form.x) for form in forms), default=1):
                evidence, variance = single_gains(cases, log_p, made[1], straight)
                term = Curve(name, line, cast(Ramps, made[0]))
                forms.append(Block(term, made[1], variance, "curve", rivals, evidence))
        return max(forms, key=lambda form: form.promise, default=None)

    def pairs(self, cases: Cases, log_p: np.ndarray, taken: set[frozenset[str]]) -> list[Block]:
        names = self._ranked(cases, list(self.linear), PAIR_FUNCTIONS // max(PAIR_RAMPS))
        best: dict[frozenset[str], tuple[float, float, int]] = {}
        for count in PAIR_RAMPS if self._has_numbers else PAIR_RAMPS[:1]:
            tried, bases, width = [], [], 0
            for name in names:
                if made := self._basis(name, count, PAIR_TAIL):
                    if (width := width + len(made[1])) > PAIR_FUNCTIONS:
                        break
                    tried.append(name)
                    bases.append(made[1])
            if len(bases) < 2:
                continue
            evidences, variances = pair_gains(cases, log_p, bases)
            for a, b in np.argwhere(np.triu(evidences, 1) > PAIR_ENTRY):
                both = frozenset((tried[a], tried[b]))
                if both not in taken and evidences[a, b] > best.get(both, (0,))[0]:
                    best[both] = float(evidences[a, b]), float(variances[a, b]), count
        rivals = math.comb(min(len(names), PAIR_FUNCTIONS), 2)
        ranked = sorted(best.items(), key=lambda item: -item[1][0])[: 2 * MOST_PAIRS]
        chosen, room = list[Block](), _room(cases, PAIR_FEATURES)
        for both, (evidence, variance, count) in ranked:
            found = (self._basis(name, count, PAIR_TAIL) for name in self.linear if name in both)
            sides = list(filter(None, found))
            width = len(sides[0][1]) * len(sides[1][1])
            if width <= room and len(chosen) < MOST_PAIRS:
                term, x = _product(*sides)
                chosen.append(Block(term, x, variance, f"pair {count}", rivals, evidence))
                room -= width
        return chosen

    def pair(self, cases: Cases, log_p: np.ndarray, names: tuple[str, str]) -> Block | None:
        forms = []
        for count in PAIR_RAMPS:
            first, second = (self._basis(name, count, PAIR_TAIL, NAMED_LEVELS) for name in names)
            if first and second:
                evidence, variance = (
                    own[0, 1] for own in pair_gains(cases, log_p, [first[1], second[1]])
                )
                forms.append((float(evidence), float(variance), count, first, second))
        if not forms:
            return None
        evidence, variance, count, first, second = max(forms, key=lambda form: form[0])
        return Block(*_product(first, second), variance, f"pair {count}", 0, evidence)

    def dates(self, cases: Cases, log_p: np.ndarray) -> list[Block]:
        found = []
        for term, x in self._dates:
            evidence, variance = single_gains(cases, log_p, x)
            if evidence > 0:
                found.append(Block(term, x, variance, term.name, len(self._dates), evidence))
        return _affordable(found, _room(cases, CURVE_FEATURES))

    @cached_property
    def _dates(self) -> list[tuple[Term, np.ndarray]]:
        source, terms = self.sample.source, list[Term]()
        for name, column in source.columns.items():
            if column.kind is Kind.DATE and column.values is not None and not column.doubt:
                seconds = cast(np.ndarray, self.sample.values(name))
                aspects = [*CYCLES, *["trend"] * (name == source.time)]
                terms += filter(None, (Date.fit(name, seconds, aspect) for aspect in aspects))
        return [
            (
                term,
                as_dense(Features([term]).encode(self.sample.columns(term.inputs), np.float32)).T,
            )
            for term in terms
        ]

    @cached_property
    def _has_numbers(self) -> bool:
        return any(isinstance(term, Number) for term in self.linear.values())

    def _basis(
        self, name: str, ramps: int, tail: float, levels: int = PAIR_LEVELS
    ) -> tuple[Basis, np.ndarray] | None:
        """With its functions x rows. None if the column is constant here."""
        if name not in self.linear:
            return None
        key = (name, ramps, tail) if isinstance(self.linear[name], Number) else (name, levels)
        if key not in self._made:
            values, weights = self.sample.values(name), self.sample.weights
            basis: Basis | None = None
            if isinstance(values, Coded):
                known = cast(Coded, self.linear[name].grid({name: values})[name]).levels
                counts = np.bincount(
                    values.positions_in(Positions(known)) + 1, weights, len(known) + 1
                )[1:]
                common = [known[at] for at in np.sort(np.argsort(-counts, kind="stable")[:levels])]
                basis = Levels.fit(name, values, weights, common)
            elif len(knots := knots_of(values, weights, ramps, tail)) > 1:
                basis = Ramps.fit(name, values, weights, knots)
            self._made[key] = (
                (basis, basis.values({name: values}).astype(np.float32)) if basis else None
            )
        return self._made[key]

    def _ranked(self, cases: Cases, names: list[str], enough: int) -> list[str]:
        """If there are more than enough, by how much a column, or its square, differs by class."""
        if len(names) <= enough:
            return names
        rows = np.flatnonzero(cases.weights)
        rows = rows[:: math.ceil(len(rows) / RANKING_ROWS)]
        some, y, weights = self.sample.subset(rows), cases.y[rows], cases.weights[rows]
        totals = np.bincount(y, weights, len(cases.classes)) + 1e-12

        def between_classes(x: np.ndarray) -> float:
            x = x - weights @ x / weights.sum()
            sums = np.bincount(y, weights * x, len(totals))
            return float((sums**2 / totals).sum() / (weights @ x**2 + 1e-30))

        def strength(name: str) -> float:
            values, term = some.values(name), self.linear[name]
            if isinstance(values, Coded):
                common = np.argsort(-np.bincount(values.codes))[:2]
                return sum(between_classes(values.codes == code) for code in common)
            line = cast(Number, term)
            z = np.nan_to_num((values - line.mean) / (line.deviation or 1)).clip(-3, 3)
            return between_classes(z) + between_classes(z * z)

        return sorted(names, key=strength, reverse=True)


def _product(
    first: tuple[Basis, np.ndarray], second: tuple[Basis, np.ndarray]
) -> tuple[Term, np.ndarray]:
    x = first[1][:, None] * second[1]
    return Pair.of(first[0], second[0]), x.reshape(-1, x.shape[-1])


def _room(cases: Cases, features: int) -> int:
    widest = math.sqrt(POSTERIOR_ENTRIES / len(cases.distinct))
    return int(features * min(1, widest / (CURVE_FEATURES + PAIR_FEATURES)))


def _affordable(blocks: list[Block], room: int) -> list[Block]:
    """The most promising that fit in so many features."""
    blocks = sorted(blocks, key=lambda block: -block.promise)
    return blocks[: np.searchsorted(np.cumsum([len(block.x) for block in blocks]), room, "right")]

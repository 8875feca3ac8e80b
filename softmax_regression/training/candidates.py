"""The curves, pairs and dates that a model might gain from, ranked by its residuals."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self, cast

import numpy as np

from ..datasets.encoded import as_dense
from ..datasets.source import Sample
from ..features.basis import Basis, Levels, Ramps, knots_of
from ..features.category import Category
from ..features.curve import Curve
from ..features.date import CYCLES, Date
from ..features.layout import Features
from ..features.number import Number
from ..features.pair import Pair
from ..features.term import Term
from ..tables.columns import Coded, Kind, Positions
from .evidence import WIDEST_LINEAR, Block, Cases
from .screening import Gains, Residuals
from .shortlist import strengths, z_scores

CURVE_RAMPS = (6, 16)  # each curve takes the number with the most evidence
CURVE_TAIL, PAIR_TAIL = 0.005, 0.02  # the share of rows beyond each outer knot
PAIR_LEVELS = 12  # a category's commonest
NAMED_LEVELS = 20
CURVE_FEATURES, PAIR_FEATURES = 600, 200  # that one stage of a search adds
ROOMY_ROWS, LEAST_ROOM = 50_000, 0.4  # a longer table gets fewer, down to that share
POSTERIOR_ENTRIES = 2**25  # classes x features^2; with many classes, this lowers those two
MOST_PAIRS = 40
QUADRATIC_NUMBERS = 60  # of more, the few that a quadratic has room for would be arbitrary
SQUARE_VARIANCE = 0.02  # of a ramp, against a product's: the curve then bends as a square would
CURVE_ENTRY, PAIR_ENTRY, DATE_ENTRY = 0.0, 1.0, 2.0  # the log evidence that earns a place in a fit

Side = tuple[Basis, np.ndarray]  # with its functions x rows
Taken = Collection[frozenset[str]]  # the columns of each term that a model has already


class Effort(NamedTuple):
    """How much is tried. Of more columns, the most promising are taken."""

    curve_columns: int = 200
    # The ramps on either side of a pair, and the functions whose products are tried with so many.
    pair_functions: tuple[tuple[int, int], ...] = ((1, 400), (3, 240), (7, 140))
    products: int = 2**35  # multiplications, to look for pairs among yet more columns


SEARCH = Effort()


class Form(NamedTuple):
    """One way to make a term. Its features are only made if it is taken."""

    promise: float
    width: int
    make: Callable[[], Block]

    @classmethod
    def of(cls, block: Block) -> Self:
        return cls(block.promise, len(block.x), lambda: block)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Bases are made once, from the rows of `sample`, and never from their labels."""

    sample: Sample
    linear: dict[str, Term]  # the columns that may bend or pair
    effort: Effort
    _made: dict[tuple[object, ...], Side | None] = field(default_factory=dict)
    _strengths: dict[Cases, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, sample: Sample, features: Features, effort: Effort | None = None) -> Self:
        """For the model's numbers and categories. A text that serves as a category is no pair's."""
        lines = (term.line if isinstance(term, Curve) else term for term in features.terms)
        columns = sample.source.columns
        linear: dict[str, Term] = {
            term.name: term
            for term in lines
            if isinstance(term, Number | Category) and columns[term.name].kind is not Kind.TEXT
        }
        return cls(sample, linear, effort or SEARCH)

    def curves(self, residuals: Residuals, taken: Taken = ()) -> list[Block]:
        names = [name for name in self._numbers if {name} not in taken]
        most = self.effort.curve_columns
        tried = self._ranked(residuals.cases, names, most)[:most]
        found = [self._curve_forms(residuals, name, len(names)) for name in tried]
        return _affordable(found, CURVE_ENTRY, self._room(residuals, CURVE_FEATURES))

    def curve(self, residuals: Residuals, name: str) -> Block | None:
        return _best(self._curve_forms(residuals, name, 0))

    def _curve_forms(self, residuals: Residuals, name: str, rivals: int) -> list[Form]:
        if not isinstance(line := self.linear.get(name), Number):
            return []
        made = filter(None, (self._basis(name, count, CURVE_TAIL) for count in CURVE_RAMPS))
        if not (bases := list({len(x): (ramps, x) for ramps, x in made if len(x) > 1}.values())):
            return []
        # Among so many, a line is held back too hard to do its work, and ramps may do it instead.
        is_free = len(self.linear) <= WIDEST_LINEAR
        straight = z_scores(line, self.sample).astype(np.float32) if is_free else None
        gains = np.transpose(residuals.gains([x for _, x in bases], straight)).tolist()
        return [
            Form.of(
                Block(Curve(name, line, cast(Ramps, ramps)), x, variance, "curve", rivals, gain)
            )
            for (ramps, x), (gain, variance) in zip(bases, gains, strict=True)
        ]

    def pairs(self, residuals: Residuals, taken: Taken = ()) -> list[Block]:
        """Coarse forms are tried for many columns, and finer ones for those that showed most."""
        plan = self.effort.pair_functions if self._numbers else self.effort.pair_functions[:1]
        names = self._ranked(residuals.cases, list(self.linear), plan[0][1] // PAIR_LEVELS)
        rivals = math.comb(len(names), 2)
        # Among very many, chance would fill every place, and such pairs would hide a true one.
        entry = max(PAIR_ENTRY, math.log((rivals + 1) / MOST_PAIRS) - 1)
        found = defaultdict[frozenset[str], list[Form]](list)
        for count, room in plan:
            sides = []
            for side in filter(None, (self._basis(name, count, PAIR_TAIL) for name in names)):
                if (room := room - len(side[1])) < 0:
                    break
                sides.append(side)
            if len(sides) < 2:
                break
            gains = residuals.pair_gains([x for _, x in sides])
            names, evidence = [basis.column for basis, _ in sides], np.triu(gains.evidence, 1)
            for a, b in np.argwhere(evidence > entry).tolist():
                if (both := frozenset((names[a], names[b]))) not in taken:
                    found[both].append(self._pair_form(sides, gains, a, b, count, rivals))
            shown = np.maximum(evidence.max(0), evidence.max(1))
            shown[shown < math.log(rivals) / 2] = 0  # chance alone would upset the order
            names = [names[at] for at in np.argsort(-shown, kind="stable")]
        room = self._room(residuals, PAIR_FEATURES)
        return _affordable(list(found.values()), entry, room, MOST_PAIRS)

    def quadratic(self, residuals: Residuals, taken: Taken = ()) -> list[Block]:
        """A plain product of every two numbers, and a coarse curve of each, to be judged as one."""
        most = math.isqrt(2 * self._room(residuals, PAIR_FEATURES))
        if len(self._numbers) > QUADRATIC_NUMBERS:
            return []
        names = self._ranked(residuals.cases, self._numbers, most)[:most]
        names.sort(key=self._order.__getitem__)
        sides = filter(None, (self._basis(name, 1, PAIR_TAIL) for name in names))
        blocks = [
            Block(Pair.of(first, second), u * v, 1.0, "product", 1)
            for (first, u), (second, v) in combinations(sides, 2)
        ]
        for name in names:
            if (made := self._basis(name, CURVE_RAMPS[0], CURVE_TAIL)) and len(made[1]) > 1:
                curve = Curve(name, cast(Number, self.linear[name]), cast(Ramps, made[0]))
                blocks.append(Block(curve, made[1], SQUARE_VARIANCE, "square", 1))
        return [block for block in blocks if frozenset(block.term.inputs) not in taken]

    def pair(self, residuals: Residuals, names: tuple[str, str]) -> Block | None:
        forms = []
        for count, _ in self.effort.pair_functions:
            first, second = (self._basis(name, count, PAIR_TAIL, NAMED_LEVELS) for name in names)
            if first and second:
                gains = residuals.pair_gains([first[1], second[1]])
                forms.append(self._pair_form([first, second], gains, 0, 1, count, 0))
        return _best(forms)

    def _pair_form(
        self, sides: list[Side], gains: Gains, a: int, b: int, ramps: int, rivals: int
    ) -> Form:
        promise, variance = (float(own[a, b]) for own in gains)
        both = [sides[a], sides[b]]
        if rivals:  # a named pair keeps the user's order
            both.sort(key=lambda side: self._order[side[0].column])
        (first, u), (second, v) = both

        def make() -> Block:
            x = (u[:, None] * v).reshape(-1, u.shape[1])
            return Block(Pair.of(first, second), x, variance, f"pair {ramps}", rivals, promise)

        return Form(promise, len(u) * len(v), make)

    def dates(self, residuals: Residuals, taken: Taken = ()) -> list[Block]:
        found = []
        for term, x in self._dates:
            evidence, variance = (float(own[0]) for own in residuals.gains([x]))
            found.append([Form.of(Block(term, x, variance, term.name, len(self._dates), evidence))])
        return _affordable(found, DATE_ENTRY, self._room(residuals, CURVE_FEATURES))

    def _room(self, residuals: Residuals, features: int) -> int:
        widest = math.sqrt(POSTERIOR_ENTRIES / len(residuals.cases.heard))
        by_rows = max(LEAST_ROOM, ROOMY_ROWS / len(self.sample.source.labels))
        return int(features * min(1, by_rows, widest / (CURVE_FEATURES + PAIR_FEATURES)))

    @cached_property
    def _order(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.linear)}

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
    def _numbers(self) -> list[str]:
        return [name for name, term in self.linear.items() if isinstance(term, Number)]

    def _basis(self, name: str, ramps: int, tail: float, levels: int = PAIR_LEVELS) -> Side | None:
        """None if the column is constant here."""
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
        """The most promising first, if there are more than enough."""
        if len(names) <= enough:
            return names
        if cases not in self._strengths:
            is_wide = len(self.linear) > self.effort.pair_functions[0][1]
            terms, products = list(self.linear.values()), self.effort.products * is_wide
            found = strengths(self.sample, cases, terms, products)
            self._strengths[cases] = dict(zip(self.linear, found.tolist(), strict=True))
        return sorted(names, key=self._strengths[cases].__getitem__, reverse=True)


def stands_out(blocks: list[Block], margin: float) -> list[Block]:
    """The most of the best that beat chance, which gives the k-th of n about log(n / k)."""
    ranked = sorted(blocks, key=lambda block: -block.promise)
    while ranked and ranked[-1].promise <= margin + math.log(ranked[-1].rivals / len(ranked)):
        ranked.pop()
    return ranked


def _best(forms: list[Form]) -> Block | None:
    return max(forms, key=lambda form: form.promise).make() if forms else None


def _affordable(
    terms: list[list[Form]], entry: float, room: int, most: int | None = None
) -> list[Block]:
    """Each term in its best form, at the lowest price of a feature that leaves room for all."""
    price = 0.0

    def worth(form: Form) -> float:
        return form.promise - entry - price * form.width

    while True:
        best = [max(forms, key=worth) for forms in terms if forms]
        best = sorted((form for form in best if worth(form) > 0), key=worth, reverse=True)[:most]
        if sum(form.width for form in best) <= room:
            return [form.make() for form in best]
        price = 1.2 * price + 0.01

"""The terms that the user names: finding their columns, and their form without a penalty."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..base.arrays import spans
from ..base.errors import UserError
from ..datasets.encoded import as_dense
from ..datasets.source import Sample, Source
from ..features.basis import Basis, Levels, Ramps, knots_of
from ..features.curve import Curve
from ..features.layout import Features
from ..features.number import Number
from ..features.pair import Pair
from ..features.term import Term
from ..tables.columns import Coded, Kind
from ..tables.names import Names

MOST_NAMED = 100  # curves and pairs together
PLAIN_RAMPS = 4  # straight stretches in a curve without a penalty
PLAIN_PRODUCTS = 400  # features in such a pair
DEPENDENT = 1e-9  # the share of a feature's variance that the others leave unexplained

_HOLDS = {
    Kind.CATEGORY: "categories",
    Kind.TEXT: "free text",
    Kind.DATE: "dates",
    Kind.IDENTIFIER: "identifiers",
}


@dataclass(frozen=True)
class Named:
    """By the columns' own names."""

    curves: tuple[str, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    text: tuple[str, ...] = ()


def find_named(
    source: Source, curves: tuple[str, ...], pairs: tuple[str, ...], text: tuple[str, ...]
) -> Named:
    if not (curves or pairs or text):
        return Named()
    if len(curves) + len(pairs) > MOST_NAMED:
        raise UserError(
            f"{len(curves) + len(pairs):,} curves and pairs are named; the limit is {MOST_NAMED}. "
            "Name fewer, or use --terms auto."
        )
    names = Names(source.origin["names"])
    texts = tuple(dict.fromkeys(map(names.find, text)))

    def usable(name: str, flag: str, *kinds: Kind) -> str:
        column = source.columns.get(name)
        if column is None:
            why = f"is left out ({source.dropped[name]})" if name in source.dropped else ""
            why = why or "holds the labels or the weights"
        elif column.kind in _HOLDS and (column.kind not in kinds or name in texts):
            why = "" if Kind.TEXT in kinds and name in texts else f"holds {_HOLDS[column.kind]}"
        else:
            why = f"is left out ({column.left_out})" if column.left_out else ""
        if why:
            raise UserError(f"{flag} cannot use column '{name}', which {why}.")
        return name

    for name in texts:
        usable(name, "--text", Kind.TEXT)
    both: dict[frozenset[str], tuple[str, str]] = {}
    for typed in pairs:
        first, second = (
            usable(name, "--pairs", Kind.NUMBER, Kind.CATEGORY) for name in _halves(typed, names)
        )
        if first == second:
            raise UserError(f"a pair needs two columns. For a bend, use --curves '{first}'.")
        both.setdefault(frozenset((first, second)), (first, second))
    bent = (usable(names.find(name), "--curves", Kind.NUMBER) for name in curves)
    return Named(tuple(dict.fromkeys(bent)), tuple(both.values()), texts)


def _halves(typed: str, names: Names) -> tuple[str, str]:
    """A column's own name may hold a colon, so each one is tried."""
    cuts = [(typed[:at], typed[at + 1 :]) for at, mark in enumerate(typed) if mark == ":"]
    known = [cut for cut in cuts if all(map(names.get, cut))]
    if len(known) > 1:
        raise UserError(f"the pair '{typed}' can be read in two ways. Rename one of the columns.")
    first, second = (known or cuts)[0]
    return names.find(first), names.find(second)


def without_penalty(train: Sample, linear: list[Term], named: Named) -> list[Term]:
    """The linear terms with the named ones, in few features that no others determine."""
    by_name = {term.name: term for term in linear}
    terms = dict(by_name)
    for name in named.curves:
        if isinstance(line := by_name.get(name), Number):
            values = cast(np.ndarray, train.values(name))
            # The line is the first stretch, and each ramp changes the slope of a later one.
            knots = knots_of(values, train.weights, PLAIN_RAMPS)[1:]
            if len(knots) > 1:
                terms[name] = Curve(name, line, Ramps.fit(name, values, train.weights, knots))
    found = list(terms.values())
    for names in named.pairs:
        sides = [_plain_basis(train, by_name[name]) for name in names if name in by_name]
        if len(sides) < 2 or not (sides[0] and sides[1]):
            continue
        pair = Pair.of(sides[0], sides[1])
        if pair.slots > PLAIN_PRODUCTS:
            raise UserError(
                f"the pair '{pair.name}' makes {pair.slots:,} features; without a penalty the "
                f"limit is {PLAIN_PRODUCTS}. Merge some levels, or use --C auto."
            )
        related = [term for term in found if term.inputs.keys() & names]
        pair = replace(pair, omitted=_determined(train, Features([*related, pair])))
        found += [pair] * bool(pair.slots)
    return found


def _plain_basis(train: Sample, term: Term) -> Basis | None:
    values = train.values(term.name)
    if isinstance(values, Coded):
        levels = cast(Coded, term.grid({term.name: values})[term.name]).levels
        basis = Levels.fit(term.name, values, train.weights, levels, drop_first=True)
        return basis if basis.levels else None
    knots = knots_of(values, train.weights, 1)
    return Ramps.fit(term.name, values, train.weights, knots) if len(knots) > 1 else None


def _determined(train: Sample, features: Features) -> list[int]:
    """The last term's features that those before them determine, as where a cell is empty."""
    width, units = len(features.names), features.units
    gram = np.zeros((width + 1, width + 1))
    for span in spans(len(train), width):
        x = as_dense(features.encode(train.subset(span).columns(features.inputs)))
        x = np.column_stack([np.ones(len(x)), x - units.typical])
        gram += x.T @ x
    whole, first, determined = gram.diagonal().copy(), width + 1 - features.widths[-1], []
    for at in range(width + 1):
        if gram[at, at] > DEPENDENT * whole[at]:
            gram[at:, at:] -= np.outer(gram[at:, at] / gram[at, at], gram[at, at:])
        elif at >= first:
            determined.append(int(at - first))
    return determined

"""The one place that chooses a term for each column."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from ..base import limits
from ..base.errors import UserError
from ..base.npy import is_sparse
from ..base.wording import listed, quoted
from ..datasets.matrix import column_moments
from ..datasets.source import Sample, Source
from ..features.category import Category
from ..features.curve import Curve
from ..features.layout import Features
from ..features.number import Number
from ..features.pair import Pair
from ..features.term import Term
from ..features.text import FEWEST_ROWS, MOST_TOKENS, Text
from ..settings import Settings
from ..tables.columns import Coded, Kind
from .candidates import Candidates
from .evidence import LARGEST_FOR_STEPS
from .named import Named, find_named, without_penalty
from .selection import choose, gain_note
from .study import Study
from .texts import SUPPORT, weigh_text

TEXT_WEIGHTS = limits.WEIGHTS // 10  # tokens x classes; with many classes, fewer tokens are kept
SEARCH_ROWS = (2_000, 20_000)  # of more, a sample is used: the lower number for the widest tables
SEARCH_CELLS = 2**24


class NothingToLearn(UserError):
    """No column varies in these rows."""


def fit_features(train: Sample, settings: Settings) -> Features:
    """Choose the terms, and learn their means, levels, knots and words, from these rows alone."""
    source = train.source
    named = find_named(source, settings.curves, settings.pairs, settings.text)
    auto = settings.terms == "auto"
    free = [name for name, column in source.columns.items() if _is_free_text(source, name, named)]
    if source.matrix is not None:
        if auto:
            raise UserError("--terms auto needs a table, such as a CSV, Parquet file or frame.")
        moments = column_moments(source.matrix, train.positions, settings.device)
        columns = zip(source.origin["names"], moments, strict=True)
        terms: list[Term] = [Number.of(name, own, settings.standardize) for name, own in columns]
        if is_sparse(source.matrix) and settings.standardize:
            terms = [cast(Number, term).by_magnitude() for term in terms]
    else:
        # Without a penalty, a feature for every level would repeat the intercept.
        drop_first = settings.inference and settings.bias
        terms = _linear_terms(train, named.text, settings.standardize, drop_first)
    features = Features(terms)
    _check_size(features, source)
    if auto or named.curves or named.pairs:
        features = _with_shapes(train, features, named, settings)
    wanted = list(named.text)
    if not wanted and all(term.name in free for term in features.terms):  # text is all there is
        wanted, free = free, []
    if wanted or (auto and free):
        features = _with_texts(train, features, wanted, free * auto, settings)
    if not features.terms:
        reasons = listed(f"'{name}': {why}" for name, why in left_out(source, features).items())
        has_dates = any(column.kind is Kind.DATE for column in source.columns.values())
        raise NothingToLearn(
            f"no column is left to learn from ({reasons or 'there is only the label'})."
            + " Use --terms auto to learn from dates." * (has_dates and not auto)
        )
    _check_size(features, source)
    notes = (*features.notes, *_omissions(source, features, named, auto))
    return Features(features.terms, notes)


def _check_size(features: Features, source: Source) -> None:
    features.check_size(len(source.labels) * (source.matrix is None), len(source.classes))


def _is_free_text(source: Source, name: str, named: Named) -> bool:
    return source.columns[name].kind is Kind.TEXT and name not in named.text


def _linear_terms(
    train: Sample, texts: tuple[str, ...], standardize: bool, drop_first: bool
) -> list[Term]:
    def term(name: str, values: np.ndarray | Coded) -> Term | None:
        if isinstance(values, Coded):
            is_text = train.source.columns[name].kind is Kind.TEXT
            return Category.fit(name, values, train.weights, drop_first, is_text)
        return Number.fit(name, values, train.weights, standardize)

    columns = train.source.columns.items()
    usable = [name for name, column in columns if not column.left_out and name not in texts]
    return [found for name in usable if (found := term(name, train.values(name)))]


def _study(train: Sample, features: Features, settings: Settings) -> Study:
    rows = int(np.clip(SEARCH_CELLS // (features.row_entries or 1), *SEARCH_ROWS))
    return Study.of(train, rows, settings.class_weight, settings.bias, settings.seed)


def _with_shapes(train: Sample, linear: Features, named: Named, settings: Settings) -> Features:
    """With curves, pairs and dates."""
    auto = settings.terms == "auto"
    unpenalised = settings.solver == "newton" and settings.fixed_C == math.inf
    if (unpenalised and not auto) or np.count_nonzero(train.class_totals()) < 2:
        return Features(without_penalty(train, linear.terms, named))
    study = _study(train, linear, settings)
    study, start = study.discounted(study.start(linear))
    if settings.solver != "newton":
        start = replace(start, largest_size=LARGEST_FOR_STEPS)
    choice = choose(study, start, Candidates.of(study.sample, linear), named, auto)
    curves = {term.name: term for term in choice.terms if isinstance(term, Curve)}
    pairs = [term for term in choice.terms if isinstance(term, Pair)]
    if unpenalised:  # nothing would hold many features back
        both = tuple((pair.first.column, pair.second.column) for pair in pairs)
        terms = without_penalty(train, linear.terms, Named(tuple(curves), both))
    else:
        terms = [*(curves.get(term.name, term) for term in linear.terms), *pairs]
    terms += [term for term in choice.terms if not isinstance(term, Curve | Pair)]
    return Features(terms, choice.notes)


def _with_texts(
    train: Sample, features: Features, wanted: list[str], optional: list[str], settings: Settings
) -> Features:
    """A text takes the place of its column's category, where texts repeat enough to have one."""
    terms, notes = features.terms, list(features.notes)
    most = min(MOST_TOKENS, TEXT_WEIGHTS // 2 // len(train.source.classes))
    for name in (*wanted, *optional):
        text = Text.fit(name, cast(Coded, train.values(name)), train.weights, train.units, most)
        if text is None:
            notes.append(f"No word of {name} is in {FEWEST_ROWS} rows, so it is no text term.")
            continue
        others = Features([term for term in terms if term.name != name])
        if name in optional or not all(term.ragged for term in others.terms):
            study = _study(train, Features([*terms, text]), settings)
            if study.folds:
                text, before, after, lead = weigh_text(study, Features(terms), others, text)
                if name in optional and lead > SUPPORT:
                    notes.append(gain_note(f"the text of {name}", before, after))
            if name in optional and not (study.folds and lead > SUPPORT):
                continue
        terms = [*others.terms, text]
    return Features(terms, tuple(notes))


def _omissions(source: Source, features: Features, named: Named, auto: bool) -> list[str]:
    notes, made = [], {(term.kind, *sorted(term.inputs)) for term in features.terms}
    lacking = [name for name in named.curves if (Curve.kind, name) not in made]
    lacking += [":".join(pair) for pair in named.pairs if (Pair.kind, *sorted(pair)) not in made]
    if lacking:
        notes.append(f"Too few distinct values for a curve or a pair: {listed(lacking, None)}")
    if auto and not any(note.startswith("Added") for note in features.notes):
        notes.append("Added no term: validation supports no further curve, pair, text or date.")
    unclear = [name for name, column in source.columns.items() if column.doubt]
    if auto and unclear:
        notes.append(
            f"Not tried as dates, since day and month look alike: {quoted(unclear)}. Write them as "
            "2024-03-31."
        )
    return notes


def left_out(source: Source, features: Features) -> dict[str, str]:
    """Each column that no term reads, with the reason."""
    return source.dropped | {
        name: column.left_out
        or ("free text" if column.kind is Kind.TEXT else "constant in the training rows")
        for name, column in source.columns.items()
        if name not in features.inputs
    }

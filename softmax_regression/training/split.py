"""Which rows train the model, and which judge it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..base.errors import UserError
from ..base.wording import counted, quoted
from ..datasets.source import Sample, Source
from ..datasets.structure import joined
from ..settings import Settings
from ..solver import Fold
from .splitter import folds_of, hold_out, with_every_class

Trial = tuple[Sample, Sample]  # rows to train a further model on, and rows to score it on


@dataclass(frozen=True)
class Split:
    train: Sample
    test: Sample | None
    folds: list[Trial] = field(default_factory=list)  # in place of test rows
    grouped: list[Trial] = field(default_factory=list)  # the same again, by a possible group
    notes: tuple[str, ...] = ()


def split_rows(source: Source, settings: Settings) -> Split:
    if settings.test or settings.test_size == 0:
        return Split(source.sample(), None)
    count, share = settings.folds_for(len(source.labels)), settings.test_size or 0.3

    def trials(source: Source) -> list[Trial]:
        every = source.sample()
        if count:
            folds = list(folds_of(every, settings.seed, count, settings.stratify))
        else:
            folds = [hold_out(every, share, settings.seed, settings.stratify)]
        return [_sides(every, with_every_class(every, fold)) for fold in folds]

    grouped, notes = [], list[str]()
    if source.possible_group:
        name, units = source.possible_group
        by_group = replace(source, group=name, units=units, bonds=joined(units, source.bonds))
        if settings.solver == "newton":
            grouped = [trial for trial in trials(by_group) if trial[1]]
        else:  # the loop in train.py runs once, so it gets the harder test
            source = by_group
            notes.append(
                f"{name} may name units with several rows each, so their rows stay together. To "
                "split rows freely, add --group none."
            )
    if count:
        folds = [trial for trial in trials(source) if trial[1]]
        return Split(source.sample(), None, folds, grouped if folds else [])
    train, test = trials(source)[0]
    if source.times is not None:
        train, test = _forward(train, test, notes)
    return Split(train, test or None, [], grouped if test else [], tuple(notes))


def _sides(every: Sample, fold: Fold) -> Trial:
    def side(weights: np.ndarray) -> Sample:
        positions = np.flatnonzero(weights)
        return Sample(
            every.source, positions, None if every.weights is None else weights[positions]
        )

    return side(fold.train), side(fold.held)


def _forward(train: Sample, test: Sample, notes: list[str]) -> Trial:
    """A class that only later rows have is one that the model cannot know."""
    source, known = train.source, train.class_totals() > 0
    if known.sum() < 2 or not test:
        raise UserError(
            f"'{source.time}' does not split the rows into earlier ones with two classes or more, "
            "and later ones of those classes. Check --time and --test_size."
        )
    if not known.all():
        late = quoted(np.array(source.classes, object)[~known])
        notes.append(
            f"Left out {counted((~known[source.labels]).sum(), 'row')} of classes that the earlier "
            f"rows lack: {late}. The model would get all of them wrong."
        )
    if unused := known[source.labels].sum() - len(train) - len(test):
        notes.append(
            f"Left out {counted(unused, 'row')}, so that no unit or copy is on both sides."
        )
    classes = [name for name, is_known in zip(source.classes, known, strict=True) if is_known]
    source = replace(source, classes=classes, labels=(known.cumsum() - 1)[source.labels])
    return replace(train, source=source), replace(test, source=source)

"""The encoded training and test rows of a run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.errors import UserError
from ..base.wording import counted, quoted
from ..datasets.encoded import Part, encode
from ..datasets.source import Sample, Source
from ..datasets.structure import copies_among
from ..datasets.table import read_test_table
from ..features.layout import Features
from ..settings import Settings
from ..tables.columns import Positions
from .split import Split


@dataclass(frozen=True)
class Dataset:
    features: Features
    train: Part
    test: Part | None
    split: Split
    reference: int  # the class that odds ratios compare with
    notes: tuple[str, ...]  # what was decided on the way here

    @property
    def source(self) -> Source:
        return self.train.source

    @property
    def classes(self) -> list[str]:
        return self.source.classes


def encode_split(
    split: Split, features: Features, settings: Settings, frame: Any = None
) -> Dataset:
    """A separate test table, or `frame` in its place, is read here: the features say how."""
    source, test, notes = split.train.source, split.test, split.train.source.notes
    reference = (
        0 if settings.reference is None else Positions(source.classes).of(settings.reference)
    )
    if reference < 0:
        raise UserError(f"reference must be one of the classes {quoted(source.classes)}.")
    if settings.test:
        table = settings.test if frame is None else frame
        test = read_test_table(table, source, features.inputs, settings.reading).sample()
        if settings.group != "none":
            test = _without_copies(test, source, list(features.inputs))
        notes += test.source.notes
    return Dataset(
        features,
        encode(split.train, features, exact=settings.inference or not settings.standardize),
        encode(test, features) if test else None,
        split,
        reference,
        notes + split.notes + features.notes,
    )


def _without_copies(test: Sample, train: Source, names: list[str]) -> Sample:
    source = replace(test.source, counts=train.counts)
    if (copies := copies_among([train, source], names)) is None:
        return source.sample()
    in_training, in_test = np.split(copies, [len(train.labels)])
    fresh = ~np.isin(in_test, in_training)
    if not fresh.any():
        raise UserError(
            "every row of the test table is a copy of a training row. Give other rows, or add "
            "--group none."
        )
    note = f"Test file: Left out {counted((~fresh).sum(), 'row')} copied from the training rows."
    notes = source.notes if fresh.all() else (*source.notes, note)
    return replace(source, units=in_test, notes=notes).sample(np.flatnonzero(fresh))

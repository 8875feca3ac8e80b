"""The encoded training and test rows of a run."""

from dataclasses import dataclass
from typing import Any

from ..base.errors import UserError
from ..base.wording import quoted
from ..datasets.encoded import Part, encode
from ..datasets.source import Source
from ..datasets.table import read_test_table
from ..features.layout import Features
from ..settings import Settings
from .split import Split


@dataclass(frozen=True)
class Dataset:
    features: Features
    train: Part
    test: Part | None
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
    reference = source.classes[0] if settings.reference is None else settings.reference
    if reference not in source.classes:
        raise UserError(f"reference must be one of the classes {quoted(source.classes)}.")
    if settings.test:
        table = settings.test if frame is None else frame
        test = read_test_table(table, source, features.inputs, settings.reading).sample()
        notes += test.source.notes
    return Dataset(
        features,
        encode(split.train, features, exact=settings.inference or not settings.standardize),
        encode(test, features) if test else None,
        source.classes.index(reference),
        notes + features.notes,
    )

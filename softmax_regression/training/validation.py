"""Scoring rows by models that never saw them. All preprocessing and tuning is done afresh."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base.arrays import spans
from ..datasets.encoded import encode
from ..datasets.source import Sample
from ..saved.model import SavedModel
from .split import Trial


@dataclass(frozen=True)
class OutOfFold:
    sample: Sample  # in the order of the rows; one with a count stands once for each of its folds
    logits: np.ndarray
    folds: int


def cross_validate(
    trials: list[Trial], train_on: Callable[[Sample], SavedModel | None]
) -> OutOfFold | None:
    """`train_on` gives None where no column varies; the classes' shares are then the model."""
    if not trials:
        return None
    logits = []
    for train, held in trials:
        if model := train_on(train):
            for span in spans(len(held), model.features.row_entries + len(model.classes), 2**23):
                logits.append(model.logits(encode(held.subset(span), model.features).X[:]))
        else:
            logits.append(np.tile(np.log(train.class_totals().clip(1e-300)), (len(held), 1)))
    positions = np.concatenate([held.positions for _, held in trials])
    each = np.concatenate([held.each for _, held in trials])
    sample = Sample(held.source, positions, None if held.weights is None else each)
    order = np.argsort(positions, kind="stable")
    return OutOfFold(sample.subset(order), np.concatenate(logits)[order], len(trials))

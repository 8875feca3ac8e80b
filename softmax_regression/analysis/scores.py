"""A model's verdict on each row of a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import log_softmax, spans
from ..base.tally import Tally
from ..datasets.encoded import Part
from ..datasets.source import Sample
from .precision import independent_cases

Logits = Callable[[np.ndarray | slice], np.ndarray]  # for some of a sample's rows


@dataclass(frozen=True)
class Scores:
    name: str
    sample: Sample
    logits: Logits
    blocks: list[slice]
    predicted: np.ndarray
    confidence: np.ndarray  # the predicted class's probability
    losses: np.ndarray
    tally: Tally

    @property
    def true(self) -> np.ndarray:
        return self.sample.y

    @property
    def accuracy(self) -> float:
        return self.tally.accuracy

    def confusion(self) -> np.ndarray:
        """True class x predicted class."""
        size = len(self.tally.classes)
        cells = self.true * size + self.predicted
        return np.bincount(cells, self.sample.weights, size**2).reshape(size, size)


def log_probabilities(logits: Logits, blocks: list[slice]) -> Iterator[tuple[slice, np.ndarray]]:
    return ((span, log_softmax(logits(span))) for span in blocks)


def score(
    name: str, sample: Sample, logits: Logits, row_entries: int, refitted: bool = False
) -> Scores:
    """`refitted` says that the logits come from the models of several folds."""
    classes, predicted = sample.source.classes, np.empty(len(sample), int)
    blocks = spans(len(sample), row_entries + len(classes), max(2**20, 2048 * len(classes)))
    confidence, losses = np.empty((2, len(sample)))
    for span, log_p in log_probabilities(logits, blocks):
        rows, predicted[span] = np.arange(len(log_p)), log_p.argmax(1)
        confidence[span] = np.exp(log_p[rows, predicted[span]])
        losses[span] = -log_p[rows, sample.y[span]]
    tally = Tally(classes, sample.weights is not None and not sample.source.counts)
    tally.add(sample.y, predicted, losses, sample.weights)
    if name != "training":
        tally.independent = independent_cases(sample, predicted == sample.y, tally.cases, refitted)
    return Scores(name, sample, logits, blocks, predicted, confidence, losses, tally)


def score_part(
    name: str, part: Part, model: Callable[[Any], np.ndarray], row_entries: int
) -> Scores:
    return score(name, part, lambda where: model(part.X[where]), row_entries)

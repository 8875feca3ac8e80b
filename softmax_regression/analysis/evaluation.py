"""The scores that a run leads with, and how they were made."""

from dataclasses import dataclass
from typing import Any

from ..base.wording import counted
from ..training.dataset import Dataset
from ..training.record import Training
from ..training.validation import OutOfFold
from .scores import Scores, score, score_part


@dataclass(frozen=True)
class Evaluation:
    method: str  # cross-validation, split, test file or training rows
    scores: Scores | None = None
    folds: int | None = None
    other: Scores | None = None  # the higher of two, where it cannot be told which is right

    def sentence(self) -> str:
        if self.scores is None:
            return "No rows were held out, so the scores flatter the model."
        source = self.scores.sample.source
        if self.folds:
            how = f"In {self.folds} folds, each row was scored by a model that never saw it"
        else:
            where = (
                "of a separate table" if self.method == "test file" else "that the model never saw"
            )
            how = f"The scores are of {counted(len(self.scores.true), 'row')} {where}"
        how += (
            f", later in {source.time} than its training rows" if source.times is not None else ""
        )
        how += f", with no {source.group} on both sides" if self._group else ""
        return f"{how}. The saved model was trained on all rows." if self.folds else f"{how}."

    @property
    def _group(self) -> str | None:
        source = self.scores.sample.source if self.scores else None
        return source.group if source and source.bonds is not None else None

    def doubt(self) -> str | None:
        if not (self.scores and self.other):
            return None
        grouped, free = (self.scores, self.other) if self._group else (self.other, self.scores)
        name = grouped.sample.source.group
        return (
            f"It cannot be told whether {name} names units or is an ordinary category. The "
            f"accuracy is {grouped.accuracy:.1%} for new values of it, and {free.accuracy:.1%} for "
            f"known ones; this run reports the lower. Settle it with --group '{name}' or --group "
            "none."
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "folds": self.folds,
            "group": self._group,
            "time": self.scores.sample.source.time if self.scores else None,
            "description": " ".join(filter(None, [self.sentence(), self.doubt()])),
        }


def evaluate(data: Dataset, training: Training) -> Evaluation:
    def scored(held: OutOfFold, name: str) -> Scores:
        return score(name, held.sample, held.logits.__getitem__, 0, refitted=held.folds > 1)

    if training.out_of_fold:
        method, folds = "cross-validation", training.out_of_fold.folds
        scores = scored(training.out_of_fold, "out-of-fold")
    elif data.test:
        method, folds = "split" if data.test.source is data.source else "test file", None
        scores = score_part("test", data.test, training.model.logits, data.features.row_entries)
    else:
        return Evaluation("training rows")
    if not training.grouped:
        return Evaluation(method, scores, folds)
    lower, higher = sorted(
        [scores, scored(training.grouped, scores.name)], key=lambda own: own.accuracy
    )
    return Evaluation(method, lower, folds, higher)

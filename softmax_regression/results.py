"""A trained model with its scores: what the files, the plots and the report are made from."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from torch import nn

from .base.arrays import log_softmax
from .base.errors import UserError
from .coefficients import coefficient_table
from .config import Settings
from .conformal import calibration
from .dataset import Dataset, Part
from .inference import Inference, likelihood_statistics
from .metrics import Tally
from .report.lettering import Lettering
from .saved_model import SavedModel
from .solver.path import SearchPath


@dataclass
class Training:
    history: dict[str, list[Any]]
    C: float
    path: SearchPath | None = None
    inference: Inference | None = None
    problem: str | None = None  # why it has not converged
    interrupted: bool = False


class Scores:
    """The model's verdict on each row of one part of the data."""

    def __init__(self, name: str, part: Part, model: SavedModel) -> None:
        self.name, self.part, self.true = name, part, part.y
        self.predicted = np.empty(len(part), int)
        self.confidence, self.losses = np.empty((2, len(part)))
        for span in model.spans(len(part)):
            log_p = log_softmax(model.logits(part.X[span]))
            rows, self.predicted[span] = np.arange(len(log_p)), log_p.argmax(1)
            self.confidence[span] = np.exp(log_p[rows, self.predicted[span]])
            self.losses[span] = -log_p[rows, part.y[span]]
        self.tally = Tally(model.classes)
        self.tally.add(self.true, self.predicted, self.losses, part.weights)
        self.accuracy = self.tally.accuracy

    def confusion(self) -> np.ndarray:
        """True class x predicted class."""
        size = len(self.tally.classes)
        return np.bincount(self.true * size + self.predicted, self.part.weights, size**2).reshape(
            size, size
        )


@dataclass
class Results:
    settings: Settings
    data: Dataset
    training: Training
    model: SavedModel
    train: Scores
    test: Scores | None
    lettering: Lettering = field(default_factory=Lettering)

    @property
    def shown(self) -> Scores:
        """The test rows or, where there are none, the training rows."""
        return self.test or self.train

    @cached_property
    def labels(self) -> list[str]:
        """The class names as plots can draw them."""
        return self.lettering.drawable(self.data.classes, "class")

    @cached_property
    def effects(self) -> np.ndarray:
        """Classes x features: the change of a logit for one deviation, or for a category."""
        return self.model.weight * self.model.features.spreads

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        errors = self.training.inference.std_errors if self.training.inference else None
        return coefficient_table(self.model, self.data.reference(self.settings), errors)

    @property
    def kept_features(self) -> list[str]:
        """Those with a weight that is not zero, strongest first."""
        strength = np.abs(self.effects).max(0)
        order = np.argsort(-strength, kind="stable")
        return [self.model.features.names[at] for at in order if self.model.weight[:, at].any()]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        training, totals = self.training, self.data.class_totals()
        metrics: dict[str, Any] = {
            "classes": self.data.classes,
            "solver": self.settings.solver,
            "C": training.C if math.isfinite(training.C) else "inf",
            "interrupted": training.interrupted,
        }
        if self.settings.solver == "newton":
            metrics["converged"] = not (
                training.problem
                or (training.inference and training.inference.separating is not None)
            )
        if self.settings.l1_ratio:
            metrics["kept_features"] = self.kept_features
        for key, scores in (("train", self.train), ("test", self.test)):
            if scores:
                metrics[key] = scores.tally.to_json() | {"baseline": scores.tally.baseline(totals)}
        if training.inference and training.inference.std_errors is not None:
            n_weights = (len(totals) - 1) * (self.model.weight.shape[1] + self.settings.bias)
            metrics |= likelihood_statistics(metrics["train"]["log_loss"], totals, n_weights)
        return metrics


def weights_of(linear: nn.Linear) -> tuple[np.ndarray, np.ndarray]:
    weight = linear.weight.numpy(force=True)
    return weight, np.zeros(len(weight)) if linear.bias is None else linear.bias.numpy(force=True)


def evaluate(linear: nn.Linear, data: Dataset, training: Training, settings: Settings) -> Results:
    """Score the model by the code that predict.py uses."""
    weight, bias = weights_of(linear)
    model = SavedModel(
        weight, bias if settings.bias else None, data.classes, data.features, data.source.origin
    )
    train = Scores("training", data.train, model)
    test = Scores("test", data.test, model) if data.test else None
    if not all(math.isfinite(scores.tally.loss) for scores in (train, test) if scores):
        raise UserError(
            "the trained model's loss is not finite. Look for extreme values in the data."
        )
    results = Results(settings, data, training, model, train, test)
    model.extras["training"] = {key: results.metrics[key] for key in ("solver", "C", "interrupted")}
    if test:
        model.extras["held_out"] = results.metrics["test"]["per_class"]
        model.extras["calibration"] = calibration(
            test.true, np.exp(-test.losses), test.part.weights, len(weight)
        )
    return results

"""A trained model with its scores: what the files, the plots and the report are made from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..features.term import Term
from ..saved.conformal import calibration
from ..saved.model import SavedModel
from ..settings import Settings
from ..solver import SEPARABLE
from ..training.dataset import Dataset
from ..training.record import Training
from . import diagnoses, suggestions
from .coefficients import Baseline, baselines, coefficient_table
from .effects import effect_table
from .evaluation import Evaluation, evaluate
from .inference import Inference, infer, likelihood_statistics
from .ranking import Ranking, ranking
from .scores import Scores, score_part
from .terms import importances, suits_likelihood_ratios, term_table


@dataclass(frozen=True)
class Results:
    settings: Settings
    data: Dataset
    training: Training
    train: Scores
    evaluation: Evaluation
    model: SavedModel | None  # None if model.py's module is not one linear layer
    inference: Inference

    @property
    def test(self) -> Scores | None:
        return self.evaluation.scores

    @cached_property
    def ranking(self) -> Ranking:
        return ranking(self.shown)

    @property
    def shown(self) -> Scores:
        """The test rows or, where there are none, the training rows."""
        return self.test or self.train

    @property
    def linear(self) -> SavedModel:
        assert self.model is not None
        return self.model

    @cached_property
    def strengths(self) -> np.ndarray:
        """Classes x features: the change of a logit for one deviation, or for a category."""
        return self.linear.weight * self.data.features.units.spread

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return coefficient_table(
            self.linear, self.data.reference, self.baselines, self.inference.covariance
        )

    @cached_property
    def baselines(self) -> list[Baseline]:
        return baselines(self.data.features, self.data.train)

    @cached_property
    def importances(self) -> np.ndarray:
        known = self.inference.covariance
        weight = known.determined_weights() if known else self.linear.weight
        return importances(weight, self.data.features, self.data.train)

    @cached_property
    def leading_terms(self) -> list[Term]:
        return [self.data.features.terms[at] for at in np.argsort(-self.importances, kind="stable")]

    @cached_property
    def terms(self) -> pl.DataFrame:
        known = self.inference.covariance
        return term_table(
            self.linear, self.importances, self.baselines, known, self.tests_by_likelihood
        )

    @property
    def tests_by_likelihood(self) -> bool:
        known = self.inference.covariance
        return bool(known and not self.settings.firth and suits_likelihood_ratios(known))

    @cached_property
    def effects(self) -> pl.DataFrame:
        return effect_table(
            self.linear, self.data.train, self.leading_terms, self.inference.covariance
        )

    @property
    def kept_features(self) -> list[str]:
        """Those with a weight that is not zero, strongest first."""
        order = np.argsort(-np.abs(self.strengths).max(0), kind="stable")
        return [self.data.features.names[at] for at in order if self.linear.weight[:, at].any()]

    @cached_property
    def diagnoses(self) -> list[str]:
        data, balanced = self.data, bool(self.settings.class_weight)
        overfit = 0 if self.test or not self.model else self.model.weight.size
        guessing = list(diagnoses.guessing(self.shown, data.train.class_totals(), overfit))
        return [
            *filter(None, [self.evaluation.doubt()]),
            *diagnoses.reweighted(data.train.class_totals(), balanced),
            *diagnoses.unconverged(self.training.problem, self.settings.solver, self.inference),
            *diagnoses.separation(data.train, data.features, self.inference),
            *diagnoses.collinearity(data.features, self.inference),
            *diagnoses.doubtful_errors(self.inference),
            *diagnoses.giveaways(data.train, data.features),
            *(guessing or diagnoses.never_predicted(self.train.tally, self.shown.tally, balanced)),
        ]

    @cached_property
    def suggestions(self) -> list[str]:
        settings, train = self.settings, self.data.train
        if settings.kind != "table" or settings.terms == "auto":
            return []
        found = list(suggestions.unread_text(train, self.data.features))
        if self.model and not self.training.problem and not self.training.interrupted:
            found += suggestions.missed_shapes(self.model, train, settings.class_weight)
        return found

    @cached_property
    def metrics(self) -> dict[str, Any]:
        training, totals = self.training, self.data.train.class_totals()
        metrics = {"classes": self.data.classes, **_how_trained(training, self.settings.solver)}
        if self.settings.solver == "newton":
            metrics["converged"] = not training.problem and self.inference.separating is None
        if self.settings.l1_ratio:
            metrics["kept_features"] = self.kept_features
        metrics["evaluation"] = self.evaluation.to_json()
        for key, scores in (("train", self.train), ("test", self.test)):
            if scores:
                metrics[key] = scores.tally.to_json() | {"baseline": scores.tally.baseline(totals)}
        self.ranking.add_to(metrics["test" if self.test else "train"])
        if known := self.inference.covariance:
            metrics["errors"] = known.kind
            metrics |= likelihood_statistics(metrics["train"]["log_loss"], known)
        return metrics | {"diagnoses": self.diagnoses}


def _how_trained(training: Training, solver: str) -> dict[str, Any]:
    C = training.C if math.isfinite(training.C) else "inf"
    return {"solver": solver, "C": C, "interrupted": training.interrupted}


def analyse(data: Dataset, training: Training, settings: Settings) -> Results:
    model, entries = training.model, data.features.row_entries
    train = score_part("training", data.train, model.logits, entries)
    evaluation = evaluate(data, training)
    test = evaluation.scores
    if not all(math.isfinite(scores.tally.loss) for scores in (train, test) if scores):
        raise UserError(
            "the trained model's loss is not finite. Look for extreme values in the data."
        )
    if not isinstance(model, SavedModel):
        return Results(settings, data, training, train, evaluation, None, Inference())
    totals = np.bincount(data.train.y, data.train.fitting_weights(settings.class_weight))
    extras: dict[str, Any] = {
        "training": _how_trained(training, settings.solver),
        "priors": (totals / totals.sum()).tolist(),
    }
    if test:
        extras["held_out"] = test.tally.to_json()["per_class"]
        extras["calibration"] = calibration(
            test.true,
            np.exp(-test.losses),
            test.sample.weights,
            len(data.classes),
            test.sample.source.counts,
            test.sample.units,
        )
    inference = Inference()
    if settings.inference and data.features.has_text:
        inference = Inference(why_not="the model has text")
    elif settings.inference:
        mean_loss, separable = train.tally.loss / train.tally.total, training.problem == SEPARABLE
        source = data.source
        is_survey = source.weights is not None and not source.counts
        robust = settings.errors == "robust" or (
            not settings.errors and bool(source.group or is_survey)
        )
        inference = infer(model, data.train, data.reference, mean_loss, separable, robust)
    return Results(
        settings, data, training, train, evaluation, replace(model, extras=extras), inference
    )

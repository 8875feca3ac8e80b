"""Running the Newton solver on a run's rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..base import limits
from ..base.errors import UserError
from ..datasets.encoded import MappedRows, Part, encode
from ..datasets.source import Sample
from ..features.layout import Features
from ..saved.model import SavedModel
from ..settings import Settings
from ..solver import ROUGH, SEPARABLE, TOL, Fold, Rows, Stopping, current_team, fit, search
from .dataset import Dataset
from .firth import fit_firth
from .information import Design
from .record import Training
from .splitter import folds_of
from .terms import NothingToLearn, fit_features
from .validation import cross_validate

Progress = Callable[[str | None], object]  # called with a new stage's name, and for each step
POLISH = Stopping(tol=1e-14, max_iter=60)  # standard errors need more digits than predictions


def solver_rows(part: Part, intercept: bool, device: str) -> Rows:
    X, mapping = part.X, dict[str, Any]()
    if isinstance(X, MappedRows):
        units = X.features.units
        mapping = {"index": X.index, "shift": units.shift.copy(), "scale": 1 / units.scale}
        X = X.matrix
    n_classes = len(part.source.classes)
    return Rows(
        X, part.y, n_classes, intercept=intercept, device=device, team=current_team(), **mapping
    )


def fit_exactly(data: Dataset, settings: Settings, progress: Progress = lambda _: None) -> Training:
    """The run's model, and the further ones that score it."""

    def train_on(sample: Sample) -> SavedModel | None:
        progress("Scoring out of fold")
        try:
            features = fit_features(sample, settings)
        except NothingToLearn:  # the columns vary only in this fold's held-out rows
            return None
        part = encode(sample, features, exact=not settings.standardize)
        return cast(SavedModel, _solve(part, features, settings, lambda _: progress(None)).model)

    return replace(
        _solve(data.train, data.features, settings, progress, polish=settings.inference),
        out_of_fold=cross_validate(data.split.folds, train_on),
        grouped=cross_validate(data.split.grouped, train_on),
    )


def _solve(
    train: Part, features: Features, settings: Settings, progress: Progress, polish: bool = False
) -> Training:
    source, C, path = train.source, settings.fixed_C, None
    rows = solver_rows(train, settings.bias, settings.device)
    weights = train.fitting_weights(settings.class_weight)
    stopping = Stopping(
        TOL if settings.tol is None else settings.tol, report=lambda _: progress(None)
    )
    size = len(source.classes) * (len(features.names) + settings.bias)
    if settings.firth:
        if size > limits.INFERENCE_WEIGHTS:
            raise UserError(
                f"firth takes up to {limits.INFERENCE_WEIGHTS:,} weights (features x classes), and "
                f"this model has {size:,}. Use fewer columns, or --C auto without it."
            )
        C, polish, solution = math.inf, False, fit_firth(Design(train, features, settings.bias, 0))
    elif C is None:
        factors = 1.0 if weights is None else weights / train.each
        folds = (
            Fold(own * factors, held * factors) for own, held in folds_of(train, settings.seed)
        )

        def announce(C: float) -> None:
            progress(f"Cross-validating C = {C:.3g}")

        path, solution = search(
            rows, weights, settings.l1_ratio, folds, stopping, announce=announce
        )
        C = path.C
    else:
        solution = fit(rows, weights, C, settings.l1_ratio, stopping)
    losses = solution.history
    if polish and solution.problem != SEPARABLE and size <= limits.INFERENCE_WEIGHTS:
        polished = fit(rows, weights, C, 0.0, POLISH, (solution.weights, solution.intercepts))
        # Rounding may end so fine a fit, which is no fault where the first one had converged.
        is_fault = solution.problem or polished.problem == SEPARABLE
        solution = polished if is_fault else replace(polished, problem=None)
        losses = losses + polished.history
    bias = solution.intercepts if settings.bias else None
    model = SavedModel(solution.weights, bias, source.classes, features, source.origin)
    history: dict[str, list[Any]] = {"epoch": list(range(1, len(losses) + 1)), "train_loss": losses}
    return Training(model, history, C, path, solution.problem)


def shortfall(model: SavedModel, train: Part, weights: np.ndarray | None, C: float) -> str | None:
    """What a few Newton steps would gain over a model from adam or sgd, if that is much."""
    rows = solver_rows(train, model.bias is not None, "cpu")
    start = model.weight, np.zeros(len(model.weight)) if model.bias is None else model.bias
    before = fit(rows, weights, C, 0.0, Stopping(ROUGH, max_iter=0), start).value
    after = fit(rows, weights, C, 0.0, Stopping(ROUGH, max_iter=5)).value
    if before - after <= max(0.02 * before, 0.01):
        return None
    return f"a few exact steps would lower the objective from {before:.3f} to {after:.3f}"

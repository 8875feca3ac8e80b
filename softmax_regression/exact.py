"""Running the Newton solver for train.py, into the same nn.Linear that Adam fills."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .config import Settings
from .dataset import Dataset
from .inference import infer
from .matrices import MappedRows
from .progress import progress_bar
from .results import Training, weights_of
from .solver.fit import fit
from .solver.folds import stratified_folds
from .solver.path import search
from .solver.rows import Rows
from .solver.stopping import ROUGH, TOL, Stopping
from .solver.team import current_team


def _rows(data: Dataset, settings: Settings) -> Rows:
    X, mapping = data.train.X, dict[str, Any]()
    if isinstance(X, MappedRows):
        mapping = {"index": X.index, "shift": X.shift, "scale": 1 / X.scale}
        X = X.matrix
    return Rows(
        X,
        data.train.y,
        len(data.classes),
        intercept=settings.bias,
        device=settings.device,
        team=current_team(),
        **mapping,
    )


def fit_exactly(linear: nn.Linear, data: Dataset, settings: Settings) -> Training:
    rows, weights, C = _rows(data, settings), data.fitting_weights(settings), settings.fixed_C
    path = inference = None
    with progress_bar("Fitting", "iterations") as bar:
        stopping = Stopping(
            TOL if settings.tol is None else settings.tol, report=lambda _: bar.update()
        )
        if C is None:
            splits = stratified_folds(data.train.y, weights, settings.seed)

            def show(C: float) -> None:
                bar.set_description(f"Cross-validating C = {C:.3g}", refresh=False)

            path, result = search(rows, weights, settings.l1_ratio, splits, stopping, announce=show)
            C = path.C
        else:
            result = fit(rows, weights, C, settings.l1_ratio, stopping)
        if settings.inference:
            result, inference = infer(rows, result, data, data.reference(settings), stopping)

    linear.double()
    with torch.no_grad():
        linear.weight.copy_(torch.from_numpy(result.weights))
        if linear.bias is not None:
            linear.bias.copy_(torch.from_numpy(result.intercepts))
    history: dict[str, list[Any]] = {
        "epoch": list(range(1, len(result.history) + 1)),
        "train_loss": result.history,
    }
    return Training(history, C, path, inference, result.problem)


def room_to_improve(linear: nn.Linear, data: Dataset, settings: Settings) -> tuple[float, float]:
    """The mean objective at these weights, and after a few Newton steps from a fresh start."""
    rows, weights = _rows(data, settings), data.fitting_weights(settings)
    start, C = weights_of(linear), settings.fixed_C or math.inf
    stopping = Stopping(ROUGH, max_iter=5)
    before = fit(rows, weights, C, 0.0, replace(stopping, max_iter=0), start).value
    return before, fit(rows, weights, C, 0.0, stopping).value

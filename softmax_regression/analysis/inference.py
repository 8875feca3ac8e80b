"""Standard errors for a maximum-likelihood fit, or the reason why it has none."""

import math
from dataclasses import dataclass

import numpy as np

from ..base import limits
from ..datasets.encoded import Part
from ..saved.model import SavedModel
from ..training.information import Design, information, invert
from .covariance import Covariance, covariance


@dataclass(frozen=True)
class Inference:
    covariance: Covariance | None = None
    why_not: str | None = None
    collinear: np.ndarray | None = None  # features
    separating: np.ndarray | None = None  # classes x features: the way the weights run off
    complete: bool = False  # the separation leaves no row in doubt


def infer(
    model: SavedModel, train: Part, reference: int, mean_loss: float, separable: bool, robust: bool
) -> Inference:
    design = Design(train, model.features, model.bias is not None, reference)
    n_features, collinear = len(model.features.names), None
    too_large = len(model.weight) * design.width > limits.INFERENCE_WEIGHTS
    if not too_large and (dependent := design.dependent).size:
        parts = np.abs(dependent[:n_features])
        collinear = np.flatnonzero((parts > 1e-4 * parts.max(0)).any(1))
    if separable:
        runaway = model.weight * model.features.units.spread
        return Inference(collinear=collinear, separating=runaway, complete=True)
    if too_large:
        return Inference(why_not=f"the model has more than {limits.INFERENCE_WEIGHTS:,} weights")
    # With what the fit drove to nothing taken as zero, the matrix is singular precisely where
    # the classes are separated.
    theta = design.parameters(model.weight, model.bias)
    inverse = invert(information(design, theta, min(1e-7, 1e-10 * mean_loss * len(train))))
    separating = None
    if inverse.null.shape[1] > len(theta) * dependent.shape[1]:
        runaway = (inverse.null @ (inverse.null.T @ theta.ravel())).reshape(theta.shape)
        separating = design.for_all_classes(runaway)[:, :n_features]
    return Inference(covariance(design, theta, inverse, robust), None, collinear, separating)


def likelihood_statistics(mean_loss: float, known: Covariance) -> dict[str, float | None]:
    """AIC and BIC need a true likelihood, which sampling weights do not give."""
    design = known.design
    class_totals = np.bincount(design.part.y, design.weights)
    total, is_true = (
        float(class_totals.sum()),
        design.part.weights is None or design.part.source.counts,
    )
    n_weights = len(known.theta) * (design.width - design.dependent.shape[1])
    log_likelihood, null = -mean_loss * total, float(class_totals @ np.log(class_totals / total))
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * n_weights - 2 * log_likelihood if is_true else None,
        "bic": n_weights * math.log(total) - 2 * log_likelihood if is_true else None,
        "mcfadden_r2": 1 - log_likelihood / null,
    }

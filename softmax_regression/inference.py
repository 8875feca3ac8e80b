"""Standard errors for a maximum-likelihood fit, or the reason why it has none."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .base import limits
from .dataset import Dataset
from .solver.curvature import Full
from .solver.fit import Solution, fit, plain_torch
from .solver.newton import SEPARABLE
from .solver.objective import Objective, Point
from .solver.rows import Rows
from .solver.stopping import Stopping

SINGULAR = 1e-11  # an eigenvalue of a matrix scaled to a unit diagonal


@dataclass
class Inference:
    # classes x (features + 1), intercept last, against the reference, in the data's own units
    std_errors: np.ndarray | None = None
    why_not: str | None = None
    collinear: np.ndarray | None = None  # features
    separating: np.ndarray | None = None  # classes x features: the way the weights run off
    complete: bool = False  # the separation leaves no row in doubt


class _Unsaturated(Objective):
    """Takes probabilities that the fit has driven to nothing as exactly zero.

    The Hessian is then singular precisely where the classes are separated.
    """

    def probabilities(self, point: Point, span: slice) -> Tensor:
        p = super().probabilities(point, span)
        weight = 1.0 if self.all_weights is None else self.all_weights.mean()
        return p * (p > min(1e-7, 1e-10 * point.value / weight))


def _null_space(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Its basis, by column, and the inverse, which means something only if there is none."""
    scale = matrix.diagonal().rsqrt().nan_to_num_(posinf=1.0)
    scaled = matrix * scale * scale[:, None]
    factor, failed = torch.linalg.cholesky_ex(scaled)
    if not failed:
        inverse = torch.cholesky_inverse(factor)
        if inverse.trace() < 1 / SINGULAR:
            return scaled[:, :0], inverse * scale * scale[:, None]
    values, vectors = torch.linalg.eigh(scaled)
    vectors *= scale[:, None]
    return vectors[:, values < SINGULAR], vectors / values @ vectors.T


def _collinear(rows: Rows) -> Tensor:
    """A basis of the combinations of features that are constant."""

    def gram(span: slice) -> Tensor:
        x = rows.take(span)
        return x.T @ x

    return _null_space(rows.sum(gram))[0]


def infer(
    rows: Rows, rough: Solution, data: Dataset, reference: int, stopping: Stopping
) -> tuple[Solution, Inference]:
    """Polish the fit in float64, and invert its Hessian."""
    n_classes, width, n_features = rows.n_classes, rows.width, rows.width - rows.intercept
    weights, result = data.train.weights, rough
    if n_classes * width > limits.INFERENCE_WEIGHTS:
        if rough.problem == SEPARABLE:
            return rough, Inference(separating=rough.weights, complete=True)
        return rough, Inference(
            why_not=f"the model has more than {limits.INFERENCE_WEIGHTS:,} weights"
        )
    rows.use_float64()
    if rough.problem != SEPARABLE:
        start = rough.weights, rough.intercepts
        result = fit(rows, weights, math.inf, 0.0, replace(stopping, tol=1e-14, max_iter=60), start)
        result.history = rough.history + result.history

    with plain_torch(rows):
        found, dependent = Inference(), _collinear(rows)
        if dependent.numel():
            spreads = data.features.spreads
            parts = (
                np.abs(dependent[:n_features].cpu().numpy())
                * np.where(spreads, spreads, 1)[:, None]
            )
            found.collinear = np.flatnonzero((parts > 1e-4 * parts.max(0)).any(1))
        if result.problem == SEPARABLE:
            return result, replace(found, separating=result.weights, complete=True)
        objective = _Unsaturated(rows, weights, math.inf)
        point = objective.at(rows.parameters(result.weights, result.intercepts))
        others = [k for k in range(n_classes) if k != reference]
        hessian = Full(objective, point, every_row=True).hessian[others][:, :, others]
        null, covariance = _null_space(hessian.reshape(len(others) * width, -1))
        theta = point.theta - point.theta[reference]
        if null.shape[1] > len(others) * dependent.shape[1]:
            basis, runaway = torch.linalg.qr(null).Q, torch.zeros_like(theta)
            runaway[others] = (basis @ (basis.T @ theta[others].view(-1))).view(len(others), -1)
            found.separating = runaway[:, :n_features].cpu().numpy()
        if null.numel() or dependent.numel():
            return result, found

        gradient = point.gradient[others].view(-1)
        step = covariance @ gradient
        if not float(step @ gradient) < 1e-10 * point.value:
            return result, Inference(why_not="the fit did not converge")
        theta[others] -= step.view(len(others), -1)
        final = rows.coefficients(theta - theta.mean(0))
        # Each class's parameters map to the data's own units by one matrix.
        unit_vectors = torch.eye(width, dtype=torch.float64, device=rows.device)
        to_units = data.features.in_own_units(*rows.coefficients(unit_vectors))
        blocks = covariance.view(len(others), width, len(others), width).diagonal(dim1=0, dim2=2)
        errors = np.full((n_classes, n_features + 1), np.nan)
        for k, block in zip(others, blocks.permute(2, 0, 1).cpu().numpy(), strict=True):
            errors[k] = np.sqrt((to_units * (block @ to_units)).sum(0))
    return replace(result, weights=final[0], intercepts=final[1], problem=None), Inference(errors)


def likelihood_statistics(
    mean_loss: float, class_totals: np.ndarray, n_weights: int
) -> dict[str, float]:
    total = float(class_totals.sum())
    log_likelihood, null = -mean_loss * total, float(class_totals @ np.log(class_totals / total))
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * n_weights - 2 * log_likelihood,
        "bic": n_weights * math.log(total) - 2 * log_likelihood,
        "mcfadden_r2": 1 - log_likelihood / null,
    }

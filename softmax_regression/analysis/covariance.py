"""The one covariance of the estimates, which coefficients, tests, effects and bands all use."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit
lazy from scipy.sparse import csr_array

from ..training.information import Design, Inverse, invert, outer_rows

NEGLIGIBLE = 1e-6  # the share of a gradient that may lie along undetermined directions


@dataclass(frozen=True)
class Covariance:
    design: Design
    theta: np.ndarray
    matrix: np.ndarray
    null: np.ndarray  # the directions that the data leaves open, by column
    kind: str  # model, robust or clustered
    degrees: float  # of freedom; infinite for the model's own errors

    def errors(self, gradients: np.ndarray) -> np.ndarray:
        """Delta-method errors, for quantities x parameters. NaN for one that is not determined."""
        variances = np.vecdot(gradients @ self.matrix, gradients)
        return np.where(is_determined(gradients, self.null), np.sqrt(variances.clip(0)), np.nan)

    def class_errors(self, combinations: np.ndarray) -> np.ndarray:
        """The same for every class's parameters times each row of `combinations`."""
        errors = np.full((len(self.theta) + 1, len(combinations)), np.nan)
        blocks = self.matrix.reshape(*self.theta.shape, *self.theta.shape)
        nulls = self.null.reshape(*self.theta.shape, self.null.shape[1])
        for at, k in enumerate(self.design.others):
            variances = np.vecdot(combinations @ blocks[at, :, at], combinations)
            exists = is_determined(combinations, nulls[at]) & (variances > 0)
            errors[k, exists] = np.sqrt(variances[exists])
        return errors

    @cached_property
    def determined(self) -> np.ndarray:
        """For each feature, whether its weight is determined in every class."""
        open_part = np.linalg.norm(self.null, axis=1).reshape(self.theta.shape)
        return (open_part <= NEGLIGIBLE).all(0)[: len(self.design.features.names)]

    def determined_weights(self) -> np.ndarray:
        """The model's weights, less whatever lies along the open directions."""
        open_part = (self.null @ (self.theta.ravel() @ self.null)).reshape(self.theta.shape)
        return (self.design.for_all_classes(self.theta - open_part) @ self.design.to_model)[:, :-1]

    @property
    def margin(self) -> float:
        """Half a 95% interval, in standard errors."""
        return float(stdtrit(self.degrees, 0.975))

    def p_values(self, ratios: np.ndarray) -> np.ndarray:
        return 2 * stdtr(self.degrees, -np.abs(ratios))

    def wald(self, contrasts: np.ndarray) -> tuple[float, float]:
        """The statistic and p-value for `contrasts @ theta` being zero, or NaN if there is none."""
        count, estimates = len(contrasts), contrasts @ self.theta.ravel()
        inverse = invert(contrasts @ self.matrix @ contrasts.T)
        if (
            inverse.null.size
            or count > self.degrees
            or not is_determined(contrasts, self.null).all()
        ):
            return math.nan, math.nan
        statistic = float(estimates @ inverse.matrix @ estimates)
        if math.isinf(self.degrees):
            return statistic, chdtrc(count, statistic)
        left = self.degrees - count + 1  # Hotelling's, since this covariance is itself estimated
        return statistic, fdtrc(count, left, statistic * left / (self.degrees * count))


def is_determined(gradients: np.ndarray, null: np.ndarray) -> np.ndarray:
    norm = np.linalg.norm
    return norm(gradients @ null, axis=1) <= NEGLIGIBLE * norm(gradients, axis=1)


def covariance(design: Design, theta: np.ndarray, inverse: Inverse, robust: bool) -> Covariance:
    """The inverse information or, if `robust`, the sandwich over units, or else over cases."""
    if not robust:
        return Covariance(design, theta, inverse.matrix, inverse.null, "model", math.inf)
    part, units = design.part, design.part.units
    counts = part.source.counts and units is None  # then a row is that many independent cases
    meat = np.zeros_like(inverse.matrix)
    sums = np.zeros((0 if units is None else units.max() + 1, theta.size))
    for span, z, log_p in design.blocks(theta):
        residuals = (part.y[span, None] == design.others) - np.exp(log_p[:, design.others])
        scores = outer_rows(residuals * design.weights[span, None] ** (0.5 if counts else 1), z)
        if units is None:
            meat += scores.T @ scores
        else:
            present, own = np.unique(units[span], return_inverse=True)
            sums[present] += csr_array((np.ones(len(z)), (own, np.arange(len(z))))) @ scores
    count = len(sums) or (design.weights.sum() if counts else len(part))
    meat = (meat + sums.T @ sums) * count / (count - 1)
    kind = "robust" if units is None else "clustered"
    return Covariance(
        design, theta, inverse.matrix @ meat @ inverse.matrix, inverse.null, kind, count - 1
    )

"""Likelihood-ratio tests: the model is refitted with some combinations of its weights at zero."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from ..solver import Rows, Stopping, fit
from .covariance import Covariance

PRECISION = 1e-8  # of a statistic, or of 1 for a smaller one
SLOW = 0.6  # once a step keeps this share of the last one's promise, the solver takes over


@dataclass(frozen=True)
class Refits:
    known: Covariance

    @cached_property
    def _z(self) -> np.ndarray:
        return self.known.design.rows(self.known.design.part.dense(slice(None)))

    @cached_property
    def _least_loss(self) -> float:
        return self._loss_and_gradient(self.known.theta.ravel())[0]

    def test(self, contrasts: np.ndarray) -> tuple[float, float]:
        """The statistic and p-value for each class's `contrasts @ parameters` being zero."""
        every = np.kron(np.eye(len(self.known.theta)), contrasts)
        loss = None if self.known.null.size else self._by_known_curvature(every)
        statistic = 2 * ((self._by_solver(contrasts) if loss is None else loss) - self._least_loss)
        return max(statistic, 0.0), chdtrc(len(every), max(statistic, 0.0))

    def _by_known_curvature(self, every: np.ndarray) -> float | None:
        """Without most terms the Hessian is nearly the full model's, so its inverse will do."""
        inverse = self.known.matrix
        pulled = inverse @ every.T
        onto = np.linalg.lstsq(every @ pulled, every)[0]

        def restricted(vector: np.ndarray) -> np.ndarray:
            return vector - pulled @ (onto @ vector)

        theta, last = restricted(self.known.theta.ravel()), math.inf
        while True:
            loss, gradient = self._loss_and_gradient(theta)
            step = restricted(inverse @ gradient)
            promise = gradient @ step
            if promise <= PRECISION * max(1.0, loss - self._least_loss):
                return loss - promise / 2
            if not promise < SLOW * last:
                return None
            theta, last = theta - step, promise

    def _by_solver(self, contrasts: np.ndarray) -> float:
        part, n_classes = self.known.design.part, len(self.known.theta) + 1
        total, allowed = self.known.design.weights.sum(), np.linalg.svd(contrasts)[2]
        if not len(allowed := allowed[len(contrasts) :]):
            return total * math.log(n_classes)
        rows = Rows(self._z @ allowed.T, part.y, n_classes, intercept=False)
        return total * fit(rows, part.weights, math.inf, 0.0, Stopping(1e-10)).value

    def _loss_and_gradient(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        design = self.known.design
        logits = design.for_all_classes(theta.reshape(self.known.theta.shape)) @ self._z.T
        logits -= logits.max(0)
        true = design.part.y, np.arange(len(self._z))
        own, residuals = logits[true], np.exp(logits, out=logits)
        totals = residuals.sum(0)
        residuals *= design.weights / totals
        residuals[true] -= design.weights
        gradient = (residuals @ self._z)[design.others]
        return float(design.weights @ (np.log(totals) - own)), gradient.ravel()

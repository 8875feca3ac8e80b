"""Firth's fit: the likelihood times the root of the information's determinant, at its maximum.

That removes most of a small sample's bias, and is finite even where classes are separated.
"""

from typing import NamedTuple

import numpy as np

from ..solver import Solution
from .information import Design, information

MOST_STEPS = 300
FINISHED = 1e-15  # a Newton decrement: the estimates are within its root, in standard errors
LONGEST_STEP = 3.0  # for one parameter


class _Point(NamedTuple):
    theta: np.ndarray
    value: float  # the penalised log-likelihood
    mean_loss: float
    matrix: np.ndarray  # the information, made regular


def fit_firth(design: Design) -> Solution:
    """Fisher scoring on the adjusted score, with steps halved until they gain enough."""
    y, dependent = design.part.y, design.dependent
    # Directions that change no probability get a unit of information, and so stay at zero.
    filler = np.kron(np.eye(len(design.others)), dependent @ dependent.T)

    def at(theta: np.ndarray) -> _Point:
        matrix = information(design, theta) + filler
        likelihood = sum(
            design.weights[span] @ log_p[np.arange(len(z)), y[span]]
            for span, z, log_p in design.blocks(theta)
        )
        value = likelihood + np.linalg.slogdet(matrix).logabsdet / 2
        return _Point(theta, value, -likelihood / design.weights.sum(), matrix)

    point, losses = at(np.zeros((len(design.others), design.width))), []
    for _ in range(MOST_STEPS):
        inverse = np.linalg.inv(point.matrix)
        score = _adjusted_score(design, point.theta, inverse)
        step = (inverse @ score.ravel()).reshape(score.shape)
        losses.append(float(point.mean_loss))
        if (decrement := np.vdot(step, score)) < FINISHED:
            break
        length, rounding = min(1.0, LONGEST_STEP / np.abs(step).max()), 1e-14 * abs(point.value)
        for _ in range(30):
            trial = at(point.theta + length * step)
            if trial.value >= point.value + length * decrement / 4 - rounding:
                break
            length /= 2
        point = trial
    own = design.for_all_classes(point.theta) @ design.to_model
    own -= own.mean(0)
    problem = None if decrement < 1e-8 else "it reached its limit on iterations"
    return Solution(own[:, :-1], own[:, -1], -point.value / design.weights.sum(), losses, problem)


def _adjusted_score(design: Design, theta: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    score, by_class = np.zeros_like(theta), inverse.reshape(*theta.shape, theta.size)
    for span, z, log_p in design.blocks(theta):
        p = np.exp(log_p[:, design.others])
        pull = np.empty_like(p)  # diag(V) - 2 V p, where V is the covariance of a row's logits
        for k, rows in enumerate(by_class):
            covariances = np.einsum("nlw,nw->nl", (z @ rows).reshape(len(z), *theta.shape), z)
            pull[:, k] = covariances[:, k] - 2 * np.vecdot(covariances, p)
        residuals = (design.part.y[span, None] == design.others) - p
        residuals += p * (pull - np.vecdot(p, pull)[:, None]) / 2
        score += (residuals * design.weights[span, None]).T @ z
    return score

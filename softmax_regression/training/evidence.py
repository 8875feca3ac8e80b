"""How much penalty each term deserves, and which deserve no place: empirical Bayes.

A block of features has weights drawn from a normal prior. Its variance, which is the block's own
C, is moved towards the value that makes the labels likeliest (MacKay, 1992). The posterior is
taken as normal, and as independent from class to class.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
lazy from scipy.sparse import hstack

from ..base.arrays import log_softmax
from ..features.term import Term
from ..solver import Rows, Stopping, fit, penalty_strengths

STOPPING = Stopping(3e-3, 30)
CURVATURE_ROWS = 3_000  # for each class; more are sampled
MOST_CLASSES = 30  # of more, the commonest speak for all
WIDEST_LINEAR = 400  # features; a wider linear part keeps the variance that it came with
KINSHIP = 1.0  # the degrees of freedom with which a block leans to its family's variance
# Against the linear features: thousands of those need a far stronger penalty than a few terms do,
# but adam and sgd cannot follow features of very different sizes.
LARGEST_SIZE, LARGEST_FOR_STEPS = 300.0, 10.0
VARIANCES = (1e-5, 1e4)
CURVE_CREDIT = 1.5  # log odds: a column is far likelier to bend than to act with a given other
NEGLIGIBLE = 2e-4  # a term whose evidence is a smaller share of the loss is not worth reading


@dataclass(frozen=True, eq=False)
class Cases:
    """Labels and weights. A class without weight is left out, and the others are renumbered."""

    y: np.ndarray
    weights: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray) -> Self:
        classes = np.flatnonzero(np.bincount(y, weights))
        return cls(np.searchsorted(classes, y).clip(max=len(classes) - 1), weights, classes)

    def loss(self, log_p: np.ndarray) -> float:
        return float(-self.weights @ log_p[np.arange(len(log_p)), self.y])

    def residuals(self, log_p: np.ndarray) -> np.ndarray:
        """Classes that are heard x rows, times the rows' weights."""
        return ((self.y == self.heard[:, None]) - np.exp(log_p.T[self.heard])) * self.weights

    @property
    def ridge(self) -> float:
        return penalty_strengths(1.0, 0.0, len(self.classes))[1]

    @cached_property
    def heard(self) -> np.ndarray:
        """The classes whose weights count as evidence. Of two, the second mirrors the first."""
        commonest = np.argsort(-np.bincount(self.y, self.weights), kind="stable")
        return np.sort(commonest[: 1 if len(self.classes) == 2 else MOST_CLASSES])

    @property
    def mirrored(self) -> int:
        return 2 if len(self.classes) == 2 else 1

    def curvatures(self, log_p: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's part in the Hessian of each class that is heard; and the free logits for each.

        The classes are not independent. A row in doubt between two has one free logit for both,
        with twice the curvature, and a row in doubt between k has k - 1.
        """
        p = np.exp(log_p.T)
        own, squares = p * (1 - p) + 1e-12, p * p
        across = np.einsum("kr,kr->r", squares, squares.sum(0) - squares)
        overlaps = (1 + across / np.square(own).sum(0)).clip(1, 2)
        overlap = np.average(overlaps, weights=self.weights * own.sum(0))
        return own[self.heard] * (self.weights * overlap / self.ridge), self.mirrored / overlap


def sampled(importance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About so many rows at most, and the chance that each had."""
    chances = (importance * count / importance.sum()).clip(max=1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    return rows, chances[rows]


@dataclass(frozen=True, eq=False)
class Block:
    term: Term  # as it is at size 1
    x: np.ndarray  # features x rows; of a curve, only the ramps
    variance: float
    family: str
    rivals: int = 0  # the candidates that it was picked from; 0 if it must stay
    promise: float = 0.0  # its log evidence, as screening saw it
    weights: np.ndarray | None = None  # classes x features


@dataclass(frozen=True, eq=False)
class Model:
    cases: Cases
    linear: Any  # rows x features, dense or CSR
    variance: float
    weights: np.ndarray
    intercepts: np.ndarray | None
    blocks: tuple[Block, ...] = ()
    largest_size: float = LARGEST_SIZE

    def size(self, block: Block) -> float:
        """What its features are multiplied by, for one C to serve all."""
        return float(f"{math.sqrt(block.variance / self.variance):.3g}")

    @cached_property
    def log_p(self) -> np.ndarray:
        logits = np.asarray(self.linear @ self.weights.T.astype(np.float32), float)
        for block in self.blocks:
            if block.weights is not None:
                logits += block.x.T @ block.weights.T.astype(np.float32)
        return log_softmax(logits if self.intercepts is None else logits + self.intercepts)

    @property
    def is_narrow(self) -> bool:
        return isinstance(self.linear, np.ndarray) and self.linear.shape[1] <= WIDEST_LINEAR

    def scaled(self, linear: bool) -> np.ndarray:
        """Rows x features, scaled so that every weight's prior is the same."""
        parts = [(self.linear.T, self.variance)] * linear
        parts += [(block.x, block.variance) for block in self.blocks]
        x, at = np.empty((len(self.cases.y), sum(len(own) for own, _ in parts)), np.float32), 0
        for own, variance in parts:
            np.multiply(own.T, math.sqrt(variance), out=x[:, at : (at := at + len(own))])
        return x

    def fitted(self) -> Self:
        n_classes, weights = len(self.cases.classes), [self.weights]
        if isinstance(self.linear, np.ndarray):
            X = self.scaled(linear=True)
        else:
            X = hstack([self.linear * self.variance**0.5, self.scaled(False)], format="csr")
        for block in self.blocks:
            fresh = np.zeros((n_classes, len(block.x)))
            weights.append(fresh if block.weights is None else block.weights)
        widths = [own.shape[1] for own in weights]
        sizes = np.sqrt([self.variance, *(block.variance for block in self.blocks)]).repeat(widths)
        has_bias = self.intercepts is not None
        intercepts = np.zeros(n_classes) if self.intercepts is None else self.intercepts
        start = np.hstack(weights) / sizes, intercepts
        rows = Rows(X, self.cases.y, n_classes, intercept=has_bias)
        solution = fit(rows, self.cases.weights, 1.0, 0.0, STOPPING, start)
        linear, *others = np.hsplit(solution.weights * sizes, np.cumsum(widths)[:-1])
        return replace(
            self,
            weights=linear,
            intercepts=solution.intercepts if has_bias else None,
            blocks=tuple(replace(b, weights=w) for b, w in zip(self.blocks, others, strict=True)),
        )

    def settled(self, rounds: int) -> Self:
        """Fitted, with the variances updated so many times, and without the weak blocks."""
        model = self.fitted()
        for left in reversed(range(rounds)):
            model = model._updated(prune=not left).fitted()
        return model

    def _updated(self, prune: bool) -> Self:
        narrow = self.is_narrow
        parts: list[Any] = [self] * narrow + list(self.blocks)
        if not parts:
            return self
        posterior = Posterior(self.cases, self.scaled(narrow), self.log_p, parts)
        kept = _survivors(self, posterior) if prune else self.blocks
        families = defaultdict(list)
        for block in kept:
            families[block.family].append(posterior.usage(block))
        shared = {family: np.divide(*np.sum(own, 0)) for family, own in families.items()}

        def updated(block: Block) -> Block:
            squares, freedom = posterior.usage(block)
            variance = (squares + KINSHIP * shared[block.family]) / (freedom + KINSHIP)
            return replace(block, variance=float(np.clip(variance, *VARIANCES)))

        blocks = tuple(map(updated, kept))
        variance = np.divide(*posterior.usage(self)) if narrow else self.variance
        least = max((block.variance / self.largest_size**2 for block in blocks), default=0)
        return replace(
            self, variance=float(np.clip(max(variance, least), *VARIANCES)), blocks=blocks
        )


class Posterior:
    """Of the scaled weights, whose prior is the standard normal. Parts are blocks or the model."""

    def __init__(self, cases: Cases, x: np.ndarray, log_p: np.ndarray, parts: list[Any]) -> None:
        ends = np.cumsum([part.weights.shape[1] for part in parts]).tolist()
        self.where = dict(zip(parts, map(slice, [0, *ends], ends, strict=False), strict=True))
        curvatures, self.freedom = cases.curvatures(log_p)
        means = np.hstack([part.weights / math.sqrt(part.variance) for part in parts])
        means = means[cases.heard] * math.sqrt(cases.mirrored * cases.ridge)
        self.means = torch.from_numpy(means)[..., None]  # classes x features x 1
        self.covariances = torch.stack([_covariance(x, own) for own in curvatures])

    def usage(self, part: Any) -> tuple[float, float]:
        """Its weights' sum of squares, and the degrees of freedom that they take up."""
        where = self.where[part]
        unused = self.covariances.diagonal(dim1=1, dim2=2)[:, where].numpy()
        squares = float(np.square(self.means[:, where].numpy()).sum())
        return part.variance * squares, self.freedom * float((1 - unused).sum()) + 1e-9

    def evidence(self, block: Block) -> float:
        """The log of how much likelier the labels are with the block than without it."""
        where = self.where[block]
        root = torch.linalg.cholesky_ex(self.covariances[:, where, where]).L
        distance = torch.linalg.solve_triangular(root, self.means[:, where], upper=False)
        volume = root.diagonal(dim1=1, dim2=2).log().sum()
        return float(distance.square().sum() / 2 + self.freedom * volume)

    def drop(self, block: Block) -> None:
        """Its weights become zero, and the others take up what they can of its work."""
        where = self.where[block]
        across = self.covariances[:, where].clone()
        shares = torch.linalg.solve(across[:, :, where], across).mT
        self.means -= shares @ self.means[:, where]
        self.covariances.baddbmm_(shares, across, alpha=-1)


def _covariance(x: np.ndarray, curvature: np.ndarray) -> torch.Tensor:
    rows, chances = sampled(curvature, CURVATURE_ROWS)
    weights = torch.from_numpy(curvature[rows] / chances).float()
    hessian = precision(torch.from_numpy(x[rows]), weights)
    return torch.cholesky_inverse(torch.linalg.cholesky(hessian))


def precision(x: torch.Tensor, curvature: torch.Tensor) -> torch.Tensor:
    """The Hessian beside a free intercept, plus the prior's. Overwrites x, rows x features."""
    x.sub_(curvature @ x / curvature.sum()).mul_(curvature.sqrt()[:, None])
    hessian = (x.T @ x).double()
    hessian.diagonal().mul_(1 + 1e-5).add_(1)  # the factor covers float32's rounding
    return hessian


def least_evidence(block: Block, rank: int) -> float:
    """What the weakest of `rank` chosen terms must show. Few of them are then chosen by chance."""
    return max(0.0, math.log(block.rivals / rank) - CURVE_CREDIT * (block.family == "curve"))


def _survivors(model: Model, posterior: Posterior) -> tuple[Block, ...]:
    """Weakest first and one by one, since two blocks may each make the other look needless."""
    kept, slight = list(model.blocks), NEGLIGIBLE * model.cases.loss(model.log_p)
    for block in sorted((block for block in kept if block.rivals), key=posterior.evidence):
        rank = sum(other.term.kind == block.term.kind for other in kept)
        if not posterior.evidence(block) >= least_evidence(block, rank) + slight:
            posterior.drop(block)
            kept.remove(block)
    return tuple(kept)

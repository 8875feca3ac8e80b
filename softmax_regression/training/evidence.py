"""How much penalty each term deserves, and which deserve no place: empirical Bayes.

A block of features has weights drawn from a normal prior. Its variance, which is the block's own
C, is moved towards the value that makes the labels likeliest (MacKay, 1992). The posterior is
taken as normal, and as independent from class to class.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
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
WIDEST_LINEAR = 400  # features; a wider linear part keeps the variance that it came with
KINSHIP = 1.0  # the degrees of freedom with which a block leans to its family's variance
OPTIMISM = 1.3  # a normal posterior understates variances where classes lie well apart
LARGEST_SIZE = 10.0  # against the linear features, so that adam and sgd can follow
VARIANCES = (1e-5, 1e4)
DOUBT = 0.5  # log evidence that a term must have, beyond the odds against it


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

    @property
    def ridge(self) -> float:
        return penalty_strengths(1.0, 0.0, len(self.classes))[1]

    @property
    def distinct(self) -> range:
        """Of two classes, the second mirrors the first."""
        return range(1 if len(self.classes) == 2 else len(self.classes))

    @property
    def freedom(self) -> float:
        """The free logits for each of the distinct classes."""
        return (len(self.classes) - 1) / len(self.distinct)

    def curvatures(self, log_p: np.ndarray) -> Iterator[np.ndarray]:
        """For each of the distinct classes, each row's part in the Hessian."""
        factor = len(self.classes) / (len(self.classes) - 1) / self.ridge
        for k in self.distinct:
            p = np.exp(log_p[:, k])
            yield self.weights * factor * (p * (1 - p) + 1e-12)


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

    def _scaled(self, linear: bool) -> np.ndarray:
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
            X = self._scaled(linear=True)
        else:
            X = hstack([self.linear * self.variance**0.5, self._scaled(False)], format="csr")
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
        narrow = isinstance(self.linear, np.ndarray) and self.linear.shape[1] <= WIDEST_LINEAR
        parts: list[Any] = [self] * narrow + list(self.blocks)
        if not parts:
            return self
        posterior = Posterior(self.cases, self._scaled(narrow), self.log_p, parts)
        kept = _survivors(self.blocks, posterior) if prune else self.blocks
        families = defaultdict(list)
        for block in kept:
            families[block.family].append(posterior.usage(block))
        shared = {family: np.divide(*np.sum(own, 0)) for family, own in families.items()}

        def updated(block: Block) -> Block:
            squares, freedom = posterior.usage(block)
            variance = (squares + KINSHIP * shared[block.family]) / (freedom + KINSHIP)
            return replace(
                block,
                variance=float(np.clip(variance, *VARIANCES)),
                weights=block.weights,
            )

        blocks = tuple(map(updated, kept))
        variance = np.divide(*posterior.usage(self)) if narrow else self.variance
        least = max((block.variance / LARGEST_SIZE**2 for block in blocks), default=0)
        return replace(
            self, variance=float(np.clip(max(variance, least), *VARIANCES)), blocks=blocks
        )


class Posterior:
    """Of the scaled weights, whose prior is the standard normal. Parts are blocks or the model."""

    def __init__(self, cases: Cases, x: np.ndarray, log_p: np.ndarray, parts: list[Any]) -> None:
        ends = np.cumsum([part.weights.shape[1] for part in parts]).tolist()
        self.where = dict(zip(parts, map(slice, [0, *ends], ends, strict=False), strict=True))
        self.freedom = cases.freedom
        means = np.hstack([part.weights / math.sqrt(part.variance) for part in parts])
        means = means[cases.distinct] * math.sqrt(len(means) / len(cases.distinct) * cases.ridge)
        self.means = torch.from_numpy(means)[..., None]  # classes x features x 1
        self.covariances = torch.stack([_covariance(x, own) for own in cases.curvatures(log_p)])

    def usage(self, part: Any) -> tuple[float, float]:
        """Its weights' sum of squares, and the degrees of freedom that they take up."""
        where = self.where[part]
        unused = self.covariances.diagonal(dim1=1, dim2=2)[:, where].numpy()
        squares = float(np.square(self.means[:, where].numpy()).sum())
        return OPTIMISM * part.variance * squares, self.freedom * float((1 - unused).sum()) + 1e-9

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
    chances = (curvature * CURVATURE_ROWS / curvature.sum()).clip(max=1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(x)) < chances)
    weights = torch.from_numpy(curvature[rows] / chances[rows]).float()
    own = torch.from_numpy(x[rows])
    own.sub_(weights @ own / weights.sum()).mul_(weights.sqrt()[:, None])
    hessian = (own.T @ own).double()
    hessian.diagonal().mul_(1 + 1e-5).add_(1)  # the factor covers float32's rounding
    return torch.cholesky_inverse(torch.linalg.cholesky(hessian))


def least_evidence(rivals: int, rank: int) -> float:
    """What the weakest of `rank` chosen terms must show. Few of them are then chosen by chance."""
    return DOUBT + math.log(max(rivals / rank, 1))


def _survivors(blocks: tuple[Block, ...], posterior: Posterior) -> tuple[Block, ...]:
    """Weakest first and one by one, since two blocks may each make the other look needless."""
    kept = list(blocks)
    for block in sorted((block for block in blocks if block.rivals), key=posterior.evidence):
        rank = sum(other.term.kind == block.term.kind for other in kept)
        if not posterior.evidence(block) >= least_evidence(block.rivals, rank):
            posterior.drop(block)
            kept.remove(block)
    return tuple(kept)

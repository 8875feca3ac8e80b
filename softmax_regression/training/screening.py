"""What a new block of features would gain, judged from a model's residuals without a refit.

With g the gradient and h the curvature along uncorrelated features, a prior variance s gives the
log evidence sum(g^2 s / (1 + h s) - log(1 + h s)) / 2. The best of a few variances is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch

from .evidence import VARIANCES, Cases, precision, sampled

STRENGTHS = (1, 4, 16, 64, 256)  # the variances tried, times the block's whole curvature
CURVATURE_ROWS = 4_000  # of more, a sample gives the curvatures


class Gains(NamedTuple):
    evidence: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class Residuals:
    cases: Cases
    values: np.ndarray  # classes x rows
    rows: np.ndarray  # a sample,
    curvatures: np.ndarray  # and its rows' parts in each class's Hessian
    freedom: float

    @classmethod
    def of(cls, cases: Cases, log_p: np.ndarray) -> Self:
        values = cases.residuals(log_p) * np.sqrt(cases.mirrored / cases.ridge)
        curvatures, freedom = cases.curvatures(log_p)
        rows, chances = sampled((curvatures / curvatures.sum(1)[:, None]).sum(0), CURVATURE_ROWS)
        curvatures = (curvatures[:, rows] / chances).clip(1e-20)
        return cls(
            cases, values.astype(np.float32), rows, curvatures.astype(np.float32), float(freedom)
        )

    def gains(self, blocks: list[np.ndarray], line: np.ndarray | None = None) -> Gains:
        """For each block of features x rows alone, beside a `line` that the model has already."""
        held = [np.ones(len(self.cases.y), np.float32)] + ([] if line is None else [line])
        x, first = np.vstack([*held, *blocks]), len(held)
        some = x[:, self.rows]
        hessians = ((some * self.curvatures[:, None]) @ some.T).astype(float)
        gradients = (self.values @ x.T).astype(float)[..., None]
        taken = hessians[:, :, :first] @ np.linalg.pinv(hessians[:, :first, :first], hermitian=True)
        gradients, hessians = (
            gradients - taken @ gradients[:, :first],
            hessians - taken @ hessians[:, :first],
        )
        widths, along = np.array([len(block) for block in blocks]), []
        for start, stop in pairwise(np.cumsum([first, *widths])):
            values, vectors = np.linalg.eigh(hessians[:, start:stop, start:stop])
            along.append([(vectors.mT @ gradients[:, start:stop])[..., 0], values.clip(0)])
        gradient, curvature = np.concatenate(along, -1)
        return self._best(
            gradient,
            curvature,
            lambda values: np.add.reduceat(values, widths.cumsum() - widths),
            lambda values: values.repeat(widths),
        )

    def joint_evidence(self, x: np.ndarray, held: np.ndarray) -> float:
        """For features x rows, less what the model's own, `held`, could do in their place.

        Those are scaled to the standard normal prior. Where columns are nearly collinear, this
        sees gains that no term shows alone.
        """
        every, first = torch.from_numpy(np.vstack([held[:, self.rows], x[:, self.rows]])), len(held)
        gradients, curvatures = [], []
        for gradient, curvature in zip(
            self.values @ x.T, torch.from_numpy(self.curvatures), strict=True
        ):
            hessian = precision(every.T.clone(), curvature)
            root = torch.linalg.cholesky(hessian)[first:, first:]
            values, vectors = torch.linalg.eigh(root @ root.T)
            gradients.append(gradient @ vectors.numpy())
            curvatures.append((values.numpy() - 1).clip(0))
        gains = self._best(
            np.array(gradients),
            np.array(curvatures),
            lambda own: own.sum(keepdims=True),
            lambda own: own,
        )
        return float(gains.evidence[0])

    def pair_gains(self, bases: list[np.ndarray]) -> Gains:
        """Bases x bases, for the products of each two. A basis is functions x rows."""
        widths, every = np.array([len(basis) for basis in bases]), np.vstack(bases)
        starts, gradients, curvatures = widths.cumsum() - widths, [], []
        for residuals, curvature in zip(self.values, self.curvatures, strict=True):
            x = every - (every[:, self.rows] @ curvature / curvature.sum())[:, None]
            some = x[:, self.rows]
            # A rotation leaves the prior as it is, and makes a basis' functions uncorrelated.
            for own in map(slice, starts[widths > 1], (starts + widths)[widths > 1], strict=True):
                rotation = np.linalg.eigh((some[own] * curvature) @ some[own].T).eigenvectors.T
                x[own], some[own] = rotation @ x[own], rotation @ some[own]
            gradients.append((x * residuals) @ x.T)
            root = np.sqrt(curvature)
            squares, some = np.square(some) * root, some * root
            means = np.square(some @ some.T) / curvature.sum()
            curvatures.append((squares @ squares.T - means).clip(0))
        return self._best(
            np.array(gradients),
            np.array(curvatures),
            lambda values: np.add.reduceat(np.add.reduceat(values, starts, 0), starts, 1),
            lambda values: values.repeat(widths, 0).repeat(widths, 1),
        )

    def _best(
        self,
        gradients: np.ndarray,
        curvatures: np.ndarray,
        total: Callable[[np.ndarray], np.ndarray],
        spread: Callable[[np.ndarray], np.ndarray],
    ) -> Gains:
        """`total` sums each block's features, and `spread` gives each its block's value."""
        unit = 1 / (total(curvatures.mean(0)) + 1e-9)
        variances = np.clip(np.multiply.outer(STRENGTHS, unit), *VARIANCES).astype(gradients.dtype)
        evidence, squares = np.zeros_like(variances), np.square(gradients)
        for at, variance in enumerate(map(spread, variances)):
            shrink = 1 + curvatures * variance
            gains = squares * variance / shrink - self.freedom * np.log(shrink)
            evidence[at] = total(gains.sum(0)) / 2
        return Gains(evidence.max(0), np.take_along_axis(variances, evidence.argmax(0)[None], 0)[0])

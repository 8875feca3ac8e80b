"""Changes of basis that leave the problem as it is, but make it smaller or better conditioned."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .curvature import MAX_ENTRIES
from .kernels import JITTER, Factor, as_tensor, symmetric_product
from .layout import slowness
from .objective import Objective
from .precision import in_float64
from .rows import Rows
from .source import Source, spaced

WIDE_FROM = 2  # features a row
WIDE_FROM_ENTRIES = 2**14  # in X; a smaller problem costs only its torch calls
DISTINCT = 1e3  # times the jitter: what a typical row must add to those before it

# Singular values of columns scaled to one length. Below the first is X's own rounding; above the
# second, the Hessian, which has their squares, still shows them.
NEARLY_COLLINEAR = (1e-14, 1e-5)
EXAMINED_ROWS = 5000  # or five a feature


@dataclass(frozen=True)
class RowSpace:
    """With a ridge, the best weights are a combination of the rows.

    If X X' = L L', then the square L has X's optimum, and each pass over it is cheaper.
    """

    original: Rows
    rows: Rows
    lower: Tensor

    @classmethod
    def of(cls, rows: Rows, passes: int) -> "RowSpace | None":
        """None unless it costs under `passes` passes, and keeps X's digits."""
        count, features = rows.count, rows.source.features
        if (
            rows.sparse
            or rows.team.size > 1
            or features < WIDE_FROM * count
            or count * features < WIDE_FROM_ENTRIES
            or count**2 > MAX_ENTRIES
            or count**2 * features * slowness(rows.dtype) > passes * rows.pass_flops
        ):
            return None
        x = rows.take(slice(0, count)).x[:, :features].contiguous()
        kernel, jitter = symmetric_product(x, x), JITTER[rows.dtype]
        lengths = kernel.diagonal().mul_(1 + jitter).add_(jitter * kernel.diagonal().mean())
        lower, failed = torch.linalg.cholesky_ex(kernel)
        if failed or not (lower.diagonal().square() / lengths).nanquantile(0.5) > DISTINCT * jitter:
            return None
        return cls(rows, rows.but(source=Source(lower.cpu().contiguous(), rows.intercept)), lower)

    def expand(self, theta: Tensor) -> Tensor:
        """The same model, for the original rows."""
        rows, theta = self.original, theta.to(self.lower)
        shares = torch.linalg.solve_triangular(
            self.lower, theta[..., : rows.count].flatten(0, 1), upper=False, left=False
        ).unflatten(0, theta.shape[:2])
        expanded = rows.sum(lambda span: rows.block(span).backward(shares[..., span]))
        expanded[..., rows.source.features :] = theta[..., rows.count :]
        return expanded


def _examined(source: Source, count: int) -> tuple[Tensor, Tensor]:
    """Some rows, less their mean if there is an intercept, and that mean. All processes agree."""
    size = min(max(EXAMINED_ROWS, 5 * source.features), MAX_ENTRIES // source.features // 2 + 1)
    x = source.dense(spaced(count, size), torch.empty(0, dtype=torch.float64, device="cpu"))
    mean = x.mean(0) * source.intercept
    return x - mean, mean


def _unit_columns(x: Tensor) -> tuple[Tensor, Tensor]:
    """The columns divided by their lengths, and those lengths."""
    lengths = x.norm(dim=0)
    lengths.masked_fill_(lengths == 0, 1.0)
    return x / lengths, lengths


def nearly_collinear(rows: Rows, features: np.ndarray) -> bool:
    """Whether these features differ from collinear ones by more than rounding, but only just."""
    if not len(features):
        return False
    x = _unit_columns(_examined(rows.source.only_columns(features), rows.count)[0])[0]
    if len(x) > len(features):  # a Gram matrix rules it out at a tenth of the cost
        softest = Factor.of(symmetric_product(x.T, x.T)).softest()
        if softest > (10 * NEARLY_COLLINEAR[1]) ** 2 * len(features):
            return False
    values = torch.linalg.svdvals(x)
    values = values / values[0]
    return bool(((values > NEARLY_COLLINEAR[0]) & (values < NEARLY_COLLINEAR[1])).any())


def can_rotate(objective: Objective) -> bool:
    """L1 depends on the basis. And the rows that are examined must span all the others."""
    rows = objective.rows
    entries = rows.source.features * min(rows.count, 5 * rows.source.features)
    return not objective.l1 and 2 * entries <= MAX_ENTRIES


def rotated(objective: Objective) -> Objective:
    """The same problem in orthogonal columns, found without squaring the original ones."""
    rows = in_float64(objective.rows)
    source = rows.source
    x, mean = _examined(source, rows.count)
    if objective.l2:  # only a rotation leaves the ridge as it is
        basis = torch.linalg.svd(x, full_matrices=False).Vh.T
    else:
        x, lengths = _unit_columns(x)
        basis = torch.linalg.svd(x, full_matrices=False).Vh.T / lengths[:, None]
        # What is only rounding must not become a feature, in any row.
        on_device = basis.to(rows.like)
        offset = 0.0 if source.origin is None else np.abs(source.origin)
        offset = np.ones(len(basis)) * offset * (1 if source.scale is None else source.scale)

        def sizes(span: slice) -> Tensor:
            x = rows.take(span).x[:, : len(basis)]
            rounding = (x.abs() + as_tensor(offset).to(x)) @ on_device.abs()
            return torch.stack([(x - mean.to(x)) @ on_device, rounding]).square_().sum(1)

        size, rounding = rows.sum(sizes).sqrt_().cpu()
        basis = basis[:, size > NEARLY_COLLINEAR[0] / 10 * rounding]
    origin = mean.numpy() / (1 if source.scale is None else source.scale)
    origin = origin if source.origin is None else origin + source.origin
    source = replace(source, origin=origin, basis=basis.numpy(), filled=None)
    return objective.on(rows.but(source=source))

"""Rows drawn in proportion to their part in the Hessian, and weighted to stand for all rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .objective import Objective, Point

CHUNK_ENTRIES = 2**21


def variances(objective: Objective, point: Point, span: slice) -> Tensor:
    """w * p * (1 - p), classes x rows: what a row adds to each class's curvature."""
    p = objective.probabilities(point, span)
    return objective.weigh(torch.addcmul(p, p, p, value=-1), span)


def _chances(
    objective: Objective, point: Point, per_class: float
) -> Iterator[tuple[slice, Tensor]]:
    """For each block, classes x rows: numbers that sum to `per_class` for every class."""
    rows = objective.rows
    leverage = rows.leverage
    totals = rows.sum(lambda span: variances(objective, point, span) @ leverage[span])
    factors = (per_class / totals.clamp_(min=1e-25))[:, None]
    for span in rows.spans:
        yield span, variances(objective, point, span).mul_(leverage[span]).mul_(factors)


def _draw(chances: Tensor) -> Tensor:
    """Systematic sampling: less noisy than coin flips, and it needs no random state."""
    return (
        chances.cumsum(-1, dtype=torch.float64)
        .add_(0.5)
        .floor_()
        .diff(prepend=chances.new_zeros(1))
        .nonzero()[:, 0]
    )


def _padded(values: Tensor) -> Tensor:
    """Add rows of no weight up to a round length, so that compiled kernels are reused."""
    spare = -len(values) % 128 if len(values) > 512 else 0
    return torch.cat([values, values.new_zeros(spare, *values.shape[1:])])


def _weights(objective: Objective, positions: Tensor, chances: Tensor) -> Tensor:
    weights = chances.reciprocal()
    return weights if objective.weights is None else weights.mul_(objective.weights[positions])


def sample(
    objective: Objective, point: Point, size: int, row_entries: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """About `size` rows, or all, in chunks: (sqrt(weight) * x, probabilities), both by row.

    A chunk has room for the caller to make `row_entries` numbers out of each row.
    """
    rows = objective.rows
    step = max(512, CHUNK_ENTRIES // row_entries)
    if size >= rows.count:
        for span in rows.spans:
            p = objective.probabilities(point, span).T
            for start in range(0, len(p) or 1, step):
                part = slice(span.start + start, min(span.start + start + step, span.stop))
                x = rows.take(part)
                if objective.weights is not None:
                    x = x * objective.weights[part, None].sqrt().to(x.dtype)
                yield x, p[start : start + step]
        return
    drawn = []
    for span, by_class in _chances(objective, point, size / rows.n_classes):
        chances = by_class.sum(0).clamp_(max=1)
        chosen = _draw(chances)
        p = objective.probabilities(point, span).T.index_select(0, chosen)
        positions = chosen + span.start
        drawn.append((positions, _weights(objective, positions, chances[chosen]).sqrt_(), p))
    columns = [_padded(torch.cat(column)) for column in zip(*drawn, strict=True)]
    for positions, roots, p in zip(*(column.split(step) for column in columns), strict=True):
        yield rows.take(positions).mul_(roots[:, None]), p


def sample_by_class(objective: Objective, point: Point, size: int) -> Iterator[Tensor]:
    """For each class, about `size` rows of its own, times sqrt(weight * p * (1 - p))."""
    rows = objective.rows
    drawn = []
    for span, by_class in _chances(objective, point, size):
        chances = by_class.clamp_(max=1).view(-1)
        chosen, length = _draw(chances), max(1, span.stop - span.start)
        roots = (variances(objective, point, span).view(-1)[chosen] / chances[chosen]).sqrt_()
        drawn.append((chosen // length, chosen % length + span.start, roots))
    classes, positions, roots = (torch.cat(column) for column in zip(*drawn, strict=True))
    counts = classes.bincount(minlength=rows.n_classes).tolist()
    for chosen in classes.argsort(stable=True).split(counts):
        yield rows.take(_padded(positions[chosen])).mul_(_padded(roots[chosen])[:, None])

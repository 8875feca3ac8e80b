"""Rows drawn in proportion to their part in the Hessian, and weighted to stand for all rows.

Fits made side by side have much the same Hessian, so these samples are of their mean.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from .blocks import DenseBlock
from .kernels import symmetric_product
from .objective import Objective, Point

CHUNK_ENTRIES = 2**21  # what is made of a chunk of rows stays in the processor's cache
GOLDEN = 0x9E3779  # 2^24 over the golden ratio, whose multiples fill an interval most evenly

THINNED_FROM = 2e8  # flops in a pass; below it a sample's torch calls cost what it saves
THINNED_SHARE = 1 / 16
ROWS_A_WEIGHT = 15  # the optimum of a smaller sample is too far from that of all rows
BALANCED_SHARE = 0.3  # of the sample is dealt equally to the classes, so that rare ones are in it

Weights = Callable[[slice], Tensor]  # for a block: sets of row weights x rows


def variances(objective: Objective, point: Point, span: slice) -> Tensor:
    """w * p * (1 - p), classes x rows: what a row adds to each class's curvature."""
    p = objective.probabilities(point, span)
    each = objective.weigh(torch.addcmul(p, p, p, value=-1), span)
    return each[0] if len(each) == 1 else each.mean(0)


def pooled(objective: Objective, point: Point, span: slice) -> tuple[Tensor, Tensor | None]:
    """The fits' mean probabilities and weights, in the form of a single fit's."""
    p = objective.probabilities(point, span)
    if objective.weights is None:
        return p, None
    weights = objective.weights[..., span]
    if len(p) > 1:
        total = weights.sum(0, keepdim=True)
        p, weights = (p * weights).sum(0, keepdim=True).div_(total + 1e-30), total / len(p)
    return p, weights


def _lots(span: slice, like: Tensor) -> Tensor:
    """A number in (0, 1) for each row. Whole-number arithmetic gives the same on any device."""
    positions = torch.arange(span.start, span.stop, device=like.device)
    return positions.mul_(GOLDEN).bitwise_and_(2**24 - 1).to(like).add_(0.5).div_(2**24)


def _chances(objective: Objective, weights: Weights, size: float) -> Iterator[tuple[slice, Tensor]]:
    """For each block, numbers in proportion to weight and leverage. Each set sums to `size`."""
    rows = objective.rows
    totals = rows.sum(lambda span: weights(span).mul_(rows.leverage[span]).sum(1, keepdim=True))
    factors = size / totals.clamp_(min=1e-25)
    for span in rows.spans:
        yield span, weights(span).mul_(rows.leverage[span]).mul_(factors)


def _padded(values: Tensor) -> Tensor:
    """Add rows of no weight up to a round number, so that compiled kernels are reused."""
    count = values.shape[-1]
    spare = -count % (256 if count > 1024 else 64)
    return torch.nn.functional.pad(values, (0, spare))


def sample(
    objective: Objective, point: Point, size: int, row_entries: int, pool: bool = True
) -> Iterator[tuple[DenseBlock, Tensor, Tensor | None]]:
    """About `size` rows, or all, in chunks: the rows, their probabilities and their weights.

    A chunk has room for the caller to make `row_entries` numbers out of each row.
    """
    rows = objective.rows
    step = max(512, CHUNK_ENTRIES // row_entries // 256 * 256)
    if size >= rows.count:
        for span in rows.spans:
            if pool:
                p, weights = pooled(objective, point, span)
            else:
                p, weights = objective.probabilities(point, span), objective.weights
                weights = None if weights is None else objective.of_block(weights, span)
            if p.shape[2] <= 2 * step:
                yield rows.take(span), p, weights
                continue
            for start in range(0, p.shape[2], step):
                part = slice(start, start + step)
                block = rows.take(slice(span.start + start, min(span.start + part.stop, span.stop)))
                yield block, p[..., part], None if weights is None else weights[..., part]
        return
    drawn = []
    by_class = _chances(objective, lambda span: variances(objective, point, span), size)
    for span, chances in by_class:
        chances = chances.mean(0)
        chosen = (chances > _lots(span, chances)).nonzero()[:, 0]
        p, weights = pooled(objective, point, span)
        standing_for = chances.index_select(0, chosen).clamp_(max=1).reciprocal_()[None, None]
        if weights is not None:
            standing_for.mul_(weights.index_select(2, chosen))
        drawn.append((chosen + span.start, p.index_select(2, chosen), standing_for))
    columns = (
        _padded(torch.cat(column, -1)).split(step, -1) for column in zip(*drawn, strict=True)
    )
    for positions, p, weights in zip(*columns, strict=True):
        yield rows.take(positions), p, weights


def grams(objective: Objective, weights: Weights, size: int) -> Iterator[Tensor]:
    """For each set of weights, this process's sum of w x x', from about `size` rows of its own."""
    rows, drawn = objective.rows, []
    for span, chances in _chances(objective, weights, size):
        sets, chosen = (chances > _lots(span, chances)).nonzero().unbind(1)
        flat = sets * chances.shape[1] + chosen
        standing_for = weights(span).take(flat).div_(chances.take(flat).clamp_(max=1))
        drawn.append((sets, chosen + span.start, standing_for.sqrt_()))
    sets, positions, roots = (torch.cat(column) for column in zip(*drawn, strict=True))
    step = max(512, CHUNK_ENTRIES // 2 // rows.width // 256 * 256)
    for own in sets.argsort(stable=True).split(sets.bincount(minlength=len(chances)).tolist()):
        gram = None
        for part in own.split(step):
            x = rows.take(_padded(positions[part])).by_feature.mul_(_padded(roots[part]))
            gram = symmetric_product(x, x) if gram is None else gram.add_(symmetric_product(x, x))
        assert gram is not None
        yield gram


def thinned(objective: Objective) -> Objective | None:
    """With rows to spare: the same problem on a small sample, weighted to stand for all rows."""
    rows, weights = objective.rows, objective.all_weights
    size = max(int(rows.count * THINNED_SHARE), ROWS_A_WEIGHT * (rows.n_classes - 1) * rows.width)
    if 4 * size > rows.count or rows.pass_flops < THINNED_FROM:
        return None
    counts = np.maximum(np.bincount(rows.all_labels, minlength=rows.n_classes), 1)
    by_class = np.clip(BALANCED_SHARE * size / rows.n_classes / counts, size / rows.count, 1)
    chances = by_class.astype(np.float32)[rows.all_labels]
    chosen = np.flatnonzero(np.random.default_rng(0).random(rows.count, np.float32) < chances)
    standing_for = (1.0 if weights is None else weights[:, chosen]) / by_class[
        None, rows.all_labels[chosen]
    ]
    if np.count_nonzero(standing_for, axis=1).min() < size / 2:
        return None
    return Objective(rows.only_rows(chosen), standing_for, objective.C, objective.l1_ratio)

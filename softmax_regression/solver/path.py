"""Choosing C: warm-started paths on the folds, side by side, until the score has turned."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .basis import RowSpace
from .curvature import Diagonal
from .fit import WIDE_PASSES, Solution, fit
from .folds import Fold
from .objective import NOT_FINITE, Objective, Point, penalty_strengths
from .precision import at_first_precision, in_float64, plain_torch
from .rows import Rows
from .sampling import thinned
from .stopping import Stopping
from .track import FoldTrack

FOLD_TOL = 5e-4  # a fold's fit only has to rank the values of C
ENOUGH_HELD = 10_000  # rows that rank the values of C so well that more folds add nothing
ENOUGH_HELD_IF_COSTLY = 1500  # they choose a C whose loss is within noise of the best one's
COSTLY_PASS = 1e9  # flops
SIDE_BY_SIDE_ENTRIES = 2**20  # in theta; more would leave the processor's cache
SEARCH_FITS = 8  # the work of a search, in single fits

TALL_START = 30  # with rows to spare, a C this far under a typical feature's is as good as zero
WEAKEST = 1e4  # the last C, on the scale of a typical feature
UNEVEN = 1e4  # a feature with this many times the typical curvature may hold far outliers
CLEAR_RISE = 0.02  # of the best loss, and at least its standard error
FLAT = 1e-4  # a relative change in the loss that no test set would show
ALL_IN_PLAY = 100  # times a typical feature's C: a flat loss is no longer a pause between scales


@dataclass
class SearchPath:
    Cs: list[float] = field(default_factory=list)  # those tried, ascending
    losses: list[float] = field(default_factory=list)  # the mean validation log loss
    errors: list[float] = field(default_factory=list)  # its standard error
    fold_losses: list[list[float]] = field(default_factory=list)
    sizes: list[np.ndarray] = field(default_factory=list)  # L1: each feature's largest |weight|
    folds: list[int] = field(default_factory=list)  # of the folds given, those that were used

    @property
    def best(self) -> int:
        return int(np.argmin(self.losses))

    @property
    def C(self) -> float:
        return self.Cs[self.best]


Coefficients = tuple[np.ndarray, np.ndarray]  # weights and intercepts


@dataclass(frozen=True)
class Survey:
    grid: np.ndarray  # values of C that suit the data
    in_play: float  # the C from which the data outweigh the penalty on a typical feature
    uneven: bool = False


def _survey(rows: Rows, weights: np.ndarray | None, l1_ratio: float) -> Survey:
    objective = Objective(rows, None if weights is None else weights[None], math.inf)
    theta, n_features = objective.without_features(), rows.source.features
    if not l1_ratio:  # the features' scales show in a sample
        objective = thinned(objective) or objective
    variances = Diagonal(objective, Point(theta)).variances[:, :n_features]
    curvatures = variances.mean(0).double().numpy(force=True)
    if rows.dtype == torch.float32 and not np.isfinite(curvatures).all():
        return _survey(in_float64(rows), weights, l1_ratio)
    if not np.isfinite(curvatures).all():
        raise FloatingPointError(NOT_FINITE)
    curvatures = curvatures[curvatures > 0]
    if not len(curvatures):
        return Survey(np.ones(1), 1.0)
    typical = float(np.median(curvatures))
    l1, l2 = penalty_strengths(1.0, l1_ratio, rows.n_classes)
    first = l2 / curvatures.sum()  # ridge: the whole model has about one degree of freedom
    if l1:  # lasso: the first feature is about to enter
        steepest = objective.at(theta).gradient[..., :n_features].abs().max().item()
        first = max(first, l1 / (steepest or 1.0))
    per_row = typical / objective.class_totals.sum()
    last = max(WEAKEST / per_row ** (0.5 if l1_ratio == 1 else 1), 1e3 * first)
    step = 0.25 if l1 else 0.5  # decades
    grid = 10 ** (step * np.arange(math.log10(first) // step, math.log10(last) / step))
    return Survey(grid, l2 / typical + l1 / typical**0.5, curvatures.max() > UNEVEN * typical)


def _can_skip(path: SearchPath, C: float, in_play: float) -> bool:
    """Whole decades will do while the penalty outweighs the data and the loss is not levelling."""
    if not path.Cs or min(3 * in_play, 5 * path.Cs[-1]) < C:
        return False
    falls = -np.diff(path.losses)
    return not len(falls) or bool(falls[-1] >= max(falls.max() / 3, 0))


def _sample_is_spent(path: SearchPath, loss: float) -> bool:
    """Whether the loss has levelled or turned. More rows only move the best C further up."""
    if len(path.losses) < 2:
        return False
    return path.losses[-1] - loss < max(0, min(FLAT * loss, path.losses[-2] - path.losses[-1]))


def _finished(path: SearchPath, in_play: float, is_smooth: bool) -> bool:
    """Whether the loss has clearly turned, or has stopped moving."""
    losses, best, C = path.losses, path.best, path.Cs[-1]
    if len(losses) < 3 or in_play > C:
        return False
    decades_past, rise = math.log10(C / path.C), losses[-1] - losses[best]
    if is_smooth and rise > 0 and ALL_IN_PLAY * in_play < C:
        return True
    if decades_past > 0.4 and losses[-1] > losses[-2]:
        if rise > max(path.errors[best], CLEAR_RISE * losses[best]) and decades_past > 0.7:
            return True
        if losses[-2] > losses[best] and decades_past > 1.4:
            return True
    last, before = abs(losses[-1] - losses[-2]), abs(losses[-2] - losses[-3])
    return (
        ALL_IN_PLAY * in_play < C
        and last < min(FLAT * losses[best], before)
        and before < 10 * FLAT * losses[best]
    )


def _usable(rows: Rows, folds: Iterable[Fold], every_fold: bool) -> dict[int, Fold]:
    """The folds that can rank C. Of large data, the first few will do."""
    enough = ENOUGH_HELD_IF_COSTLY if rows.pass_flops > COSTLY_PASS else ENOUGH_HELD
    usable, n_held = {}, 0
    for number, (train, held) in enumerate(folds):
        # A class that the fold never saw has an infinite loss at every C, and so no say.
        seen = np.bincount(rows.all_labels, train, rows.n_classes) > 0
        held = held if seen.all() else held * seen[rows.all_labels]
        if seen.sum() > 1 and held.any():
            usable[number] = Fold(train, held)
            n_held += int(np.count_nonzero(held))
            if n_held >= enough and not every_fold:
                break
    return usable


def trace(
    rows: Rows,
    weights: np.ndarray | None,
    l1_ratio: float,
    folds: Iterable[Fold],
    stopping: Stopping,
    Cs: ArrayLike | None = None,
    *,
    announce: Callable[[float], None] | None = None,
    every_fold: bool = False,
    every_C: bool = False,
    keep: Callable[[Coefficients, int], None] | None = None,
) -> tuple[SearchPath, Coefficients | None]:
    """The validation log loss along a path of C, and a start for a fit at the best C.

    The folds are fitted to `stopping.tol`. For each C, `keep` is given their weights and
    intercepts, by fold, and the iterations that they took.
    """
    with plain_torch(rows):
        original = rows = at_first_precision(rows, stopping.tol)
        survey = _survey(rows, weights, l1_ratio)
        grid = survey.grid if Cs is None else np.unique(Cs).astype(float)
        space = None if l1_ratio else RowSpace.of(rows, SEARCH_FITS * WIDE_PASSES)
        if space:
            rows = space.rows
        else:
            rows.release()
        usable = _usable(rows, folds, every_fold)
        folds = list(usable.values())
        if not folds:  # too few rows to validate anything: take the C nearest the usual 1
            C = float(grid[np.abs(np.log(grid)).argmin()])
            return SearchPath([C], [math.nan], [math.nan], [[]]), None
        size = max(1, SIDE_BY_SIDE_ENTRIES // (rows.n_classes * rows.width))
        tracks = [
            FoldTrack(at_first_precision(rows, stopping.tol, len(part)), part, l1_ratio, Cs is None)
            for part in (folds[first : first + size] for first in range(0, len(folds), size))
        ]
        totals = np.array([held.sum() for _, held in folds])
        n_held = sum(np.count_nonzero(held) for _, held in folds)
        stopping = replace(stopping, hasty=stopping.tol >= FOLD_TOL and not survey.uneven)

        def advance(C: float) -> tuple[Tensor, np.ndarray, int]:
            results = [track.move_to(C, stopping) for track in tracks]
            thetas = [result.theta for result in results]
            moments = np.concatenate(list(map(FoldTrack.loss_moments, tracks, thetas)))
            iterations = max(len(result.history) + stopping.hasty for result in results)
            return thetas[0] if len(thetas) == 1 else torch.cat(thetas), moments, iterations

        def coefficients(theta: Tensor) -> Coefficients:
            return original.source.coefficients(space.expand(theta) if space else theta)

        is_tall = any(track.sample for track in tracks)
        if is_tall and not l1_ratio:
            grid = grid[grid >= min(survey.in_play / TALL_START, grid[-1])]
        path, best, on_all_rows = SearchPath(folds=list(usable)), None, 0
        for C in grid.tolist():
            if Cs is None and not l1_ratio and _can_skip(path, C, survey.in_play):
                continue
            if announce:
                announce(C)
            theta, moments, iterations = advance(C)
            sampled = [track for track in tracks if track.sample]
            loss = moments[:, 0].sum() / totals.sum()
            if sampled and _sample_is_spent(path, loss):
                for track in sampled:
                    track.leave_sample()
                theta, moments, iterations = advance(C)
            mean, mean_square = (moments.sum(0) / totals.sum()).tolist()
            path.Cs.append(C)
            path.losses.append(mean)
            path.errors.append(math.sqrt(max(mean_square - mean**2, 0) / n_held))
            path.fold_losses.append((moments[:, 0] / totals).tolist())
            if l1_ratio:
                sizes = theta[0, :, : rows.source.features].abs().amax(0)
                path.sizes.append(sizes.double().numpy(force=True))
            if keep:
                keep(coefficients(theta), iterations)
            if path.C == C:
                best = theta
            # With rows to spare the curve has one minimum, so a first rise on all rows ends it.
            on_all_rows += is_tall and not any(track.sample for track in tracks)
            is_smooth = on_all_rows > 1 and not survey.uneven
            if not every_C and _finished(path, survey.in_play, is_smooth):
                break
        # A fold that lacked a class is a poor start, and a row space is quicker without one.
        if best is None or space or not all(t.objective.class_totals.all() for t in tracks):
            return path, None
        # To first order the folds' mean is the fit to all rows; but it would have fewer zeros.
        return path, coefficients(best[0] if l1_ratio else best.mean(0))


def search(
    rows: Rows,
    weights: np.ndarray | None,
    l1_ratio: float,
    folds: Iterable[Fold],
    stopping: Stopping,
    Cs: ArrayLike | None = None,
    announce: Callable[[float], None] | None = None,
    every_fold: bool = False,
) -> tuple[SearchPath, Solution]:
    """Find the C with the lowest validation log loss, and refit on all rows with it."""
    loose = replace(stopping, tol=max(stopping.tol, FOLD_TOL))
    path, start = trace(
        rows, weights, l1_ratio, folds, loose, Cs, announce=announce, every_fold=every_fold
    )
    return path, fit(rows, weights, path.C, l1_ratio, stopping, start)

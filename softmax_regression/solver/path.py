"""Choosing C: warm-started paths on the folds, side by side, until the score has turned."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .curvature import Diagonal
from .fit import Solution, fit, plain_torch, solve
from .folds import Fold
from .lasso import cheapest_equivalent
from .newton import Descent
from .objective import Objective, penalty_strengths
from .rows import Rows
from .schedule import Schedule
from .stopping import Stopping

ONE_SPLIT_FROM = 50_000  # rows; a fifth of that will do where a pass is
COSTLY_PASS = 2e9  # flops
FOLD_TOL = 5e-4  # a fold's fit only has to rank the values of C


@dataclass
class SearchPath:
    Cs: list[float] = field(default_factory=list)  # those tried, ascending
    losses: list[float] = field(default_factory=list)  # the mean validation log loss
    errors: list[float] = field(default_factory=list)  # its standard error
    fold_losses: list[list[float]] = field(default_factory=list)
    sizes: list[np.ndarray] = field(default_factory=list)  # L1: each feature's largest |weight|

    @property
    def best(self) -> int:
        return int(np.argmin(self.losses))

    @property
    def C(self) -> float:
        return self.Cs[self.best]


class Track:
    """Fits on one set of row weights at one C after another, each started from the last two."""

    def __init__(
        self, rows: Rows, weights: np.ndarray | None, l1_ratio: float, schedule: Schedule
    ) -> None:
        self.rows, self.weights, self.l1_ratio, self.schedule = rows, weights, l1_ratio, schedule
        self.visited: list[tuple[float, Tensor]] = []

    def move_to(self, C: float, stopping: Stopping) -> Descent:
        objective = Objective(self.rows, self.weights, C, self.l1_ratio)
        result = solve(objective, self._predict(objective), self.schedule, stopping)
        self.visited = [*self.visited[-1:], (C, result.point.theta)]
        return result

    def _predict(self, objective: Objective) -> Tensor:
        if len(self.visited) < 2:
            return self.visited[0][1] if self.visited else objective.without_features()
        (before_C, before), (last_C, last) = self.visited
        reach = min(1.0, math.log(objective.C / last_C) / math.log(last_C / before_C))
        theta = last.lerp(before, -reach)
        if not objective.l1:
            return theta
        theta.masked_fill_((theta * last <= 0) & ~objective.unpenalised, 0)
        return cheapest_equivalent(objective, theta)


def _survey(rows: Rows, weights: np.ndarray | None, l1_ratio: float) -> tuple[np.ndarray, float]:
    """A grid of C that suits the data, and the C from which a typical feature is in play."""
    objective = Objective(rows, weights, math.inf)
    point = objective.at(objective.without_features())
    n_features = rows.width - rows.intercept
    curvatures = Diagonal(objective, point).squares[:, :n_features].double().mean(0).cpu().numpy()
    if rows.dtype == torch.float32 and not np.isfinite(curvatures).all():
        rows.use_float64()
        return _survey(rows, weights, l1_ratio)
    curvatures = curvatures[curvatures > 0]
    if not len(curvatures):
        return np.ones(1), 1.0
    typical = float(np.median(curvatures))
    l1, l2 = penalty_strengths(1.0, l1_ratio, rows.n_classes)
    first = l2 / curvatures.sum()  # ridge: the whole model has about one degree of freedom
    if l1:  # lasso: the first feature is about to enter
        first = max(first, l1 / (float(point.gradient[:, :n_features].abs().max()) or 1.0))
    per_row = typical / (rows.count if weights is None else weights.sum())
    last = max(1e4 / per_row ** (0.5 if l1_ratio == 1 else 1), 1e3 * first)
    step = 0.25 if l1 else 0.5
    grid = 10 ** (step * np.arange(math.log10(first) // step, math.log10(last) / step))
    return grid, l2 / typical + l1 / typical**0.5


def _can_skip(path: SearchPath, C: float, in_play: float) -> bool:
    """Whole decades will do while the penalty outweighs the data and the loss is not levelling."""
    if not path.Cs or min(3 * in_play, 5 * path.Cs[-1]) < C:
        return False
    falls = -np.diff(path.losses)
    return not len(falls) or bool(falls[-1] >= max(falls.max() / 3, 0))


def _finished(path: SearchPath, in_play: float) -> bool:
    """Whether the loss has clearly turned, or has stopped moving."""
    losses, best = path.losses, path.best
    if len(losses) < 3 or path.Cs[-1] < in_play:
        return False
    decades_past = math.log10(path.Cs[-1] / path.C)
    rising = losses[-1] > losses[-2] > losses[best]
    clearly = losses[-1] - losses[best] > max(path.errors[best], 0.02 * losses[best])
    if decades_past > 0.7 and losses[-1] > losses[-2] and clearly:
        return True
    flat = path.Cs[-1] > 100 * in_play and np.ptp(losses[-3:]) < 5e-5 * losses[0]
    return bool(flat or (rising and decades_past > 1.4))


def _usable(rows: Rows, folds: Iterable[Fold], every_fold: bool) -> list[Fold]:
    """The folds that can rank C. Of large data, the first will do."""
    large = rows.count >= ONE_SPLIT_FROM / (5 if rows.pass_flops > COSTLY_PASS else 1)
    usable = []
    for train, held in folds:
        # A class that the fold never saw has an infinite loss at every C, and so no say.
        seen = np.bincount(rows.all_labels, train, rows.n_classes) > 0
        held = held * seen[rows.all_labels]
        if seen.sum() > 1 and held.any():
            usable.append(Fold(train, held))
            if large and not every_fold:
                break
    return usable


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
    path, start = SearchPath(), None
    with plain_torch(rows):
        grid, in_play = _survey(rows, weights, l1_ratio)
        grid = grid if Cs is None else np.unique(Cs)
        folds = _usable(rows, folds, every_fold)
        if not folds:  # too few rows to validate anything: take the C nearest the usual 1
            path = SearchPath(
                [float(grid[np.abs(np.log(grid)).argmin()])], [math.nan], [math.nan], [[]]
            )
        schedule = Schedule()  # the folds' Hessians are alike, so one model serves them all
        tracks = [Track(rows, train, l1_ratio, schedule) for train, _ in folds]
        judges = [
            Objective(rows.only_rows(np.flatnonzero(held)), held[held > 0], math.inf)
            for _, held in folds
        ]
        totals = np.array([held.sum() for _, held in folds])
        n_held = sum(np.count_nonzero(held) for _, held in folds)
        loose = replace(stopping, tol=max(stopping.tol, FOLD_TOL))
        for C in grid.tolist() if folds else []:
            if Cs is None and not l1_ratio and _can_skip(path, C, in_play):
                continue
            if announce:
                announce(C)
            thetas = [track.move_to(C, loose).point.theta for track in tracks]
            if rows.dtype == torch.float64:
                for judge in judges:
                    judge.rows.use_float64()
            moments = np.array(
                [judge.loss_moments(theta) for judge, theta in zip(judges, thetas, strict=True)]
            )
            mean, mean_square = moments.sum(0) / totals.sum()
            path.Cs.append(C)
            path.losses.append(mean)
            path.errors.append(math.sqrt(max(mean_square - mean**2, 0) / n_held))
            path.fold_losses.append((moments[:, 0] / totals).tolist())
            if l1_ratio:
                path.sizes.append(np.abs(rows.coefficients(thetas[0])[0]).max(0))
            if path.C == C:
                start = rows.coefficients(thetas[0])
            if _finished(path, in_play):
                break
        schedule.forget()
    if folds and not np.bincount(rows.all_labels, folds[0][0], rows.n_classes).all():
        start = None  # that fold lacked a class, which makes its answer a poor start
    return path, fit(rows, weights, path.C, l1_ratio, stopping, start)

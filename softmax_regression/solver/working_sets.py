"""L1 on wide data: Newton's method on the features that matter, which double as needed."""

from dataclasses import replace

import torch

from .newton import Descent, minimize
from .schedule import Schedule
from .stopping import ROUGH, Stopping

WORKING_SETS_FROM = 256  # features; with fewer, copying columns costs what it saves
FIRST_SIZE = 64
RUNNERS_UP = 32  # features that do not want to enter yet, but may once the others have moved
WHOLE_FROM = 0.6  # a working set with this share of the features gives way to all of them


def minimize_on_working_sets(result: Descent, schedule: Schedule, stopping: Stopping) -> None:
    objective, solved = result.objective, None
    rows, n_features = objective.rows, objective.rows.source.features
    while True:
        point = objective.at(result.theta)
        result.value = point.value
        in_use = point.theta[..., :n_features].flatten(0, 1).any(0)
        urge = point.gradient[..., :n_features].abs().amax((0, 1)).masked_fill_(in_use, torch.inf)
        wanted = urge > objective.l1
        if solved is not None and (result.problem or not wanted.index_fill(0, solved, False).any()):
            return
        n_wanted = int(wanted.sum())
        size = min(n_wanted + RUNNERS_UP, 2 * int(in_use.sum()) + FIRST_SIZE)
        if size > WHOLE_FROM * n_features:
            return minimize(result, schedule, stopping, point)
        features = urge.topk(size).indices.sort().values
        columns = torch.cat([features, features.new_full((int(rows.intercept),), n_features)])
        # While features wait outside the set, a precise answer within it would be wasted.
        complete = n_wanted <= size
        within = stopping if complete else replace(stopping, tol=max(stopping.tol, ROUGH))
        fewer = rows.but(source=rows.source.only_columns(features.numpy(force=True)))
        part = Descent(objective.on(fewer), fewer.zeros(), history=result.history)
        part.theta.copy_(point.theta.index_select(2, columns))
        try:
            minimize(part, Schedule(), within)
        finally:  # if float32 gives out, float64 goes on from here
            result.theta = rows.zeros().index_copy_(2, columns, part.theta)
        result.problem, result.doubtful = part.problem, part.doubtful
        solved = features if complete or part.problem else None

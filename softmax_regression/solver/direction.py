"""The Newton direction: conjugate gradients on the exact Hessian, guided by a curvature model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .objective import Objective, Point, dot
from .schedule import Schedule


@dataclass
class Direction:
    step: Tensor
    unexplored: float  # an estimate of the decrease that a perfect solve would add


def conjugate_gradients(
    objective: Objective,
    point: Point,
    schedule: Schedule,
    residual: Tensor,
    free: Tensor | None,
    target: float,
) -> Direction:
    """Solve H step = residual on the free entries.

    `target` is the decrease of the objective that is too small to matter.
    """
    inverse = schedule.inverse(objective, free)
    search = inverse(residual)
    if schedule.is_exact_at(point):
        return Direction(search, 0.0)
    step, residual = torch.zeros_like(search), residual.clone()
    size = first_size = dot(residual, search)
    gain, stretch, caution = 0.0, max(1.0, schedule.stretch / 2), schedule.current().caution
    for count in range(schedule.limit):
        if not size > 0:
            break
        curved = objective.hessian_product(point, search)
        curvature = dot(search, curved)
        if not curvature > 0:  # flat but for rounding: leave the length to the line search
            return Direction(step if count else search, caution * size)
        length = size / curvature
        step.add_(search, alpha=length)
        residual.sub_(curved if free is None else curved.mul_(free), alpha=length)
        guided = inverse(residual)
        gain, stretch = gain + length * size / 2, max(stretch, length)
        size, previous = dot(residual, guided), size
        schedule.charge(1 if count else 0.5)
        # Solve loosely far from the optimum, where the quadratic model is rough anyway.
        forcing = min(0.05, max(0.005, (gain / point.value) ** 0.5))
        if caution * stretch * size < target or (size < forcing * first_size and gain > target):
            if size < previous / 20 and 0.5 < length < 2:  # a model this good earns a free step
                step.add_(guided, alpha=min(length, 1.0))
            break
        search = guided.add_(search, alpha=size / previous)
    schedule.stretch = stretch
    return Direction(step, caution * stretch * abs(size))


def newton_direction(
    objective: Objective, point: Point, schedule: Schedule, target: float
) -> Direction:
    downhill = point.gradient.neg().to(objective.rows.dtype)
    direction = conjugate_gradients(objective, point, schedule, downhill, None, target)
    return Direction(direction.step.double(), direction.unexplored)

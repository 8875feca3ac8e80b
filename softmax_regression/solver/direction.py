"""The Newton direction: conjugate gradients on the exact Hessian, guided by a curvature model."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .kernels import dot, fetch, inner
from .objective import Objective, Point
from .schedule import Schedule

FORCING = (0.01, 0.1)  # the share of the residual that a solve leaves: near the optimum, and far
CLOSE = 0.07  # a model that leaves this share after one product could have done without it
UNPENALISED_CAUTION = 10  # with no penalty, nothing bounds how soft a direction may be
GUESSED_LENGTH = 0.8  # of the recent ones; a step only does harm at twice its right length


@dataclass
class Direction:
    step: Tensor
    slope: float  # of the objective along the step: minus twice the decrease that it promises
    unexplored: float  # an estimate of the decrease that a perfect solve would add

    @property
    def gap(self) -> float:
        """The most that there is to gain, as far as is known."""
        return abs(self.slope) / 2 + self.unexplored


def conjugate_gradients(
    objective: Objective,
    point: Point,
    schedule: Schedule,
    downhill: Tensor,
    free: Tensor | None,
    target: float,
) -> Direction:
    """Solve H step = downhill on the free entries.

    `target` is the decrease of the objective that is too small to matter.
    """
    inverse, caution = schedule.inverse(objective, free), schedule.current().caution
    search = inverse(downhill)
    size = first_size = dot(downhill, search)
    schedule.is_close = schedule.stands_in
    if schedule.stands_in:
        doubt = 0.0 if schedule.is_exact else caution * schedule.stretch * abs(size)
        return Direction(search, -size, doubt)
    if not (objective.l1 or objective.l2):
        caution *= UNPENALISED_CAUTION
    step, residual, lengths = torch.zeros_like(search), downhill.clone(), list[float]()
    gain, stretch = 0.0, max(1.0, schedule.stretch / 2)
    for count in range(schedule.limit):
        if not size > 0:
            break
        curved = objective.hessian_product(point, search)
        curved = curved if free is None else curved.mul_(free)
        best_length = size / inner(search, curved)
        guided = inverse(residual.addcmul_(curved, best_length, value=-1))
        previous, (length, size) = size, fetch(best_length, inner(residual, guided))
        if not 0 < length < math.inf:  # flat but for rounding: leave the length to the line search
            step, size = step if count else search, previous
            break
        step.add_(search, alpha=length)
        lengths.append(length)
        if not count:
            schedule.is_close = size < CLOSE * previous and abs(length - 1) < CLOSE**0.5
        gain, stretch = gain + length * previous / 2, max(stretch, length)
        search = guided.add_(search, alpha=size / previous)
        schedule.charge(1 if count else 0.5)
        # Solve loosely far from the optimum, where the quadratic model is rough anyway.
        forcing = min(FORCING[1], max(FORCING[0], (gain / point.value) ** 0.5))
        if caution * stretch * size < target or (size < forcing * first_size and gain > target):
            if size < previous:  # the next direction is known: only its length would cost a pass
                step.add_(search, alpha=GUESSED_LENGTH * min(*lengths[-3:], 1.25))
            break
    schedule.stretch = stretch
    return Direction(step, -dot(downhill, step), caution * stretch * abs(size))


def newton_direction(
    objective: Objective, point: Point, schedule: Schedule, target: float
) -> Direction:
    direction = conjugate_gradients(objective, point, schedule, -point.model_gradient, None, target)
    if point.pull is None:
        return direction
    slope = dot(point.gradient, direction.step)
    return Direction(direction.step, slope, direction.gap - min(abs(slope), -direction.slope) / 2)

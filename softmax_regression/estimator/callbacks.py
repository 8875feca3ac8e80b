"""scikit-learn's callbacks. The fit runs an iteration at a time, so that each can be looked at."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..solver import Solution, Stopping

Step = Callable[[Stopping, Any], Solution]  # a fit from a start, which may be None


def fit_watched(
    estimator: Any, step: Step, stopping: Stopping, start: Any, data: dict[str, Any], routed: Any
) -> Solution:
    """Fit, with a task for each iteration inside one for the whole. `data` is X and y."""

    def fitted(result: Solution | None) -> dict[str, Any] | None:
        return estimator._attributes(result) if result else None

    def begin(task: Any, result: Solution | None) -> Any:
        return task.call_on_fit_task_begin(
            estimator=estimator,
            reconstruction_attributes=fitted(result),
            metadata=routed.on_fit_task_begin,
            **data,
        )

    def is_told_to_stop(task: Any, result: Solution) -> bool:
        return task.call_on_fit_task_end(
            estimator=estimator,
            reconstruction_attributes=fitted(result),
            metadata=routed.on_fit_task_end,
            **data,
        )

    whole = estimator._init_callback_context(max_subtasks=max(stopping.max_iter, 1))
    begin(whole, None)
    result, gain = step(replace(stopping, max_iter=0), start), math.inf
    while result.problem and (left := stopping.max_iter - len(result.history)) > 0:
        task, before = whole.subcontext(task_name="newton-iter"), result
        begin(task, before)
        # Confirming the optimum may take several iterations in a row.
        is_last = gain < stopping.tol * before.value
        result = step(
            replace(stopping, max_iter=left if is_last else 1), (before.weights, before.intercepts)
        )
        result.history[:0], gain = before.history, before.value - result.value
        if is_told_to_stop(task, result):
            result.problem = None
        if is_last:
            break
    is_told_to_stop(whole, result)
    return result

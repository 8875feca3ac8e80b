"""What the benchmarks share: an independent objective, timers, and Markdown tables."""

import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from scipy.special import logsumexp

GAP = 1e-6
PRELOADED = [
    "pandas",
    "matplotlib.figure",
    "sklearn.datasets",
    "softmax_regression.estimator",
]


def objective(
    X: Any, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray, C: float, l1_ratio: float = 0.0
) -> float:
    """scikit-learn's objective in float64, sharing no code with the solver."""
    coef, loss = coef.astype(float), 0.0
    for start in range(0, len(y), 20_000):
        part = slice(start, start + 20_000)
        logits = X[part].astype(float) @ coef.T + intercept
        if len(coef) == 1:
            logits = np.column_stack([np.zeros(len(logits)), logits])
        loss += (logsumexp(logits, 1) - logits[np.arange(len(logits)), y[part]]).sum()
    return C * loss + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * np.square(coef).sum()


def timed(call: Callable[[], Any], budget: float = 1.0, pause: float = 0.15) -> tuple[float, Any]:
    """The best time of as many calls as fit in `budget` seconds, and the last result."""
    time.sleep(pause)  # lets other libraries' threads stop spinning
    times: list[float] = []
    while sum(times) < budget:
        with warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
    return min(times), result


def _serve(pipe: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    pipe.send(None)  # imported and loaded: the clock may start
    pipe.send(function(*arguments))


def capped(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a process of its own. None if it takes longer than `seconds`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, function, arguments))
    process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(seconds) else None
    finally:
        process.kill()
        process.join()


def shape(X: Any, y: np.ndarray) -> str:
    return f"{X.shape[0]:,} x {X.shape[1]:,}, {y.max() + 1:,}"


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def ratio(value: float, at_least: bool = False) -> str:
    return f"{'at least ' if at_least else ''}{value:.1f}x"


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def summary(label: str, ratios: Iterable[float]) -> None:
    if ratios := list(ratios):
        print(
            f"\n{label}: geometric mean {statistics.geometric_mean(ratios):.1f}x, least "
            f"{min(ratios):.1f}x"
        )

"""Hard seeded problems, each checked by an independent Newton method in float64.

python benchmarks/fuzz.py [--first 0] [--count 10000]

A silent miss is a fit that gives no warning, yet ends over 1e-6 above a point that the reference
finds. Any silent miss makes the exit status 1.
"""

import argparse
import collections
import contextlib
import sys
import warnings
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from scipy import linalg, sparse

from softmax_regression import SoftmaxClassifier

GAP = 1e-6
SHAPES = [(25, 60), (40, 450), (60, 3), (200, 6), (300, 4), (400, 12), (600, 16), (2000, 4)]
TWISTS = [
    "zeros",
    "one-hot",
    "heavy tails",
    "correlated",
    "collinear",
    "nearly collinear",
    "outliers",
    "timestamp",
    "offsets",
    "common offset",
    "scaled",
    "tiny class",
    "counts",
    "extreme weights",
    "float32",
]

# The reference needs small problems. These settings send them down the routes of large ones.
LARGE = {
    "precision.FLOAT32_FROM": 0,
    "source.DENSE_UP_TO": 0,
    "layout.BLOCK_ENTRIES": 2**13,
    "layout.SPARSE_BLOCK_ENTRIES": 2**13,
    "sampling.THINNED_FROM": 0,
    "newton.CHEAP_PASS": 0,
    "rows.TWO_CLASS_FROM": 0,
    "rows.HEAP_BYTES": 0,
}
ROUTES: dict[str, dict[str, Any]] = {
    "as it comes": {},
    "large": LARGE,
    "large, sampled Hessian": LARGE | {"schedule.EXACT_BUDGET": 0},
    "large, no whole Hessian": LARGE | {"hessian.Full.entries": lambda rows: np.inf},
    "large, diagonal model": LARGE | {"schedule.MAX_ENTRIES": 0, "schedule.LIMIT": (30, 30)},
}


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    intercept: bool = True
    is_sparse: bool = False
    route: str = "as it comes"
    twists: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"{self.X.shape}, {self.y.max() + 1} classes, C={self.C:.3g}, l1_ratio={self.l1_ratio},"
            f" intercept={self.intercept}, sparse={self.is_sparse}, {self.route}, {self.twists}"
        )


def draw(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    n, d = SHAPES[rng.integers(len(SHAPES))]
    k = int(rng.choice([2, 2, 3, 3, 4, 6]))
    twists = tuple(twist for twist in TWISTS if rng.random() < 0.17)
    X = rng.standard_t(1.5, (n, d)) if "heavy tails" in twists else rng.normal(size=(n, d))
    if "correlated" in twists:
        X += 10 ** rng.uniform(0, 2) * rng.normal(size=(n, 1))
    if "zeros" in twists:
        X *= rng.random((n, d)) < rng.uniform(0.03, 0.6, d)
    if "one-hot" in twists:
        levels = max(2, d // 2)
        X[:, -levels:] = np.eye(levels)[np.minimum(rng.geometric(2 / (levels + 2), n), levels) - 1]
    signal = 10 ** rng.uniform(-0.5, 0.8) / np.sqrt(d) / np.maximum(np.abs(X).mean(0), 0.3)
    y = (X * signal @ rng.normal(size=(d, k)) + rng.gumbel(size=(n, k))).argmax(1)
    y[:k] = np.arange(k)
    if "collinear" in twists:
        X[:, 0] = X[:, 1] + X[:, 2]
    if "nearly collinear" in twists:
        X[:, 1] = X[:, 2] + 10 ** rng.uniform(-9, -3) * X[:, 1]
    if "outliers" in twists:
        X[rng.integers(n, size=3), rng.integers(d, size=3)] = [1e7, -1e5, 1e3]
    if "timestamp" in twists:
        X[:, 0] += 1.7e9
    if "offsets" in twists:
        X += 10 ** rng.uniform(0, 6, d)
    if "common offset" in twists:
        X += 1e7
    if "scaled" in twists:
        X *= 10 ** rng.uniform(-3, 3, d)
    if "tiny class" in twists:
        y[-1] = k
    weights = np.ones(n)
    if "counts" in twists:
        weights[k:-1] = rng.integers(0, 4, n - k - 1)
    if "extreme weights" in twists:
        weights *= 10 ** rng.uniform(-3, 3, n)
    C = np.inf if rng.random() < 0.2 and n > 10 * d else 10 ** rng.uniform(-4, 4)
    l1_ratio = float(rng.choice([0.5, 1])) if rng.random() < 0.15 and np.inf > C and d < 99 else 0.0
    X = X.astype(np.float32) if "float32" in twists else X
    route = str(rng.choice(list(ROUTES), p=[0.35, 0.25, 0.2, 0.15, 0.05]))
    return Problem(
        X, y, weights, C, l1_ratio, rng.random() < 0.7, rng.random() < 0.4, route, twists
    )


def fitted(problem: Problem) -> tuple[SoftmaxClassifier, str | None]:
    """The model, and its warning."""
    model = SoftmaxClassifier(
        C=problem.C, l1_ratio=problem.l1_ratio, fit_intercept=problem.intercept
    )
    X = sparse.csr_array(problem.X) if problem.is_sparse else problem.X
    with contextlib.ExitStack() as stack, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name, value in ROUTES[problem.route].items():
            stack.enter_context(mock.patch(f"softmax_regression.solver.{name}", value))
        model.fit(X, problem.y, None if (problem.weights == 1).all() else problem.weights)
    return model, str(caught[0].message).split(": ")[-1] if caught else None


def _coordinates(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Well-conditioned columns A, and the matrix that takes their weights to those of [X, 1]."""
    X = problem.X.astype(float)
    (n, d), centre = X.shape, np.median(X, axis=0) * problem.intercept
    back = np.eye(d + 1)
    back[d, :d] = -centre
    columns = np.column_stack([X - centre, np.full(n, problem.intercept)])
    if d > n and not problem.l1_ratio:  # a ridge keeps the weights in the rows' span
        span = linalg.block_diag(linalg.qr(columns[:, :d].T, mode="economic")[0], 1)
        back, columns = back @ span, columns @ span
    width = columns.shape[1]
    stacked = np.vstack([columns, np.eye(width)[:-1] / np.sqrt(problem.C)])
    lengths = np.maximum(linalg.norm(stacked, axis=0), 1e-150)
    _, values, vectors = linalg.svd(stacked / lengths, full_matrices=False)
    whitening = (vectors.T / np.maximum(values, 1e-150) / lengths[:, None])[:, values > 1e-13]
    # Without a penalty, a combination of columns that is only X's own rounding is no feature.
    sizes = np.column_stack([np.abs(X), np.ones(n)]) @ np.abs(back @ whitening)
    whitening = whitening[:, (linalg.norm(sizes, axis=0) < 1e13) | (np.inf > problem.C)]
    return columns @ whitening, back @ whitening


def gap(problem: Problem, model: Any) -> float:
    """How far the model is above the best point that a dense Newton method finds from it.

    Values are summed in extended precision, from the weights as a user would hold them.
    """
    y, weights, k = problem.y, problem.weights, problem.y.max() + 1
    l1, l2 = problem.l1_ratio / problem.C, (1 - problem.l1_ratio) / problem.C * (1 + (k == 2))
    extended = np.column_stack([problem.X, np.ones(len(y))]).astype(np.longdouble)
    theta = np.column_stack([model.coef_, model.intercept_]).astype(np.longdouble)
    theta = np.vstack([-theta, theta]) / 2 if k == 2 else theta
    A, back = _coordinates(problem)
    width, is_label = A.shape[1], np.eye(k, dtype=bool)[y]

    def value(logits: np.ndarray, W: np.ndarray, rounded_by: float) -> float:
        logits = logits - logits.max(1, keepdims=True)
        own, others = logits[is_label], np.exp(logits, where=~is_label, out=np.zeros_like(logits))
        losses = np.log1p(np.expm1(own) + others.sum(1)) - own
        return weights @ losses + l1 * np.hypot(W, rounded_by).sum() + l2 / 2 * (W**2).sum()

    def state(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = extended @ theta.T
        return (logits - logits.max(1, keepdims=True)).astype(float), theta[:, :-1].astype(float)

    logits, W = state(theta)
    first = value(logits, W, 0)
    # The corner of |w| is rounded off, less and less.
    for rounded_by in first / l1 / W.size * np.logspace(-4, -8, 3) if l1 else [0.0]:
        for _ in range(25):
            p = np.exp(logits - logits.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            others = p @ (1 - np.eye(k))
            size = np.hypot(W, rounded_by) + 1e-100
            gradient = (np.where(is_label, -others, p).T * weights) @ A
            gradient += (l2 * W + l1 * W / size) @ back[:-1]
            z = (p[:, :, None] * A[:, None]).reshape(len(y), -1)
            hessian = -(z.T * weights) @ z
            for c, bend in enumerate(l2 + l1 * rounded_by**2 / size**3):
                own = slice(c * width, (c + 1) * width)
                hessian[own, own] = (A.T * (weights * p[:, c] * others[:, c])) @ A
                hessian[own, own] += (back[:-1].T * bend) @ back[:-1]
            scale = np.sqrt(hessian.diagonal()) + 1e-150
            scaled = hessian / scale / scale[:, None] + 1e-14 * np.eye(len(scale))
            step = -(np.linalg.solve(scaled, gradient.ravel() / scale) / scale).reshape(k, width)
            step = step if l1 else step - step.mean(0)
            moves, changes = A @ step.T, step @ back[:-1].T
            now = value(logits, W, rounded_by)
            lowest, length = min(
                (value(logits + t * moves, W + t * changes, rounded_by), t)
                for t in (8, 1, 0.3, 0.03, 1e-3, 1e-5)
            )
            if not lowest < now * (1 - 1e-13):
                break
            theta = theta + length * (step @ back.T).astype(np.longdouble)
            logits, W = logits + length * moves, W + length * changes
    return float(first / min(first, value(*state(theta), 0)) - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--verbose", action="store_true", help="list the fits that warned, too")
    args = parser.parse_args()
    outcomes, worst = collections.Counter[str](), 0.0
    for seed in range(args.first, args.first + args.count):
        problem = draw(seed)
        model, warning = fitted(problem)
        if warning:
            outcomes[f"warned: {warning}"] += 1
            if args.verbose:
                print(f"seed {seed}: {warning} {problem}", flush=True)
            continue
        with np.errstate(all="ignore"):
            above = gap(problem, model)
        worst = max(worst, above)
        outcomes["at the optimum" if above <= GAP else "silent miss"] += 1
        if not above <= GAP:
            print(f"seed {seed}: MISS by {above:.1e}: {problem}", flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count:6,} {outcome}")
    print(f"The largest gap without a warning: {worst:.1e}")
    return 1 if outcomes["silent miss"] else 0


if __name__ == "__main__":
    sys.exit(main())

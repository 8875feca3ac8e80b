"""The search for C, one L1 fit, and a lasso path, each beside its peer.

python benchmarks/paths.py [search] [lasso] [glmnet] [--cap 60] [--data workload ...]
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import GAP, header, objective, ratio, row, seconds, shape, summary, timed
from rivals import Rivals, settings
from sklearn.model_selection import StratifiedKFold, train_test_split
from workloads import load

from softmax_regression import SoftmaxClassifier, SoftmaxClassifierCV
from softmax_regression.solver import TOL, Rows, Stopping
from softmax_regression.solver.objective import Objective
from softmax_regression.solver.precision import at_first_precision, plain_torch
from softmax_regression.solver.track import Track

REAL = ["wine", "cancer", "vehicle", "digits", "dna", "satellite", "letter", "shuttle"]
GRID = np.logspace(-4, 4, 10)  # LogisticRegressionCV's default
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)

GLMNET = """
suppressMessages(library(glmnet))
y <- factor(scan("y.txt", quiet = TRUE))
x <- matrix(readBin("x.bin", "double", file.size("x.bin") / 8), nrow = length(y), byrow = TRUE)
lambda <- scan("lambda.txt", quiet = TRUE)
times <- c()
while (sum(times) < 0.5) {
  start <- Sys.time()
  fit <- glmnet(x, y, family = "multinomial", lambda = lambda, standardize = FALSE)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), unlist(lapply(coef(fit), as.matrix), use.names = FALSE)), "out.bin")
"""


def held_loss(X: Any, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> float:
    penalty = np.square(coef.astype(float)).sum() / 2
    return (objective(X, y, coef, intercept, 1.0) - penalty) / len(y)


def search(names: list[str], cap: float) -> None:
    """`LogisticRegressionCV` keeps its default tolerance, so it need not reach the optimum."""
    header(
        "Data",
        "Rows x features, classes",
        "Ours",
        "LogisticRegressionCV",
        "Its time",
        "Ratio",
        "Our default search",
        "In single fits",
        "Test log loss: ours",
        "our default",
        "theirs",
    )
    ratios, losses, rivals = [], [], Rivals()
    options = {"alphas": 1 / GRID, "cv": FOLDS, "scoring": "neg_log_loss", "max_iter": 1000}
    for name in names or [*REAL, "wide", "heavy-tails", "one-hot", "correlated"]:
        X, y = load(name)
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
        ours, model = timed(partial(SoftmaxClassifierCV(Cs=GRID, cv=FOLDS).fit, X, y), 0.4)
        own, default = timed(partial(SoftmaxClassifierCV().fit, X, y), 0.4)
        single = timed(partial(SoftmaxClassifier(C=default.C_).fit, X, y), 0.2)[0]
        rivals.load(X, y)
        best, fitted, who, far_behind = cap, None, None, set()
        solvers = ["lbfgs", "newton-cg"] + ["newton-cholesky"] * int(X.shape[1] * y.max() < 1000)
        for peer in settings(solvers, X):
            if peer.solver in far_behind:
                continue
            outcome = rivals.run(
                replace(peer, tol=1e-4), options, 1.5 * best if best < cap else cap
            )
            if outcome is None:
                far_behind.add(peer.solver)
            elif outcome[0] < best:
                best, fitted, who = outcome[0], outcome[1:], peer
        scores = [held_loss(X_test, y_test, m.coef_, m.intercept_) for m in (model, default)]
        scores.append(held_loss(X_test, y_test, *fitted) if fitted else np.nan)
        row(
            Path(name).stem,
            shape(X, y),
            seconds(ours),
            str(who or "none in time"),
            seconds(best),
            ratio(best / ours, not who),
            seconds(own),
            f"{own / single:.1f}",
            *(f"{score:.4f}" for score in scores),
        )
        ratios += [best / ours] * (best > 1)
        losses += [scores] * (name in REAL)
    summary("Where the peer needs over 1 s", ratios)
    if losses:
        print("Mean test log loss on the real data sets:", *np.mean(losses, axis=0).round(4))


def lasso(names: list[str], cap: float) -> None:
    header("Data", "Ours", "Our gap", "Fastest peer", "Its time", "Ratio")
    ratios, rivals, penalty = [], Rivals(), (0.1, 1.0)
    for name in names or [*REAL, "wide", "heavy-tails", "one-hot", "correlated"]:
        X, y = load(name)
        ours, model = timed(partial(SoftmaxClassifier(C=0.1, l1_ratio=1).fit, X, y), 0.4)
        tight = SoftmaxClassifier(C=0.1, l1_ratio=1, tol=1e-10).fit(X, y)
        value, optimum = (objective(X, y, m.coef_, m.intercept_, *penalty) for m in (model, tight))
        solvers = ["newton-cd-gram"] * int(X.shape[1] * y.max() < 5000) + ["newton-cd", "saga"]
        limit = min(cap, max(1, 30 * ours))
        winner, best, _ = rivals.race(settings(solvers, X), X, y, optimum, limit, *penalty)
        gap, who = f"{max(value / optimum - 1, 0):.0e}", str(winner or "none in time")
        row(Path(name).stem, seconds(ours), gap, who, seconds(best), ratio(best / ours, not winner))
        ratios.append(best / ours)
    summary("One lasso fit", ratios)


def our_path(X: np.ndarray, y: np.ndarray, Cs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """As one fold of a search moves along its path, but at the full tolerance."""
    rows = Rows(X, y, y.max() + 1)
    with plain_torch(rows):
        track = Track(Objective(at_first_precision(rows, TOL), None, 1.0, 1.0))
        return [
            rows.source.coefficients(track.move_to(C, Stopping()).theta[0]) for C in Cs.tolist()
        ]


def glmnet(names: list[str], cap: float) -> None:
    header("Data", "Ours", "glmnet", "Ratio", "Our objective above glmnet's: most", "least")
    ratios = []
    for name in names or ["wine", "vehicle", "digits", "dna", "satellite", "letter", "wide"]:
        X, y = load(name)
        indicators = np.eye(y.max() + 1)[y]
        largest = np.abs((indicators - indicators.mean(0)).T @ X).max() / len(y)
        penalties = largest * np.logspace(0, -3, 30)
        Cs = 1 / (len(y) * penalties)
        ours, fits = timed(partial(our_path, X, y, Cs), 0.5)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            X.astype(float).tofile(folder / "x.bin")
            np.savetxt(folder / "y.txt", y, "%d")
            np.savetxt(folder / "lambda.txt", penalties)
            subprocess.run(["Rscript", "-e", GLMNET], cwd=folder, check=True, timeout=10 * cap)
            out = np.fromfile(folder / "out.bin")
        theirs = out[1:].reshape(y.max() + 1, -1, X.shape[1] + 1).transpose(1, 0, 2)
        above = [
            objective(X, y, *fit, C, 1) / objective(X, y, peer[:, 1:], peer[:, 0], C, 1) - 1
            for fit, peer, C in zip(fits, theirs, Cs, strict=False)
        ]
        if max(above) > GAP:
            raise SystemExit(f"{name}: our objective is {max(above):.0e} above glmnet's")
        row(
            name,
            seconds(ours),
            seconds(out[0]),
            ratio(out[0] / ours),
            f"{max(above):.0e}",
            f"{min(above):.0e}",
        )
        ratios.append(out[0] / ours)
    summary("A lasso path of 30 values", ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (search, lasso, glmnet)}
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--cap", type=float, default=30, help="the most seconds for a peer")
    parser.add_argument(
        "--data", nargs="*", default=[], help="workloads, or CSV files of sentences"
    )
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.data, args.cap)

"""The search for C, one L1 fit, and a lasso path, each beside its peer.

python benchmarks/paths.py [search] [lasso] [glmnet] [--cap 60]
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import GAP, capped, header, objective, ratio, row, seconds, shape, summary, timed
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits
from workloads import load

from softmax_regression import SoftmaxClassifier, SoftmaxClassifierCV
from softmax_regression.solver.fit import plain_torch
from softmax_regression.solver.path import Track
from softmax_regression.solver.rows import Rows
from softmax_regression.solver.schedule import Schedule
from softmax_regression.solver.stopping import Stopping

REAL = ["wine", "cancer", "vehicle", "digits", "dna", "satellite", "letter", "shuttle"]
GRID = np.logspace(-4, 4, 10)  # LogisticRegressionCV's default
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)

GLMNET = """
suppressMessages(library(glmnet))
y <- factor(scan("y.txt", quiet = TRUE))
x <- matrix(readBin("x.bin", "double", file.size("x.bin") / 8), nrow = length(y), byrow = TRUE)
lambda <- scan("lambda.txt", quiet = TRUE)
times <- c()
while (sum(times) < 1) {
  start <- Sys.time()
  fit <- glmnet(x, y, family = "multinomial", lambda = lambda, standardize = FALSE)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), unlist(lapply(coef(fit), as.matrix), use.names = FALSE)), "out.bin")
"""


def peer_search(solver: str, threads: int | None, X: Any, y: np.ndarray) -> tuple[float, Any]:
    model = LogisticRegressionCV(
        alphas=1 / GRID,
        cv=FOLDS,
        solver=solver,
        scoring="neg_log_loss",
        max_iter=1000,
        l1_ratios=(0,),
        use_legacy_attributes=False,
    )
    with threadpool_limits(threads, "blas"):
        return timed(partial(model.fit, X, y), 0.3)


def search(cap: float) -> None:
    header(
        "Data",
        "Rows x features, classes",
        "Ours",
        "LogisticRegressionCV",
        "Its time",
        "Ratio",
        "Test log loss: ours",
        "ours, own grid",
        "theirs",
    )
    ratios, losses = [], []
    for name in [*REAL, "wide", "correlated"]:
        X, y = load(name)
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
        ours, model = timed(partial(SoftmaxClassifierCV(Cs=GRID, cv=FOLDS).fit, X, y))
        best, peer, who = cap, None, "none in time"
        solvers = ["newton-cg", "lbfgs"] + ["newton-cholesky"] * int(X.shape[1] * y.max() < 5000)
        for solver in solvers:
            for threads in [1, None] if X.size < 1e7 else [None]:
                outcome = capped(1.1 * best + 1, peer_search, solver, threads, X, y)
                if outcome and outcome[0] < best:
                    (best, peer), who = outcome, solver + ", 1 BLAS thread" * bool(threads)
        fitted = (model, SoftmaxClassifierCV().fit(X, y), peer)
        scores = [log_loss(y_test, m.predict_proba(X_test)) if m else np.nan for m in fitted]
        row(
            name,
            shape(X, y),
            seconds(ours),
            who,
            seconds(best),
            ratio(best / ours, not peer),
            *(f"{score:.4f}" for score in scores),
        )
        ratios += [best / ours] * (best > 1)
        losses += [scores] * (name in REAL)
    summary("Where the peer needs over 1 s", ratios)
    print("Mean test log loss on the real data sets:", *np.mean(losses, axis=0).round(4))


def saga(C: float, tol: float, X: Any, y: np.ndarray) -> tuple[float, Any]:
    model = LogisticRegression(
        alpha=1 / C, l1_ratio=1, solver="saga", tol=tol, max_iter=10**6, random_state=0
    )
    return timed(partial(model.fit, X, y), 0.2)


def lasso(cap: float) -> None:
    """saga gets its default tolerance, at which it is fastest, and its objective the higher."""
    header("Data", "C", "Ours", "saga", "Ratio", "saga's objective above ours")
    ratios = []
    for name in [*REAL, "wide", "correlated"]:
        (X, y), C = load(name), 0.1
        ours, model = timed(partial(SoftmaxClassifier(C=C, l1_ratio=1).fit, X, y))
        limit = min(cap, max(3, 40 * ours))
        took, peer = capped(limit, saga, C, 1e-4, X, y) or (limit, None)
        values = [objective(X, y, m.coef_, m.intercept_, C, 1) for m in (model, peer) if m]
        above = f"{values[1] / values[0] - 1:.0e}" if peer else "unfinished"
        row(name, str(C), seconds(ours), seconds(took), ratio(took / ours, not peer), above)
        ratios.append(took / ours)
    summary("One lasso fit", ratios)


def our_path(X: np.ndarray, y: np.ndarray, Cs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    rows = Rows(X, y, y.max() + 1)
    with plain_torch(rows):
        track = Track(rows, None, 1.0, Schedule())
        return [rows.coefficients(track.move_to(C, Stopping()).point.theta) for C in Cs.tolist()]


def glmnet(cap: float) -> None:
    header("Data", "Ours", "glmnet", "Ratio", "Our objective above glmnet's: most", "least")
    ratios = []
    for name in ["wine", "vehicle", "digits", "dna", "satellite", "letter", "wide"]:
        X, y = load(name)
        indicators = np.eye(y.max() + 1)[y]
        largest = np.abs((indicators - indicators.mean(0)).T @ X).max() / len(y)
        penalties = largest * np.logspace(0, -3, 30)
        Cs = 1 / (len(y) * penalties)
        ours, fits = timed(partial(our_path, X, y, Cs))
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
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.cap)

"""SoftmaxClassifier(C=1).fit beside the fastest peer that reaches the same optimum.

python benchmarks/fit.py [workload ...] [--cap 60] [--plot docs/images/gap.png]
"""

import argparse
import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import sklearnex.linear_model
from harness import GAP, capped, header, objective, ratio, row, seconds, shape, summary, timed
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from workloads import FASHION, WORKLOADS, load

from softmax_regression import SoftmaxClassifier

Curve = list[tuple[float, float]]  # (seconds, relative gap)


@dataclass(frozen=True)
class Peer:
    solver: str
    dtype: str
    threads: int | None
    tol: float = 1e-3

    def __str__(self) -> str:
        return f"{self.solver}, {self.dtype}" + (", 1 BLAS thread" if self.threads else "")


def run_peer(peer: Peer, X: Any, y: np.ndarray, budget: float) -> tuple[float, Any, Any]:
    options = {"tol": peer.tol, "max_iter": 100_000}
    if peer.solver == "intelex":
        model = sklearnex.linear_model.LogisticRegression(**options)
    else:
        model = LogisticRegression(solver=peer.solver, **options)
    with threadpool_limits(peer.threads, "blas"):
        took, _ = timed(lambda: model.fit(X, y), budget)
    return took, model.coef_, model.intercept_


def peers_for(X: Any, y: np.ndarray) -> list[Peer]:
    solvers = ["newton-cg", "lbfgs", "intelex"]
    if X.shape[1] * (y.max() + 1) <= 10_000:  # beyond it the Hessian takes gigabytes
        solvers.append("newton-cholesky")
    threads = [None, 1] if X.size < 2e7 else [None]  # one thread helps on small data only
    combinations = itertools.product(solvers, ["float32", "float64"], threads)
    return [Peer(*c) for c in combinations if not (c[0] == "intelex" and c[2])]


def race(
    X: Any, y: np.ndarray, optimum: float, cap: float
) -> tuple[Peer | None, float, dict[Peer, Curve]]:
    """Tighten each peer's tolerance until it reaches the gap or falls behind the best so far."""
    winner, best, curves = None, cap, {}
    too_slow = set()  # float64 is tried unless float32 ran out of time, far from the optimum
    for peer in peers_for(X, y):
        if (peer.solver, peer.threads) in too_slow and best > 5:
            continue
        data, curve, exponent = X.astype(peer.dtype, copy=False), [], 3.0
        curves[peer] = curve
        while exponent <= 10:
            attempt = replace(peer, tol=10**-exponent)
            outcome = capped(1.1 * best + 0.6, run_peer, attempt, data, y, 0.1)
            if outcome is None:
                if not curve or curve[-1][1] > 10 * GAP:
                    too_slow.add((peer.solver, peer.threads))
                break
            took, gap = outcome[0], objective(X, y, *outcome[1:], 1.0) / optimum - 1
            curve.append((took, gap))
            if gap <= GAP and took < best:
                winner, best = attempt, took
            stuck = len(curve) > 3 and gap == curve[-4][1]
            if gap <= GAP or took > best or stuck:
                break
            exponent += 0.5 if gap < 1e-3 else 1  # the gap goes with the tolerance squared
    return winner, best, curves


def our_curve(X: Any, y: np.ndarray, optimum: float, iterations: int) -> Curve:
    curve = []
    for limit in range(1, iterations + 1):
        took, model = timed(lambda: SoftmaxClassifier(max_iter=limit).fit(X, y), 0.2)  # noqa: B023
        curve.append((took, objective(X, y, model.coef_, model.intercept_, 1.0) / optimum - 1))
    return curve


def plot(panels: dict[str, dict[str, Curve]], path: Path) -> None:
    figure = Figure(figsize=(4 * len(panels), 3.8), layout="constrained")
    colours = {"ours": "#000000", "newton-cg": "#0072B2", "lbfgs": "#E69F00", "intelex": "#009E73"}
    for axes, (name, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for label, curve in curves.items():
            times, gaps = zip(*curve, strict=True)
            colour = colours.get(label, "#CC79A7")
            axes.loglog(times, np.maximum(gaps, 1e-9), "o-", ms=4, color=colour, label=label)
        axes.axhline(GAP, color="grey", linestyle=":")
        axes.set(title=name, xlabel="Seconds", ylabel="Relative gap to the optimum")
        axes.tick_params(which="minor", labelbottom=False)
        axes.legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--cap", type=float, default=120, help="the most seconds for a peer's fit")
    parser.add_argument("--fashion", type=Path, default=FASHION)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    header(
        "Data", "Rows x features, classes", "Ours", "Our gap", "Fastest peer", "Its time", "Ratio"
    )
    ratios, panels = [], {}
    for name in args.workloads:
        X, y = load(name, args.fashion)
        tight = SoftmaxClassifier(tol=1e-10).fit(X, y)
        optimum = objective(X, y, tight.coef_, tight.intercept_, 1.0)
        ours, model = timed(lambda: SoftmaxClassifier(C=1).fit(X, y), 0.1)  # noqa: B023
        gap = objective(X, y, model.coef_, model.intercept_, 1.0) / optimum - 1
        winner, best, curves = race(X, y, optimum, min(args.cap, max(2, 25 * ours)))
        if min((point[1] for curve in curves.values() for point in curve), default=0) < -1e-8:
            raise SystemExit(f"{name}: a peer went below what was taken for the optimum")
        # Both again, in turns, so that a slow spell of the machine falls on neither alone.
        for _ in range(3 if best < 3 else 1):
            if winner:
                best = min(best, run_peer(winner, X.astype(winner.dtype), y, 0.5)[0])
            ours = min(ours, timed(lambda: SoftmaxClassifier(C=1).fit(X, y), 0.5)[0])  # noqa: B023
        who = str(winner or "none in time")
        row(
            name,
            shape(X, y),
            seconds(ours),
            f"{max(gap, 0):.0e}",
            who,
            seconds(best),
            ratio(best / ours, not winner),
        )
        if best > 0.2 and not sparse.issparse(X):
            ratios.append(best / ours)
        if args.plot and name in ("letter", "correlated", "embeddings"):
            # Each solver is drawn at the setting that got closest, and soonest.
            drawn = sorted(
                (p for p in curves if curves[p]),
                key=lambda p: (max(curves[p][-1][1], GAP), curves[p][-1][0]),
            )
            panels[name] = {"ours": our_curve(X, y, optimum, model.n_iter_[0])}
            for peer in drawn:
                panels[name].setdefault(peer.solver, curves[peer])
    summary("Dense data where the peer needs over 0.2 s", ratios)
    if panels:
        plot(panels, args.plot)


if __name__ == "__main__":
    main()

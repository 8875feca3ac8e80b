"""SoftmaxClassifier(C=1).fit beside the fastest peer that reaches the same optimum.

python benchmarks/fit.py [workload ...] [--cap 60] [--intelex PYTHON] [--plot gap.png]
"""

import argparse
import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import GAP, header, objective, ratio, row, seconds, shape, summary, timed
from matplotlib.figure import Figure
from rivals import Curve, Peer, Rivals, settings
from scipy import sparse
from workloads import FASHION, WORKLOADS, load

from softmax_regression import SoftmaxClassifier


def peers_for(X: Any, y: np.ndarray, intelex: bool) -> list[Peer]:
    """The likely winners come first, so that the others are cut short."""
    solvers, unknowns = ["newton-cg", "lbfgs"] + ["intelex"] * intelex, X.shape[1] * y.max()
    if unknowns <= 8000:  # beyond it the Hessian takes gigabytes
        solvers.insert(0 if unknowns <= 400 else 1, "newton-cholesky")
    return settings(solvers, X)


def our_curve(X: Any, y: np.ndarray, optimum: float, iterations: int) -> Curve:
    curve = []
    for limit in range(1, iterations + 1):
        took, model = timed(lambda: SoftmaxClassifier(max_iter=limit).fit(X, y), 0.1)  # noqa: B023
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
    parser.add_argument("--intelex", help="a Python that has scikit-learn-intelex")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    header(
        "Data", "Rows x features, classes", "Ours", "Our gap", "Fastest peer", "Its time", "Ratio"
    )
    ratios: dict[str, list[float]] = {"over": [], "under": []}
    panels, rivals = {}, Rivals(args.intelex)
    for name in args.workloads:
        X, y = load(name, args.fashion)
        fit = partial(SoftmaxClassifier().fit, X, y)
        ours, model = timed(fit, 0.1)
        value = objective(X, y, model.coef_, model.intercept_, 1.0)
        tight = copy.deepcopy(model).set_params(tol=1e-10, warm_start=True).fit(X, y)
        optimum = objective(X, y, tight.coef_, tight.intercept_, 1.0)
        peers, cap = peers_for(X, y, bool(args.intelex)), min(args.cap, max(2, 60 * ours))
        winner, best, curves = rivals.race(peers, X, y, optimum, cap)
        # Both again, in turns, so that a slow spell of the machine falls on neither alone.
        for _ in range(2 if best < 3 else 1):
            if winner and best < 10:
                best = min(best, rivals.time(winner, best))
            ours = min(ours, timed(fit, 0.2)[0])
        row(
            Path(name).stem,
            shape(X, y),
            seconds(ours),
            f"{max(value / optimum - 1, 0):.0e}",
            str(winner or "none in time"),
            seconds(best),
            ratio(best / ours, not winner),
        )
        if not sparse.issparse(X):
            ratios["over" if best > 0.2 else "under"].append(best / ours)
        if args.plot and name in ("letter", "correlated", "heavy-tails"):
            # Each solver is drawn at the setting that got closest, and soonest.
            drawn = sorted(
                (p for p in curves if curves[p]),
                key=lambda p: (max(curves[p][-1][1], GAP), curves[p][-1][0]),
            )
            panels[name] = {"ours": our_curve(X, y, optimum, model.n_iter_[0])}
            for peer in drawn:
                panels[name].setdefault(peer.solver, curves[peer])
    for side, found in ratios.items():
        summary(f"Dense data where the peer needs {side} 0.2 s", found)
    if panels:
        plot(panels, args.plot)


if __name__ == "__main__":
    main()

"""SoftmaxClassifier(device="cuda").fit beside torch.optim.LBFGS on the same GPU.

python benchmarks/gpu.py [workload ...]
"""

import argparse
import contextlib
import itertools
import time
from functools import partial

import numpy as np
import torch
from harness import GAP, header, objective, ratio, row, seconds, shape, summary, timed
from workloads import correlated, embeddings

from softmax_regression import SoftmaxClassifier

WORKLOADS = {
    "embeddings": partial(embeddings, 500_000, 768, 100),
    "1000-classes": partial(embeddings, 200_000, 512, 1000),
    "correlated": partial(correlated, 5_000_000, 54, 7),
    "small": partial(embeddings, 30_000, 384, 100),
}


class Enough(Exception):
    """Ends LBFGS from within its closure."""


def lbfgs(
    X: np.ndarray, y: np.ndarray, dtype: torch.dtype, history: int, goal: float, cap: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Stopped at the first evaluation under `goal`, which flatters it, or after `cap` seconds."""
    start = time.perf_counter()
    x, labels = torch.from_numpy(X).cuda().to(dtype), torch.from_numpy(y).cuda()
    weight = x.new_zeros(y.max() + 1, X.shape[1], requires_grad=True)
    bias = x.new_zeros(len(weight), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=100_000,
        tolerance_grad=0,
        tolerance_change=0,
        history_size=history,
        line_search_fn="strong_wolfe",
    )

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        logits = torch.nn.functional.linear(x, weight, bias)
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        value = losses.sum(dtype=torch.float64) + weight.double().square().sum() / 2
        if value.item() <= goal or time.perf_counter() - start > cap:
            raise Enough
        mean = value / len(y)
        mean.backward()
        return mean

    with contextlib.suppress(Enough):
        optimizer.step(closure)
    return time.perf_counter() - start, weight.numpy(force=True), bias.numpy(force=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--cap", type=float, default=20, help="the most seconds for LBFGS")
    args = parser.parse_args()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    header("Data", "Rows x features, classes", "Ours", "Our gap", "LBFGS", "Its time", "Ratio")
    ratios = []
    for name in args.workloads:
        X, y = WORKLOADS[name]()
        X = ((X - X.mean(0)) / X.std(0)).astype(np.float32, copy=False)
        tight = SoftmaxClassifier(device="cuda", tol=1e-10).fit(X, y)
        optimum = objective(X, y, tight.coef_, tight.intercept_, 1.0)
        ours, model = timed(partial(SoftmaxClassifier(device="cuda").fit, X, y), 2)
        gap = objective(X, y, model.coef_, model.intercept_, 1.0) / optimum - 1
        best, who = args.cap, None
        for dtype, history in itertools.product([torch.float32, torch.float64], [10, 100]):
            lbfgs(X, y, dtype, history, 0, 0.3)  # loads its kernels
            took, *fitted = lbfgs(X, y, dtype, history, optimum * (1 + GAP), best)
            # Its own float32 value may differ a little from the independent one.
            if took < best and objective(X, y, *fitted, 1.0) <= optimum * (1 + 1.2 * GAP):
                best, who = took, f"{str(dtype).removeprefix('torch.')}, history {history}"
        cells = seconds(ours), f"{max(gap, 0):.0e}", who or "none in time", seconds(best)
        row(name, shape(X, y), *cells, ratio(best / ours, not who))
        ratios.append(best / ours)
    summary("On a GPU", ratios)


if __name__ == "__main__":
    main()

"""Other calls from Python: predict_proba, load, standard errors and memory.

python benchmarks/calls.py [predicting] [inference] [memory]
"""

import argparse
import contextlib
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
from harness import capped, header, ratio, row, seconds, shape, timed
from sklearn.linear_model import LogisticRegression
from workloads import correlated, load, mixed_table

import softmax_regression
from softmax_regression import SoftmaxClassifier

HERE = Path(__file__).parent.resolve()


def compare(job: str, peer: str, ours: partial, theirs: partial) -> None:
    our_time, their_time = timed(ours)[0], timed(theirs)[0]
    row(job, seconds(our_time), peer, seconds(their_time), ratio(their_time / our_time))


def predicting() -> None:
    header("Call", "Ours", "Peer", "Its time", "Ratio")
    X, y = correlated(1_000_000, 54, 7)
    for dtype in ("float64", "float32"):
        data = X.astype(dtype)
        ours, theirs = (
            kind().fit(data[:5000], y[:5000])
            for kind in (SoftmaxClassifier, partial(LogisticRegression, max_iter=1000))
        )
        for count in (1, len(X)):
            compare(
                f"predict_proba, {count:,} x 54, {dtype}",
                "scikit-learn",
                partial(ours.predict_proba, data[:count]),
                partial(theirs.predict_proba, data[:count]),
            )

    frame = mixed_table(1_000_000)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        frame[:20_000].write_csv("t.csv")
        subprocess.run(
            [sys.executable, HERE.parent / "train.py", "--data", "t.csv", "--target", "label"],
            check=True,
            capture_output=True,
        )
        sys.argv = ["", "t.csv", "label"]
        with contextlib.redirect_stdout(None):
            pipeline = runpy.run_path(str(HERE / "peers/table_train.py"))["model"]
        model = softmax_regression.load("outputs/t-001")
    for count in (1, len(frame)):
        rows = frame[:count].drop("label").to_pandas()
        compare(
            f"load(run).predict_proba, {count:,} x 50, pandas",
            "a Pipeline",
            partial(model.predict_proba, rows),
            partial(pipeline.predict_proba, rows),
        )
    for count in (1, 100):
        # The pipeline gets its frame ready made. The dicts are of rows that training never saw.
        rows = frame[-count:].drop("label")
        records = rows.to_dicts()
        compare(
            f"load(run).predict, {'a dict' if count == 1 else f'{count} dicts'} of 50 columns",
            "a Pipeline",
            partial(model.predict, records[0] if count == 1 else records),
            partial(pipeline.predict, rows.to_pandas()),
        )


def inference() -> None:
    header("Call", "Ours", "Peer", "Its time", "Ratio")

    def ours(table: pl.DataFrame) -> None:
        run = softmax_regression.fit(table, "label", C=np.inf, test_size=0)
        if any(own.null_count().pipe(sum).item() for own in (run.effects, run.terms)):
            raise SystemExit("some errors or tests are missing")

    def theirs(X: np.ndarray, y: np.ndarray) -> None:
        sm.MNLogit(y, sm.add_constant(X)).fit(disp=False).get_margeff()

    for size in ((1_000, 10, 3), (10_000, 20, 5), (100_000, 20, 5)):
        X, y = correlated(*size)
        compare(
            f"fit with errors, tests and effects, {shape(X, y)} classes",
            "MNLogit and get_margeff",
            partial(ours, pl.DataFrame(X).with_columns(label=y)),
            partial(theirs, X, y),
        )


def extra_memory(X: np.ndarray, y: np.ndarray) -> float:
    """How far the process grows during a fit, in bytes. Linux only."""

    def resident() -> int:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon"))

    SoftmaxClassifier().fit(X[:3000, :20], y[:3000] % 2)  # torch starts its threads and kernels
    before = peak = resident()
    fitting = threading.Thread(target=SoftmaxClassifier().fit, args=(X, y))
    fitting.start()
    while fitting.is_alive():
        peak = max(peak, resident())
        time.sleep(0.002)
    return peak - before


def memory() -> None:
    header("Data", "X", "Extra memory, curvature model included", "Share of X")
    tenfold = partial(correlated, 5_000_000, 54, 7)
    for name in ("correlated", "tenfold", "binary", "embeddings", "fashion"):
        X, y = tenfold() if name == "tenfold" else load(name)
        extra = capped(600, extra_memory, X, y)
        row(
            f"{name}, {X.dtype}",
            f"{X.nbytes / 1e6:,.0f} MB",
            f"{extra / 1e6:,.0f} MB",
            f"{extra / X.nbytes:.0%}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (predicting, inference, memory)}
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()

"""The scripts as whole processes: time and peak memory, beside the scripts in peers/.

python benchmarks/commands.py [wine] [table] [matrix] [shapes]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import header, ratio, row, seconds
from workloads import embeddings, mixed_table

ROOT, PEERS = Path(__file__).parent.parent.resolve(), Path(__file__).parent.resolve() / "peers"
TRAIN, PREDICT = ROOT / "train.py", ROOT / "predict.py"


def run(*command: object) -> tuple[float, float]:
    """Seconds, and the peak of memory in MB without mapped files. Linux only."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon"):
                    peak = max(peak, int(line.split()[1]))
            time.sleep(0.01)
        if process.returncode:
            raise SystemExit(process.stderr.read().decode())
    return time.perf_counter() - start, peak / 1000


def compare(job: str, ours: list[object], theirs: list[object], repeats: int = 1) -> None:
    pairs = [(run(*ours), run(*theirs)) for _ in range(repeats)]
    (our_time, our_memory), (their_time, their_memory) = np.min(pairs, axis=0)
    row(
        job,
        seconds(our_time),
        seconds(their_time),
        ratio(their_time / our_time),
        f"{our_memory:,.0f} MB",
        f"{their_memory:,.0f} MB",
    )


def alone(job: str, *command: object) -> None:
    took, memory = run(*command)
    row(job, seconds(took), "", "", f"{memory:,.0f} MB", "")


def wine() -> None:
    compare("Wine", [TRAIN, "--epochs", 200, "--lr", 0.01], [PEERS / "wine.py"], 3)


def table() -> None:
    frame = mixed_table(2_000_000)
    for name, rows in {"ten": 10, "train": 200_000, "million": 1_000_000, "tenfold": None}.items():
        frame[:rows].write_csv(f"{name}.csv")
    del frame
    compare(
        "Train, 200,000 x 50",
        [TRAIN, "--data", "train.csv", "--target", "label"],
        [PEERS / "table_train.py", "train.csv", "label"],
    )
    alone("Train, 2,000,000 x 50", TRAIN, "--data", "tenfold.csv", "--target", "label")
    ours = [PREDICT, "--out", "ours.csv", "--overwrite", "true", "outputs/train-001"]
    compare(
        "Predict 10 rows",
        [*ours, "ten.csv"],
        [PEERS / "table_predict.py", "ten.csv", "theirs.csv"],
        5,
    )
    compare(
        "Predict 1,000,000 rows",
        [*ours, "million.csv"],
        [PEERS / "table_predict.py", "million.csv", "theirs.csv"],
    )
    alone("Predict 2,000,000 rows", *ours, "tenfold.csv")
    alone(
        "Predict 1,000,000 rows with sets and reasons",
        *ours,
        "million.csv",
        "--coverage",
        0.9,
        "--explain",
    )


def matrix() -> None:
    X = np.lib.format.open_memmap("X.npy", "w+", np.float32, (1_000_000, 1000))
    np.save("y.npy", embeddings(*X.shape, 10, out=X)[1])
    X.flush()
    alone(
        "Train, 4 GB matrix: 1,000,000 x 1,000, 10 classes",
        TRAIN,
        "--data",
        "X.npy",
        "--labels",
        "y.npy",
    )
    alone("Predict that matrix", PREDICT, "outputs/X-001", "X.npy", "--out", "scored.parquet")


def shapes() -> None:
    """The time after metrics.json is written goes to the plots and the report."""

    def train(job: str, *flags: object) -> None:
        alone(job, TRAIN, *flags)
        folder = max(Path("outputs").iterdir(), key=lambda run: run.stat().st_mtime)
        first, last = ((folder / name).stat().st_mtime for name in ("metrics.json", "report.html"))
        row("of which tables, plots and report", seconds(last - first), "", "", "", "")

    X, y = embeddings(50_000, 64, 1000, seed=1)
    np.save("classes.npy", X)
    np.save("y.npy", y)
    train("Train, 50,000 x 64, 1,000 classes", "--data", "classes.npy", "--labels", "y.npy")
    X, y = embeddings(5_000, 5_000, 5, seed=1)
    pl.DataFrame(X.round(4)).with_columns(label=y).write_csv("wide.csv")
    train("Train, CSV of 5,000 x 5,000", "--data", "wide.csv", "--target", "label")
    mixed_table(200_000, longest=10_000).write_csv("levels.csv")
    train(
        "Train, 200,000 x 50, a category of 10,000 levels",
        "--data",
        "levels.csv",
        "--target",
        "label",
    )
    mixed_table(200_000).write_csv("table.csv")
    train(
        "Adam, 200,000 x 50, 5 epochs of 256 rows a step",
        "--data",
        "table.csv",
        "--target",
        "label",
        "--epochs",
        5,
        "--batch_size",
        256,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (wine, table, matrix, shapes)}
    parser.add_argument("parts", nargs="*", default=list(parts))
    names = parser.parse_args().parts
    header("Job", "Ours", "Peer script", "Ratio", "Our memory", "Its memory")
    for name in names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            parts[name]()

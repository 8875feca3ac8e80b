"""Reading and typing a CSV file, beside a bare polars.read_csv of the same file.

python benchmarks/reading.py            # all tables
python benchmarks/reading.py wide       # those whose names contain this
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import header, ratio, row, seconds, timed

from softmax_regression.datasets.table import Roles, read_table
from softmax_regression.tables.options import Reading

RANDOM = np.random.default_rng(0)


def numbers(rows: int, width: int) -> pl.DataFrame:
    return pl.DataFrame(RANDOM.normal(size=(rows, width)).round(4))


def counts(rows: int, width: int) -> pl.DataFrame:
    return pl.DataFrame(RANDOM.poisson(3, (rows, width)))


def with_gaps(rows: int, width: int) -> pl.DataFrame:
    values = RANDOM.normal(size=(rows, width)).round(4)
    values[RANDOM.random(values.shape) < 0.02] = np.nan
    return pl.DataFrame(values, nan_to_null=True)


def mixed(rows: int, width: int) -> pl.DataFrame:
    """Half numbers, some of them with gaps; then counts and words."""
    words = pl.Series([f"level {letter}" for letter in "abcdefgh"])
    columns = [*numbers(rows, width * 4 // 10), *with_gaps(rows, width // 10)]
    columns += list(counts(rows, width * 3 // 10))
    columns += [words.gather(RANDOM.integers(8, size=rows)) for _ in range(width // 5)]
    return pl.DataFrame({f"x{at}": column for at, column in enumerate(columns)})


TABLES: dict[str, Callable[[], pl.DataFrame]] = {
    f"{shape} {kind.__name__.replace('_', ' ')}": partial(kind, *size)
    for shape, size in {"tall": (200_000, 50), "wide": (5_000, 5_000)}.items()
    for kind in (numbers, counts, with_gaps, mixed)
}


def main() -> None:
    header("Table", "Rows x columns", "`polars.read_csv`", "Read and typed", "Ratio")
    for name, make in TABLES.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            frame, path = make(), Path(folder, "table.csv")
            rows, width = frame.shape
            frame.with_columns(y=RANDOM.choice(["a", "b", "c"], rows)).write_csv(path)
            del frame
            bare = timed(partial(pl.read_csv, path), 2)[0]
            ours = timed(partial(read_table, path, Roles("y"), Reading()), 2)[0]
        row(name, f"{rows:,} x {width:,}", seconds(bare), seconds(ours), ratio(ours / bare))


if __name__ == "__main__":
    main()

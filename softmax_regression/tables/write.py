"""Writing tables a chunk at a time: CSV that is safe to open in a spreadsheet, and Parquet."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..base.files import whole
from .read import PARQUET

_FORMULA = r"^[=+\-@\t\r]"
# Where many columns are text, one search of all that is written is quicker, and misses none.
_PERHAPS_FORMULA = r'(?:^|[,\n])(?:"?[=@\t\r]|"[+-]|[+-](?:[0-9.]*[^0-9.,\n]|\.*[,\n]))'
_SIGNED_NUMBER = r"^[+-][0-9.,' ]*[0-9]\.?(?:[eE][+-]?[0-9]+)? *$"


def _is_formula(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)


def _kept_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Put ' before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    flags = frame.select(_is_formula(text).any())
    risky = pl.col([flag.name for flag in flags if flag[0]])
    return frame.with_columns(
        pl.when(_is_formula(risky)).then("'" + risky).otherwise(risky).name.keep()
    )


def _flat(column: pl.Series) -> pl.Series:
    """CSV has no place for the richer types that a Parquet input may carry along."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(
            column.name, [None if v is None else str(v) for v in column.to_list()], pl.String
        )
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def write_csv(chunks: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for number, chunk in enumerate(chunks):
        if not number:
            names = _kept_as_text(pl.DataFrame({"name": chunk.columns})).transpose()
            file.write(names.write_csv(include_header=False).encode())
        # Positional names, since polars would read a name such as ^a$ as a pattern.
        plain = pl.DataFrame({str(at): _flat(column) for at, column in enumerate(chunk)})
        mostly_text = 3 * plain.dtypes.count(pl.String()) > max(plain.width, 12)
        text = plain.write_csv(include_header=False) if mostly_text else ""
        if not mostly_text or pl.Series([text]).str.contains(_PERHAPS_FORMULA).item():
            text = _kept_as_text(plain).write_csv(include_header=False)
        file.write(text.encode())
    file.flush()


def write_table(chunks: Iterable[pl.DataFrame], path: Path, overwrite: bool = True) -> None:
    with whole(path, overwrite) as partial:
        if path.suffix.lower() not in PARQUET:
            with partial.open("wb") as file:
                write_csv(chunks, file)
            return
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            parts: list[Path] = []
            for chunk in chunks:
                parts.append(Path(folder, f"{len(parts)}.parquet"))
                with _writing(path):
                    chunk.write_parquet(parts[-1], compression="lz4", statistics=False)
            with _writing(path):
                pl.scan_parquet(parts, glob=False).sink_parquet(partial)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """polars reports a full disk as an error of its own, or as an OSError without a number."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).splitlines()[0].rpartition("underlying IO error: ")[2]
        raise UserError(f"cannot write {path}: {cause}.") from None


def probability_columns(p: np.ndarray, classes: list[str], exact: bool = False) -> list[pl.Series]:
    """Text gets seven digits, which hides the last-bit differences between batch sizes."""
    by_class = np.ascontiguousarray(p.T, np.float64 if exact else np.float32)
    return [pl.Series(f"p_{name}", column) for name, column in zip(classes, by_class, strict=True)]

"""pandas and polars frames in, and out again. pandas is imported only for a caller who uses it."""

from typing import Any

import numpy as np
import polars as pl
lazy import pandas as pd

from .cells import FEW_ROWS, as_text
from .names import told_apart


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def column_names(frame: Any) -> list[str]:
    names = [str(name) for name in frame.columns]
    return told_apart(names) if len(set(names)) < len(names) else names


def column_at(frame: Any, position: int) -> Any:
    return frame.to_series(position) if isinstance(frame, pl.DataFrame) else frame.iloc[:, position]


def as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    names = column_names(frame)
    return pl.DataFrame([as_series(name, frame.iloc[:, at]) for at, name in enumerate(names)])


def label_type(column: Any) -> str:
    """Of a pandas or polars column, or a NumPy array."""
    if isinstance(column, pl.Series):
        dtype = column.dtype
        kind = "i" if dtype.is_integer() else "f" if dtype.is_float() else "O"
        kind = "b" if dtype == pl.Boolean else kind
    elif column.dtype.name == "category":
        return label_type(column.cat.categories)
    elif column.dtype.kind == "O":
        present = np.asarray(column.dropna() if hasattr(column, "dropna") else column)
        kind = np.array(list(set(present.ravel().tolist()))).dtype.kind
    else:
        kind = column.dtype.kind
    return {"i": "integer", "u": "integer", "f": "float", "b": "boolean"}.get(kind, "text")


def as_pandas(frame: pl.DataFrame) -> Any:
    """By way of NumPy, since polars' own conversion needs pyarrow."""
    return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def as_series(name: str, column: Any) -> pl.Series:
    """A pandas or polars column under this name."""
    return (column if isinstance(column, pl.Series) else _from_pandas(column)).alias(name)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.name == "category":
        levels = as_text(_from_pandas(column.cat.categories.to_series()))
        declared = (
            pl.Enum(levels.unique(maintain_order=True)) if column.cat.ordered else pl.Categorical
        )
        return levels.cast(declared).gather(
            pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        )
    if column.dtype.kind in "mM" and not hasattr(column.dtype, "pyarrow_dtype"):
        local = column.dt.tz_localize(None) if column.dtype.kind == "M" else column
        return pl.Series("", local.dt.as_unit("us").to_numpy())
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return pl.Series("", column.to_numpy())
    if column.dtype.kind == "f":
        return pl.Series("", column.to_numpy(float, na_value=np.nan))
    if column.dtype.kind in "iub":  # pandas' types that allow gaps
        return pl.Series("", column.to_numpy(object, na_value=None).tolist())
    if len(column) <= FEW_ROWS:
        values = column.tolist()
        if all(type(value) is str for value in values):
            return pl.Series("", values, pl.String)
    try:
        codes, distinct = column.factorize()  # a gap is -1, and so takes the None at the end
    except TypeError, NotImplementedError:  # lists or dicts
        return pl.Series("", column.tolist(), pl.Object)
    if len(distinct) and all(isinstance(value, float) for value in distinct):
        return pl.Series("", [*distinct, None], pl.Float64).gather(codes)
    if len(distinct) and all(type(value) is int and abs(value) < 2**63 for value in distinct):
        return pl.Series("", [*distinct, None], pl.Int64).gather(codes)
    return pl.Series("", [*map(str, distinct), None], pl.String).gather(codes)

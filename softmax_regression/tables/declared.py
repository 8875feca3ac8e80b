"""Formats that declare their columns' types: Parquet, Feather, JSON Lines, Stata, SPSS and SAS."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow.dataset
lazy import pyreadstat

from ..base import limits
from ..base.errors import UserError
from ..base.wording import quoted
from .cells import as_text, unnamed
from .layout import refuse_wide
from .table import Table

PARQUET = (".parquet", ".pq")
FEATHER = (".feather", ".arrow", ".ipc")
JSON_LINES = (".jsonl", ".ndjson")
STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
CHUNK_CELLS = 2**23
SCHEMA_BYTES = 2**23  # a Feather file starts with its schema

# A pandas Period counts such steps from 1970.
_PERIODS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


@contextmanager
def _reading(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    errors = pl.exceptions.PolarsError, OSError, *errors
    try:
        yield
    except errors as error:
        why = str(error).splitlines()[0]
        raise UserError(f"{path.name} is not a readable {kind} file: {why}") from None


def _period_text(steps: pl.Series, frequency: str) -> pl.Series:
    if frequency == "Q":
        return (steps // 4 + 1970).cast(pl.String) + "Q" + (steps % 4 + 1).cast(pl.String)
    if frequency == "W":
        return (7 * steps - 10).cast(pl.Date).cast(pl.String)  # its Monday
    if frequency not in _PERIODS:
        return steps
    moments = steps.fill_null(0).to_numpy().astype(f"M8[{_PERIODS[frequency]}]")
    texts = pl.Series(np.datetime_as_string(moments)) + ":00" * (frequency == "h")
    return texts.set(steps.is_null(), None)


def without_extension(column: pl.Series) -> pl.Series:
    """A Period or an Interval becomes its text, as in a CSV file."""
    dtype: Any = column.dtype
    if not isinstance(dtype, pl.Extension):
        return column
    stored = unnamed(column).ext.storage()
    if dtype.ext_name() == "pandas.interval":
        closed = json.loads(dtype.ext_metadata() or "")["closed"]
        left, right = (end.cast(pl.String) for end in stored.struct.unnest())
        opening, closing = "[("[closed in ("right", "neither")], "])"[closed in ("left", "neither")]
        stored = opening + left + ", " + right + closing
    elif dtype.ext_name() == "pandas.period":
        stored = _period_text(stored, json.loads(dtype.ext_metadata() or "")["freq"].split("-")[0])
    return stored.alias(column.name)


def without_extensions(frame: pl.DataFrame) -> pl.DataFrame:
    is_plain = not any(isinstance(dtype, pl.Extension) for dtype in frame.dtypes)
    return frame if is_plain else pl.DataFrame(list(map(without_extension, frame)))


def _pandas_metadata(path: Path, is_parquet: bool) -> dict[str, Any]:
    if is_parquet:
        text = pl.read_parquet_metadata(path).get("pandas", "")
    else:
        with path.open("rb") as file:
            start = file.read(SCHEMA_BYTES)
        text = start[start.find(b'{"index_columns"') :].decode(errors="replace")
    try:
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith("{") else {}
    except ValueError:
        return {}


def _orders(path: Path, is_parquet: bool, names: list[str]) -> dict[str, pl.Enum]:
    """The levels of ordered categoricals, which polars does not keep."""
    source = pyarrow.dataset.dataset(path, format="parquet" if is_parquet else "ipc")
    table = source.to_table(columns=names).unify_dictionaries()
    return {
        name: pl.Enum(column.chunk(0).dictionary.to_pylist())
        for name, column in zip(names, table.columns, strict=True)
        if column.num_chunks
    }


def open_columnar(path: Path) -> Table:
    is_parquet = path.suffix.lower() in PARQUET
    kind = "Parquet" if is_parquet else "Feather"
    with _reading(path, kind):
        scan = pl.scan_parquet(path, glob=False) if is_parquet else pl.scan_ipc(path, glob=False)
        schema, count = scan.collect_schema(), scan.select(pl.len()).collect().item()
        pandas = _pandas_metadata(path, is_parquet)
    names, notes = schema.names(), tuple[str, ...]()
    refuse_wide(len(names))
    categorical = {
        own["field_name"]: own["metadata"]["ordered"]
        for own in pandas.get("columns", [])
        if own["pandas_type"] == "categorical" and own["field_name"] in schema
    }
    ordered = [name for name in categorical if categorical[name] and schema[name] == pl.Categorical]
    orders = _orders(path, is_parquet, ordered) if ordered and find_spec("pyarrow") else {}
    if ordered and not orders:
        notes = (f"The levels of {quoted(ordered)} are sorted: their own order needs pyarrow.",)

    def chunks() -> Iterator[pl.DataFrame]:
        step = max(CHUNK_CELLS // max(1, len(names)), 10_000)
        for start in range(0, count, step):
            with _reading(path, kind):
                frame = without_extensions(scan.slice(start, step).collect())
            if orders:
                frame = pl.DataFrame([own.cast(orders.get(own.name, own.dtype)) for own in frame])
            yield frame

    def refuse_long(_: object) -> None:
        if count * len(names) > limits.CELLS:
            raise UserError(
                f"{path.name} has {count * len(names):,} cells; the limit is {limits.CELLS:,}."
            )

    index = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
    index += [name for name in names if name.startswith("__index_level_")]
    return Table(names, chunks(), None, notes, True, index, categorical, quickly=refuse_long)


def open_json_lines(path: Path) -> Table:
    with _reading(path, "JSON Lines"), path.open("rb") as file:
        frame = pl.read_ndjson(file, infer_schema_length=None)
    refuse_wide(frame.width)
    return Table(frame.columns, iter([frame]), typed=True)


def open_statistical(path: Path) -> Table:
    """Values that the file declares to be missing come as gaps."""
    read = getattr(pyreadstat, STATISTICAL[path.suffix.lower()])
    errors = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError
    with _reading(path, "Stata, SPSS or SAS", *errors):
        frame, about = read(str(path), output_format="polars")
    refuse_wide(frame.width)
    labels = {name: own for name, own in about.variable_value_labels.items() if own}
    categorical = [
        name
        for name, own in labels.items()
        if {*as_text(frame[name]).unique(), ""} <= {*as_text(pl.Series([*own], strict=False)), ""}
    ]
    return Table(frame.columns, iter([frame]), None, (), True, (), categorical, labels)

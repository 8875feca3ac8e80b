"""Rows as a program holds them: a dict, a list of dicts, a dict of columns or a Series."""

import datetime
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..tables.frames import as_series

type Records = Sequence[Mapping[Any, Any]]


def as_rows(data: Any, inputs: Mapping[str, Any]) -> Any:
    """A list of dicts, a frame, or else `data` as it is."""
    if isinstance(data, Mapping):
        if data and all(_is_column(value) for value in data.values()):
            if len({len(column) for column in data.values()}) > 1:
                raise UserError("the columns in the dict differ in length.")
            return pl.DataFrame([_series(str(name), list(cells)) for name, cells in data.items()])
        return [data]
    if type(data).__name__ != "Series":
        return data
    if isinstance(data, pl.Series) and data.dtype == pl.Struct:
        return data.struct.unnest()
    by_name = None if isinstance(data, pl.Series) else data.to_dict()
    if len(inputs) == 1 and (name := next(iter(inputs))) not in (by_name or ()):
        return as_series(str(data.name or name), data).to_frame()  # the model's only column
    return [dict(enumerate(data)) if by_name is None else by_name]


def are_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)


def as_frame(records: Records) -> pl.DataFrame:
    """A key that only some rows have is a gap in the others."""
    keys = list(dict.fromkeys(key for row in records for key in row))
    positional = keys == list(range(len(keys)))
    names = [f"column_{key}" if positional else str(key) for key in keys]  # as polars has them
    if not names or len(set(names)) < len(names):
        raise UserError("a row needs one value under the name of each column.")
    return pl.DataFrame(
        _series(name, [row.get(key) for row in records])
        for name, key in zip(names, keys, strict=True)
    )


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | pl.Series) or getattr(value, "ndim", 0) == 1


def _series(name: str, cells: list[Any]) -> pl.Series:
    """Numbers stay numbers, so that no decimal mark is looked for in them."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {float}:
        return pl.Series(name, cells, pl.Float64)
    if types == {str}:
        return pl.Series(name, cells, pl.String)
    cells = [None if _is_gap(cell) else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    for wanted, convert, dtype in [
        (bool | np.bool, bool, pl.Boolean),
        (Integral, lambda cell: str(int(cell)), pl.String),  # as text, none is too long
        (Real, float, pl.Float64),
        (datetime.timedelta, lambda cell: cell, pl.Duration),
    ]:
        if all(issubclass(kind, wanted) for kind in types):
            return pl.Series(
                name, [None if cell is None else convert(cell) for cell in cells], dtype
            )
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def _is_gap(cell: Any) -> bool:
    return type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, Real) and cell != cell)

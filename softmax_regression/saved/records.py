"""Rows as a program holds them: a dict, a list of dicts, a dict of columns or a Series."""

import datetime
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..tables.frames import as_series
from ..tables.names import loose
from ..tables.rules import Rule, rule_of

type Records = Sequence[Mapping[Any, Any]]


def gap_level(rule: Rule) -> str:
    """What a category's gap counts as. Rows often come by way of pandas, which makes NA a gap."""
    return rule.levels[0] if rule.gapless and rule.levels else ""


def as_rows(data: Any, inputs: Mapping[str, Any], origin: Mapping[str, Any]) -> Any:
    """A list of dicts, a frame, or else `data` as it is."""
    if isinstance(data, Mapping):
        if data and all(_is_column(value) for value in data.values()):
            if len({len(column) for column in data.values()}) > 1:
                raise UserError("the columns in the dict differ in length.")
            return _of_columns({key: list(cells) for key, cells in data.items()}, origin)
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


def as_frame(records: Records, origin: Mapping[str, Any]) -> pl.DataFrame:
    """A key that only some rows have is a gap in the others."""
    keys = dict.fromkeys(key for row in records for key in row)
    return _of_columns({key: [row.get(key) for row in records] for key in keys}, origin)


def _of_columns(columns: dict[Any, list[Any]], origin: Mapping[str, Any]) -> pl.DataFrame:
    positional = list(columns) == list(range(len(columns)))
    names = [f"column_{key}" if positional else str(key) for key in columns]  # as polars has them
    if not names or len(set(names)) < len(names):
        raise UserError("a row needs one value under the name of each column.")
    filled = {loose(name): gap_level(rule_of(origin, name)) for name in origin.get("rules", ())}
    series = []
    for name, cells in zip(names, columns.values(), strict=True):
        if level := filled.get(loose(name)):
            cells = [level if cell is None or _is_gap(cell) else cell for cell in cells]
        series.append(_series(name, cells))
    return pl.DataFrame(series)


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

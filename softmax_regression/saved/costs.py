"""What each decision costs for each true class, and so the cheapest decision for a row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import UserError
from ..base.wording import quoted
from ..tables.cells import as_text, decimal_mark, parse_numbers
from ..tables.columns import Positions
from ..tables.frames import as_series, is_frame
from ..tables.options import Reading
from ..tables.read import open_table

_SHAPE = (
    "It needs a row for each true class, named in the first column, and a column for each decision."
)


@dataclass(frozen=True)
class Costs:
    decisions: list[str]
    table: np.ndarray  # true classes, in the model's order, x decisions
    classes: np.ndarray  # each decision's position among the classes; -1 for one such as "review"

    def expected(self, p: np.ndarray) -> np.ndarray:
        """Rows x decisions."""
        return p @ self.table

    def labels(self, classes: np.ndarray) -> np.ndarray:
        """The decisions, with those that are classes in the classes' own type."""
        if (self.classes >= 0).all():
            return classes[self.classes]
        return np.where(
            self.classes >= 0,
            classes.astype(object)[self.classes],
            np.array(self.decisions, object),
        )


def read_costs(given: Any, names: list[str]) -> Costs:
    """From a file, a frame, {true class: {decision: cost}}, or an array of classes x classes."""
    true, decisions, table = _laid_out(given, names)
    known = Positions(names)
    rows = [known.of(name) for name in true]
    if unknown := [name for name, at in zip(true, rows, strict=True) if at < 0]:
        raise UserError(
            f"the cost table has a row for {quoted(unknown)}, but the classes are {quoted(names)}. "
            f"{_SHAPE}"
        )
    if lacking := [name for at, name in enumerate(names) if at not in rows]:
        raise UserError(f"the cost table has no row for {quoted(lacking)}. {_SHAPE}")
    classes = np.array([known.of(name) for name in decisions], int)
    decisions = [name if at < 0 else names[at] for name, at in zip(decisions, classes, strict=True)]
    if len(rows) > len(names) or len(set(decisions) - {""}) < max(len(decisions), 2):
        raise UserError(
            "the cost table must name each class once, and two or more decisions once each."
        )
    for row, column in np.argwhere(~np.isfinite(table)):
        raise UserError(
            f"the cost table has no finite number for deciding '{decisions[column]}' when the "
            f"class is '{true[row]}'."
        )
    return Costs(decisions, table[np.argsort(rows)], classes)


def _laid_out(given: Any, names: list[str]) -> tuple[list[str], list[str], np.ndarray]:
    if isinstance(given, str | PathLike):
        return _from_file(Path(given).expanduser())
    if is_frame(given):
        columns = [as_series(str(name), given[name]) for name in given.columns]
        if hasattr(given, "index") and not _starts_with(columns, names):
            columns.insert(0, as_series("", given.index.to_series()))
        return _from_columns([column.name for column in columns], columns, None)
    try:
        if isinstance(given, Mapping):
            decisions = list(dict.fromkeys(name for row in given.values() for name in row))
            cells = [[row.get(name, math.nan) for name in decisions] for row in given.values()]
            return list(map(str, given)), list(map(str, decisions)), np.array(cells, float)
        if (table := np.array(given, float)).shape == (len(names),) * 2:
            return names, names, table
    except AttributeError, TypeError, ValueError:
        pass
    raise UserError(
        "costs must be a file, a frame, {true class: {decision: cost}}, or an array of "
        f"{len(names)} x {len(names)} numbers."
    )


def _starts_with(columns: list[pl.Series], names: list[str]) -> bool:
    """Whether a pandas frame has the classes in its first column, rather than in its index."""
    known = Positions(names)
    if not columns or known.of(columns[0].name) >= 0:
        return False
    found = sorted(known.of(cell) for cell in as_text(columns[0]))
    return not columns[0].dtype.is_numeric() or (len(columns) > 2 and found == [*range(len(names))])


def _from_file(path: Path) -> tuple[list[str], list[str], np.ndarray]:
    # The header may be all numbers, or lack its first name, so it is read as a row like the others.
    table = open_table(path, [], Reading(header=False))
    frame, header = table.whole(), table.names
    if header == [str(at + 1) for at in range(len(header))]:
        header, frame = [as_text(column)[0] for column in frame], frame[1:]
    return _from_columns(header, frame.get_columns(), table.delimiter)


def _from_columns(
    header: list[str], columns: list[pl.Series], delimiter: str | None
) -> tuple[list[str], list[str], np.ndarray]:
    if len(columns) < 2:
        raise UserError(f"the cost table has only one column. {_SHAPE}")
    decimal = decimal_mark(columns[1:], delimiter, None if delimiter else ".")
    table = np.column_stack([parse_numbers(column, decimal)[0] for column in columns[1:]])
    return as_text(columns[0]).to_list(), header[1:], table

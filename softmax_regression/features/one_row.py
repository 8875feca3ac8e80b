"""Encoding a single row of Python values. For so few, plain Python is far quicker than NumPy."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..tables.columns import Coded, Kind, Values
from ..tables.rules import rule_of
from .category import Category
from .layout import Features
from .number import Number

_NUMBERS = (float, int, np.floating, np.integer)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")  # as from a form or csv.DictReader


class _Unusual(Exception):
    """A cell needs cleaning, a warning or an error. The reader of tables has them all."""


class RowEncoder:
    def __init__(self, features: Features, origin: Mapping[str, Any]) -> None:
        self._inputs = features.inputs
        self._rules = {name: rule_of(origin, name) for name in features.inputs}
        self._has_point = origin.get("decimal", ".") == "."
        self._numbers, self._categories, self._others = [], [], []
        for term, where in features.placed:
            if type(term) is Number:
                unit = term.units()[0]
                self._numbers.append((term, where.start, unit.lowest, unit.highest))
            elif type(term) is Category:
                self._categories.append((term, where.start))
            else:
                self._others.append((term, where.start))
        named = {term.name for term, _ in self._categories}
        self._usable = all(
            kind is Kind.NUMBER or (kind is Kind.CATEGORY and name in named)
            for term, _ in self._others
            for name, kind in term.inputs.items()
        )

    def encode(self, row: Mapping[str, Any]) -> dict[int, float] | None:
        """Feature -> value, leaving out some zeros. None unless the row is an ordinary one."""
        try:
            return self._encode(row) if self._usable else None
        except _Unusual, KeyError, OverflowError:
            return None

    def _encode(self, row: Mapping[str, Any]) -> dict[int, float]:
        if all(_is_gap(cell := row[name]) or not str(cell) for name in self._inputs):
            raise _Unusual
        found = {}
        for number, at, lowest, highest in self._numbers:
            value = self._number(row, number.name)
            if value != value and number.flags_gaps:
                value, found[at + 1] = number.mean, 1.0
            elif not lowest <= value <= highest:
                raise _Unusual
            found[at] = (value - number.shift) / number.scale
        for category, at in self._categories:
            position = category.known.of(_text(row[category.name]))
            if 0 <= position < len(category.levels):
                found[at + position] = 1.0
            elif position < len(category.levels) + len(category.pooled):  # else the baseline
                raise _Unusual
        for term, at in self._others:
            columns = {name: self._column(row, name) for name in term.inputs}
            if any(rows[0] for rows, _ in term.cautions(columns)):
                raise _Unusual
            for feature, values in term.encode(columns):
                found[at + (feature if isinstance(feature, int) else feature[0])] = values[0]
        return found

    def _number(self, row: Mapping[str, Any], name: str) -> float:
        cell, rule = row[name], self._rules[name]
        if type(cell) is str and self._has_point and cell not in rule.gaps:
            cell = float(cell) if _PLAIN_NUMBER.fullmatch(cell) else cell or None
        if cell is None:
            return math.nan
        if not isinstance(cell, _NUMBERS) or cell in rule.sentinels:
            raise _Unusual
        return float(cell)

    def _column(self, row: Mapping[str, Any], name: str) -> Values:
        if self._inputs[name] is Kind.NUMBER:
            return np.array([self._number(row, name)])
        return Coded(np.zeros(1, int), [_text(row[name])])


def _is_gap(cell: Any) -> bool:
    return cell is None or (isinstance(cell, _NUMBERS) and cell != cell)


def _text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if _is_gap(cell):
        return ""
    if isinstance(cell, bool | np.bool):
        return str(cell).lower()
    if isinstance(cell, int | np.integer) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    raise _Unusual

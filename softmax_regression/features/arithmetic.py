"""A term's part of one logit as an expression over raw columns, for the exporters to write out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Value:
    """A column of numbers, with `fill` for a gap."""

    column: str
    fill: float


@dataclass(frozen=True)
class Gap:
    """1 where a column of numbers has a gap, else 0."""

    column: str


@dataclass(frozen=True)
class Lookup:
    """A number for each level of a category. The empty text is a gap."""

    column: str
    table: dict[str, float]
    otherwise: float


@dataclass(frozen=True)
class Clip:
    inner: Expression
    low: float
    high: float


@dataclass(frozen=True)
class Sum:
    parts: tuple[Expression, ...]


@dataclass(frozen=True)
class Product:
    parts: tuple[Expression, ...]


type Expression = float | Value | Gap | Lookup | Clip | Sum | Product

"""A term's part of one logit as an expression over raw columns, for the exporters to write out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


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


class Writer[T](Protocol):
    """Turns each node into a format's own kind of value, which holds rows x 1 or rows x outputs."""

    def constant(self, numbers: list[float]) -> T: ...
    def value(self, node: Value) -> T: ...
    def gap(self, node: Gap) -> T: ...
    def lookup(self, nodes: Sequence[Lookup]) -> T: ...
    def clip(self, inner: T, low: float, high: float) -> T: ...
    def add(self, parts: list[T]) -> T: ...
    def multiply(self, parts: list[T]) -> T: ...


def written[T](outputs: Sequence[Expression], writer: Writer[T]) -> T:
    """Several expressions side by side, such as one for each class. What they share is written
    once, and where only their numbers differ, those become a vector."""
    first = outputs[0]
    nodes: Sequence[Any] = [first] if all(node == first for node in outputs[1:]) else outputs
    if len({_shape(node) for node in nodes}) > 1:
        alone = ([float(at == own) for at in range(len(nodes))] for own in range(len(nodes)))
        return writer.add(
            [
                writer.multiply([writer.constant(mask), written([node], writer)])
                for mask, node in zip(alone, nodes, strict=True)
            ]
        )
    match first:
        case Value():
            return writer.value(first)
        case Gap():
            return writer.gap(first)
        case Lookup():
            return writer.lookup(nodes)
        case Clip(_, low, high):
            return writer.clip(written([node.inner for node in nodes], writer), low, high)
        case Sum() | Product():
            side_by_side = zip(*(node.parts for node in nodes), strict=True)
            parts = [written(part, writer) for part in side_by_side]
            return writer.add(parts) if isinstance(first, Sum) else writer.multiply(parts)
    return writer.constant([float(node) for node in nodes])


def _shape(node: Expression) -> object:
    match node:
        case Value() | Gap():
            return node
        case Lookup(column):
            return Lookup, column
        case Clip(_, low, high):
            return Clip, low, high
        case Sum(parts) | Product(parts):
            return type(node), len(parts)
    return float


def lookups(node: Expression) -> Iterator[Lookup]:
    match node:
        case Lookup():
            yield node
        case Clip(inner):
            yield from lookups(inner)
        case Sum(parts) | Product(parts):
            for part in parts:
                yield from lookups(part)

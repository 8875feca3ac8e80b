"""A curve: a number's straight line, and ramps that bend it. It is level beyond the range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from ..tables.columns import Kind, Values
from .arithmetic import Clip, Expression, Gap, Product, Sum, Value
from .basis import Ramps, basis_from_json
from .number import Number
from .term import Caution, Columns, Entry, Term, Unit, require


@dataclass(frozen=True)
class Curve(Term):
    line: Number
    ramps: Ramps
    size: float = 1.0  # multiplies the ramps: the larger, the less a penalty holds them back

    kind, heading, gaps_become = "curve", "Curves", Number.gaps_become

    @property
    def inputs(self) -> dict[str, Kind]:
        return self.line.inputs

    @property
    def features(self) -> list[str]:
        return self.line.features + self.ramps.names

    @property
    def reasons(self) -> list[str]:
        return self.line.reasons + [self.name] * len(self.ramps.centres)

    @property
    def slots(self) -> int:
        return self.line.slots + len(self.ramps.centres)

    def encode(self, columns: Columns) -> Iterator[Entry]:
        values = cast(np.ndarray, columns[self.name])
        yield from self.line.encode({self.name: values.clip(self.line.low, self.line.high)})
        yield from enumerate(self.ramps.values(columns) * self.size, self.line.slots)

    def arithmetic(self, weights: np.ndarray) -> Expression:
        line = self.line
        within = Clip(Value(self.name, line.mean), line.low, line.high)
        straight = Product((float(weights[0]) / line.scale, Sum((within, -line.shift))))
        gap = [Product((float(weights[1]), Gap(self.name)))] if line.flags_gaps else []
        return Sum((straight, *gap, self.ramps.arithmetic(weights[line.slots :] * self.size)))

    def units(self) -> list[Unit]:
        """In its own units, a ramp's weight is what it adds to the slope between its knots."""
        ramps = self.ramps
        return self.line.units() + [
            Unit(centre * step, step / self.size, 0.0, deviation * self.size)
            for centre, deviation, step in zip(
                ramps.centres, ramps.deviations, ramps.steps.tolist(), strict=True
            )
        ]

    def cautions(self, columns: Columns) -> Iterator[Caution]:
        return self.line.cautions(columns)

    def grid(self, columns: Columns) -> dict[str, Values]:
        return {self.name: self.ramps.grid(columns)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        line, ramps = Number.from_json(stored["line"]), basis_from_json(stored["ramps"])
        require(isinstance(ramps, Ramps) and 0 < stored["size"] < math.inf, stored["name"])
        return cls(stored["name"], line, cast(Ramps, ramps), stored["size"])

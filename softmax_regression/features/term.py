"""What every kind of term can do. Nothing outside this package asks which kind a term is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..tables.columns import Kind, Values
from .arithmetic import Expression

Columns = Mapping[str, Values]
Entry = tuple[int | np.ndarray, Any]  # a feature, or one for each row, and a value for each row
Caution = tuple[np.ndarray, str]  # true for the rows that it concerns, and the reason


class Unit(NamedTuple):
    """How a feature relates to the data. The defaults are those of a 0/1 feature."""

    shift: float = 0.0  # feature = (the data's own value - shift) / scale
    scale: float = 1.0
    typical: float = 0.0  # the feature's value that reasons are measured from
    spread: float = 1.0  # a change of the feature that compares with others' changes
    lowest: float = -math.inf  # own values beyond these earn a caution
    highest: float = math.inf


@dataclass(frozen=True)
class Term(ABC):
    name: str

    kind: ClassVar[str]  # in the model file and terms.csv
    heading: ClassVar[str]  # over the run's list of such terms
    gaps_become: ClassVar[str]
    ragged: ClassVar[bool] = False  # its one entry is a CSR matrix of all its features

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Kind]:
        """The columns that it reads, and as what."""

    @property
    @abstractmethod
    def features(self) -> list[str]: ...

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many entries `encode` gives a row; if it is ragged, on average."""

    @abstractmethod
    def encode(self, columns: Columns) -> Iterator[Entry]:
        """Its features that may be other than zero, numbered from its first."""

    @abstractmethod
    def cautions(self, columns: Columns) -> Iterator[Caution]:
        """Rows that are unlike anything in training."""

    @abstractmethod
    def grid(self, columns: Columns) -> dict[str, Values]:
        """For each input, the values to show the term at. A category's first is its baseline."""

    def arithmetic(self, weights: np.ndarray) -> Expression | None:
        """Its features times one class's weights for them. None if it cannot be exported."""
        return None

    def units(self) -> list[Unit]:
        return [Unit()] * len(self.features)

    @property
    def reasons(self) -> list[str]:
        """For each feature, what to call the term in a row that has it."""
        return self.features

    @property
    def quotes(self) -> list[str]:
        """The words that its first features stand for, which a reason may quote."""
        return []

    def ticks(self, grid: Values) -> list[str] | None:
        """A label for each value of its grid, where the values do not speak for themselves."""
        return None

    def describe(self) -> str:
        return self.name

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{spec.name: stored[spec.name] for spec in fields(cls) if spec.name in stored})


def require(sound: object, name: str) -> None:
    """For what a model file says of a term."""
    if not (sound and isinstance(name, str)):
        raise ValueError(f"the term '{name}' is unusable")

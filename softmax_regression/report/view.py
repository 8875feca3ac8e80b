"""What a picture is drawn from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..analysis.results import Results
from ..analysis.scores import Scores
from .lettering import Lettering


@dataclass(frozen=True)
class View:
    results: Results
    lettering: Lettering = field(default_factory=Lettering)

    @property
    def history(self) -> dict[str, list[Any]]:
        """The columns of history.csv."""
        return self.results.training.history

    @property
    def scores(self) -> Scores:
        """Each test row's true and predicted class; the training rows', if none were held out."""
        return self.results.shown

    @cached_property
    def labels(self) -> list[str]:
        """The class names as plots can draw them."""
        return self.lettering.drawable(self.results.data.classes, "class")

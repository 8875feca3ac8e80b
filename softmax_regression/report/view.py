"""What a picture is drawn from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..analysis.results import Results
from ..analysis.scores import Scores
from ..features.term import Term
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
    def commonest(self) -> dict[int, int]:
        """As many classes as colours can tell apart, each with the number of its colour."""
        totals = self.results.data.train.class_totals()
        classes = sorted(np.argsort(-totals, kind="stable")[:8].tolist())
        mirrored = self.results.data.reference if len(classes) == 2 else None
        return {k: number for number, k in enumerate(classes) if k != mirrored}

    def feature_labels(self, chosen: np.ndarray) -> list[str]:
        names = [self.results.data.features.names[at] for at in chosen]
        return self.lettering.drawable(names, "feature", chosen.tolist())

    def term_label(self, term: Term) -> str:
        number = self.results.data.features.terms.index(term)
        return self.lettering.drawable([term.name], "term", [number])[0]

    @cached_property
    def labels(self) -> list[str]:
        """The class names as plots can draw them."""
        return self.lettering.drawable(self.results.data.classes, "class")

"""Scores of predictions against true classes."""

import math
from typing import Any

import numpy as np

Z_95 = 1.959963984540054


def wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% Wilson interval of a proportion."""
    z2 = Z_95**2 / count
    centre, half = share + z2 / 2, math.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    return max((centre - half) / (1 + z2), 0.0), min((centre + half) / (1 + z2), 1.0)


class Tally:
    """Sums over rows, added a block at a time."""

    def __init__(self, classes: list[str], sampling_weights: bool = False) -> None:
        self.classes, self.rows = classes, 0
        self.independent = math.inf  # what the rows amount to, where they depend on each other
        self.support, self.claimed, self.right = np.zeros((3, len(classes)))
        self.loss = self._squared_weights = 0.0
        self._whole_weights = not sampling_weights

    def add(
        self,
        true: np.ndarray,
        predicted: np.ndarray,
        losses: np.ndarray,
        weights: np.ndarray | None,
    ) -> None:
        weights, size = np.ones(len(true)) if weights is None else weights, len(self.classes)
        self.rows += len(true)
        self.support += np.bincount(true, weights, size)
        self.claimed += np.bincount(predicted, weights, size)
        self.right += np.bincount(true, weights * (true == predicted), size)
        self.loss += float((losses * weights).sum())
        self._squared_weights += float(np.square(weights).sum())
        self._whole_weights &= bool((weights == weights.round()).all())

    @property
    def total(self) -> float:
        return float(self.support.sum())

    @property
    def cases(self) -> float:
        """How many observations the rows amount to. Weights that are no counts get Kish's size."""
        alone = self.total if self._whole_weights else self.total**2 / self._squared_weights
        return min(alone, self.independent)

    @property
    def accuracy(self) -> float:
        return min(float(self.right.sum()) / self.total, 1.0)

    def recalls(self) -> np.ndarray:
        """Of the classes that occur."""
        return self.right[self.support > 0] / self.support[self.support > 0]

    def to_json(self) -> dict[str, Any]:
        per_class = {}
        for name, support, claimed, right in zip(
            self.classes,
            self.support.tolist(),
            self.claimed.tolist(),
            self.right.tolist(),
            strict=True,
        ):
            scores = {
                "precision": right / claimed if claimed else 0.0,
                "recall": right / (support or 1),
                "f1": 2 * right / (support + claimed or 1),
            }
            # A class with no rows here has not been evaluated, which is not a score of zero.
            per_class[name] = (scores if support else dict.fromkeys(scores)) | {
                "support": int(support) if self._whole_weights else support
            }
        return {
            "rows": self.rows,
            "accuracy": self.accuracy,
            "accuracy_interval": list(wilson(self.accuracy, self.cases)),
            "balanced_accuracy": float(self.recalls().mean()),
            "log_loss": self.loss / self.total,
            "per_class": per_class,
        }

    def baseline(self, training_totals: np.ndarray) -> dict[str, float]:
        """The scores of guessing by the classes' frequencies in training."""
        logs = np.log(training_totals / training_totals.sum())
        return {
            "accuracy": float(self.support[logs.argmax()] / self.total),
            "log_loss": float(-(self.support @ logs) / self.total),
        }

    def sentence(self) -> str:
        low, high = wilson(self.accuracy, self.cases)
        count = (
            f"{self.right.sum():,.0f} of {self.total:,.0f}" if self._whole_weights else "weighted"
        )
        return f"{self.accuracy:.2%} ({count}; 95% interval {low:.1%} to {high:.1%})"

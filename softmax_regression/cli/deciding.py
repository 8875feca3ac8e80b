"""predict.py with --costs: each row's cheapest decision, and what the decisions cost."""

import numpy as np

from ..base.wording import listed
from ..saved.costs import Costs


class Ledger:
    def __init__(self, costs: Costs) -> None:
        self.costs, self.only_classes = costs, bool((costs.classes >= 0).all())
        self._decided = np.zeros(len(costs.decisions))
        self._expected = self._actual = self._labelled = 0.0

    def add(self, expected: np.ndarray, true: np.ndarray | None, weights: np.ndarray) -> None:
        """`expected` is rows x decisions. A true class of -1 is unknown."""
        cheapest = expected.argmin(1)
        self._decided += np.bincount(cheapest, weights, len(self._decided))
        self._expected += weights @ expected.min(1)
        if true is not None:
            weights = weights * (true >= 0)
            self._actual += weights @ self.costs.table[true, cheapest]
            self._labelled += weights.sum()

    def lines(self) -> list[str]:
        if not (total := self._decided.sum()):
            return []
        shares = zip(self.costs.decisions, self._decided / total, strict=True)
        lines = [
            f"Decisions: {listed(f'{name} {share:.1%}' for name, share in shares if share)}",
            f"Expected cost: {_amounts(self._expected, total)}",
        ]
        if self._labelled:
            lines.append(f"Actual cost, by the labels: {_amounts(self._actual, self._labelled)}")
        return lines


def _amounts(cost: float, rows: float) -> str:
    def shown(amount: float) -> str:
        return f"{amount:,.0f}" if abs(amount) >= 1000 else f"{amount:.4g}"

    return f"{shown(cost / rows)} a row, {shown(cost)} in all"

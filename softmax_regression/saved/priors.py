"""Probabilities for rows whose classes have other shares than in training.

If only the shares change, and not what each class's rows are like, Bayes' rule multiplies each
probability by new share / old share. So the weights stay, and only the intercepts move.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..base.errors import UserError
from ..base.wording import counted, quoted
from ..tables.columns import Positions

ROUNDING = 0.011  # three shares of 0.33 count as a whole
FEW_ROWS = 100
KEPT_NUMBERS, KEPT_ROWS = 2**24, 500_000  # a longer file's shares are estimated from a sample
_LEAST = 1e-300  # in place of a share of 0, so that its logarithm is finite


def is_estimate(priors: Any) -> bool:
    return _word(priors) == "estimate"


def _word(priors: Any) -> str | None:
    if isinstance(priors, list | tuple) and len(priors) == 1:  # as from the command line
        priors = priors[0]
    return priors.lower() if isinstance(priors, str) else None


def log_ratios(shares: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """What the change of shares adds to each class's logit."""
    return np.log(shares.clip(_LEAST)) - np.log(np.where(trained > 0, trained, 1))


def given_shares(priors: Any, names: list[str], trained: np.ndarray) -> np.ndarray:
    """Classes that `priors` does not name divide the rest among them as in training."""
    if _word(priors) == "balanced":
        return np.full(len(names), 1 / len(names))
    shares, known = np.full(len(names), np.nan), Positions(names)
    for name, share in _pairs(priors, names):
        if (at := known.of(name)) < 0:
            raise UserError(f"--priors names '{name}', but the classes are {quoted(names)}.")
        if not math.isnan(shares[at]):
            raise UserError(f"--priors names '{name}' twice.")
        try:
            shares[at] = float(share)
        except TypeError, ValueError:
            shares[at] = math.nan
        if not 0 <= shares[at] <= 1:
            raise UserError(f"--priors gives '{name}' the share '{share}'; it must be from 0 to 1.")
    rest, total = np.isnan(shares), np.nansum(shares)
    if total > 1 + ROUNDING or (total < 1 - ROUNDING and not rest.any()):
        raise UserError(f"the shares in --priors add up to {total:g}, not to 1.")
    if rest.any():
        shares[rest] = max(1 - total, 0) * trained[rest] / trained[rest].sum()
    return shares / shares.sum()


def _pairs(priors: Any, names: list[str]) -> list[tuple[str, Any]]:
    if hasattr(priors, "items"):
        return [(str(name), share) for name, share in priors.items()]
    several = isinstance(priors, Iterable) and not isinstance(priors, str)
    items = list(priors) if several else [priors]
    if items and all(isinstance(item, str) and "=" in item for item in items):
        return [item.rpartition("=")[::2] for item in items]
    if len(items) == len(names) and not any(isinstance(item, str) for item in items):
        return list(zip(names, items, strict=True))
    raise UserError(
        f"priors must be 'balanced', 'estimate', or classes with their shares, such as "
        f"'{names[0]}=0.1'."
    )


def usable_weights(weights: np.ndarray) -> np.ndarray:
    """New rows are predicted whatever their weight. A faulty one only counts for nothing."""
    return np.where(np.isfinite(weights) & (weights > 0), weights, 0.0)


class ShareEstimate:
    """The shares under which the new rows are likeliest, by expectation-maximisation."""

    def __init__(self, trained: np.ndarray) -> None:
        self.trained = trained
        self._most = min(KEPT_ROWS, KEPT_NUMBERS // len(trained))
        self._random = np.random.default_rng(0)
        self._blocks: list[np.ndarray] = []  # of rows: a random key, the weight, the probabilities

    def add(self, p: np.ndarray, weights: np.ndarray | None) -> None:
        weights = np.ones(len(p)) if weights is None else weights
        self._blocks.append(np.column_stack([self._random.random(len(p)), weights, p])[weights > 0])
        if sum(map(len, self._blocks)) > 2 * self._most:
            self._sample()

    def _sample(self) -> np.ndarray:
        """The rows with the smallest keys: the same ones however the rows were cut into blocks."""
        rows = np.concatenate([np.empty((0, 2 + len(self.trained))), *self._blocks])
        if len(rows) > self._most:
            rows = rows[np.sort(rows[:, 0].argpartition(self._most)[: self._most])]
        self._blocks = [rows]
        return rows

    @property
    def caution(self) -> str | None:
        rows = self._sample()
        if max(len(rows), rows[:, 1].sum()) >= FEW_ROWS:
            return None
        return f"Class shares estimated from {counted(len(rows), 'row')} can be far off."

    def shares(self) -> np.ndarray:
        rows = self._sample()
        if not len(rows):
            raise UserError("--priors estimate needs rows, with weights above 0 if they have any.")
        likelihoods = np.ascontiguousarray(rows[:, 2:].T) / self.trained.clip(_LEAST)[:, None]
        return _maximise(likelihoods, rows[:, 1] / rows[:, 1].sum(), self.trained)


def _maximise(likelihoods: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`likelihoods` is classes x rows. Where classes overlap, EM creeps for thousands of steps,
    so every two are extended along their course (SQUAREM), as far as the likelihood gains."""

    def step(start: np.ndarray) -> np.ndarray:
        return start * (likelihoods @ (weights / (start @ likelihoods)))

    def fit(candidate: np.ndarray) -> float:
        return weights @ np.log(candidate @ likelihoods) if candidate.min() > 0 else -math.inf

    for _ in range(500):
        once = step(shares)
        twice = step(once)
        move, bend = once - shares, twice - 2 * once + shares
        if np.abs(move).max() < 1e-11:
            break
        reach, plain = np.linalg.norm(move) / max(np.linalg.norm(bend), 1e-16), fit(twice)
        while reach > 1:
            far = shares + 2 * reach * move + reach**2 * bend
            if fit(far := far / far.sum()) >= plain:
                twice = far
                break
            reach /= 2
        shares = step(twice).clip(_LEAST)
    return shares / shares.sum()

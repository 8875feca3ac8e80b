"""Free text: TF-IDF of its words and phrases, and of pieces of its words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl
lazy from scipy.sparse import csr_array, hstack, vstack

from ..base.arrays import spans
from ..base.wording import counted
from ..tables.columns import Coded, Kind, Values, gaps
from .term import Caution, Columns, Entry, Term, Unit, require
from .tokens import LONGEST_TEXT, Counts, count_tokens, holds_any, positions

FEWEST_ROWS = 5  # a token that fewer hold may be personal, such as a name, and is not stored
MOST_TOKENS = 20_000  # of words and phrases, and again of pieces; the commonest are kept
VOCABULARY_CHARACTERS = 2**24  # of more text than this, a sample gives the tokens
BLOCK_CHARACTERS = 2**22


@dataclass(frozen=True)
class Text(Term):
    words: list[str]  # and phrases
    pieces: list[str]
    shares: list[float]  # of the training rows that hold each of those
    size: float = 1.0  # multiplies the features: the larger, the less a penalty holds them back

    kind, heading, gaps_become, ragged = "text", "Text", "as a text without words", True

    @classmethod
    def fit(
        cls,
        name: str,
        values: Coded,
        weights: np.ndarray | None,
        units: np.ndarray | None = None,
        most: int = MOST_TOKENS,
    ) -> Self | None:
        """None if no token is common enough. The rows of a unit, such as a person, count once."""
        texts, which = _distinct(values)
        units = np.arange(len(which)) if units is None else units
        writers, totals = (
            csr_array((np.ones(len(which), bool), (which, units))),
            np.bincount(which, weights),
        )
        sample = np.arange(len(texts))
        if (share := VOCABULARY_CHARACTERS / (_characters(texts) + 1)) < 1:
            sample = np.flatnonzero(np.random.default_rng(0).random(len(texts)) < share)
        writers, totals = writers[sample], totals[sample]
        kept, shares = [], []
        for tokens, matrix in count_tokens([texts[at] for at in sample]):
            holds = matrix.astype(bool).T.tocsr()
            common, own = (
                np.flatnonzero(np.diff((holds @ writers).indptr) >= FEWEST_ROWS),
                holds @ totals,
            )
            common = np.sort(common[np.argsort(-own[common], kind="stable")[:most]])
            kept.append(tokens.gather(common).to_list())
            shares += [float(f"{share:.4g}") for share in own[common] / totals.sum()]
        return cls(name, kept[0], kept[1], shares) if shares and len(texts) > 1 else None

    @property
    def inputs(self) -> dict[str, Kind]:
        return {self.name: Kind.TEXT}

    @cached_property
    def features(self) -> list[str]:
        pieces = (f"*{piece}*".replace("* ", "").replace(" *", "") for piece in self.pieces)
        return [f"{self.name} has '{token}'" for token in (*self.words, *pieces)]

    @property
    def reasons(self) -> list[str]:
        return [self.name] * len(self.shares)

    @property
    def quotes(self) -> list[str]:
        return self.words

    @cached_property
    def slots(self) -> int:
        return math.ceil(sum(self.shares))

    @cached_property
    def _vocabularies(self) -> list[tuple[pl.Series, np.ndarray]]:
        rarity = np.split(1 - np.log(self.shares), [len(self.words)])
        return [
            (pl.Series(tokens, dtype=pl.String), own)
            for tokens, own in zip((self.words, self.pieces), rarity, strict=True)
        ]

    def encode(self, columns: Columns) -> Iterator[Entry]:
        texts, which = _distinct(cast(Coded, columns[self.name]))
        blocks = spans(len(texts), _characters(texts) // max(len(texts), 1), BLOCK_CHARACTERS)
        encoded = [self._encoded(texts[span]) for span in blocks or [slice(0)]]
        yield 0, vstack(encoded, format="csr")[which]

    def _encoded(self, texts: list[str]) -> Any:
        parts = zip(count_tokens(texts), self._vocabularies, strict=True)
        return self.size * hstack([_tf_idf(own, *known) for own, known in parts], format="csr")

    def units(self) -> list[Unit]:
        """A token's spread is about what it adds to a text of the usual length."""
        shares = np.array(self.shares)
        rarity = 1 - np.log(shares)
        spreads = self.size * rarity * np.sqrt(shares * 2 / (shares @ rarity**2))
        return [Unit(scale=1 / self.size, spread=spread) for spread in spreads.tolist()]

    def cautions(self, columns: Columns) -> Iterator[Caution]:
        values = cast(Coded, columns[self.name])
        texts, which = _distinct(values)
        known = holds_any(texts, self._vocabularies[0][0])[which]
        yield ~known & ~gaps(values), f"{self.name} has no word that the model knows"

    def grid(self, columns: Columns) -> dict[str, Values]:
        return {}

    def describe(self) -> str:
        pieces = counted(len(self.pieces), "piece")
        return f"{self.name} ({len(self.words):,} words and phrases, {pieces} of words)"

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        term = super().from_json(stored)
        tokens = term.words + term.pieces
        require(all(isinstance(token, str) for token in tokens), term.name)
        require(len(tokens) == len(term.shares) and 0 < term.size < math.inf, term.name)
        require(all(0 < share <= 1 for share in term.shares), term.name)
        return term


def _distinct(values: Coded) -> tuple[list[str], np.ndarray]:
    """The texts that these rows hold, and each row's position among them."""
    codes, which = np.unique(values.codes, return_inverse=True)
    return [values.levels[code] for code in codes.tolist()], which


def _characters(texts: list[str]) -> int:
    return sum(min(len(text), LONGEST_TEXT) for text in texts)


def _tf_idf(counts: Counts, known: pl.Series, rarity: np.ndarray) -> Any:
    """(1 + log count) * rarity for the known tokens. Each row has a length of one."""
    found = counts.matrix.tocoo()
    features = positions(counts.tokens, known).to_numpy()[found.col]
    rows, values, features = (part[features >= 0] for part in (found.row, found.data, features))
    values = (1 + np.log(values, dtype=float)) * rarity[features]
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    return csr_array((values, (rows.astype(np.int32), features)), (found.shape[0], len(known)))

"""Texts to counts of words, of two-word phrases, and of pieces of words."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
lazy from scipy.sparse import csr_array

LONGEST_TEXT = 20_000  # characters; the rest of a cell is not read
PIECE_LENGTHS = (2, 3, 4)  # a space stands for either end of the word
# In scripts without spaces, each character is a word, with its vowel signs. So is an emoji, ? or !.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[\w--{_UNSPACED}]+|[เ-ไເ-ໄ]?[{_UNSPACED}][\p{{M}}ะาະາ]*|[\p{{So}}\p{{Sc}}?!%]"


class Counts(NamedTuple):
    tokens: pl.Series
    matrix: Any  # CSR, texts x tokens


def _words(texts: list[str]) -> pl.Series:
    plain = pl.Series("token", texts, pl.String).str.head(LONGEST_TEXT).str.normalize("NFKC")
    return plain.str.to_lowercase().str.extract_all(_WORD)


def holds_any(texts: list[str], known: pl.Series) -> np.ndarray:
    return _words(texts).list.eval(pl.element().is_in(known.implode())).list.any().to_numpy()


def count_tokens(texts: list[str]) -> tuple[Counts, Counts]:
    """Words and phrases; and pieces."""
    found = _words(texts).to_frame().with_row_index("owner")
    words = found.explode("token").drop_nulls()
    token, owner = pl.col("token"), pl.col("owner")
    unspaced = token.str.contains(f"^[{_UNSPACED}]")
    gap = pl.when(unspaced & unspaced.shift(-1)).then(pl.lit("")).otherwise(pl.lit(" "))
    phrases = words.with_columns(token + gap + token.shift(-1)).filter(owner == owner.shift(-1))
    by_word = _counted(words, len(texts))
    pieces = _pieces(by_word.tokens)
    return (
        _counted(pl.concat([words, phrases]), len(texts)),
        Counts(pieces.tokens, by_word.matrix @ pieces.matrix),
    )


def _pieces(words: pl.Series) -> Counts:
    """Each distinct word is cut up once, however many texts hold it."""
    padded = (" " + words + " ").alias("token").to_frame().with_row_index("owner")
    token, start, size = pl.col("token"), pl.col("start"), pl.col("size")
    starts = (
        padded.with_columns(size=token.str.len_chars())
        .with_columns(start=pl.int_ranges(size))
        .explode("start")
    )
    pieces = (
        starts.filter(start + length <= size, size > length).select(
            "owner", token.str.slice(start, length)
        )
        for length in PIECE_LENGTHS
    )
    return _counted(pl.concat(pieces), len(words))


def _counted(found: pl.DataFrame, owners: int) -> Counts:
    tokens = found["token"].unique().sort()
    where = found["owner"].to_numpy(), positions(found["token"], tokens).to_numpy()
    return Counts(
        tokens, csr_array((np.ones(len(found), np.float32), where), (owners, len(tokens)))
    )


def positions(tokens: pl.Series, known: pl.Series) -> pl.Series:
    """Each token's position among the known ones, or -1."""
    numbers = pl.int_range(len(known), dtype=pl.Int32, eager=True)
    return tokens.replace_strict(known, numbers, default=-1, return_dtype=pl.Int32)

"""Finding rows that are copies of each other, and not just equal by chance.

Where chance makes rows equal, it makes more of them nearly equal, and their labels differ. So
each row gets a fingerprint for each quarter of its columns, and these are left out in turn.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..base.arrays import spans
from ..tables.columns import Coded, Values
from .units import first_seen_codes

QUARTERS = 4
FEWEST_DISTINCT = 30  # rows; fewer are the cells of a design
LARGEST_SET = 50  # a row that is commoner than this, such as all zeros, is a state and no copy


def _mixed(bits: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    mixed = (bits ^ (bits >> 32)) + np.uint64(salt) * np.uint64([0x9E3779B97F4A7C15])
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> 29
    return mixed * np.uint64(0x94D049BB133111EB)


def fingerprints(columns: Iterable[Values]) -> np.ndarray:
    """Up to four x rows. They compare across tables, but only within one process."""
    parts: list[np.ndarray] = []
    for at, values in enumerate(columns):
        if isinstance(values, Coded):
            bits = np.array([hash(level) for level in values.levels], np.int64)[values.codes]
        else:
            bits = np.where(np.isnan(values), np.inf, values + 0.0)
        mixed = _mixed(bits.view(np.uint64), at)
        if at < QUARTERS:
            parts.append(mixed)
        else:
            parts[at % QUARTERS] += mixed
    return np.array(parts)


def matrix_fingerprints(matrix: np.ndarray) -> np.ndarray | None:
    """None where a few columns already tell all rows apart, which spares a pass over it."""
    count, width = matrix.shape
    middle = matrix[:, width // 2 : width // 2 + QUARTERS].astype(float)
    if len(np.unique(fingerprints(middle.T).sum(0))) == count:
        return None
    prints = np.zeros((min(QUARTERS, width), count), np.uint64)
    for span in spans(count, width, 2**16):
        mixed = _mixed((matrix[span].astype(float) + 0.0).view(np.uint64), np.arange(width))
        prints[:, span] = [mixed[:, at::QUARTERS].sum(1) for at in range(len(prints))]
    return prints


def sparse_fingerprints(matrix: Any) -> np.ndarray:
    cells = matrix.tocoo()
    mixed = _mixed(cells.data.astype(float).view(np.uint64), cells.col) * (cells.data != 0)
    prints = np.zeros((min(QUARTERS, matrix.shape[1]), matrix.shape[0]), np.uint64)
    np.add.at(prints, (cells.col % QUARTERS, cells.row), mixed)
    return prints


def find_copies(
    prints: np.ndarray, labels: np.ndarray, counts: np.ndarray | None, n_columns: float
) -> np.ndarray | None:
    """A number for each row, the same for copies. None if there are none."""
    whole = prints.sum(0)
    distinct, first, sets = np.unique(whole, return_index=True, return_inverse=True)
    sizes = np.bincount(sets, counts)
    copied = (sizes > 1) & (sizes <= LARGEST_SET)
    if len(distinct) < FEWEST_DISTINCT or not copied.any():
        return None
    merged = sorted(len(distinct) - len(np.unique(distinct - part[first])) for part in prints)
    # The second lowest: one quarter may hold only columns that hardly vary.
    nearly_equal = merged[min(1, len(merged) - 1)] / copied.sum() if np.isfinite(n_columns) else 0.0

    cells, cell_of = np.unique(sets * (labels.max() + 1) + labels, return_inverse=True)
    in_cell = np.bincount(cell_of, counts)
    agreeing = np.bincount(cells // (labels.max() + 1), in_cell * (in_cell - 1))[copied]
    disagreement = 1 - np.mean(agreeing / (sizes * (sizes - 1))[copied])
    by_chance = 1 - np.square(np.bincount(labels, counts) / sizes.sum()).sum()

    beyond_doubt = nearly_equal < 0.05 and n_columns >= 2 * QUARTERS
    if beyond_doubt or (nearly_equal < 0.5 and disagreement < by_chance / 4):
        return first_seen_codes(np.where(copied[sets], sets, -1 - np.arange(len(sets))))
    return None

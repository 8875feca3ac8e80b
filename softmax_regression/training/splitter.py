"""The one splitter: for the test rows, for cross-validation, and for the folds that choose C.

It follows time if there is one, keeps bound rows together, and otherwise splits case by case.
Each side of a split is a weight for every row of the sample.
"""

from collections.abc import Iterator

import numpy as np
lazy from sklearn.model_selection import train_test_split

from ..datasets.source import Sample
from ..solver import FOLDS, Fold, stratified_folds

MOST_DRAWN = 10**9  # NumPy draws without replacement from fewer cases than this


def folds_of(
    sample: Sample, seed: int, count: int = FOLDS, stratify: bool = True
) -> Iterator[Fold]:
    """Every case is held out once; in time, all but the earliest, and the latest fold is first."""
    source, each, rng = sample.source, sample.each, np.random.default_rng(seed)
    strata = sample.y if stratify else np.zeros(len(sample), int)
    if source.times is not None:
        # The first training rows are half of all, so that C suits the size of the final fit.
        cuts = [_cut(sample, share) for share in np.linspace(0.5, 0, count + 1)[:-1]]
        ends = np.append(np.unique(cuts), np.inf)
        for start, end in zip(ends[-2::-1], ends[:0:-1], strict=True):
            yield _across_time(sample, start, end, 1 / count, rng)
    elif source.bonds is not None:
        units, unit_strata = _units(sample, strata)
        for fold in stratified_folds(unit_strata, None, seed, count):
            yield Fold(each * fold.train[units], each * fold.held[units])
    elif source.counts:
        left = each.copy()
        for remaining in range(count, 0, -1):
            held = _drawn(left, strata, 1 / remaining, rng)
            left -= held
            yield Fold(each - held, held)
    else:
        yield from stratified_folds(strata, sample.weights, seed, count)


def hold_out(sample: Sample, share: float, seed: int, stratify: bool) -> Fold:
    source, each, rng = sample.source, sample.each, np.random.default_rng(seed)
    if source.times is not None:
        return _across_time(sample, _cut(sample, share), np.inf, share, rng)
    if source.bonds is not None:
        units, labels = _units(sample, sample.y)
        held = each * _random_rows(labels, share, stratify, seed)[units]
    elif source.counts:
        held = _drawn(each, sample.y * stratify, share, rng)
    else:
        held = each * _random_rows(sample.y, share, stratify, seed)
    return Fold(each - held, held)


def with_every_class(sample: Sample, fold: Fold) -> Fold:
    """A class that training lacks cannot be scored. Unless time forbids it, it is trained on."""
    train, held, y, bonds = fold.train.copy(), fold.held.copy(), sample.y, sample.source.bonds
    for lacking in np.flatnonzero(np.bincount(y, train) == 0):
        rows = y == lacking
        if sample.source.times is None and not train[rows].any():
            units = np.arange(len(y)) if bonds is None else bonds[sample.positions]
            rows = units == units[rows.argmax()]
            train[rows] += held[rows]
            held[rows] = 0
        elif sample.source.times is not None:
            held[rows] = 0
    return Fold(train, held)


def _units(sample: Sample, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's unit, and the label of each unit's first row."""
    assert sample.source.bonds is not None
    _, first, units = np.unique(sample.source.bonds[sample.positions], True, True)
    return units, labels[first]


def _random_rows(y: np.ndarray, share: float, stratify: bool, seed: int) -> np.ndarray:
    chosen = np.zeros(len(y), dtype=bool)
    rows = np.flatnonzero(np.bincount(y)[y] > 1)  # a class's only row is for training
    size = min(int(np.ceil(share * len(rows))), len(rows) - 1)
    # Stratifying needs room for every class on both sides.
    if stratify and min(size, len(rows) - size) > y.max():
        rows = train_test_split(rows, test_size=size, random_state=seed, stratify=y[rows])[1]
    else:  # the rows that train_test_split would take, without the second that its import takes
        rows = np.random.RandomState(seed).permutation(rows)[: max(size, 0)]
    chosen[rows] = True
    return chosen


def _drawn(
    counts: np.ndarray, strata: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A share of each stratum's cases, as if the rows had been written out and shuffled."""
    drawn, order = np.zeros(len(counts)), np.argsort(strata, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        own = counts[rows].astype(np.int64)
        if own.sum() < MOST_DRAWN:
            drawn[rows] = rng.multivariate_hypergeometric(
                own, int(share * own.sum() + rng.random())
            )
        else:
            drawn[rows] = rng.binomial(own, share)
    return drawn


def _cut(sample: Sample, share: float) -> int:
    """The time from which about this share of the cases lies. Equal times stay together."""
    assert sample.source.times is not None
    times, codes = np.unique(sample.source.times[sample.positions], return_inverse=True)
    sizes = np.bincount(codes, sample.weights if sample.source.counts else None)
    later = 1 - sizes.cumsum()[:-1] / sizes.sum()
    return int(times[1 + np.abs(later - share).argmin()] if len(later) else times[0] + 1)


def _across_time(
    sample: Sample, start: float, end: float, share: float, rng: np.random.Generator
) -> Fold:
    assert sample.source.times is not None
    times = sample.source.times[sample.positions]
    early, late = times < start, (start <= times) & (times < end)
    if sample.source.bonds is not None:
        # A unit with rows on both sides goes to one of them, and its other rows are not used.
        units = _units(sample, sample.y)[0]
        straddles = (np.bincount(units, early) > 0) & (np.bincount(units, late) > 0)
        is_tested = np.zeros(len(straddles), bool)
        if sample.source.group:  # of mere copies, the earlier one is trained on
            shuffled = rng.permutation(np.flatnonzero(straddles))
            is_tested[shuffled[: int(np.ceil(share * len(shuffled)))]] = True
        early, late = early & ~is_tested[units], late & (is_tested | ~straddles)[units]
    return Fold(sample.each * early, sample.each * late)

"""What is wrong with a run, in plain words and each with its remedy. A clean run has none."""

import math
from collections.abc import Iterator

import numpy as np

from .base.wording import listed, quoted
from .features import Categories, Category, Positions
from .inference import Inference
from .metrics import Z_95, wilson
from .results import Results

GIVEAWAY_ROWS = 2_000


def diagnose(results: Results) -> list[str]:
    inference = results.training.inference or Inference()
    return [
        *_unconverged(results, inference),
        *_separation(results, inference),
        *_collinearity(results, inference),
        *_giveaways(results),
        *(list(_guessing(results)) or _never_predicted(results)),
    ]


def _unconverged(results: Results, inference: Inference) -> Iterator[str]:
    problem = results.training.problem
    if problem and results.settings.solver != "newton":
        yield f"Far from converged: {problem}. Use --solver newton, or more epochs."
    elif problem and inference.separating is None and inference.collinear is None:
        yield f"The fit did not converge: {problem}. A smaller --C makes the problem easier."


def _columns_of(results: Results, features: np.ndarray) -> list[str]:
    """The columns that these features came from, each once, in the same order."""
    layout = results.model.features
    owners = np.repeat(np.arange(len(layout.columns)), layout.widths)[features]
    return list(dict.fromkeys(layout.columns[owner].name for owner in owners))


def _empty_cells(results: Results) -> Iterator[str]:
    data = results.data
    positions, size = data.training_positions(), len(data.classes)
    for column in data.features.columns:
        if isinstance(column, Category):
            values, levels = data.source.columns[column.name], column.baseline + column.levels
            assert isinstance(values, Categories)
            codes = values[positions].positions_in(Positions(levels))
            counts = np.bincount(
                (codes * size + data.train.y)[codes >= 0], minlength=len(levels) * size
            )
            for level, by_class in zip(levels, counts.reshape(-1, size), strict=True):
                if not by_class.all():
                    absent = (data.classes[k] for k in np.flatnonzero(by_class == 0))
                    yield f"{column.name}={level} never occurs with {quoted(absent, 3)}"


def _separation(results: Results, inference: Inference) -> Iterator[str]:
    if inference.separating is None:
        return
    runaway = inference.separating * results.model.features.spreads
    sizes = np.abs(runaway - np.median(runaway, axis=0))
    strength = sizes.max(0)
    order = np.argsort(-strength)
    columns = quoted(_columns_of(results, order[strength[order] >= 0.05 * strength.max()]), 6)
    if inference.complete:
        what = (
            f"Complete separation: the columns {columns} tell the classes "
            f"{quoted(results.data.classes)} apart without a mistake."
        )
    else:
        involved = np.flatnonzero(sizes.max(1) >= 0.05 * sizes.max())
        classes = quoted(results.data.classes[k] for k in involved)
        what = (
            f"Quasi-complete separation: the columns {columns} rule {classes} in or out with "
            "certainty for some rows."
        )
    if cells := listed(_empty_cells(results), 4):
        what += f" In training, {cells}."
    yield (
        f"{what} Without a penalty those coefficients grow without limit, so their sizes mean "
        "nothing and there are no standard errors. Use --C auto, or merge or --drop what separates."
    )


def _collinearity(results: Results, inference: Inference) -> Iterator[str]:
    if inference.collinear is not None:
        yield (
            f"Collinear columns: among {quoted(_columns_of(results, inference.collinear), 12)}, "
            "one can be worked out from the others. Their coefficients are arbitrary, and there "
            "are no standard errors. Leave one out with --drop, or use --C auto."
        )


def _gives_label_away(values: np.ndarray, y: np.ndarray, n_classes: int, by_chance: float) -> bool:
    """Sorted by such a column, neighbouring rows nearly always share their label."""
    order = np.argsort(values, kind="stable")
    ordered = np.nan_to_num(values[order], nan=np.inf)
    changes, tied = y[order][1:] != y[order][:-1], ordered[1:] == ordered[:-1]
    if tied.mean() > 0.75:  # a few values, each of which might stand for one class
        return bool((changes & tied).sum() <= 0.02 * by_chance)
    return bool(changes.sum() - (n_classes - 1) <= 0.02 * by_chance)


def _giveaways(results: Results) -> Iterator[str]:
    data, n_classes = results.data, len(results.data.classes)
    # Classes are sampled evenly, since a rare class is the likeliest to be leaked.
    counts = np.bincount(data.train.y)[data.train.y]
    rng = np.random.default_rng(0)
    chosen = rng.permutation(
        np.flatnonzero(rng.random(len(counts)) * counts < max(5, GIVEAWAY_ROWS / n_classes))
    )
    y = data.train.y[chosen]
    by_chance = len(y) * (1 - np.square(np.bincount(y) / len(y)).sum())
    if by_chance < 12 + 2 * n_classes:  # too few rows to tell
        return
    sample = data.source.sample(data.training_positions()[chosen])
    names = [
        column.name
        for column in data.features.columns
        if _gives_label_away(sample[column.name], y, n_classes, by_chance)
    ]
    if names:
        yield (
            f"The label is given away by the column {quoted(names)} alone. If that is not known "
            "when you predict, the scores are too good to be true: leave it out with --drop."
        )


def _never_predicted(results: Results) -> Iterator[str]:
    train, shown = results.train.tally, results.shown.tally
    never = (shown.claimed == 0) & ((train.claimed == 0) | (shown.support >= 5))
    if never.any():
        names = quoted(results.data.classes[k] for k in np.flatnonzero(never))
        remedy = (
            "Collect" if results.settings.class_weight else "Try --class_weight balanced, collect"
        )
        yield (
            f"Never predicted: {names}. {remedy} more rows of such a class, or merge it with a "
            "similar one."
        )


def _guessing(results: Results) -> Iterator[str]:
    """Flagged if none of log loss, accuracy and balanced accuracy clearly beats the baseline."""
    scores, totals = results.shown, results.data.class_totals()
    tally, weights = scores.tally, scores.part.weights
    gains = -np.log(totals / totals.sum())[scores.true] - scores.losses
    gain = np.average(gains, weights=weights)
    error = math.sqrt(np.average((gains - gain) ** 2, weights=weights) / tally.cases)
    if not results.test:  # on its own training rows, a fit gains this much from noise alone
        gain -= min(results.model.weight.size / tally.cases, 0.5)
    recalls, sizes = tally.recalls(), tally.support[tally.support > 0] * tally.cases / tally.total
    recall_error = math.sqrt((np.maximum(recalls * (1 - recalls), 0.05) / sizes).sum()) / len(
        recalls
    )
    baseline = tally.baseline(totals)["accuracy"]
    if (
        gain <= Z_95 * error
        and wilson(tally.accuracy, tally.cases)[0] <= baseline
        and recalls.mean() - 3 * recall_error <= 1 / len(recalls)
    ):
        yield (
            f"No better than guessing: the accuracy of {tally.accuracy:.1%} is not clearly above "
            f"the {baseline:.1%} of always choosing the commonest class. Check --target, and add "
            "more telling columns or more rows."
        )

"""What is wrong with a run, in plain words and each with its remedy. A clean run has none."""

import math
from collections.abc import Iterator

import numpy as np

from ..base.tally import Z_95, Tally, wilson
from ..base.wording import listed, quoted
from ..datasets.source import Sample
from ..features.layout import Features
from ..tables.columns import Coded, Kind
from .inference import Inference
from .scores import Scores

GIVEAWAY_ROWS = 2_000
FEW_UNITS = 30


def unconverged(problem: str | None, solver: str, inference: Inference) -> Iterator[str]:
    if problem and solver != "newton":
        yield f"Far from converged: {problem}. Use --solver newton, or more epochs."
    elif problem and inference.separating is None and inference.collinear is None:
        yield f"The fit did not converge: {problem}. A smaller --C makes the problem easier."


def _terms_of(features: Features, chosen: np.ndarray) -> list[str]:
    """The terms that these features belong to, each once, in the same order."""
    owners = np.repeat(np.arange(len(features.terms)), features.widths)[chosen]
    return list(dict.fromkeys(features.terms[owner].name for owner in owners))


def _empty_cells(train: Sample, features: Features) -> Iterator[str]:
    classes = train.source.classes
    for name in (name for name, kind in features.inputs.items() if kind is Kind.CATEGORY):
        values = train.values(name)
        assert isinstance(values, Coded)
        counts = np.zeros((len(values.levels), len(classes)), int)
        np.add.at(counts, (values.codes, train.y), 1)
        for at in np.flatnonzero(counts.any(1) & ~counts.all(1)):
            absent = (classes[k] for k in np.flatnonzero(counts[at] == 0))
            yield f"{name}={values.levels[at]} never occurs with {quoted(absent, 3)}"


def separation(train: Sample, features: Features, inference: Inference) -> Iterator[str]:
    if inference.separating is None:
        return
    runaway = inference.separating
    sizes = np.abs(runaway - np.median(runaway, axis=0))
    strength = sizes.max(0)
    order = np.argsort(-strength)
    columns = quoted(_terms_of(features, order[strength[order] >= 0.05 * strength.max()]), 6)
    if inference.complete:
        what = (
            f"Complete separation: the columns {columns} tell the classes "
            f"{quoted(train.source.classes)} apart without a mistake."
        )
    else:
        involved = np.flatnonzero(sizes.max(1) >= 0.05 * sizes.max())
        classes = quoted(train.source.classes[k] for k in involved)
        what = (
            f"Quasi-complete separation: the columns {columns} rule {classes} in or out with "
            "certainty for some rows."
        )
    if cells := listed(_empty_cells(train, features), 4):
        what += f" In training, {cells}."
    yield (
        f"{what} Without a penalty those coefficients grow without limit, so their sizes mean "
        "nothing and they have no standard errors. Use --firth true or --C auto, or merge or "
        "--drop what separates."
    )


def collinearity(features: Features, inference: Inference) -> Iterator[str]:
    if inference.collinear is not None:
        yield (
            f"Collinear columns: among {quoted(_terms_of(features, inference.collinear), 12)}, "
            "one can be worked out from the others. Their coefficients are arbitrary, and have "
            "no standard errors. Leave one out with --drop, or use --C auto."
        )


def doubtful_errors(inference: Inference) -> Iterator[str]:
    if (known := inference.covariance) is None:
        return
    part = known.design.part
    if known.kind == "clustered" and known.degrees < FEW_UNITS:
        yield (
            f"Clustered errors from only {known.degrees + 1:.0f} units tend to be too small. Read "
            "the intervals and p-values with care."
        )
    is_tied = (units := part.units) is not None and units.max() < 0.9 * len(part)
    if known.kind == "model" and (is_tied or part.source.possible_group):
        yield (
            "The standard errors take every row for an independent case. If the rows are copies, "
            "or belong to units, they are too small: use --errors robust, and --group for units."
        )


def _gives_label_away(values: np.ndarray, y: np.ndarray, n_classes: int, by_chance: float) -> bool:
    """Sorted by such a column, neighbouring rows nearly always share their label."""
    if np.count_nonzero(values) < by_chance / 4:  # the zeros alone hold too many classes
        return False
    order = np.argsort(values, kind="stable")
    ordered = np.nan_to_num(values[order], nan=np.inf)
    changes, tied = y[order][1:] != y[order][:-1], ordered[1:] == ordered[:-1]
    if tied.mean() > 0.75:  # a few values, each of which might stand for one class
        return bool((changes & tied).sum() <= 0.02 * by_chance)
    return bool(changes.sum() - (n_classes - 1) <= 0.02 * by_chance)


def giveaways(train: Sample, features: Features) -> Iterator[str]:
    n_classes = len(train.source.classes)
    if (units := train.units) is not None:  # a unit's rows share their label and much else
        train = train.subset(np.unique(units, return_index=True)[1])
    # Classes are sampled evenly, since a rare class is the likeliest to be leaked.
    counts = np.bincount(train.y)[train.y]
    rng = np.random.default_rng(0)
    chosen = rng.permutation(
        np.flatnonzero(rng.random(len(counts)) * counts < max(5, GIVEAWAY_ROWS / n_classes))
    )
    y = train.y[chosen]
    by_chance = len(y) * (1 - np.square(np.bincount(y) / len(y)).sum())
    if by_chance < 12 + 2 * n_classes:  # too few rows to tell
        return
    # A message that tells its class is what a model of text is for.
    inputs = {name: kind for name, kind in features.inputs.items() if kind is not Kind.TEXT}
    names = [
        name
        for name, values in train.subset(chosen).columns(inputs).items()
        if _gives_label_away(
            values.codes if isinstance(values, Coded) else values, y, n_classes, by_chance
        )
    ]
    if names:
        yield (
            f"The label is given away by the column {quoted(names)} alone. If that is not known "
            "when you predict, the scores are too good to be true: leave it out with --drop."
        )


def never_predicted(train: Tally, shown: Tally, balanced: bool) -> Iterator[str]:
    never = (shown.claimed == 0) & ((train.claimed == 0) | (shown.support >= 5))
    if never.any():
        names = quoted(train.classes[k] for k in np.flatnonzero(never))
        remedy = (
            "Collect"
            if balanced
            else (
                "The probabilities are still true. To decide for rare classes more often, predict "
                "with --priors balanced or --costs. Or collect"
            )
        )
        yield (
            f"Never predicted: {names}. {remedy} more rows of such a class, or merge it with a "
            "similar one."
        )


def reweighted(totals: np.ndarray, balanced: bool) -> Iterator[str]:
    if balanced and totals.max() > 1.1 * totals.min():
        yield (
            "With class weights, the probabilities are for equal classes, so they overstate the "
            f"rare ones: the rarest has {totals.min() / totals.sum():.1%} of the rows. For true "
            "probabilities, train without --class_weight, and predict with --priors balanced."
        )


def guessing(scores: Scores, totals: np.ndarray, fitted_weights: int) -> Iterator[str]:
    """Flagged if none of log loss, accuracy and balanced accuracy clearly beats the baseline.

    `fitted_weights` is how many weights were fitted on these same rows.
    """
    tally, weights = scores.tally, scores.sample.weights
    gains = -np.log(totals / totals.sum())[scores.true] - scores.losses
    gain = np.average(gains, weights=weights)
    error = math.sqrt(np.average((gains - gain) ** 2, weights=weights) / tally.cases)
    gain -= min(fitted_weights / tally.cases, 0.5)  # what a fit gains from noise alone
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

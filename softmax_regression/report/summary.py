"""A run in words, for the screen and the report alike."""

import math
from collections import defaultdict

import numpy as np

from ..analysis.results import Results
from ..base.wording import counted, listed, quoted
from ..features.layout import KINDS
from ..saved.file import STATE_FILE_NAME
from ..settings import Settings
from ..tables.columns import gaps
from ..training.dataset import Dataset
from ..training.network import NOT_LINEAR
from ..training.terms import left_out

ON_SCREEN = 30  # names in a list


def solver_line(settings: Settings) -> str:
    if settings.solver != "newton":
        batch = (
            f"{counted(settings.batch_size, 'row')} a step" if settings.batch_size else "full batch"
        )
        how = f"{counted(settings.epochs, 'epoch')}, lr {settings.lr:g}, {batch}"
    else:
        how = "to the optimum"
    C = settings.fixed_C
    penalty = (
        "C by cross-validation" if C is None else "no penalty" if math.isinf(C) else f"C = {C:g}"
    )
    penalty = "Firth's bias reduction" if settings.firth else penalty
    return f"Solver: {settings.solver} ({how}, {penalty})"


def data_lines(data: Dataset, settings: Settings, most: int | None = ON_SCREEN) -> list[str]:
    """`most` shortens the lists of what is used. What is left out is always named in full."""
    counts = np.bincount(data.train.y)
    tested_rows = counted(len(data.test or ()), "test row")
    rows = f"{counted(len(data.train), 'training row')} and {tested_rows}"
    lines = [
        f"Data: {settings.name}, {counted(len(data.train), 'row') if data.split.folds else rows}, "
        f"{counted(len(data.features.names), 'feature')}, "
        f"{counted(len(data.classes), 'class')}"
    ]
    if settings.kind == "built-in":
        return lines
    sizes = (f"{name} ({count:,})" for name, count in zip(data.classes, counts, strict=True))
    lines.append(f"Classes (training rows): {listed(sizes, most)}")
    if settings.kind == "table":
        lines += _term_lines(data, most)
    by_reason = defaultdict(list)
    for name, reason in left_out(data.source, data.features).items():
        by_reason[reason].append(name)
    lines += [f"Left out, {reason}: {listed(names, None)}" for reason, names in by_reason.items()]
    lines += data.notes
    held = [data.test.y] if data.test else [held.y for _, held in data.split.folds]
    if held and not (tested := np.bincount(np.concatenate(held), minlength=len(counts))).all():
        untested = (data.classes[k] for k in np.flatnonzero(tested == 0))
        lines.append(
            f"Trained on but not evaluated, for want of test rows: {quoted(untested, most)}"
        )
    return lines


def _term_lines(data: Dataset, most: int | None) -> list[str]:
    terms, with_gaps = defaultdict(list), defaultdict(list)
    for term in sorted(data.features.terms, key=lambda term: list(KINDS).index(term.kind)):
        terms[term.heading].append(term.describe())
        column = data.source.columns.get(term.name)
        if column and column.values is not None and (missing := gaps(column.values).sum()):
            with_gaps[f"Gaps, {term.gaps_become}"].append(f"{term.name} ({missing:,})")
    groups = terms | with_gaps
    if weights := data.source.origin["weights"]:
        groups["Row weights"] = [weights]
    return [f"{title}: {listed(names, most)}" for title, names in groups.items()]


def fit_lines(results: Results, most: int | None) -> list[str]:
    training, lines = results.training, []
    epochs = len(training.history["epoch"])
    if (path := training.path) and path.fold_losses[0]:
        folds = len(path.fold_losses[0])
        how = f"{folds}-fold cross-validation" if folds > 1 else "a validation split"
        lines.append(f"Chose C = {training.C:.3g} by {how}, of {len(path.Cs)} values tried.")
    elif path:
        lines.append(f"Too few rows to cross-validate, so C = {training.C:.3g}.")
    if results.metrics.get("converged"):
        lines.append(f"Converged in {counted(epochs, 'iteration')}.")
    if training.interrupted:
        lines.append(f"Interrupted after epoch {epochs:,} of {results.settings.epochs:,}.")
    elif results.settings.solver != "newton" and epochs < results.settings.epochs:
        lines.append(f"Stopped after epoch {epochs}: the weights moved less than tol.")
    if results.settings.l1_ratio:
        kept = results.kept_features
        lines.append(
            f"Kept {len(kept):,} of {counted(len(results.data.features.names), 'feature')}: "
            f"{listed(kept, most) or 'none'}"
        )
    if (known := results.inference.covariance) and known.kind != "model":
        by = (
            f"clustered by {results.data.source.group or 'copies'}"
            if known.kind == "clustered"
            else "robust"
        )
        lines.append(f"Standard errors are {by} (sandwich estimates).")
    if results.inference.why_not:
        lines.append(f"No standard errors: {results.inference.why_not}.")
    if not results.model:
        lines.append(
            f"As {NOT_LINEAR}, this run has no coefficients, and no model file for predict.py or "
            f"load. The module's weights are in {STATE_FILE_NAME}."
        )
    return lines


def result_lines(results: Results) -> list[str]:
    """What the screen shows once training is over."""
    return [
        *fit_lines(results, ON_SCREEN),
        *[results.evaluation.sentence()] * bool(results.evaluation.folds or results.settings.time),
        f"{'Test' if results.test else 'Training'} accuracy: {results.shown.tally.sentence()}",
        *(f"Warning: {diagnosis}" for diagnosis in results.diagnoses),
        *results.suggestions,
    ]

"""A run in words, for the screen and the report alike."""

import math
from collections import defaultdict

import numpy as np

from .base.wording import counted, listed, quoted
from .config import Settings
from .dataset import Dataset
from .features import Category, Number, gaps
from .results import Results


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
    line = f"Solver: {settings.solver} ({how}, {penalty})"
    if settings.ignored:
        line += (
            f"\nNot used in this run: {listed((f'--{name}' for name in settings.ignored), None)}"
        )
    return line


def data_lines(data: Dataset, settings: Settings, most: int | None) -> list[str]:
    """`most` shortens the lists of what is used. What is left out is always named in full."""
    source, counts = data.source, np.bincount(data.train.y)
    lines = [
        f"Data: {settings.name}, {counted(len(data.train), 'training row')} and "
        f"{counted(len(data.test or ()), 'test row')}, "
        f"{counted(len(data.features.names), 'feature')}, "
        f"{counted(len(data.classes), 'class')}"
    ]
    if settings.kind == "built-in":
        return lines
    sizes = (f"{name} ({count:,})" for name, count in zip(data.classes, counts, strict=True))
    lines.append(f"Classes (training rows): {listed(sizes, most)}")
    if settings.kind == "table":
        lines += _column_lines(data, most)
    by_reason = defaultdict(list)
    for name, reason in source.left_out.items():
        by_reason[reason].append(name)
    lines += [f"Left out, {reason}: {listed(names, None)}" for reason, names in by_reason.items()]
    lines += source.notes
    if data.test and not (tested := np.bincount(data.test.y, minlength=len(counts))).all():
        untested = (data.classes[k] for k in np.flatnonzero(tested == 0))
        lines.append(
            f"Trained on but not evaluated, for want of test rows: {quoted(untested, most)}"
        )
    return lines


def _column_lines(data: Dataset, most: int | None) -> list[str]:
    groups: dict[str, list[str]] = {
        "Numbers": [],
        "Categories": [],
        "Gaps, filled with the mean": [],
        "Gaps, as a category": [],
    }
    for column in data.features.columns:
        missing = gaps(data.source.columns[column.name]).sum()
        if isinstance(column, Category):
            pooled = f", {len(column.pooled):,} rare ones pooled" if column.pooled else ""
            groups["Categories"].append(
                f"{column.name} ({counted(len(column.baseline + column.levels), 'level')}{pooled})"
            )
        else:
            groups["Numbers"].append(column.name)
        if missing:
            how = (
                "Gaps, filled with the mean"
                if isinstance(column, Number)
                else "Gaps, as a category"
            )
            groups[how].append(f"{column.name} ({missing:,})")
    if weights := data.source.origin["weights"]:
        groups["Row weights"] = [weights]
    return [f"{title}: {listed(names, most)}" for title, names in groups.items() if names]


def fit_lines(results: Results, most: int | None) -> list[str]:
    training, lines = results.training, []
    if (path := training.path) and path.fold_losses[0]:
        folds = len(path.fold_losses[0])
        how = f"{folds}-fold cross-validation" if folds > 1 else "a validation split"
        lines.append(f"Chose C = {training.C:.3g} by {how}, of {len(path.Cs)} values tried.")
    elif path:
        lines.append(f"Too few rows to cross-validate, so C = {training.C:.3g}.")
    if results.metrics.get("converged"):
        lines.append(f"Converged in {counted(len(training.history['epoch']), 'iteration')}.")
    if training.interrupted:
        lines.append(
            f"Interrupted after epoch {len(training.history['epoch']):,} of "
            f"{results.settings.epochs:,}."
        )
    if results.settings.l1_ratio:
        kept = results.kept_features
        lines.append(
            f"Kept {len(kept):,} of {counted(len(results.model.features.names), 'feature')}: "
            f"{listed(kept, most) or 'none'}"
        )
    if training.inference and training.inference.why_not:
        lines.append(f"No standard errors: {training.inference.why_not}.")
    return lines

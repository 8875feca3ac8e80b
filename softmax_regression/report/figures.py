"""The further pictures. Each function's name is the name of its PNG."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullLocator

from ..base.tally import wilson
from . import style
from .view import View

BAR_CLASSES = 8  # more classes get a heat map


def for_run(view: View) -> list[Callable[[View], Figure]]:
    searched = view.results.training.path and len(view.results.training.path.Cs) > 1
    wanted = {coefficients: view.results.model, calibration: True, path: searched}
    return [plot for plot, is_wanted in wanted.items() if is_wanted]


def _feature_labels(view: View, chosen: np.ndarray) -> list[str]:
    names = [view.results.data.features.names[at] for at in chosen]
    return view.lettering.drawable(names, "feature", chosen.tolist())


def coefficients(view: View) -> Figure:
    """The strongest standardised effects for each class."""
    effects, labels = view.results.strengths, view.labels
    # Only differences between classes mean anything, but centring would hide a lasso's zeros.
    if not view.results.settings.l1_ratio or len(labels) == 2:
        effects = effects - effects.mean(0)
    unit = "Change of the logit for one standard deviation, or for a category"
    if len(labels) > BAR_CLASSES:
        return _heat_map(view, effects, unit)
    # One set of axes for all classes: each further one would cost as much as a whole picture.
    each = min(effects.shape[1], 6 if len(labels) <= 4 else 4)
    strongest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :each]
    used = np.unique(strongest)
    names = dict(zip(used, _feature_labels(view, used), strict=True))
    heights = np.arange(len(labels))[:, None] * (each + 1.4) + np.arange(each)
    figure, axes = style.figure(height=max(3.2, 1.2 + 0.24 * heights.max()))
    colours = np.repeat([style.colour(k) for k in range(len(labels))], each)
    axes.barh(heights.ravel(), np.take_along_axis(effects, strongest, 1).ravel(), color=colours)
    for k, label in enumerate(labels):
        axes.text(
            0,
            heights[k, 0] - 1,
            f"Class {label}" if len(label) < 4 else label,
            weight="bold",
            ha="center",
            va="center",
            bbox={"fc": "white", "lw": 0, "pad": 1},
        )
    axes.set_yticks(heights.ravel(), [names[at] for at in strongest.ravel()], size=10)
    axes.axvline(0, color=style.GREY, lw=0.8)
    reach = 1.05 * np.abs(effects).max() or 1
    axes.set(
        title="Strongest effects for each class",
        xlim=(-reach, reach),
        ylim=(heights.max() + 0.8, -1.8),
    )
    figure.supxlabel(unit, size=11)
    return figure


def _heat_map(view: View, effects: np.ndarray, unit: str) -> Figure:
    chosen = np.argsort(-np.abs(effects).max(0), kind="stable")[:25]
    classes = np.sort(
        np.argsort(-np.abs(effects[:, chosen]).max(1))[: 100 if len(effects) <= 100 else 40]
    )
    labels, shown = [view.labels[k] for k in classes], effects[np.ix_(classes, chosen)]
    figure, axes = style.figure(9, style.height_for(labels) + 1)
    reach = np.abs(shown).max() or 1
    image = axes.imshow(
        shown, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    figure.colorbar(image, shrink=0.7).set_label(unit, size=9)
    style.name_ticks(axes.xaxis, _feature_labels(view, chosen))
    style.name_ticks(axes.yaxis, labels)
    which = "each class" if len(classes) == len(effects) else f"{len(classes)} of the classes"
    axes.set(title=f"Strongest effects for {which}", xlabel="Feature", ylabel="Class")
    return figure


def calibration(view: View) -> Figure:
    """Whether predictions made with 80% confidence are right 80% of the time."""
    scores = view.scores
    weights = np.ones(len(scores.true)) if scores.sample.weights is None else scores.sample.weights
    weights = weights * scores.tally.cases / scores.tally.total
    count = int(np.clip(len(weights) // 15, 1, 10))
    edges = np.quantile(scores.confidence, np.arange(1, count) / count)
    groups = np.unique(np.searchsorted(edges, scores.confidence), return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    claimed = np.bincount(groups, weights * scores.confidence) / sizes
    right = np.bincount(groups, weights * (scores.true == scores.predicted)) / sizes
    low, high = np.transpose(
        [wilson(min(share, 1), size) for share, size in zip(right, sizes, strict=True)]
    )

    figure, axes = style.figure(6.4, 5.2)
    axes.plot([0, 1], [0, 1], "--", color=style.GREY, lw=1, label="Perfect calibration")
    axes.errorbar(
        claimed,
        right,
        np.abs([right - low, high - right]),
        fmt="o-",
        elinewidth=1,
        capsize=3,
        label="Groups of rows, with 95% intervals",
    )
    start = max(0, min(low.min(), claimed.min()) - 0.1)
    axes.set(title=f"Calibration on the {scores.name} rows", xlim=(start, 1.02), ylim=(start, 1.02))
    axes.set(xlabel="Probability given to the predicted class", ylabel="Share predicted right")
    axes.legend(loc="lower right")
    return figure


def path(view: View) -> Figure:
    """The search for C and, with L1, the features as they enter."""
    search = view.results.training.path
    assert search is not None
    figure = Figure((8, 7.5 if search.sizes else 4.8), layout="constrained")
    panels = figure.subplots(2 if search.sizes else 1, sharex=True, squeeze=False)[:, 0]
    losses, errors = np.array(search.losses), np.array(search.errors)
    panels[0].plot(search.Cs, losses, "o-", label="Validation log loss")
    panels[0].fill_between(
        search.Cs, losses - errors, losses + errors, alpha=0.2, label="± one standard error"
    )
    for axes in panels:
        axes.axvline(
            search.C, color=style.MISTAKE, ls="--", lw=1.5, label=f"Chosen C = {search.C:.3g}"
        )
    panels[0].set(title="Choosing the penalty", ylabel="Log loss", xscale="log")
    panels[0].legend()
    if search.sizes:
        sizes = np.array(search.sizes) * view.results.data.features.units.spread
        order = np.lexsort((-sizes[-1], -sizes[search.best]))
        order = order[sizes.any(0)[order]][:200]
        named = order[: len(style.COLOURS)]
        if len(order) > len(named):
            panels[1].plot(search.Cs, sizes[:, order[len(named) :]], color="#BBBBBB", lw=0.8)
        lines = [
            panels[1].plot(search.Cs, sizes[:, at], color=style.colour(rank))[0]
            for rank, at in enumerate(named)
        ]
        panels[1].legend(lines, _feature_labels(view, named), loc="upper left", fontsize=9)
        panels[1].set(
            title="Features entering, in the first fold", ylabel="Largest standardised effect"
        )
    panels[-1].xaxis.set_major_formatter(FormatStrFormatter("%g"))
    panels[-1].xaxis.set_minor_locator(NullLocator())
    panels[-1].set_xlabel("C (a larger C is a weaker penalty)")
    return figure

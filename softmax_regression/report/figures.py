"""Pictures that check the model. Each function's name is the name of its PNG."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullLocator

from ..base.arrays import log_softmax, spans
from ..base.tally import wilson
from . import style
from .view import View

CALIBRATION_ROWS = 20_000


def for_run(view: View) -> list[style.Plot]:
    searched = view.results.training.path and len(view.results.training.path.Cs) > 1
    return [confusion, calibration, path] if searched else [confusion, calibration]


def confusion(view: View) -> Figure:
    """How often each true class (a row) is predicted as each class (a column)."""
    scores = view.scores
    counts, title = scores.confusion(), f"Confusion matrix of the {scores.name} rows"
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    shown = np.arange(len(counts))
    if len(counts) > 100:
        mistakes = counts.sum(axis=1) - counts.diagonal()
        shown = np.sort(np.argsort(-mistakes)[:40])
        title += "\n(the 40 classes with the most mistakes)"
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    labels = [view.labels[k] for k in shown]

    side = style.height_for(labels)
    figure, axes = style.figure(width=side + 1.6, height=side + 0.4)
    scale = PowerNorm(0.6, vmin=0, vmax=1)  # so that small shares show too
    image = axes.imshow(shares, "Blues", scale, aspect="auto", interpolation="nearest")
    figure.colorbar(image, label="Share of the true class", shrink=0.8)
    if len(labels) <= 30:
        font = {"size": np.clip(70 / len(labels), 7, 14), "ha": "center", "va": "center"}
        for row, column in np.argwhere(counts >= (0 if len(labels) <= 10 else 0.5)).tolist():
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, f"{counts[row, column]:,.0f}", font, color=colour)
    style.name_ticks(axes.xaxis, labels)
    style.name_ticks(axes.yaxis, labels)
    axes.set(title=title, xlabel="Predicted class", ylabel="True class")
    return figure


def _in_groups(p: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For groups of rows with a like probability: its mean, the share that came true, the size."""
    count = int(np.clip(weights.sum() // 15, 1, 10))
    edges = np.quantile(p, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    groups = np.unique(np.searchsorted(edges, p), return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    return np.array(
        [
            np.bincount(groups, weights * p) / sizes,
            np.bincount(groups, weights * happened) / sizes,
            sizes,
        ]
    )


def calibration(view: View) -> Figure:
    """Whether what is given a probability of 80% is true 80% of the time."""
    scores = view.scores
    weights = scores.sample.each * scores.tally.cases / scores.tally.total
    claimed, right, sizes = _in_groups(scores.confidence, scores.true == scores.predicted, weights)
    low, high = np.transpose(
        [wilson(min(share, 1), size) for share, size in zip(right, sizes, strict=True)]
    )
    figure, (overall, by_class) = style.panels(2, height=3.5, sharey=False)
    overall.errorbar(
        claimed,
        right,
        np.abs([right - low, high - right]),
        fmt="o-",
        color="black",
        elinewidth=1,
        ms=5,
    )
    start = max(0, min(low.min(), claimed.min()) - 0.1)
    overall.set(
        xlabel="Probability of the predicted class", ylabel="Share right, with 95% interval"
    )
    overall.set(xlim=(start, 1.02), ylim=(start, 1.02))

    rows, shown = scores.sample.some(CALIBRATION_ROWS), view.commonest
    blocks = spans(len(rows), len(view.labels) + view.results.data.features.row_entries)
    p = np.exp(
        np.concatenate([log_softmax(scores.logits(rows[span]))[:, list(shown)] for span in blocks])
    )
    for own, (k, look) in zip(p.T, shown.items(), strict=True):
        x, y, _ = _in_groups(own, scores.true[rows] == k, weights[rows])
        by_class.plot(x, y, marker=style.marker(look), color=style.colour(look), lw=1.2, ms=4)
    style.legend_below(figure, by_class.lines, [view.labels[k] for k in shown])
    by_class.set(xlabel="Probability of a class", ylabel="Share of rows in that class")
    for axes in (overall, by_class):
        axes.axline((0, 0), slope=1, ls="--", color=style.GREY, lw=1, zorder=0)
    figure.suptitle(f"Calibration on the {scores.name} rows")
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
        panels[1].legend(lines, view.feature_labels(named), loc="upper left", fontsize=9)
        panels[1].set(
            title="Features entering, in the first fold", ylabel="Largest standardised effect"
        )
    panels[-1].xaxis.set_major_formatter(FormatStrFormatter("%g"))
    panels[-1].xaxis.set_minor_locator(NullLocator())
    panels[-1].set_xlabel("C (a larger C is a weaker penalty)")
    return figure

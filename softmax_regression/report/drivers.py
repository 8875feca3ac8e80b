"""Pictures of what drives the model. Each function's name is the name of its PNG."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from ..analysis.coefficients import grid_names
from ..analysis.effects import Margins
from ..features.layout import Features
from ..features.term import Term
from ..tables.columns import Coded, Values
from . import style
from .odds import (
    coefficient_column,
    comparable_scales,
    readable_features,
    strongest,
)
from .view import View

FOREST_CLASSES = 7  # beside the reference; more get a heat map
LEADING_TERMS = 4
MOST_PANELS = 40
MOST_LEVELS = 10
SCALES = "for one standard deviation of a number, or for a level"


def coefficients(view: View) -> Figure:
    """A forest plot of the strongest odds ratios, on comparable scales."""
    results, n_others = view.results, len(view.labels) - 1
    is_forest = n_others <= FOREST_CLASSES
    features, classes = strongest(results, (14 if n_others < 4 else 8) if is_forest else 20, 30)
    labels = view.feature_labels(features)
    for row, level in enumerate(np.array(readable_features(results)[1], object)[features]):
        if level:
            baseline = view.lettering.drawable([level], "level")[0]
            labels[row] += f"{'\n' if is_forest else ' '}(vs {baseline})"
    cells, scales = np.ix_(classes, features), comparable_scales(results)[features]
    logs = coefficient_column(results, "vs_reference")[cells] * scales
    title = f"Odds ratios against {view.labels[results.data.reference]}"
    if not is_forest:
        return _heat_map(logs.T, labels, [view.labels[k] for k in classes], title, n_others)

    reach = np.zeros_like(logs)
    if known := results.inference.covariance:
        reach = known.margin * coefficient_column(results, "std_error")[cells] * scales
        logs, title = np.where(np.isnan(reach), np.nan, logs), f"{title}, with 95% intervals"
    figure, axes = style.figure(
        height=max(3, 1.7 + len(features) * max(0.36, 0.2 + 0.07 * n_others))
    )
    for at, k in enumerate(classes.tolist()):
        heights = np.arange(len(features)) + (at - (n_others - 1) / 2) * 0.75 / n_others
        axes.plot(logs[at], heights, style.marker(k), color=style.colour(k), label=view.labels[k])
        axes.hlines(heights, logs[at] - reach[at], logs[at] + reach[at], style.colour(k), lw=1.5)
    for row in range(0, len(features), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", zorder=0, lw=0)
    axes.axvline(0, color=style.GREY, lw=0.8)
    ticks = _ratio_ticks(*axes.get_xlim())
    axes.set_xticks(np.log(ticks), [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(features)), labels, size=10)
    axes.set_ylim(len(features) - 0.5, -0.5)
    axes.set_xlabel(f"Odds ratio {SCALES}", size=10, loc="right")
    figure.suptitle(title)
    style.legend_below(figure, axes.lines[:n_others], [view.labels[k] for k in classes])
    return figure


def _ratio_ticks(low: float, high: float) -> np.ndarray:
    """Round ratios between two logarithms."""
    if high - low < 1.5:
        ticks = np.asarray(MaxNLocator(5).tick_values(np.exp(low), np.exp(high)))
    elif high - low < 6:
        ticks = np.outer(10.0 ** np.arange(-3, 4), [1, 2, 5]).ravel()
    else:
        decades = np.clip([low, high], -600, 600) / np.log(10)
        ticks = 10.0 ** np.asarray(MaxNLocator(5, integer=True).tick_values(*decades))
    return ticks[(ticks >= np.exp(max(low, -600))) & (ticks <= np.exp(min(high, 600)))]


def _heat_map(
    logs: np.ndarray, features: list[str], classes: list[str], title: str, n_others: int
) -> Figure:
    figure, axes = style.figure(height=2.2 + 0.09 * max(map(len, classes)) + 0.22 * len(features))
    reach = np.abs(logs).max() or 1
    image = axes.imshow(
        logs, "RdBu", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    bar, ticks = figure.colorbar(image, location="bottom", aspect=40), _ratio_ticks(-reach, reach)
    bar.set_ticks(np.log(ticks).tolist(), labels=[f"{tick:g}" for tick in ticks])
    bar.set_label(f"Odds ratio {SCALES}", size=10)
    style.name_ticks(axes.xaxis, classes)
    style.name_ticks(axes.yaxis, features)
    figure.suptitle(title + f"\n(the {len(classes)} commonest classes)" * (len(classes) < n_others))
    return figure


def _drawable(view: View, inputs: int) -> list[tuple[Term, dict[str, Values]]]:
    """The leading terms with so many inputs, and all that no odds ratio describes."""
    results, found = view.results, list[tuple[Term, dict[str, Values]]]()
    rows = results.data.train.subset(slice(None, None, 1 + len(results.data.train) // 2000))
    known, places = results.inference.covariance, results.data.features.placed
    arbitrary = {term.name for term, where in places if known and not known.determined[where].all()}
    for term in (term for term in results.leading_terms if term.name not in arbitrary):
        is_shaped = term.name not in term.inputs or term.reasons != term.features
        wanted = len(found) < (MOST_PANELS if is_shaped else LEADING_TERMS)
        if wanted and len(term.inputs) == inputs and (grid := term.grid(rows.columns(term.inputs))):
            found.append(
                (
                    term,
                    {
                        name: _commonest(own, rows.columns([name])[name])
                        for name, own in grid.items()
                    },
                )
            )
    return found


def _commonest(grid: Values, values: Values) -> Values:
    if not (isinstance(grid, Coded) and isinstance(values, Coded)) or len(grid) <= MOST_LEVELS:
        return grid
    counts = dict(zip(values.levels, np.bincount(values.codes), strict=False))
    sizes = np.array([counts.get(grid.levels[code], 0) for code in grid.codes])
    return grid[np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS])]


def _names(view: View, term: Term, grid: Values) -> list[str] | None:
    return view.lettering.drawable(grid_names(term, grid), "level", longest=20) or None


def _label_axis(axes: Axes, title: str, names: list[str] | None) -> None:
    axes.set_xlabel(title)
    if names is None:
        axes.xaxis.set_major_locator(MaxNLocator(5))
        return
    step = 1 if len(names) <= 12 else -(-len(names) // 6)
    tilted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    is_tight = len(names[::step]) * max(map(len, names)) > 34
    axes.set_xticks(
        range(0, len(names), step), names[::step], size=9, **(tilted if is_tight else {})
    )


def effects(view: View) -> Figure:
    """The mean probability of each class, as one column is set to each of its values."""
    results, shown, known = view.results, _drawable(view, 1), view.results.inference.covariance
    count = sum(len(values) for _, grid in shown for values in grid.values())
    margins = Margins.of(results.linear, results.data.train, known, 10 * count)
    classes = view.commonest
    figure, panels = style.panels(len(shown))
    for axes, (term, grids) in zip(panels, shown, strict=True):
        ((name, grid),) = grids.items()
        averages, names = list(margins.along(name, grid)), _names(view, term, grid)
        p = np.array([average.p for average in averages]).clip(1e-12, 1 - 1e-12)
        # Bands are made on the log-odds, so that they stay between 0 and 1.
        errors = np.array([margins.errors(average.gradient) for average in averages]) / (
            p * (1 - p)
        )
        factors = np.exp(((known.margin if known else 0) * errors).clip(max=50))
        low, high = p / (p + (1 - p) * factors), p / (p + (1 - p) / factors)
        x = np.asarray(grid) if names is None else np.arange(len(grid))
        for at, (k, look) in enumerate(classes.items()):
            colour, marker = style.colour(look), style.marker(look)
            if isinstance(grid, Coded):
                beside = x + (at - (len(classes) - 1) / 2) * 0.5 / len(classes)
                axes.plot(beside, p[:, k], marker, color=colour, ms=5)
                axes.vlines(beside, low[:, k], high[:, k], colour, lw=1.5)
                axes.set_xlim(-0.5, len(x) - 0.5)
            else:
                axes.plot(x, p[:, k], color=colour, marker=marker, markevery=[0, -1], ms=5)
                axes.fill_between(x, low[:, k], high[:, k], color=colour, alpha=0.18, lw=0)
        _label_axis(axes, view.term_label(term), names)
    panels[0].set_ylim(-0.03, min(1.03, panels[0].get_ylim()[1]))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    which = f" of the {len(classes)} commonest classes" * (len(view.labels) > len(style.COLOURS))
    figure.suptitle(f"Mean probability{which}" + ", with 95% bands" * bool(known))
    style.legend_below(figure, panels[0].lines, [view.labels[k] for k in classes])
    return figure


def pairs(view: View) -> Figure:
    """What each pair adds to the log-odds of the class that it moves most."""
    results, shown = view.results, _drawable(view, 2)
    places = {term.name: where for term, where in results.data.features.placed}
    figure, panels = style.panels(len(shown), height=3.2, sharey=False)
    for axes, (term, grids) in zip(panels, shown, strict=True):
        (first, across), (second, up) = grids.items()
        rows, columns = np.divmod(np.arange(len(up) * len(across)), len(across))
        weight = results.linear.weight[:, places[term.name]]
        parts = (
            Features([term]).encode({first: across[columns], second: up[rows]})
            @ (weight - weight[results.data.reference]).T
        )
        k = int(parts.std(0).argmax())
        x_names, y_names = _names(view, term, across), _names(view, term, up)
        x, y = (np.arange(len(own)) if isinstance(own, Coded) else own for own in (across, up))
        reach = np.abs(parts[:, k]).max() or 1
        mesh = axes.pcolormesh(
            x, y, parts[:, k].reshape(len(up), -1), cmap="RdBu", vmin=-reach, vmax=reach
        )
        figure.colorbar(mesh, ax=axes, format=FuncFormatter(lambda value, _: f"{value:+.2g}"))
        x_title, y_title = view.lettering.drawable([first, second], "column")
        _label_axis(axes, x_title, x_names)
        if not x_names:
            axes.xaxis.set_major_locator(MaxNLocator(3))  # the colour bar leaves little room
        if y_names:
            axes.set_yticks(y, y_names, size=9)

        axes.set_ylabel(y_title)
        axes.set_title(view.labels[k], size=11)
    figure.suptitle(
        f"What each pair adds to the log-odds against {view.labels[results.data.reference]}"
    )
    return figure


def for_run(view: View) -> list[style.Plot]:
    if not view.results.model:
        return []
    wanted = {
        coefficients: len(readable_features(view.results)[0]),
        effects: _drawable(view, 1),
        pairs: _drawable(view, 2),
    }
    return [plot for plot, is_wanted in wanted.items() if is_wanted]

"""The three basic pictures of a run. Each function's name is the name of its PNG."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from softmax_regression.report import style
from softmax_regression.report.plane import plane_of
from softmax_regression.report.view import View


def loss(run: View) -> Figure:
    """Cross-entropy after each epoch, or after each of Newton's iterations."""
    history = run.history
    figure, axes = style.figure()
    marker = "o" if len(history["epoch"]) <= 30 else ""
    axes.plot(history["epoch"], history["train_loss"], marker=marker, label="Training rows")
    if history.get("test_loss", [None])[0] is not None:
        axes.plot(history["epoch"], history["test_loss"], "--", marker=marker, label="Test rows")
    step = "Newton iteration" if run.results.settings.solver == "newton" else "Epoch"
    title = (
        "Loss in the refit at the chosen C" if run.results.training.path else "Loss during training"
    )
    axes.set(title=title, xlabel=step, ylabel="Mean cross-entropy")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure


def predictions(run: View) -> Figure:
    """Each row's true and predicted class, with the rows sorted by their true class."""
    scores = run.scores
    order = np.argsort(scores.true, kind="stable")
    order = order[:: 1 + len(order) // 20_000]  # more points would add nothing to see
    true, predicted, x = scores.true[order], scores.predicted[order], np.arange(len(order))
    wrong = true != predicted

    figure, axes = style.figure(height=style.height_for(run.labels))
    size, height = np.clip(3000 / len(x), 6, 60), predicted.astype(float)
    if len(x) <= 200:
        axes.scatter(x, true, 2 * size, facecolors="none", edgecolors=style.GREY, label="True")
        axes.vlines(x[wrong], true[wrong], predicted[wrong], colors=style.MISTAKE, lw=0.8)
    else:  # spread the points over their class's band, so that their density shows
        classes, starts, counts = np.unique(true, return_index=True, return_counts=True)
        axes.barh(classes, counts, 0.9, starts, color="#DDDDDD", label="True")
        height += np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
    axes.scatter(x[~wrong], height[~wrong], 0.6 * size, style.RIGHT, lw=0, label="Predicted right")
    axes.scatter(
        x[wrong], height[wrong], 1.3 * size, style.MISTAKE, marker="X", lw=0, label="Mistake"
    )
    style.name_ticks(axes.yaxis, run.labels)
    axes.set(xlabel=f"{scores.name.capitalize()} rows, sorted by true class", ylabel="Class")
    axes.set(title=f"True and predicted class: {scores.accuracy:.1%} right", xticks=[])
    axes.set_ylim(-0.6, len(run.labels) - 0.4)
    figure.legend(loc="outside lower center", ncols=3, markerscale=np.sqrt(60 / size))
    return figure


def boundary(run: View) -> Figure:
    """The region that the model gives to each class, with the rows on top."""
    plane = plane_of(run)  # the two features, or a 2-D view where there are more
    low, high = plane.limits()
    xs, ys = np.meshgrid(*np.linspace(low, high, 400).T)
    regions = plane.predict(np.column_stack([xs.ravel(), ys.ravel()])).reshape(xs.shape)

    n_classes = len(plane.labels)
    figure, axes = style.figure(height=5.4) if n_classes <= 16 else style.figure(9, 7.5)
    colours = ListedColormap([style.tint(style.colour(k)) for k in range(n_classes)])
    extent = (low[0], high[0], low[1], high[1])
    axes.imshow(colours(regions, bytes=True), extent=extent, origin="lower", aspect="auto")
    axes.set(xlabel=plane.names[0], ylabel=plane.names[1], xlim=extent[:2], ylim=extent[2:])
    style.scatter_classes(axes, plane.points, plane.true, plane.labels)
    axes.set_title(plane.caption, size=10)
    figure.suptitle(f"Decision regions, with the {run.scores.name} rows")
    return figure

"""The look that all pictures share. Colours are Okabe and Ito's colour-blind-safe set."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from .view import View

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C8C00", "#444444")
MARKERS = "os^DvPX"
RIGHT, MISTAKE, GREY = "#0072B2", "#D55E00", "#777777"
LEGEND_CLASSES = 16

_RC: dict[Any, Any] = {
    "font.size": 11,
    "figure.dpi": 130,
    "figure.titlesize": 14,
    "axes.titlesize": 14,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "lines.linewidth": 2,
    "legend.frameon": False,
    "text.parse_math": False,  # a class may be called $5_$10
    "text.usetex": False,
}


Plot = Callable[[View], Figure]  # its name is the name of its PNG


def draw(plot: Plot, view: View) -> bytes:
    """The picture as a PNG."""
    with matplotlib.rc_context(_RC), io.BytesIO() as png:
        picture = plot(view)
        if len(view.lettering.families) > 1:
            for text in picture.findobj(Text):
                text.set_fontfamily(view.lettering.families)
        picture.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        return png.getvalue()


def figure(width: float = 8, height: float = 4.8) -> tuple[Figure, Axes]:
    picture = Figure((width, height), layout="constrained")
    return picture, picture.add_subplot()


def panels(count: int, height: float = 2.5, sharey: bool = True) -> tuple[Figure, list[Axes]]:
    """Two abreast."""
    rows, columns = -(-count // 2), min(count, 2)
    picture = Figure((8, 1 + rows * height + (count == 1)), layout="constrained")
    grid = list(picture.subplots(rows, columns, sharey=sharey, squeeze=False).flat)
    for spare in grid[count:]:
        spare.remove()
    return picture, grid[:count]


def legend_below(picture: Figure, handles: Iterable[Artist], labels: list[str]) -> None:
    columns = int(np.clip(90 // (max(map(len, labels)) + 7), 1, len(labels)))
    picture.set_figheight(picture.get_figheight() + 0.22 * ((len(labels) - 1) // columns))
    picture.legend(list(handles), labels, loc="outside lower center", ncols=columns, fontsize=10)


def marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def tint(full: str) -> tuple[float, ...]:
    return tuple(0.78 + 0.22 * channel for channel in to_rgb(full))


def height_for(labels: list[str]) -> float:
    """Inches that leave room for a tick for each class."""
    return float(np.clip(2 + 0.2 * len(labels), 4.8, 12 if len(labels) <= 100 else 8))


def name_ticks(axis: Axis, labels: list[str]) -> None:
    """Every name up to 100, and an even choice of them beyond."""
    step = 1 if len(labels) <= 100 else len(labels) // 30
    shown = labels[::step]
    options: dict[str, Any] = {"size": float(np.clip(400 / len(shown), 7, 11))}
    if axis.axis_name == "x" and len(shown) * max(map(len, shown)) > 40:  # type: ignore[attr-defined]
        options |= (
            {"rotation": 90}
            if len(shown) > 12
            else {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        )
    axis.set_ticks(range(0, len(labels), step), shown, **options)


def scatter_classes(axes: Axes, points: np.ndarray, classes: np.ndarray, labels: list[str]) -> None:
    """Each class gets a colour and a shape. Many classes are named in place of a legend."""
    size = float(np.clip(9000 / len(points), 10, 45))
    if len(labels) <= LEGEND_CLASSES:
        handles = [
            axes.scatter(
                points[classes == k, 0],
                points[classes == k, 1],
                s=size,
                c=colour(k),
                marker=marker(k),
                edgecolors="white",
                lw=size / 90,
            )
            for k in range(len(labels))
        ]
        axes.legend(
            handles,
            labels,
            title="True class",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            markerscale=(50 / size) ** 0.5,
        )
        return
    axes.scatter(points[:, 0], points[:, 1], s=size, c=np.take(COLOURS, classes, mode="wrap"), lw=0)
    named: list[np.ndarray] = []
    shares = [0.02 + 0.01 * max(map(len, labels)), 0.03]
    room = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1) * shares
    for k in np.argsort(-np.bincount(classes))[: min(100, len(np.unique(classes)))].tolist():
        centre = np.median(points[classes == k], axis=0)
        if all((np.abs(centre - other) > room).any() for other in named):  # no name on another
            named.append(centre)
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour(k), "alpha": 0.85}
            axes.text(
                centre[0],
                centre[1],
                labels[k],
                size=8,
                ha="center",
                va="center",
                bbox=box,
                clip_on=True,
                in_layout=False,
            )

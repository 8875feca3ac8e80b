"""A run's pictures, and the page that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..analysis.results import Results
from . import drivers, figures, style
from .page import render_page
from .style import Plot
from .view import View


@dataclass(frozen=True)
class Document:
    page: str
    pictures: dict[str, bytes]
    failures: list[str]  # a plot that fails costs nothing else
    has_key: bool  # some names could not be drawn, and are numbered


def document(results: Results, plots: Sequence[Plot] = ()) -> Document:
    view, pictures, failures = View(results), {}, []
    for plot in (
        [*plots, *drivers.for_run(view), *figures.for_run(view)] if results.settings.plots else []
    ):
        try:
            pictures[plot.__name__] = style.draw(plot, view)
        except Exception as error:
            failures.append(f"Could not draw {plot.__name__}.png: {error!r}")
    return Document(render_page(view, pictures), pictures, failures, bool(view.lettering.key))

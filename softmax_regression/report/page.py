"""report.html: one page in the order of a reader's questions. It runs and fetches nothing."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..analysis.results import Results
from .odds import odds_table
from .summary import data_lines, fit_lines, solver_line
from .view import View

MOST_TERMS, MOST_FEATURES, MOST_CLASSES_ACROSS, MOST_CLASSES_DOWN, MOST_MISTAKES = 20, 40, 6, 20, 5
FULL_WIDTH = 1040  # pixels
PLACED = ("coefficients", "effects", "pairs", "confusion", "calibration", "loss", "path")


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def _p_value(value: float | None) -> str:
    return "–" if value is None else "<\N{NO-BREAK SPACE}0.001" if value < 0.001 else f"{value:.3f}"


def _classes(results: Results, scores: dict[str, Any]) -> list[dict[str, Any]]:
    """Of many classes, those that are missed most often."""
    total = results.shown.tally.total
    rows = [
        own | {"name": name, "claimed": claimed, "share": own["support"] / total}
        for (name, own), claimed in zip(
            scores["per_class"].items(), results.ranking.mean_probability, strict=True
        )
    ]
    if len(rows) > MOST_CLASSES_DOWN:
        rows.sort(key=lambda own: (own["recall"] is None, own["recall"], -own["support"]))
    return rows[:MOST_CLASSES_DOWN]


def _mistakes(results: Results) -> list[tuple[str, str, float]]:
    """The commonest: true class, predicted class, and share of the true class's rows."""
    scores, classes = results.shown, results.data.classes
    wrong = scores.true != scores.predicted
    cells, which = np.unique(
        (scores.true * len(classes) + scores.predicted)[wrong], return_inverse=True
    )
    sizes = np.bincount(which, scores.sample.each[wrong])
    true, predicted = np.divmod(cells, len(classes))
    return [
        (classes[true[at]], classes[predicted[at]], sizes[at] / scores.tally.support[true[at]])
        for at in np.argsort(-sizes, kind="stable")[:MOST_MISTAKES]
    ]


def render_page(view: View, pictures: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(number=_number, share=_share, p_value=_p_value)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    results, settings = view.results, view.results.settings
    scores = results.metrics["test" if results.test else "train"]
    files = {name: value.name for name, value in vars(settings).items() if isinstance(value, Path)}
    return template.render(
        name=settings.name,
        results=results,
        metrics=results.metrics,
        scores=scores,
        terms=results.terms.head(MOST_TERMS).to_dicts() if results.model else None,
        odds=odds_table(results, MOST_FEATURES, MOST_CLASSES_ACROSS) if results.model else None,
        classes=_classes(results, scores),
        mistakes=_mistakes(results),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        # In proportion to their pixels, which a PNG states there, so that all text has one size.
        widths={
            name: 100 * int.from_bytes(png[16:20]) // FULL_WIDTH for name, png in pictures.items()
        },
        further=[name for name in pictures if name not in PLACED],
        key=view.lettering.key,
        fit=[solver_line(settings), *fit_lines(results, 200)],
        data=data_lines(results.data, settings, 40),
        settings={name: files.get(name, value) for name, value in settings.to_dict().items()},
    )

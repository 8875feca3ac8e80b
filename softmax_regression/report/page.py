"""report.html: one page, with no script and nothing to fetch."""

import base64
from pathlib import Path

import jinja2
import numpy as np

from ..analysis.results import Results
from .summary import data_lines, fit_lines, solver_line
from .view import View

MOST_ROWS = 300


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def _strongest(results: Results) -> np.ndarray:
    """The rows of the coefficient table that the page shows, the reference class's last."""
    reference = results.data.reference
    effects = results.strengths - results.strengths[reference]
    per_class = results.coefficients.height // len(effects)
    sizes = np.pad(np.abs(effects), [(0, 0), (0, per_class - effects.shape[1])]).ravel()
    rows = np.sort(np.argpartition(-sizes, min(MOST_ROWS, len(sizes) - 1))[:MOST_ROWS])
    return rows[np.argsort(rows // per_class == reference, kind="stable")]


def render_page(view: View, pictures: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(number=_number, share=_share)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    results, settings = view.results, view.results.settings
    return template.render(
        name=settings.name,
        part=results.shown.name,
        sentence=results.shown.tally.sentence(),
        scores=results.metrics["test" if results.test else "train"],
        metrics=results.metrics,
        fit=[solver_line(settings), *fit_lines(results, 200)],
        diagnoses=results.diagnoses,
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        key=view.lettering.key,
        reference=results.data.classes[results.data.reference],
        coefficients=results.coefficients[_strongest(results)] if results.model else None,
        all_coefficients=results.model and results.coefficients.height,
        asked_for_inference=settings.inference,
        data=data_lines(results.data, settings, 500),
        settings=settings.to_dict(),
    )

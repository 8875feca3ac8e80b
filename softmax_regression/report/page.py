"""report.html: one page, with no script and nothing to fetch."""

import base64
from pathlib import Path

import jinja2
import numpy as np

from ..features import Category
from ..results import Results
from ..summary import data_lines, fit_lines, solver_line

MOST_ROWS = 300


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def _strongest(results: Results) -> np.ndarray:
    """The rows of the coefficient table that the page shows, the reference class's last."""
    reference = results.data.reference(results.settings)
    effects = results.effects - results.effects[reference]
    per_class = results.coefficients.height // len(effects)
    sizes = np.pad(np.abs(effects), [(0, 0), (0, per_class - effects.shape[1])]).ravel()
    rows = np.sort(np.argpartition(-sizes, min(MOST_ROWS, len(sizes) - 1))[:MOST_ROWS])
    return rows[np.argsort(rows // per_class == reference, kind="stable")]


def render_page(results: Results, diagnoses: list[str], pictures: list[Path]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(number=_number, share=_share)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    settings, rows = results.settings, _strongest(results)
    return template.render(
        name=settings.name,
        part=results.shown.name,
        sentence=results.shown.tally.sentence(),
        scores=results.metrics["test" if results.test else "train"],
        metrics=results.metrics,
        fit=[*solver_line(settings).splitlines(), *fit_lines(results, 200)],
        diagnoses=diagnoses,
        pictures={path.stem: base64.b64encode(path.read_bytes()).decode() for path in pictures},
        key=results.lettering.key,
        reference=results.data.classes[results.data.reference(settings)],
        coefficients=results.coefficients[rows],
        all_coefficients=results.coefficients.height,
        asked_for_inference=settings.inference,
        baselines=[
            f"{column.name}={column.baseline[0]}"
            for column in results.model.features.columns
            if isinstance(column, Category) and column.baseline
        ],
        data=data_lines(results.data, settings, 500),
        settings=settings.to_dict(),
    )

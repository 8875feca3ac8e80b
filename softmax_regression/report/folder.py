"""The one place that writes a run's folder."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from ..analysis.results import Results
from ..analysis.scores import Scores, log_probabilities
from ..base.files import write_file
from ..saved.file import STATE_FILE_NAME, save_model
from ..tables.write import probability_columns, write_table
from ..training.network import Network
lazy from .document import Document


def write_results(results: Results, folder: Path) -> None:
    """The model first, so that nothing after it can cost it."""
    if isinstance(trained := results.training.model, Network):
        trained.save(folder / STATE_FILE_NAME)
    else:
        save_model(results.linear, folder)
    config = yaml.safe_dump(results.settings.to_dict(), sort_keys=False, allow_unicode=True)
    write_file(folder / "config.yaml", config)
    write_table([pl.DataFrame(results.training.history)], folder / "history.csv")
    write_file(
        folder / "metrics.json", json.dumps(results.metrics, indent=2, ensure_ascii=False) + "\n"
    )
    if results.model:
        for name in ("coefficients", "terms", "effects"):
            write_table([getattr(results, name)], folder / f"{name}.csv")
    if results.test:
        write_table(_predictions(results.test), folder / "predictions.csv")


def write_document(document: Document, folder: Path) -> None:
    for name, png in document.pictures.items():
        write_file(folder / f"{name}.png", png)
    write_file(folder / "report.html", document.page)


def _predictions(scores: Scores) -> Iterator[pl.DataFrame]:
    classes = scores.tally.classes
    names, rows = pl.Series(classes), scores.sample.rows
    for span, log_p in log_probabilities(scores.logits, scores.blocks):
        known = {
            "row": rows[span],
            "true": names.gather(scores.true[span]),
            "predicted": names.gather(scores.predicted[span]),
        }
        columns = probability_columns(np.exp(log_p), classes)
        if scores.sample.weights is not None:
            columns.append(pl.Series("weight", scores.sample.weights[span]))
        yield pl.DataFrame(known).hstack(columns)

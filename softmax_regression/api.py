"""Training from Python: fit(), and the Run that it returns."""

import html
import warnings
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .analysis.results import Results, analyse
from .base.errors import UserError, naming_keywords
from .base.files import run_folder
from .base.wording import nearest
from .datasets.read import read_source
from .report.folder import write_document, write_results
from .report.odds import odds_table
from .report.summary import data_lines, result_lines, solver_line
from .saved.model import SavedModel
from .settings import IN_MEMORY, Settings
from .solver import usable_device
from .tables.frames import as_pandas, is_frame
from .training.dataset import encode_split
from .training.exact import fit_exactly
from .training.split import split_rows
from .training.terms import fit_features
lazy from .report.document import Document, document

SCRIPT_ONLY = ("epochs", "lr", "batch_size", "log_every")


@dataclass(frozen=True, repr=False)
class Run:
    """A trained model, with its scores and explanations."""

    _results: Results
    _gives_pandas: bool

    @property
    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds."""
        return self._results.metrics

    @property
    def coefficients(self) -> Any:
        """coefficients.csv, as a frame of the kind that `fit` was given."""
        return self._frame(self._results.coefficients)

    @property
    def terms(self) -> Any:
        """terms.csv: each term's importance and, with inference, its test."""
        return self._frame(self._results.terms)

    @property
    def effects(self) -> Any:
        """effects.csv: the average change in each class's probability."""
        return self._frame(self._results.effects)

    def to_markdown(self) -> str:
        """The odds ratios as a table to paste: features down, classes across."""
        return odds_table(self._results).to_markdown()

    def to_latex(self) -> str:
        """The same table, for LaTeX with booktabs."""
        return odds_table(self._results).to_latex()

    @property
    def model(self) -> SavedModel:
        """What `load` gives for the saved run."""
        return self._results.linear

    @property
    def classes(self) -> list[Any]:
        """In the order of `predict_proba`'s columns."""
        return self.model.classes

    def predict(self, data: Any, **decision: Any) -> np.ndarray:
        return self.model.predict(data, **decision)

    def predict_proba(self, data: Any, **decision: Any) -> np.ndarray:
        return self.model.predict_proba(data, **decision)

    def summary(self) -> str:
        """What train.py prints."""
        results, settings = self._results, self._results.settings
        return "\n".join(
            [solver_line(settings), *data_lines(results.data, settings), *result_lines(results)]
        )

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the run into a new or empty folder."""
        with (
            naming_keywords(),
            run_folder(Path(folder).expanduser(), self._results.settings.name) as claimed,
        ):
            write_results(self._results, claimed)
            write_document(self._document, claimed)
        return claimed

    def _frame(self, table: pl.DataFrame) -> Any:
        return as_pandas(table) if self._gives_pandas else table.clone()

    @cached_property
    def _document(self) -> Document:
        made = document(self._results)
        for failure in made.failures:
            warnings.warn(failure, stacklevel=4)
        return made

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        # In a frame of its own, the report's styles leave the notebook alone.
        page = html.escape(self._document.page)
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'


@naming_keywords()
def fit(data: Any, target: str | int | None = None, **settings: Any) -> Run:
    """Train on a pandas or polars frame or a path, or on a matrix with `labels`.

    The keywords are train.py's settings; `test` may be a frame too. The solver is the exact one,
    and nothing is printed or written.
    """
    given = {"data": data, "labels": settings.get("labels"), "test": settings.get("test")}
    in_memory = {
        name: value
        for name, value in given.items()
        if not (value is None or isinstance(value, str | PathLike))
    }
    if "data" not in in_memory:
        data = Path(data or "").expanduser().resolve()  # so that "wine" is a file's name here
    elif is_frame(data) == ("labels" in in_memory or given["labels"] is not None):
        raise UserError("give a frame or a path with --target, or a matrix with --labels.")
    checked = _checked(
        settings | {"data": data, "target": target} | dict.fromkeys(in_memory, IN_MEMORY)
    )
    source = read_source(checked, in_memory.get("data"), in_memory.get("labels"))
    split = split_rows(source, checked)
    dataset = encode_split(
        split, fit_features(split.train, checked), checked, in_memory.get("test")
    )
    results = analyse(dataset, fit_exactly(dataset, checked), checked)
    return Run(results, is_frame(data) and not isinstance(data, pl.DataFrame))


def _checked(keywords: dict[str, Any]) -> Settings:
    known = [spec.name for spec in fields(Settings)]
    for name, value in keywords.items():
        if name not in known:
            raise UserError(f"fit has no setting '{name}'.{nearest(name, known)}")
        if name in SCRIPT_ONLY or (name == "solver" and value not in ("auto", "newton")):
            raise UserError(
                f"fit always uses the exact solver, so {name}={value!r} is for train.py."
            )
        if name == "out":
            raise UserError("fit writes nothing, so it takes no out. Call save on its result.")
    settings = Settings(**keywords)
    usable_device(settings.device)
    return settings

"""predict.py's work: a file's rows in, the same rows with predictions out."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..base.arrays import log_softmax
from ..base.errors import UserError
from ..base.npy import open_matrix
from ..base.tally import Tally
from ..base.wording import counted, quoted
from ..features.cautions import Doubt, cautions, matrix_cautions
from ..saved.conformal import prediction_sets, thresholds
from ..saved.model import SavedModel
from ..saved.reasons import reasons
from ..tables.cells import GAPS, as_categories, parse_numbers
from ..tables.columns import Positions
from ..tables.options import Reading
from ..tables.read import PARQUET
from ..tables.typed import TypedTable
from ..tables.write import probability_columns
from .request import Request


class Scorer:
    def __init__(self, model: SavedModel, request: Request) -> None:
        self.model, self.request = model, request
        self.exact = bool(request.out) and Path(request.out or "").suffix.lower() in PARQUET
        self.tally = Tally(model.class_names)
        self.known = Positions(model.class_names)
        self.counts = Counter[str]()
        self.reasons = Counter[str]()
        self.least = None
        if request.coverage:
            uncalibrated: list[dict[str, Any]] = [{"probabilities": []}] * len(model.class_names)
            self.least = thresholds(model.extras.get("calibration", uncalibrated), request.coverage)

    def chunks(self) -> Iterator[pl.DataFrame]:
        if self.request.file.suffix.lower() == ".npy":
            return self._matrix_chunks()
        return self._table_chunks()

    def _matrix_chunks(self) -> Iterator[pl.DataFrame]:
        model, matrix = self.model, open_matrix(self.request.file)
        model.check_matrix(matrix)
        for span in model.spans(len(matrix)):
            X = model.encode_matrix(matrix[span], span.start + 1)
            own = pl.DataFrame({"row": np.arange(span.start, span.stop) + 1})
            doubts = matrix_cautions(model.features, matrix[span])
            yield self._beside(own, X, log_softmax(model.logits(X)), doubts)

    def _table_chunks(self) -> Iterator[pl.DataFrame]:
        model = self.model
        table = TypedTable.open(
            self.request.file, model.features.inputs, model.origin, Reading.taken_from(self.request)
        )
        for chunk in table.table.chunks:
            for span in model.spans(chunk.height):
                own = chunk[span]
                columns = table.columns(own, first_row=self.counts["rows"] + 1)
                X = model.features.encode(columns)
                log_p = log_softmax(model.logits(X))
                if table.target:
                    self._compare(table, own, log_p)
                yield self._beside(own, X, log_p, cautions(model.features, columns))
        if not self.counts["rows"]:
            raise UserError("the file has a header, but no rows.")

    def _beside(
        self, own: pl.DataFrame, X: Any, log_p: np.ndarray, doubts: list[Doubt]
    ) -> pl.DataFrame:
        """The file's own columns, then ours."""
        classes, p = self.model.class_names, np.exp(log_p)
        ours = [pl.Series("predicted", classes).gather(log_p.argmax(1))]
        ours += probability_columns(p, classes, self.exact)
        if self.least is not None:
            rows, members = np.nonzero(prediction_sets(p, self.least))
            texts = pl.Series([json.dumps(name, ensure_ascii=False) for name in classes])
            ours.append(
                ("[" + _joined(rows, texts.gather(members), ", ", len(p)) + "]").alias("set")
            )
        if self.request.explain:
            ours.append(reasons(self.model, X, log_p).alias("why"))
        ours.append(self._warnings(doubts, len(p)).alias("warning"))
        self.counts["rows"] += len(p)
        taken = set(own.columns)
        for at, column in enumerate(ours):
            name = column.name
            while name in taken:
                name += "_model"
            taken.add(name)
            ours[at] = column.alias(name)
        return own.hstack(ours)

    def _warnings(self, doubts: list[Doubt], count: int) -> pl.Series:
        rows = np.concatenate([np.empty(0, int), *(rows for rows, _ in doubts)])
        which = np.repeat(np.arange(len(doubts)), [len(rows) for rows, _ in doubts])
        self.counts["warned"] += len(np.unique(rows))
        self.reasons.update({why: len(rows) for rows, why in doubts})
        texts = pl.Series([why for _, why in doubts], dtype=pl.String)
        return _joined(rows, texts.gather(which), "; ", count)

    def _compare(self, table: TypedTable, own: pl.DataFrame, log_p: np.ndarray) -> None:
        labels = as_categories(own.get_column(str(table.target)), merge_gaps=False)
        true = labels.positions_in(self.known)
        if self.request.na_labels == "drop":
            true[labels.where(lambda level: level.lower() in GAPS)] = -1
        weights = np.ones(len(true))
        if table.weights:
            weights = parse_numbers(own.get_column(table.weights), table.decimal or ".")[0]
        rows = np.flatnonzero((true >= 0) & (weights > 0) & np.isfinite(weights))
        self.counts["unscored"] += len(true) - len(rows)
        self.tally.add(true[rows], log_p.argmax(1)[rows], -log_p[rows, true[rows]], weights[rows])

    def summary(self) -> str:
        out = self.request.out
        lines = [
            f"Predicted {counted(self.counts['rows'], 'row')}" + (f" into {out}." if out else ".")
        ]
        if self.counts["warned"]:
            lines.append(f"{counted(self.counts['warned'], 'row')} with a warning:")
            lines += [f"  {count:,}: {why}" for why, count in self.reasons.most_common(5)]
        if self.least is not None and not self.least.all():
            always = quoted(np.array(self.model.class_names)[self.least == 0])
            lines.append(f"In every set, for want of held-out rows that rule them out: {always}.")
        if self.tally.rows:
            scores = self.tally.to_json()
            lines.append(f"Accuracy: {self.tally.sentence()}")
            lines.append(
                f"Balanced accuracy: {scores['balanced_accuracy']:.2%}; log loss: "
                f"{scores['log_loss']:.4f}"
            )
            if self.counts["unscored"]:
                lines.append(
                    f"These leave out {counted(self.counts['unscored'], 'row')} with no weight, or "
                    "with a label that is missing or new to the model."
                )
        return "\n".join(lines)


def _joined(rows: np.ndarray, texts: pl.Series, separator: str, count: int) -> pl.Series:
    """For each of `count` rows, its texts in one cell; null where it has none."""
    cells = pl.repeat(None, count, dtype=pl.String, eager=True)
    if not len(rows):
        return cells
    grouped = (
        pl.DataFrame({"row": rows, "text": texts})
        .group_by("row")
        .agg(pl.col("text").str.join(separator))
        .sort("row")
    )
    return cells.scatter(grouped["row"], grouped["text"])

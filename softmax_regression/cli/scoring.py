"""predict.py's work: a file's rows in, the same rows with predictions out."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..base.arrays import log_softmax, softmax
from ..base.errors import UserError
from ..base.npy import is_matrix_file
from ..base.tally import Tally
from ..base.wording import counted, listed, quoted
from ..datasets.sparse import open_for_model
from ..features.cautions import Doubt, cautions, matrix_cautions
from ..saved.conformal import prediction_sets, thresholds
from ..saved.costs import read_costs
from ..saved.model import SavedModel
from ..saved.priors import ShareEstimate, given_shares, is_estimate, log_ratios, usable_weights
from ..saved.reasons import reasons
from ..tables.cells import GAPS, as_categories, parse_numbers
from ..tables.columns import Positions
from ..tables.labels import unmatched
from ..tables.options import Reading
from ..tables.read import PARQUET
from ..tables.typed import TypedTable
from ..tables.write import probability_columns
from .deciding import Ledger
from .request import Request

MOST_NEW_LABELS = 1_000  # to remember for the summary


class Block(NamedTuple):
    own: pl.DataFrame  # the file's columns
    X: Any
    doubts: list[Doubt]
    true: np.ndarray | None = None  # positions among the classes; -1 for none
    weights: np.ndarray | None = None


class Scorer:
    def __init__(self, model: SavedModel, request: Request) -> None:
        self.model, self.request = model, request
        self.exact = bool(request.out) and Path(request.out or "").suffix.lower() in PARQUET
        self.tally = Tally(model.class_names, model.origin.get("weights_are") == "sampling")
        self.new_labels: set[str] = set()
        self.left_out: list[str] = []  # notes on rows that are no data
        self.known = Positions(model.class_names)
        self.counts = Counter[str]()
        self.reasons = Counter[str]()
        self.least = None
        if request.coverage:
            uncalibrated: list[dict[str, Any]] = [{"probabilities": []}] * len(model.class_names)
            self.least = thresholds(model.extras.get("calibration", uncalibrated), request.coverage)
        self.ledger = (
            Ledger(read_costs(request.costs, model.class_names)) if request.costs else None
        )
        self.notes: list[str] = []
        self.offsets = log_ratios(self._shares(), model.trained_shares) if request.priors else None

    def _shares(self) -> np.ndarray:
        names, trained = self.model.class_names, self.model.trained_shares
        if is_estimate(self.request.priors):  # a pass of its own: every row's result depends on it
            estimate = ShareEstimate(trained)
            for block in self._blocks():
                estimate.add(softmax(self.model.logits(block.X).T).T, block.weights)
            shares, heading = estimate.shares(), "Estimated class shares"
            self.notes += filter(None, [estimate.caution])
        else:
            shares, heading = given_shares(self.request.priors, names, trained), "Class shares"
        for title, own in (("The model's own shares", trained), (heading, shares)):
            each = (f"{name} {share:.2%}" for name, share in zip(names, own, strict=True))
            self.notes.insert(0, f"{title}: {listed(each, 30)}")
        return shares

    def chunks(self) -> Iterator[pl.DataFrame]:
        return map(self._scored, self._blocks())

    def _blocks(self) -> Iterator[Block]:
        if is_matrix_file(self.request.file):
            return self._matrix_blocks()
        return self._table_blocks()

    def _matrix_blocks(self) -> Iterator[Block]:
        model = self.model
        matrix, labels = open_for_model(self.request.file, model.origin)
        model.check_matrix(matrix)
        for span, X in model.matrix_blocks(matrix):
            own = pl.DataFrame({"row": np.arange(span.start, span.stop) + 1})
            true = None if labels is None else self._true(pl.Series(labels[span]))
            yield Block(own, X, matrix_cautions(model.features, matrix[span]), true)

    def _table_blocks(self) -> Iterator[Block]:
        model, reading, is_empty = self.model, Reading.taken_from(self.request), True
        table = TypedTable.open(self.request.file, model.features.inputs, model.origin, reading)
        self.left_out = table.notes
        for chunk, rows in table.data_chunks(reading):
            for span in model.spans(chunk.height):
                own, is_empty = chunk[span], False
                columns = table.columns(own, rows[span])
                X, doubts = model.features.encode(columns), cautions(model.features, columns)
                true = self._true(own.get_column(table.target)) if table.target else None
                yield Block(own, X, doubts, true, _weights(table, own))
        if is_empty:
            raise UserError(" ".join(["the file has a header, but no rows.", *table.notes]))

    def _true(self, column: pl.Series) -> np.ndarray:
        labels = as_categories(column, merge_gaps=False)
        true = labels.positions_in(self.known)
        if len(self.new_labels) < MOST_NEW_LABELS:
            unknown = (labels.levels[code] for code in np.unique(labels.codes[true < 0]))
            self.new_labels.update(label for label in unknown if label.lower() not in GAPS)
        if self.request.na_labels == "drop":
            true[labels.where(lambda level: level.lower() in GAPS)] = -1
        return true

    def _scored(self, block: Block) -> pl.DataFrame:
        """The file's own columns, then ours."""
        classes, ledger = self.model.class_names, self.ledger
        as_trained = log_softmax(self.model.logits(block.X))
        log_p = as_trained if self.offsets is None else log_softmax(as_trained + self.offsets)
        p, weights = np.exp(log_p), np.ones(len(log_p)) if block.weights is None else block.weights
        merits = log_p  # rows x classes: the largest wins, and the next is the runner-up
        if ledger:
            expected = ledger.costs.expected(p)
            ledger.add(expected, block.true, weights)
            predicted = pl.Series(ledger.costs.decisions).gather(expected.argmin(1))
            if ledger.only_classes:
                merits = np.full_like(p, -np.inf)
                merits[:, ledger.costs.classes] = -expected
        best = merits.argmax(1)
        if not ledger or ledger.only_classes:
            predicted = pl.Series(classes).gather(best)
        if block.true is not None:
            rows = np.flatnonzero((block.true >= 0) & (weights > 0))
            self.counts["unscored"] += len(p) - len(rows)
            true = block.true[rows]
            self.tally.add(true, best[rows], -log_p[rows, true], weights[rows])

        ours = [predicted.alias("predicted"), *probability_columns(p, classes, self.exact)]
        if self.least is not None:
            # Calibrated class by class, the sets hold for any shares, but only on these values.
            ours.append(_sets(np.exp(as_trained), self.least, classes).alias("set"))
        if self.request.explain:
            why = reasons(self.model, block.X, merits)
            if ledger and not ledger.only_classes:
                why = "likeliest is " + pl.Series(classes).gather(best) + ": " + why
            ours.append(why.alias("why"))
        ours.append(self._warnings(block.doubts, len(p)).alias("warning"))
        self.counts["rows"] += len(p)
        return _beside(block.own, ours)

    def _warnings(self, doubts: list[Doubt], count: int) -> pl.Series:
        rows = np.concatenate([np.empty(0, int), *(rows for rows, _ in doubts)])
        which = np.repeat(np.arange(len(doubts)), [len(rows) for rows, _ in doubts])
        self.counts["warned"] += len(np.unique(rows))
        self.reasons.update({why: len(rows) for rows, why in doubts})
        texts = pl.Series([why for _, why in doubts], dtype=pl.String)
        return _joined(rows, texts.gather(which), "; ", count)

    def summary(self) -> str:
        out = self.request.out
        lines = [
            f"Predicted {counted(self.counts['rows'], 'row')}" + (f" into {out}." if out else ".")
        ]
        lines += self.left_out
        if self.counts["warned"]:
            lines.append(f"{counted(self.counts['warned'], 'row')} with a warning:")
            lines += [f"  {count:,}: {why}" for why, count in self.reasons.most_common(5)]
        if self.least is not None and not self.least.all():
            always = quoted(np.array(self.model.class_names)[self.least == 0])
            lines.append(f"In every set, for want of held-out rows that rule them out: {always}.")
        lines += self.notes + (self.ledger.lines() if self.ledger else [])
        if self.tally.rows:
            scores = self.tally.to_json()
            of = " of the likeliest class" if self.ledger and not self.ledger.only_classes else ""
            lines.append(f"Accuracy{of}: {self.tally.sentence()}")
            lines.append(
                f"Balanced accuracy: {scores['balanced_accuracy']:.2%}; log loss: "
                f"{scores['log_loss']:.4f}"
            )
            if self.counts["unscored"]:
                lines.append(
                    f"These leave out {counted(self.counts['unscored'], 'row')} with no weight, or "
                    "with a label that is missing or new to the model."
                )
        if self.new_labels:
            which = unmatched(sorted(self.new_labels), self.model.class_names)
            lines.append(f"Labels that match no class: {which}.")
        return "\n".join(lines)


def _weights(table: TypedTable, own: pl.DataFrame) -> np.ndarray | None:
    if not table.weights:
        return None
    return usable_weights(parse_numbers(own.get_column(table.weights), table.decimal or ".")[0])


def _sets(p: np.ndarray, least: np.ndarray, classes: list[str]) -> pl.Series:
    rows, members = np.nonzero(prediction_sets(p, least))
    texts = pl.Series([json.dumps(name, ensure_ascii=False) for name in classes])
    return "[" + _joined(rows, texts.gather(members), ", ", len(p)) + "]"


def _beside(own: pl.DataFrame, ours: list[pl.Series]) -> pl.DataFrame:
    taken, renamed = set(own.columns), []
    for column in ours:
        name = column.name
        while name in taken:
            name += "_model"
        taken.add(name)
        renamed.append(column.alias(name))
    return own.hstack(renamed)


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

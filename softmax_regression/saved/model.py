"""A linear model with its preprocessing: all that predicting needs."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..base.arrays import softmax, spans
from ..base.errors import UserError, naming_keywords
from ..base.npy import as_csr, is_sparse, refuse_non_finite
from ..features.cautions import cautions
from ..features.layout import Features
from ..features.one_row import RowEncoder
from ..tables.cells import parse_numbers
from ..tables.frames import as_series, is_frame
from ..tables.names import Names
from ..tables.typed import from_frame, names_by_position
from .costs import read_costs
from .labels import Label, typed_labels
from .priors import ShareEstimate, given_shares, is_estimate, log_ratios, usable_weights
from .records import Records, are_records, as_frame, as_rows
lazy from .export.torch_module import RawSoftmaxRegression
lazy from .export.write import export_model

FEW_RECORDS = 200  # so many dicts are quicker one at a time than as a frame
# A warning names the caller's line, past this package and the wrappers of its methods.
_OWN_FRAMES = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__.removesuffix(".py"))


@dataclass(frozen=True)
class SavedModel:
    weight: np.ndarray  # classes x features, for the encoded features
    bias: np.ndarray | None
    class_names: list[str]  # as files and reports write them
    features: Features
    origin: dict[str, Any]  # the training file's columns, label and decimal mark
    extras: dict[str, Any] = field(default_factory=dict)  # the optional keys

    @property
    def classes(self) -> list[Label]:
        """The labels as `predict` gives them, in the order of `predict_proba`'s columns."""
        return list(self.classes_.tolist())

    @cached_property
    def classes_(self) -> np.ndarray:
        return typed_labels(self.class_names, self.origin.get("label_type"))

    @property
    def trained_shares(self) -> np.ndarray:
        """The class shares that the probabilities are for."""
        if "priors" not in self.extras:
            # The held-out rows' shares would do only if no class weights or test file were used,
            # and such a model does not say.
            raise UserError(
                "--priors needs the class shares of training, which a model of an earlier release "
                "does not hold. Train it again; its config.yaml has the settings."
            )
        return np.array(self.extras["priors"], float)

    def logits(self, X: Any) -> np.ndarray:
        """Rows x classes, from encoded rows, in float64."""
        logits = np.asarray(self.weight.astype(float, copy=False) @ X.T)
        return (logits if self.bias is None else logits + self.bias[:, None]).T

    def spans(self, count: int) -> list[slice]:
        """Blocks of rows. Wide ones are larger, since every column costs a few calls."""
        width = self.features.row_entries + len(self.class_names)
        return spans(count, width, min(max(2**21, 2048 * len(self.origin["names"])), 2**24))

    @naming_keywords()
    def predict_proba(self, data: Any, *, priors: Any = None, costs: Any = None) -> np.ndarray:
        """Rows x classes, in the order of `classes`. Costs change no probability.

        `data` is a pandas or polars frame, a dict, a list of dicts, a Series or a matrix.
        `priors` is "balanced", "estimate" or {class: share}.
        """
        if costs is not None:
            read_costs(costs, self.class_names)
        return self._shifted(data, priors)

    @naming_keywords()
    def predict(self, data: Any, *, priors: Any = None, costs: Any = None) -> np.ndarray:
        """The likeliest class of each row, or with `costs` the cheapest decision."""
        if costs is None:
            return self.classes_[self._shifted(data, priors).argmax(1)]
        table = read_costs(costs, self.class_names)
        return table.labels(self.classes_)[table.expected(self._shifted(data, priors)).argmin(1)]

    @naming_keywords()
    def estimate_priors(self, data: Any) -> dict[Label, float]:
        """The class shares among these rows, which need no labels."""
        data = as_rows(data, self.features.inputs, self.origin)
        shares = self._estimated(data, self._probabilities(data))
        return dict(zip(self.classes, shares.tolist(), strict=True))

    @naming_keywords()
    def export(
        self,
        path: str | os.PathLike[str],
        *,
        priors: Any = None,
        costs: Any = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the model, with its preprocessing, as a .sql or an .onnx file."""
        path = Path(path).expanduser()
        export_model(self, path, priors, costs, overwrite)
        return path

    def to_torch(self) -> RawSoftmaxRegression:
        """A module from raw numbers to logits, for a model without categories, text or dates."""
        return RawSoftmaxRegression(self.features, self.origin, self.weight, self.bias)

    def _shifted(self, data: Any, priors: Any) -> np.ndarray:
        data = as_rows(data, self.features.inputs, self.origin)
        p = self._probabilities(data)
        if priors is not None:
            if is_estimate(priors):
                shares = self._estimated(data, p)
            else:
                shares = given_shares(priors, self.class_names, self.trained_shares)
            p *= np.exp(log_ratios(shares, self.trained_shares))
            p /= p.sum(1, keepdims=True)
        return p

    def _estimated(self, data: Any, p: np.ndarray) -> np.ndarray:
        estimate, weights = ShareEstimate(self.trained_shares), None
        data = as_frame(data, self.origin) if are_records(data) and data else data
        if is_frame(data) and self.origin.get("weights"):
            own = {str(name): name for name in data.columns}
            if name := Names(own).get(self.origin["weights"]):
                weights = usable_weights(parse_numbers(as_series(name, data[own[name]]), ".")[0])
        for span in self.spans(len(p)):
            estimate.add(p[span], None if weights is None else weights[span])
        shares = estimate.shares()
        if estimate.caution:
            warnings.warn(estimate.caution, skip_file_prefixes=_OWN_FRAMES)
        return shares

    def _probabilities(self, data: Any) -> np.ndarray:
        if are_records(data):
            if (quick := self._of_ordinary(data)) is not None:
                return quick
            data = as_frame(data, self.origin)
        if is_frame(data):
            columns = from_frame(data, self.features.inputs, self.origin)
            if doubts := cautions(self.features, columns):
                count = len(np.unique(np.concatenate([rows for rows, _ in doubts])))
                message = (
                    f"{count:,} of the rows may be predicted badly, such as for: {doubts[0][1]}"
                )
                warnings.warn(message, skip_file_prefixes=_OWN_FRAMES)
            blocks = (
                self.features.encode({name: values[span] for name, values in columns.items()})
                for span in self.spans(len(data))
            )
        else:
            data = as_csr(data, "the matrix") if is_sparse(data) else np.asarray(data)
            self.check_matrix(data)
            blocks = (X for _, X in self.matrix_blocks(data))
        probabilities, done = np.empty((data.shape[0], len(self.class_names))), 0
        for X in blocks:
            probabilities[done : (done := done + X.shape[0])] = softmax(self.logits(X).T).T
        return probabilities

    def _of_ordinary(self, records: Records) -> np.ndarray | None:
        """The probabilities of a few dicts. None if any needs the reader of tables."""
        if len(records) > FEW_RECORDS:
            return None
        logits = np.empty((len(records), len(self.class_names)))
        for at, record in enumerate(records):
            if (row := self._row_encoder.encode(record)) is None:
                return None
            values = np.fromiter(row.values(), float)
            logits[at] = self.weight.take(np.fromiter(row, int), 1) @ values
        if self.bias is not None:
            logits += self.bias
        return softmax(logits.T).T

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.features, self.origin)

    def check_matrix(self, matrix: Any) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise UserError(
                "give a data frame, a dict, a list of dicts, or a matrix of numbers with a row for "
                "each case."
            )
        if self.features.names != self.origin["names"]:
            raise UserError("this model was trained on a table, and needs its named columns.")
        names_by_position(matrix.shape[1], self.origin)

    def matrix_blocks(self, matrix: Any) -> Iterator[tuple[slice, Any]]:
        """Spans of a dense or CSR matrix, each with its encoded rows."""
        count = matrix.shape[0]
        if is_sparse(matrix) and not self.features.units.shift.any():
            blocks = spans(count, matrix.nnz // count + len(self.class_names))
        else:
            blocks = self.spans(count)
        for span in blocks:
            refuse_non_finite(block := matrix[span], np.arange(span.start, span.stop) + 1)
            yield span, self.features.encode_matrix(block)

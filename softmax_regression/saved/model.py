"""A linear model with its preprocessing: all that predicting needs."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import softmax, spans
from ..base.errors import UserError, naming_keywords
from ..base.npy import refuse_non_finite
from ..features.cautions import cautions
from ..features.layout import Features
from ..tables.frames import is_frame
from ..tables.typed import from_frame, names_by_position
from .labels import Label, typed_labels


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

    def logits(self, X: Any) -> np.ndarray:
        """Rows x classes, from encoded rows, in float64."""
        logits = np.asarray(self.weight.astype(float, copy=False) @ X.T)
        return (logits if self.bias is None else logits + self.bias[:, None]).T

    def spans(self, count: int) -> list[slice]:
        """Blocks of rows. Wide ones are larger, since every column costs a few calls."""
        width = self.features.row_entries + len(self.class_names)
        return spans(count, width, min(max(2**21, 2048 * len(self.origin["names"])), 2**24))

    @naming_keywords()
    def predict_proba(self, data: Any) -> np.ndarray:
        """Rows x classes, in the order of `classes`, for a pandas or polars frame or an array."""
        if is_frame(data):
            columns = from_frame(data, self.features.inputs, self.origin)
            if doubts := cautions(self.features, columns):
                count = len(np.unique(np.concatenate([rows for rows, _ in doubts])))
                message = (
                    f"{count:,} of the rows may be predicted badly, such as for: {doubts[0][1]}"
                )
                warnings.warn(message, stacklevel=3)
        else:
            data = np.asarray(data)
            self.check_matrix(data)
        probabilities = np.empty((len(data), len(self.class_names)))
        for span in self.spans(len(data)):
            if isinstance(data, np.ndarray):
                X = self.encode_matrix(data[span], span.start + 1)
            else:
                X = self.features.encode({name: values[span] for name, values in columns.items()})
            probabilities[span] = softmax(self.logits(X).T).T
        return probabilities

    def predict(self, data: Any) -> np.ndarray:
        """The likeliest class of each row."""
        return self.classes_[self.predict_proba(data).argmax(1)]

    def check_matrix(self, matrix: np.ndarray) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise UserError("give a data frame, or a matrix of numbers with a row for each case.")
        if self.features.names != self.origin["names"]:
            raise UserError("this model was trained on a table, and needs its named columns.")
        names_by_position(matrix.shape[1], self.origin)

    def encode_matrix(self, block: np.ndarray, first_row: int) -> np.ndarray:
        refuse_non_finite(block, np.arange(len(block)) + first_row)
        return self.features.encode_matrix(block)

"""model.safetensors: writing it, loading it, and predicting with it. See docs/model-file.md."""

import json
import warnings
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .base.arrays import softmax, spans
from .base.errors import UserError
from .base.files import whole
from .cautions import cautions
from .features import Features, Values
from .npy import refuse_non_finite
from .tables.typed import from_frame, names_by_position

FILE_NAME = "model.safetensors"
FORMAT, FORMAT_VERSION = "softmax-regression", 1


@dataclass
class SavedModel:
    weight: np.ndarray  # classes x features, for the encoded features
    bias: np.ndarray | None
    classes: list[str]
    features: Features
    origin: dict[str, Any]  # the training file's columns, label and decimal mark
    extras: dict[str, Any] = field(default_factory=dict)  # the optional keys

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.classes, dtype=object)

    def logits(self, X: Any) -> np.ndarray:
        """Rows x classes, from encoded rows, in float64."""
        logits = np.asarray(self.weight.astype(float, copy=False) @ X.T)
        return (logits if self.bias is None else logits + self.bias[:, None]).T

    def spans(self, count: int) -> list[slice]:
        """Blocks of rows. Wide ones are larger, since every column costs a few calls."""
        width = self.features.row_entries + len(self.classes)
        return spans(count, width, min(max(2**21, 2048 * len(self.origin["names"])), 2**24))

    def predict_proba(self, data: Any) -> np.ndarray:
        """Rows x classes, in the order of `classes`, for a pandas or polars frame or an array."""
        if hasattr(data, "columns"):
            columns = from_frame(data, self.features, self.origin)
            if doubts := cautions(self.features, columns, len(data)):
                count = len(np.unique(np.concatenate([rows for rows, _ in doubts])))
                message = (
                    f"{count:,} of the rows may be predicted badly, such as for: {doubts[0][1]}"
                )
                warnings.warn(message, stacklevel=2)
        else:
            data = np.asarray(data)
            self.check_matrix(data)
        probabilities = np.empty((len(data), len(self.classes)))
        for span in self.spans(len(data)):
            if isinstance(data, np.ndarray):
                X = self.encode_matrix(data[span], span.start + 1)
            else:
                X = self.encode(columns, span)
            probabilities[span] = softmax(self.logits(X).T).T
        return probabilities

    def predict(self, data: Any) -> np.ndarray:
        """The likeliest class of each row, as text."""
        return self.classes_[self.predict_proba(data).argmax(1)]

    def encode(self, columns: dict[str, Values], span: slice) -> Any:
        return self.features.matrix(columns, np.arange(span.start, span.stop))

    def check_matrix(self, matrix: np.ndarray) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise UserError("give a data frame, or a matrix of numbers with a row for each case.")
        if self.features.names != self.origin["names"]:
            raise UserError("this model was trained on a table, and needs its named columns.")
        names_by_position(matrix.shape[1], self.origin)

    def encode_matrix(self, block: np.ndarray, first_row: int) -> np.ndarray:
        refuse_non_finite(block, np.arange(len(block)) + first_row)
        X = block - self.features.per_feature("shift")
        return np.divide(X, self.features.per_feature("scale"), out=X)

    def save(self, folder: Path) -> None:
        # The tensors are exactly the state dict of model.py's module.
        tensors = {"linear.weight": np.ascontiguousarray(self.weight)}
        if self.bias is not None:
            tensors["linear.bias"] = self.bias
        keys = {"classes": self.classes, "columns": self.features.to_json(), "origin": self.origin}
        metadata = {key: json.dumps(value) for key, value in (keys | self.extras).items()}
        with whole(folder / FILE_NAME) as partial:
            partial.write_bytes(
                save(tensors, {"format": FORMAT, "format_version": str(FORMAT_VERSION), **metadata})
            )


def load(run: str | PathLike[str]) -> SavedModel:
    """Open a run's folder, or its model.safetensors. No code is run from the file."""
    path = Path(run) / FILE_NAME if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise UserError(f"there is no saved model at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise UserError(f"{path} is not a softmax-regression model.")
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise UserError(
                    f"{path} has the newer format version {metadata['format_version']}. Upgrade "
                    "softmax-regression to open it."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        classes, columns, origin = (
            json.loads(metadata[key]) for key in ("classes", "columns", "origin")
        )
        extras = {
            key: json.loads(metadata[key])
            for key in ("held_out", "calibration", "training")
            if key in metadata
        }
        model = SavedModel(
            tensors["linear.weight"],
            tensors.get("linear.bias"),
            classes,
            Features.from_json(columns),
            origin,
            extras,
        )
        if model.weight.shape != (len(classes), len(model.features.names)):
            raise ValueError("its weights do not fit its columns")
    except UserError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is truncated, damaged or no model file ({error}).") from None
    return model

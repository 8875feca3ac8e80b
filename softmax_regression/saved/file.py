"""model.safetensors: writing and loading it. The format is in docs/model-file.md."""

import json
from os import PathLike
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..base.errors import UserError
from ..base.files import whole
from ..features.layout import Features
from .model import SavedModel

FILE_NAME = "model.safetensors"
STATE_FILE_NAME = "state_dict.safetensors"  # in its place, if model.py's module is not linear
FORMAT, FORMAT_VERSION = "softmax-regression", 1


def save_model(model: SavedModel, folder: Path) -> None:
    # The tensors are exactly the state dict of model.py's module.
    tensors = {"linear.weight": np.ascontiguousarray(model.weight)}
    if model.bias is not None:
        tensors["linear.bias"] = model.bias
    keys = {"classes": model.classes, "columns": model.features.to_json(), "origin": model.origin}
    metadata = {key: json.dumps(value) for key, value in (keys | model.extras).items()}
    with whole(folder / FILE_NAME) as partial:
        partial.write_bytes(
            save(tensors, {"format": FORMAT, "format_version": str(FORMAT_VERSION), **metadata})
        )


def load(run: str | PathLike[str]) -> SavedModel:
    """Open a run's folder, or its model.safetensors. No code is run from the file."""
    path = Path(run) / FILE_NAME if Path(run).is_dir() else Path(run)
    if not path.is_file():
        if path.with_name(STATE_FILE_NAME).is_file():
            raise UserError(
                f"the model in {run} is not one linear layer, so only model.py can apply it. Its "
                f"weights are in {STATE_FILE_NAME}."
            )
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

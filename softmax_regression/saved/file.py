"""model.safetensors: writing and loading it. The format is in docs/model-file.md."""

import hashlib
import json
from os import PathLike
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..base.errors import UserError
from ..base.files import write_file
from ..features.layout import KINDS, Features
from ..tables.rules import origin_for
from .checks import check_model, check_not_wiped
from .model import SavedModel

FILE_NAME = "model.safetensors"
STATE_FILE_NAME = "state_dict.safetensors"  # in its place, if model.py's module is not linear
FORMAT, NEWEST_VERSION = "softmax-regression", 2
HEADER_BYTES = 100_000_000 - 1_000  # safetensors' limit, less room for the tensors' own entries

_VERSION_1_KINDS = ("number", "category")
_OPTIONAL = ("held_out", "calibration", "training", "priors")
_UPGRADE = "Upgrade softmax-regression to open it."


def format_version(model: SavedModel) -> int:
    """The oldest version whose readers give this model's probabilities."""
    plain = all(term.kind in _VERSION_1_KINDS for term in model.features.terms)
    return 1 if plain and "rules" not in origin_for(model.origin, model.features.inputs) else 2


def save_model(model: SavedModel, folder: Path) -> None:
    # The tensors are exactly the state dict of model.py's module.
    tensors = {"linear.weight": np.ascontiguousarray(model.weight)}
    if model.bias is not None:
        tensors["linear.bias"] = np.ascontiguousarray(model.bias)
    columns, origin = model.features.to_json(), origin_for(model.origin, model.features.inputs)
    keys = {"classes": model.class_names, "columns": columns, "origin": origin}
    metadata = {key: json.dumps(value) for key, value in (keys | model.extras).items()}
    metadata["checksums"] = json.dumps(
        {name: _checksum(part) for name, part in (tensors | metadata).items()}
    )
    metadata |= {"format": FORMAT, "format_version": str(format_version(model))}
    if (size := len(json.dumps(metadata))) > HEADER_BYTES:
        largest = max(columns, key=lambda column: len(json.dumps(column)))["name"]
        raise UserError(
            f"the model's names and levels take {size / 1e6:,.0f} MB, and a model file holds "
            f"100 MB. The largest column is '{largest}': shorten its texts, or leave it out with "
            "--drop."
        )
    write_file(folder / FILE_NAME, save(tensors, metadata))


def _checksum(part: str | np.ndarray) -> str:
    return hashlib.sha256(part.encode() if isinstance(part, str) else part.data).hexdigest()


def load(run: str | PathLike[str]) -> SavedModel:
    """Open a run's folder, or its model.safetensors. No code is run from the file."""
    path = Path(run).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        if (path.parent / STATE_FILE_NAME).is_file():
            raise UserError(
                f"the model in {run} is not one linear layer, so only model.py can apply it. Its "
                f"weights are in {STATE_FILE_NAME}."
            )
        raise UserError(f"there is no saved model at {path}.")
    try:
        return _read(path)
    except UserError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is truncated, damaged or no model file ({cause}).") from None


def _read(path: Path) -> SavedModel:
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise UserError(f"{path} is not a softmax-regression model.")
        if (version := int(metadata["format_version"])) > NEWEST_VERSION:
            raise UserError(f"{path} has the newer format version {version}. {_UPGRADE}")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    parts, checksums = tensors | metadata, json.loads(metadata.get("checksums", "{}"))
    for name, expected in checksums.items():
        if _checksum(parts[name]) != expected:
            raise ValueError(f"'{name}' does not match its checksum")

    classes, columns, origin = (
        json.loads(metadata[key]) for key in ("classes", "columns", "origin")
    )
    for column in columns:
        if column["kind"] not in KINDS:
            raise UserError(f"{path} has a term of the unknown kind '{column['kind']}'. {_UPGRADE}")
    model = SavedModel(
        tensors["linear.weight"],
        tensors.get("linear.bias"),
        classes,
        Features.from_json(columns),
        origin,
        {key: json.loads(metadata[key]) for key in _OPTIONAL if key in metadata},
    )
    check_model(model)
    if not checksums:
        check_not_wiped(model)
    return model

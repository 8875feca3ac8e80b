"""What a model must be like to be used. Each check raises a ValueError that says what is wrong."""

from typing import Any

import numpy as np

from ..tables.rules import rule_of
from .model import SavedModel


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _are_shares(value: Any, count: int) -> bool:
    shares = np.array(value, float)
    return shares.shape == (count,) and bool(((shares >= 0) & (shares <= 1)).all())


def check_model(model: SavedModel) -> None:
    names, origin, extras = model.class_names, model.origin, model.extras
    count, width = len(names), len(model.features.names)
    _require(_are_texts(names) and len(set(names)) == count > 1, "its classes are no list of names")
    _require(width and model.weight.shape == (count, width), "its weights do not fit its columns")
    _require(
        model.bias is None or model.bias.shape == (count,), "its bias does not fit its classes"
    )
    for tensor in (model.weight, model.bias):
        _require(
            tensor is None or (tensor.dtype.kind == "f" and np.isfinite(tensor).all()),
            "its weights are not all finite numbers",
        )
    _require(
        _are_texts(origin["names"])
        and isinstance(origin["header"], bool)
        and origin.get("decimal", ".") in (".", ",")
        and all(isinstance(origin.get(key), str | None) for key in ("target", "weights"))
        and len(model.classes_) == count,
        "its origin does not describe a training file",
    )
    for name in model.features.inputs:
        rule_of(origin, name)
    if "priors" in extras:
        _require(_are_shares(extras["priors"], count), "its priors are not a share for each class")
    if "calibration" in extras:
        _require(len(extras["calibration"]) == count, "its calibration does not fit its classes")
        for held_out in extras["calibration"]:
            p = held_out["probabilities"]
            _require(
                _are_shares(p, len(held_out.get("weights", p))), "its calibration is incomplete"
            )


def check_not_wiped(model: SavedModel) -> None:
    """For a file without checksums. A lasso may truly keep no feature, but then all rows of a
    class got one probability, and the intercepts hold the classes' shares."""
    if model.weight.any():
        return
    held_out = [own["probabilities"] for own in model.extras.get("calibration", [])]
    varied = any(np.ptp(p) > 1e-9 for p in held_out if p)
    has_bias = model.bias is not None and model.bias.any()
    _require(not varied and (held_out or has_bias), "its weights are all zero")

"""Exporting a model to a file, in the format that its suffix names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import UserError
from ...base.files import write_file
from ..costs import read_costs
from ..model import SavedModel
from ..priors import given_shares, is_estimate, log_ratios
from .formula import Formula
from .onnx_graph import as_onnx
from .sql import as_sql

WRITERS: dict[str, Callable[[Formula], str | bytes]] = {".sql": as_sql, ".onnx": as_onnx}


def export_model(model: SavedModel, path: Path, priors: Any, costs: Any, overwrite: bool) -> None:
    if path.suffix.lower() not in WRITERS:
        raise UserError(f"an export's name must end in .sql or .onnx, which {path.name} does not.")
    if is_estimate(priors):
        raise UserError(
            "an export has no rows for --priors estimate. Estimate the shares on a file first, "
            "and give those."
        )
    names = model.class_names
    bias = np.zeros(len(names)) if model.bias is None else model.bias.astype(float)
    if priors is not None:
        bias += log_ratios(given_shares(priors, names, model.trained_shares), model.trained_shares)
    table = None if costs is None else read_costs(costs, names)
    weight = model.weight.astype(float)
    formula = Formula(model.features, model.origin, weight, bias, names, model.classes_, table)
    write_file(path, WRITERS[path.suffix.lower()](formula), overwrite)

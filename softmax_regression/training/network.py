"""model.py's module, which a student may have made into something other than one linear layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
lazy from safetensors.torch import save_model

from ..base.errors import UserError
from ..base.files import whole
from ..datasets.encoded import as_dense
from .dataset import Dataset

NOT_LINEAR = "the model in model.py is not one linear layer"
PROBES = 64  # rows


@dataclass(frozen=True)
class Network:
    module: nn.Module

    @torch.no_grad()
    def logits(self, X: Any) -> np.ndarray:
        return self.module.eval()(self.as_input(X)).numpy(force=True).astype(float)

    def as_input(self, X: Any) -> Tensor:
        return torch.tensor(as_dense(X)).to(next(self.module.parameters()))

    def save(self, path: Path) -> None:
        with whole(path) as partial:
            save_model(self.module, str(partial))


@torch.no_grad()
def only_layer(module: nn.Module, data: Dataset) -> nn.Linear | None:
    """The module's linear layer, if `module(x)` is that layer's output and nothing more."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
    shape = len(data.classes), len(data.features.names)
    if len(layers) != 1 or (layer := layers[0]).weight.shape != shape:
        return None
    if len(list(module.parameters())) > len(list(layer.parameters())):
        return None
    rng = np.random.default_rng(0)
    rows = data.train.dense(np.unique(rng.integers(len(data.train), size=PROBES)))
    for probe in (rows, 100 * rng.standard_normal(rows.shape)):  # far rows show a clamp
        x = Network(module).as_input(probe)
        expected, logits = nn.functional.linear(x, layer.weight, layer.bias), module(x)
        if logits.shape != expected.shape:
            return None
        if (logits - expected).abs().max() > 1e-5 * expected.abs().max():
            return None
    return layer


def require_one_layer(module: nn.Module, data: Dataset) -> None:
    if only_layer(module.train(), data) is None:  # in training, so that dropout counts
        raise UserError(f"{NOT_LINEAR}, and newton can fit nothing else. Use --solver adam.")

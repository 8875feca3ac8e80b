"""A model as a PyTorch module that takes raw numbers. Only `to_torch` imports this file."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...base.errors import UserError
from ...features.arithmetic import Gap, Lookup, Value, written
from ...features.layout import Features
from ...tables.columns import Kind
from .formula import arithmetic_of, sentinels_of


class RawSoftmaxRegression(nn.Module):
    """Maps rows x `columns`, in the data's own units and with NaN for a gap, to logits."""

    def __init__(
        self,
        features: Features,
        origin: dict[str, Any],
        weight: np.ndarray,
        bias: np.ndarray | None,
    ) -> None:
        super().__init__()
        for name, kind in features.inputs.items():
            if kind is not Kind.NUMBER:
                raise UserError(
                    f"to_torch needs a model of numbers alone, and '{name}' is a {kind} column. "
                    "Use predict_proba, or export the model."
                )
        self.columns = list(features.inputs)
        self.sentinels = [
            (at, sentinel)
            for at, name in enumerate(self.columns)
            for sentinel in sentinels_of(origin, name)
        ]
        plain = features.names == self.columns
        self.encode = Standardise(features) if plain else Encode(features)
        # The weights are assigned, not drawn, so that the caller's random numbers are untouched.
        self.linear = nn.Linear(weight.shape[1], len(weight), bias=bias is not None, device="meta")
        self.linear.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float64))
        if bias is not None:
            self.linear.bias = nn.Parameter(torch.tensor(bias, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] != len(self.columns):
            raise ValueError(
                f"the model takes {len(self.columns)} columns, those of its `columns`; this tensor "
                f"has {x.shape[-1]}."
            )
        x = x.to(self.linear.weight.dtype, copy=bool(self.sentinels))
        for at, sentinel in self.sentinels:
            x[..., at] = x[..., at].masked_fill(x[..., at] == sentinel, math.nan)
        return self.linear(self.encode(x))


class Standardise(nn.Module):
    """For one feature a column, all at once."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.shift, self.scale, self.typical = (
            nn.Buffer(torch.from_numpy(features.units[name].copy()))
            for name in ("shift", "scale", "typical")
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(x.isnan(), self.typical, (x - self.shift) / self.scale)


class Encode(nn.Module):
    """For gap flags, curves and pairs. A feature is its term's arithmetic for a weight of 1."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.positions = {name: at for at, name in enumerate(features.inputs)}
        self.terms = [
            arithmetic_of(term, np.eye(len(term.features)), "to_torch") for term in features.terms
        ]

    def forward(self, x: Tensor) -> Tensor:
        writer = _Tensors(x, self.positions)
        return torch.cat([written(term, writer) for term in self.terms], -1)


class _Tensors:
    def __init__(self, x: Tensor, positions: dict[str, int]) -> None:
        self.x, self.positions = x, positions

    def constant(self, numbers: list[float]) -> Tensor:
        return self.x.new_tensor(numbers)

    def value(self, node: Value) -> Tensor:
        cell = self.x[..., self.positions[node.column], None]
        return cell.masked_fill(cell.isnan(), node.fill)

    def gap(self, node: Gap) -> Tensor:
        return self.x[..., self.positions[node.column], None].isnan().to(self.x.dtype)

    def lookup(self, nodes: Sequence[Lookup]) -> Tensor:
        raise AssertionError("a model with categories is refused")

    def clip(self, inner: Tensor, low: float, high: float) -> Tensor:
        return inner.clip(low, high)

    def add(self, parts: list[Tensor]) -> Tensor:
        return sum(parts[1:], parts[0])

    def multiply(self, parts: list[Tensor]) -> Tensor:
        return math.prod(parts[1:], start=parts[0])

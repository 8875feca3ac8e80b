"""A model as an ONNX graph, in float64 and from standard operators."""

import json
import re
from collections.abc import Sequence
from functools import partial, reduce
from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import onnx

from ...base.errors import UserError
from ...features.arithmetic import Gap, Lookup, Value, written
from ...tables.columns import Kind
from ...tables.rules import rule_of
from .formula import SHORT_NUMBER, Formula, sentinels_of

OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9  # the oldest with RegexFullMatch
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"


def as_onnx(formula: Formula) -> bytes:
    if not find_spec("onnx"):
        raise UserError("writing ONNX needs one more package: pip install onnx")
    graph = _Graph(formula)
    parts = [written(term, graph) for term in formula.terms("ONNX")]
    logits = graph.add([graph.constant(formula.bias.tolist()), *parts])
    merits, p = logits, graph.node("Softmax", logits, axis=1)
    if formula.costs is not None:
        merits = graph.node("MatMul", p, -formula.costs.table)
    predicted = graph.node(
        "Gather", formula.answers, graph.node("ArgMax", merits, axis=1, keepdims=0)
    )
    graph.output("predicted", predicted, formula.answers.dtype)
    graph.output("probabilities", p, float, len(formula.class_names))
    return graph.finished()


def _described(name: str, dtype: Any, *widths: int) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, element, ["rows", *widths])


class _Graph:
    def __init__(self, formula: Formula) -> None:
        self.formula, inputs = formula, formula.features.inputs
        self.is_matrix = "target" not in formula.origin and not formula.origin["header"]
        self.graph = onnx.GraphProto(name="softmax regression")
        self.graph.input.extend(
            [_described("data", float, len(formula.origin["names"]))]
            if self.is_matrix
            else [
                _described(name, float if kind is Kind.NUMBER else object)
                for name, kind in inputs.items()
            ]
        )
        self.prefix = "_"
        while any(name.startswith(self.prefix) for name in inputs):
            self.prefix += "_"
        self._known: dict[object, str] = {}  # so that nothing is stored or computed twice
        self._positions = {column: self._position(column) for column in formula.levels}

    def _stored(self, array: np.ndarray) -> str:
        tensor = onnx.numpy_helper.from_array(array)
        if (key := tensor.SerializeToString()) not in self._known:
            tensor.name = self._known[key] = f"{self.prefix}{len(self._known)}"
            self.graph.initializer.append(tensor)
        return self._known[key]

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._stored(given) for given in inputs]
        node = onnx.helper.make_node(operator, names, [], **attributes)
        if (key := (operator, node.SerializeToString())) not in self._known:
            self._known[key] = f"{self.prefix}{len(self._known)}"
            node.output.append(self._known[key])
            self.graph.node.append(node)
        return self._known[key]

    def output(self, name: str, source: str, dtype: Any, *widths: int) -> None:
        while name in self.formula.features.inputs:
            name += "_model"
        self.graph.node.append(onnx.helper.make_node("Identity", [source], [name]))
        self.graph.output.append(_described(name, dtype, *widths))

    def finished(self) -> bytes:
        model = onnx.helper.make_model(
            self.graph,
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="softmax-regression",
        )
        onnx.helper.set_model_props(model, {"classes": json.dumps(self.formula.class_names)})
        return model.SerializeToString()

    def constant(self, numbers: list[float]) -> str:
        return self._stored(np.array(numbers, float))

    def clip(self, inner: str, low: float, high: float) -> str:
        return self.node("Clip", inner, np.array(low, float), np.array(high, float))

    def add(self, parts: list[str]) -> str:
        # Two at a time, so that a runtime need not keep all the parts in memory.
        return reduce(partial(self.node, "Add"), parts)

    def multiply(self, parts: list[str]) -> str:
        return reduce(partial(self.node, "Mul"), parts)

    def _cell(self, column: str) -> tuple[str, str]:
        """A column of numbers as rows x 1, and where it has gaps."""
        if self.is_matrix:
            cell = self.node("Gather", "data", np.array([int(column) - 1], np.int64), axis=1)
        else:
            cell = self.node("Unsqueeze", column, np.array([1], np.int64))
        missing = self.node("IsNaN", cell)
        for sentinel in sentinels_of(self.formula.origin, column):
            missing = self.node("Or", missing, self.node("Equal", cell, np.array(sentinel, float)))
        return cell, missing

    def value(self, node: Value) -> str:
        cell, missing = self._cell(node.column)
        return self.node("Where", missing, np.array(node.fill, float), cell)

    def gap(self, node: Gap) -> str:
        return self.node("Cast", self._cell(node.column)[1], to=onnx.TensorProto.DOUBLE)

    def lookup(self, nodes: Sequence[Lookup]) -> str:
        names = self.formula.levels[nodes[0].column].names
        table = [[node.table.get(name, node.otherwise) for node in nodes] for name in names]
        table.append([node.otherwise for node in nodes])  # at position -1
        return self.node("Gather", np.array(table, float), self._positions[nodes[0].column])

    def _found(self, cells: str, positions: dict[Any, int], dtype: type) -> str:
        keys, values = np.array(list(positions), dtype), np.array([*positions.values()], np.int64)
        return self.node(
            "LabelEncoder",
            cells,
            domain="ai.onnx.ml",
            keys_tensor=onnx.numpy_helper.from_array(keys),
            values_tensor=onnx.numpy_helper.from_array(values),
            default_tensor=onnx.numpy_helper.from_array(np.array([-1], np.int64)),
        )

    def _position(self, column: str) -> str:
        """Of the cell's level: by its text, else as a gap, else by its value. -1 if unseen."""
        levels, unseen = self.formula.levels[column], np.array(-1, np.int64)

        def matches(pattern: str) -> str:
            return self.node("RegexFullMatch", column, pattern=pattern)

        otherwise: str | np.ndarray = unseen
        if levels.by_value:
            is_number = self.node("And", matches(_NUMBER), matches(f".{{1,{SHORT_NUMBER - 1}}}"))
            text = self.node("Where", is_number, column, np.array("0", object))
            number = self.node("Cast", text, to=onnx.TensorProto.DOUBLE)
            found = self._found(number, levels.by_value, float)
            otherwise = self.node("Where", is_number, found, unseen)
        if levels.gap >= 0:
            gaps = rule_of(self.formula.origin, column).gap_spellings(numeric=False)
            is_gap = matches(f"(?i)(?:{'|'.join(map(re.escape, gaps))})")
            otherwise = self.node("Where", is_gap, np.array(levels.gap, np.int64), otherwise)
        exact = self._found(column, levels.by_text, object)
        return self.node("Where", self.node("Equal", exact, unseen), otherwise, exact)

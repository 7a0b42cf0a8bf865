"""Builds small ONNX models, with seeded weights."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array: TypeAlias = NDArray[Any]
Operand: TypeAlias = str | Array | np.generic
"""A value's name, or a constant."""


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


class Graph:
    def __init__(self, opset: int = 21, prefix: str = "") -> None:
        """A branch or a loop's body needs a `prefix`, to keep its names apart from those around it."""
        self.random = np.random.default_rng(1)
        self.given: dict[str, Array] = {}
        self._opset, self._prefix = opset, prefix
        self._graph = onnx.GraphProto(name=prefix or "main")

    def input(self, name: str, *shape: int | str, dtype: DTypeLike = np.float32) -> str:
        """One that gets other noise in each call."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def fed(self, name: str, value: Array, *shape: int | str) -> str:
        """An input that gets `value` in each call."""
        self.given[name] = value
        return self.input(name, *(shape or value.shape), dtype=value.dtype)

    def noise(self, *shape: int) -> Array:
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def codes(self, dtype: DTypeLike, low: int, high: int, *shape: int) -> Array:
        return self.random.integers(low, high, shape, endpoint=True).astype(dtype)

    def several(self, count: int, op: str, *inputs: Operand, **attributes: Any) -> list[str]:
        name = f"{self._prefix}{op}{len(self._graph.node)}"
        outputs = [f"{name}_{index}" if index else name for index in range(count)]
        self._graph.node.append(helper.make_node(op, [*map(self._name, inputs)], outputs, name, **attributes))
        return outputs

    def __call__(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        return self.several(1, op, *inputs, **attributes)[0]

    def keep(self, *values: str) -> None:
        self._graph.output.extend(map(helper.make_empty_tensor_value_info, values))

    def output(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        value = self(op, *inputs, **attributes)
        self.keep(value)
        return value

    def body(self) -> onnx.GraphProto:
        return self._graph

    def model(self) -> onnx.ModelProto:
        domains = sorted({node.domain for node in self._graph.node} - {""})
        opsets = [helper.make_opsetid("", self._opset), *(helper.make_opsetid(each, 1) for each in domains)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = f"{self._prefix}w{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

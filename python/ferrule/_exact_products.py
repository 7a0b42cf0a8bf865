"""Keeps ONNX Runtime's 8-bit products exact, so that it can serve as an oracle.

On x86 processors without VNNI it adds pairs of uint8 by int8 products in 16 bits, which saturate. Its option
`session.x64quantprecision` avoids that by making the weights unsigned, but acts only with graph
optimisations on. This does the same to the model beforehand.
"""

from __future__ import annotations

import mmap
from typing import Any

UINT8, INT8, INT32 = 2, 3, 6

# For each operator: the inputs that have the left side's type, which are none if the operator quantises that
# side itself, and the inputs that are weights, each with its zero point's.
PRODUCTS: dict[str, tuple[tuple[int, ...], dict[int, int]]] = {
    "ConvInteger": ((0, 2), {1: 3}),
    "DynamicQuantizeLSTM": ((), {1: 9, 2: 11}),
    "DynamicQuantizeMatMul": ((), {1: 3}),
    "MatMulInteger": ((0, 2), {1: 3}),
    "MatMulIntegerToFloat": ((0, 4), {1: 5}),
    "QAttention": ((0, 6), {1: 7}),
    "QGemm": ((0, 2), {3: 5}),
    "QLinearConv": ((0, 2), {3: 5}),
    "QLinearMatMul": ((0, 2), {3: 5}),
}


def may_have_products(source: str | bytes) -> bool:
    """Searches a model's file or bytes for the field that names such an operator, without parsing it."""
    fields = [b"\x22%c%s" % (len(name), name.encode()) for name in PRODUCTS]
    if isinstance(source, bytes):
        return any(field in source for field in fields)
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(field) >= 0 for field in fields)


def make_weights_unsigned(graph: Any, onnx: Any, outer_types: dict[str, int] | None = None) -> None:
    """Adds 128 to the int8 weights that meet uint8 values, and to their zero points. No sum changes."""
    types = dict(outer_types or {})
    types |= {value.name: value.type.tensor_type.elem_type for value in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DynamicQuantizeLinear":
            types[node.output[0]] = UINT8
        elif node.op_type == "Constant":
            types[node.output[0]] = node.attribute[0].t.data_type
    for position, node in reversed(list(enumerate(graph.node))):
        for attribute in node.attribute:
            if attribute.HasField("g"):
                make_weights_unsigned(attribute.g, onnx, types)
        left, weights = PRODUCTS.get(node.op_type, ((), {}))
        given = {index: types.get(name) for index, name in enumerate(node.input)}
        if left and UINT8 not in map(given.get, left):
            continue
        for pair in weights.items():
            if INT8 in map(given.get, pair):
                for added in reversed([*_shift(node, pair[0], onnx), *_shift(node, pair[1], onnx)]):
                    graph.node.insert(position, added)


def _shift(node: Any, index: int, onnx: Any) -> list[Any]:
    """Gives a node an input that is 128 higher, and returns the nodes that make it."""
    node.input.extend([""] * (index + 1 - len(node.input)))
    source = node.input[index]
    name = node.input[index] = f"{next(filter(None, node.output), node.name)}/unsigned_{index}"
    make = onnx.helper.make_node
    offset = make("Constant", [], [f"{name}/128"], value=onnx.helper.make_tensor("", INT32, [], [128]))
    if not source:
        return [offset, make("Cast", offset.output, [name], to=UINT8)]
    return [
        offset,
        make("Cast", [source], [f"{name}/wide"], to=INT32),
        make("Add", [f"{name}/wide", f"{name}/128"], [f"{name}/sum"]),
        make("Cast", [f"{name}/sum"], [name], to=UINT8),
    ]

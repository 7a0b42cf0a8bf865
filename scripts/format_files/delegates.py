"""Each kind of blob."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

import ferrule
from format_files.graph import Array, Graph, floats, ints
from format_files.records import Call, Files, checked, recorded, with_saved_state


def stateful(**options: Any) -> Files:
    g = Graph()
    total = g("Add", g("MatMul", g.input("x", 2, 3), g.noise(3, 4)), g.input("h", 2, 4))
    h = g.output("Sigmoid", total)
    g.output("MatMul", h, g.noise(4, 2))
    return checked(g, calls=3, state={h: "h"}, **options)


def remote() -> Files:
    return stateful(backend="remote", place={"*": "remote"})


def fallback() -> Files:
    return stateful(backend="vulkan", place={"*": "vulkan"}, fallback=True)


def xnnpack() -> Files:
    g = Graph()
    x, y = g.fed("x", g.noise(1, 2, 3, 4), "N", 2, 3, 4), g.input("y", 4)
    for op in "Add", "Sub", "Mul", "Min", "Max":
        g.output(op, x, y)
    g.output("Div", x, g("Sqrt", g("Add", g("Abs", y), floats(1))))
    wide = g("Mul", y, floats(4))
    for op in "Neg", "Floor", "Ceil", "Round", "Sigmoid", "HardSwish", "Relu", "LeakyRelu", "Elu", "Softmax":
        g.output(op, wide)
    image = g("Conv", x, g.noise(2, 2, 2, 2), g.noise(2), pads=[1, 0, 0, 0])
    g.output("PRelu", image, g.noise(2, 1, 1))
    g.output("ConvTranspose", image, g.noise(2, 1, 2, 2), strides=[2, 1])
    for op in "MaxPool", "AveragePool":
        g.output(op, image, kernel_shape=[2, 2], pads=[0, 1, 0, 0])
    g.output("GlobalAveragePool", image)
    for mode in "half_pixel", "align_corners", "asymmetric":
        g.output("Resize", image, "", floats(1, 1, 2, 1), mode="linear", coordinate_transformation_mode=mode)
    g.output("Pad", image, ints(0, 0, 1, 0, 0, 0, 0, 1), np.float32(0.5))
    g.output("MatMul", g("Flatten", image), g.noise(18, 3))
    g.output("Sin", y)
    return checked(g, backend="xnnpack", place={"*": "xnnpack", "Sin": "cpu"})


def vulkan() -> Files:
    g = Graph()
    x = g.fed("x", g.noise(2, 2, 3, 4), "N", 2, 3, 4)
    image = g("Relu", g("Conv", x, g.noise(3, 2, 2, 2), g.noise(3)))
    g.output("Conv", image, g.noise(3, 1, 2, 2), group=3)
    g.output("Conv", image, g.input("taps", 1, 3, 1, 2))
    g.output("MaxPool", g("Pad", image, ints(0, 0, 1, 0, 0, 0, 0, 1), mode="edge"), kernel_shape=[2, 2])
    g.output("Resize", image, "", floats(1, 1, 2, 1), mode="linear")
    rows = g("LayerNormalization", g("MatMul", x, g.noise(4, 4)), g.noise(4))
    turned = g("Transpose", x, perm=[0, 1, 3, 2])
    g.output("MatMul", g("Softmax", g("MatMul", rows, turned)), x)
    g.output("Softmax", g("MatMul", turned, rows))
    g.output("Where", g("Less", x, floats(0)), g("Exp", x), g("ReduceMean", x, ints(3)))
    g.output("Gather", g.noise(4), g("ArgMax", x, axis=3))
    count = g("Shape", x, end=1)
    places = g("Neg", g("Add", g("Range", np.int64(0), g("Squeeze", count), np.int64(1)), count))
    g.output("Concat", g("Cast", places, to=TensorProto.FLOAT), g.input("tail", 2), axis=0)
    return checked(g, backend="vulkan", place={"*": "vulkan"})


def vulkan_fp16() -> Files:
    g = Graph()
    weights = g.noise(5, 18).astype(np.float16).astype(np.float32)
    h = g.output("Add", g("MatMul", g.input("x", 2, 5), weights), g.input("h", 2, 18))
    g.output("Tanh", h)
    return checked(g, backend="vulkan", place={"*": "vulkan"}, precision="fp16", state={h: "h"})


def nested() -> Files:
    """The inner program has state, and a size that depends on data. The outer state starts at 1."""
    g = Graph()
    total = g.output("Add", g.input("x", 6), g.input("total", 6))
    g.output("Compress", total, g("Greater", total, floats(0)))
    builder = ferrule.ProgramBuilder()
    x = builder.placeholder("x", ferrule.TensorSpec([6]))
    gain = builder.placeholder("gain", floats(1), "buffer")
    (positive,) = builder.call_program(ferrule.compile(g.model(), state={total: "total"}), [x])
    results = [builder.call_operator("aten.mul.Tensor", pair) for pair in ((gain, 2), (positive, gain))]
    builder.output(results, ["buffer_mutation", "user_output"], ["gain", "y"])

    feeds = g.noise(3, 6)
    calls: list[Call] = [
        ({"x": feeds[i]}, {"y": sums[sums > 0] * 2**i}) for i, sums in enumerate(feeds.cumsum(0))
    ]
    return with_saved_state(recorded(ferrule.compile(builder), calls))


def custom() -> Files:
    """The kernel is x * factor. The other arguments are there to keep one attribute of each kind."""

    def kernel(x: Array, absent: None, factor: float, **others: Any) -> Array:
        return x * np.float32(factor)

    schema = (
        "acme::scale(Tensor x, Tensor? absent, float factor, int? nothing, bool flag, int count, "
        "ScalarType dtype, int[] counts, float[] reals, str text) -> Tensor"
    )
    ferrule.custom.register_operator(schema, lambda x, absent, **attributes: x, kernel)
    builder = ferrule.ProgramBuilder()
    x = builder.placeholder("x", ferrule.TensorSpec(["N", 3]))
    arguments = x, None, 2.5, None, True, -7, np.int16, [1, 2], [0.5, 0.25], "eight by"
    y = builder.call_operator("aten.relu.default", [builder.call_operator("acme::scale", arguments)])
    builder.output([y], ["user_output"], ["y"])
    feeds = [Graph().noise(rows, 3) for rows in (2, 4)]
    return recorded(ferrule.compile(builder), [({"x": each}, {"y": (2.5 * each).clip(0)}) for each in feeds])


MAKERS = [remote, fallback, xnnpack, vulkan, vulkan_fp16, nested, custom]

"""The CPU's kernels, with each kind of operator and each element type."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, helper

import ferrule
from format_files.graph import Graph, floats, ints
from format_files.records import Files, checked, recorded, with_saved_state


def unary() -> Files:
    g = Graph()
    x = g.input("x", 19)
    wide, positive = g("Mul", x, floats(4)), g("Add", x, floats(2.5))
    for op in "Tan", "Asin", "Acos", "Atanh", "Sinh", "Cosh", "Exp":
        g.output(op, x)
    for op in "Sqrt", "Reciprocal", "Log", "Acosh":
        g.output(op, positive)
    for op in "Abs", "Neg", "Sign", "Relu", "Floor", "Ceil", "Round", "Sin", "Cos", "Atan", "Tanh", "Asinh":
        g.output(op, wide)
    for op in "Erf", "Sigmoid", "Softplus", "HardSwish", "Gelu":
        g.output(op, wide)
    g.output("Gelu", wide, approximate="tanh")
    g.output("Clip", wide, np.float32(-1), np.float32(2))
    g.output("LeakyRelu", wide, alpha=0.25)
    g.output("Elu", wide, alpha=0.75)
    g.output("HardSigmoid", wide, alpha=0.3, beta=0.4)
    g.output("Mul", x, g("Sigmoid", x))
    return checked(g)


def binary() -> Files:
    g = Graph()
    x, y = g.input("x", 2, 5), g.input("y", 5)
    a, b = (
        g.fed("a", np.array([7, -7, 9, -9, 3, 0], np.int32)),
        g.fed("b", np.array([2, 2, -4, -4, 3, 5], np.int32)),
    )
    for op in "Add", "Sub", "Mul", "Min", "Max", "PRelu", "Less":
        g.output(op, x, y)
    g.output("Pow", g("Div", g("Abs", x), g("Exp", y)), y)
    for op in "Sub", "Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal":
        g.output(op, a, b)
    g.output("Mod", a, b, fmod=1)
    g.output("Abs", g("BitwiseNot", a))
    g.output("Where", g("Not", g("LessOrEqual", a, b)), a, b)
    bits = g.fed("bits", np.array([1, 37, 255], np.uint8))
    for direction in "LEFT", "RIGHT":
        g.output("BitShift", bits, np.array([7, 2, 3], np.uint8), direction=direction)
    return checked(g)


def types() -> Files:
    g = Graph()
    x = g.fed("x", floats(0, 1.0078, 2.7, 100.3, 126.9))
    signed, unsigned = ("int8", "int16", "int32", "int64"), ("uint8", "uint16", "uint32", "uint64")
    for name in "bool", "float16", "float64", *signed, *unsigned:
        g.output("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(name)))
        g.output("Cast", g.fed(name, np.array([0, 3, -5]).astype(name)), to=TensorProto.FLOAT)
    # ONNX Runtime has no way to hand bfloat16 to NumPy.
    g.output("Cast", g("Cast", x, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
    return checked(g)


def movement() -> Files:
    g = Graph()
    x, updates = g.input("x", 3, 4), g.input("updates", 2, 4)
    places = g.fed("places", ints(2, 0, -1, 1, 0, 1, 0, 2).reshape(2, 4))
    g.output("Concat", g("Transpose", x), g("Transpose", updates), axis=1)
    g.output("Slice", x, ints(-1), ints(0), ints(1), ints(-2))
    g.output("Pad", x, ints(1, 2, 0, 1), np.float32(0.5))
    for mode in "edge", "reflect", "wrap":
        g.output("Pad", x, ints(1, 2, 2, 1), mode=mode)
    g.output("Gather", x, places)
    g.output("GatherElements", x, places)
    for reduction in "none", "add", "mul", "min", "max":
        g.output("ScatterElements", x, places, updates, reduction=reduction)
    return checked(g)


def resizes() -> Files:
    g = Graph(opset=19)
    x = g.input("x", 1, 1, 3, 4)
    twice, uneven = floats(1, 1, 2, 0.5), floats(1, 1, 0.5, 1.7)
    for rounding in "round_prefer_floor", "round_prefer_ceil", "floor", "ceil":
        scales = floats(1, 1, 2, 1.25)
        g.output("Resize", x, "", scales, nearest_mode=rounding, coordinate_transformation_mode="asymmetric")
    g.output("Resize", x, "", twice, coordinate_transformation_mode="tf_half_pixel_for_nn")
    for coordinates in "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel":
        g.output("Resize", x, "", uneven, mode="linear", coordinate_transformation_mode=coordinates)
    g.output("Resize", x, "", twice, mode="linear", coordinate_transformation_mode="align_corners")
    g.output("Resize", x, "", floats(1, 1, 1, 0.5), mode="linear", antialias=1)
    g.output("Resize", x, "", twice, mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    g.output("Resize", x, floats(0, 0, 0.2, 0.3, 1, 1, 0.9, 1.4), "", ints(1, 1, 2, 3), mode="linear", **crop)
    return checked(g)


def reductions() -> Files:
    g = Graph(opset=23)
    x, image = g.input("x", 3, 5), g.input("image", 1, 2, 4, 5)
    for kind in "Sum", "Mean", "Prod", "Max", "Min":
        g.output(f"Reduce{kind}", x, ints(1))
    ties = g.fed("ties", floats(2, 1, 5, 1, 5, 3))
    g.output("ArgMax", ties)
    g.output("ArgMin", ties, select_last_index=1)
    g.output("Softmax", x)
    g.output("LogSoftmax", x)
    g.output("LayerNormalization", x, g.noise(5), g.noise(5), epsilon=0.01)
    g.output("RMSNormalization", x, g.noise(5), epsilon=0.01)
    g.output("CumSum", x, np.int64(1))
    g.output("CumSum", x, np.int64(0), exclusive=1, reverse=1)
    g.keep(*g.several(2, "MaxPool", image, kernel_shape=[2, 2], strides=[1, 2], dilations=[2, 1]))
    for counts_padding in 0, 1:
        window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
        g.output("AveragePool", image, count_include_pad=counts_padding, **window)
    g.output("Det", g.input("squares", 2, 3, 3))
    return checked(g)


def products() -> Files:
    g = Graph(opset=23)
    x, residual = g.input("x", 3, 5), g.input("residual", 3, 18)
    g.output("Tanh", g("Add", g("Gemm", x, g.noise(5, 18), g.noise(18)), residual))
    g.output("Add", g("PRelu", g("MatMul", x, g.noise(5, 18)), g.noise(18)), residual)
    q, k, v = g.input("q", 1, 2, 3, 4), g.input("k", 1, 2, 5, 4), g.input("v", 1, 2, 5, 4)
    g.output("MatMul", q, g("Transpose", v, perm=[0, 1, 3, 2]))
    g.output("Attention", q, k, v, x)
    scores = g("Mul", g("MatMul", k, g("Transpose", q, perm=[0, 1, 3, 2])), np.float32(0.7))
    g.output("MatMul", g("Softmax", scores), q)
    return checked(g)


def hidden_rows() -> Files:
    """Attention in which one query sees no key, with each guard against the NaN that follows."""
    g = Graph()
    mask = g.fed("mask", np.where(np.tri(3, 4, -1), g.noise(3, 4), np.float32(-np.inf)))
    k, v, zero = g.input("k", 1, 1, 2, 4), g.input("v", 1, 1, 4, 2), np.float32(0)
    for guard in "nan", "rows":
        scores = g("Add", g("MatMul", g.input(f"q_{guard}", 1, 1, 3, 2), k), mask)
        weights = g("Softmax", scores)
        if guard == "nan":
            is_hidden = g("IsNaN", weights)
        else:
            is_hidden = g("Equal", g("ReduceMax", scores, ints(3)), np.float32(-np.inf))
        g.output("MatMul", g("Where", is_hidden, zero, weights), v)
    return checked(g)


def recurrent() -> Files:
    g = Graph()
    x, lengths = g.input("x", 3, 2, 4), g.fed("lengths", np.array([3, 2], np.int32))
    h, c = g.input("h", 2, 2, 3), g.input("c", 2, 2, 3)
    lstm = g.noise(2, 12, 4), g.noise(2, 12, 3), g.noise(2, 24), lengths, h, c, g.noise(2, 9)
    g.keep(*g.several(3, "LSTM", x, *lstm, hidden_size=3, direction="bidirectional"))
    g.output("LSTM", x, g.noise(1, 8, 4), g.noise(1, 8, 2), hidden_size=2, input_forget=1, clip=0.5)
    gru = g.noise(1, 9, 4), g.noise(1, 9, 3), g.noise(1, 18)
    g.output("GRU", x, *gru, hidden_size=3, direction="reverse")
    g.output("GRU", x, *gru, hidden_size=3, linear_before_reset=1)
    g.output("RNN", x, g.noise(1, 3, 4), g.noise(1, 3, 3), hidden_size=3, activations=["Relu"])
    return checked(g)


def selection() -> Files:
    g = Graph()
    x = g.input("x", 2, 6)
    for largest in 0, 1:
        g.keep(*g.several(2, "TopK", x, ints(3), largest=largest))
    g.output("NonZero", g("Less", x, np.float32(0)))
    g.keep(*g.several(2, "Unique", g.fed("rows", ints(3, 1, 0, 2, 3, 1, 0, 1).reshape(4, 2)), axis=0))
    boxes = g.fed("boxes", floats(1, 1, 2, 2, 1, 1.1, 2, 2.2, 5, 5, 6, 7, 1.9, 1, 3, 2).reshape(1, 4, 4))
    scores = g.input("scores", 1, 2, 4)
    for centred in 0, 1:
        g.output(
            "NonMaxSuppression", boxes, scores, ints(3), floats(0.3), floats(-0.8), center_point_box=centred
        )
    return checked(g)


def fourier() -> Files:
    g = Graph()
    g.output("DFT", g.input("even", 2, 8, 2))
    g.output("DFT", g.input("prime", 1, 7, 2), inverse=1)
    return checked(g)


def denormals() -> Files:
    g = Graph()
    g.output("Sign", g("Mul", g.input("x", 5), np.float32(1e-39)))
    return checked(g)


def random() -> Files:
    """No other engine has these draws, but a file must repeat them on every CPU and in every release."""
    g = Graph()
    x = g.input("x", 9)
    for op in "RandomUniformLike", "RandomNormalLike":
        g.output("Add", x, g(op, x, seed=5.0))
    program = ferrule.compile(g.model())
    instance = program.instance()
    feeds = [{x: g.noise(9)} for _ in range(3)]
    return with_saved_state(recorded(program, [(each, instance.run(each)) for each in feeds]))


MAKERS = [
    unary,
    binary,
    types,
    movement,
    resizes,
    reductions,
    products,
    hidden_rows,
    recurrent,
    selection,
    fourier,
    denormals,
    random,
]

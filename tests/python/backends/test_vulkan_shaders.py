"""Each shader against ONNX Runtime or NumPy, at sizes around its tiles."""

import itertools
import math

import numpy as np
import pytest
from onnx import TensorProto, helper
from vulkan_support import Graph

import ferrule
from seeded import reals
from support import assert_agrees, integers

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = np.array([0, 1, 0.5, 1.5, 2.5, 88.5, 89.3, 1e30, 3.4e38, np.inf, np.nan], np.float32)


def extremes(dtype):
    limits = np.iinfo(dtype)
    drawn = np.random.default_rng(0).integers(limits.min, limits.max, 12, dtype)
    small = np.array([0, 1, 2, 7, 31, 33, 63, -1, -3]).astype(dtype)
    return np.concatenate([np.array([limits.min, limits.max], dtype), small, drawn, drawn >> dtype(5)])


def assert_same_as_cpu(graph):
    """For types that ONNX Runtime lacks, and overflow that it leaves open. Other tests vouch for the CPU."""
    assert_agrees(graph.run(), ferrule.compile(graph.model()).instance().run(graph.feeds), tolerance=0)


def test_dense_layers_and_matrix_products():
    g = Graph()
    for m, k, n in [
        (1, 1, 1),
        (1, 70, 130),
        (5, 3, 7),
        (31, 17, 63),
        (33, 47, 65),
        (61, 35, 125),
        (64, 16, 128),
        (2, 9000, 3),
    ]:
        x = g.input(reals(m, k))
        g.output("Relu", g.step("Gemm", x, reals(k, n), reals(n)))
        g.output("MatMul", x, g.step("Transpose", g.input(reals(n, k, seed=1))))
    g.output("MatMul", g.input(reals(2, 1, 9, 5)), g.input(reals(3, 5, 11)))
    g.output("MatMul", g.input(reals(2, 1, 30, 5)), g.input(reals(3, 5, 61)))
    g.output("MatMul", g.input(reals(4, 0)), g.input(reals(0, 9)))
    g.check()


def test_convolutions():
    g = Graph()
    x = g.input(reals(2, 6, 11, 13))
    for outputs, groups in [(62, 1), (122, 2), (5, 1), (18, 2), (6, 3), (6, 6), (12, 6)]:
        for window in [{}, {"strides": [2, 3], "pads": [1, 0, 2, 3]}, {"dilations": [2, 3], "pads": [4] * 4}]:
            g.output("Conv", x, reals(outputs, 6 // groups, 3, 2), reals(outputs), group=groups, **window)
            g.output("ConvTranspose", x, reals(6, outputs // groups, 3, 2), group=groups, **window)
    g.output("Conv", g.input(reals(1, 20, 50)), reals(20, 1, 5), group=20, pads=[4, 0])
    g.output("Conv", g.input(reals(1, 3, 5, 6, 7)), reals(9, 3, 2, 3, 2), strides=[2, 1, 2], pads=[1] * 6)
    g.output("Conv", x, g.input(reals(34, 3, 2, 3)), group=2)
    g.output("Conv", x, reals(6, 1, 1, 1), group=6)
    g.output("Conv", x, reals(63, 6, 1, 1))
    residual = g.input(reals(2, 9, 11, 13))
    before = g.step("Add", g.step("Conv", x, reals(9, 6, 1, 1), reals(9)), residual)
    g.output("Add", g.step("PRelu", before, reals(9, 1, 1)), residual)
    g.check()


def test_pools():
    g = Graph()
    for shape in [(2, 5, 17), (1, 3, 9, 12), (1, 2, 5, 6, 7)]:
        x, rank = g.input(reals(*shape)), len(shape) - 2
        for stride, pad, ceil in [(1, 0, 0), (2, 1, 0), (2, 1, 1)]:
            window = {"kernel_shape": [3] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank}
            g.output("MaxPool", x, ceil_mode=ceil, **window)
            for counts in (0, 1):
                g.output("AveragePool", x, ceil_mode=ceil, count_include_pad=counts, **window)
        g.output("MaxPool", x, kernel_shape=[2] * rank, dilations=[2] * rank, pads=[1] * 2 * rank)
        g.output("GlobalAveragePool", x)
    g.check()


def test_resizes():
    g = Graph()
    x = g.input(reals(1, 3, 7, 10))
    places = ["half_pixel", "asymmetric", "align_corners"]
    for mode, place in itertools.product(["nearest", "linear", "cubic"], places):
        rule = {"mode": mode, "coordinate_transformation_mode": place}
        g.output("Resize", x, "", np.float32([1, 1, 2, 1.5]), **rule)
        g.output("Resize", x, "", "", integers(1, 3, 5, 23), **rule)
    g.output("Resize", x, "", "", integers(1, 3, 3, 4), mode="linear", antialias=1)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    g.output(
        "Resize",
        x,
        np.float32([0, 0, -0.2, 0.3, 1, 1, 0.8, 1.4]),
        "",
        integers(1, 3, 6, 6),
        mode="linear",
        **crop,
    )
    g.check()


def test_reductions_softmax_and_norms():
    g = Graph()
    for shape in [(3, 5, 1), (2, 67, 9), (3, 2, 515), (1, 2, 20011)]:
        x = g.input(reals(*shape))
        for axes in [integers(2), integers(1), integers(0, 2), integers(0, 1, 2)]:
            for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"):
                g.output(op, x, axes)
        for axis in (1, 2):
            g.output("Softmax", x, axis=axis)
            g.output("LogSoftmax", x, axis=axis)
            for op, last in itertools.product(["ArgMax", "ArgMin"], [0, 1]):
                g.output(op, g.step("Round", x), axis=axis, select_last_index=last)
        g.output("LayerNormalization", x, reals(shape[2]), reals(shape[2], seed=1))
        g.output("InstanceNormalization", x, reals(shape[1]), reals(shape[1], seed=1))
    g.output("ReduceProd", g.input(reals(4, 9)), integers(1))
    g.output("ReduceSum", g.input(reals(4, 0)), integers(1))
    g.check()


@pytest.mark.parametrize("masked", [-np.inf, -3.4e38])
def test_attention(masked):
    g = Graph()
    for queries, keys, depth, columns in [(1, 1, 1, 1), (9, 63, 8, 5), (7, 130, 33, 70)]:
        q, k = g.input(reals(2, 3, queries, depth)), g.input(reals(2, 3, depth, keys, seed=1))
        mask = np.zeros((2, 1, queries, keys), np.float32)
        mask[1, ..., : keys * 2 // 3] = masked
        mask[0, 0, 0] = masked
        scores = g.step("Add", g.step("Mul", g.step("MatMul", q, k), np.float32(0.3)), g.input(mask))
        g.output("MatMul", g.step("Softmax", scores), g.input(reals(2, 3, keys, columns, seed=2)))
    g.check()


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.bool_, np.float16])
def test_data_movement(dtype):
    g = Graph()
    array = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 200, (3, 5, 7)).astype(dtype)
    x = g.input(array * (2**40 + 1) if dtype is np.int64 else array)
    g.output("Concat", g.step("Transpose", x, perm=[0, 2, 1]), g.input(array.reshape(3, 7, 5)), axis=1)
    g.output("Slice", x, integers(-1, 1), integers(-9, 6), integers(1, 2), integers(-2, 3))
    g.output("Gather", x, g.input(integers(0, -5, 4, 2).reshape(2, 2)), axis=1)
    g.output("Gather", x, g.input(np.int32([6, -1])), axis=2)
    g.output("GatherND", x, g.input(integers(0, 1, 6, -1, 4, 0).reshape(2, 3)))
    if dtype is not np.bool_:
        g.output("Where", g.input(reals(5, 1) > 0), x, array[0, 0])
    if dtype is not np.float16:
        for mode in ("constant", "edge", "reflect", "wrap"):
            g.output("Pad", x, integers(0, 2, 3, 1, 0, 4), array[0, 0, 1], mode=mode)
    g.check()


def test_functions_are_accurate_over_their_whole_range():
    functions = {
        **{name.title(): getattr(np, name) for name in ["exp", "log", "sqrt", "reciprocal", "sign", "round"]},
        **{name.title(): getattr(np, name) for name in ["floor", "ceil", "abs"]},
        **{name.title(): getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
        **{f"A{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
        "Erf": np.vectorize(math.erf),
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Softplus": lambda x: np.logaddexp(0, x),
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
        "Relu": lambda x: np.maximum(x, 0),
    }
    sizes = np.concatenate([SPECIAL, np.geomspace(1e-30, 1e37, 700), np.linspace(0, 12, 1200)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    g = Graph()
    name = g.input(x)
    for op in functions:
        g.output(op, name)
    for got, (op, function) in zip(g.run().values(), functions.items(), strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(got, expected, rtol=4e-6, atol=1e-37, err_msg=op)


def test_binary_operators_on_floats():
    values = np.concatenate([SPECIAL[:7], SPECIAL[-2:], np.float32([2, 3, 7, 1e-3, 1e9])])
    a = np.concatenate([values, -values])[:, None]
    functions = {"Add": np.add, "Mul": np.multiply, "Div": np.divide, "Pow": np.power, "Mod": np.fmod}
    functions |= {"Min": np.minimum, "Max": np.maximum, "Less": np.less, "Equal": np.equal}
    g = Graph()
    names = g.input(a), g.input(a.T)
    for op in functions:
        g.output(op, *names, **({"fmod": 1} if op == "Mod" else {}))
    for got, (op, function) in zip(g.run().values(), functions.items(), strict=True):
        with np.errstate(all="ignore"):
            expected = function(a, a.T)
        np.testing.assert_allclose(got, expected, rtol=2e-5 if op == "Pow" else 2e-7, atol=1e-37, err_msg=op)


def test_a_long_chain_of_many_inputs():
    g = Graph(opset=20)
    y = g.input(reals(3, 5, 7))
    for i, shape in enumerate([(7,), (5, 1), (3, 1, 1), (3, 5, 7), (), (1, 7), (3, 1, 7), (5, 7), (7,)]):
        y = g.step(["Add", "Mul", "Sub"][i % 3], y, g.input(reals(*shape, seed=i)))
        y = g.step(["Gelu", "HardSwish", "LeakyRelu", "HardSigmoid"][i % 4], y)
    g.output("Gelu", y, approximate="tanh")
    g.check()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact(dtype):
    g, values = Graph(), extremes(dtype)
    a, b, divisor = g.input(values[:, None]), g.input(values), g.input(values[values != 0])
    for op in ("Add", "Sub", "Mul", "Min", "Max", "BitwiseAnd", "BitwiseXor", "Less", "LessOrEqual", "Equal"):
        g.output(op, a, b)
    for op, attributes in [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]:
        g.output(op, a, divisor, **attributes)
    for op in ("Abs", "Sign", "BitwiseNot", *(("Neg", "Relu") if values.min() < 0 else ())):
        g.output(op, b)
    for direction in ("LEFT", "RIGHT") if values.min() == 0 else ():
        g.output("BitShift", a, b, direction=direction)
    assert_same_as_cpu(g)


def test_casts_are_exact():
    g = Graph()
    ties = [2049, 2051, 65519, 65520, 2**-25, 3 * 2**-25, 6e-5, 1 + 2**-8, 2**31, 2**63, 1.5 * 2**63, 2**64]
    numbers = np.concatenate([SPECIAL, np.float32(ties), reals(50) * 300])
    numbers = np.concatenate([numbers, -numbers])
    with np.errstate(over="ignore"):
        sources = [numbers, numbers.astype(np.float16), np.array([True, False]), *map(extremes, INTEGERS)]
    for array in [*sources, integers(2**24 + 1, 2**24 + 3, 2**40 + 2**16 + 1)]:
        x = g.input(array)
        for dtype in {np.float32, np.float16, np.bool_, *INTEGERS} - {array.dtype.type}:
            g.output("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    g.output("Cast", g.step("Cast", g.input(numbers), to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
    assert_same_as_cpu(g)

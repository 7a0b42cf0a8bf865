"""Models that come quantised run on the integer kernels, and give ONNX Runtime's results."""

import numpy as np
import pytest
from onnx.helper import make_node

import ferrule
from quantised_support import BYTE_TYPE_PAIRS, assert_as_runtime, build, codes, one_node, scales
from seeded import reals

PADDED = {"pads": [1, 1, 1, 1]}


def assert_on_narrow_kernels(model, feeds, tolerance=1e-4):
    assert_as_runtime(model, feeds, tolerance)
    summary = ferrule.compile(model).summary()
    kernels = summary["methods"][0]["kernels"]
    assert "NarrowConv" in kernels and not kernels.keys() & {"Conv", "Dense", "MatMul"}
    return summary


@pytest.mark.parametrize(("x_type", "w_type"), BYTE_TYPE_PAIRS)
def test_integer_matrix_products(x_type, w_type):
    operands = [codes(x_type, 2, 7, 70), codes(w_type, 70, 33), codes(x_type), codes(w_type, 33)]
    assert_on_narrow_kernels(*one_node("MatMulInteger", operands))


@pytest.mark.parametrize(("weights", "group"), [((20, 8, 3, 3), 1), ((8, 1, 3, 3), 8), ((6, 4, 1, 2), 2)])
@pytest.mark.parametrize(("x_type", "w_type"), BYTE_TYPE_PAIRS)
def test_integer_convolutions(x_type, w_type, weights, group):
    operands = [codes(x_type, 2, 8, 9, 11), codes(w_type, *weights), codes(x_type), codes(w_type)]
    assert_on_narrow_kernels(*one_node("ConvInteger", operands, group=group, strides=[1, 2], **PADDED))


@pytest.mark.parametrize(("weights", "group"), [((24, 16, 3, 3), 1), ((16, 1, 3, 3), 16)])
def test_a_convolution_between_dequantise_and_quantise_is_one_step(weights, group):
    # Scales that are powers of two keep every sum exact, so that no code can round the other way.
    count = weights[0]
    values = {
        "x": codes(np.uint8, 1, 16, 9, 11),
        "w": codes(np.int8, *weights),
        "b": np.arange(count, dtype=np.int32) * 100 - 900,
        "x_scale": np.float32(2**-4),
        "w_scale": np.float32(2.0 ** -(6 + np.arange(count) % 3)),
        "y_scale": np.float32(2**-1),
        "zero": np.uint8(100),
    }
    values["b_scale"] = values["x_scale"] * values["w_scale"]
    nodes = [
        make_node("DequantizeLinear", ["x", "x_scale", "zero"], ["real_x"]),
        make_node("DequantizeLinear", ["w", "w_scale"], ["real_w"], axis=0),
        make_node("DequantizeLinear", ["b", "b_scale"], ["real_b"], axis=0),
        make_node("Conv", ["real_x", "real_w", "real_b"], ["sums"], group=group, **PADDED),
        make_node("Relu", ["sums"], ["active"]),
        make_node("QuantizeLinear", ["active", "y_scale", "zero"], ["y"]),
    ]
    summary = assert_on_narrow_kernels(*build(nodes, values, ["x"]))
    assert summary["methods"][0]["kernels"].keys() <= {"NarrowConv", "Copy"}


@pytest.mark.parametrize(
    ("between", "bounds", "step", "is_folded"),
    [
        ("Clip", (-3, 6), 0.5, True),
        ("Identity", (), 0.5, True),
        ("Relu", (), 0.5, True),
        ("Clip", (-3, 6), 0.25, False),
        ("Abs", (), 0.5, False),
    ],
)
def test_codes_that_are_only_clipped_stay_codes(between, bounds, step, is_folded):
    limits = {f"limit_{i}": np.float32(bound) for i, bound in enumerate(bounds)}
    values = {
        "x": codes(np.uint8, 9, 40),
        "w": codes(np.int8, 40, 24),
        "zero": np.uint8(100),
        "w_zero": np.int8(0),
    }
    values |= {"small": np.float32(2**-6), "half": np.float32(0.5), "step": np.float32(step), **limits}
    nodes = [
        make_node("QLinearMatMul", ["x", "small", "zero", "w", "small", "w_zero", "half", "zero"], ["codes"]),
        make_node("DequantizeLinear", ["codes", "half", "zero"], ["real"]),
        make_node(between, ["real", *limits], ["changed"]),
        make_node("QuantizeLinear", ["changed", "step", "zero"], ["y"]),
    ]
    summary = assert_on_narrow_kernels(*build(nodes, values, ["x"]))
    assert (summary["methods"][0]["kernels"] == {"NarrowConv": 1}) == is_folded


@pytest.mark.parametrize("rows", [1, 13])
def test_four_bit_weights_are_multiplied_as_they_are_stored(rows):
    operands = [reals(rows, 256), codes(np.uint8, 48, 8, 16), scales(48, 8), codes(np.uint8, 48, 4)]
    model, feeds = one_node("com.microsoft.MatMulNBits", operands, K=256, N=48, bits=4, block_size=32)
    assert assert_on_narrow_kernels(model, feeds)["weight_bytes"] < 0.75 * 256 * 48
    assert ferrule.check(model, inputs=feeds, precision="int8", tolerance=1e-2)

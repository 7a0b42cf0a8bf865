"""The standard's quantised operators."""

import numpy as np
import onnx
import pytest
from graphs import specification
from onnx.helper import make_node

import ferrule
from quantised_support import (
    BYTE_TYPE_PAIRS,
    BYTE_TYPES,
    assert_as_runtime,
    assert_as_specified,
    assert_gives,
    build,
    codes,
    one_node,
    run,
    scales,
)
from seeded import reals
from support import parse_model

SHAPE = (3, 7, 5)
GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((7,), {}),
    ((5,), {"axis": -1}),
    ((3, 2, 5), {"block_size": 4}),
    ((3, 7, 1), {"block_size": 5, "axis": 2}),
    ((1, 7, 5), {"block_size": 64, "axis": 0}),
]


@pytest.mark.parametrize("dtype", [*BYTE_TYPES, np.int16, np.uint16, "int4", "uint4", "int2", "uint2"])
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES, ids=str)
def test_round_trip_at_each_granularity(dtype, shape, attributes):
    nodes = [
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"], **attributes),
        make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"], **attributes),
    ]
    values = {"x": reals(*SHAPE), "scale": scales(*shape, about=0.2), "zero": codes(dtype, *shape)}
    model, feeds = build(nodes, values, ["x"], opset=25)
    (assert_as_specified if str(dtype).endswith("int2") else assert_as_runtime)(model, feeds)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, "int4", "uint4"])
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES, ids=str)
def test_dequantises_weights(dtype, shape, attributes):
    inputs = [codes(dtype, *SHAPE), scales(*shape), codes(dtype, *shape)]
    assert_as_runtime(*one_node("DequantizeLinear", inputs, fed=(), **attributes))


@pytest.mark.parametrize("dtype", BYTE_TYPES)
def test_halves_go_to_even_before_the_zero_point_and_the_rest_saturates(dtype):
    x = np.array([-np.inf, -1e30, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1e30, np.inf], np.float32)
    assert_as_runtime(*one_node("QuantizeLinear", [x, np.float32(1), dtype(3)], fed=(0, 1, 2)))


def test_output_dtype_gives_four_bits_without_a_zero_point():
    nodes = [
        make_node("QuantizeLinear", ["x", "scale"], ["q"], output_dtype=onnx.TensorProto.INT4),
        make_node("Transpose", ["q"], ["t"]),
        make_node("DequantizeLinear", ["t", "scale"], ["y"]),
    ]
    assert_as_runtime(*build(nodes, {"x": reals(4, 6), "scale": np.float32(0.1)}, ["x"]))


def test_the_scale_or_the_attribute_sets_the_precision_of_the_division():
    x, scale, zero = reals(500, low=-60, high=60).astype(np.float16), np.float16(0.0123), np.int16(0)
    coarse, fine = np.rint(x / scale), np.rint(x.astype(np.float32) / np.float32(scale))
    assert (coarse != fine).any()
    for expected, attributes in (coarse, {}), (fine, {"precision": onnx.TensorProto.FLOAT}):
        model, feeds = one_node("QuantizeLinear", [x, scale, zero], opset=23, **attributes)
        assert_gives(model, feeds, {"y": expected.astype(np.int16)})


@pytest.mark.parametrize(
    "x",
    [reals(4, 9), reals(5, low=1), reals(5, high=-1), reals(), np.zeros(3, np.float32), reals(0, 2)],
    ids=["mixed", "positive", "negative", "scalar", "zeros", "empty"],
)
def test_dynamic_quantisation(x):
    model, feeds = one_node("DynamicQuantizeLinear", [x], outputs=["y", "scale", "zero"])
    assert_as_runtime(model, feeds, tolerance=0)


def test_dynamic_quantisation_leaves_nan_out_of_its_range():
    x = np.float32([1, np.nan, -1, 2])
    model, feeds = one_node("DynamicQuantizeLinear", [x], outputs=["y", "scale", "zero"])
    assert_as_runtime(model, feeds, tolerance=0)


@pytest.mark.parametrize(("left", "right"), BYTE_TYPE_PAIRS)
@pytest.mark.parametrize("fed", [(0,), (0, 1, 2, 3)])
@pytest.mark.parametrize(
    ("a", "b", "b_zero"),
    [
        ((2, 3, 700), (700, 17), (17,)),
        ((2, 1, 3, 9), (4, 9, 5), (4, 1, 5)),
        ((9,), (9, 5), ()),
        ((3, 9), (9,), ()),
        ((0, 9), (9, 5), (1,)),
    ],
)
def test_integer_matmul(left, right, fed, a, b, b_zero):
    inputs = [codes(left, *a), codes(right, *b), codes(left), codes(right, *b_zero)]
    assert_as_runtime(*one_node("MatMulInteger", inputs, fed))


def test_integer_matmul_takes_a_zero_point_for_each_row():
    a, b, zero = codes(np.uint8, 4, 6), codes(np.int8, 6, 4), codes(np.uint8, 4)
    expected = (a.astype(np.int32) - zero[:, None]) @ b
    assert_gives(*one_node("MatMulInteger", [a, b, zero]), {"y": expected})


@pytest.mark.parametrize("depth", [258, 259, 517, 4099, 70001])
def test_the_largest_sums_are_exact_and_wrap_at_32_bits(depth):
    a, b = np.full((2, depth), 255, np.uint8), np.full((depth, 3), 127, np.int8)
    model, feeds = one_node("MatMulInteger", [a, b, None, np.int8(-128)])
    assert_gives(model, feeds, {"y": np.full((2, 3), 255 * 255 * depth).astype(np.int32)})


def test_the_largest_convolution_sums_are_exact():
    x, weights = np.full((1, 202, 3, 3), 255, np.uint8), np.full((2, 101, 3, 3), 255, np.uint8)
    expected = np.full((1, 2, 1, 1), 255 * 255 * 909, np.int32)
    assert_gives(*one_node("ConvInteger", [x, weights], group=2), {"y": expected})


CONVOLUTIONS = [
    ((2, 3, 7, 6), (4, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
    ((1, 140, 5, 5), (6, 70, 3, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
    ((2, 5, 9), (5, 1, 3), {"group": 5, "dilations": [2], "pads": [2, 2]}),
    ((1, 2, 4, 4, 4), (3, 2, 2, 2, 2), {}),
    ((1, 1, 700), (2, 1, 600), {}),
]


@pytest.mark.parametrize(("x", "weights", "attributes"), CONVOLUTIONS, ids=str)
def test_integer_convolution(x, weights, attributes):
    inputs = [codes(np.uint8, *x), codes(np.uint8, *weights), np.uint8(121), np.uint8(7)]
    assert_as_runtime(*one_node("ConvInteger", inputs, **attributes))


@pytest.mark.parametrize(("left", "right"), BYTE_TYPE_PAIRS)
@pytest.mark.parametrize(("x", "weights", "attributes"), CONVOLUTIONS, ids=str)
def test_quantised_convolution(left, right, x, weights, attributes):
    channels = weights[0]
    inputs = [codes(left, *x), scales(), left(100)]
    inputs += [codes(right, *weights), scales(channels), np.full(channels, 9, right)]
    inputs += [scales(about=1), left(64), codes(np.int16, channels).astype(np.int32)]
    assert_as_runtime(*one_node("QLinearConv", inputs, **attributes))


@pytest.mark.parametrize(("left", "right"), BYTE_TYPE_PAIRS)
@pytest.mark.parametrize("columns", [(), (17,)])
def test_quantised_matmul(left, right, columns):
    inputs = [codes(left, 2, 5, 40), scales(), left(100), codes(right, 40, 17), scales(*columns)]
    inputs += [codes(right, *columns), scales(about=0.5), left(64)]
    assert_as_runtime(*one_node("QLinearMatMul", inputs))


@pytest.mark.parametrize(("dtype", "bytes_each"), [(np.int8, 1), ("int4", 0.5), ("uint2", 0.25)])
@pytest.mark.parametrize("side", [192, 512])
def test_weights_stay_quantised_in_the_program(dtype, bytes_each, side):
    nodes = [
        make_node("DequantizeLinear", ["q", "scale"], ["w"]),
        make_node("MatMul", ["x", "w"], ["y"]),
    ]
    values = {"x": reals(2, side), "q": codes(dtype, side, side), "scale": scales(side)}
    model, feeds = build(nodes, values, ["x"], opset=25)
    assert len(bytes(ferrule.compile(model))) < side * side * bytes_each + 8192
    assert_as_specified(model, feeds)


def test_weights_are_expanded_one_at_a_time():
    layers, side = range(8), 128
    nodes = [make_node("DequantizeLinear", [f"q{i}", "scale"], [f"w{i}"]) for i in layers]
    nodes += [make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in layers]
    values = {f"q{i}": codes(np.int8, side, side, seed=i) for i in layers}
    model, feeds = build(nodes, values | {"x0": reals(1, side), "scale": scales(about=0.002)}, ["x0"], ["x8"])
    (method,) = ferrule.compile(model, shapes={"x0": (1, side)}).summary()["methods"]
    assert method["arena_bytes"] < 3 * side * side * 4
    assert_as_runtime(model, feeds)


def test_packed_weights_are_seen_by_both_branches():
    model = parse_model(
        """
        branches (bool c, float s) => (y) {
            y = If(c) <then_branch = a () => (u) { u = DequantizeLinear(q, s) },
                       else_branch = b () => (v) { w = DequantizeLinear(q, s) v = Neg(w) }>
        }""",
        21,
    )
    model.graph.initializer.append(onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [3], [-8, 7, 1]))
    for taken in True, False:
        assert_as_runtime(model, {"c": np.array(taken), "s": np.array(2, np.float32)})


@pytest.mark.parametrize("words", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
@pytest.mark.parametrize("grouping", [{"bits": 3}, {"radix": 3, "group_size": 39}], ids=str)
def test_packing_and_back(words, grouping):
    nodes = [
        make_node("Pack", ["x"], ["y"], axis=0, output_type=words, **grouping),
        make_node("Unpack", ["y", "count"], ["z"], axis=0, **grouping),
    ]
    values = {"x": codes(np.uint8, 50, 3) % 3, "count": np.int64(50)}
    assert_as_specified(*build(nodes, values, values, ["y", "z"], opset=29))


BLOCK_FORMATS = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17},
    64: {"nvfp4": 36, "q2_0": 18},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
    | {"iq4_xs": 136, "tq1_0": 54, "tq2_0": 66},
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [(name, elements, size) for elements, sizes in BLOCK_FORMATS.items() for name, size in sizes.items()],
)
def test_gguf_blocks_of_any_bytes_decode_exactly(name, elements, size):
    data = codes(np.uint8, 200 * size)
    attributes = {"format": f"gguf:{name}", "shape": [100, 2 * elements], "opset": 29}
    model, feeds = one_node("DequantizePacked", [data], **attributes)
    (expected,) = specification(model, feeds)
    # Random bytes make some scales denormal, and by default a call flushes those.
    fed = ferrule.compile(model).instance(keep_denormals=True)
    np.testing.assert_array_equal(fed.run(feeds)["y"], expected)
    program = ferrule.compile(one_node("DequantizePacked", [data], fed=(), **attributes)[0])
    np.testing.assert_array_equal(program.instance(keep_denormals=True).run({})["y"], expected)
    assert program.summary()["weight_bytes"] < data.nbytes + 4096


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DequantizeLinear", [codes(np.int8, 2, 3), scales(2)], {}, "scale has size 2, but must have 3"),
        ("DequantizeLinear", [codes(np.int8, 2, 9), scales(2, 2)], {"block_size": 4}, "must have 3"),
        ("DequantizeLinear", [codes(np.int8, 2, 9), scales(2, 2)], {"block_size": -1}, "a block cannot"),
        ("DequantizeLinear", [codes(np.int8, 2), scales(), np.uint8(0)], {}, "int8 and uint8"),
        ("QuantizeLinear", [reals(2), scales(), codes("int4")], {"output_dtype": 3}, "zero point is int4"),
        ("QuantizeLinear", [reals(2), scales()], {"output_dtype": 17}, "float8e4m3fn is not supported"),
        ("MatMulInteger", [codes(np.int16, 2, 2), codes(np.int8, 2, 2)], {}, "not int16"),
        (
            "MatMulInteger",
            [codes(np.int8, 2, 2), codes(np.int8, 2, 2), codes(np.int8, 2, 2)],
            {},
            "zero point",
        ),
        ("DequantizePacked", [codes(np.uint8, 50)], {"format": "gguf:iq1_s", "shape": [256]}, "gguf:iq1_s"),
        ("DequantizePacked", [codes(np.uint8, 17)], {"format": "gguf:q4_0", "shape": [32]}, "needs 18"),
        ("Neg", [codes("int4", 2)], {}, "int4 is not supported"),
    ],
)
def test_refuses_what_does_not_fit(op, inputs, attributes, message):
    with pytest.raises(ferrule.Error, match=message):
        run(*one_node(op, inputs, fed=(), **attributes))


def test_four_bit_results_of_a_branch_are_refused():
    branch = "g () => (z) { z = QuantizeLinear<output_dtype = 22>(s, s) }"
    text = f"""f (float[2] x, float s, bool c) => (y) {{
        zero = If<then_branch = {branch}, else_branch = {branch}>(c)
        q = QuantizeLinear(x, s, zero)
        y = DequantizeLinear(q, s, zero)
    }}"""
    with pytest.raises(ferrule.Error, match="cannot leave a branch"):
        ferrule.compile(parse_model(text, 21))


def test_four_bit_inputs_and_outputs_are_refused_by_name():
    with pytest.raises(ferrule.Error, match="int4"):
        ferrule.compile(parse_model("f (int4[2] q, float s) => (y) { y = DequantizeLinear(q, s) }", 21))
    text = "f (float[2] x, float s) => (int4[2] y) { y = QuantizeLinear<output_dtype = 22>(x, s) }"
    with pytest.raises(ferrule.Error, match="int4"):
        ferrule.compile(parse_model(text, 21))

"""ONNX Runtime's own quantised operators, against its kernels."""

import numpy as np
import pytest

import ferrule
from quantised_support import (
    BYTE_TYPE_PAIRS,
    BYTE_TYPES,
    assert_as_runtime,
    assert_gives,
    codes,
    one_node,
    scales,
)
from seeded import reals
from support import reference_session, run_reference

each_byte_type = pytest.mark.parametrize("dtype", BYTE_TYPES)


def check(op, inputs, tolerance=1e-4, **options):
    assert_as_runtime(*one_node(f"com.microsoft.{op}", inputs, **options), tolerance)


def parameters(dtype, about=0.02, seed=0):
    return [scales(about=about, seed=seed), dtype(np.iinfo(dtype).min + 120 + seed)]


def quantised(dtype, *shape, seed=0):
    return [codes(dtype, *shape, seed=seed), *parameters(dtype, seed=seed)]


@pytest.mark.parametrize("dtype", [*BYTE_TYPES, np.int16])
@pytest.mark.parametrize(("shape", "attributes"), [((), {}), ((4,), {"axis": 0})], ids=str)
def test_quantize_and_dequantize(dtype, shape, attributes):
    rest = [scales(*shape), codes(dtype, *shape)]
    check("QuantizeLinear", [reals(4, 5), *rest], **attributes)
    check("DequantizeLinear", [codes(dtype, 4, 5), *rest], **attributes)


@each_byte_type
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_binary(op, dtype):
    inputs = [*quantised(dtype, 3, 1, 9), *quantised(dtype, 4, 9, seed=1), *parameters(dtype, 0.04, 2)]
    check(op, inputs, fed=(0, 3))


@each_byte_type
@pytest.mark.parametrize(("op", "attributes"), [("QLinearSigmoid", {}), ("QLinearLeakyRelu", {"alpha": 0.3})])
def test_activation(op, attributes, dtype):
    every_code = np.arange(256).astype(dtype)
    check(op, [every_code, *parameters(dtype), *parameters(dtype, 0.01, 1)], **attributes)


@each_byte_type
@pytest.mark.parametrize(("opset", "axis"), [(13, -1), (13, 1), (11, 1)])
@pytest.mark.parametrize("scale", [1 / 256, 0.0071])
def test_softmax(dtype, opset, axis, scale):
    inputs = [*quantised(dtype, 2, 4, 5), np.float32(scale), dtype(np.iinfo(dtype).min)]
    model, feeds = one_node("com.microsoft.QLinearSoftmax", inputs, axis=axis)
    model.graph.node[0].attribute.add(name="opset", i=opset, type="INT")
    assert_as_runtime(model, feeds)


@each_byte_type
def test_where_and_concat(dtype):
    a, b, result = quantised(dtype, 3, 8), quantised(dtype, 1, 8, seed=1), parameters(dtype, seed=2)
    check("QLinearWhere", [reals(3, 1) > 0, *a, *b, *result], fed=(0, 1, 4))
    check("QLinearConcat", [*result, *a, *b, a[0], *result], fed=(2, 5), axis=0)


@each_byte_type
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": 1},
        {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 3], "auto_pad": "SAME_LOWER", "strides": [2, 2]},
    ],
    ids=str,
)
def test_average_pool(dtype, channels_last, attributes):
    inputs = [*quantised(dtype, 2, 5, 7, 6), *parameters(dtype, seed=1)]
    check("QLinearAveragePool", inputs, channels_last=channels_last, **attributes)


@each_byte_type
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("seed", [0, 1])
def test_global_average_pool(dtype, channels_last, seed):
    inputs = [*quantised(dtype, 9, 4, 2, 4), *parameters(dtype, seed=seed)]
    check("QLinearGlobalAveragePool", inputs, channels_last=channels_last)


@each_byte_type
@pytest.mark.parametrize("keep", [0, 1])
def test_reduce_mean(dtype, keep):
    """ONNX Runtime defines this one, but has no kernel for it."""
    x, scale, zero = quantised(dtype, 3, 4, 5)
    new_scale, new_zero = parameters(dtype, seed=1)
    mean = ((x.astype(np.float64) - zero) * scale).mean((0, 2), keepdims=bool(keep))
    inputs = [x, scale, zero, new_scale, new_zero]
    model, feeds = one_node("com.microsoft.QLinearReduceMean", inputs, axes=[0, -1], keepdims=keep)
    assert_gives(model, feeds, {"y": (np.rint(mean / new_scale) + new_zero).astype(dtype)})


@pytest.mark.parametrize(("left", "right"), BYTE_TYPE_PAIRS)
def test_channels_last_convolution(left, right):
    inputs = [*quantised(left, 2, 6, 7, 3), *quantised(right, 4, 3, 3, 3), *parameters(left, 0.3)]
    check("QLinearConv", inputs, channels_last=1, pads=[1, 1, 1, 1])


@pytest.mark.parametrize(("left", "right"), BYTE_TYPE_PAIRS)
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("gives_floats", [False, True])
def test_gemm(left, right, transposed, gives_floats):
    a, b = ((20, 3), (7, 20)) if transposed else ((3, 20), (20, 7))
    inputs = [*quantised(left, *a), codes(right, *b), scales(7), codes(right, 7)]
    inputs += [codes(np.int16, 7).astype(np.int32), *([] if gives_floats else parameters(left, 0.4))]
    check("QGemm", inputs, transA=transposed, transB=transposed, alpha=0.75)


@each_byte_type
@pytest.mark.parametrize("columns", [(), (7,)])
def test_products_that_give_floats(dtype, columns):
    weights, scale, zero = codes(dtype, 20, 7), scales(*columns), codes(dtype, *columns)
    check("DynamicQuantizeMatMul", [reals(2, 3, 20), weights, scale, zero, reals(7)])
    a, a_scale, a_zero = quantised(np.uint8, 2, 3, 20)
    check("MatMulIntegerToFloat", [a, weights, a_scale, scale, a_zero, zero, reals(7)], fed=(0, 2, 4))


@each_byte_type
@pytest.mark.parametrize("columns", [(), (24,)])
@pytest.mark.parametrize("has_past", [False, True])
def test_attention(dtype, columns, has_past):
    x, x_scale, x_zero = quantised(np.uint8, 2, 3, 8)
    inputs = [x, codes(dtype, 8, 24), reals(24), x_scale, scales(*columns, about=0.002)]
    inputs += [np.array([3, 2], np.int32), x_zero, codes(dtype, *columns)]
    if has_past:
        inputs[5] += 4
        options = {"fed": (0, 5, 8), "outputs": ["y", "present"], "unidirectional": 1}
        check("QAttention", [*inputs, reals(2, 2, 2, 4, 4)], num_heads=2, **options)
    else:
        check("QAttention", inputs, fed=(0, 5), num_heads=2)


def block_product(bits, depth, zeros, columns=5, block=16):
    blocks = -(-depth // block)
    zero = {
        "none": None,
        "packed": codes(np.uint8, columns, -(-blocks * bits // 8)),
        "float": reals(columns, blocks, low=0, high=8),
    }[zeros]
    packed = codes(np.uint8, columns, blocks, block * bits // 8)
    inputs = [reals(2, 3, depth), packed, scales(columns, blocks), zero]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block}


@pytest.mark.parametrize("depth", [16, 48, 40])
@pytest.mark.parametrize(
    ("bits", "zeros"), [*((bits, zeros) for bits in (2, 4, 8) for zeros in ("none", "packed")), (4, "float")]
)
def test_matmul_n_bits(bits, depth, zeros):
    inputs, attributes = block_product(bits, depth, zeros)
    check("MatMulNBits", [*inputs, None, reals(5)], **attributes)


def test_matmul_n_bits_with_reordered_groups():
    """With g_idx ONNX Runtime drops packed zero points, so it is given the same ones as floats."""
    (*inputs, packed), attributes = block_product(4, 64, "packed")
    floats = np.stack([packed & 15, packed >> 4], -1).reshape(5, 4).astype(np.float32)
    groups = np.random.default_rng(0).permutation(64).astype(np.int32) // 16
    plain, feeds = one_node("com.microsoft.MatMulNBits", [*inputs, floats, groups], **attributes)
    model, _ = one_node("com.microsoft.MatMulNBits", [*inputs, packed, groups], **attributes)
    expected = run_reference(reference_session(plain), feeds)
    assert_gives(plain, feeds, expected)
    assert_gives(model, feeds, expected)


def test_matmul_n_bits_in_half_precision():
    (a, packed, scale, zero), attributes = block_product(4, 48, "packed")
    check("MatMulNBits", [a.astype(np.float16), packed, scale.astype(np.float16), zero], 2**-10, **attributes)


def test_matmul_n_bits_keeps_its_weights_packed():
    inputs, attributes = block_product(4, 256, "packed", columns=256, block=32)
    model, _ = one_node("com.microsoft.MatMulNBits", inputs, **attributes)
    assert len(bytes(ferrule.compile(model, pack=False))) < sum(x.nbytes for x in inputs[1:]) + 8192


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
@pytest.mark.parametrize("has_zero", [False, True])
@pytest.mark.parametrize("width", [40, 33])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (1, 1), (0, 0)])
def test_gather_of_four_bit_blocks(dtype, has_zero, width, gather_axis, quantize_axis):
    shape = [20, width]
    blocks = [-(-extent // 16) if axis == quantize_axis else extent for axis, extent in enumerate(shape)]
    indices = np.array([[0, 19, -1], [17, -20, 99]])
    inputs = [codes(dtype, *shape), indices, scales(*blocks), codes(dtype, *blocks) if has_zero else None]
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    check("GatherBlockQuantized", inputs, fed=(1,), **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero", [False, True])
def test_gather_of_packed_bytes(bits, has_zero):
    zero = codes(np.uint8, 6, -(-3 * bits // 8)) if has_zero else None
    inputs = [codes(np.uint8, 6, 6 * bits), np.array([5, 0, -2], np.int32), scales(6, 3), zero]
    check("GatherBlockQuantized", inputs, fed=(1,), bits=bits, block_size=16)


@each_byte_type
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_dynamic_lstm(dtype, direction, per_channel, batch):
    sides, units = 1 + (direction == "bidirectional"), 4
    shape = (sides, 4 * units) if per_channel else (sides,)
    zero = np.full(shape, 0 if dtype == np.int8 else 128, dtype)
    inputs = [reals(5, batch, 6), codes(dtype, sides, 6, 4 * units), codes(dtype, sides, units, 4 * units)]
    inputs += [reals(sides, 8 * units), None, reals(sides, batch, units), reals(sides, batch, units, seed=1)]
    inputs += [reals(sides, 3 * units), scales(*shape, about=0.004), zero]
    inputs += [scales(*shape, about=0.004, seed=1), zero]
    options = {"fed": (0, 5, 6), "outputs": ["y", "h", "c"]}
    check("DynamicQuantizeLSTM", inputs, direction=direction, hidden_size=units, **options)

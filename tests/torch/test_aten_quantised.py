"""Quantised operators, against torch's definitions and ExecuTorch's."""

import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401 - defines the embeddings.
import torch

import ferrule
from operator_harness import (
    Case,
    assert_same,
    aten,
    constant,
    each_case,
    integers,
    normal,
    run,
    uniform,
    varying,
)

quantised = torch.ops.quantized_decomposed

X = normal(3, 4, 8)
CODES = integers(3, 4, 8, low=-128, high=128, dtype=torch.int8)
INT8 = (-128, 127, torch.int8)
RANGES = [
    INT8,
    (0, 255, torch.uint8),
    (-8, 7, torch.int8),
    (-(2**15), 2**15 - 1, torch.int16),
    (-(2**31), 2**31 - 1, torch.int32),
]


def coding(*shape, dtype=torch.float32):
    return uniform(*shape, low=0.01, high=0.05, dtype=dtype), integers(*shape)


CODINGS = [
    *(Case(quantised.quantize_per_tensor.default, X, 0.013, 3, *bounds) for bounds in RANGES),
    # Each lies about halfway between two codes, where a quotient rounds otherwise than a product.
    Case(quantised.quantize_per_tensor.default, (torch.arange(-100, 100) + 0.5) * 0.013, 0.013, 1, *INT8),
    Case(quantised.quantize_per_tensor.default, X.half(), 0.013, 3, *INT8),
    Case(quantised.quantize_per_tensor.tensor, X, *coding(1, dtype=torch.float64), *INT8),
    Case(
        quantised.quantize_per_tensor.tensor2, X, *coding(), torch.tensor(-20), torch.tensor(30), torch.int8
    ),
    *(
        Case(quantised.dequantize_per_tensor.default, CODES.to(t), 0.013, 3, low, high, t)
        for low, high, t in RANGES
    ),
    Case(quantised.dequantize_per_tensor.default, CODES, 0.013, 3, *INT8, out_dtype=torch.float16),
    Case(quantised.dequantize_per_tensor.tensor, CODES, *coding(1, dtype=torch.float64), *INT8),
    Case(
        quantised.dequantize_per_tensor.tensor2,
        CODES,
        *coding(),
        torch.tensor(-128),
        torch.tensor(127),
        torch.int8,
    ),
    *(
        case
        for axis in (0, 1, 2)
        for case in [
            Case(quantised.quantize_per_channel.default, X, *coding(X.shape[axis]), axis, *INT8),
            Case(quantised.dequantize_per_channel.default, CODES, *coding(X.shape[axis]), axis, *INT8),
        ]
    ),
    Case(quantised.quantize_per_channel.default, X, *coding(4, dtype=torch.float64), 1, *RANGES[-1]),
    Case(quantised.dequantize_per_channel.default, CODES, coding(3, dtype=torch.float64)[0], None, 0, *INT8),
    Case(quantised.quantize_per_token.default, X, *coding(3, 4, 1), *INT8),
    Case(quantised.dequantize_per_token.default, CODES, *coding(3, 4, 1), *INT8, torch.float32),
    Case(quantised.quantize_per_channel_group.default, X[0], *coding(4, 2), -8, 7, torch.int8, 4),
    Case(quantised.dequantize_per_channel_group.default, CODES[0], *coding(4, 2), *INT8, 4, torch.float32),
    Case(
        quantised.dequantize_per_channel_group.default,
        CODES[0],
        coding(4, 1)[0],
        None,
        *INT8,
        32,
        torch.float16,
    ),
    *(
        case
        for x in (X, X.abs() + 1, torch.zeros(2, 3))
        for case in [
            Case(quantised.choose_qparams.tensor, x, -128, 127, 1e-7, torch.int8),
            Case(quantised.choose_qparams_symmetric.tensor, x, 0, 255, 1e-7, torch.uint8),
            Case(quantised.choose_qparams_per_token.default, x, torch.int8),
            Case(quantised.choose_qparams_per_token_asymmetric.default, x, torch.int8),
        ]
    ),
    Case(aten.fake_quantize_per_tensor_affine.default, X, 0.013, 3, -128, 127),
    Case(
        aten.fake_quantize_per_tensor_affine.tensor_qparams,
        X,
        torch.tensor([0.1]),
        torch.tensor([2]).int(),
        0,
        15,
    ),
    Case(aten.fake_quantize_per_channel_affine.default, X, coding(4)[0], integers(4).int(), 1, -128, 127),
    Case(
        aten._weight_int8pack_mm.default, normal(3, 32), constant(CODES.view(3, 32)), constant(coding(3)[0])
    ),
]

BYTES, INDICES = integers(6, 8, low=0, high=256, dtype=torch.uint8), integers(2, 3, low=0, high=6)
EMBEDDINGS = [
    case
    for op, table, bounds in [
        (quantised.embedding_byte, BYTES.view(torch.int8), (-128, 127)),
        (quantised.embedding_4bit, BYTES, (-8, 7)),
        (quantised.embedding_2bit, BYTES, (-2, 1)),
    ]
    for case in [
        Case(op.default, constant(table), constant(coding(6)[0]), None, *bounds, INDICES),
        Case(
            op.dtype,
            varying(table, 0),
            constant(coding(6, 2)[0]),
            constant(integers(6, 2).float()),
            *bounds,
            INDICES,
            dtype=torch.float16,
        ),
    ]
]


@each_case(CODINGS + EMBEDDINGS)
def test_agrees_with_torch(case):
    case.check()


def test_add_is_the_sum_of_what_the_codes_stand_for():
    a, b = CODES.view(torch.uint8), CODES[0].view(torch.uint8)
    floats = [
        quantised.dequantize_per_tensor(x, *how, 0, 255, torch.uint8)
        for x, how in [(a, (0.02, 100)), (b, (0.03, 7))]
    ]
    (got,) = run(quantised.add.default, a, 0.02, 100, 0, 255, b, 0.03, 7, 0, 255, 0.037, 20, 5, 200)
    assert_same(got, quantised.quantize_per_tensor(sum(floats), 0.037, 20, 5, 200, torch.uint8))


def test_mixed_products_scale_the_rows_of_their_weights():
    x, codes, scales = normal(3, 4), CODES[0], coding(4)[0]
    assert_same(run(quantised.mixed_mm.default, x, codes, scales, None)[0], x @ (codes * scales[:, None]))
    x, scales = normal(3, 8), coding(4, 3)[0]
    expected = x @ (codes * scales.repeat_interleave(3, 1)[:, :8]).T
    assert_same(run(quantised.mixed_linear.default, x, codes, scales, None)[0], expected)


def test_an_index_outside_the_table_is_refused():
    case = Case(quantised.embedding_byte.default, BYTES, coding(6)[0], None, 0, 0, torch.tensor([-1]))
    case.check_refused("an index is negative")


def test_weights_stay_quantised_in_the_file(folder):
    builder = ferrule.ProgramBuilder(mode="aten")
    x = builder.placeholder("x", normal(1, 256))
    codes = builder.placeholder("codes", integers(256, 256, dtype=torch.int8), "parameter")
    weight = builder.call_operator(quantised.dequantize_per_tensor.default, (codes, 0.1, 0, *INT8))
    builder.output([builder.call_operator(aten.linear.default, (x, weight))])
    ferrule.compile(builder).save("m.fer")
    assert (folder / "m.fer").stat().st_size < 1.2 * 256 * 256

"""The floating-point operators that ONNX Runtime adds to ONNX, against ONNX Runtime."""

from __future__ import annotations

import itertools

import numpy as np
import onnx
import pytest
from graphs import assert_agrees, noise, runtime
from single_nodes import one_node

import ferrule

SIZES = [{"B": 2, "S": 3, "P": 2, "T": 5}, {"B": 1, "S": 1, "P": 6, "T": 7}]
X = "float[B, S, 8] x"
CONV = "float[B, 2, T, 4] x, float[3, 2, 3, 3] w, float[3] b"
GEMM = "float[B, 4] a, float[3, 4] b, float[3] c"


def microsoft(op: str, inputs: str, outputs: str = "y") -> onnx.ModelProto:
    return one_node(f"com.microsoft.{op}", inputs, outputs, opset=17)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Gelu", X),
        ("FastGelu", X),
        ("FastGelu", f"{X}, float[8] b"),
        ("BiasGelu", f"{X}, float[8] b"),
        ("QuickGelu", X),
        ("QuickGelu<alpha = 1.0>", X),
        *((f'FusedConv<activation = "{name}">', CONV) for name in ("Relu", "Tanh", "Sigmoid")),
        ('FusedConv<activation = "LeakyRelu", activation_params = [0.1]>', CONV),
        ('FusedConv<activation = "Clip", activation_params = [-1.0, 2.0]>', CONV),
        ('FusedConv<activation = "HardSigmoid", activation_params = [0.3, 0.4]>', CONV),
        ('FusedConv<activation = "Relu", pads = [1, 1, 1, 1]>', f"{CONV}, float[B, 3, T, 4] z"),
        *(
            (f'FusedGemm<transB = 1, alpha = 0.5, activation = "{name}"{parameters}>', GEMM)
            for name, parameters in [
                ("Relu", ""),
                ("Softplus", ""),
                ("Softsign", ""),
                ("Elu", ", activation_alpha = 0.7"),
                ("ThresholdedRelu", ", activation_alpha = 0.7"),
                ("Selu", ", activation_alpha = 0.7, activation_gamma = 1.2"),
                ("ScaledTanh", ", activation_alpha = 0.7, activation_beta = 1.2"),
                ("ParametricSoftplus", ", activation_alpha = 0.7, activation_beta = 1.2"),
            ]
        ),
        ("FusedMatMul<alpha = 0.25, transA = 1>", "float[B, 4, S] a, float[4, T] b"),
        ("FusedMatMul<transB = 1>", "float[B, S, 4] a, float[4] b"),
        (
            "FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>",
            "float[S, B, 2, 4] a, float[T, B, 2, 4] b",
        ),
        ("SkipLayerNormalization", f"{X}, float[S, 8] skip, float[8] g"),
    ],
)
def test_fused_operators(op: str, inputs: str) -> None:
    assert_agrees(microsoft(op, inputs), *SIZES)


def test_the_domain_need_not_be_declared() -> None:
    model = microsoft("Gelu", X)
    del model.opset_import[1]
    assert_agrees(model, *SIZES)


def test_bias_split_gelu() -> None:
    """ONNX Runtime has no CPU kernel for it, but has one for its parts."""

    def parts(_, feeds):
        left, right = np.split(feeds["x"] + feeds["b"], 2, axis=2)
        return [left * runtime(microsoft("Gelu", "float[B, S, 4] x"), {"x": right})[0]]

    assert_agrees(microsoft("BiasSplitGelu", f"{X}, float[8] b"), *SIZES, oracle=parts)


@pytest.mark.parametrize(("name", "beta"), [("Layer", "float[8] beta,"), ("SimplifiedLayer", "")])
def test_skip_norms_give_their_sum(name: str, beta: str) -> None:
    inputs = f"{X}, float[B, S, 8] skip, float[8] g, {beta} float[8] b"
    assert_agrees(microsoft(f"Skip{name}Normalization<epsilon = 0.1>", inputs, "y, _, _, sum"), *SIZES)


@pytest.mark.parametrize(
    ("op", "outputs"), [("LayerNormalization", "y"), ("SimplifiedLayerNormalization", "y, r")]
)
def test_norms_in_the_default_domain_before_it_had_them(op: str, outputs: str) -> None:
    assert_agrees(one_node(f"{op}<epsilon = 0.1, axis = -1>", f"{X}, float[8] g", outputs, opset=12), *SIZES)


@pytest.mark.parametrize("full", [False, True])
def test_embed_layer_normalization(full: bool) -> None:
    segments, table, rest = "int32[B, S] segments", "float[2, 8] kinds", "int32[B, S] mask, int32[1, S] at"
    if not full:
        segments = table = rest = "_"
    inputs = (
        f"int32[B, S] ids, {segments}, float[9, 8] words, float[6, 8] places, {table}, float[8] g, float[8] b"
    )
    given = {"ids": [[8, 0, 3], [1, 1, 2]], "segments": [[0, 1, 1], [0, 0, 1]], "at": [[5, 0, 2]]}
    model = microsoft("EmbedLayerNormalization", f"{inputs}, {rest}", "y, lengths, sum")
    assert_agrees(model, given | {"mask": [[1, 1, 0], [1, 0, 0]]})


MASKS = [
    ("_", None),
    ("int32[B] m", [4, 2]),
    ("int32[M] m", [5, 4, 1, 2]),
    ("int32[B, T] m", [[1, 1, 0, 1, 0], [0, 0, 1, 1, 1]]),
    ("int32[B, S, T] m", np.arange(30).reshape(2, 3, 5) % 3),
]


@pytest.mark.parametrize("options", ["scale = 0.3", "unidirectional = 1"])
@pytest.mark.parametrize(("mask", "values"), MASKS)
def test_attention_with_a_past(mask: str, values: object, options: str) -> None:
    inputs = f"{X}, float[8, 24] w, float[24] b, {mask}, float[2, B, 2, P, 4] past"
    assert_agrees(
        microsoft(f"Attention<num_heads = 2, {options}>", inputs, "y, present"), SIZES[0] | {"m": values}
    )


def test_attentions_past_is_appended_to_as_state() -> None:
    inputs = f"{X}, float[8, 24] w, float[24] b, _, float[2, B, 2, P, 4] past"
    model = microsoft("Attention<num_heads = 2, unidirectional = 1>", inputs, "y, present")
    program = ferrule.compile(model, state={"present": "past"}, dims={"P": (0, 16)})
    assert [state["update"] for state in program.summary()["methods"][0]["state"]] == ["append"]
    instance, past = program.instance(), np.zeros((2, 2, 2, 0, 4), np.float32)
    for length in (3, 1, 2):
        feeds = noise(model, B=2, S=length, P=0)
        y, past = runtime(model, feeds | {"past": past})
        del feeds["past"]
        np.testing.assert_allclose(instance.run(feeds)["y"], y, atol=1e-4 * (1 + abs(y).max()), rtol=0)
        np.testing.assert_allclose(instance.state["past"], past, atol=1e-4 * (1 + abs(past).max()), rtol=0)


def test_attention_with_a_bias_and_narrower_values() -> None:
    inputs = f"{X}, float[8, 22] w, float[22] b, _, _, float[1, 2, S, S] bias"
    assert_agrees(microsoft("Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 6]>", inputs), *SIZES)


def test_attention_on_left_padding_with_the_lowest_filter_value() -> None:
    op = "Attention<num_heads = 2, unidirectional = 1, mask_filter_value = -3.4028234e38>"
    model = microsoft(op, f"{X}, float[8, 24] w, float[24] b, int32[B, S] m")
    assert_agrees(model, SIZES[0] | {"m": [[0, 1, 1], [0, 0, 1]]})


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(("mask", "values"), [MASKS[0], MASKS[1], MASKS[3], MASKS[4]])
def test_multi_head_attention(mask: str, values: object, causal: int) -> None:
    model = microsoft(
        f"MultiHeadAttention<num_heads = 2, unidirectional = {causal}>",
        f"{X}, float[B, S, 8] k, float[B, S, 8] v, float[24] b, {mask}, float[B, 1, S, T] bias,"
        "float[B, 2, P, 4] past_k, float[B, 2, P, 4] past_v",
        "y, all_k, all_v",
    )
    assert_agrees(model, SIZES[0] | {"m": values}, *([SIZES[1]] if values is None else []))


@pytest.mark.parametrize(
    "others", ["float[B, T, 8] k, float[B, T, 8] v", "float[B, 2, T, 4] k, float[B, 2, T, 4] v"]
)
def test_multi_head_attention_across_sequences(others: str) -> None:
    assert_agrees(microsoft("MultiHeadAttention<num_heads = 2>", f"{X}, {others}, float[24] b"), *SIZES)


@pytest.mark.parametrize("inputs", ["float[B, S, 2, 3, 4] packed", f"{X}, float[B, T, 2, 2, 4] packed"])
def test_packed_multi_head_attention(inputs: str) -> None:
    """ONNX Runtime's CPU kernel takes the same values only when they are apart."""
    op = "MultiHeadAttention<num_heads = 2>"

    def apart(_, feeds):
        parts = [part.reshape(*part.shape[:2], 8) for part in np.moveaxis(feeds["packed"], 3, 0)]
        model = microsoft(op, f"{X}, float[B, T, 8] k, float[B, T, 8] v")
        return runtime(model, dict(zip("xkv", [feeds.get("x"), *parts][-3:], strict=True)))

    assert_agrees(microsoft(op, inputs), *SIZES, oracle=apart)


GROUPED_CALLS = [
    {"B": 2, "S": 4, "P": 0, "T": 4, "ends": [3, 1], "total": 4, "at": [[0, 1, 2, 3]] * 2},
    {"B": 2, "S": 1, "P": 5, "T": 6, "ends": [5, 2], "total": 6, "at": [[7], [1]]},
    {"B": 1, "S": 3, "P": 4, "T": 7, "ends": [6], "total": 7, "at": [[2, 9, 4]]},
    {"B": 1, "S": 1, "P": 9, "T": 4, "ends": [3], "total": 4, "at": [[3]]},
    {"B": 2, "S": 2, "P": 9, "T": 2, "ends": [1, 1], "total": 2, "at": [[3, 5], [4, 1]]},
]
ANGLES = "float[12, 8] cos, float[12, 8] sin"


@pytest.mark.parametrize(
    "qkv", ["float[B, S, 64] q, float[B, S, 32] k, float[B, S, 32] v", "float[B, S, 128] qkv, _, _"]
)
@pytest.mark.parametrize(
    ("options", "more"),
    [
        ("scale = 0.2", ""),
        ("causal = 0", ""),
        ("local_window_size = 2", ""),
        ("softcap = 1.5", ""),
        ("smooth_softmax = 1", ""),
        ("do_rotary = 1", ANGLES),
        ("do_rotary = 1, rotary_interleaved = 1", f"{ANGLES}, int64[B, S] at"),
        ("scale = 0.0", "_, _, _, float[B, 4, S, T] bias, float[4] sink"),
    ],
)
def test_group_query_attention(qkv: str, options: str, more: str) -> None:
    model = microsoft(
        f"GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {options}>",
        f"{qkv}, float[B, 2, P, 16] past_k, float[B, 2, P, 16] past_v, int32[B] ends, int32 total, {more}",
        "y, all_k, all_v",
    )
    assert_agrees(model, *GROUPED_CALLS)
    with pytest.raises(ferrule.Error, match="the length of the past"):
        ferrule.compile(model).instance().run(noise(model, **GROUPED_CALLS[1] | {"P": 2}))


def test_group_query_attention_on_a_cache_of_fixed_size_is_real_time() -> None:
    model = microsoft(
        "GroupQueryAttention<num_heads = 2, kv_num_heads = 1>",
        "float[1, 1, 16] q, float[1, 1, 8] k, float[1, 1, 8] v,"
        "float[1, 1, 9, 8] past_k, float[1, 1, 9, 8] past_v, int32[1] ends, int32 total",
        "y, all_k, all_v",
    )
    assert_agrees(model, *({"ends": [total - 1], "total": total} for total in (1, 4, 9, 10)))
    instance = ferrule.compile(model, state={"all_k": "past_k", "all_v": "past_v"}).instance()
    assert instance.is_real_time
    with pytest.raises(ferrule.Error, match="11"):
        ferrule.compile(model).instance().run(noise(model, ends=[3], total=11))


@pytest.mark.parametrize(("x", "interleaved"), list(itertools.product([X, "float[B, 2, S, 4] x"], [0, 1])))
@pytest.mark.parametrize(("at", "values"), [("int64[1] at", [2]), ("int64[B, S] at", [[0, 5, 2], [1, 1, 3]])])
@pytest.mark.parametrize(("part", "pairs"), [("", 2), (", num_heads = 2, rotary_embedding_dim = 2", 1)])
def test_rotary_embedding(x: str, interleaved: int, at: str, values: object, part: str, pairs: int) -> None:
    inputs = f"{x}, {at}, float[6, {pairs}] cos, float[6, {pairs}] sin"
    assert_agrees(
        microsoft(f"RotaryEmbedding<interleaved = {interleaved}{part}>", inputs), SIZES[0] | {"at": values}
    )


@pytest.mark.parametrize(
    ("op", "inputs", "name"),
    [
        ("Attention<num_heads = 2, do_rotary = 1>", f"{X}, float[8, 24] w", "do_rotary"),
        ("Attention<num_heads = 2, past_present_share_buffer = 1>", f"{X}, float[8, 24] w", "share_buffer"),
        (
            'GroupQueryAttention<num_heads = 2, kv_num_heads = 1, k_quant_type = "PER_TENSOR">',
            X,
            "k_quant_type",
        ),
        ("RotaryEmbedding<is_packed_batching = 1>", X, "is_packed_batching"),
        ('FusedConv<activation = "Mish">', CONV, "Mish"),
    ],
)
def test_names_the_option_that_it_lacks(op: str, inputs: str, name: str) -> None:
    with pytest.raises(ferrule.Error, match=f"{name}.* is not supported"):
        ferrule.compile(microsoft(op, inputs))

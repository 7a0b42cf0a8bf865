"""The default domain's attention, and the layers that stand beside it, with symbolic sizes."""

from __future__ import annotations

import numpy as np
import pytest
from graphs import assert_agrees, noise, specification
from single_nodes import one_node

import ferrule

SIZES = [{"B": 2, "S": 3, "K": 5, "P": 4, "T": 9}, {"B": 1, "S": 1, "K": 1, "P": 0, "T": 1}]
GROUPED = "float[B, 6, S, 4] q, float[B, 2, K, 4] k, float[B, 2, K, 3] v"
PAST = "float[B, 2, P, 4] past_k, float[B, 2, P, 3] past_v"


@pytest.mark.parametrize("attributes", ["scale = 0.3", "is_causal = 1", "softcap = 1.5"])
@pytest.mark.parametrize("mask", ["_", "bool[S, T] m", "float[B, 1, S, T] m", "float[6, S, T] m"])
def test_groups_masks_and_a_past(attributes: str, mask: str) -> None:
    model = one_node(f"Attention<{attributes}>", f"{GROUPED}, {mask}, {PAST}", "y, all_k, all_v")
    assert_agrees(model, *SIZES, oracle=specification)


def test_heads_side_by_side_agree_with_the_runtime_and_use_the_fused_kernel() -> None:
    model = one_node(
        "Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>",
        "float[B, S, 32] q, float[B, S, 16] k, float[B, S, 16] v",
    )
    assert_agrees(model, *SIZES, {"B": 3, "S": 37})
    assert "Attention" in ferrule.compile(model).summary()["methods"][0]["kernels"]


def test_numbers_and_sizes_of_heads_may_be_symbolic() -> None:
    model = one_node("Attention", "float[B, H, S, D] q, float[B, G, K, D] k, float[B, G, K, E] v")
    assert_agrees(
        model, SIZES[0] | {"H": 6, "G": 2, "D": 5, "E": 3}, SIZES[1] | {"H": 2, "G": 2, "D": 8, "E": 8}
    )


@pytest.mark.parametrize("mode", range(4))
def test_windows_lengths_and_a_short_mask_leave_zeros_where_nothing_is_seen(mode: int) -> None:
    model = one_node(
        f"Attention<left_window_size = 1, right_window_size = 1, qk_matmul_output_mode = {mode}>",
        f"{GROUPED}, float[S, M] m, _, _, int64[B] lengths",
        "y, _, _, scores",
        opset=25,
    )
    model.graph.node[0].output[1:3] = ["unused_k", "unused_v"]
    calls = [SIZES[0] | {"M": 4, "lengths": [4, 1]}, SIZES[0] | {"M": 5, "lengths": [0, 5]}]
    assert_agrees(model, *calls, oracle=specification)


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_other_floats(dtype: str) -> None:
    model = one_node("Attention<is_causal = 1>", GROUPED.replace("float", dtype))

    def in_doubles(_, feeds):
        wide = one_node("Attention<is_causal = 1>", GROUPED.replace("float", "double"))
        (y,) = specification(wide, {name: x.astype(np.float64) for name, x in feeds.items()})
        return [y.astype(feeds["q"].dtype)]

    assert_agrees(model, *SIZES, oracle=in_doubles)


def test_no_keys_give_zeros() -> None:
    model = one_node("Attention", GROUPED)
    y = ferrule.compile(model).instance().run(noise(model, B=1, S=2, K=0))["y"]
    np.testing.assert_array_equal(y, np.zeros((1, 6, 2, 3), np.float32), strict=True)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("x", ["float[B, 2, S, 6] x", "float[B, S, 12] x"])
def test_rotary_embedding(x: str, interleaved: int) -> None:
    op = f"RotaryEmbedding<interleaved = {interleaved}, num_heads = 2, rotary_embedding_dim = 4>"
    model = one_node(op, f"{x}, float[10, 2] cos, float[10, 2] sin, int64[B, S] at")
    assert_agrees(model, SIZES[0] | {"at": [[0, 9, 2], [3, 3, 1]]}, SIZES[1] | {"at": [[7]]})
    with pytest.raises(ferrule.Error, match="a position is negative, or is not under 10"):
        ferrule.compile(model).instance().run(noise(model, **SIZES[1], at=[[-1]]))


@pytest.mark.parametrize(("mode", "starts"), [("linear", [6, 0]), ("circular", [8, 20])])
def test_tensor_scatter(mode: str, starts: list[int]) -> None:
    inputs = "float[B, 2, T, 4] cache, float[B, 2, S, 4] update, int64[B] starts"
    model = one_node(f'TensorScatter<mode = "{mode}">', inputs, opset=24)
    assert_agrees(model, SIZES[0] | {"starts": starts}, SIZES[1] | {"starts": [0]}, oracle=specification)
    if mode == "linear":
        with pytest.raises(ferrule.Error, match="a place in the cache"):
            ferrule.compile(model).instance().run(noise(model, **SIZES[0], starts=[7, 0]))


@pytest.mark.parametrize("past", ["_", "float[B, 3, 4] past"])
def test_causal_conv_with_state(past: str) -> None:
    op = 'CausalConvWithState<dilation = 2, activation = "silu">'
    model = one_node(op, f"float[B, 3, S] x, float[3, 1, 3] w, float[3] b, {past}", "y, state", opset=29)
    assert_agrees(model, *SIZES, {"B": 1, "S": 0}, {"B": 2, "S": 11}, oracle=specification)


@pytest.mark.parametrize(("heads", "queries", "values"), [("", 4, 2), (", v_num_heads = 4", 2, 4)])
def test_linear_attention(heads: str, queries: int, values: int) -> None:
    model = one_node(
        f"LinearAttention<q_num_heads = {queries}, kv_num_heads = 2{heads}>",
        f"float[B, S, {3 * queries}] q, float[B, S, 6] k, float[B, S, {5 * values}] v,"
        f"float[B, {values}, 3, 5] past, float[B, S, {values}] decay, float[B, S, 1] beta",
        "y, state, states",
        opset=29,
    )
    assert_agrees(model, *SIZES, {"B": 2, "S": 0}, oracle=specification)


def test_grouped_matmul() -> None:
    inputs = "float[M, 4] x, float[3, 5, 4] w, int32[M, 2] groups, float[3, 5] b"
    model = one_node("GroupedMatMul<transB = 1>", inputs, opset=29)

    def formula(_, feeds):
        x, w, groups, b = feeds.values()
        return [np.einsum("mk,msnk->msn", x, w[groups]) + b[groups]]

    calls = [{"M": 3, "groups": [[0, 2], [1, 1], [2, 0]]}, {"M": 0}]
    assert_agrees(model, *calls, oracle=formula)

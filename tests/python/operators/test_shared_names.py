"""Inputs that share a dimension's name, and perhaps its size."""

import numpy as np
import onnx
import pytest
from graphs import assert_agrees, assert_same, parse

import ferrule


def ramp(*shape: int) -> np.ndarray:
    return np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def pair(node: str) -> onnx.ModelProto:
    return parse(f"(float[n,2] a, float[n,2] b) => (y) {{ {node} }}")


@pytest.mark.parametrize(
    ("node", "rows"),
    [
        ("y = Concat<axis=0>(a, b)", 5),
        ("y = Gemm<transB=1>(a, b)", 5),
        ("y = Add(a, b)", 1),
        ("s = Shape(a) z = Sub(s, s) part = Slice(b, z, s) y = Add(a, part)", 5),
    ],
)
def test_sizes_may_differ_wherever_the_graph_allows(node: str, rows: int) -> None:
    assert_agrees(pair(node), {"n": 3}, {"a": ramp(3, 2), "b": ramp(rows, 2)})


def test_the_axes_of_one_input_may_differ() -> None:
    assert_agrees(parse("(float[n,n] x) => (y) { y = Transpose(x) }"), {"x": ramp(2, 5)})


def test_sizes_that_must_be_equal_are_checked_by_their_name() -> None:
    instance = ferrule.compile(pair("y = Concat<axis=1>(a, b)")).instance()
    with pytest.raises(ferrule.Error, match=r'input "b".*n to 3'):
        instance.run([ramp(3, 2), ramp(4, 2)])


def test_a_bound_holds_for_all_that_have_the_name() -> None:
    program = ferrule.compile(pair("y = Concat<axis=0>(a, b)"), dims={"n": (1, 4)})
    assert program.instance().run([ramp(4, 2), ramp(1, 2)])["y"].shape == (5, 2)
    for rows in (5, 1), (1, 5):
        with pytest.raises(ferrule.Error, match="upper bound of n is 4"):
            program.instance().run([ramp(count, 2) for count in rows])


def test_a_state_takes_its_size_from_the_input_that_has_its_name() -> None:
    model = parse("(float[n,2] x, float[n,2] h) => (y, next) { y = Concat<axis=0>(x, h) next = Exp(h) }")
    instance, x = ferrule.compile(model, state={"next": "h"}).instance(), ramp(3, 2)
    for level in 0, 1:
        assert_same(instance.run([x]), [np.concatenate([x, np.full_like(x, level)])])


def test_a_mask_is_tied_to_its_scores_so_that_attention_is_fused() -> None:
    model = parse(
        """(float[b,s,4] q, float[b,t,4] k, float[b,1,t] mask, float[s] other) => (y, z) {
          keys = Transpose<perm=[0,2,1]>(k) scores = MatMul(q, keys) masked = Add(scores, mask)
          weights = Softmax(masked) y = MatMul(weights, k) z = Neg(other) }"""
    )
    assert_agrees(model, {"b": 2, "s": 3, "t": 5, "other": ramp(7)})
    assert "Attention" in ferrule.compile(model).summary()["methods"][0]["kernels"]


def test_names_are_believed_where_nothing_else_settles_a_rank() -> None:
    model = pair(
        """p = Size(a) q = Size(b) same = Equal(p, q)
           y = If(same) <then_branch = g () => (r) { r = Add(a, b) },
                         else_branch = g () => (s) { s = ReduceSum<keepdims=0>(a) }>"""
    )
    assert_same(ferrule.compile(model).instance().run([ramp(3, 2), ramp(3, 2)]), [2 * ramp(3, 2)])


def test_a_warning_is_given_once() -> None:
    model = parse("(float[n,2] a, float[n,2] b) => (double[n,4] y) { y = Concat<axis=1>(a, b) }")
    with pytest.warns(ferrule.CompileWarning) as given:
        ferrule.compile(model)
    assert len(given) == 1

"""A model's own functions."""

import numpy as np
import onnx
import pytest
from graphs import assert_agrees, assert_same, noise

import ferrule
import support


def with_functions(graph: str, *functions: str, opset: int = 18) -> onnx.ModelProto:
    """The functions are in the domain `own`, and follow `opset`, while the graph follows opset 18."""
    header = f'<domain: "own", opset_import: ["" : {opset}, "own" : 1]>'
    return support.parse_model(
        f'<ir_version: 10, opset_import: ["" : 18, "own" : 1]> test {graph}'
        + "".join(f"\n{header} {function}" for function in functions)
    )


def test_nested_calls_with_attribute_references_and_defaults() -> None:
    model = with_functions(
        "(float[n] x) => (t, u, v) { t = own.Outer<slope=0.5>(x) u = own.Inner(t) v = own.Bare(x) }",
        "Inner <alpha: float = 0.25> (x) => (y) { t = LeakyRelu<alpha: float = @alpha>(x) y = Add(t, x) }",
        "Outer <slope> (t) => (x) { u = own.Inner<alpha: float = @slope>(t) x = own.Inner(u) }",
        "Bare <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }",
    )
    assert_agrees(model, {"n": 9}, {"n": 0})


def test_inputs_may_be_left_out_and_outputs_may_be_inputs() -> None:
    model = with_functions(
        '(float[3] x, float k) => (a, b, c) { a, b = own.F(x, "", k) c = own.F(x, k) }',
        "F (x, low, high) => (y, x) { y = Clip(x, low, high) }",
    )
    x = np.float32([-1, 0, 1])
    assert_same(
        ferrule.compile(model).instance().run([x, np.array(0, np.float32)]), [x.clip(max=0), x, x.clip(min=0)]
    )


def test_subgraphs_in_functions_and_calls_in_subgraphs() -> None:
    model = with_functions(
        """(bool c, float[n] x) => (y) { y = If(c) <
             then_branch = g () => (float[n] p) { p = own.F<a=0.5>(x, c) },
             else_branch = g () => (float[n] q)
               { d = Not(c) p = own.F<a=2.0>(x, d) q = own.F<a=3.0>(p, c) }> }""",
        """F <a> (v, c) => (y) { x = Neg(v) y = If(c) <
             then_branch = g () => (float[n] p) { p = Elu<alpha: float = @a>(x) },
             else_branch = g () => (float[n] q) <float k = {4}> { q = Mul(v, k) }> }""",
    )
    assert_agrees(model, {"c": True, "n": 5}, {"c": False, "n": 6})


def test_overloads() -> None:
    model = with_functions(
        "(float[4] x) => (a, b) { a = own.F(x) b = own.F(x) }",
        "F (x) => (y) { y = Neg(x) }",
        "F (x) => (y) { y = Abs(x) }",
    )
    with pytest.raises(ferrule.Error, match='function "F" is defined twice'):
        ferrule.compile(model)
    model.functions[1].overload = model.graph.node[1].overload = "other"
    assert_agrees(model)


def test_a_function_follows_its_own_opset() -> None:
    model = with_functions(
        "(float[2,3,4] x) => (y) { y = own.F(x) }", "F (x) => (y) { y = Softmax(x) }", opset=11
    )
    powers = np.exp(noise(model)["x"])
    assert_same(
        ferrule.compile(model).instance().run(noise(model)), [powers / powers.sum((1, 2), keepdims=True)]
    )


def test_inner_names_stay_apart_from_the_graphs() -> None:
    model = with_functions(
        "(float[2] x) => (z) { y = own.F(x) z = Sub(y, x) }", "F (a) => (b) { t = Exp(a) b = Neg(t) }"
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[1].input[1] = "y/t"
    assert_agrees(model)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F (a) => (b) { b = own.G(a) }", "G (a) => (b) { b = own.F(a) }"], 'function "F" calls itself'),
        (["F (a) => (b) { t = Unheard(a) b = own.G(t) }"], r"Unheard \(1 node\), own.G \(1 node\)"),
        (["F (a) => (b) { b = Add(a, x) }"], 'nothing produces its input "y/x"'),
        (["F (a) => (b) { b = Softmax<axis=3>(a) }"], r'node "y/b" \(Softmax\)'),
        (
            ["F () => (b) { b = Constant<value_int=1>() }"],
            "has 1 inputs and 1 outputs, but its function has 0",
        ),
    ],
)
def test_contradictions_are_refused(functions: list[str], message: str) -> None:
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(with_functions("(float[2] x) => (y) { y = own.F(x) }", *functions))


def test_expansion_is_bounded() -> None:
    doubling = [f"F{i} (a) => (b) {{ t = own.F{i + 1}(a) b = own.F{i + 1}(t) }}" for i in range(40)]
    model = with_functions("(float[2] x) => (y) { y = own.F0(x) }", *doubling)
    model.graph.node[0].name = "long" * 5000
    with pytest.raises(ferrule.Error, match="past the limit nodes="):
        ferrule.compile(model)
    with pytest.raises(ferrule.Error, match="names of the model's functions' values are too long"):
        ferrule.compile(model, limits={"nodes": None})

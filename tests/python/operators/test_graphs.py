"""Graphs that are sloppy but have one meaning, and graphs that contradict themselves."""

import numpy as np
import onnx
import pytest
from graphs import assert_agrees, assert_same, noise, parse

import ferrule

X = np.array([-1, 2], np.float32)


def run(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    return ferrule.compile(model).instance().run([X])


def test_nodes_in_any_order() -> None:
    assert_same(run(parse("(float[2] x) => (y) { y = Add(a, b) b = Neg(a) a = Relu(x) }")), [X * 0])


def test_a_long_chain_in_reverse() -> None:
    count = 30_000
    nodes = " ".join(f"v{i + 1} = {'Identity' if i else 'Neg'}(v{i})" for i in reversed(range(count)))
    assert_same(run(parse(f"(float[2] v0) => (v{count}) {{ {nodes} }}")), [-X])


def test_unneeded_nodes_are_not_looked_at() -> None:
    assert_same(run(parse("(float[2] x) => (y) { y = Neg(x) a = Unheard(b, nowhere) b = Neg(a) }")), [-X])


def test_outputs_may_be_inputs_constants_and_each_other() -> None:
    model = parse("(float[2] x) => (x, w, y, z) <float[1] w = {5}> { y = Neg(x) z = Identity(y) }")
    assert_same(run(model), [X, np.float32([5]), -X, -X])


def test_an_initializer_listed_as_an_input_is_a_constant() -> None:
    model = parse("(float[2] x, float[1] w) => (y) <float[1] w = {5}> { y = Mul(x, w) }")
    assert_same(run(model), [X * 5])
    assert_same(ferrule.compile(model, constants={"w": 3}).instance().run([X]), [X * 3])


@pytest.mark.parametrize("unknown", [{}, {"dim_value": -1}, {"dim_param": "?"}])
def test_unknown_extents_are_independent(unknown: dict[str, object]) -> None:
    model = parse("(float[1,1] x) => (y) { y = Transpose(x) }")
    for extent in model.graph.input[0].type.tensor_type.shape.dim:
        extent.CopyFrom(onnx.TensorShapeProto.Dimension(**unknown))
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_same(ferrule.compile(model).instance().run([x]), [x.T])
    with pytest.raises(ferrule.Error, match="x_1"):
        ferrule.compile(model, dims={"x_1": (1, 2)}).instance().run([x])


def test_the_declared_output_type_wins_with_a_warning() -> None:
    with pytest.warns(ferrule.CompileWarning, match='output "y" is computed as float32.*float16'):
        assert_same(run(parse("(float[2] x) => (float16[2] y) { y = Neg(x) }")), [-X.astype(np.float16)])


def test_a_stale_output_shape_warns() -> None:
    with pytest.warns(ferrule.CompileWarning, match=r'output "y" has the shape \[2\]'):
        assert_same(run(parse("(float[2] x) => (float[7] y) { y = Neg(x) }")), [-X])


def test_stale_value_info_is_not_believed() -> None:
    model = parse("(float[2] x) => (y) { a = Neg(x) y = Abs(a) }")
    for name in "a", "y", "gone":
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT8, [7, 7]))
    assert_same(run(model), [abs(X)])


def test_an_unused_input_stays_an_input() -> None:
    instance = ferrule.compile(parse("(float[2] x, int64[n] idle) => (y) { y = Neg(x) }")).instance()
    assert_same(instance.run({"x": X, "idle": np.arange(3)}), [-X])


def test_an_element_type_of_a_later_opset() -> None:
    x = np.int8([-3, 100])
    model = parse("(int8[2] x) => (int8[2] y) { y = Add(x, x) }", opset=11)
    assert_same(ferrule.compile(model).instance().run([x]), [x + x])


def test_names_may_hold_any_text() -> None:
    model = parse("(float[n] x) => (y) { a = Neg(x) y = Abs(a) }")
    graph, (first, second) = model.graph, model.graph.node
    graph.input[0].name = first.input[0] = "entrée 输入:0"
    first.output[0] = second.input[0] = first.name = "{} \U0001f600/%s"
    graph.output[0].name = second.output[0] = "выход\n"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "長さ + 1"
    got = ferrule.compile(model, dims={"長さ + 1": (1, 2)}).instance().run({"entrée 输入:0": X})
    assert list(got) == ["выход\n"]
    assert_same(got, [abs(X)])


def test_constant_in_every_form() -> None:
    assert_agrees(
        parse(
            """() => (a, b, c, d, e) {
              a = Constant<value_int=-3>() b = Constant<value_ints=[1, 2]>() c = Constant<value_float=0.5>()
              d = Constant<value_floats=[1.5, 2.5]>() e = Constant<value=uint8[1,2] {3, 255}>() }"""
        )
    )


def test_unsupported_operators_are_listed_together() -> None:
    model = parse(
        """(float[2] x, bool c) => (y) { a = Unheard(x) b = some.vendor.Relu(a)
          y = If(c) <then_branch = g () => (p) { p = Unheard(b) },
                     else_branch = g () => (q) { q = Other(x) }> }"""
    )
    with pytest.raises(ferrule.Error) as refusal:
        ferrule.compile(model)
    assert str(refusal.value) == (
        "unsupported operators: Other (1 node), Unheard (2 nodes), some.vendor.Relu (1 node)"
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, a) a = Neg(y)", r'cycle: node "y" \(Add\)'),
        ("y = Neg(y)", "cycle"),
        ("y = If(x) <then_branch = g () => (y) {}, else_branch = g () => (x) {}>", "cycle"),
        ("y = Add(x, lost)", r'node "y" \(Add\): nothing produces its input "lost"'),
        ("z = Neg(x)", 'nothing produces the output "y"'),
        ("y = Neg(x) y = Abs(x)", '"y" is produced twice'),
        ("y = Relu<slope=0.5>(x)", r'\(Relu\): the attribute "slope" is not known'),
        ("y = ReduceSum<axes=[0]>(x)", 'the attribute "axes" is not known for this operator in opset 21'),
        ('y = Softmax<axis="last">(x)', 'the attribute "axis" must be an integer'),
        ("y = Softmax<axis=0, axis=1>(x)", "given twice"),
        ("y = Concat(x, x)", 'the attribute "axis" is missing'),
        ('y = Gelu<approximate="fast">(x)', 'must be one of "none", "tanh"'),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Neg(x, x)", "takes at most 1"),
        ("a, y = Neg(x)", "gives only 1"),
        ("y = Softmax<axis=2>(x)", "axis 2"),
        ("y = Transpose<perm=[0, 0]>(x)", "given twice"),
        ("y = MatMul(x, x)", r'node "y" \(MatMul\)'),
        ("y = Cast<to=8>(x)", "string is not supported"),
        ("s = Constant<value_ints=[4, -1]>() y = Reshape(x, s)", "not a whole number"),
        ("s = Constant<value_ints=[-1, -1]>() y = Reshape(x, s)", "more than once"),
        ("s = Constant<value_ints=[-2]>() y = ConstantOfShape(s)", "negative"),
        (
            "s = Constant<value_ints=[4000000000, 4000000000, 4000000000]>() y = ConstantOfShape(s)",
            "ConstantOf",
        ),
        ("y, b = Split<axis=1>(x)", "3 does not split into 2"),
        ('y = Einsum<equation="ijk">(x)', "does not fit"),
        ('y = Einsum<equation="ij->k">(x)', "no input has"),
        ('y = Constant<value_string="a">()', "string is not supported"),
    ],
)
def test_contradictions_are_refused(nodes: str, message: str) -> None:
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(parse(f"(float[2,3] x) => (y) {{ {nodes} }}"))


def test_text_from_the_file_is_escaped() -> None:
    model = parse("(float[2,3] x) => (y) { y = MatMul(x, x) }")
    model.graph.node[0].name = "größe\x1b[2J{}"
    with pytest.raises(ferrule.Error, match=r'node "größe\\x1b\[2J\{\}"'):
        ferrule.compile(model)


def test_a_run_time_check_names_its_node() -> None:
    model = parse("(float[n] a, float[m] b) => (y) { y = Add(a, b) }")
    with pytest.raises(ferrule.Error, match=r'node "y" \(Add\).*\[2\] and \[3\]'):
        ferrule.compile(model).instance().run(noise(model, n=2, m=3))

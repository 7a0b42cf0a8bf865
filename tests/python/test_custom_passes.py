"""Users' own passes."""

import numpy as np
import pytest

import ferrule
from ferrule.custom import Pass, register_operator
from seeded import normal
from support import AFFINE, assert_matches_reference, floats, parse_model, with_weights

CHAIN = "g (float[N] x) => (float[N] y) { a = Neg(x) b = Exp(a) y = Sqrt(b) }"
X = normal(2, 3)


def run(text, rule, *inputs, **options):
    return ferrule.compile(parse_model(text), passes=[rule], **options).instance().run(inputs)["y"]


def test_what_a_rule_sees():
    seen = {}

    def look(node, rewriter):
        if node.op == "matmul":
            x, w = node.inputs
            (user,) = node.outputs[0].users
            seen.update(
                source=(node.source_name, node.source_op), x=(x.dtype, str(x.shape), x.producer, x.constant)
            )
            seen.update(w=w.constant.tolist(), user=user.op, is_input=user.inputs[0] == node.outputs[0])
            seen.update(results=(node.outputs[0].is_result, user.outputs[0].is_result))

    assert_matches_reference(AFFINE, {"x": X}, passes=[look])
    assert seen == {
        "source": ("product", "MatMul"),
        "x": (np.float32, "(N, 3)", None, None),
        "w": [[1, 2], [3, 4], [5, 6]],
        "user": "add",
        "is_input": True,
        "results": (False, True),
    }


@pytest.mark.parametrize(
    ("body", "op", "attributes"),
    [
        ("LeakyRelu<alpha = 0.5>(x)", "leaky_relu", {"alpha": 0.5, "beta": 0}),
        ("Sub(x, w)", "sub", {}),
        ("LogSoftmax<axis = -2>(x)", "log_softmax", {"axis": 1}),
        ("Transpose<perm = [2, 0, 1]>(x)", "transpose", {"order": (2, 0, 1)}),
        ("Concat<axis = 1>(x, w)", "concat", {"axis": 1}),
        ("ReduceMax(x)", "reduce_max", {"axes": (0, 1, 2)}),
        ("LayerNormalization<epsilon = 0.5>(x, w)", "layer_norm", {"epsilon": 0.5}),
        ("MaxPool<kernel_shape = [2]>(x)", "other", {}),
        (
            "Conv<strides = [2], pads = [1, 0]>(x, w)",
            "conv",
            {"strides": (2,), "dilations": (1,), "pads_before": (1,), "pads_after": (0,), "groups": 1},
        ),
    ],
)
def test_operators_and_their_attributes(body, op, attributes):
    seen = []
    source = with_weights(f"g (float[2, 3, 4] x) => (float[A, B, C] y) {{ y = {body} }}", w=(2, 3, 4))
    ferrule.compile(source, passes=[lambda node, rewriter: seen.append((node.op, node.attributes))])
    assert (op, attributes) in seen


def test_a_replacement_in_aten_with_sizes_keywords_and_arrays():
    def replace(node, rewriter):
        if node.op != "exp":
            return None
        (x,) = node.inputs
        column = rewriter.call("aten::view", x, [x.shape[0], 1])
        wide = rewriter.call("aten.linear.default", column, floats([2], [3]), bias=floats(1, 0))
        return rewriter.call("aten::sum.dim_IntList", wide, [1], dtype=np.float32)

    for optimize in True, False:
        assert run(CHAIN, replace, floats(-3, 0), optimize=optimize).tolist() == [4, 1]


def test_a_pass_brings_in_an_operator_and_takes_one_out():
    register_operator("test::nine(Tensor x, Tensor? unused, int n) -> Tensor", lambda x, *_, n: x, None)

    def bring_in(node, rewriter):
        return rewriter.call("test::nine", node.inputs[0], None, n=9) if node.op == "exp" else None

    def take_out(node, rewriter):
        if node.op != "test::nine":
            return None
        assert node.inputs[1] is None
        return rewriter.call("aten::mul.Scalar", node.inputs[0], node.attributes["n"])

    with pytest.raises(ferrule.Error, match="test::nine"):
        run(CHAIN, bring_in, floats(-4))
    instance = ferrule.compile(parse_model(CHAIN), passes=[bring_in, take_out]).instance()
    assert instance.run([floats(-4)])["y"] == 6


def test_it_runs_where_it_asks():
    text = "g (float[2] x) => (float[2] y) { s = Sigmoid(x) y = Mul(x, s) }"
    for after, expected in ("", {"sigmoid", "mul"}), ("recognize_activations", {"silu"}):
        seen = set()
        run(text, Pass("look", lambda node, _, seen=seen: seen.add(node.op), after), floats(1, 2))
        assert seen == expected
    with pytest.raises(ferrule.Error, match='"look" is to follow "nothing", which is none of: simplify'):
        run(text, Pass("look", print, "nothing"))


def test_it_rewrites_inside_a_branch():
    text = """g (bool c, float[1] x) => (float[1] y) {
        y = If(c) <then_branch = t () => (float[1] a) { a = Neg(x) },
                   else_branch = e () => (float[1] b) { b = Exp(x) }>
    }"""
    assert run(text, lambda node, _: node.inputs[0] if node.op == "neg" else None, True, floats(3)) == 3


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda node, r: 1 / 0, r', at node "a" \(Neg\): ZeroDivisionError'),
        (lambda node, r: 3, ".*must return values of the graph"),
        (lambda node, r: node.inputs * 2, ".*gives 2 values for the node's 1 outputs"),
        (lambda node, r: r.constant(np.zeros(2)), r".*gives float64\[2\] in the place of float32\[2\]"),
        (lambda node, r: r.constant(floats(1, 2, 3)), r".*gives float32\[3\] in the place"),
        (lambda node, r: r.call("aten::mul", *node.inputs, 2), ".*no operator aten::mul, but there is"),
        (
            lambda node, r: r.call("aten::linear", *node.inputs),
            ".*aten::linear: the argument weight is missing",
        ),
        (lambda node, r: node.outputs[0].users[0].outputs[0], " used a value that comes after"),
    ],
)
def test_a_bad_rewrite_names_its_pass(rewrite, message):
    bad = Pass("bad", lambda node, rewriter: rewrite(node, rewriter) if node.op == "neg" else None)
    with pytest.raises(ferrule.Error, match='the pass "bad"' + message):
        run(CHAIN, bad, shapes={"x": (2,)})


def test_a_size_that_a_pass_gets_wrong_fails_the_call():
    def fixed(node, rewriter):
        return rewriter.constant(floats(4, 9)) if node.op == "exp" else None

    assert run(CHAIN, fixed, floats(0, 0)).tolist() == [2, 3]
    with pytest.raises(ferrule.Error, match='the pass "fixed" gave a size of 2 for one of 3'):
        run(CHAIN, fixed, floats(0, 0, 0))


def test_what_a_rule_keeps_ends_with_its_pass():
    kept = []
    run(CHAIN, lambda node, rewriter: kept.append((node, node.outputs[0], rewriter)), floats(1))
    node, value, rewriter = kept[0]
    for use in lambda: node.op, lambda: value.shape, lambda: rewriter.constant(1):
        with pytest.raises(ferrule.Error, match="after its pass has ended"):
            use()
    with pytest.raises(ferrule.Error, match="after its pass has ended"):
        run(CHAIN, lambda node, rewriter: value)


def test_check_notices_a_pass_that_changes_the_result():
    def wrong(node, rewriter):
        return node.inputs[0] if node.op == "neg" else None

    assert ferrule.check(parse_model(CHAIN), passes=[lambda node, rewriter: None]).ok
    assert not ferrule.check(parse_model(CHAIN), passes=[wrong]).ok

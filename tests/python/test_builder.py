"""ProgramBuilder without torch. NumPy is the oracle."""

import operator
import sys

import numpy as np
import pytest

import ferrule
from ferrule import Error, InputKind, OutputKind, ProgramBuilder, TensorSpec
from seeded import normal
from support import (
    HOSTILE_NAME,
    ROOT,
    assert_agrees,
    assert_safe_on_a_terminal,
    floats,
    run_program,
)

WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3).T / 4
OFFSET = floats(0.5, -4)
START = floats(10, 20)


def run(source, *inputs):
    return list(ferrule.compile(source).instance().run(inputs).values())


def with_input(*shape, mode=None, **settings):
    builder = ProgramBuilder(mode, **settings)
    return builder, builder.placeholder("x", TensorSpec(shape))


def with_every_kind(mode, in_place=False):
    builder, x = with_input("n", 3, mode=mode)
    call = builder.call_operator
    product = call("mm", (x, builder.placeholder("layer.weight", WEIGHT, "parameter")))
    y = call("add", (product, builder.placeholder("offset", OFFSET, InputKind.CONSTANT_TENSOR)))
    total = builder.placeholder("total", START, "buffer")
    scaled = call("mul", (y, total))
    if in_place:
        call("add_", (total, call("sum", (y, [0]))))
        call("relu_", (x,))
        builder.output([scaled], targets=["y"])
    else:
        builder.output(
            [scaled, call("relu", (x,)), call("add", (total, call("sum", (y, [0]))))],
            ["user_output", "user_input_mutation", OutputKind.BUFFER_MUTATION],
            ["y", "x", "total"],
        )
    return builder


@pytest.mark.parametrize("form", ["get_program", "get_edge_program"])
@pytest.mark.parametrize(("mode", "in_place"), [("edge", False), ("aten", False), ("aten", True)])
def test_every_kind_of_input_and_output(mode, in_place, form):
    instance = ferrule.compile(getattr(with_every_kind(mode, in_place), form)()).instance()
    total = START
    for rows in 1, 4, 0, 2:
        x = normal(rows, 3, seed=rows)
        y = x @ WEIGHT + OFFSET
        assert_agrees(instance.run({"x": x}), {"y": y * total, "x.mutated": np.maximum(x, 0)})
        total = total + y.sum(0)
        assert_agrees(instance.state, {"total": total})
    instance.reset()
    assert_agrees(instance.state, {"total": START})


def test_the_signature_and_the_tensors():
    program = with_every_kind("edge").get_program()
    assert [(spec.kind, spec.target, spec.shape) for spec in program.input_specs] == [
        (InputKind.USER_INPUT, "x", ("n", 3)),
        (InputKind.PARAMETER, "layer.weight", (3, 2)),
        (InputKind.CONSTANT_TENSOR, "offset", (2,)),
        (InputKind.BUFFER, "total", (2,)),
    ]
    assert [(spec.kind.name, spec.target) for spec in program.output_specs] == [
        ("USER_OUTPUT", "y"),
        ("USER_INPUT_MUTATION", "x"),
        ("BUFFER_MUTATION", "total"),
    ]
    assert_agrees(program.state_dict, {"layer.weight": WEIGHT, "total": START}, 0)
    assert_agrees(program.constants, {"offset": OFFSET}, 0)
    first = program.graph.nodes[0]
    assert (first.target, [each.name for each in first.args]) == ("aten::mm", ["x", "layer.weight"])


def test_the_edge_program_has_only_core_operators():
    builder, x = with_input("n", 3, mode="aten")
    y = builder.call_operator("linear", (x, builder.placeholder("w", WEIGHT.T, "parameter")))
    builder.call_operator("silu_", (builder.call_operator("select", (y, 1, 0)),))
    builder.output([y])
    program = builder.get_edge_program()
    used = {node.target[6:] for node in program.graph.nodes if node.target.startswith("aten::")}
    assert used and used <= set(ferrule._native.core_operators())
    expected = normal(4, 3) @ WEIGHT
    expected[:, 0] /= 1 + np.exp(-expected[:, 0])
    np.testing.assert_allclose(run(program, normal(4, 3))[0], expected, atol=1e-5)


def test_values_are_copied():
    builder, values = ProgramBuilder(), floats(1, 2)
    builder.output([builder.placeholder("w", values, "parameter")])
    values[:] = 0
    builder.get_program().state_dict["w"][:] = 0
    assert run(builder)[0].tolist() == [1, 2]


def test_types_are_known_at_once():
    builder, x = with_input("n", 6)
    call = builder.call_operator
    assert call("cat", ([x, x],)).shape == ("2*n", 6)
    assert call("_to_copy", (x,), {"dtype": np.int16}).dtype == "int16"
    assert call("sum", (x, [1], True), {"dtype": "float64"}).dtype == "float64"
    values, places = call("topk", (x, np.int64(2)))
    assert (values.dtype, places.dtype, places.shape) == ("float32", "int64", ("n", 2))
    assert call("sym_size", (x, 0)).kind == "int"


def test_extents_and_arithmetic_stand_for_sizes():
    builder, x = with_input("n", 6)
    call = builder.call_operator
    twice = call("cat", ([x, x],))
    thirds = call(operator.mul, (x.shape[0], 3))
    places = call("nonzero", (x,))
    with pytest.raises(Error, match='"m" stands for a size'):
        call("view", (x, ["n", "m"]))
    ones = call("full", ([places.shape[0]], 1.0))
    builder.output([call("view", (x, [twice.shape[0], -1])), call("view", (x, [thirds, 2])), thirds, ones])
    halves, pairs, count, filled = run(builder, np.eye(5, 6, dtype=np.float32))
    assert (halves.shape, pairs.shape, count, filled.shape) == ((10, 3), (15, 2), 15, (5,))


def test_bounds_reach_the_compiled_program():
    builder = ProgramBuilder()
    x = builder.placeholder("x", TensorSpec(["n"], dims={"n": (1, 4)}))
    with pytest.raises(Error, match='"x" has already named "n", with other bounds'):
        builder.placeholder("y", TensorSpec(["n"], dims={"n": (1, 5)}))
    builder.output([builder.call_operator("neg", (x,))])
    assert builder.get_program().dims == {"n": (1, 4)}
    assert run(builder, normal(4))[0].shape == (4,)
    with pytest.raises(Error, match="4"):
        run(builder, normal(5))


def test_a_type_does_not_rest_on_a_buffers_first_values():
    builder = ProgramBuilder()
    values = floats(1, 0, 1)
    assert isinstance(
        builder.call_operator("nonzero", (builder.placeholder("b", values, "buffer"),)).shape[0], str
    )


@pytest.mark.parametrize(
    ("op", "more", "target"),
    [
        ("add", [1], "aten::add.Scalar"),
        ("aten.add.Tensor", [1], "aten::add.Tensor"),
        ("torch.ops.aten.relu.default", [], "aten::relu"),
        ("aten::squeeze", [], "aten::squeeze"),
        ("squeeze", [0], "aten::squeeze.dim"),
        ("squeeze_copy", [[0]], "aten::squeeze_copy.dims"),
        ("pow", [2], "aten::pow.Tensor_Scalar"),
        ("sum", [[0]], "aten::sum.dim_IntList"),
    ],
)
def test_overloads(op, more, target):
    builder, x = with_input(1, 3, mode="aten")
    builder.output([builder.call_operator(op, [x, *more])])
    assert builder.get_program().graph.nodes[0].target == target


def nested(depth):
    return [nested(depth - 1)] if depth else 0


BAD_CALLS = {
    r'node "mm" \(aten::mm\)': lambda b, x: b.call_operator("mm", (x, 2.0)),
    "aten::nothing is not supported": lambda b, x: b.call_operator("nothing", (x,)),
    r"(?s)add.Other is not supported.*aten::add.Tensor": lambda b, x: b.call_operator(
        "aten.add.Other", (x, x)
    ),
    r"(?s)no overload.*other is missing": lambda b, x: b.call_operator("add", (x,)),
    'no argument "beta"': lambda b, x: b.call_operator("aten.add.Tensor", (x, x), {"beta": 1}),
    "aten::view": lambda b, x: b.call_operator("view", (x, ["n", -1, -1])),
    "make it a placeholder": lambda b, x: b.call_operator("add", (x, normal(3))),
    "an argument must be": lambda b, x: b.call_operator("add", (x, 1j)),
    "less than 2": lambda b, x: b.call_operator("add", (x, 2**63)),
    "deep": lambda b, x: b.call_operator("view", (x, nested(40))),
    "args must be a list": lambda b, x: b.call_operator("neg", x),
    "an operator must be": lambda b, x: b.call_operator(3, (x,)),
    "complex64": lambda b, x: b.call_operator("_to_copy", (x,), {"dtype": np.complex64}),
    "another builder": lambda b, x: b.call_operator("neg", (with_input(3)[1],)),
    "only a list": lambda b, x: b.call_getitem(x, 0),
    "another placeholder": lambda b, x: b.placeholder("x", normal(3)),
    "must not be empty": lambda b, x: b.placeholder("", normal(3)),
    "marks a changed input": lambda b, x: b.placeholder("x.mutated", normal(3)),
    "has no values": lambda b, x: b.placeholder("w", TensorSpec([3]), "parameter"),
    'one of "user_input"': lambda b, x: b.placeholder("w", normal(3), "weight"),
    "must be a NumPy": lambda b, x: b.placeholder("w", [1, 2], "buffer"),
    "at least 0": lambda b, x: b.placeholder("w", TensorSpec([-1])),
    'placeholder "w"': lambda b, x: b.placeholder("w", TensorSpec([1] * 13)),
    "no dimension": lambda b, x: b.placeholder("w", TensorSpec([3], dims={"m": (1, 2)})),
    "must rise": lambda b, x: b.placeholder("w", TensorSpec(["m"], dims={"m": (3, 2)})),
    "at least one output": lambda b, x: b.output([]),
    "1 outputs, but 2 kinds": lambda b, x: b.output([x], ["user_output"] * 2),
    "needs a target": lambda b, x: b.output([x], ["buffer_mutation"]),
    '"x" is no buffer': lambda b, x: b.output([x], ["buffer_mutation"], ["x"]),
    '"z" is no user input': lambda b, x: b.output([x], ["user_input_mutation"], ["z"]),
    "another output changes": lambda b, x: b.output([x, x], ["user_input_mutation"] * 2, ["x", "x"]),
    "another output is named": lambda b, x: b.output([x, x], targets=["y", "y"]),
    "an output must be": lambda b, x: b.output([normal(3)]),
    "no outputs yet": lambda b, x: b.get_program(),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_fails_at_once_and_leaves_no_trace(message):
    def finished(builder, x):
        builder.output([builder.call_operator("view", (x, [-1, "n"]))])
        return str(builder.get_program())

    builder, x = with_input("n", 3)
    with pytest.raises(Error, match=message):
        BAD_CALLS[message](builder, x)
    assert finished(builder, x) == finished(*with_input("n", 3))
    assert run(builder, normal(2, 3))[0].shape == (3, 2)


def test_outputs_are_checked_against_their_targets():
    builder, x = with_input(2, mode="aten")
    builder.placeholder("longer", floats(1, 2, 3), "buffer")
    builder.placeholder("whole", np.array([1, 2]), "buffer")
    weight = builder.placeholder("weight", floats(1, 2), "parameter")
    for target, message in (
        ("longer", r"is float32\[3\]"),
        ("whole", r"is int64\[2\]"),
        ("weight", "no buffer"),
    ):
        with pytest.raises(Error, match=message):
            builder.output([x], ["buffer_mutation"], [target])
    with pytest.raises(Error, match="call_getitem"):
        builder.output([builder.call_operator("sort", (x,))])
    with pytest.raises(Error, match='changes "weight", which is a parameter'):
        builder.call_operator("add_", (builder.call_operator("select", (weight, 0, 1)), 5))
    builder.output([weight, weight])
    assert [each.tolist() for each in run(builder, floats(0, 0))] == [[1, 2], [1, 2]]
    with pytest.raises(Error, match="has ended the program"):
        builder.call_operator("neg", (x,))


def test_a_check_is_kept():
    builder, x = with_input("n")
    holds = builder.call_operator(operator.lt, ("n", 3))
    assert builder.call_operator("_assert_scalar", (holds, "too long")).kind == "none"
    builder.output([x])
    assert run(builder, normal(2))[0].shape == (2,)
    with pytest.raises(Error, match="too long"):
        run(builder, normal(3))


def outside_the_dialect(**settings):
    builder, x = with_input(2, 2, **settings)
    ops = "silu", "t_copy", "abs_", "t", "relu"
    builder.output([builder.call_operator(op, (x,)) for op in ops])
    return builder


def test_the_edge_mode_reports_every_breach():
    builder = outside_the_dialect()
    for action in builder.get_program, builder.get_edge_program, lambda: ferrule.compile(builder):
        with pytest.raises(Error) as raised:
            action()
        assert str(raised.value).split("\n  ")[1:] == [
            'node "silu" (aten::silu) is not a core operator',
            'node "abs_" (aten::abs_) changes a tensor in place',
            'node "t" (aten::t) is not a core operator',
        ]


def test_exceptions_and_the_aten_mode_let_operators_pass():
    with pytest.raises(Error, match=r'exceptions\n  node "t" [^\n]*$'):
        outside_the_dialect(exceptions=["silu", "aten.abs_.default"]).get_program()
    assert len(outside_the_dialect(exceptions=["silu", "abs_", "t"]).get_program().graph.nodes) == 5
    assert len(outside_the_dialect(mode=ferrule.IrMode.ATEN).get_program().graph.nodes) == 5


def branching(mode, first_op):
    def branch(op):
        builder, x = with_input(2, mode="aten")
        builder.output([builder.call_operator(op, (x,))])
        return builder

    builder, x = with_input(2, mode=mode)
    flag = builder.placeholder("flag", np.array(True))
    builder.output(
        list(builder.call_operator("higher_order.cond", (flag, branch(first_op), branch("neg"), [x])))
    )
    return builder


def test_builders_are_the_branches_of_a_cond():
    builder = branching("aten", "square")
    assert [run(builder, floats(2, 3), np.array(f))[0].tolist() for f in (True, False)] == [[4, 9], [-2, -3]]
    assert "%square = aten::square(%x)" in str(builder.get_program())
    with pytest.raises(Error, match="aten::square"):
        branching("edge", "square").get_program()


def test_names_stay_text():
    builder = ProgramBuilder()
    x = builder.placeholder(HOSTILE_NAME, TensorSpec([HOSTILE_NAME]))
    builder.output([builder.call_operator("view", (x, [*x.shape, 1]))], targets=[HOSTILE_NAME + "y"])
    assert_safe_on_a_terminal(f"{builder.get_program()}{x!r}")
    assert ferrule.compile(builder).instance().run({HOSTILE_NAME: normal(2)})[HOSTILE_NAME + "y"].shape == (
        2,
        1,
    )


def test_the_page_shows_the_example_and_what_it_prints():
    example, page = ROOT / "examples" / "build_program.py", (ROOT / "docs" / "builder.md").read_text()
    assert example.read_text().split("\n", 2)[2] in page
    assert f"```\n{run_program(sys.executable, example).stdout}```" in page

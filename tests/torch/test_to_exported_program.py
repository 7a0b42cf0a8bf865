"""What `ferrule.to_exported_program` gives, as torch and ExecuTorch see it."""

import numpy as np
import pytest
import torch
from executorch.exir import to_edge
from graphs import assert_same, noise, parse, runtime
from torch._export.verifier import Verifier

import ferrule
from edge_support import call, in_executorch, reloaded, targets
from model_references import reference_calls
from real_models import folder_case
from support import (
    ACCUMULATE,
    AFFINE,
    CACHE,
    HOSTILE_NAME,
    STATE,
    affine,
    assert_agrees,
    available,
    floats,
    parse_model,
    with_weights,
)

aten = torch.ops.aten
higher_order = torch.ops.higher_order

LSTM = """
lstm (float[T, 2, 3] x) => (y, h, c) {
    y, h, c = LSTM<hidden_size = 4, direction = "bidirectional">(x, w, r, b)
}"""

BRANCH = """(float[N, 2] x, bool flag) => (y) <float[2] w = {2, 3}> {
    y = If(flag) <then_branch = yes () => (a) { a = Mul(x, w) },
                  else_branch = no () => (b) { b = Concat<axis = 0>(x, x) }>
}"""

LOOP = """(float[2] x, int64 count) => (y, rows) {
    y, rows = Loop(count, "", x) <body = body (int64 i, bool go, float[2] now) => (on, next, row) {
        on = Identity(go)
        next = Add(now, x)
        row = Mul(now, now)
    }>
}"""


def lstm():
    return with_weights(LSTM, w=(2, 16, 3), r=(2, 16, 4), b=(2, 32))


def every_form(program):
    """The program's module, that of its saved copy, and that of ExecuTorch's edge program."""
    Verifier().check(program)
    return [program.module(), reloaded(program).module(), to_edge(program).exported_program().module()]


def assert_module_agrees(module, model, **given):
    feeds = noise(model, **given)
    names = [output.name for output in model.graph.output]
    assert_same(dict(zip(names, call(module, feeds.values()), strict=True)), runtime(model, feeds))


def builder_with_every_kind(mode):
    builder = ferrule.ProgramBuilder(mode)
    x = builder.placeholder("x", torch.zeros(2, 3))
    weight = builder.placeholder("layer.weight", torch.arange(3.0) + 2, "parameter")
    total = builder.placeholder("total", torch.full((2, 3), 10.0), "buffer")
    fixed = builder.placeholder("fixed", torch.tensor([[5.0], [7.0]]), "buffer")
    offset = builder.placeholder("offset", torch.tensor([0.5, 0.25, 0.125]), "constant_tensor")
    scaled = builder.call_operator(aten.mul.Tensor, (x, weight))
    if mode == "aten":
        builder.call_operator(aten.add_.Tensor, (total, scaled))
        builder.call_operator(aten.sub_.Tensor, (x, offset))
        builder.output([builder.call_operator(aten.true_divide.Tensor, (total, fixed))])
        return builder
    summed = builder.call_operator(aten.add.Tensor, (total, scaled))
    lowered = builder.call_operator(aten.sub.Tensor, (x, offset))
    builder.output(
        [builder.call_operator(aten.div.Tensor, (summed, fixed)), lowered, summed],
        ["user_output", "user_input_mutation", "buffer_mutation"],
        [None, "x", "total"],
    )
    return builder


@pytest.mark.parametrize("mode", ["edge", "aten"])
def test_a_builder_keeps_each_kind_of_input_and_output(mode):
    program = ferrule.to_exported_program(builder_with_every_kind(mode))
    signature = program.graph_signature
    assert signature.parameters == ("layer.weight",)
    assert sorted(signature.buffers) == ["fixed", "total"]
    assert signature.lifted_tensor_constants == ("offset",)
    assert list(signature.buffers_to_mutate.values()) == ["total"]
    assert list(signature.user_inputs_to_mutate.values()) == ["x"]
    for module in every_form(program):
        module.total = torch.full((2, 3), 10.0)
        x, total = torch.ones(2, 3), torch.full((2, 3), 10.0)
        for _ in range(2):
            total += x * torch.tensor([2.0, 3.0, 4.0])
            lowered = x - torch.tensor([0.5, 0.25, 0.125])
            (y,) = module(x)
            torch.testing.assert_close(
                (y, x, module.total), (total / torch.tensor([[5], [7]]), lowered, total)
            )


@pytest.mark.parametrize("name", ["gtcrn", "yunet"])
def test_a_real_model_agrees_over_consecutive_calls(name):
    case = available(folder_case, name)
    module = ferrule.to_exported_program(case.path, state=case.state).module()
    for inputs, expected in reference_calls(name)[:4]:
        outputs = iter(call(module, case.without_state(inputs).values()))
        got = {
            key: getattr(module, case.state[key]).numpy() if key in case.state else next(outputs)
            for key in expected
        }
        assert_agrees(got, expected)


def test_dimensions_keep_their_bounds():
    program = ferrule.to_exported_program(parse_model(AFFINE), dims={"N": (1, 9)})
    assert [(each.lower, each.upper) for each in program.range_constraints.values()] == [(1, 9)]
    for module in every_form(program):
        for rows in (1, 2, 9):
            x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
            np.testing.assert_array_equal(call(module, [x])[0], affine(x))
        with pytest.raises((AssertionError, RuntimeError), match="9"):
            module(torch.zeros(10, 3))


def test_shapes_constants_and_outputs_shape_the_signature():
    program = ferrule.to_exported_program(parse_model(AFFINE), shapes={"x": (1, 3)}, outputs=["product"])
    assert not program.range_constraints
    assert program.module()(torch.ones(1, 3))[0].tolist() == [[9, 12]]
    program = ferrule.to_exported_program(parse_model(ACCUMULATE), constants={"h_in": floats(10, 20)})
    assert [y.tolist() for y in program.module()(torch.ones(2))] == [[-11, -21], [11, 21]]


def test_an_lstm_is_a_scan_of_any_length():
    program = ferrule.to_exported_program(lstm(), dims={"T": (1, 50)})
    assert targets(program).count(higher_order.scan) == 2
    for module in every_form(program):
        for length in (1, 7):
            assert_module_agrees(module, lstm(), T=length)


def test_executorch_runs_a_program_with_a_dynamic_size():
    model = with_weights(
        """net (float[1, 2, H, 9] x) => (y) {
            a = Conv<pads = [0, 1, 2, 0], strides = [2, 1]>(x, w)
            b = MaxPool<kernel_shape = [2, 3], pads = [0, 0, 1, 2]>(a)
            y = Softmax<axis = 1>(b)
        }""",
        w=(4, 2, 3, 3),
    )
    module = in_executorch(ferrule.to_exported_program(model, dims={"H": (8, 32)}))
    for height in (8, 21):
        assert_module_agrees(module, model, H=height)


def test_executorch_gives_an_integer_modulo_the_sign_of_the_divisor():
    model = parse("(int64[5] a, int64[5] b) => (y) {y = Mod(a, b)}")
    module = in_executorch(ferrule.to_exported_program(model))
    assert_module_agrees(module, model, a=[7, -7, 7, -7, -4], b=[2, 2, -2, -2, 2])


def test_branches_may_differ_in_size():
    program = ferrule.to_exported_program(parse(BRANCH))
    assert higher_order.cond in targets(program)
    for module in every_form(program):
        for flag in (False, True):
            assert_module_agrees(module, parse(BRANCH), N=3, flag=flag)


def test_a_loop_takes_its_count_from_an_input():
    program = ferrule.to_exported_program(parse(LOOP))
    assert higher_order.while_loop in targets(program)
    for module in (program.module(), reloaded(program).module()):
        for count in (1, 5):
            assert_module_agrees(module, parse(LOOP), count=count)


def test_executorch_takes_a_loop_of_fixed_shapes():
    model = parse(LOOP)
    del model.graph.output[1]
    del model.graph.node[0].attribute[0].g.output[2]
    del model.graph.node[0].output[1]
    edge = to_edge(ferrule.to_exported_program(model)).exported_program()
    assert higher_order.while_loop in targets(edge)
    assert_module_agrees(edge.module(), model, count=4)


def test_a_size_may_depend_on_data():
    model = parse("(float[5] x) => (y) {y = NonZero(x)}")
    for module in every_form(ferrule.to_exported_program(model)):
        for x in ([0, 1, 0, 2, 3], [0] * 5):
            assert_module_agrees(module, model, x=x)


def test_a_check_of_the_source_still_fails_the_call():
    model = parse("(float[N] x) => (y) <int64[2] shape = {-1, 3}> {y = Reshape(x, shape)}")
    module = ferrule.to_exported_program(model).module()
    assert module(torch.zeros(6))[0].shape == (2, 3)
    with pytest.raises(RuntimeError, match="Reshape"):
        module(torch.zeros(7))


def test_a_growing_state_is_held_at_its_bound():
    program = ferrule.to_exported_program(parse_model(CACHE), state=STATE, dims={"T": (0, 4)})
    for module in (reloaded(program).module(), program.module()):
        assert [module(torch.tensor([x]))[0].item() for x in (1.0, 2.0, 4.0)] == [1, 3, 7]


@pytest.mark.parametrize(("block", "sizes"), [((4, 4), [4] * 4), ((0, 8), [3, 0, 1, 8, 1, 5])])
def test_a_stream_keeps_its_history_in_buffers(block, sizes):
    model = with_weights(
        """net (float[1, 2, T] x) => (y) {
            a = Conv<dilations = [2]>(x, w)
            b = Conv<strides = [2]>(a, v)
            y = ConvTranspose<strides = [2]>(b, u)
        }""",
        w=(3, 2, 3),
        v=(2, 3, 2),
        u=(2, 2, 4),
    )
    options = {"stream": {"x": 2}, "dims": {"block": block}}
    module = ferrule.to_exported_program(model, **options).module()
    instance = ferrule.compile(model, **options).instance()
    random = np.random.default_rng(0)
    for size in sizes:
        x = random.normal(size=(1, 2, size)).astype(np.float32)
        assert_agrees({"y": call(module, [x])[0]}, instance.run([x]))


@pytest.mark.parametrize("name", [HOSTILE_NAME, "training", "0", "in", "self", "a..b"])
def test_any_text_may_name_an_input_or_a_state(name):
    model = parse_model(ACCUMULATE)
    model.graph.input[1].name = model.graph.node[0].input[1] = model.graph.node[0].name = name
    assert ferrule.to_exported_program(model).module()(torch.ones(2), torch.ones(2))[0].tolist() == [-2, -2]
    module = reloaded(ferrule.to_exported_program(model, state={"h_out": name})).module()
    assert [module(torch.ones(2))[0].tolist() for _ in range(2)] == [[-1, -1], [-2, -2]]


def test_draws_are_new_in_each_call():
    program = ferrule.to_exported_program(
        parse("(float[4000] x) => (y) {y = RandomNormalLike<mean = 3.0>(x)}")
    )
    assert not program.state_dict
    first, second = (program.module()(torch.zeros(4000))[0] for _ in range(2))
    assert abs(first.mean() - 3) < 0.1 and abs(first.std() - 1) < 0.1
    assert not first.equal(second)

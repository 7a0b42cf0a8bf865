"""Each row of the table back to ATen, run in torch and compared with an oracle outside the project."""

import re
from pathlib import Path

import executorch.kernels.portable
import numpy as np
import pytest
import torch
from graphs import assert_same, noise, runtime, specification
from single_nodes import one_node

import ferrule
from edge_support import call, portable_program, targets
from node_cases import data_sets, load_cases

NAN = float("nan")


def has_random_or_foreign_operator(case):
    return re.search(r"bernoulli|training_dropout|tfidf|image_decoder|affine_grid.*expanded", case.name)


def sample_of_node_cases():
    """The first, the middle and the last case of each operator. Expansions use no other rows."""
    by_operator = {}
    for case in load_cases():
        if "expanded" not in case.name and not has_random_or_foreign_operator(case):
            by_operator.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return [cases[i] for cases in by_operator.values() for i in sorted({0, len(cases) // 2, len(cases) - 1})]


def results(program, model, arrays):
    return dict(
        zip((output.name for output in model.graph.output), call(program.module(), arrays), strict=True)
    )


def assert_core(program):
    for target in targets(program):
        if isinstance(target, torch._ops.OpOverload) and target is not torch.ops.aten._assert_scalar.default:
            assert {torch.Tag.core, torch.Tag.view_copy} & set(target.tags), target
            assert not target.is_view and not target._schema.is_mutable, target


def assert_portable(program):
    kernels = (Path(executorch.kernels.portable.__file__).parent / "functions.yaml").read_text()
    names = {*re.findall(r"- op: (\w+)", kernels), "sym_size", "_local_scalar_dense", "_assert_scalar"}
    for target in targets(program):
        assert not isinstance(target, torch._ops.OpOverload) or target._opname in names, target


@pytest.mark.parametrize("case", sample_of_node_cases(), ids=lambda case: case.name.removeprefix("test_"))
def test_a_node_case_gives_its_expected_values(case):
    inputs, expected = data_sets(case)[0]
    feeds = dict(zip((value.name for value in case.model.graph.input), inputs, strict=True))
    prepared = ferrule.onnx_backend.prepare(case.model)
    prepared.run(inputs)
    constants = {name: feeds.pop(name) for name in prepared.constant_inputs}
    program = ferrule.to_exported_program(case.model, constants=constants)
    assert_core(program)
    assert_same(results(program, case.model, feeds.values()), expected)


def row(op, inputs, outputs="y", oracle=runtime, opset=22, **given):
    return pytest.param(one_node(op, inputs, outputs, opset), given, oracle, id=f"{op} of {inputs}")


TIES = [[2, 1, 2, 2, 0, 1, 2, 1] * 5, [0] * 40]
IMAGE = "float[1, 2, H, 7] x"
VOLUME = "float[2, 4, 4, 3, 5] x"

# Where the nearest of torch's operators means something else.
DIFFERENCES = [
    row("Div", "int32[4] a, int32[4] b", a=[7, -7, 7, -7], b=[2, 2, -2, -2]),
    row("Mod", "int64[4] a, int64[4] b", a=[7, -7, 7, -7], b=[2, 2, -2, -2]),
    row("Mod<fmod = 1>", "float[4] a, float[4] b", a=[7, -7, 7, -7], b=[2, 2, -2, -2]),
    row("Sign", "float[3] x", oracle=specification, x=[NAN, -0.5, 0]),
    row("Softplus", "float[4] x", x=[-200, 200, 0, 30]),
    row("Round", "float[4] x", x=[0.5, 1.5, -2.5, 2.4]),
    row('BitShift<direction = "LEFT">', "uint8[4] a, uint8[4] b", oracle=specification, b=[0, 5, 7, 8]),
    row("Gather<axis = 1>", "float[2, N] x, int32[2, 2] i", N=4, i=[[-1, 0], [-4, 3]]),
    row("GatherND", "float[3, 4, 2] x, int64[2] i", i=[-1, -3]),
    row('ScatterND<reduction = "mul">', "float[3, 2] x, int64[3, 1] i, float[3, 2] u", i=[[1], [-2], [0]]),
    row(
        'ScatterND<reduction = "max">',
        "int32[3, 2] x, int64[3, 2] i, int32[3] u",
        i=[[1, 1], [-2, 1], [0, 0]],
    ),
    row("Slice", "float[9] x, int64[1] a, int64[1] b, _, int64[1] step", a=[-2], b=[-100], step=[-3]),
    row('Pad<mode = "reflect">', "float[2, 3] x, int64[4] p", oracle=specification, p=[0, 2, 1, 1]),
    row('Pad<mode = "wrap">', "float[2, 3] x, int64[4] p", oracle=specification, p=[3, 1, 0, 4]),
    row("Pad", "float[2, 3] x, int64[4] p, float v", p=[1, -1, 0, 2]),
    row("ReduceMax<axes = [1]>", "float[2, N] x", opset=13, N=0),
    row("ReduceMean<axes = [1]>", "int32[4, 3] x", opset=13),
    row("ArgMax<axis = 1, select_last_index = 1>", "float[2, 40] x", x=TIES),
    row("TopK", "float[2, 40] x, int64[1] k", "y, i", x=TIES, k=[25]),
    row("TopK<largest = 0>", "int64[2, 40] x, int64[1] k", "y, i", x=TIES, k=[9]),
    row("TopK<axis = 0>", "float[3, 2] x, int64[1] k", "y, i", k=[0]),
    row("Unique<axis = 0>", "float[5, 2] x", "y, a, b, c", x=[[1, 2], [0, 3], [1, 1], [0, 3], [1, 2]]),
    row("DFT", "float[2, 520, 2] x", oracle=specification),
    row("DFT<inverse = 1>", "float[1, N, 2] x", oracle=specification, N=67),
    row("Det", "float[2, 3, 3] x", x=[[[0, 1, 2], [1, 0, 3], [4, -3, 8]], [[0, 1, 2], [0, 3, 1], [0, 5, 4]]]),
    row("Conv<pads = [2, 0, 1, 3], strides = [2, 1]>", f"{IMAGE}, float[3, 2, 3, 2] w, float[3] b", H=6),
    row('Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>', f"{IMAGE}, float[3, 2, 3, 3] w", H=6),
    row(
        "Conv<group = 2, pads = [1, 0, 1, 2, 1, 0], strides = [2, 1, 1]>", f"{VOLUME}, float[6, 2, 3, 2, 2] w"
    ),
    row(
        "ConvTranspose<pads = [0, 2, 3, 0], strides = [2, 3]>",
        f"{IMAGE}, float[2, 3, 3, 2] w, float[3] b",
        H=4,
    ),
    row(
        "ConvTranspose<group = 2, pads = [1, 0, 1, 0, 1, 0], strides = [2, 1, 2], dilations = [2, 1, 1]>",
        f"{VOLUME}, float[4, 3, 3, 2, 2] w, float[6] b",
    ),
    row("MaxPool<kernel_shape = [3, 3], pads = [2, 0, 1, 2], strides = [2, 2]>", IMAGE, H=6),
    row(
        "MaxPool<kernel_shape = [2, 2], pads = [1, 1, 0, 1]>",
        "float[1, 1, 3, 3] x",
        "y, i",
        x=np.ones((1, 1, 3, 3)),
    ),
    row(
        "MaxPool<kernel_shape = [2, 2, 3], dilations = [2, 1, 1], pads = [1, 0, 1, 0, 1, 1]>", VOLUME, "y, i"
    ),
    row("MaxPool<kernel_shape = [3], pads = [1, 1]>", "int8[1, 2, 5] x"),
    row(
        "AveragePool<kernel_shape = [3, 3], pads = [2, 0, 1, 2], strides = [2, 2], ceil_mode = 1>", IMAGE, H=7
    ),
    row(
        "AveragePool<kernel_shape = [3, 2], pads = [0, 1, 2, 0], strides = [2, 3], count_include_pad = 1>",
        IMAGE,
        H=6,
    ),
    row("AveragePool<kernel_shape = [2, 2, 3], pads = [1, 0, 1, 0, 1, 1]>", VOLUME),
    row('Resize<mode = "linear">', "float[1, 2, 4, 5] x, _, _, int64[4] s", s=[1, 2, 7, 3]),
    row('Resize<mode = "linear">', "float[1, 2, 4, 5] x, _, float[4] s", s=[1, 1, 1.6, 0.7]),
    row("Resize", "float[1, 2, 4, 5] x, _, _, int64[4] s", s=[1, 2, 8, 3]),
    row(
        'GRU<hidden_size = 2, direction = "reverse">',
        "float[4, 3, 5] x, float[1, 6, 5] w, float[1, 6, 2] r, float[1, 12] b, int32[3] n, float[1, 3, 2] h",
        "y, last",
        n=[4, 1, 2],
    ),
    row("QuantizeLinear", "float[5] x, float s, int8 z", x=[0.25, 0.75, -0.25, 500, -500], s=0.5, z=1),
]


@pytest.mark.parametrize(("model", "given", "oracle"), DIFFERENCES)
def test_a_difference_in_meaning_is_bridged(model, given, oracle):
    feeds = noise(model, **given)
    expected = oracle(model, feeds)
    assert_same(results(ferrule.to_exported_program(model), model, feeds.values()), expected)
    # Rows choose other operators for what is constant.
    first, *rest = feeds
    program = portable_program(model, constants={name: feeds[name] for name in rest})
    assert_core(program)
    assert_portable(program)
    assert_same(results(program, model, [feeds[first]]), expected)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("Sub", np.subtract),
        ("Mul", np.multiply),
        ("Div", np.floor_divide),
        ("Mod", np.mod),
        ("Less", np.less),
        ("Max", np.maximum),
        ('BitShift<direction = "RIGHT">', np.right_shift),
        ('BitShift<direction = "LEFT">', np.left_shift),
    ],
)
def test_unsigned_types_use_their_highest_bit(dtype, op, formula):
    most = np.iinfo(dtype).max
    values = np.array(
        [1, 2, 7, most.bit_length() - 1, most // 3, most // 2, most // 2 + 1, most - 1, most], dtype
    )
    model = one_node(op, f"{dtype}[9, 1] a, {dtype}[9] b")
    got = results(ferrule.to_exported_program(model), model, [values[:, None], values])
    assert_same(got, [formula(values[:, None], values)])

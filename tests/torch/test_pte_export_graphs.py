"""Small graphs, exported to .pte and run in ExecuTorch: jumps, state, dynamic sizes and memory."""

import numpy as np
import pytest
import torch
from graphs import parse
from pte_graphs import JUMPS, bounded_case, recurrent_layer

import ferrule
from pte_export_support import Exported
from seeded import normal
from support import (
    AFFINE,
    CACHE,
    STATE,
    assert_agrees,
    floats,
    parse_model,
    reference_session,
    run_reference,
    with_weights,
)

aten = torch.ops.aten
both_backends = pytest.mark.parametrize("backend", ["xnnpack", "portable"])


@pytest.mark.parametrize("name", JUMPS)
def test_jumps_agree(name, tmp_path):
    model, dims, calls = JUMPS[name]
    exported = Exported(model, tmp_path, dims=dims)
    for given in calls:
        exported.assert_agrees(model, **given)


@both_backends
@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_agrees(seed, backend, tmp_path):
    case = bounded_case(seed)
    exported = Exported(case.model, tmp_path, dims=case.dims, backend=backend)
    for inputs, expected in zip(case.calls, case.references, strict=True):
        assert_agrees(dict(zip(expected, exported(*inputs.values()), strict=True)), expected)


@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_a_file_does_not_grow_with_the_length(op, tmp_path):
    model, sizes = recurrent_layer(op), []
    for length in (30, 3000):
        exported = Exported(model, tmp_path, shapes={"x": (length, 2, 3)})
        exported.assert_agrees(model, T=length, B=2)
        sizes.append(exported.path.stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 0.05 * sizes[0]


def test_a_chain_reuses_its_memory(tmp_path):
    nodes = " ".join(f"x{i + 1} = Sin(x{i})" for i in range(30))
    model = parse(f"(float[1024] x0) => (x30) {{ {nodes} }}")
    exported = Exported(model, tmp_path, backend="portable")
    exported.assert_agrees(model)
    assert exported.report.operators == {"aten::sin": 30}
    assert exported.arena_bytes() < 4 * 4096


@pytest.mark.parametrize(("rows", "views"), [((4, 4), 0), ((1, 4), 1)])
def test_a_reshape_copies_nothing(rows, views, tmp_path):
    model = parse(
        """(float[N, 6] x) => (y) <int64[2] shape = {-1, 2}>
           { wave = Sin(x) pairs = Reshape(wave, shape) y = Softmax(pairs) }"""
    )
    exported = Exported(model, tmp_path, dims={"N": rows}, backend="portable")
    exported.assert_agrees(model, N=rows[0])
    assert exported.report.operators == {"aten::sin": 1, "aten::_softmax": 1}
    assert [op.name for op in exported.plan().operators].count("executorch_prim::et_view") == views


@pytest.mark.parametrize("shapes", [[(1, 3), (1, 3)], [(5, 3), (5, 3)], [(3, 2), (3, 2)], [(2, 3), (3, 3)]])
def test_a_shape_outside_the_signature_fails_the_call(shapes, tmp_path):
    model = parse("(float[N, 3] a, float[N, 3] b) => (y) { y = Concat<axis = 1>(a, b) }")
    exported = Exported(model, tmp_path, dims={"N": (2, 4)})
    exported.assert_agrees(model, N=3)
    with pytest.raises(RuntimeError):
        exported(*(np.zeros(shape, np.float32) for shape in shapes))


@both_backends
def test_outputs_that_are_inputs_constants_or_each_other(backend, tmp_path):
    model = parse(
        """(float[N, 2] x) => (a, b, c, d, e) <float[2] w = {1, 2}, int64[1] flat = {-1}>
           { a = Identity(x) b = Identity(w) c = Add(x, w) d = Identity(c) e = Reshape(c, flat) }"""
    )
    exported = Exported(model, tmp_path, dims={"N": (1, 3)}, backend=backend)
    for rows in (3, 1):
        exported.assert_agrees(model, N=rows)


def test_states_that_feed_each_other_change_at_once(tmp_path):
    model = parse(
        """(float[2] x, float[2] a, float[1, 2] b) => (y, next_a, next_b) <int64[1] first = {0}>
           { y = Squeeze(b, first) next_a = Add(x, y) next_b = Unsqueeze(a, first) }"""
    )
    exported = Exported(model, tmp_path, state={"next_a": "a", "next_b": "b"})
    assert [exported(floats(x, -x))[0][0] for x in (1, 2, 4, 8, 16)] == [0, 0, 1, 2, 5]


def test_a_state_grows_up_to_its_bound(tmp_path):
    exported = Exported(parse_model(CACHE), tmp_path, state=STATE, dims={"T": (0, 3)})
    assert [exported(floats(x))[0].item() for x in (1, 2, 4)] == [1, 3, 7]
    with pytest.raises(RuntimeError):
        exported(floats(8))


@both_backends
def test_a_mutated_buffer_starts_from_its_value(backend, tmp_path):
    builder = ferrule.ProgramBuilder("aten")
    x = builder.placeholder("x", torch.zeros(2, 3))
    weight = builder.placeholder("weight", torch.arange(9.0).reshape(3, 3), "parameter")
    total = builder.placeholder("total", torch.arange(6.0).reshape(2, 3), "buffer")
    builder.call_operator(aten.add_.Tensor, (total, builder.call_operator(aten.mm.default, (x, weight))))
    builder.output([builder.call_operator(aten.tanh.default, (x,)), total])
    exported = Exported(builder, tmp_path, backend=backend)
    expected = torch.arange(6.0).reshape(2, 3)
    for x in torch.randn(3, 2, 3):
        expected += x @ torch.arange(9.0).reshape(3, 3)
        got = dict(enumerate(exported(x.numpy())))
        assert_agrees(got, {0: x.tanh().numpy(), 1: expected.numpy()})


@both_backends
@pytest.mark.parametrize(("block", "sizes"), [((4, 4), [4] * 6), ((0, 8), [3, 0, 1, 8, 1, 5, 6])])
def test_a_stream_keeps_its_history(block, sizes, backend, tmp_path):
    model = with_weights(
        """net (float[1, 2, T] x) => (y) {
            a = Conv<dilations = [2], pads = [4, 0]>(x, w)
            both = Concat<axis = 1>(a, x)
            b = Conv<strides = [2]>(both, v)
            steps = Transpose<perm = [2, 0, 1]>(b)
            y = GRU<hidden_size = 2>(steps, gates, feedback)
        }""",
        w=(3, 2, 3),
        v=(4, 5, 2),
        gates=(1, 6, 4),
        feedback=(1, 6, 2),
    )
    exported = Exported(model, tmp_path, stream={"x": 2}, dims={"block": block}, backend=backend)
    x = normal(1, 2, sum(sizes))
    got = np.concatenate([exported(piece)[0] for piece in np.split(x, np.cumsum(sizes)[:-1], 2)])
    assert_agrees({"y": got}, run_reference(reference_session(model), {"x": x}))


def test_an_empty_input_needs_a_bound_that_asks_for_it(tmp_path):
    module = torch.nn.Conv1d(4, 8, 3).eval()
    batch = torch.export.Dim("batch", max=5)
    program = torch.export.export(module, (torch.ones(2, 4, 9),), dynamic_shapes=({0: batch},))
    empty = np.ones((0, 4, 9), np.float32)
    delegated = Exported(program, tmp_path)
    assert len(delegated.report.subgraphs) == 1
    with pytest.raises(RuntimeError):
        delegated(empty)
    assert Exported(program, tmp_path, dims={"batch": (0, 5)})(empty)[0].shape == (0, 8, 7)


def test_the_runtime_sees_the_largest_shapes(tmp_path):
    # The metadata points into the program's bytes, and does not keep them alive.
    exported = Exported(parse_model(AFFINE), tmp_path, dims={"N": (1, 9)})
    meta = exported.method.metadata
    assert (meta.num_inputs(), meta.num_outputs(), meta.num_attributes()) == (1, 1, 0)
    assert (meta.input_tensor_meta(0).sizes(), meta.output_tensor_meta(0).sizes()) == ((9, 3), (9, 2))

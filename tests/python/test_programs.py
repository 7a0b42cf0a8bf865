"""`compile`, `load`, programs, instances and their state."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule
from support import ACCUMULATE, AFFINE, STATE, affine, floats, parse_model, save_model

X = np.ones((2, 3), np.float32)
TWO_STATES = """
g (float[2] x, float[2] a, float[2] b) => (float[2] y, float[2] a_out, float[2] b_out) {
    a_out = Add(a, x)
    b_out = Sub(b, x)
    y = Mul(a, b)
}"""


def signature(program):
    return program.summary()["methods"][0]


@pytest.fixture
def accumulator():
    return ferrule.compile(parse_model(ACCUMULATE), state=STATE).instance()


def test_every_kind_of_source_gives_the_same_program(folder):
    path = save_model("forward.onnx", AFFINE)
    data = path.read_bytes()
    programs = [
        ferrule.compile(s) for s in (path, str(path), data, bytearray(data), parse_model(AFFINE), [data])
    ]
    assert len({bytes(program) for program in programs}) == 1
    assert_array_equal(programs[0].instance().run([X])["y"], affine(X))


def test_a_program_survives_saving_loading_and_pickling(folder):
    program = ferrule.compile(parse_model(AFFINE))
    program.save(folder / "m.fer")
    data = (folder / "m.fer").read_bytes()
    assert data == bytes(program)
    for loaded in (
        ferrule.load("m.fer"),
        ferrule.load(memoryview(b"x" + data)[1:]),
        pickle.loads(pickle.dumps(program)),
    ):
        assert_array_equal(loaded.instance().run([X])["y"], affine(X))


def test_a_program_does_not_change_with_the_buffer_it_came_from():
    data = bytearray(bytes(ferrule.compile(parse_model(AFFINE))))
    instance = ferrule.load(data).instance()
    data[:] = bytes(len(data))
    assert_array_equal(instance.run([X])["y"], affine(X))


def test_methods_by_index_and_name(folder):
    paths = [save_model("affine.onnx", AFFINE), save_model("sum.onnx", ACCUMULATE)]
    assert ferrule.compile(paths).methods == ["affine", "sum"]
    program = ferrule.compile({"first": paths[0], "second": paths[1]}, state=STATE)
    assert_array_equal(program.instance("first").run([X])["y"], affine(X))
    assert program.instance(1).run([floats(1, 2)])["y"].tolist() == [-1, -2]
    for method in "third", 2:
        with pytest.raises(ferrule.Error, match='it has: "first", "second"'):
            program.instance(method)


def test_shapes_fix_sizes_and_name_dimensions():
    model = parse_model(AFFINE)
    assert signature(ferrule.compile(model, shapes={"x": X.shape}))["outputs"][0]["shape"] == [2, 2]
    named = signature(ferrule.compile(model, shapes={"x": ("rows", 3)}, dims={"rows": (1, 8)}))
    assert named["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["rows", 2], "batch_axis": 0}]
    assert {"name": "rows", "min": 1, "max": 8} in named["dimensions"]


def test_constants_leave_the_signature():
    for value, expected in (3, [-4, -5]), ([0.5, 1.5], [-1.5, -3.5]), (floats(2, 9, 1)[::-2], [-2, -4]):
        instance = ferrule.compile(parse_model(ACCUMULATE), constants={"h_in": value}).instance()
        assert instance.run([floats(1, 2)])["y"].tolist() == expected


def test_outputs_keep_an_inner_value():
    outputs = ferrule.compile(parse_model(AFFINE), outputs=["product"]).instance().run([X])
    assert {name: value.tolist() for name, value in outputs.items()} == {"product": [[9, 12], [9, 12]]}


def test_a_warning_of_the_compiler_points_at_its_caller():
    with pytest.warns(ferrule.CompileWarning, match="opset is 99") as caught:
        ferrule.compile(parse_model(AFFINE, opset=99))
    assert caught[0].filename == __file__


def test_without_optimisation_there_are_more_steps_and_the_same_result():
    plain, optimised = (ferrule.compile(parse_model(AFFINE), optimize=flag) for flag in (False, True))
    assert signature(plain)["steps"] > signature(optimised)["steps"]
    assert_array_equal(plain.instance().run([X])["y"], affine(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"z": (1, 3)}}, '"z"'),
        ({"shapes": {"x": (1.5, 3)}}, "must be an integer"),
        ({"shapes": {"x": (-1, 3)}}, "at least 0"),
        ({"shapes": {"x": (2**70, 3)}}, "less than"),
        ({"shapes": {"x": 3}}, "tuple of sizes"),
        ({"shapes": [(1, 3)]}, "must be a dict"),
        ({"dims": {"N": 4}}, r"pair \(min, max\)"),
        ({"dims": {"M": (1, 4)}}, '"M"'),
        ({"constants": {"x": "text"}}, 'constant "x"'),
        ({"outputs": ["nothing"]}, '"nothing"'),
        ({"state": {"y": 0}}, "must be a string"),
        ({"backend": "abacus"}, "abacus"),
        ({"precision": "fp7"}, "fp7"),
    ],
)
def test_a_wrong_option_is_an_error(options, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(parse_model(AFFINE), **options)


@pytest.mark.parametrize("source", [None, 3, [], {}, "", "a\0b", {3: b""}])
def test_what_is_no_model_is_an_error(source):
    with pytest.raises(ferrule.Error):
        ferrule.compile(source)


@pytest.mark.parametrize("threads", [0, -1, 1.5, 10**6])
def test_a_wrong_thread_count_is_an_error(threads):
    with pytest.raises(ferrule.Error, match="threads"):
        ferrule.compile(parse_model(AFFINE)).instance(threads=threads)


def test_summary_counts_costs_exactly_or_as_a_formula():
    model = parse_model("g (float[N, 64] a, float[64, M] b) => (float[N, M] y) { y = MatMul(a, b) }")
    fixed = signature(ferrule.compile(model, shapes={"a": (3, 64), "b": (64, 5)}))
    assert fixed["flops"] == fixed["max_flops"] == 2 * 3 * 64 * 5
    assert fixed["arena_bytes"] >= 4 * 3 * 5

    unbounded = signature(ferrule.compile(model))
    assert (unbounded["flops"], unbounded["max_flops"], unbounded["max_arena_bytes"]) == (
        "128*M*N",
        None,
        None,
    )
    assert "N" in unbounded["arena_bytes"]
    assert signature(ferrule.compile(model, dims={"N": (1, 3), "M": (1, 5)}))["max_flops"] == fixed["flops"]


def test_summary_counts_the_costlier_branch():
    model = parse_model("""
        g (bool c, float[32, 32] x) => (float[32, 32] y) {
            y = If(c) <
                then_branch = once () => (float[32, 32] a) { a = MatMul(x, x) },
                else_branch = twice () => (float[32, 32] b) { square = MatMul(x, x)  b = MatMul(square, x) }
            >
        }""")
    assert signature(ferrule.compile(model))["flops"] == 2 * 2 * 32**3


def test_summary_lists_backends_weights_and_state():
    summary = ferrule.compile([parse_model(AFFINE), parse_model(ACCUMULATE)], state=STATE).summary()
    assert list(summary["backends"]) == ["cpu"]
    assert summary["backends"]["cpu"]["subgraphs"] == 2
    assert summary["backends"]["cpu"]["nodes"] >= 3
    assert summary["backends"]["cpu"]["flops_share"] == 1
    assert 4 * 8 <= summary["weight_bytes"] < summary["file_bytes"]
    state = [{"name": "h_in", "dtype": "float32", "shape": [2], "source_output": "h_out"}]
    assert summary["methods"][1]["state"] == [state[0] | {"update": "swap", "is_history": False}]


def test_state_is_carried_read_and_reset(accumulator):
    for _ in range(3):
        outputs = accumulator.run({"x": floats(1, 2)})
    assert {name: value.tolist() for name, value in outputs.items()} == {"y": [-3, -6]}
    assert accumulator.state["h_in"].tolist() == [3, 6]
    accumulator.reset()
    assert accumulator.state["h_in"].tolist() == [0, 0]


def test_state_that_was_read_is_a_snapshot_to_go_back_to(accumulator):
    accumulator.run([floats(1, 2)])
    for saved in (
        accumulator.state,
        copy.deepcopy(accumulator.state),
        pickle.loads(pickle.dumps(accumulator.state)),
    ):
        accumulator.run([floats(5, 5)])
        accumulator.state = saved
        assert accumulator.run([floats(0, 0)])["y"].tolist() == [-1, -2]


def test_state_is_assigned_by_key(accumulator):
    accumulator.state["h_in"] = np.array([10, 20], ">f4")
    accumulator.state["h_in"] += 1
    assert accumulator.run([floats(0, 0)])["y"].tolist() == [-11, -21]
    with pytest.raises(ferrule.Error, match="cannot be removed"):
        del accumulator.state["h_in"]


@pytest.mark.parametrize("wrong", [{"b": floats(1)}, {"b": np.ones(2)}, {"b": None}, {"c": floats(1, 1)}])
def test_a_refused_assignment_changes_no_state(wrong):
    instance = ferrule.compile(parse_model(TWO_STATES), state={"a_out": "a", "b_out": "b"}).instance()
    instance.run([floats(1, 2)])
    with pytest.raises(ferrule.Error, match=f'"{next(iter(wrong))}"'):
        instance.state = {"a": floats(7, 7)} | wrong
    assert {name: value.tolist() for name, value in instance.state.items()} == {"a": [1, 2], "b": [-1, -2]}


def test_threads_share_a_program_but_not_state():
    program = ferrule.compile(parse_model(ACCUMULATE), state=STATE)

    def count_in_steps(step):
        instance = program.instance()
        return [instance.run([floats(step, 0)])["y"][0] for _ in range(200)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_in_steps, [1, 2, 3, 4])) == [-200, -400, -600, -800]


def test_a_second_thread_runs_during_a_call_and_is_refused_the_instance():
    model = parse_model("g (float[512, 512] x) => (float[512, 512] y) { y = MatMul(x, x) }")
    instance, x = ferrule.compile(model).instance(), np.ones((512, 512), np.float32)
    refused = threading.Event()

    def call_until_one_is_refused(_):
        for _ in range(2000):
            try:
                assert instance.run([x])["y"][0, 0] == 512
            except ferrule.Error as error:
                assert "another thread" in str(error)
                refused.set()
            if refused.is_set():
                return

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(call_until_one_is_refused, range(2)))
    assert refused.is_set()
    assert instance.run([x])["y"][0, 0] == 512

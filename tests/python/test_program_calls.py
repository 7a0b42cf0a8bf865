"""A compiled program as one node of a builder's graph."""

import numpy as np
import pytest

import ferrule
from ferrule import ProgramBuilder, TensorSpec
from seeded import normal
from support import ACCUMULATE, AFFINE, CACHE, LOOKUP, STATE, affine, floats, parse_model, run_command

X = normal(5, 3)
NONZERO = """g (float[N] x) => (int64[1, K] places, float[N] y, int64[1, K] next) <int64 one = {1}> {
    places = NonZero(x)
    y = Neg(x)
    next = Add(places, one)
}"""


def compiled(text, **options):
    return ferrule.compile(parse_model(text), **options)


def wrapped(inner, *specs, method=0, **options):
    """Negates the first output of `inner`. The result has been through its bytes."""
    builder = ProgramBuilder()
    inputs = [builder.placeholder(f"x{i}", spec) for i, spec in enumerate(specs)]
    first = builder.call_program(inner, inputs, method)[0]
    builder.output([builder.call_operator("neg", [first])], targets=["y"])
    return ferrule.load(bytes(ferrule.compile(builder, **options)))


@pytest.mark.parametrize("backend", ["cpu", "xnnpack"])
def test_it_runs_with_its_delegates_at_any_size(backend):
    inner = compiled(AFFINE, backend=backend)
    assert backend in inner.summary()["backends"]
    instance = wrapped(inner, TensorSpec(["rows", 3])).instance(threads=2)
    for rows in 5, 1, 0, 2:
        np.testing.assert_allclose(instance.run([X[:rows]])["y"], -affine(X[:rows]), atol=1e-5)


def test_sizes_are_formulas_over_the_callers():
    inner = compiled(
        """g (float[A, 2] a, float[B, 2] b) => (float[C, 2] joined, float[A, B] product) {
            joined = Concat<axis = 0>(a, b)
            turned = Transpose(b)
            product = MatMul(a, turned)
        }"""
    )
    builder = ProgramBuilder()
    a = builder.placeholder("a", TensorSpec(["n", 2]))
    joined, product = builder.call_program(inner, [a, builder.placeholder("b", X[:3, :2], "parameter")])
    assert (joined.shape, product.shape) == (("n + 3", 2), ("n", 3))
    builder.output([joined, product])
    got = list(ferrule.compile(builder).instance().run([X[:, 1:]]).values())
    np.testing.assert_array_equal(got[0], np.concatenate([X[:, 1:], X[:3, :2]]))
    np.testing.assert_allclose(got[1], X[:, 1:] @ X[:3, :2].T, atol=1e-5)


def test_sizes_that_depend_on_data():
    instance = wrapped(compiled(NONZERO), TensorSpec(["n"])).instance()
    for x in floats(0, 2, 0, 3), floats(0), floats(1, 1, 1, 1, 1):
        assert instance.run([x])["y"].tolist() == [(-np.flatnonzero(x)).tolist()]


def test_each_call_and_each_instance_has_its_own_state():
    inner = compiled(ACCUMULATE, state=STATE)
    builder = ProgramBuilder()
    x = builder.placeholder("x", TensorSpec([2]))
    first, second = (builder.call_program(inner, [x])[0] for _ in range(2))
    builder.call_program(inner, [first])
    builder.output([builder.call_operator("add", [first, second])], targets=["y"])
    program = ferrule.compile(builder)
    instance = program.instance()
    instance.run([floats(1, 2)])
    saved = instance.save_state()
    assert {name: value.tolist() for name, value in instance.state.items()} == {
        "call_program.h_in": [1, 2],
        "call_program_1.h_in": [1, 2],
        "call_program_2.h_in": [-1, -2],
    }
    instance.state["call_program_1.h_in"] = floats(10, 20)
    assert instance.run([floats(0, 0)])["y"].tolist() == [-11, -22]
    other = program.instance()
    assert other.run([floats(0, 0)])["y"].tolist() == [0, 0]
    other.restore_state(saved)
    assert other.run([floats(0, 0)])["y"].tolist() == [-2, -4]
    instance.reset()
    assert instance.run([floats(1, 1)])["y"].tolist() == [-2, -2]
    assert "it has state" in str(program.summary())


def test_a_state_that_grows():
    instance = wrapped(compiled(CACHE, state=STATE), TensorSpec([1])).instance()
    assert [instance.run([floats(x)])["y"].item() for x in (1, 2)] == [-1, -3]
    saved = instance.save_state()
    instance.run([floats(100)])
    instance.restore_state(saved)
    assert instance.run([floats(4)])["y"] == -7
    assert instance.state["call_program.h_in"].tolist() == [1, 2, 4]


def test_a_failure_inside_names_both_nodes_and_leaves_the_state():
    instance = wrapped(compiled(LOOKUP, state=STATE), TensorSpec([1], "int64")).instance()
    with pytest.raises(ferrule.Error, match=r'node "call_program" .*node "picked" \(Gather\)'):
        instance.run([np.array([9])])
    assert instance.run([np.array([0])])["y"] == -11


def test_a_method_by_name():
    texts = {name: f"g (float[1] x) => (float[1] y) {{ y = {name}(x) }}" for name in ("Abs", "Neg")}
    inner = ferrule.compile({name: parse_model(text) for name, text in texts.items()})
    assert [wrapped(inner, TensorSpec([1]), method=m).instance().run([floats(2)])["y"] for m in texts] == [
        -2,
        2,
    ]


def test_programs_nest_to_a_limit_with_state_and_kernels():
    ferrule.custom.register_operator("test::halve(Tensor x) -> Tensor", lambda x: x, lambda x: x / 2)
    builder = ProgramBuilder()
    (total,) = builder.call_program(
        compiled(ACCUMULATE, state=STATE), [builder.placeholder("x", floats(0, 0))]
    )
    builder.output([builder.call_operator("test::halve", [total])])
    program = ferrule.compile(builder)
    for _ in range(7):
        program = wrapped(program, TensorSpec([2]))
    instance = program.instance()
    assert [instance.run([floats(2, 4)])["y"].tolist() for _ in range(2)] == [[1, 2], [2, 4]]
    with pytest.raises(ferrule.Error, match="nest at most 8 deep"):
        wrapped(program, TensorSpec([2]))


def test_the_command_starts_a_worker_for_a_program_inside(folder):
    wrapped(compiled(AFFINE, backend="remote"), TensorSpec([5, 3])).save("m.fer")
    np.save("x.npy", X)
    run_command("run", "m.fer", "--input", "x0=x.npy", "-o", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")["y"], -affine(X), atol=1e-5)
    assert "ferrule::program" in run_command("inspect", "m.fer").stdout


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ([], "takes 1 inputs, but got 0"),
        ([TensorSpec([2, 3], "int64")], r'input "x" must be float32 with 2 axes, but is int64\[2, 3\]'),
        ([TensorSpec([2, 4])], 'axis 1 of the program\'s input "x" is 4, but must be 3'),
        ([TensorSpec([9, 3])], "is 9, but must be at most 4"),
    ],
)
def test_inputs_that_do_not_fit_fail_on_the_spot_and_leave_nothing(specs, message):
    builder = ProgramBuilder()
    inputs = [builder.placeholder(f"x{i}", spec) for i, spec in enumerate(specs)]
    with pytest.raises(ferrule.Error, match=message):
        builder.call_program(compiled(AFFINE, dims={"N": (1, 4)}), inputs)
    builder.output([builder.placeholder("z", TensorSpec([1]))])
    assert "program" not in str(builder.get_program())


def test_a_bound_is_checked_in_each_call():
    instance = wrapped(compiled(AFFINE, dims={"N": (1, 4)}), TensorSpec(["n", 3])).instance()
    with pytest.raises(ferrule.Error, match="is 5, but must be at most 4"):
        instance.run([X])


def test_bytes_that_are_no_program_are_refused():
    builder = ProgramBuilder()
    file = builder.placeholder("file", np.zeros(200, np.uint8), "constant_tensor")
    with pytest.raises(ferrule.Error, match=r"call_program.*not a"):
        builder.call_operator("ferrule::call_program", [file, []])

"""A .pte file that Ferrule writes, and reads back, gives what ONNX Runtime gives for the source."""

import os

import graphs
import numpy as np
import onnx
import pytest
from pte_graphs import JUMPS, bounded_case

import ferrule
from seeded import seeds
from support import (
    ACCUMULATE,
    AFFINE,
    HOSTILE_NAME,
    STATE,
    assert_agrees,
    assert_safe_on_a_terminal,
    floats,
    parse_model,
)

SEEDS = seeds(40)

pytestmark = pytest.mark.usefixtures("folder")


def read_back(model, **options):
    ferrule.export(model, "model.pte", **options)
    return ferrule.compile("model.pte")


def refusal(model, **options):
    """Its lines. An earlier export stays as it was."""
    with open("model.pte", "w") as earlier:
        earlier.write("earlier")
    with pytest.raises(ferrule.Error) as error:
        ferrule.export(model, "model.pte", **options)
    assert os.listdir() == ["model.pte"] and os.path.getsize("model.pte") == len("earlier")
    assert_safe_on_a_terminal(str(error.value))
    return [line.strip() for line in str(error.value).split("\n")]


@pytest.mark.parametrize("backend", ["xnnpack", "portable"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_comes_back(seed, backend):
    case = bounded_case(seed)
    instance = read_back(case.model, dims=case.dims, backend=backend).instance()
    for inputs, reference in zip(case.calls, case.references, strict=True):
        assert_agrees(instance.run(inputs), reference)


@pytest.mark.parametrize("name", JUMPS)
def test_jumps_come_back(name):
    model, dims, calls = JUMPS[name]
    instance = read_back(model, dims=dims).instance()
    for given in calls:
        feeds = graphs.noise(model, **given)
        graphs.assert_same(instance.run(feeds), graphs.runtime(model, feeds))


def test_state_comes_back():
    instance = read_back(parse_model(ACCUMULATE), state=STATE).instance()
    assert [instance.run({"x": floats(1, 2)})["y"].tolist() for _ in range(2)] == [[-1, -2], [-2, -4]]
    assert instance.state["h_in"].tolist() == [2, 4]


def test_names_and_bounds_come_back():
    model = parse_model(AFFINE)
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE_NAME
    program = read_back(model, dims={"N": (2, 9)})
    method = program.summary()["methods"][0]
    ports = [(port["name"], port["shape"]) for port in method["inputs"] + method["outputs"]]
    assert ports == [(HOSTILE_NAME, ["N", 3]), ("y", ["N", 2])]
    for rows in (1, 10):
        with pytest.raises(ferrule.Error):
            program.instance().run([np.zeros((rows, 3), np.float32)])


def test_equal_constants_are_stored_once():
    model = graphs.parse("(float[4096] x, float[64, 64] z) => (a, b) { a = Pow(w, x) b = Pow(v, z) }")
    weight = np.linspace(1, 2, 4096, dtype=np.float32)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [weight, weight.reshape(64, 64)], "wv"))
    feeds = graphs.noise(model)
    graphs.assert_same(
        read_back(model, backend="portable").instance().run(feeds), graphs.runtime(model, feeds)
    )
    assert os.path.getsize("model.pte") < 1.5 * weight.nbytes


def test_the_same_model_gives_the_same_bytes(folder):
    model, dims, _ = JUMPS["lstm"]
    for name in ("a.pte", "b.pte"):
        ferrule.export(model, name, dims=dims)
    assert (folder / "a.pte").read_bytes() == (folder / "b.pte").read_bytes()


def test_every_refusal_comes_at_once():
    model = graphs.parse(
        """(float[N, 3] x, int64[1] shape, uint32[2] u) => (a, b, c)
           { a = Neg(x) b = ConstantOfShape(shape) c = Add(u, u) }"""
    )
    for node, name in zip(model.graph.node, ["harmless", HOSTILE_NAME, "third"], strict=True):
        node.name = name
    _, unbounded, from_data, _, unsigned = refusal(model)
    assert unbounded == 'input "x" is float32[N, 3], with no bound: give --dim N=1..MAX, or --shape x=Nx3'
    assert "(ConstantOfShape): the size of its result depends on data" in from_data and "--const" in from_data
    assert unsigned == 'node "third" (Add): ExecuTorch\'s portable kernels do not take uint32'


def test_a_tensor_that_is_too_large_is_refused():
    model = graphs.parse("(float[N, 1] a, float[N] b) => (y) { y = Add(a, b) }")
    assert "lower the bounds with --dim" in refusal(model, dims={"N": (1, 100_000)}, backend="portable")[0]


@pytest.mark.parametrize(
    ("options", "flag"), [({"backend": "cpu"}, "--backend"), ({"precision": "fp16"}, "--precision")]
)
def test_an_option_for_another_target_is_refused(options, flag):
    assert flag in refusal(parse_model(ACCUMULATE), **options)[0]

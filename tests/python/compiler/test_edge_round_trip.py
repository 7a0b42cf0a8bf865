"""A graph that is written in the edge dialect, and read back, gives what ONNX Runtime gives for the first."""

import graphs
import onnx
import pytest
from random_models import random_case

import ferrule
from ferrule._arguments import as_options
from ferrule._edge import translate
from seeded import seeds
from support import ACCUMULATE, CACHE, HOSTILE_NAME, STATE, assert_agrees, assert_safe_on_a_terminal, floats
from support import parse_model as parse

SEEDS = seeds(40)


def round_trip(model, portable_only=False, **options):
    translation = translate(model, as_options(**options), portable_only)
    return ferrule.compile(translation.program).instance()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_comes_back(seed):
    case = random_case(seed)
    instance = round_trip(case.model, dims=case.dims)
    for inputs, reference in zip(case.calls, case.references, strict=True):
        outputs = instance.run(inputs)
        assert_agrees({name: outputs[name] for name in reference}, reference)


@pytest.mark.parametrize("path", graphs.CORNERS, ids=lambda path: path.stem)
def test_a_corner_comes_back(path):
    model = onnx.parser.parse_model(path.read_text())
    feeds = graphs.noise(model)
    graphs.assert_same(round_trip(model, portable_only=True).run(feeds), graphs.runtime(model, feeds))


def test_state_comes_back():
    instance = round_trip(parse(ACCUMULATE), state=STATE)
    assert [instance.run([floats(1, 2)])["y"].tolist() for _ in range(2)] == [[-1, -2], [-2, -4]]
    assert instance.state["h_in"].tolist() == [2, 4]


def test_a_state_grows_up_to_its_bound():
    instance = round_trip(parse(CACHE), state=STATE, dims={"T": (0, 3)})
    assert [instance.run([floats(x)])["y"].item() for x in (1, 2, 4)] == [1, 3, 7]
    with pytest.raises(ferrule.Error, match="grows past its bound"):
        instance.run([floats(8)])


def test_a_state_with_no_bound_is_refused():
    with pytest.raises(ferrule.Error, match=r'the state "h_in" is float32\[T\].*bound T with --dim'):
        round_trip(parse(CACHE), state=STATE)


def test_every_refusal_names_its_node():
    model = graphs.parse(
        "(uint32[2] a, uint64[2] b, float[2] c) => (x, y, z) {x = Add(a, a) y = Mul(b, b) z = Neg(c)}"
    )
    for node, name in zip(model.graph.node, ["first", HOSTILE_NAME, "harmless"], strict=True):
        node.name = name
    with pytest.raises(ferrule.Error) as refusal:
        round_trip(model, portable_only=True)
    _, first, second = str(refusal.value).split("\n")
    assert first.strip() == 'node "first" (Add): ExecuTorch\'s portable kernels do not take uint32'
    assert second.endswith("(Mul): ExecuTorch's portable kernels do not take uint64")
    assert_safe_on_a_terminal(second)


def test_a_compiled_program_is_refused():
    with pytest.raises(ferrule.Error, match="give the model that it was compiled from"):
        round_trip(bytes(ferrule.compile(parse(ACCUMULATE))))

"""Each family of operators, exported for Core ML and evaluated, agrees with ONNX Runtime."""

import graphs
import numpy as np
import onnx
import pytest
from random_models import random_case

import ferrule
from coreml_export_support import exported
from seeded import normal, seeds
from support import CACHE, STATE, assert_agrees, floats, parse_model, with_weights

SEEDS = seeds(30)
SIX_AXES = "<int64[6] six = {2, 3, 2, 2, 3, 2}, int64[1] flat = {-1}, int64[1] one = {1}, int64[1] two = {2}>"
WEIGHTS = {"w": (4, 2, 3), "b": (4,), "W": (2, 8, 3), "R": (2, 8, 2), "B": (2, 16)}
WEIGHTS |= {"V": (2, 6, 3), "U": (2, 6, 2), "C": (2, 12)}

CASES = {
    "signs": "(int64[64] a, int64[64] c) => (x, y, z) {d = Mul(c, c) s = Sign(d) n = Sub(s, d) k = Add(n, n)"
    " l = Constant<value_int = 3>() m = Add(k, l) x = Div(a, m) y = Mod(a, m) z = Mod<fmod = 1>(a, m)}",
    "wrapping": "(int8[64] a, int32[64] c) => (x, y) {s = Mul(a, a) x = Mul(s, a) y = Cast<to = 2>(c)}",
    "halves": "(int32[64] a) => (y) <float h = {0.5}> {f = Cast<to = 1>(a) m = Mul(f, h) y = Round(m)}",
    "ranking": "(int32[3, N] a) => (x, y, z) <int64[1] k = {3}> {x, y = TopK(a, k)"
    " z = ArgMax<axis = 1, select_last_index = 1>(a)}",
    "indexing": "(float[N, 9] a, bool[9, 9] c, int64[3] i) => (x, y, z) {x = Gather<axis = 1>(a, i)"
    " y = Gather(c, i) z = NonZero(c)}",
    "padding": "(int32[2, N] a, int32 v) => (x, y) <int64[4] p = {1, 0, 0, 2}> {x = Pad(a, p, v)"
    ' y = Pad<mode = "reflect">(a, p)}',
    "convolutions": "(float[1, 4, N] a) => (x, y) {"
    "x = Conv<group = 2, pads = [3, 1], dilations = [2]>(a, w, b)"
    " y = ConvTranspose<group = 2, strides = [2], pads = [1, 0], output_padding = [1]>(a, w, b)}",
    "computed_weights": "(float[1, 4, N] a, float[4, 2, 3] k, float[4] c) => (x, y) {"
    "x = Conv<group = 2, dilations = [2]>(a, k, c)"
    " y = ConvTranspose<group = 2, strides = [3], pads = [1, 2]>(a, k)}",
    "pools": "(float[1, 2, N, 7] a) => (x, y, z, i) {"
    "x = AveragePool<kernel_shape = [3, 3], strides = [2, 3], ceil_mode = 1, pads = [1, 0, 0, 0]>(a)"
    " y = MaxPool<kernel_shape = [2, 3], pads = [1, 2, 0, 1]>(a) z, i = MaxPool<kernel_shape = [2, 2]>(a)}",
    "resizing": "(float[1, 2, N, 3] a) => (x, y, z)"
    " <float[4] s = {1, 1, 3, 2}, float[4] t = {1, 1, 0.6, 1.5}> {"
    'x = Resize(a, , s) y = Resize<mode = "linear">(a, , s) z = Resize<mode = "cubic">(a, , t)}',
    "recurrence": "(float[N, 2, 3] a) => (x, h, c, y, g) {"
    'x, h, c = LSTM<hidden_size = 2, direction = "bidirectional">(a, W, R, B)'
    ' y, g = GRU<hidden_size = 2, direction = "bidirectional", linear_before_reset = 1>(a, V, U, C)}',
    "branches": "(float[2, 3] a, bool c) => (y) {r = If(c) <then_branch = t () => (p) {p = Transpose(a)},"
    " else_branch = e () => (q) {q = Neg(a)}> y = Softmax(r)}",
} | {
    f"six_axes_{name}": f"(float[144] a) => (y) {SIX_AXES}"
    f" {{x = Reshape(a, six) {nodes} y = Reshape(r, flat)}}"
    for name, nodes in {
        "shuffled": "r = Transpose<perm = [0, 1, 4, 2, 5, 3]>(x)",
        "reversed": "r = Transpose(x)",
        "reduced": "m = ReduceMax(x, two) s = Softmax<axis = 4>(x) r = Sub(s, m)",
        "joined": "s = Slice(x, one, two, one) r = Concat<axis = 1>(x, s)",
        "multiplied": "t = Transpose<perm = [2, 1, 0, 3, 5, 4]>(x) r = MatMul(x, t)",
    }.items()
}

pytestmark = [
    pytest.mark.usefixtures("folder"),
    pytest.mark.filterwarnings("ignore:Core ML cannot fail a call"),
]


def bounded(model):
    extents = [extent for port in model.graph.input for extent in port.type.tensor_type.shape.dim]
    return {extent.dim_param: (1, 64) for extent in extents if extent.dim_param}


def with_unrelated_state(model):
    """So that the program has the operators of iOS 18."""
    counter = parse_model("g (float[1] h_in) => (float[1] h_out) {h_out = Cos(h_in)}").graph
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for field in "input", "output", "node":
        getattr(changed.graph, field).extend(getattr(counter, field))
    return changed


@pytest.mark.parametrize("system", ["ios15", "ios18"])
@pytest.mark.parametrize("name", CASES)
def test_a_family_agrees(name, system):
    model = with_weights(f"g {CASES[name]}", **WEIGHTS)
    source, state = (model, None) if system == "ios15" else (with_unrelated_state(model), STATE)
    package = exported(source, dims=bounded(model), state=state)
    for given in {"N": 5}, {"N": 8} | ({"c": True} if name == "branches" else {}):
        feeds = graphs.noise(model, **({"c": False} if name == "branches" else {}) | given)
        graphs.assert_same(package.run(feeds), graphs.runtime(model, feeds))


def test_random_graphs_agree_unless_they_have_an_empty_tensor():
    compared = 0
    for seed in SEEDS:
        case = random_case(seed)
        try:
            package = exported(case.model, dims=bounded(case.model) | (case.dims or {}))
        except ferrule.Error as error:
            if all("no empty tensors" in line for line in str(error).split("\n")[1:] or [""]):
                continue
            raise
        for inputs, reference in zip(case.calls, case.references, strict=True):
            if all(value.size for value in inputs.values()):
                outputs = package.run(inputs)
                assert_agrees({name: outputs[name] for name in reference}, reference)
                compared += 1
    assert compared >= len(SEEDS)


def delayed(values, element, **options):
    port = f"{element}[{len(values)}]"
    text = f"g ({port} x, {port} h_in) => ({port} y, {port} h_out) {{y = Identity(h_in) h_out = Identity(x)}}"
    package = exported(parse_model(text), state=STATE, **options)
    assert not package.run({"x": values})["y"].any()
    return package.run({"x": values})["y"]


def test_a_held_float_keeps_22_bits_at_any_size():
    random = np.random.default_rng(0)
    powers = np.float32(2) ** np.arange(-99, 128, dtype=np.float32)
    drawn = random.choice([-1, 1], 2000) * 10 ** random.uniform(-30, 38, 2000)
    ends = [0, np.inf, -np.inf, np.nan, np.finfo(np.float32).max, np.finfo(np.float32).min]
    values = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), drawn, ends])
    values = values.astype(np.float32)
    np.testing.assert_allclose(delayed(values, "float"), values, rtol=2**-22)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_held_integer_is_exact(precision):
    values = np.array([0, -1, 2047, 2049, -2049, 2**24 + 1, 2**31 - 1, 1 - 2**31, -(2**31)])
    np.testing.assert_array_equal(delayed(values, "int64", precision=precision), values)


def test_a_held_state_grows():
    package = exported(parse_model(CACHE), state=STATE, dims={"T": (0, 3)})
    assert [package.run({"x": floats(x)})["y"].item() for x in (1, 2, 4)] == [1, 3, 7]


@pytest.mark.parametrize(
    "layers",
    [
        "y = Conv<group = 2>(x, w)",
        "a = Conv<group = 2, strides = [2], pads = [1, 1]>"
        "(x, w, b) y = ConvTranspose<group = 2, strides = [2]>(a, w)",
    ],
)
def test_a_stream_gives_what_ferrule_does(layers):
    model = with_weights(f"g (float[1, 4, T] x) => (y) {{{layers}}}", **WEIGHTS)
    options = {"stream": {"x": 2}, "dims": {"block": (1, 16)}}
    package, instance = exported(model, **options), ferrule.compile(model, **options).instance()
    for length in 8, 1, 1, 5, 16:
        block = {"x": normal(1, 4, length, seed=length)}
        assert_agrees(package.run(block), instance.run(block))


@pytest.mark.parametrize(
    "text",
    [
        "<float least = {-3.4e38}> {m = Cast<to = 1>(c) p = Mul(m, least) s = Add(x, p) y = Softmax(s)}",
        "<float least = {-1e9}> {y = Where(c, least, x)}",
        "<float k = {1000}> {a = Mul(x, k) s = Mul(a, a) m = ReduceMean(s) r = Sqrt(m) y = Div(a, r)}",
        "<float tiny = {1e-12}> {z = Sub(x, x) d = Max(z, tiny) y = Div(z, d)}",
    ],
    ids=["added_mask", "chosen_mask", "squares", "epsilon"],
)
def test_what_float16_cannot_hold_stays_in_float32(text):
    model = parse_model(f"g (float[4, 8] x, bool[4, 8] c) => (y) {text}")
    feeds = graphs.noise(model)
    assert_agrees(exported(model, precision="fp16").run(feeds), {"y": graphs.runtime(model, feeds)[0]}, 1e-2)

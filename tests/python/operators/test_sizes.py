"""Sizes that are known only at run time: each graph is compiled once, and called at several."""

import itertools

import numpy as np
import pytest
from graphs import assert_agrees, assert_same, noise, parse, specification

import ferrule

LAST = 2**63 - 1
POSITIONS = [-LAST - 1, -(2**31), -7, -3, -1, 0, 1, 3, 7, 10**9, LAST]


def sliced(x: np.ndarray, start: int, end: int, step: int) -> np.ndarray:
    """Unlike NumPy, ONNX starts a backward slice at the first element if its start lies before that."""
    return x[max(start, -len(x)) if step < 0 and len(x) else start : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, LAST])
def test_slice_of_any_length(step: int) -> None:
    bounds = list(itertools.product(POSITIONS, POSITIONS))
    constants = ", ".join(f"int64[1] p{i} = {{{p}}}" for i, p in enumerate(POSITIONS))
    places = [(POSITIONS.index(start), POSITIONS.index(end)) for start, end in bounds]
    nodes = " ".join(f'y{s}_{e} = Slice(x, p{s}, p{e}, "", step)' for s, e in places)
    outputs = ", ".join(f"y{s}_{e}" for s, e in places)
    model = parse(f"(float[n] x) => ({outputs}) <{constants}, int64[1] step = {{{step}}}> {{ {nodes} }}")
    assert_agrees(
        model,
        *({"n": n} for n in (0, 1, 2, 3, 4, 8)),
        oracle=lambda _, feeds: [sliced(feeds["x"], start, end, step) for start, end in bounds],
    )


@pytest.mark.parametrize("extent", ["n", "5"])
def test_slice_with_run_time_bounds(extent: str) -> None:
    model = parse(
        f'(float[{extent}] x, int64[1] s, int64[1] e, int64[1] t) => (y) {{ y = Slice(x, s, e, "", t) }}'
    )
    calls = itertools.product((0, 1, 5), POSITIONS, POSITIONS, (1, 2, -1, -2, LAST, -LAST))
    assert_agrees(
        model,
        *({"n": n, "s": [s], "e": [e], "t": [t]} for n, s, e, t in calls),
        oracle=lambda _, feeds: [sliced(feeds["x"], *(int(feeds[name][0]) for name in "set"))],
    )


SYMBOLIC = {
    "reshape by computed shape": """(float[n,m,6] x) => (y) <int64[2] tail = {-1, 3}>
        { lead = Shape<end=2>(x) s = Concat<axis=0>(lead, tail) y = Reshape(x, s) }""",
    "reshape with copies": "(float[n,m,6] x) => (y) <int64[3] s = {0, 2, -1}> { y = Reshape(x, s) }",
    "slice to a computed end": """(float[9,2] x, float[n,m] z) => (y) <int64[2] s = {1, 0}>
        { e = Shape(z) y = Slice(x, s, e) }""",
    "slice to a difference": """(float[9] x, float[n] a, float[m] b) => (y) <int64[1] s = {0}>
        { p = Shape(a) q = Shape(b) e = Sub(p, q) y = Slice(x, s, e) }""",
    "flatten": "(float[n,3,m] x) => (y) { y = Flatten<axis=-1>(x) }",
    "expand": "(float[n,1] x, float[3,1,m] z) => (y) { s = Shape(z) y = Expand(x, s) }",
    "tile": "(float[n,2] x, float[m,3] z) => (y) { s = Shape(z) y = Tile(x, s) }",
    "constant of shape": "(float[n,m] x) => (y) { s = Shape(x) y = ConstantOfShape<value=int32[1] {7}>(s) }",
    "range": """(float[n] a, float[m] b) => (up, down, real)
        <int64 two = {2}, int64 back = {-3}, float half = {0.5}>
        { p = Size(a) q = Size(b) up = Range(p, q, two) down = Range(p, q, back)
          f = Cast<to=1>(q) real = Range(half, f, half) }""",
    "split": """(float[n,m] x) => (a, b)
        { j = Concat<axis=1>(x, x, x) a, b = Split<axis=1, num_outputs=2>(j) }""",
    "pad": '(float[n,m] x) => (y) <int64[4] p = {2, 0, 0, 1}> { y = Pad<mode="edge">(x, p) }',
    "trilu": "(float[n,m] x) => (y) <int64 k = {1}> { y = Trilu<upper=0>(x, k) }",
    "gather from the end": "(float[n,m] x) => (y) <int64[2] i = {-1, 0}> { y = Gather<axis=1>(x, i) }",
    "softmax": "(float[n,m,3] x) => (y, z) { y = Softmax<axis=1>(x) z = Hardmax<axis=1>(x) }",
    "gemm": "(float[n,m] a, float[3,m] b, float[n,1] c) => (y) { y = Gemm<transB=1, alpha=2.0>(a, b, c) }",
    "einsum": """(float[n,m,3] a, float[3,m] b, float[n,n] c) => (y)
        { y = Einsum<equation="ijk, kj, ii -> ki">(a, b, c) }""",
    "layer norm": "(float[n,m,4] x, float[m,4] g) => (y) { y = LayerNormalization<axis=1>(x, g, g) }",
    "instance norm": "(float[n,2,m,3] x, float[2] g) => (y) { y = InstanceNormalization(x, g, g) }",
    "same convolution": """(float[1,2,n,m] x, float[3,2,3,2] w) => (y, z)
        { y = Conv<auto_pad="SAME_UPPER", strides=[2, 3]>(x, w) z = Conv<auto_pad="SAME_LOWER">(x, w) }""",
    "grouped transposed convolution": """(float[1,4,n,m] x, float[4,3,3,2] w, float[6] b) => (y, z)
        { y = ConvTranspose<group=2, strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 2]>(x, w, b)
          z = ConvTranspose<group=2, strides=[2, 2], auto_pad="SAME_LOWER">(x, w) }""",
    "pools that round up": """(float[2,2,n,m] x) => (a, i, b)
        { a, i = MaxPool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1,
                         storage_order=1>(x)
          b = AveragePool<kernel_shape=[3, 3], strides=[2, 3], pads=[1, 1, 1, 1], ceil_mode=1>(x) }""",
    "lp pool that rounds up": """(float[1,2,n,m] x) => (y)
        { y = LpPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x) }""",
    "resize by scales": """(float[1,2,n,m] x) => (y, z)
        <float[4] s = {1, 1, 2, 1.5}, float[4] t = {1, 1, 1.3, 2.7}>
        { y = Resize(x, "", s) z = Resize<mode="linear">(x, "", t) }""",
    "resize to another's shape": """(float[1,2,4,5] x, float[1,2,n,m] z) => (y)
        { s = Shape(z)
          y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", "", s) }""",
    "resize keeping the aspect": """(float[1,1,n,m] x) => (y) <int64[2] s = {16, 16}>
        { y = Resize<mode="linear", axes=[2, 3], keep_aspect_ratio_policy="not_smaller">(x, "", "", s) }""",
    "lstm": """(float[n,m,3] x, float[2,8,3] w, float[2,8,2] r, float[2,m,2] h) => (y, last, cell)
        { y, last, cell = LSTM<hidden_size=2, direction="bidirectional",
                               clip=1.5>(x, w, r, "", "", h, h) }""",
    "lstm with rare activations": """(float[n,m,3] x, float[2,8,3] w, float[2,8,2] r) => (y, last, cell)
        { y, last, cell = LSTM<hidden_size=2, direction="bidirectional",
            activations=["Sigmoid", "Softsign", "Affine", "Sigmoid", "ScaledTanh", "ThresholdedRelu"],
            activation_alpha=[0.5, 1.5, 0.1], activation_beta=[0.1, 0.7]>(x, w, r) }""",
    "gru": """(float[n,m,3] x, float[1,6,3] w, float[1,6,2] r, float[1,12] b) => (y)
        { y = GRU<hidden_size=2, direction="reverse", activations=["HardSigmoid", "LeakyRelu"],
                  activation_alpha=[0.3, 0.1], activation_beta=[0.4]>(x, w, r, b) }""",
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_symbolic_extents(name: str) -> None:
    sizes = [(1, 1), (2, 5), (7, 2), (4, 4), (3, 8)]
    assert_agrees(parse(SYMBOLIC[name]), *({"n": n, "m": m} for n, m in sizes))


@pytest.mark.parametrize(
    "name",
    ["expand", "tile", "constant of shape", "range", "trilu", "slice to a difference", "gemm"],
)
def test_symbolic_extents_of_zero(name: str) -> None:
    assert_agrees(
        parse(SYMBOLIC[name]), {"n": 0, "m": 3}, {"n": 2, "m": 0}, {"n": 0, "m": 0}, oracle=specification
    )


def test_reshape_by_an_input() -> None:
    model = parse("(float[n,3,4] x, int64[3] s) => (y) { y = Reshape(x, s) }")
    shapes = [[4, 3, 2], [0, -1, 2], [-1, 0, 1], [1, 1, -1], [0, 0, 0]]
    assert_agrees(model, *({"n": 2, "s": shape} for shape in shapes), {"n": 0, "s": [0, 5, 1]})
    instance = ferrule.compile(model).instance()
    for shape in [-1, -1, 2], [5, -1, 1], [2, 3, 5], [-2, 3, 4], [2**40, 2**40, 2**40]:
        with pytest.raises(ferrule.Error):
            instance.run(noise(model, n=2, s=shape))


def test_a_computed_zero_is_never_taken_for_a_copy_wrongly() -> None:
    model = parse(
        """(float[3,n] x, float[m] z) => (y) <int64[1] rest = {-1}>
        { lead = Shape(z) s = Concat<axis=0>(lead, rest) y = Reshape(x, s) }"""
    )
    assert_agrees(model, {"n": 4, "m": 2})
    with pytest.raises(ferrule.Error, match="a computed extent is 0"):
        ferrule.compile(model).instance().run(noise(model, n=4, m=0))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_by_an_input(mode: str) -> None:
    model = parse(f'(float[n,6] x, int64[4] p, float v) => (y) {{ y = Pad<mode="{mode}">(x, p, v) }}')
    pads = [[0, 0, 0, 0], [1, 2, 2, 1], [-1, 2, 1, -2], [0, -3, -1, -1]]
    assert_agrees(model, *({"n": n, "p": p} for n in (3, 5) for p in pads))
    with pytest.raises(ferrule.Error, match="negative padding removes"):
        ferrule.compile(model).instance().run(noise(model, n=3, p=[-2, 0, -2, 0]))


def test_resize_by_inputs() -> None:
    scaled = parse('(float[1,2,n,5] x, float[4] s) => (y) { y = Resize<mode="linear">(x, "", s) }')
    assert_agrees(scaled, *({"n": n, "s": [1, 1, s, 2]} for n in (4, 10) for s in (0.7, 1, 2.5)))
    with pytest.raises(ferrule.Error, match="a scale is not above 0"):
        ferrule.compile(scaled).instance().run(noise(scaled, n=4, s=[1, 1, np.nan, 1]))
    sized = parse('(int32[n,5] x, int64[2] s) => (y) { y = Resize(x, "", "", s) }')
    assert_agrees(sized, {"n": 3, "s": [7, 2]}, {"n": 4, "s": [4, 5]})


def test_range_by_inputs() -> None:
    model = parse("(int32 a, int32 b, int32 d) => (y) { y = Range(a, b, d) }")
    assert_agrees(model, *({"a": a, "b": b, "d": d} for a in (-4, 5) for b in (-7, 5, 9) for d in (-3, 1, 4)))
    with pytest.raises(ferrule.Error, match="the step is 0"):
        ferrule.compile(model).instance().run(noise(model, d=0))


def test_axes_from_an_input_ask_for_a_constant() -> None:
    model = parse("(float[2,3] x, int64[1] axes) => (y) { y = ReduceSum<keepdims=0>(x, axes) }")
    with pytest.raises(ferrule.Error, match=r"\(ReduceSum\): the axes .* --const"):
        ferrule.compile(model)
    x = noise(model)["x"]
    assert_same(ferrule.compile(model, constants={"axes": [1]}).instance().run([x]), [x.sum(1)])


def test_squeeze_of_an_unknown_extent_asks_for_the_shape() -> None:
    model = parse("(float[n,1] x) => (y) { y = Squeeze(x) }")
    with pytest.raises(ferrule.Error, match=r"whether n is 1.* --shape"):
        ferrule.compile(model)
    x = noise(model, n=3)["x"]
    assert_same(ferrule.compile(model, dims={"n": (2, 9)}).instance().run([x]), [x[:, 0]])

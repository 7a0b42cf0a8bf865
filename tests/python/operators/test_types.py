"""Operators on other element types than float32, and on empty tensors."""

import numpy as np
import pytest
from graphs import assert_agrees, parse, specification

FLOATS = ["float16", "double"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

MOVES = """(T[2,3,4] x, T v) => (a, b, c, d, e, f, g)
    <int64[2] i = {2, -3}, int64[6] p = {0, 1, 0, 1, 0, 2}, int64[3] r = {1, 2, 1}, int64[1,2] at = {1, 0}>
    { a = Transpose(x) b = Gather<axis=1>(x, i) c = Pad(x, p, v) d = Tile(x, r) e = Trilu(x)
      row = GatherND(d, at) f = ScatterND(x, at, row) g = Concat<axis=2>(x, e) }"""

ARITHMETIC = """(T[3,5] x, T[5] z, T[5,2] w, T low) => (a, b, c, d, e, f, g, h) <int64[1] axis = {1}>
    { a = Add(x, z) b = Mul(x, z) c = Max(x, z, low) d = Clip(x, low) e = ReduceMin(x, axis) f = ArgMax(x)
      less = LessOrEqual(x, z) g = Where(less, x, z) h = MatMul(x, w) }"""

LAYERS = {
    "Conv": "(T[1,2,5] x, T[3,2,2] w, T[3] b) => (y) { y = Conv<pads=[1, 0]>(x, w, b) }",
    "ConvTranspose": "(T[1,2,5] x, T[2,3,2] w) => (y) { y = ConvTranspose<strides=[2]>(x, w) }",
    "AveragePool": "(T[1,2,5] x) => (y) { y = AveragePool<kernel_shape=[2]>(x) }",
    "Softmax": "(T[2,5] x) => (y) { y = Softmax(x) }",
    "LayerNormalization": "(T[2,5] x, T[5] g) => (y) { y = LayerNormalization(x, g, g) }",
    "Gemm": "(T[2,5] x, T[5,3] w, T[3] b) => (y) { y = Gemm<alpha=0.5>(x, w, b) }",
    "Gelu": "(T[9] x) => (y) { y = Gelu(x) }",
    "Resize": '(T[2,5] x) => (y) <float[2] s = {1, 2}> { y = Resize<mode="linear">(x, "", s) }',
    "LSTM": "(T[4,2,3] x, T[1,8,3] w, T[1,8,2] r) => (y) { y = LSTM<hidden_size=2>(x, w, r) }",
}


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "bool"])
def test_moves(dtype: str) -> None:
    assert_agrees(parse(MOVES.replace("T[", f"{dtype}[").replace("T v", f"{dtype} v")), oracle=specification)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_arithmetic(dtype: str) -> None:
    model = parse(ARITHMETIC.replace("T[", f"{dtype}[").replace("T low", f"{dtype} low"))
    assert_agrees(model, oracle=specification)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name: str, dtype: str) -> None:
    """The oracle computes in float32, so that its own rounding to 16 bits at each step plays no part."""

    def in_float32(_: object, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        wide = {key: x.astype(np.float32) for key, x in feeds.items()}
        outputs = specification(parse(LAYERS[name].replace("T[", "float[")), wide)
        return [y.astype(feeds["x"].dtype) for y in outputs]

    assert_agrees(parse(LAYERS[name].replace("T[", f"{dtype}[")), oracle=in_float32)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_interpolated_integers_are_rounded_and_saturate(dtype: str) -> None:
    model = parse(f'({dtype}[6] x) => (y) <float[1] s = {{3}}> {{ y = Resize<mode="cubic">(x, "", s) }}')
    ends = np.iinfo(dtype)
    assert_agrees(
        model,
        {"x": [ends.min, ends.min, ends.max, ends.max, 3, 40]} if ends.bits == 8 else {},
        oracle=specification,
    )


EMPTY = [
    "(float[0,3] x, float[3] z) => (y) { s = Add(x, z) y = Softmax(s) }",
    "(float[2,0] x, float[0,3] w) => (y) { y = MatMul(x, w) }",
    "(float[2,0] x) => (y) <int64[1] a = {1}> { y = ReduceProd(x, a) }",
    "(float[2,0] x, float[2,3] z) => (y) { y = Concat<axis=1>(x, z, x) }",
    "(float[2,3] x, int64[0,4] i) => (y) { y = Gather(x, i) }",
    "(float[2,3] x, int64[0,1] i, float[0,3] u) => (y) { y = ScatterND(x, i, u) }",
    "(float[0,2,5] x, float[3,2,2] w) => (y) { c = Conv(x, w) y = MaxPool<kernel_shape=[2]>(c) }",
    "(float[0,3] x) => (y) <int64[4] p = {1, 0, 1, 0}> { y = Pad(x, p) }",
    "(float[0,4] x, float[4] g) => (y) { y = LayerNormalization(x, g) }",
    "(float x) => (y, s, n) { y = Transpose(x) s = Shape(x) n = ReduceMean(x) }",
]


@pytest.mark.parametrize("graph", EMPTY, ids=range(len(EMPTY)))
def test_empty_tensors_and_scalars(graph: str) -> None:
    assert_agrees(parse(graph))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", ["2,1,3,4", "5,4,2"]),
        ("bhqd,bhkd->bhqk", ["2,3,4,5", "2,3,6,5"]),
        ("i,j", ["3", "4"]),
        ("aB,Bc,cd->", ["2,3", "3,4", "4,5"]),
        ("bA", ["2,3"]),
        ("iij,jii->i", ["3,3,2", "2,3,3"]),
        ("ij,jk->ik", ["2,1", "3,4"]),
        ("i...j->j...", ["2,3,4,5"]),
    ],
)
def test_einsum(equation: str, shapes: list[str]) -> None:
    inputs = ", ".join(f"int32[{shape}] x{i}" for i, shape in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    model = parse(f'({inputs}) => (y) {{ y = Einsum<equation="{equation}">({names}) }}')
    assert_agrees(model, oracle=lambda _, feeds: [np.einsum(equation, *feeds.values())])


def test_element_indices_of_a_high_rank() -> None:
    model = parse(
        """(float[2,1,2,3,1,2,2] x, float[2,1,2,1,1,2,2] u, int64[2,1,2,1,1,2,2] drawn) => (y, z)
        <int64 three = {3}>
        { i = Mod(drawn, three) y = GatherElements<axis=3>(x, i) z = ScatterElements<axis=-4>(x, i, u) }"""
    )
    assert_agrees(model)

"""Products with constant weights are packed ahead of time and take in their neighbours, however written."""

import numpy as np
import pytest
from onnx import numpy_helper

import ferrule
from seeded import normal
from support import assert_agrees, assert_matches_reference, parse_model, reference_session, run_reference


def build(body, inputs, constants, outputs="y"):
    """A constant is the shape of some noise, or a list of integers."""
    ports = ", ".join(f"float[{', '.join(map(str, shape))}] {name}" for name, shape in inputs.items())
    results = ", ".join(f"float[] {name}" for name in outputs)
    model = parse_model(f"g ({ports}) => ({results}) {{ {body.replace(';', chr(10))} }}")
    for seed, (name, value) in enumerate(constants.items()):
        array = np.array(value, np.int64) if isinstance(value, list) else normal(*value, seed=10 + seed)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def kernels(body, inputs, constants, outputs="y"):
    feeds = {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(inputs.items())}
    program = assert_matches_reference(build(body, inputs, constants, outputs), feeds)
    return sorted(set(program.summary()["methods"][0]["kernels"]) - {"Copy"})


@pytest.mark.parametrize(
    ("x", "w", "kernel"),
    [
        ((3, 1, 5), (3, 5, 17), "Conv"),
        ((3, 7, 5), (3, 5, 17), "Conv"),
        ((2, 3, 7, 5), (3, 5, 4), "Conv"),
        ((2, 3, 4, 7, 5), (2, 1, 4, 5, 6), "Conv"),
        ((3, 7, 1), (3, 1, 1), "Conv"),
        ((2, 7, 5), (1, 5, 4), "Dense"),
        ((7, 5), (1, 1, 5, 4), "Dense"),
        ((1, 7, 5), (3, 5, 4), "MatMul"),
        ((7, 5), (3, 5, 4), "MatMul"),
    ],
)
def test_a_batch_of_constant_matrices_is_packed_unless_the_rows_repeat(x, w, kernel):
    assert kernels("y = MatMul(x, w)", {"x": x}, {"w": w}) == [kernel]


def test_a_grouped_linear_layer_is_one_step_at_any_size():
    body = 'p = Einsum<equation = "btgi,gih->btgh">(x, w); r = Reshape(p, flat); a = Add(r, b); y = Relu(a)'
    model = build(body, {"x": ("B", "T", 4, 6)}, {"w": (4, 6, 5), "flat": [0, 0, 20], "b": (20,)})
    program = ferrule.compile(model)
    assert program.summary()["methods"][0]["kernels"] == {"Conv": 1}
    instance, reference = program.instance(), reference_session(model)
    for size in (1, 1), (2, 9), (3, 1):
        feeds = {"x": normal(*size, 4, 6)}
        assert_agrees(instance.run(feeds), run_reference(reference, feeds), 1e-4)
    assert instance.run({"x": normal(2, 0, 4, 6)})["y"].shape == (2, 0, 20)


@pytest.mark.parametrize(
    ("w", "x", "kernel"),
    [
        ((20, 5), (5,), "Dense"),
        ((20, 5), (5, 1), "Dense"),
        ((20, 5), (3, 5, 8), "Dense"),
        ((3, 20, 5), (3, 5, 2), "Conv"),
        ((20, 5), (5, 9), "MatMul"),
        ((2, 5), (5, 4), "MatMul"),
    ],
)
def test_weights_on_the_left_of_few_columns_are_packed(w, x, kernel):
    assert kernels("y = MatMul(w, x)", {"x": x}, {"w": w}) == [kernel]


def test_weights_on_the_left_of_transposed_rows_take_in_a_bias_and_an_activation():
    body = "t = Transpose(x); p = MatMul(w, t); a = Add(p, b); y = Tanh(a)"
    assert kernels(body, {"x": (30, 5)}, {"w": (20, 5), "b": (20, 1)}) == ["Dense"]


RESHAPED = "p = MatMul(x, w); v = Reshape(p, shape); "
TURNED = "p = MatMul(x, w); v = Transpose(p); "


@pytest.mark.parametrize(
    ("body", "shape", "b", "is_fused"),
    [
        (RESHAPED + "y = Relu(v)", [36], (1,), True),
        (RESHAPED + "a = Add(v, b); y = Sigmoid(a)", [2, 3, 6], (6,), True),
        (RESHAPED + "y = PRelu(v, b)", [6, 6, 1], (6, 1), True),
        (RESHAPED + "r = Relu(v); y = Add(r, z)", [2, 3, 6], (1,), True),
        (RESHAPED + "y = Add(v, b)", [6, 2, 3], (6, 1, 1), False),
        (RESHAPED + "y = PRelu(v, b)", [6, 2, 3], (3,), False),
        (RESHAPED + "y = Add(v, b)", [6, 6], (2, 1, 6), False),
        (TURNED + "a = Add(v, b); y = Relu(a)", [1], (6, 1), True),
        (TURNED + "y = Add(v, b)", [1], (6, 6), True),
        (TURNED + "y = Add(v, b)", [1], (6,), False),
    ],
)
def test_an_epilogue_reaches_through_views(body, shape, b, is_fused):
    found = kernels(body, {"x": (6, 5), "z": (2, 3, 6)}, {"w": (5, 6), "shape": shape, "b": b})
    assert found == (["Dense"] if is_fused else ["Chain", "Dense"])


@pytest.mark.parametrize("outputs", ["yv", "yp"])
def test_an_epilogue_stays_out_where_the_view_or_the_product_is_needed(outputs):
    constants = {"w": (5, 6), "shape": [36]}
    assert kernels(RESHAPED + "y = Relu(v)", {"x": (6, 5)}, constants, outputs) == ["Chain", "Dense"]


@pytest.mark.parametrize(("back", "is_fused"), [("1, 2, 0, 3", True), ("2, 1, 0, 3", False)])
def test_views_that_cancel_do_not_hide_a_product(back, is_fused):
    body = (
        "p = MatMul(x, w); a = Reshape(p, split); t = Transpose<perm = [1, 0, 2]>(a); c = Reshape(t, apart);"
        f"u = Transpose<perm = [{back}]>(c); v = Reshape(u, whole); y = Add(v, b)"
    )
    constants = {"w": (5, 6), "split": [4, 3, 2], "apart": [3, 2, 2, 2], "whole": [4, 6], "b": (6,)}
    assert kernels(body, {"x": (4, 5)}, constants) == (["Dense"] if is_fused else ["Chain", "Dense"])


@pytest.mark.parametrize(
    ("places", "is_view"),
    [
        ([[0, 1, 2], [1, 2, 3]], True),
        ([[6, 4, 2], [5, 3, 1]], True),
        ([[[1, 1]], [[4, 4]]], True),
        ([[[0, 1], [2, 3]], [[1, 2], [3, 4]]], True),
        ([[0, 1, 2], [1, 2, 4]], False),
        ([[0, 1, 3], [1, 2, 4]], False),
        ([[0, 1], [1, 2], [3, 4]], False),
        ([[-1, 0, 1], [0, 1, 2]], False),
    ],
)
def test_sliding_windows_are_read_in_place(places, is_view):
    body = "n = Neg(x); g = Gather<axis = 1>(n, places); y = MatMul(g, w)"
    assert ("Gather" not in kernels(body, {"x": (2, 7, 5)}, {"places": places, "w": (5, 3)})) == is_view


def test_a_window_past_the_end_is_still_an_error():
    model = build("y = Gather(x, places)", {"x": ("N",)}, {"places": [[0, 1], [1, 2]]})
    with pytest.raises(ferrule.Error, match="out of range"):
        ferrule.compile(model).instance().run([normal(2)])

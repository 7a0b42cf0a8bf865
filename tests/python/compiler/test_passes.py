"""Each pass fires on its pattern and not on a near miss, and the values are right either way."""

import json
import re

import numpy as np
import pytest
from onnx import numpy_helper

from support import assert_matches_reference, parse_model

INPUTS = {"x": (2, 4, 4), "z": (2, 4, 4), "w": (2, 4, 4)}
WEIGHTS = {
    "row": (4,),
    "shift": (4,),
    "column": (4, 1),
    "matrix": (4, 4),
    "filters": (4, 4, 3),
    "wide": (3, 1, 1, 1),
}


def build(body, outputs):
    """A model from statements, in which `#0.5` is a float32 and `@[1, 2]` holds int64s."""
    constants = {}

    def name_constant(match):
        dtype = np.float32 if match[0][0] == "#" else np.int64
        name = f"constant{len(constants)}"
        constants[name] = np.array(json.loads(match[0][1:]), dtype)
        return name

    body = re.sub(r"#-?[\d.]+|@\[[-\d, \[\]]*\]", name_constant, body).replace(";", "\n")
    noise = np.random.default_rng(0)
    constants |= {name: noise.uniform(0.5, 2, shape).astype(np.float32) for name, shape in WEIGHTS.items()}
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in INPUTS.items())
    model = parse_model(f"g ({inputs}) => ({', '.join(f'float[] {name}' for name in outputs)}) {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return model


def compile_checked(body, outputs=("y",), optimize=True):
    noise = np.random.default_rng(1)
    inputs = {name: noise.normal(0, 2, shape).astype(np.float32) for name, shape in INPUTS.items()}
    return assert_matches_reference(build(body, outputs), inputs, optimize=optimize).summary()["methods"][0]


def kernels(body, outputs=("y",), optimize=True):
    """The steps that compute: copies depend on layouts alone."""
    found = compile_checked(body, outputs, optimize)["kernels"]
    return {name: count for name, count in found.items() if name != "Copy"}


def operations(body):
    """How many elementwise operations each element takes. One step runs them all, so only flops tell."""
    return int(compile_checked(body)["flops"]) / np.prod(INPUTS["x"])


def changed(body, old, new):
    assert body.count(old) == 1
    return body.replace(old, new)


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("a = Mul(#1, x); b = Div(a, #1); c = Pow(b, #1); y = Neg(c)", 1),
        ("a = Div(#1, x); y = Neg(a)", 2),
        ("a = Pow(#1, x); y = Neg(a)", 2),
        ("a = Mul(x, #1.001); y = Neg(a)", 2),
        ("a = Max(x, #0); y = Min(a, #6)", 1),
        ("a = Max(x, #1); y = Min(#-1, a)", 1),
        ("a = Relu(x); b = Min(a, #1); y = Min(b, #2)", 1),
        ("a = Min(x, #-1); y = Max(a, #1)", 2),
    ],
)
def test_arithmetic_is_simplified(body, count):
    assert operations(body) == count


SILU = "s = Sigmoid(x); y = Mul(s, x)"
HARD_SWISH = "a = Add(x, #3); c = Clip(a, #0, #6); m = Mul(x, c); y = Div(m, #6.0)"
GELU = "a = Div(x, #1.4142135); e = Erf(a); g = Add(e, #1.0); m = Mul(x, g); y = Mul(m, #0.5)"
GELU_TANH = """p = Pow(x, #3); c = Mul(p, #0.044715); s = Add(x, c); a = Mul(s, #0.7978846); t = Tanh(a)
    g = Add(#1, t); h = Mul(#0.5, x); y = Mul(h, g)"""


@pytest.mark.parametrize(
    "body", [SILU, SILU.replace("Sigmoid", "HardSigmoid<alpha = 0.3>"), HARD_SWISH, GELU, GELU_TANH]
)
def test_an_activation_becomes_one_function(body):
    assert operations(body) == 1


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        (SILU, "Sigmoid(x)", "Sigmoid(z)"),
        (SILU, "Mul", "Div"),
        (HARD_SWISH, "#3", "#2"),
        (HARD_SWISH, "#6)", "#5)"),
        (HARD_SWISH, "#6.0", "#5"),
        (GELU, "#1.4142135", "#1.41"),
        (GELU, "Div", "Mul"),
        (GELU, "Add", "Sub"),
        (GELU, "#0.5", "#0.6"),
        (GELU, "#1.0", "wide"),
        (GELU_TANH, "#3", "#2"),
        (GELU_TANH, "#0.044715", "#0.045"),
        (GELU_TANH, "Add(x, c)", "Add(z, c)"),
    ],
)
def test_a_near_miss_of_an_activation_stays(body, old, new):
    assert operations(changed(body, old, new)) > 1


RMS_NORM = """p = Mul(x, x); v = ReduceMean(p, @[-1]); e = Add(v, #0.01); s = Sqrt(e)
    r = Reciprocal(s); y = Mul(r, x)"""
LAYER_NORM = """m = ReduceMean(x, @[-1]); d = Sub(x, m); p = Pow(d, #2); v = ReduceMean(p, @[2])
    e = Add(v, #0.01); s = Sqrt(e); y = Div(d, s)"""
NORM = "n = LayerNormalization(x, row); y = Add(n, shift)"
BARE_NORM = LAYER_NORM.replace("y =", "n =")


@pytest.mark.parametrize(
    "body",
    [
        RMS_NORM,
        LAYER_NORM,
        LAYER_NORM.replace("@[-1]", "@[1, 2]").replace("@[2]", "@[-1, -2]"),
        NORM,
        BARE_NORM + "; a = Mul(row, n); y = Add(a, shift)",
    ],
)
def test_a_norm_becomes_one_step(body):
    assert kernels(body) == {"Norm": 1}


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        (RMS_NORM, "@[-1]", "@[1]"),
        (RMS_NORM, "@[-1]", "@[0, 2]"),
        (RMS_NORM, "ReduceMean", "ReduceSum"),
        (RMS_NORM, "ReduceMean(p, @[-1])", "ReduceMean<keepdims = 0>(p, @[0, 1])"),
        (RMS_NORM, "ReduceMean(p, @[-1])", "ReduceMean<keepdims = 0>(p, @[0])"),
        (RMS_NORM, "#0.01", "row"),
        (RMS_NORM, "Mul(r, x)", "Mul(r, z)"),
        (RMS_NORM, "Reciprocal(s)", "Div(#2, s)"),
        (LAYER_NORM, "Div(d, s)", "Div(s, d)"),
        (LAYER_NORM, "Div(d, s)", "Div(x, s)"),
    ],
)
def test_a_near_miss_of_a_norm_stays(body, old, new):
    assert "Norm" not in kernels(changed(body, old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("Sub(x, m)", "Sub(m, x)"), ("@[-1]", "@[1]"), ("Mean(x", "Mean(z")]
)
def test_a_norm_does_not_take_in_another_mean(old, new):
    assert kernels(changed(LAYER_NORM, old, new)) == {"Reduce": 1, "Chain": 1, "Norm": 1}


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        ("y = Mul(n, column)", "y"),
        ("y = Mul(n, wide)", "y"),
        ("a = Add(n, shift); y = Mul(a, row)", "y"),
        ("t = Transpose<perm = [0, 2, 1]>(n); y = Mul(t, row)", "y"),
        ("y = Mul(n, row)", "yn"),
    ],
)
def test_a_norm_does_not_take_in_other_arithmetic(tail, outputs):
    assert kernels(f"{BARE_NORM}; {tail}", outputs) == {"Norm": 1, "Chain": 1}


ATTENTION = """k = Transpose<perm = [0, 2, 1]>(z); s = MatMul(x, k); t = Div(s, #2); m = Add(matrix, t)
    p = Softmax<axis = -1>(m); y = MatMul(p, w)"""


@pytest.mark.parametrize(
    "mask", ["Add(matrix, t)", "Add(t, row)", "Add(t, wide)", "Add(t, z)", "Identity(t)"]
)
def test_attention_becomes_one_step(mask):
    assert kernels(changed(ATTENTION, "Add(matrix, t)", mask)) == {"Attention": 1}


GUARDED = "n = IsNaN(p); g = Where(n, #0, p); y = MatMul(g, w)"


@pytest.mark.parametrize(
    ("old", "new", "others"),
    [
        ("s = MatMul(x, k)", "a = Mul(x, #0.5); b = Mul(k, #3); s = MatMul(a, b)", {}),
        ("m = Add(matrix, t)", "b = Add(matrix, t); m = Add(b, row)", {}),
        ("y = MatMul(p, w)", GUARDED, {}),
        ("m = Add(matrix, t)", "b = Add(t, z); m = Add(b, row)", {"Chain": 1}),
    ],
)
def test_attention_takes_in_split_scales_two_masks_and_a_guard(old, new, others):
    assert kernels(changed(ATTENTION, old, new)) == {"Attention": 1} | others


def test_guarded_attention_gives_zeros_where_a_query_sees_nothing():
    blind = changed(
        ATTENTION,
        "m = Add(matrix, t)",
        "l = Log(#0); c = Less(column, #0); h = Where(c, l, #0); m = Add(t, h)",
    )
    assert kernels(changed(blind, "y = MatMul(p, w)", GUARDED)) == {"Attention": 1}
    assert "Attention" not in kernels(changed(ATTENTION, "y = MatMul(p, w)", GUARDED.replace("#0", "#1")))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("axis = -1", "axis = 1"),
        ("Softmax", "LogSoftmax"),
        ("Div(s, #2)", "Div(#2, s)"),
        ("Div(s, #2)", "Mul(s, row)"),
        ("Div(s, #2)", "Mul(s, #0)"),
        ("Add", "Sub"),
        ("MatMul(p, w)", "MatMul(w, p)"),
    ],
)
def test_a_near_miss_of_attention_stays(old, new):
    assert "Attention" not in kernels(changed(ATTENTION, old, new))


@pytest.mark.parametrize("inner", "stmp")
def test_attention_stays_where_an_inner_value_is_an_output(inner):
    assert "Attention" not in kernels(ATTENTION, ["y", inner])


CONV = "c = Conv(x, filters); "
PADDED = "p = Pad(x, @[0, 0, 2, 0, 0, 1], #0); y = Conv<pads = [1, 0]>(p, filters)"
DENSE = "c = MatMul(x, matrix); "


@pytest.mark.parametrize(
    ("body", "kernel"),
    [
        (CONV + "y = BatchNormalization(c, row, shift, row, shift)", "Conv"),
        (CONV + "a = Sub(c, column); b = Div(a, column); y = Mul(#3, b)", "Conv"),
        (CONV + "a = Add(c, column); y = PRelu(a, column)", "Conv"),
        ("c = ConvTranspose(x, filters); y = Mul(c, column)", "Conv"),
        (PADDED, "Conv"),
        (DENSE + "a = Add(z, c); b = Add(a, row); r = Relu(b); y = Add(r, w)", "Dense"),
        (DENSE + "a = Add(c, z); y = Add(a, w)", "Dense"),
        (DENSE + "s = Sigmoid(c); y = Mul(c, s)", "Dense"),
    ],
)
def test_a_product_takes_in_its_neighbours(body, kernel):
    assert kernels(body) == {kernel: 1}
    assert sum(kernels(body, optimize=False).values()) > 1


@pytest.mark.parametrize(
    ("body", "outputs", "left"),
    [
        (CONV + "y = Sub(column, c)", "y", "Chain"),
        (CONV + "y = Div(column, c)", "y", "Chain"),
        (CONV + "y = Div(c, #0)", "y", "Chain"),
        (CONV + "y = Mul(c, wide)", "y", "Chain"),
        (CONV + "y = Mul(c, column)", "yc", "Chain"),
        ("c = Conv<pads = [1, 1]>(x, filters); y = Mul(c, row)", "y", "Chain"),
        (changed(PADDED, "#0", "#1"), "y", "Pad"),
        (changed(PADDED, "Pad", 'Pad<mode = "edge">'), "y", "Pad"),
        (changed(PADDED, "@[0,", "@[1,"), "y", "Pad"),
        (DENSE + "y = Add(c, column)", "y", "Chain"),
        (DENSE + "y = Add(c, c)", "y", "Chain"),
        (DENSE + "y = PRelu(z, c)", "y", "Chain"),
        (DENSE + "y = Relu(c)", "yc", "Chain"),
        (DENSE + "r = Relu(c); y = Add(r, row)", "y", "Chain"),
        (DENSE + "r = Relu(c); a = Add(r, z); y = Tanh(a)", "y", "Chain"),
    ],
)
def test_a_product_leaves_what_it_cannot_take_in(body, outputs, left):
    assert kernels(body, outputs)[left] == 1


def scatter(places, attributes=""):
    return f"u = GatherND(z, @{places}); y = ScatterND{attributes}(x, @{places}, u)"


@pytest.mark.parametrize("places", [[[1]], [[0, 1], [0, 2]], [[0, 2], [0, 3], [1, 2], [1, 3]]])
def test_a_scatter_into_a_box_becomes_a_concatenation(places):
    assert "Scatter" not in kernels(scatter(places))


@pytest.mark.parametrize(
    "body",
    [
        scatter([[0, 2], [0, 1]]),
        scatter([[0, 1], [0, 3]]),
        scatter([[0, 1], [1, 2]]),
        scatter([[0, 2], [1, 2], [0, 3], [1, 3]]),
        scatter([[1]], '<reduction = "add">'),
    ],
)
def test_another_scatter_stays(body):
    assert "Scatter" in kernels(body)


@pytest.mark.parametrize(
    ("bounds", "needs_both"),
    [
        ("@[5], @[8], @[1]", False),
        ("@[3], @[8], @[1]", True),
        ("@[4], @[2], @[1], @[-1]", True),
        ("@[1], @[2], @[0]", True),
    ],
)
def test_a_slice_within_one_part_drops_the_others(bounds, needs_both):
    body = f"a = Softmax(x); b = Neg(z); c = Concat<axis = 1>(a, b); y = Slice(c, {bounds})"
    assert ("Softmax" in kernels(body)) == needs_both

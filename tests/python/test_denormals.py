"""Calls flush denormal numbers to zero, unless the model counts on one."""

import numpy as np
import onnx.numpy_helper
import pytest

import ferrule
from support import assert_matches_reference, floats, parse_model

TINY = 1e-40


def model_with(body, **constants):
    model = parse_model(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.float32), name))
    return model


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, tiny)  y = Log(a)",
        "a = Clip(x, tiny)  y = Log(a)",
        "a = Max(x, tiny)  y = Div(x, a)",
        "p = MatMul(x, w)  a = Add(p, tiny)  y = Log(a)",
        "s = Shape(x)  t = Expand(tiny, s)  a = Add(x, t)  r = Sqrt(a)  y = Div(x, r)",
    ],
)
def test_a_denormal_that_guards_against_silence_is_kept(body, optimize):
    model = model_with(body, tiny=TINY, w=[[1, 2], [3, 4]])
    assert_matches_reference(model, {"x": floats([0, 0], [1, 2])}, optimize=optimize)
    assert ferrule.compile(model, optimize=optimize).summary()["methods"][0]["needs_denormals"]


def test_a_denormal_among_weights_is_flushed():
    program = ferrule.compile(model_with("y = Mul(x, w)", w=[TINY, 1]))
    x = np.ones((2, 2), np.float32)
    assert program.instance().run([x])["y"][0, 0] == 0
    assert program.instance(keep_denormals=True).run([x])["y"][0, 0] > 0

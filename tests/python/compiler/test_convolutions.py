"""Convolutions that run by Winograd's formula, in chains of bands, or with a gate folded in."""

import numpy as np
import onnx
import pytest

import ferrule
from support import assert_agrees, reference_session, run_reference, with_weights

WINDOW = "g (float[N, 32, H, W] x) => (float[N, 32, H, W] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }"
INVERTED_RESIDUAL = """
g (float[N, 16, H, W] x) => (float[N, 16, H, W] y) {
    a = Conv(x, expand, bias)
    b = Relu(a)
    c = Conv<pads = [1, 1, 1, 1], group = 96>(b, taps)
    d = HardSwish(c)
    e = Conv(d, project)
    y = Add(e, x)
}"""
SQUEEZE_AND_EXCITE = """
g (float[N, 48, H, W] x) => (float[N, 24, H, W] y) {
    mean = GlobalAveragePool(x)
    excited = Conv(mean, excite)
    gate = Sigmoid(excited)
    gated = Mul(x, gate)
    y = Conv(gated, project)
}"""


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def run(model, x, **options):
    return ferrule.compile(model, **options).instance().run([x])["y"]


def assert_agrees_at_each_size(model, program, channels, tolerance=1e-4):
    instance, session = program.instance(threads=2), reference_session(model)
    for batch, height, width in (1, 56, 56), (1, 1, 1), (3, 13, 30), (1, 2, 90), (2, 70, 5):
        inputs = {"x": noise(batch, channels, height, width)}
        assert_agrees(instance.run(inputs), run_reference(session, inputs), tolerance)


def test_a_transformed_convolution_keeps_a_tenth_of_the_tolerance_at_any_size():
    model, x = with_weights(WINDOW, w=(32, 32, 3, 3)), noise(1, 32, 28, 28)
    assert not np.array_equal(run(model, x), run(model, x, optimize=False))
    assert_agrees_at_each_size(model, ferrule.compile(model), 32, 1e-5)


def test_whole_weights_count_exactly():
    model = with_weights(WINDOW)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.rint(noise(32, 32, 3, 3)), "w"))
    x = np.rint(noise(1, 32, 28, 28) * 50)
    np.testing.assert_array_equal(run(model, x), run_reference(reference_session(model), {"x": x})["y"])


@pytest.mark.parametrize("stray", [np.nan, np.inf, 1e20])
def test_a_stray_value_reaches_only_its_own_windows(stray):
    model, x = with_weights(WINDOW, w=(32, 32, 3, 3)), noise(1, 32, 28, 28)
    expected = run(model, x)
    x[0, 3, 10, 10] = stray
    got = run(model, x)
    assert not (np.abs(got[0, :, 9:12, 9:12]) < 1e10).any()
    got[0, :, 9:12, 9:12] = expected[0, :, 9:12, 9:12]
    assert_agrees({"y": got}, {"y": expected})


def test_an_inverted_residual_is_one_step_whose_wide_values_take_no_arena():
    shapes = {"expand": (96, 16, 1, 1), "bias": (96,), "taps": (96, 1, 3, 3), "project": (16, 96, 1, 1)}
    model = with_weights(INVERTED_RESIDUAL, **shapes)
    assert_agrees_at_each_size(model, ferrule.compile(model), 16)
    method = ferrule.compile(model, shapes={"x": (1, 16, 56, 56)}).summary()["methods"][0]
    assert method["kernels"].keys() - {"Copy"} == {"ConvChain"}
    assert method["live_bytes"] <= method["arena_bytes"] < 96 * 56 * 56 * 4


def test_a_gate_is_folded_into_the_convolution_after_it():
    model = with_weights(SQUEEZE_AND_EXCITE, excite=(48, 48, 1, 1), project=(24, 48, 1, 1))
    assert_agrees_at_each_size(model, ferrule.compile(model), 48)
    assert_agrees_at_each_size(model, ferrule.compile(model, dims={"N": (1, 3)}), 48)
    x, options = noise(1, 48, 28, 28), {"shapes": {"x": (1, 48, 28, 28)}}
    assert_agrees({"y": run(model, x, **options)}, run_reference(reference_session(model), {"x": x}))

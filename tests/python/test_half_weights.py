"""`--precision fp16` on the CPU: a file of half the size, whose weights a load widens."""

import numpy as np
import onnx
import pytest

import ferrule
from support import assert_agrees, reference_session, run_reference, with_weights

TEXT = """
g (int64[N] ids) => (float[N, 96] y) {
    rows = Gather(table, ids)
    a = MatMul(rows, w)
    b = Add(a, bias)
    c = MatMul(b, w)
    y = MatMul(c, last)
}"""
INPUTS = {"ids": np.array([3, 0, 199])}


def model(scale=1.0, rounded=()):
    made = with_weights(TEXT, table=(200, 64), w=(64, 64), bias=(64,), last=(64, 96))
    for tensor in made.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor) * np.float32(scale if tensor.name == "last" else 1)
        values = values.astype(np.float16).astype(np.float32) if tensor.name in rounded else values
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return made


def test_matrices_and_tables_are_rounded_and_the_file_is_half_the_size(tmp_path):
    full, half = ferrule.compile(model()), ferrule.compile({"a": model(), "b": model()}, precision="fp16")
    assert half.summary()["weight_bytes"] < 0.51 * full.summary()["weight_bytes"]
    half.save(tmp_path / "m.fer")
    expected = run_reference(reference_session(model(rounded=("table", "w", "last"))), INPUTS)
    for method in "ab":
        assert_agrees(ferrule.load(tmp_path / "m.fer").instance(method).run(INPUTS), expected, 1e-6)


@pytest.mark.parametrize("scale", [1e6, 1e-7])
def test_a_weight_that_float16_cannot_hold_keeps_its_bits(scale):
    got = ferrule.compile(model(scale), precision="fp16").instance().run(INPUTS)["y"]
    expected = run_reference(reference_session(model(scale, rounded=("table", "w"))), INPUTS)["y"]
    assert_agrees({"y": got / scale}, {"y": expected / scale}, 1e-6)


def test_check_allows_for_the_precision_and_blames_it():
    report = ferrule.check(model(), precision="fp16")
    assert report and report.tolerance == 1e-2 and report.error > 1e-5
    strict = ferrule.check(model(), precision="fp16", tolerance=1e-5)
    assert "the precision of fp16; in fp32, the check passes" in str(strict.diagnosis)

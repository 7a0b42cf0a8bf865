"""`--precision int8` and `bf16`: what they compute and leave alone, and what `check` says they cost."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import ferrule
from real_models import MINILM, hub_file, token_ids
from seeded import noise
from support import (
    assert_agrees,
    available,
    command_error,
    reference_session,
    run_command,
    run_reference,
    save_model,
    with_weights,
)

PRECISIONS = ["bf16", "int8"]
ISAS = [*ferrule.available_isas(), *(f"{isa}-plain" for isa in ferrule.available_isas())]
DENSE = "g (float[N, 200] x) => (float[N, 96] y) { p = MatMul(x, w) a = Add(p, b) y = Relu(a) }"
NETWORK = """
g (float[N, 3, H, W] x) => (float[N, 32, H, W] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, stem)
    b = Conv<pads = [1, 1, 1, 1], group = 32>(a, taps)
    c = Conv<pads = [1, 1, 1, 1], group = 2>(b, grouped)
    d = Conv(c, pointwise)
    y = Add(d, a)
}"""
SENTENCES = [
    "A man is playing a guitar on the street.",
    "The committee postponed its vote until the spring, citing a lack of reliable figures.",
    "How do I reset my password?",
    "Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.",
    "Yes.",
]


def dense():
    return with_weights(DENSE, w=(200, 96), b=(96,))


def network():
    shapes = {"stem": (32, 3, 3, 3), "taps": (32, 1, 3, 3), "grouped": (48, 16, 3, 3)}
    return with_weights(NETWORK, **shapes, pointwise=(32, 48, 1, 1))


def kernels(program):
    return program.summary()["methods"][0]["kernels"]


@pytest.mark.parametrize("isa", ISAS)
def test_bf16_is_the_product_of_rounded_operands(monkeypatch, isa):
    monkeypatch.setenv("FERRULE_ISA", isa)
    model, x = dense(), noise(9, 200, seed=1)
    w, b = map(onnx.numpy_helper.to_array, model.graph.initializer)
    rounded_x, rounded_w = (each.astype(ml_dtypes.bfloat16).astype(np.float32) for each in (x, w))
    got = ferrule.compile(model, precision="bf16").instance().run([x])
    assert_agrees(got, {"y": np.maximum(rounded_x @ rounded_w + b, 0)}, 1e-6)


@pytest.mark.parametrize("isa", ISAS)
def test_int8_scales_each_row_and_each_channel_on_its_own(monkeypatch, isa):
    monkeypatch.setenv("FERRULE_ISA", isa)
    model = with_weights("g (float[N, 200] x) => (float[N, 96] y) { y = MatMul(x, w) }", w=(200, 96))
    rows, columns = np.logspace(-8, 8, 9, dtype=np.float32)[:, None], np.logspace(-4, 4, 96, dtype=np.float32)
    w, x = onnx.numpy_helper.to_array(model.graph.initializer[0]), noise(9, 200, seed=1)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(w * columns, "w"))
    got = ferrule.compile(model, precision="int8").instance().run([x * rows])["y"]
    assert_agrees({"y": got / rows / columns}, {"y": x @ w}, 2e-2)


@pytest.mark.parametrize(("precision", "share"), [("bf16", 0.52), ("int8", 0.28)])
def test_the_weights_shrink(precision, share):
    full, narrow = (ferrule.compile(dense(), precision=each).summary() for each in ("fp32", precision))
    assert narrow["precision"] == precision
    assert narrow["weight_bytes"] < share * full["weight_bytes"]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_convolutions_are_narrow_but_for_the_first_and_the_depthwise(precision):
    program = ferrule.load(bytes(ferrule.compile(network(), precision=precision)))
    assert (kernels(program)["NarrowConv"], kernels(program)["Conv"]) == (2, 2)
    instance, session = program.instance(threads=2), reference_session(network())
    for shape in (1, 3, 1, 1), (2, 3, 9, 20), (1, 3, 40, 33):
        inputs = {"x": noise(*shape, seed=1)}
        assert_agrees(instance.run(inputs), run_reference(session, inputs), 2e-2)
    assert instance.run([noise(0, 3, 4, 4, seed=1)])["y"].shape == (0, 32, 4, 4)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_row_does_not_depend_on_the_rest_of_its_batch(precision):
    program, x = ferrule.compile(dense(), precision=precision), noise(20, 200, seed=1)
    x[1], x[2, 0], x[3] = 1e30, np.nan, 0
    together = program.instance().run([x])["y"]
    assert program.summary()["methods"][0]["batchable"]
    assert np.isnan(together[2]).all()
    for row in 0, 3, 19:
        np.testing.assert_array_equal(program.instance().run([x[row : row + 1]])["y"][0], together[row])


@pytest.mark.parametrize("size", [0, 1e-6, 1e-3])
def test_int8_keeps_a_row_s_detail_beside_one_outlier(size):
    model, x = (
        with_weights("g (float[N, 200] x) => (y) { y = MatMul(x, w) }", w=(200, 96)),
        noise(4, 200, seed=1) * size,
    )
    instance, outlier = ferrule.compile(model, precision="int8").instance(), np.zeros_like(x)
    x[:, 7], outlier[:, 7] = 0, -1
    w = onnx.numpy_helper.to_array(model.graph.initializer[0])
    alone = instance.run([outlier])["y"]
    np.testing.assert_allclose(alone, outlier @ w, atol=1e-2)
    np.testing.assert_allclose(instance.run([x + outlier])["y"] - alone, x @ w, atol=5e-4)


def test_weights_that_are_not_finite_stay_floats():
    model = dense()
    w = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    w[5, 7] = np.inf
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(w, "w"))
    inputs = {"x": noise(3, 200, seed=1)}
    got = ferrule.compile(model, precision="int8").instance().run(inputs)
    assert_agrees(got, run_reference(reference_session(model), inputs))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_check_reports_the_cost_and_blames_the_precision(precision):
    model, inputs = dense(), {"x": noise(4, 200, seed=1)}
    got = ferrule.compile(model, precision=precision).instance().run(inputs)["y"].ravel().astype(float)
    expected = run_reference(reference_session(model), inputs)["y"].ravel().astype(float)
    report = ferrule.check(model, precision=precision, inputs=inputs)
    assert report and report.error > 1e-4
    assert report.cosine == pytest.approx(
        got @ expected / np.linalg.norm(got) / np.linalg.norm(expected), 1e-9
    )
    assert f"the cost of {precision}: " in str(report) and f"{report.cosine:.6f}" in str(report)
    strict = ferrule.check(model, precision=precision, tolerance=1e-4)
    assert f"the precision of {precision}; in fp32, the check passes" in str(strict.diagnosis)


def test_small_values_that_int8_spoils_fail_by_their_cosine():
    # Huge inputs, which meet only zeros, leave no steps for the others.
    model, x = (
        with_weights("g (float[N, 200] x) => (y) { y = MatMul(x, w) }", w=(200, 96)),
        noise(4, 200, seed=1) / 1e3,
    )
    w = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    x[:, :4], w[:4] = 0.5, 0
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(w, "w"))
    report = ferrule.check(model, precision="int8", inputs=[x])
    assert not report and report.error < report.tolerance and report.cosine < 0.99
    assert "the precision of int8" in str(report)
    assert ferrule.check(model, precision="int8", inputs=[x], tolerance=0.2)
    assert ferrule.check(model, precision="bf16", inputs=[x])


def test_the_command_checks_a_file_at_the_precision_that_it_has(folder):
    run_command("compile", save_model("m.onnx", dense()), "--precision", "int8", "-o", "m.fer")
    assert "the cost of int8" in run_command("check", "m.onnx", "m.fer").stdout
    assert "the cost of" not in run_command("check", "m.onnx").stdout
    assert "fp32, fp16, bf16 and int8" in command_error("run", "m.onnx", "--precision", "int4")
    for export in "m.pte", "m.mlpackage":
        assert "precision" in command_error("export", "m.onnx", "-o", export, "--precision", "int8")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_real_sentences_keep_their_embeddings(precision):
    path = available(hub_file, MINILM, "onnx/model.onnx")
    program = ferrule.compile(path, precision=precision, pool="mean", normalize=True)
    instance, session = program.instance(), reference_session(path)
    assert "Dense" not in kernels(program)
    for ids in available(token_ids, MINILM, SENTENCES):
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        expected = session.run(None, inputs)[0][0].mean(0)
        assert instance.run(inputs)["sentence_embedding"][0] @ expected / np.linalg.norm(expected) > 0.99

"""What goes into XNNPACK's blobs gives the right values in ExecuTorch.

FERRULE_GRAPH_SEEDS=1000:5000 tries those seeds in place of the usual few.
"""

import numpy as np
import onnx.reference
import pytest
import torch
from graphs import parse
from xnnpack_models import random_chain

from pte_export_support import Exported
from seeded import normal, seeds
from support import assert_agrees, reference_session, run_reference, with_weights

SEEDS = seeds(100)
BOUNDS = {"N": (1, 6), "T": (1, 12)}
ENDS = "<int64[1] one = {1}, int64[1] four = {4}, int64[1] last = {-1}>"

WHOLE = {
    "products": "(float[N, 3, T, 5] a, float[3, 5, 4] b, float[N, 1, 7, 5] c) => (x, y) {"
    "x = MatMul(a, b) t = Transpose<perm = [0, 1, 3, 2]>(c) y = MatMul(a, t)}",
    "matrices": "(float[N, 5] a, float[5, 4] b) => (y) {y = MatMul(a, b)}",
    "joins": "(float[N, 2, T] a, float[N, 3, T] b) => (y) {"
    "c = Tanh(a) y = Concat<axis = 1>(a, b, c, a, b, c, a, b, c)}",
    "slices": f"(float[N, 6, T] a) => (y) {ENDS} {{b = Exp(a) y = Slice(b, one, four, one)}}",
    "norm": "(float[1, T, 8] a, float[8] s) => (y) {n = LayerNormalization(a, s) y = Gelu(n)}",
    "roots": "(float[N, 9] a) => (x, y) {b = Abs(a) x = Sqrt(b) y = Log(b)}",
    "repeats": "(float[N, 9] a) => (x, y, z) {x = Neg(a) y = Transpose(x) z = Clip(x)}",
}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain_agrees(seed, tmp_path):
    model, inputs = random_chain(seed)
    axes = zip(model.graph.input[0].type.tensor_type.shape.dim, inputs["x"].shape, strict=True)
    dims = {axis.dim_param: (size, size + 3) for axis, size in axes if axis.dim_param}
    expected = run_reference(reference_session(model), inputs)
    got = Exported(model, tmp_path, dims=dims)(inputs["x"])
    assert_agrees(dict(zip(expected, got, strict=True)), expected)


@pytest.mark.parametrize("name", WHOLE)
def test_one_blob_serves_every_size(name, tmp_path):
    model = parse(WHOLE[name])
    named = {axis.dim_param for each in model.graph.input for axis in each.type.tensor_type.shape.dim}
    exported = Exported(model, tmp_path, dims={key: BOUNDS[key] for key in named & BOUNDS.keys()})
    assert len(exported.report.subgraphs) == 1 and not exported.report.operators
    for rows, length in (3, 7), (6, 12), (1, 1):
        exported.assert_agrees(model, N=rows, T=length)


CLAMPED = {
    "convolution": "c = Conv<pads = [1, 2, 0, 1]>(x, w)",
    "transposed": "c = ConvTranspose<pads = [1, 1, 0, 0]>(x, w)",
    "maximum": "c = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 0, 1]>(x)",
    "average": "c = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 0, 1]>(x)",
    "mean": "c = GlobalAveragePool(x)",
    "dense": "c = MatMul(x, m)",
}
CLAMPS = [
    "y = Relu(c)",
    "y = Min(c, low)",
    "y = Max(c, wide)",
    "y = Clip(c, high, high)",
    "y = Clip(c, high, low)",
    "d = Min(c, low) y = Max(high, d)",
    "d = Relu(c) y = Min(high, d)",
    "d = Neg(c) y = Max(high, d)",
    "d = Transpose(c) y = Max(high, d)",
    "d = Max(c, high) y = Add(c, d)",
]


@pytest.fixture(params=[False, True], ids=["denormals", "flushed"])
def _either_float_mode(request):
    torch.set_flush_denormal(request.param)
    yield
    torch.set_flush_denormal(False)


@pytest.mark.usefixtures("_either_float_mode")
@pytest.mark.parametrize("clamps", CLAMPS)
@pytest.mark.parametrize("name", CLAMPED)
def test_clamps_leave_the_node_before_them_intact(name, clamps, tmp_path):
    bounds = "<float low = {-0.25}, float high = {0.5}, float[1, 1, 1, 1] wide = {0.25}>"
    text = f"net (float[1, 2, 5, 5] x) => (y) {bounds} {{{CLAMPED[name]} {clamps}}}"
    model = with_weights(text, w=(2, 2, 2, 2), m=(5, 3))
    Exported(model, tmp_path).assert_agrees(model)


def test_a_convolution_in_a_branch_is_delegated(tmp_path):
    model = with_weights(
        """net (float[1, 4, 9, 9] x, bool flag) => (y) {
            y = If(flag) <then_branch = g () => (a) { a = Conv(x, w) },
                          else_branch = g () => (b) { b = Sin(x) }>
        }""",
        w=(4, 4, 3, 3),
    )
    exported = Exported(model, tmp_path)
    assert [each.operators for each in exported.report.subgraphs] == [{"Conv": 1}]
    for flag in True, False:
        exported.assert_agrees(model, flag=flag)


def test_a_query_that_sees_no_key_gives_zeros(tmp_path):
    model = parse("(float[1, 2, 8, 8] q, bool[8, 8] mask) => (y) {y = Attention(q, q, q, mask)}", opset=23)
    q = normal(1, 2, 8, 8)
    feeds = {"q": q, "mask": np.tri(8, k=-1, dtype=bool)}
    exported = Exported(model, tmp_path)
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, feeds)
    assert exported.report.subgraphs
    assert_agrees({"y": exported(*feeds.values())[0]}, {"y": np.nan_to_num(expected)})

"""Whole models, as ONNX Runtime's tools and the hub quantise them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import ferrule
from quantised_support import codes, exact, one_node
from real_models import MINILM, hub_file, minilm_case
from seeded import reals
from sensitivity import measured_tolerance
from support import assert_agrees, available, parse_model, reference_session, run_reference, save_model

CLASSIFIER = """
classifier (float[N, 3, 12, 12] x) => (float[N, 10] y, float[N, 10] logits) {
    first = Conv<pads = [1, 1, 1, 1]>(x, stem, stem_bias)
    active = LeakyRelu<alpha = 0.1>(first)
    second = Conv<pads = [1, 1, 1, 1], group = 8>(active, depthwise)
    gate = Sigmoid(second)
    gated = Mul(second, gate)
    sum = Add(gated, active)
    both = Concat<axis = 1>(sum, first)
    largest = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(both)
    smooth = AveragePool<kernel_shape = [3, 3]>(largest)
    mean = GlobalAveragePool(smooth)
    flat = Flatten(mean)
    hidden = MatMul(flat, dense)
    logits = Gemm<transB = 1>(hidden, head, head_bias)
    y = Softmax(logits)
}"""
CLASSIFIER_WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "stem_bias": (8,),
    "depthwise": (8, 1, 3, 3),
    "dense": (16, 24),
    "head": (10, 24),
    "head_bias": (10,),
}

TAGGER = """
tagger (int64[T, N] x) => (float[T, 1, N, 5] y) {
    vectors = Gather(table, x)
    states = LSTM<hidden_size = 32>(vectors, weights, feedback)
    y = MatMul(states, head)
}"""
TAGGER_WEIGHTS = {"table": (256, 32), "weights": (1, 128, 32), "feedback": (1, 128, 32), "head": (32, 5)}

IMAGES = [{"x": reals(batch, 3, 12, 12)} for batch in (1, 4, 7)]
TOKENS = [{"x": codes(np.uint8, *shape).astype(np.int64)} for shape in ((6, 1), (3, 2))]
QUANT = quantization.QuantType


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.calls = iter(IMAGES)

    def get_next(self):
        return next(self.calls, None)


def float_model(text, shapes):
    model = parse_model(text, 21)
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(reals(*shape) / 4, name))
    return save_model("float.onnx", model)


def assert_model_agrees(model, calls, operators, trials=2):
    assert operators <= {node.op_type for node in model.graph.node}
    instance, oracle = ferrule.compile(model).instance(), exact(model)
    tolerance, session = measured_tolerance(oracle, calls, trials), reference_session(oracle)
    for inputs in calls:
        assert_agrees(instance.run(inputs), run_reference(session, inputs), tolerance)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "weights", "operators"),
    [
        ("QDQ", QUANT.QInt8, QUANT.QInt8, {"DequantizeLinear"}),
        ("QDQ", QUANT.QUInt16, QUANT.QInt4, {"DequantizeLinear"}),
        ("QOperator", QUANT.QUInt8, QUANT.QInt8, {"QLinearConv", "QGemm", "QLinearAdd", "QLinearSoftmax"}),
        ("QOperator", QUANT.QUInt8, QUANT.QUInt8, {"QLinearMatMul", "QLinearConcat", "QLinearAveragePool"}),
    ],
)
def test_statically_quantised_model_agrees(folder, form, activations, weights, operators, per_channel):
    quantization.quantize_static(
        float_model(CLASSIFIER, CLASSIFIER_WEIGHTS),
        "quantised.onnx",
        Calibration(),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=activations,
        weight_type=weights,
    )
    assert_model_agrees(onnx.load("quantised.onnx"), IMAGES, operators)


@pytest.mark.parametrize(
    ("text", "shapes", "calls", "weights", "operators"),
    [
        (CLASSIFIER, CLASSIFIER_WEIGHTS, IMAGES, QUANT.QUInt8, {"ConvInteger", "MatMulInteger"}),
        (TAGGER, TAGGER_WEIGHTS, TOKENS, QUANT.QInt8, {"DynamicQuantizeLSTM", "MatMulInteger"}),
    ],
    ids=["classifier", "tagger"],
)
def test_dynamically_quantised_model_agrees(folder, text, shapes, calls, weights, operators):
    quantization.quantize_dynamic(float_model(text, shapes), "quantised.onnx", weight_type=weights)
    assert_model_agrees(onnx.load("quantised.onnx"), calls, operators)


def minilm(file):
    """The model, and calls at several sizes."""
    path = available(hub_file, MINILM, file)
    cases = [available(minilm_case, batch, length) for batch, length in ((1, 32), (2, 7), (3, 16), (1, 1))]
    rng = np.random.default_rng(1)
    return onnx.load(path), [case.inputs(rng) for case in cases]


def test_quantised_minilm_agrees_and_stays_small():
    model, calls = minilm("onnx/model_quantized.onnx")
    # One activation that rounds the other way changes all that follows, so the movement varies widely.
    assert_model_agrees(model, calls, {"MatMulInteger", "DynamicQuantizeLinear"}, trials=8)
    assert len(bytes(ferrule.compile(model))) < 1.05 * model.ByteSize()


def test_quantised_minilm_agrees_as_the_optimiser_leaves_it(folder):
    model, calls = minilm("onnx/model_quantized.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "optimised.onnx"
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    operators = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
    assert_model_agrees(onnx.load("optimised.onnx"), calls, operators, trials=8)


def test_half_precision_minilm_agrees():
    assert_model_agrees(*minilm("onnx/model_fp16.onnx"), {"Cast"})


def test_minilm_converted_to_half_precision_agrees():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model, calls = minilm("onnx/model.onnx")
    assert_model_agrees(convert_float_to_float16(model, keep_io_types=True), calls, {"Cast"})


@pytest.mark.parametrize("external", [False, True])
def test_check_has_an_exact_reference_where_16_bit_sums_would_saturate(folder, external):
    weights = np.full((64, 32), 127, np.int8)
    model, _ = one_node("com.microsoft.DynamicQuantizeMatMul", [reals(4, 64), weights, np.float32(0.01)])
    onnx.save(model, "product.onnx", save_as_external_data=external)
    assert ferrule.check("product.onnx", shapes={"x0": (4, 64)}).ok

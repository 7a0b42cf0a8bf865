"""Small models, with the names and the ports of those that the manual speaks of."""

import numpy as np
import onnx

import ferrule
from runner_models import ENCODER
from support import assert_agrees, parse_model, reference_session, run_reference, save_model, with_weights

X = np.random.default_rng(0).uniform(-1, 1, (1, 32)).astype(np.float32)

MODEL = with_weights(
    """
    model (float[1, 32] x) => (float[1, 16] logits) {
        centred = Sub(x, mean)
        hidden = Gemm(centred, first)
        shares = Softmax(hidden)
        ["/head/Gemm"] logits = Gemm(shares, second)
    }""",
    mean=(32,),
    first=(32, 32),
    second=(32, 16),
)

VAD = with_weights(
    """
    vad (float[1, samples] input, float[1, 1] state, int64 sr) => (float[1, 1] output, float[1, 1] stateN)
        <int64[1] time = {1}> {
        level = ReduceL2(input, time)
        rate = Cast <to = 1> (sr)
        news = Div(level, rate)
        stateN = Gemm(state, decay, news)
        output = Sigmoid(stateN)
    }""",
    decay=(1, 1),
)

RECURRENT_AMP = with_weights(
    """
    amp (float[num_frames, 1, 1] x, float[1, 1, 1] hin, float[1, 1, 1] cin)
        => (float[num_frames, 1, 1] y, float[1, 1, 1] hout, float[1, 1, 1] cout) <int64[1] direction = {1}> {
        all, hout, cout = LSTM <hidden_size = 1> (x, w, r, "", "", hin, cin)
        y = Squeeze(all, direction)
    }""",
    w=(1, 4, 1),
    r=(1, 4, 1),
)

IDS = np.array([[101, 7592, 102]])
TOKENS = {"input_ids": IDS, "attention_mask": np.ones_like(IDS)}


def convolution(name):
    text = f"g (float[1, 1, T] {name}) => (float[1, 1, U] output) {{ output = Conv({name}, taps) }}"
    return with_weights(text, taps=(1, 1, 3))


def encoder():
    """With a table as long as BERT's."""
    model = parse_model(ENCODER.replace("[B, S", "[batch_size, sequence_length"))
    table = np.random.default_rng(0).normal(size=(30522, 2)).astype(np.float32)
    next(each for each in model.graph.initializer if each.name == "table").CopyFrom(
        onnx.numpy_helper.from_array(table, "table")
    )
    return model


def save(**models):
    """Writes each as NAME.onnx."""
    for name, model in models.items():
        save_model(f"{name}.onnx", model)


def save_compiled(**models):
    """Writes each as NAME.onnx, and as NAME.fer."""
    save(**models)
    for name in models:
        ferrule.compile(f"{name}.onnx").save(f"{name}.fer")


def reference(model, inputs):
    return run_reference(reference_session(model), inputs)


def assert_is_the_answer(outputs):
    """That of MODEL for X."""
    assert_agrees(outputs, reference(MODEL, {"x": X}))

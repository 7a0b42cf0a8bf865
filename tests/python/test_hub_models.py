"""Speech and language models from the hub agree with ONNX Runtime, compiled with no flags."""

import numpy as np
import onnx

import ferrule
from real_models import hub_file
from sensitivity import measured_tolerance
from support import assert_agrees, available, parse_model, reference_session, run_reference


def test_piper_voice_agrees_without_noise_and_varies_with_it():
    path = available(hub_file, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    instance, session = ferrule.compile(path).instance(threads=2), reference_session(path)
    for lengths in ([21], [9, 14]):
        inputs = {
            "input": np.random.default_rng(0).integers(3, 100, (len(lengths), max(lengths))),
            "input_lengths": np.array(lengths),
            "scales": np.array([0, 1, 0], np.float32),
        }
        tolerance = measured_tolerance(path, [inputs], trials=12)
        assert_agrees(instance.run(inputs), run_reference(session, inputs), tolerance)
    inputs["scales"] = np.array([0.667, 1, 0], np.float32)
    assert not np.array_equal(instance.run(inputs)["output"], instance.run(inputs)["output"])


def test_kokoro_agrees_on_both_sides_of_its_phase():
    # The vocoder takes the phase of bins that hold only rounding errors, so ONNX Runtime's own waveform
    # moves by as much as its size. So each side of that phase is held to the oracle on its own.
    path = available(hub_file, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    source, features = (f"/decoder/decoder/generator/{name}_output_0" for name in ("STFT", "Concat_3"))
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.array([1.5], np.float32),
    }
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (source, features))
    expected = run_reference(reference_session(model), inputs)
    got = ferrule.compile(path, outputs=["waveform", source]).instance(threads=2).run(inputs)
    assert got["waveform"].shape == expected["waveform"].shape
    assert np.isfinite(got["waveform"]).all()

    del model.graph.output[:]
    model.graph.output.add(name=source)
    tolerance = measured_tolerance(model, [inputs], trials=4)
    assert_agrees({source: got[source]}, {source: expected[source]}, tolerance)

    model.graph.output[0].name = "waveform"
    model.graph.node.remove(next(node for node in model.graph.node if features in node.output))
    model.graph.input.append(onnx.helper.make_tensor_value_info(features, 1, expected[features].shape))
    got = ferrule.compile(model).instance(threads=2).run(inputs | {features: expected[features]})
    assert_agrees(got, {"waveform": expected["waveform"]})


def test_the_phase_of_a_constant_signal_is_a_number_unless_it_is_silence():
    model = parse_model("""
        phase (float[2, 20, 1] x) => (float[2, 20, 1] y) {
            spectrum = DFT(x)
            re, im = Split<axis = 2, num_outputs = 2>(spectrum)
            y = Div(im, re)
        }""")
    x = np.ones((2, 20, 1), np.float32) * np.float32([0.3, 0]).reshape(2, 1, 1)
    y = ferrule.compile(model).instance().run({"x": x})["y"]
    assert not np.isnan(y[0]).any()
    assert np.isnan(y[1]).all()


def test_whisper_encodes_and_decodes_with_its_cache():
    encoder = available(hub_file, "Xenova/whisper-tiny", "onnx/encoder_model.onnx")
    decoder = available(hub_file, "Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")
    features = {"input_features": np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)}
    encoded = run_reference(reference_session(encoder), features)
    assert_agrees(ferrule.compile(encoder).instance(threads=2).run(features), encoded)

    program = ferrule.compile(decoder)
    instance, session = program.instance(threads=2), reference_session(decoder)
    names = [port.name for port in session.get_inputs() if port.name.startswith("past_key_values")]
    state = {name.replace("past_key_values", "present"): name for name in names if ".decoder." in name}
    assert program.summary()["methods"][0]["suggested_state"] == state
    ours = theirs = dict.fromkeys(names, np.zeros((1, 6, 0, 64), np.float32))

    def next_cache(cache, outputs, is_first):
        # The branch that uses the cache returns nothing in place of the encoder's keys and values.
        kept = [name for name in names if is_first or ".decoder." in name]
        return cache | {name: outputs[name.replace("past_key_values", "present")] for name in kept}

    tokens = np.array([[50258, 50259, 50359, 50363]])
    for step in range(8):
        inputs = {
            "input_ids": tokens,
            "encoder_hidden_states": encoded["last_hidden_state"],
            "use_cache_branch": np.array([step > 0]),
        }
        got, expected = instance.run(inputs | ours), run_reference(session, inputs | theirs)
        assert_agrees(got, expected)
        ours, theirs = next_cache(ours, got, step == 0), next_cache(theirs, expected, step == 0)
        tokens = expected["logits"][:, -1:].argmax(-1)

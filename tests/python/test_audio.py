"""`ferrule run --audio`. Results are compared with ONNX Runtime's."""

import csv
import json
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx.helper
import pytest
import soundfile

from real_models import folder_case
from speech import RATE, speech, windows
from support import (
    HOSTILE_NAME,
    assert_agrees,
    assert_safe_on_a_terminal,
    available,
    command_error,
    command_path,
    is_writing,
    on_a_terminal,
    parse_model,
    reference_session,
    run_command,
    run_reference,
    save_model,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("folder")

SHAPER = "g (float[1, C, T] x) => (float[1, C, T] y) { y = Tanh(x) }"
LOUD = "g (float[T] x) => (float[T] y) <float gain = {4}> { y = Mul(x, gain) }"
METER = "g (float[T] x) => (float[1] peak, int64[1] place) { peak = ReduceMax(x) place = ArgMax(x) }"


def convolution(attributes=""):
    return f"""g (float[1, 1, T] x) => (float[1, 1, U] y) <float[1, 1, 3] w = {{0.5, -0.25, 0.125}}> {{
        y = Conv<dilations = [5] {attributes}>(x, w)
    }}"""


def write_noise(path="in.wav", length=3001, channels=1, subtype="FLOAT", rate=RATE):
    """Returns what the file holds, with channels first."""
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, (length, channels)), rate, subtype)
    return read(path)


def write_speech(length=20_001):
    soundfile.write("in.wav", speech(length), RATE, "PCM_16")
    return read("in.wav")[0]


def read(path):
    return np.ascontiguousarray(soundfile.read(path, dtype="float32", always_2d=True)[0].T)


def read_csv(path):
    with open(path, newline="") as file:
        header, *rows = csv.reader(file)
    return header, np.array(rows, np.float64)


def arguments(model, *flags, audio="in.wav", output="out.wav"):
    path = save_model("m.onnx", model) if isinstance(model, str | onnx.ModelProto) else model
    return "run", path, "--audio", audio, "-o", output, *flags


def play(*given, **files):
    return run_command(*arguments(*given, **files))


def refusal(*given, status=1, **files):
    """The message of a run that fails, and that must leave no file behind."""
    command = arguments(*given, **files)
    before = set(os.listdir())
    message = command_error(*command, status=status)
    assert set(os.listdir()) == before
    return message


def expected(model, **inputs):
    session = reference_session(parse_model(model) if isinstance(model, str) else model)
    return session.run(None, inputs)[0]


def assert_close(got, reference, tolerance=1e-4):
    assert_agrees({"y": got.astype(np.float32)}, {"y": reference}, tolerance)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("in.wav", "PCM_16"),
        ("in.wav", "PCM_24"),
        ("in.wav", "FLOAT"),
        ("in.flac", "PCM_16"),
        ("in.ogg", "VORBIS"),
        ("in.aiff", "PCM_16"),
    ],
)
def test_each_format_is_read(name, subtype):
    x = write_noise(name, channels=2, subtype=subtype)
    result = play(SHAPER, audio=name)
    assert_close(read("out.wav"), expected(SHAPER, x=x[None])[0])
    assert soundfile.info("out.wav").samplerate == RATE
    assert Path("out.wav").read_bytes().startswith(b"RIFF")
    assert re.search(r"6 of 512 samples.*\nreal-time factor +\d.*\nworst block +\d", result.stdout)
    assert not result.stderr


@pytest.mark.parametrize("ending", ["WAV", "flac", "aiff", "caf", "ogg", "opus"])
def test_each_format_is_written(ending):
    x = write_speech()
    play(SHAPER, output=f"out.{ending}")
    tolerance = 0.1 if ending in ("ogg", "opus") else 1e-6
    assert_close(read(f"out.{ending}"), expected(SHAPER, x=x[None, None])[0], tolerance)


@pytest.mark.parametrize("block", [1, 7, 3001, 5000])
def test_any_block_gives_the_length_of_the_input(block):
    x = write_noise()
    play(SHAPER, "--block", str(block))
    assert_close(read("out.wav"), expected(SHAPER, x=x[None])[0])


def test_a_fixed_frame_with_channels_last():
    model = "g (float[1, 100, 2] x) => (float[1, 100, 1] y) <float[2, 1] w = {1, -0.5}> { y = MatMul(x, w) }"
    x = write_noise(channels=2)
    assert "31 of 100 samples" in play(model).stdout
    assert_close(read("out.wav"), x[:1] - 0.5 * x[1:])
    assert "takes 100 samples, not 64" in refusal(model, "--block", "64")
    write_noise()
    assert "takes 2 channels, but the audio has 1" in refusal(model)


def test_loud_samples_are_kept_or_clipped_with_a_warning():
    x = write_noise()
    assert re.search(r"past full scale, by up to 6.0 dB, and are kept", play(LOUD).stderr)
    assert_close(read("out.wav"), 4 * x)
    assert f"{(abs(x) > 0.25).sum()} samples are past full scale" in play(LOUD, output="out.flac").stderr
    assert_close(read("out.flac"), np.clip(4 * x, -1, 1))


def test_samples_that_are_not_numbers_get_a_warning():
    x = write_noise()
    result = play(SHAPER.replace("Tanh", "Sqrt"), output="out.flac")
    assert f"{(x < 0).sum()} samples are NaN" in result.stderr
    assert_close(read("out.flac"), np.sqrt(np.maximum(x, 0)))


def test_a_model_that_crops_needs_its_history():
    x = write_noise()
    assert "--stream x=2" in refusal(convolution())
    assert "--stream x=2" in refusal(convolution(), "--block", "4")
    assert not play(convolution(), "--context", "10", "--block", "4").stderr
    assert_close(read("out.wav"), expected(convolution(), x=np.pad(x[None], [(0, 0), (0, 0), (10, 0)]))[0])


def test_a_model_that_pads_each_block_gets_a_warning():
    write_noise()
    assert re.search(
        r"warning: the model forgets.*\n.*--stream x=2", play(convolution(", pads = [5, 5]")).stderr
    )


@pytest.mark.parametrize("block", ["3", "512"])
def test_a_streamed_model_that_looks_ahead_stays_aligned(block):
    model, x = convolution(", pads = [5, 5]"), write_noise()
    result = play(model, "--stream", "x=2", "--block", block)
    assert not result.stderr
    assert_close(read("out.wav"), expected(model, x=x[None])[0])


@pytest.mark.parametrize("block", ["3", "512"])
def test_a_streamed_model_with_a_stride_gives_a_row_for_each_position(block):
    model, x = convolution(", pads = [5, 5], strides = [4]"), write_noise()
    reference = expected(model, x=x[None]).transpose(2, 0, 1)
    for output in "out.npy", "out.csv":
        play(model, "--stream", "x=2", "--block", block, output=output)
    assert_close(np.load("out.npy"), reference)
    rows = read_csv("out.csv")[1]
    np.testing.assert_allclose(rows[:, 0], np.arange(len(reference)) * 4 / RATE)
    assert_close(rows[:, 1], reference.ravel())
    assert "input's rate" in refusal(model, "--stream", "x=2")


def test_rows_go_to_csv_and_npz():
    blocks = windows(write_noise()[0], 100, 100)
    play(METER, "--block", "100", output="out.csv")
    play(METER, "--block", "100", output="out.npz")
    header, rows = read_csv("out.csv")
    assert header == ["seconds", "peak", "place"]
    np.testing.assert_allclose(rows[:, 0], np.arange(31) * 100 / RATE)
    np.testing.assert_array_equal(rows[:, 1:].astype(np.float32).T, [blocks.max(1), blocks.argmax(1)])
    reference = {"peak": blocks.max(1, keepdims=True), "place": blocks.argmax(1, keepdims=True)}
    assert_agrees(dict(np.load("out.npz")), reference, 0)
    assert "write a .csv" in refusal(METER)


def test_an_output_that_changes_its_shape_makes_no_table():
    write_noise()
    model = "g (float[T] x) => (int64[1, N] y) { positive = Relu(x) y = NonZero(positive) }"
    assert "changes its shape" in refusal(model, output="out.csv")


def test_a_name_stays_text_in_a_csv():
    write_noise()
    model = parse_model(METER)
    model.graph.output[0].name = model.graph.node[0].output[0] = "=1," + HOSTILE_NAME
    play(model, output="out.csv")
    header = read_csv("out.csv")[0]
    assert len(header) == 3 and header[1].startswith("'=1,a\"b")
    assert_safe_on_a_terminal(header[1])


def test_a_wrong_sample_rate_gets_a_message():
    write_noise()
    model = parse_model(SHAPER)
    onnx.helper.set_model_props(model, {"sample_rate": "48000"})
    assert re.search(r"16000 samples a second, but the model is for 48000.*metadata", refusal(model))
    play(model, "--sample-rate", "16000")
    run_command("compile", save_model("m.onnx", SHAPER), "--sample-rate", "8000", "-o", "m.fer")
    assert "the model is for 8000" in refusal(Path("m.fer"))


def test_a_description_gives_the_stream_and_the_sample_rate():
    Path("d.json").write_text(json.dumps({"stream": {"x": 2}, "sample_rate": 48000}))
    write_noise()
    assert re.search(r"is for 48000.*description", refusal(convolution(), "--description", "d.json"))
    x = write_noise(rate=48000)
    play(convolution(), "--description", "d.json")
    assert soundfile.info("out.wav").samplerate == 48000
    assert_close(read("out.wav"), expected(convolution(), x=np.pad(x, [(0, 0), (10, 0)])[None])[0])


def test_empty_and_damaged_files_get_a_message():
    Path("in.wav").touch()
    assert "it is empty" in refusal(SHAPER)
    Path("in.wav").write_bytes(b"not a sound" * 20)
    assert "in.wav: cannot read the sound" in refusal(SHAPER)
    write_noise(length=0)
    assert "no samples" in refusal(SHAPER)
    assert "No such file" in refusal(SHAPER, audio="absent.wav")
    assert "folder" in refusal(SHAPER, audio=".")
    write_noise("in.flac", 50_000, subtype="PCM_16")
    os.truncate("in.flac", os.path.getsize("in.flac") // 2)
    Path("out.wav").write_text("older")
    assert "damaged" in refusal(SHAPER, audio="in.flac")
    assert Path("out.wav").read_text() == "older"


@pytest.mark.parametrize(("name", "subtype"), [("in.wav", "PCM_16"), ("in.ogg", "VORBIS")])
def test_a_file_that_is_cut_off_is_played_with_a_warning(name, subtype):
    x = write_noise(name, 100_000, subtype=subtype)
    os.truncate(name, os.path.getsize(name) // 2)
    assert "cut off" in play(SHAPER, audio=name).stderr
    y = read("out.wav")
    assert y.size > 10_000
    assert_close(y, np.tanh(x[:, : y.size]))


def test_wrong_usage():
    write_noise()
    os.symlink("in.wav", "link.wav")
    for output in "in.wav", "link.wav":
        assert "would be replaced" in refusal(SHAPER, output=output, status=2)
    assert "must end in" in refusal(SHAPER, output="out.txt", status=2)
    assert "--calls" in refusal(SHAPER, "--calls", "2", status=2)
    assert "need --audio" in command_error("run", "m.onnx", "--block", "4", status=2)


@pytest.mark.parametrize("output", ["out.wav", "out.flac", "out.ogg", "out.csv"])
def test_a_full_disk_leaves_nothing(output):
    write_noise(length=100_000)
    message = command_error(
        *arguments(SHAPER, output=output),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert "cannot write" in message
    assert sorted(os.listdir()) == ["in.wav", "m.onnx"]


def test_an_interrupt_leaves_nothing():
    write_noise(length=100_000)
    sound = Path("in.wav").read_bytes()
    with subprocess.Popen([command_path(), *arguments(SHAPER, audio="-")], stdin=subprocess.PIPE) as process:
        process.stdin.write(sound[:200_000])
        process.stdin.flush()
        wait_until(lambda: is_writing(process, Path.cwd()) or process.poll() is not None)
        process.terminate()
        process.communicate(sound[200_000:])
    assert process.returncode == -signal.SIGTERM
    assert sorted(os.listdir()) == ["in.wav", "m.onnx"]


def test_a_terminal_gets_a_bar_which_is_then_cleared():
    write_noise()
    written = on_a_terminal([command_path(), *arguments(SHAPER)])[0]
    assert re.fullmatch(r"(\rplaying: \[[# ]{30}\] \d+% of 0.2 s *)+\r +\r", written)


def test_an_amplifier_keeps_its_state():
    path, x = available(folder_case, "nam_lstm").path, write_speech()
    assert "--state hout=hin --state cout=cin" in refusal(path)
    start = np.random.default_rng(0).uniform(-1, 1, (3, 24)).astype(np.float32)
    np.save("c.npy", start)
    play(path, "--state", "hout=hin", "--state", "cout=cin", "--input", "cin=c.npy", "--block", "128")
    assert_close(read("out.wav")[0], expected(path, x=x, hin=np.zeros_like(start), cin=start))


def test_a_voice_detector_gets_its_rate_and_its_context():
    path, x = available(folder_case, "silero_vad").path, write_speech()
    result = play(path, "--state", "stateN=state", "--context", "64", output="out.csv")
    assert "sample rate, 16000" in result.stderr
    session, state, reference = reference_session(path), np.zeros((2, 1, 128), np.float32), []
    for frame in windows(x, 576, 512):
        outputs = run_reference(session, {"input": frame[None], "state": state, "sr": np.array(RATE)})
        state = outputs["stateN"]
        reference.append(outputs["output"][0, 0])
    assert min(reference) < 0.1 and max(reference) > 0.9
    assert_close(read_csv("out.csv")[1][:, 1], np.array(reference))
    assert "is for 8000" in refusal(path, "--state", "stateN=state", "--const", "sr=8000", output="out.csv")
    assert "--state stateN=state" in refusal(path, output="out.csv")


@pytest.mark.parametrize("flags", [["--const", "gain=0.5"], ["--input", "gain=gain.npy"]])
def test_a_stereo_model_with_a_knob(flags):
    path, x = available(folder_case, "anira_gain").path, write_noise(channels=2)
    assert "--const gain=" in refusal(path)
    np.save("gain.npy", np.float32([0.5]))
    assert not play(path, *flags).stderr
    assert_close(read("out.wav"), expected(path, data=x[None], gain=np.float32([0.5]))[0])


def test_a_streamed_effect_equals_the_whole_signal():
    path, x = available(folder_case, "nafx").path, write_speech()
    assert "--stream input=2" in refusal(path)
    play(path, "--stream", "input=2", "--block", "64")
    assert_close(read("out.wav"), expected(path, input=np.pad(x, (13332, 0))[None, None])[0])

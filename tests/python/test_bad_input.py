"""Bad input gets one clear message, from Python and from the command, and harms nothing."""

import os
import re
import resource
import struct
import sys

import numpy as np
import onnx
import pytest

import ferrule
from support import (
    AFFINE,
    LOOKUP,
    STATE,
    affine,
    command_error,
    floats,
    parse_model,
    run_command,
    run_program,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

MODEL = parse_model(AFFINE).SerializeToString()
IMPOSTORS = {
    "empty": (b"", "empty"),
    "html": (b"<!DOCTYPE html>\n<html><body>Not found</body></html>", "HTML|web page"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 123\n", "LFS"),
}


def assert_refused(path, pattern):
    """By both front ends, in the same words, with no output left behind."""
    is_program = str(path).endswith(".fer")
    with pytest.raises(ferrule.Error, match=pattern) as refusal:
        (ferrule.load if is_program else ferrule.compile)(path)
    assert str(path) in str(refusal.value)
    assert command_error("run", path, "-o", "out.npz") == f"error: {refusal.value}\n"
    assert not os.path.exists("out.npz")
    return str(refusal.value)


@pytest.mark.parametrize("suffix", [".onnx", ".fer"])
@pytest.mark.parametrize("kind", IMPOSTORS)
def test_a_failed_download(folder, kind, suffix):
    data, pattern = IMPOSTORS[kind]
    (folder / f"m{suffix}").write_bytes(data)
    assert_refused(f"m{suffix}", pattern)
    with pytest.raises(ferrule.Error, match=pattern):
        (ferrule.load if suffix == ".fer" else ferrule.compile)(data)


@pytest.mark.parametrize("verb", ["compile", "run", "inspect", "check", "bench"])
def test_every_verb_refuses_a_cut_off_model(folder, verb):
    (folder / "m.onnx").write_bytes(MODEL[: len(MODEL) // 2])
    assert "cut" in command_error(verb, "m.onnx", *(["-o", "m.fer"] if verb == "compile" else []))


@pytest.mark.parametrize("name", ["m.onnx", "m.fer"])
def test_a_missing_file_and_a_folder(name):
    assert_refused(name, "No such file")
    os.mkdir(name)
    assert_refused(name, "directory|folder|regular")


def test_a_model_cut_off_anywhere():
    for length in range(len(MODEL)):
        with pytest.raises(ferrule.Error):
            ferrule.compile(MODEL[:length])


def test_a_damaged_program(folder):
    data = bytes(ferrule.compile(MODEL))
    for damaged in data[:100], data[:-1], data[:200] + b"?" + data[201:], data[:-1] + b"?":
        (folder / "m.fer").write_bytes(damaged)
        assert_refused("m.fer", "cut|damaged")


def test_a_program_with_any_byte_changed_is_refused_or_right():
    data, x = bytes(ferrule.compile(MODEL)), np.ones((2, 3), np.float32)
    accepted = 0
    for at in range(len(data)):
        try:
            program = ferrule.load(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        except ferrule.Error:
            continue
        accepted += 1
        np.testing.assert_array_equal(program.instance().run([x])["y"], affine(x))
    assert accepted <= 4, "only the header's reserved word is outside the checksums"


def test_a_program_newer_than_the_runtime(folder):
    data = bytearray(bytes(ferrule.compile(MODEL)))
    struct.pack_into("<I", data, 8, 999)
    (folder / "m.fer").write_bytes(data)
    assert "999" in assert_refused("m.fer", "newer")


def save_with_external_weights(location):
    model = parse_model(AFFINE)
    weight = model.graph.initializer[0]
    del weight.float_data[:]
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    os.makedirs("model", exist_ok=True)
    return save_model("model/m.onnx", model)


def test_external_weights_that_are_missing_or_short(folder):
    path = save_with_external_weights("w.bin")
    assert_refused(path, r"w\.bin")
    floats(1, 2, 3, 4, 5).tofile("model/w.bin")
    assert_refused(path, r"w\.bin")
    floats(1, 2, 3, 4, 5, 6).tofile("model/w.bin")
    assert ferrule.check(path)


@pytest.mark.parametrize("location", ["../w.bin", "inner/../../w.bin", "absolute", "link.bin"])
def test_external_weights_outside_the_folder(folder, location):
    floats(1, 2, 3, 4, 5, 6).tofile("w.bin")
    path = save_with_external_weights(str(folder / "w.bin") if location == "absolute" else location)
    os.mkdir("model/inner")
    os.symlink(folder / "w.bin", "model/link.bin")
    assert_refused(path, "outside")


def test_unsupported_operators_are_all_listed_with_counts():
    text = """
        <ir_version: 10, opset_import: ["" : 18, "acme" : 1]>
        g (float[2] x) => (float[2] y) {
            a = acme.Warp(x)  b = acme.Warp(a)  c = acme.Warp(b)  y = acme.Weft(c)
        }"""
    message = assert_refused(save_model("m.onnx", text), r"Warp\D{0,4}3|3\D{0,12}Warp")
    assert "Weft" in message


def test_a_cycle():
    text = "g (float[2] x) => (float[2] y) { a = Add(x, y)  y = Relu(a) }"
    assert_refused(save_model("m.onnx", text), "cycle")


def test_a_value_that_nothing_produces():
    assert_refused(save_model("m.onnx", "g (float[2] x) => (float[2] y) { y = Add(x, ghost) }"), '"ghost"')


WRONG_INPUTS = {
    "misnamed": ({"indices": np.array([1])}, '"indices".*"index"'),
    "type": ({"index": np.array([1], np.int32)}, "int64.*int32|int32.*int64"),
    "rank": ({"index": np.array([[1]])}, '"index"'),
    "bound": ({"index": np.zeros(5, np.int64)}, "5.*4|4.*5"),
    "index": ({"index": np.array([1, 77])}, "77"),
}


@pytest.mark.parametrize(
    ("inputs", "pattern"),
    [
        *WRONG_INPUTS.values(),
        ({}, '"index" is missing'),
        ([], "list of 0"),
        ({"index": np.array([1]), "h_in": floats(1)}, '"h_in"'),
        ({0: np.array([1])}, 'no input "0"'),
        (np.array([1]), "dict by name or a list"),
        (None, "dict by name or a list"),
        ([np.zeros((1,) * 20, np.int64)], "20 axes"),
    ],
)
def test_after_a_wrong_input_the_instance_works_and_its_state_is_unchanged(inputs, pattern):
    instance = ferrule.compile(parse_model(LOOKUP), state=STATE, dims={"N": (1, 4)}).instance()
    assert instance.run([np.array([0])])["y"].tolist() == [11]
    with pytest.raises(ferrule.Error, match=f"(?s){pattern}"):
        instance.run(inputs)
    assert instance.state["h_in"].tolist() == [1]
    assert instance.run([np.array([4, 0])])["y"].tolist() == [16, 12]


@pytest.mark.parametrize("verb", ["run", "check", "bench"])
@pytest.mark.parametrize("kind", WRONG_INPUTS)
def test_the_command_refuses_a_wrong_input(kind, verb):
    inputs, pattern = WRONG_INPUTS[kind]
    np.savez("in.npz", **inputs)
    flags = ["--state", "h_out=h_in", "--dim", "N=1..4", "--input", "in.npz"]
    assert re.search(pattern, command_error(verb, save_model("m.onnx", LOOKUP), *flags), re.DOTALL)


def fill_the_disk():
    """Writing then fails part of the way through a file, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize(
    "flags", [["compile", "-o"], ["run", "-o"], ["bench", "--calls", "2", "--trace"]], ids=str
)
def test_on_a_full_disk_the_command_leaves_the_old_file_whole(folder, flags):
    save_model("m.onnx", AFFINE)
    (folder / "old").write_text("precious")
    assert "old" in command_error(*flags, "old", "m.onnx", preexec_fn=fill_the_disk)
    assert (folder / "old").read_text() == "precious"
    assert sorted(os.listdir()) == ["m.onnx", "old"]
    run_command(*flags, "old", "m.onnx")
    assert (folder / "old").stat().st_size > 100


def test_on_a_full_disk_save_leaves_the_old_file_whole(folder):
    save_model("m.onnx", AFFINE)
    (folder / "old").write_text("precious")
    script = "import ferrule; ferrule.compile('m.onnx').save('old')"
    assert (
        "ferrule.Error"
        in run_program(sys.executable, "-Bc", script, status=1, preexec_fn=fill_the_disk).stderr
    )
    assert (folder / "old").read_text() == "precious"
    assert sorted(os.listdir()) == ["m.onnx", "old"]


@pytest.mark.parametrize("verb", ["inspect", "check"])
def test_results_that_cannot_be_written_are_an_error(verb):
    with open("/dev/full", "w") as full:
        assert "cannot write the results" in command_error(verb, save_model("m.onnx", AFFINE), stdout=full)


def test_a_failed_compile_leaves_the_old_file_whole(folder):
    (folder / "m.fer").write_text("precious")
    command_error("compile", save_model("m.onnx", AFFINE), "-o", "m.fer", "--shape", "x=1x4")
    assert (folder / "m.fer").read_text() == "precious"
    assert "nowhere" in command_error("compile", "m.onnx", "-o", "nowhere/m.fer")


def test_an_unknown_instruction_set():
    message = command_error("run", save_model("m.onnx", AFFINE), environment={"FERRULE_ISA": "abacus"})
    assert "abacus" in message and ferrule.available_isas()[0] in message

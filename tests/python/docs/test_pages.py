"""Runs each page's commands and Python, and checks what they leave. A page needs a script here only for the
files and variables that it takes for granted."""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from firmware import qemu
from test_backend_verbs import cancelling

import ferrule
from docs import models
from docs.models import IDS, MODEL, TOKENS, VAD, X, assert_is_the_answer, reference, save, save_compiled
from docs.pages import NEED_TORCH, NOT_RUN_HERE, PAGES, blocks_of, every_block, prose_of
from docs.reader import Reader
from docs.shell import Shell
from real_models import MINILM, hub_file
from seeded import normal
from support import (
    ROOT,
    assert_agrees,
    available,
    command_error,
    floats,
    parse_model,
    run_command,
    run_program,
    with_weights,
)
from test_diagnosis import FOLDED, among_negations

SCRIPTS = {}


def script(function):
    SCRIPTS[function.__name__.replace("_", "-")] = function
    return function


def save_sounds(*names):
    for name in names:
        soundfile.write(name, normal(2048) / 10, 16000)


def assert_has_the_words(shown, printed):
    """Numbers and quoted names aside, what a page shows is what the command printed."""

    def words(text):
        return " ".join(re.sub(r'"[^"]*"( \(\w+\))?|-?(\d[\d.e+-]*|inf)', "_", text).split())

    for line in shown.splitlines():
        assert words(line) in words(printed), printed


@script
def readme(page):
    page.names["x"] = X
    assert "passed" in page.run()
    assert_is_the_answer(page.names["outputs"])
    assert json.loads(page.shell("curl localhost:8000/v2/models/model"))["name"] == "model"


@script
def backends(page):
    assert "passed" in page.run()
    assert_is_the_answer(page.names["instance"].run([X]))
    joined = with_weights(
        "g (float[64, 256] x) => (float[128, 256] y) { p = MatMul(x, w) y = Concat <axis = 0> (p, x) }",
        w=(256, 256),
    )
    save(joined=joined)
    report = run_command("inspect", "joined.onnx", "--backend", "xnnpack").stdout
    shown = page.take("", "refused")
    for words in "of the FLOPs", "none: it needs its backends; see --fallback", "XNNPACK has no concat":
        assert words in shown and words in report

    save(cancelling=cancelling(0, 0))
    np.save("ones", np.ones((4, 2), np.float32))
    flags = ["--backend", "vulkan", "--precision", "fp16", "--input", "ones.npy"]
    report = run_command("check", "cancelling.onnx", *flags, status=1).stdout
    assert_has_the_words(page.take("", "first difference"), report)


@script
def builder(page):
    assert page.run() == page.take("", "user_output")


@script
def command_line(page):
    save(vad=VAD, silero_vad=VAD, amp=models.RECURRENT_AMP, effect=models.convolution("input"), decoder=MODEL)
    save_compiled(model=MODEL, encoder=models.encoder())
    save_sounds("guitar.wav", "drums.flac", "speech.wav")
    for name in "x", "photo":
        np.save(name, X)
    printed = page.run()
    assert printed.count("passed") == 4
    assert ferrule.load("both.fer").methods == ["encoder", "decoder"]
    assert_is_the_answer(dict(np.load("outputs.npz")))
    assert soundfile.info("amplified.wav").frames == soundfile.info("wet.flac").frames == 2048
    assert "<svg" in Path("model.svg").read_text()

    record = np.load("record.npz")
    listed = re.findall(r"`([\w/]+)`", " ".join(re.findall(r"^\|(.*?)\|", prose_of(page.name), re.MULTILINE)))
    assert {re.sub(r"\d+(/\w+/).*", r"N\1NAME", key) for key in record} <= set(listed)
    assert_agrees({"logits": record["8/output/logits"]}, reference(MODEL, {"x": record["8/input/x"]}))

    Path("vad.json").write_text(page.take("json"))
    method = json.loads(run_command("inspect", "vad.onnx", "--description", "vad.json", "--json").stdout)
    assert [port["name"] for port in method["methods"][0]["inputs"]] == ["input"]

    save(folded=among_negations(0, FOLDED, 0))
    report = run_command("check", "folded.onnx", status=1).stdout
    assert_has_the_words(page.take("", "first difference"), report)


@script
def custom(page):
    def gate(x, y):
        gated.append(x.shape)
        return x * np.maximum(y, 0)

    gated = []
    ferrule.custom.register_operator("acme::gate(Tensor x, Tensor y) -> Tensor", lambda x, y: x, gate)
    save(
        model="g (float[8] x, float[8] y) => (float[8] z) { opened = Relu(y) z = Mul(x, opened) }",
        encoder=with_weights("g (float[N, 80] x) => (float[N, 4] y) { y = MatMul(x, w) }", w=(80, 4)),
    )
    page.run()
    assert gated

    x = normal(2, 80)
    (got,) = ferrule.compile(page.names["builder"]).instance().run([x]).values()
    assert_agrees({"y": got}, {"y": np.maximum(reference("encoder.onnx", {"x": x})["y"], 0)})
    median = parse_model(
        '<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>'
        "g (float[T] x) => (float[U] y) { y = acme.median <width = 3> (x) }"
    )
    assert ferrule.compile(median).instance().run([floats(1, 9, 2, 3)])["y"].tolist() == [2, 3]


@script
def embeddings(page):
    save(model=models.encoder())
    assert "sentence_embedding" in page.run(until="hf download")
    for name in "onnx/model.onnx", "tokenizer.json":
        available(hub_file, MINILM, name)
    page.environment["HF_HUB_OFFLINE"] = "1"
    Path("examples").symlink_to(ROOT / "examples")
    vector = json.loads(page.run())
    assert (len(vector), np.linalg.norm(vector)) == (384, pytest.approx(1))


@script
def from_onnxruntime(page):
    page.names["x"] = X
    assert "passed" in page.run()
    assert_is_the_answer({"logits": page.names["logits"]})


@script
def from_poprt(page):
    save(bert=models.encoder())
    ferrule.compile(["model.onnx", "bert.onnx"]).save("fused.fer")
    page.names |= {"ids": IDS, "mask": np.ones_like(IDS)}
    assert "passed" in page.run()
    for name in "outputs", "same":
        assert_agrees(page.names[name], reference("bert.onnx", TOKENS))


@script
def limits(page):
    page.run()
    assert_is_the_answer(page.names["program"].instance().run([X]))
    ones = ", ".join("1" * 12)
    save(m=f"g (float[{ones}] x) => (float[] y) <int64[1] axes = {{0}}> {{ y = Unsqueeze(x, axes) }}")
    assert page.take("", "error:") == command_error("run", "m.onnx")


@script
def microcontrollers(page):
    # The commands write beside the sources.
    for name in "cmake", "examples", "include", "src":
        shutil.copytree(ROOT / name, name)
    for name in "CMakeLists.txt", "CMakePresets.json":
        shutil.copy(ROOT / name, name)
    page.environment["CMAKE_GENERATOR"] = "Ninja"

    def assert_builds(folder, *files):
        targets = run_program("ninja", "-C", folder, "-t", "targets", "all").stdout
        assert all(f"\n{file}: " in targets for file in files)

    no_build = 'cmake() { if [ "$1" != --build ]; then command cmake "$@"; fi; }\n'
    if os.environ.get("FERRULE_BUILDS_FIRMWARE"):
        no_build = ""
    board = page.shell(no_build + page.take("sh", "board=") + 'echo "$board"').splitlines()[-1]
    assert board.split() == qemu("image", "stdio", "line")[:-4]
    assert_builds("build/firmware", "run_model.elf", "worker.elf")
    page.shell(no_build + page.take("sh", "--preset"))
    assert_builds("build/cortex-m", *re.findall(r"build/cortex-m/(\S+\.a)", prose_of(page.name)))

    Path("own").mkdir()
    Path("own/ferrule").symlink_to(Path.cwd())
    shutil.copy("model.fer", "own")
    Path("own/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(own LANGUAGES C CXX)\n"
        f"add_executable(firmware ../examples/cortex_m/run.c)\n{page.take('cmake')}"
    )
    page.shell('cmake -S own -B build/own --toolchain "$PWD/cmake/cortex-m.cmake"')
    assert "model_bytes" in Path("build/own/firmware_model.c").read_text()
    assert re.search("FERRULE_KERNELS=[^ ]*Softmax", Path("build/own/build.ninja").read_text())


@script
def precision(page):
    np.save("real", X)
    assert "cosine" in page.run()
    assert ferrule.load("model.fer").summary()["precision"] == "int8"


@script
def python(page):
    save(vad=VAD)
    save_compiled(model=MODEL, encoder=models.encoder())
    page.names["frames"] = normal(3, 1, 512)
    page.run(until="out=outputs")
    assert page.names["speech"].shape == (1, 1)
    assert page.names["state"] == {"stateN": "state"}

    noisy = """g (float[2] x, float[2] h_in) => (float[2] y, float[2] h_out) {
        h_out = Add(x, h_in)
        y = RandomNormalLike(x)
    }"""
    instance = ferrule.compile(parse_model(noisy), state={"h_out": "h_in"}).instance()
    page.names |= {"instance": instance, "inputs": [floats(1, 2)], "h": floats(5, 6)}
    page.names |= {"sentences": [IDS, IDS[:, :2]], "model": MODEL, "x": X}
    page.run(until="onnx_backend")
    assert page.names["saved"]["h_in"].tolist() == [2, 4]
    assert {name: x.tolist() for name, x in instance.state.items()} == {
        "h_in": [0, 0],
        "random_calls": [7 << 40],
    }
    assert_agrees(page.names["outputs"][0], reference("encoder.onnx", TOKENS))
    assert "passed" in run_command("run", "model.fer", "--expect", "record.npz").stdout

    page.run()
    assert_is_the_answer({"logits": page.names["outputs"]["logits"]})
    result = unittest.TestResult()
    page.names["OnnxBackendNodeModelTest"]("test_relu_cpu").run(result)
    assert result.wasSuccessful() and not result.skipped


@script
def real_time(page):
    save(amp=models.RECURRENT_AMP)
    save_sounds("guitar.wav")
    assert "real-time factor" in page.run()
    assert ferrule.load("amp.fer").instance().is_real_time


@script
def remote(page):
    page.run()
    assert_is_the_answer(page.names["instance"].run([X]))


@script
def serving(page):
    import tritonclient.http as triton

    resnet = "g (float[1, 3, 224, 224] x) => (float[1, 3, 1, 1] logits) { logits = GlobalMaxPool(x) }"
    save_compiled(resnet=resnet)
    save(vad=VAD, model="g (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }")
    block = triton.InferInput("input", [1, 4], "FP32").set_data_from_numpy(normal(1, 4))
    page.names["blocks"] = [block] * 3
    assert json.loads(page.run())["name"] == "vad"
    page.names["client"].close()
    assert page.names["logits"].shape == (1, 3, 1, 1)

    Path("request.json").write_text(page.take("json"))
    reply = json.loads(page.shell("curl localhost:8000/v2/models/model/infer -d @request.json"))
    assert (reply["id"], reply["outputs"][0]["data"]) == ("42", [-1, -2, -3, -4])

    runtime, service = yaml.safe_load_all(page.take("yaml"))
    (container,) = runtime["spec"]["containers"]
    probe, name = container["readinessProbe"]["httpGet"], service["metadata"]["name"]
    arguments = (
        " ".join(container["args"]).replace("{{.Name}}", name).replace("/mnt/models", "models").split()
    )
    arguments.remove("--host=0.0.0.0")
    arguments.remove(f"--port={probe['port']}")
    Path("models").mkdir()
    shutil.copy("resnet.fer", "models")
    with Shell() as pod:
        pod.start(*arguments)
        for path in probe["path"], f"/v2/models/{name}/ready":
            pod.shell(f"curl --fail localhost:8000{path}")


@script
def streaming(page):
    save(amp=models.convolution("audio"))
    signal, played = normal(1, 1, 40), []
    page.names |= {"blocks": np.split(signal, [0, 1, 17], axis=2), "play": played.append}
    assert "passed" in page.run()
    whole = reference("amp.onnx", {"audio": np.pad(signal, [(0, 0), (0, 0), (2, 0)])})
    assert_agrees({"output": np.concatenate(played, axis=2)}, whole)

    norm = "g (float[1, 2, T] x) => (float[1, 2, T] y) { y = InstanceNormalization(x, scale, bias) }"
    save(model=with_weights(norm, scale=(2,), bias=(2,)))
    assert_has_the_words(page.take("", "error:"), command_error("run", "model.onnx", "--stream", "x=2"))


@pytest.mark.usefixtures("folder")
@pytest.mark.filterwarnings("ignore::RuntimeWarning:onnx", "ignore:the backend .* took nothing")
@pytest.mark.parametrize("name", [name for name in PAGES if name not in [*NEED_TORCH, "ray"]])
def test_page(name):
    save(model=MODEL)
    with Reader(name) as page:
        SCRIPTS.get(name.lower(), Reader.run)(page)


def test_the_page_on_ray(folder):
    """In a process of its own, since Ray must not have been imported when test_ray.py starts it."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        Path(__file__).with_name("ray_page.py"),
    ]
    assert "1 passed" in run_program(*command, stdin=subprocess.DEVNULL).stdout


def test_each_script_and_exception_is_for_something():
    assert set(SCRIPTS) <= {name.lower() for name in PAGES}
    for page, start, _ in NOT_RUN_HERE:
        assert any(block.text.startswith(start) for block in blocks_of(page)), (page, start)


def test_no_command_hides_in_a_block_with_no_language():
    command = re.compile(r"^(\$|ferrule|make|cmake|pip|python3?|curl|import) ", re.MULTILINE)
    assert [str(block) for block in every_block() if not block.language and command.search(block.text)] == []
    assert [page for page in PAGES if re.search("```|~~~", prose_of(page))] == []


def test_the_targets_for_make_exist():
    scripts = "".join(block.text for block in every_block() if block.language == "sh")
    targets = set(re.findall(r"^make ([\w-]+)", scripts, re.MULTILINE))
    assert {"demo", "test"} <= targets
    assert targets <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))

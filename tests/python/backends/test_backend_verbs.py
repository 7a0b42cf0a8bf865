"""`run`, `check` and `bench` on each backend, and the stand-ins for other engines."""

import json
import wave

import numpy as np
import pytest

import ferrule
import ferrule.ort as ort
from support import (
    ACCUMULATE,
    AFFINE,
    HOSTILE_NAME,
    affine,
    assert_agrees,
    assert_safe_on_a_terminal,
    command_error,
    floats,
    parse_model,
    run_command,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

FIXED = AFFINE.replace("N", "4")
X = np.arange(12, dtype=np.float32).reshape(4, 3)
NO_WORKER = ["--remote", "unix:nobody.sock"]
ON_VULKAN = pytest.mark.parametrize("backend", ["vulkan"], indirect=True)


def cancelling(before, after):
    """On equal inputs, `rounded` gives the difference of two weights that are one number in fp16."""
    lines = [f"a{i + 1} = Sin(a{i})" for i in range(before)]
    lines += [f"[rounded] wide = MatMul(a{before}, big)", "b0 = MatMul(wide, small)"]
    lines += [f"b{i + 1} = Neg(b{i})" for i in range(after)]
    weights = "<float[2, 2] big = {10003, 10003, -10000, -10000}, float[2, 2] small = {2, 1, 1, 2}>"
    return parse_model(f"g (float[4, 2] a0) => (float[4, 2] b{after}) {weights} {{ {' '.join(lines)} }}")


def test_each_verb_runs_on_a_backend(backend):
    model = save_model("m.onnx", FIXED)
    np.save("x.npy", X)
    run_command("compile", model, "-o", "m.fer", "--backend", backend)
    assert not run_command("run", "m.fer", "--input", "x.npy", "-o", "y.npy", "--timeout", "60").stderr
    assert_agrees({"y": np.load("y.npy")}, {"y": affine(X)})
    assert f"passed on {backend}:" in run_command("check", model, "m.fer").stdout
    report = json.loads(run_command("bench", "m.fer", "--calls", "2", "--profile", "--json").stdout)
    assert (report["backends"], report["fallback_reason"]) == ([backend], None)
    assert [(step["kernel"], step["node"]) for step in report["profile"]] == [
        (backend, "product to y (2 nodes)")
    ]
    beside = ferrule.bench(model, backend=backend, against="onnxruntime", seconds=0.01)
    assert beside["engines"]["onnxruntime"]["agrees"] and beside["backends"] == [backend]


@pytest.mark.parametrize(
    "line", ["run", "check", "bench --calls 2", "bench --seconds 0.01 --against onnxruntime"]
)
def test_given_no_address_local_workers_are_started(line, monkeypatch):
    monkeypatch.delenv("FERRULE_REMOTE", raising=False)
    model = save_model("m.onnx", FIXED)
    result = run_command(*line.split(), model, "--backend", "remote:remote:xnnpack")
    assert result.stderr.count("note: ") == 1 and "local worker" in result.stderr
    assert "nobody.sock" in command_error(*line.split(), model, "--backend", "remote", *NO_WORKER)
    environment = {"FERRULE_REMOTE": "unix:nobody.sock"}
    assert "nobody.sock" in command_error(
        *line.split(), model, "--backend", "remote", environment=environment
    )


@pytest.mark.parametrize(
    "line", ["run", "check", "bench --calls 2", "bench --seconds 0.01 --against onnxruntime"]
)
def test_no_verb_is_silent_on_a_fallback(line):
    result = run_command(
        *line.split(), save_model("m.onnx", FIXED), "--backend", "remote", "--fallback", *NO_WORKER
    )
    said = result.stdout + result.stderr
    assert said.count("warning: the CPU runs the program's fallback") == 1 and "nobody.sock" in said
    assert {"run": "", "check": "NOT CHECKED", "bench": "cpu, as a fallback"}[
        line.split()[0]
    ] in result.stdout


def test_python_is_not_silent_on_a_fallback():
    options = {"backend": "remote", "fallback": True, "remote": NO_WORKER[1]}
    report = ferrule.check(parse_model(FIXED), **options)
    assert report.backends == ["cpu"] and "nobody.sock" in report.fallback_reason
    with pytest.warns(UserWarning, match="fallback"):
        timing = ferrule.bench(parse_model(FIXED), calls=1, profile=True, **options)
    assert timing["backends"] == ["cpu"] and timing["profile"][0]["kernel"] == "Dense"


def test_audio_plays_through_a_worker_or_its_fallback(folder, monkeypatch):
    monkeypatch.delenv("FERRULE_REMOTE", raising=False)
    with wave.open("in.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.arange(100, dtype="<i2").tobytes())
    line = ["run", save_model("m.onnx", ACCUMULATE), "--state", "h_out=h_in", "--audio", "in.wav"]
    run_command(*line, "-o", "cpu.csv")
    assert "local worker" in run_command(*line, "-o", "worker.csv", "--backend", "remote").stderr
    fallen = run_command(*line, "-o", "fallback.csv", "--backend", "remote", "--fallback", *NO_WORKER)
    assert "fallback" in fallen.stderr
    assert len({(folder / f"{name}.csv").read_text() for name in ("cpu", "worker", "fallback")}) == 1


@ON_VULKAN
def test_fp16_has_a_tolerance_of_its_own(backend):
    model = save_model("m.onnx", FIXED.replace("{1, 2,", "{1.0004, 2.0009,"))
    report = ferrule.check(model, backend=backend, precision="fp16")
    assert report and report.tolerance == 1e-2 and report.error > 1e-5
    assert ferrule.check(model, backend=backend).tolerance == 1e-4
    run_command("compile", model, "-o", "m.fer", "--backend", backend, "--precision", "fp16")
    assert "tolerance of 0.01" in run_command("check", model, "m.fer", "--precision", "fp16").stdout
    assert "on vulkan, whose" in run_command("check", model, "m.fer", "--tolerance", "1e-6", status=1).stdout


@ON_VULKAN
@pytest.mark.parametrize(("before", "after"), [(0, 0), (3, 5)])
def test_check_names_the_first_node_that_differs_and_its_backend(backend, before, after):
    model, inputs = cancelling(before, after), {"a0": np.ones((4, 2), np.float32)}
    assert ferrule.check(model, backend=backend, inputs=inputs)
    program = ferrule.compile(model, backend=backend, precision="fp16")
    diagnosis = ferrule.check(model, program, inputs=inputs).diagnosis
    assert (diagnosis.node, diagnosis.op, diagnosis.backend) == ("rounded", "MatMul", "vulkan")
    assert "its precision of fp16; on the CPU alone, the check passes" in str(diagnosis)


@ON_VULKAN
@pytest.mark.parametrize("name", ["rounded", "Neg", f"*?{HOSTILE_NAME}"], ids=ascii)
@pytest.mark.parametrize("place", ["vulkan", "remote:vulkan"])
def test_a_node_too_small_for_its_backend_is_probed_where_it_was(backend, place, name, monkeypatch):
    monkeypatch.delenv("FERRULE_REMOTE", raising=False)
    model = cancelling(2, 2)
    model.graph.node[2].name = name
    program = ferrule.compile(model, place={"MatMul": place}, precision="fp16")
    diagnosis = ferrule.check(model, program, inputs={"a0": np.ones((4, 2), np.float32)}).diagnosis
    assert (diagnosis.node, diagnosis.backend) == (name, place)
    assert_safe_on_a_terminal(str(diagnosis))


@ON_VULKAN
def test_bench_says_where_a_result_first_differs(backend):
    options = {"backend": backend, "precision": "fp16", "inputs": [np.ones((4, 2), np.float32)]}
    report = ferrule.bench(cancelling(1, 1), against="onnxruntime", seconds=0.01, **options)
    assert report["first_difference"] == {"node": "rounded", "op": "MatMul", "backend": "vulkan"}


def test_a_pass_is_still_blamed_where_the_backend_is_not_at_fault():
    weights = f"<float[1, 1, 1] w = {{{2.0**70}}}, float big = {{{2.0**70}}}>"
    model = parse_model(
        f"g (float[1, 1, 2] x) => (float[1, 1, 2] y) {weights} {{ a = Conv(x, w) y = Mul(a, big) }}"
    )
    diagnosis = ferrule.check(model, backend="remote", inputs=[floats([[2**-100, 2**-90]])]).diagnosis
    assert (diagnosis.node, diagnosis.backend, diagnosis.rewrite) == ("y", "remote", "fold_into_conv")


def test_a_session_and_onnx_s_interface_name_a_backend(backend):
    session = ort.InferenceSession(parse_model(FIXED), backend=backend)
    prepared = ferrule.onnx_backend.prepare(parse_model(FIXED), backend=backend)
    for program in session._model.programs + prepared.programs:
        assert list(program.summary()["backends"]) == [backend]
    for (y,) in session.run(None, {"x": X}), prepared.run([X]):
        assert_agrees({"y": y}, {"y": affine(X)})


def test_a_provider_names_a_backend_and_falls_back():
    session = ort.InferenceSession(parse_model(FIXED), providers=["XnnpackExecutionProvider"])
    assert session.get_providers() == ["XnnpackExecutionProvider", "CPUExecutionProvider"]
    assert list(session._model.programs[0].summary()["backends"]) == ["xnnpack"]
    session.set_providers(["CPUExecutionProvider"])
    assert list(session._model.programs[0].summary()["backends"]) == ["cpu"]
    with pytest.warns(UserWarning, match="fallback"):
        session = ort.InferenceSession(
            parse_model(FIXED), providers=["VulkanExecutionProvider"], device="abacus"
        )
    assert_agrees({"y": session.run(None, {"x": X})[0]}, {"y": affine(X)})

"""The examples, the demo and the benchmark's table."""

import json
import os
import sys

import numpy as np
import pytest

import ferrule
from support import ACCUMULATE, AFFINE, BUILD, ROOT, command_path, run_program, save_model

pytestmark = pytest.mark.usefixtures("folder")


def test_c():
    ferrule.compile(save_model("m.onnx", "g (float[3] x) => (float[3] y) { y = Mul(x, x) }")).save("m.fer")
    example = BUILD / "examples" / "example_c"
    assert run_program(example, "m.fer", "1", "2", "3").stdout.split() == ["1", "4", "9"]
    assert run_program(example, "m.fer", "1", status=1).stderr.startswith("error: ")


def test_cpp():
    example = BUILD / "examples" / "example_cpp"
    model = save_model("m.onnx", ACCUMULATE.replace("[2]", "[1]"))
    assert run_program(example, model, "1", "2", "3").stdout.split() == ["-1", "-3", "-6"]
    assert "h_out" in run_program(example, save_model("m.onnx", AFFINE), status=1).stderr


def test_audio_callback():
    example = BUILD / "examples" / "example_audio_callback"
    model = save_model("m.onnx", "g (float[T] x, float[1] gain) => (float[T] y) { y = Mul(x, gain) }")
    x = np.arange(5000, dtype=np.float32)
    for lengths, latency in ((100, 100), 99), ((1, 64), 0):
        ferrule.compile(model, dims={"T": lengths}).save("m.fer")
        result = run_program(example, "m.fer", "0.5", input=x.tobytes(), text=False)
        assert result.stderr.decode() == f"latency: {latency} samples\n"
        np.testing.assert_array_equal(
            np.frombuffer(result.stdout, np.float32), np.pad(x / 2, (latency, 0))[:5000]
        )
    ferrule.compile(model).save("m.fer")
    assert "--dim" in run_program(example, "m.fer", "0.5", input="", status=1).stderr


def test_python():
    stdout = run_program(sys.executable, ROOT / "examples" / "smooth.py").stdout
    assert "passed" in stdout and "[4.]\n[6.]\n[7.]\n" in stdout


def test_the_demo_works_offline(folder):
    environment = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(folder),
        "PATH": f"{command_path().parent}{os.pathsep}{os.environ['PATH']}",
    }
    stdout = run_program(sys.executable, ROOT / "bench" / "demo.py", environment=environment).stdout
    assert stdout.startswith("Offline: ") and "passed" in stdout and "onnxruntime" in stdout


def test_the_benchmark_prints_a_row_for_each_model_and_their_mean(folder):
    inputs = {name: {"shape": [2], "dtype": "float32", "range": [-1, 1]} for name in ("x", "h_in")}
    for name in "mnist_cntk", "mnist_dynamo_ext":
        (folder / name).mkdir()
        save_model(folder / name / "m.onnx", ACCUMULATE)
        case = {"group": "tiny", "model": "m.onnx", "inputs": inputs, "state": {"h_out": "h_in"}}
        (folder / name / "case.json").write_text(json.dumps(case))
    command = [sys.executable, ROOT / "bench" / "models.py", "--seconds", "0.02", "mnist"]
    environment = {"FERRULE_MODELS": str(folder)}
    stdout = run_program(*command, environment=environment).stdout
    assert stdout.count(" ok\n") == 2 and "geometric mean of 2" in stdout
    (folder / "mnist_cntk" / "m.onnx").write_bytes(b"")
    assert "FAILED" in run_program(*command, environment=environment, status=1).stdout

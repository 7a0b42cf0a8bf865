"""Helpers that the Python tests share: models from ONNX's text syntax, the oracle, and the command."""

import contextlib
import os
import pty
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

import ferrule
from real_models import UnavailableError

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FERRULE_BUILD", ROOT / "build" / "release"))
"""Where the examples are, and the command if the package is not installed or FERRULE_BUILD is set."""

HOSTILE_NAME = 'a"b\\N<i>&lt;{0}%s\n\x1b[31m\x07\x9b\u202e\u00e9'

AFFINE = """
affine (float[N, 3] x) => (float[N, 2] y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {0.5, -0.5}> {
    product = MatMul(x, w)
    y = Add(product, b)
}"""

ACCUMULATE = """
accumulate (float[2] x, float[2] h_in) => (float[2] y, float[2] h_out) {
    h_out = Add(x, h_in)
    y = Neg(h_out)
}"""

LOOKUP = """
lookup (int64[N] index, float[1] h_in) => (float[N] y, float[1] h_out)
    <float[5] table = {10, 11, 12, 13, 14}, float one = {1}> {
    h_out = Add(h_in, one)
    picked = Gather(table, index)
    y = Add(picked, h_out)
}"""

CACHE = """
cache (float[1] x, float[T] h_in) => (float[1] y, float[U] h_out) {
    h_out = Concat<axis = 0>(h_in, x)
    y = ReduceSum(h_out)
}"""

STATE = {"h_out": "h_in"}


def available(find, *arguments):
    """A real model, or a reported skip if it cannot be had."""
    try:
        return find(*arguments)
    except UnavailableError as reason:
        pytest.skip(str(reason))


def affine(x):
    return x @ np.array([[1, 2], [3, 4], [5, 6]], np.float32) + np.array([0.5, -0.5], np.float32)


def floats(*values):
    return np.array(values, np.float32)


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def parse_model(text, opset=18):
    """A model from ONNX's text syntax. The text may leave out the header."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: 10, opset_import: ["" : {opset}]>'
    return onnx.parser.parse_model(header + text)


def with_weights(text, **shapes):
    """The model, with seeded weights of these names and shapes."""
    model = parse_model(text)
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weight = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def save_model(path, model):
    """Writes a model, or its text, and returns the path."""
    Path(path).write_bytes((parse_model(model) if isinstance(model, str) else model).SerializeToString())
    return Path(path)


def reference_session(model, optimise=False):
    """ONNX Runtime as an oracle, by default with its graph optimisations off, for a model or its path."""
    options = onnxruntime.SessionOptions()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run_reference(session, inputs):
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True)
    )


def assert_agrees(got, reference, tolerance=1e-4):
    """Floats are within `tolerance * (1 + max|ref|)`. All else is equal, NaN and infinity too."""
    assert list(got) == list(reference)
    for name, expected in reference.items():
        assert (got[name].dtype, got[name].shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(got[name], expected, err_msg=name)
            continue
        wide = expected.astype(np.float64)
        allowed = tolerance * (1 + np.abs(wide[np.isfinite(wide)]).max(initial=0))
        np.testing.assert_allclose(got[name].astype(np.float64), wide, rtol=0, atol=allowed, err_msg=name)


def assert_matches_reference(model, inputs, tolerance=1e-4, **options):
    """Compiles a model or its text, compares one call with ONNX Runtime's, and returns the program."""
    model = parse_model(model) if isinstance(model, str) else model
    program = ferrule.compile(model, **options)
    assert_agrees(program.instance().run(inputs), run_reference(reference_session(model), inputs), tolerance)
    return program


def flops_share(program: ferrule.Program, backend: str) -> float:
    return program.summary()["backends"].get(backend, {}).get("flops_share", 0)


def wait_until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def assert_safe_on_a_terminal(text):
    assert all(line.isprintable() for line in text.split("\n")), ascii(text)


def command_path():
    installed = "FERRULE_BUILD" not in os.environ and shutil.which(
        "ferrule", path=Path(sys.executable).parent
    )
    return Path(installed or BUILD / "bin" / "ferrule")


def run_program(*arguments, status=0, environment=None, **settings):
    """Runs a program with this interpreter first on its path, and checks its exit status."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 300} | settings
    result = subprocess.run(arguments, env=os.environ | path | (environment or {}), check=False, **settings)
    assert result.returncode == status, f"{result.stdout}\n{result.stderr}"
    return result


def on_a_terminal(arguments):
    """What a program writes to a terminal on its standard error, and how long it takes."""
    reader, terminal = pty.openpty()
    start = time.monotonic()
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        written = b""
        # Linux reports the terminal's end as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                written += chunk
    os.close(reader)
    assert process.returncode == 0, written
    return written.decode(), time.monotonic() - start


def is_writing(process, folder):
    """Whether it has a file in the folder open for writing, with something in it. It may have no name."""
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            if (
                link.readlink().parent == folder
                and link.lstat().st_mode & stat.S_IWUSR
                and link.stat().st_size
            ):
                return True
    return False


def run_command(*arguments, **settings):
    return run_program(command_path(), *arguments, **settings)


def command_error(*arguments, status=1, **settings):
    """Runs a command that must fail with one message and no result, and returns the message."""
    result = run_command(*arguments, status=status, **settings)
    assert not result.stdout
    assert [line.startswith("error: ") for line in result.stderr.split("\n")].count(True) == 1, result.stderr
    assert "Traceback" not in result.stderr
    assert_safe_on_a_terminal(result.stderr)
    return result.stderr[result.stderr.index("error: ") :]

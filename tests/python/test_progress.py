"""A long compile shows its progress on a terminal, and nowhere else."""

import re
import sys
import time

import pytest

from support import AFFINE, command_path, on_a_terminal, run_program, save_model

LINE = re.compile(r"\rcompiling: [a-z]+ \d+% \((\d+\.\d) s\) *")
SCRIPT = "import sys, ferrule; ferrule.compile(sys.argv[1])"
CALLERS = {
    "compile": lambda model: [command_path(), "compile", model, "-o", model.with_suffix(".fer")],
    "inspect": lambda model: [command_path(), "inspect", model],
    "python": lambda model: [sys.executable, "-c", SCRIPT, model],
}


def long_chain(path, count):
    nodes = " ".join(f"x{i + 1} = Mish(x{i})" for i in range(count))
    return save_model(path, f"g (float[N, 4] x0) => (float[N, 4] x{count}) {{ {nodes} }}")


def slow_runs(folder, run):
    """Doubles the model until `run` finds it slow enough, whatever the machine's speed."""
    for doublings in range(6):
        if result := run(long_chain(folder / "m.onnx", 16_000 << doublings)):
            return result
    pytest.fail("no compile was slow enough, or none showed progress")


@pytest.mark.parametrize("caller", CALLERS)
def test_a_long_compile_draws_a_line_and_clears_it(folder, caller):
    written = slow_runs(folder, lambda model: on_a_terminal(CALLERS[caller](model))[0])
    lines = list(LINE.finditer(written))
    assert lines and float(lines[0][1]) >= 1
    assert written[lines[-1].end() :] == "\r" + " " * len(lines[-1][0].strip()) + "\r"
    assert written[: lines[-1].end()] == "".join(line[0] for line in lines)


def test_a_short_compile_draws_nothing(folder):
    written, seconds = on_a_terminal(CALLERS["compile"](save_model(folder / "m.onnx", AFFINE)))
    assert not written or seconds >= 1


def test_a_pipe_gets_nothing(folder):
    def command(model):
        start = time.monotonic()
        assert not run_program(*CALLERS["compile"](model)).stderr
        return time.monotonic() - start > 1.5 and model

    assert not run_program(*CALLERS["python"](slow_runs(folder, command))).stderr

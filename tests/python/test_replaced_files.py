"""A .fer file that is in use, or half written."""

import contextlib
import os
import signal
import subprocess

import numpy as np
import pytest

import ferrule
from support import command_path, is_writing, run_command, save_model, with_weights

pytestmark = pytest.mark.usefixtures("folder")


def dense(columns, op="Neg"):
    text = f"g (float[1, 1024] x) => (float[1, {columns}] y) {{ product = MatMul(x, w) y = {op}(product) }}"
    return with_weights(text, w=(1024, columns))


def test_a_compile_that_is_killed_as_it_writes_leaves_the_old_output(folder):
    output = folder / "out" / "m.fer"
    output.parent.mkdir()
    run_command("compile", save_model("old.onnx", dense(4)), "-o", output)
    old, model = output.read_bytes(), save_model("new.onnx", dense(16_000))
    # It advances only between a stop and the next, and so is killed in the very state in which it was seen.
    for _ in range(20):
        with subprocess.Popen([command_path(), "compile", model, "-o", output]) as process:
            while process.poll() is None:
                process.send_signal(signal.SIGSTOP)
                with contextlib.suppress(ChildProcessError):
                    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                process.send_signal(signal.SIGKILL if is_writing(process, output.parent) else signal.SIGCONT)
        if process.returncode == -signal.SIGKILL:
            break
        output.write_bytes(old)
    assert process.returncode == -signal.SIGKILL
    assert output.read_bytes() == old


def test_a_loaded_file_may_be_replaced_by_a_compile_or_removed():
    x = [np.ones((1, 1024), np.float32)]
    run_command("compile", save_model("old.onnx", dense(64)), "-o", "m.fer")
    expected = ferrule.compile("old.onnx").instance().run(x)["y"]
    program = ferrule.load("m.fer")
    run_command("compile", save_model("new.onnx", dense(2, "Abs")), "-o", "m.fer")
    np.testing.assert_array_equal(program.instance().run(x)["y"], expected)
    assert ferrule.load("m.fer").instance().run(x)["y"].shape == (1, 2)
    program.save("m.fer")
    os.remove("m.fer")
    np.testing.assert_array_equal(program.instance().run(x)["y"], expected)

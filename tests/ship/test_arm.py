"""The command and the C++ tests, built for aarch64 and run by QEMU, on files that were compiled here."""

import re

import numpy as np
import pytest

import ferrule
from real_models import folder_case, folder_models_in
from shipping import kept_files, run_block
from support import ROOT, available, run_program

# Without the dot products of Armv8.2, and with them.
PROCESSORS = ["cortex-a53", "cortex-a76"]


@pytest.fixture(scope="module")
def on_arm():
    assert "100% tests passed" in run_block("Arm Linux").stdout
    emulator = "qemu-aarch64", "-L", ROOT / "build" / "sysroot"
    command = ROOT / "build" / "aarch64" / "bin" / "ferrule"
    return lambda *arguments, cpu=PROCESSORS[1]: (
        run_program(*emulator, "-cpu", cpu, command, *arguments).stdout
    )


def test_the_baseline_is_neon(on_arm):
    symbols = run_program(
        "aarch64-linux-gnu-nm", "--demangle", ROOT / "build" / "aarch64" / "bin" / "ferrule"
    ).stdout
    assert set(re.findall(r"ferrule::cpu::(?:\w+::)?N_(\w+)::", symbols)) == {"NEON"}


@pytest.mark.parametrize("cpu", PROCESSORS)
@pytest.mark.parametrize("path", kept_files("custom", "remote", "vulkan"), ids=lambda path: path.stem)
def test_a_kept_file(on_arm, path, cpu):
    assert "passed with baseline" in on_arm("run", path, "--expect", path.with_suffix(".npz"), cpu=cpu)


@pytest.mark.parametrize("name", folder_models_in("streaming", "small", "tiny"))
def test_a_real_model(on_arm, folder, name):
    case = available(folder_case, name)
    program = ferrule.compile(case.path, state=case.state, shapes=case.shapes)
    program.save("model.fer")
    fixed = {
        name: x for name, x in case.inputs(np.random.default_rng(0)).items() if "value" in case.ports[name]
    }
    assert ferrule.check(
        case.path, program, inputs=fixed, calls=2, tolerance=case.tolerance, record="record.npz"
    )
    assert "passed with baseline" in on_arm("run", "model.fer", "--expect", "record.npz", "--threads", "2")


def test_the_compiler(on_arm, folder):
    case = available(folder_case, "yunet")
    assert ferrule.check(case.path, calls=1, record="record.npz")
    assert "passed with baseline" in on_arm("run", case.path, "--expect", "record.npz")

"""What the tests of installs and ports share: the manual's own commands, and models with their answers."""

import io
import re
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import ferrule
from real_models import folder_case
from support import ROOT, assert_agrees, available, reference_session, run_program, run_reference

CONSUMER = Path(__file__).with_name("consumer")
BUILD_SECONDS = 3600

_SECTIONS = re.split(r"^#+ (.+)\n", (ROOT / "docs" / "install.md").read_text(), flags=re.MULTILINE)[1:]
BLOCKS = {
    title: re.findall(r"^```\w+\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    for title, text in zip(_SECTIONS[::2], _SECTIONS[1::2], strict=True)
}
"""The code of docs/install.md, by heading."""


def run_block(title, index=0, folder=ROOT, **environment):
    script = BLOCKS[title][index]
    return run_program("sh", "-ec", script, cwd=folder, environment=environment, timeout=BUILD_SECONDS)


def build_project(folder, body, *flags, languages="C CXX"):
    """Builds the consumer's sources with these lines of CMake, and returns the build's folder."""
    shutil.copytree(CONSUMER, folder, dirs_exist_ok=True)
    head = f"cmake_minimum_required(VERSION 3.25)\nproject(consumer LANGUAGES {languages})\n"
    (folder / "CMakeLists.txt").write_text(f"{head}add_executable(app app.c)\n{body}")
    run_program("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *flags)
    run_program("cmake", "--build", folder / "build", timeout=BUILD_SECONDS)
    return folder / "build"


def exported_by(library):
    return {
        line.split()[-1] for line in run_program("nm", "-D", "--defined-only", library).stdout.splitlines()
    }


@dataclass(frozen=True)
class Calls:
    """A program, and each call's inputs and expected outputs, in the method's order."""

    program: Path
    inputs: list
    expected: list
    method: int = 0
    tolerance: float = 1e-4

    def write_inputs(self, path):
        """As consumer/plugin.c reads them."""
        with open(path, "wb") as file:
            for inputs in self.inputs:
                file.write(b"c")
                for x in inputs:
                    dtype = (
                        _BFLOAT16 if x.dtype.kind == "V" else onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
                    )
                    file.write(struct.pack(f"<{2 + x.ndim}q", dtype, x.ndim, *x.shape) + x.tobytes())
        return path

    def check_outputs(self, path):
        file = io.BytesIO(path.read_bytes())
        for expected in self.expected:
            got = {name: _read_tensor(file) for name in expected}
            expected = {
                name: x.view(got[name].dtype) if x.dtype.kind == "V" else x for name, x in expected.items()
            }
            assert_agrees(got, expected, self.tolerance)
        assert not file.read()

    def check(self, folder, *app, **environment):
        """Has a build of consumer/app.c make the calls, and returns the instruction set that it used."""
        files = self.write_inputs(folder / "inputs"), folder / "outputs"
        result = run_program(*app, self.program, str(self.method), *files, environment=environment)
        self.check_outputs(files[1])
        return result.stdout.strip()


_BFLOAT16 = onnx.TensorProto.BFLOAT16


def _read_tensor(file):
    number, rank = struct.unpack("<2q", file.read(16))
    shape = struct.unpack(f"<{rank}q", file.read(8 * rank))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
    return np.frombuffer(file.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def real_calls(name, folder):
    """Three calls of a real model, compiled here, with ONNX Runtime's answers."""
    case = available(folder_case, name)
    program = ferrule.compile(case.path, state=case.state)
    program.save(folder / f"{name}.fer")
    order = [port["name"] for port in program.summary()["methods"][0]["inputs"]]
    session, random = reference_session(case.path), np.random.default_rng(0)
    state, inputs, expected = {}, [], []
    for _ in range(3):
        feeds = case.inputs(random) | state
        outputs = run_reference(session, feeds)
        state = {given: outputs.pop(output) for output, given in case.state.items()}
        inputs.append([feeds[each] for each in order])
        expected.append(outputs)
    return Calls(folder / f"{name}.fer", inputs, expected, tolerance=case.tolerance)


def kept_calls(path):
    """Those of a file in tests/format1."""
    record, program = np.load(path.with_suffix(".npz")), ferrule.load(path)
    method = program.methods.index(record["method"].tobytes().decode())
    ports = program.summary()["methods"][method]
    calls = range(1, record["calls"] + 1)
    return Calls(
        path,
        [[record[f"{call}/input/{port['name']}"] for port in ports["inputs"]] for call in calls],
        [
            {port["name"]: record[f"{call}/output/{port['name']}"] for port in ports["outputs"]}
            for call in calls
        ],
        method,
        float(record["tolerance"]),
    )


def kept_files(*left_out):
    files = sorted((ROOT / "tests" / "format1").glob("*.fer"))
    return [path for path in files if not path.stem.startswith(left_out)]

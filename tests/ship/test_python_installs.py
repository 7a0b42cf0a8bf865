"""The wheel and `pip install git+file://`, each in a fresh environment outside the checkout."""

import json
import re
import sys
import zipfile

import numpy as np
import pytest

import ferrule
from real_models import folder_case
from shipping import real_calls, run_block
from support import BUILD, ROOT, assert_agrees, available, run_program

SCRIPT = """
import importlib.metadata, json, sys
import numpy as np
import ferrule

inputs = np.load("inputs.npz")
np.savez("outputs.npz", **ferrule.compile(sys.argv[1], backend=sys.argv[2]).instance().run(dict(inputs)))
print(json.dumps([ferrule.__file__, [each.name.lower() for each in importlib.metadata.distributions()]]))
"""
SYSTEM_LIBRARIES = re.compile(r"linux-vdso|.*/ld-linux|lib(c|m|z|dl|pthread|gcc_s|stdc\+\+)\.so")


def same_flags_as_the_build():
    """With these, ccache has nearly every object already."""
    werror = re.search(r"FERRULE_WERROR:BOOL=(\w+)", (BUILD / "CMakeCache.txt").read_text())[1]
    return {
        "CC": "cc",
        "CXX": "c++",
        "SKBUILD_BUILD_DIR": "build/wheel",
        "CMAKE_ARGS": f"-DFERRULE_WERROR={werror}",
    }


@pytest.fixture(scope="module", params=["From a wheel", "From the repository"])
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run_program(sys.executable, "-m", "venv", folder)
    path = f"{folder / 'bin'}:/usr/local/bin:/usr/bin:/bin"
    run_block(request.param, PATH=path, PYTHONPATH="", **same_flags_as_the_build())
    return folder


def run_in(environment, program, *arguments):
    return run_program(environment / "bin" / program, *arguments, environment={"PYTHONPATH": ""}).stdout


@pytest.mark.parametrize("backend", ["cpu", "xnnpack"])
def test_the_package_runs_a_real_model_with_numpy_alone(environment, folder, backend):
    calls, case = real_calls("yunet", folder), available(folder_case, "yunet")
    np.savez("inputs.npz", **dict(zip(case.ports, calls.inputs[0], strict=True)))
    location, packages = json.loads(run_in(environment, "python", "-c", SCRIPT, case.path, backend))
    assert location.startswith(str(environment))
    assert set(packages) - {"pip", "setuptools"} == {"ferrule", "numpy"}
    assert_agrees(dict(np.load("outputs.npz")), calls.expected[0])


def test_the_command_runs_a_real_model(environment, folder):
    case = available(folder_case, "gtcrn")
    assert ferrule.check(case.path, state=case.state, record="record.npz")
    flags = [f"--state={output}={given}" for output, given in case.state.items()]
    run_in(environment, "ferrule", "compile", case.path, "-o", "model.fer", *flags)
    assert "passed" in run_in(environment, "ferrule", "run", "model.fer", "--expect", "record.npz")
    assert run_in(environment, "ferrule", "--version") == f"ferrule {ferrule.__version__}\n"


def test_every_library_but_the_systems_own_is_bundled(environment):
    for binary in (
        environment / "bin" / "ferrule",
        *environment.glob("lib/*/site-packages/ferrule/_native*.so"),
    ):
        lines = [line.strip() for line in run_program("ldd", binary).stdout.splitlines()]
        others = [line for line in lines if not SYSTEM_LIBRARIES.match(line)]
        assert others and all(f"=> {environment}/" in line for line in others), others


def test_a_type_checker_sees_the_stubs(environment, folder):
    (folder / "use.py").write_text('import ferrule\nferrule.load("m.fer").instance().cancel().upper()\n')
    checker = [sys.executable, "-m", "mypy", "--python-executable", environment / "bin" / "python", "use.py"]
    report = run_program(*checker, status=1, environment={"PYTHONPATH": ""}).stdout
    assert '"bool" has no attribute "upper"' in report and "Found 1 error" in report


def test_the_wheel_has_a_licence_for_each_library():
    (wheel,) = (ROOT / "dist").glob("ferrule-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    licences = " ".join(name.rsplit("/", 1)[1].lower() for name in names if "/licenses/" in name)
    notice = (ROOT / "NOTICE.md").read_text().lower()
    assert "license " in f"{licences} " and "notice.md" in licences and "nanobind" in licences
    libraries = set(re.findall(r"/lib([\w-]+)\.so", " ".join(names).lower()))
    assert len(libraries) > 10
    for library in libraries:
        name = {"crypto": "ssl", "vorbisenc": "vorbis"}.get(library, re.sub("brotli.*", "brotli", library))
        assert name in licences and {"bz2": "bzip2", "mp3lame": "lame"}.get(name, name) in notice, library

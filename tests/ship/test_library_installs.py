"""`cmake --install`, and each way to link what it installs, by the manual's own lines."""

import shutil

import numpy as np
import pytest

from real_models import folder_case
from shipping import BLOCKS, CONSUMER, build_project, exported_by, real_calls, run_block
from support import ROOT, available, reference_session, run_program


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed."""
    folder = tmp_path_factory.mktemp("install")
    run_block("The libraries", PREFIX=str(folder / "first"))
    return (folder / "first").rename(folder / "moved")


def test_each_block_of_the_page_has_a_test():
    assert {title: len(blocks) for title, blocks in BLOCKS.items() if blocks} == {
        "From a wheel": 1,
        "From the repository": 1,
        "The libraries": 1,
        "With CMake": 1,
        "With pkg-config": 1,
        "As a part of your build": 1,
        "In a plug-in": 1,
        "Arm Linux": 1,
        "Windows": 1,
    }


def test_find_package_in_a_c_project(prefix, folder):
    build = build_project(folder, BLOCKS["With CMake"][0], f"-DCMAKE_PREFIX_PATH={prefix}", languages="C")
    real_calls("yolox_nano", folder).check(folder, build / "app")


@pytest.mark.parametrize("package", ["ferrule", "ferrule-static"])
def test_pkg_config(prefix, folder, package):
    shutil.copytree(CONSUMER, folder, dirs_exist_ok=True)
    script = BLOCKS["With pkg-config"][0].replace("ferrule", package)
    run_program("sh", "-ec", script, environment={"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")})
    assert ("libferrule_runtime" in run_program("readelf", "-d", "app").stdout) == (package == "ferrule")
    real_calls("silero_vad", folder).check(folder, folder / "app", LD_LIBRARY_PATH=str(prefix / "lib"))


def test_add_subdirectory(folder):
    (folder / "ferrule").symlink_to(ROOT)
    build = build_project(folder, BLOCKS["As a part of your build"][0])
    real_calls("gtcrn", folder).check(folder, build / "app")


def test_the_compiler_the_backends_and_the_runners(prefix, folder):
    lines = "add_executable(serve serve.cpp)\n"
    lines += "target_link_libraries(serve PRIVATE ferrule::compiler ferrule::runners)"
    build = build_project(folder, BLOCKS["With CMake"][0] + lines, f"-DCMAKE_PREFIX_PATH={prefix}")
    case = available(folder_case, "mnist_cntk")
    zeros = {name: np.zeros(shape, np.float32) for name, shape in case.shapes.items()}
    (expected,) = reference_session(case.path).run(None, zeros)
    for backend in "cpu", "xnnpack", "vulkan":
        got = run_program(build / "serve", case.path, backend).stdout.split()
        np.testing.assert_allclose(np.array(got, float), expected.ravel(), atol=1e-4)
    assert "absent.onnx" in run_program(build / "serve", "absent.onnx", "cpu", status=1).stderr


def test_the_command(prefix):
    model = available(folder_case, "mnist_cntk").path
    assert "passed" in run_program(prefix / "bin" / "ferrule", "check", model).stdout


def test_two_plug_ins_live_in_one_process(prefix, folder):
    lines = (
        "add_executable(host host.c)\ntarget_link_libraries(host PRIVATE Threads::Threads ${CMAKE_DL_LIBS})"
    )
    body = BLOCKS["With CMake"][0] + BLOCKS["In a plug-in"][0] + lines
    build = build_project(folder, body, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert exported_by(build / "libplugin.so") == {"run_model"}
    guests = {name: real_calls(name, folder) for name in ("gtcrn", "yunet")}
    arguments = []
    for name, calls in guests.items():
        plugin = shutil.copy(build / "libplugin.so", folder / f"{name}.so")
        arguments += [plugin, calls.program, calls.write_inputs(folder / f"{name}.in"), f"{name}.out"]
    run_program(build / "host", *arguments)
    for name, calls in guests.items():
        calls.check_outputs(folder / f"{name}.out")


def test_the_stripped_runtime_is_at_most_3_mb(prefix, folder):
    run_program("strip", "-o", "stripped.so", prefix / "lib" / "libferrule_runtime.so")
    assert (folder / "stripped.so").stat().st_size <= 3_000_000

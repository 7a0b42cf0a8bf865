"""The runtime, built with MinGW and run by Wine, on files that were compiled here."""

import shutil

import pytest
from workers import worker

import ferrule
from shipping import BLOCKS, build_project, kept_calls, kept_files, real_calls, run_block
from support import ROOT, run_program


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    run_block("Windows", PREFIX=str(folder / "prefix"))
    lines = "add_executable(whole app.c)\ntarget_link_libraries(whole PRIVATE ferrule::runtime_static)"
    flags = f"--toolchain={ROOT / 'cmake' / 'mingw.cmake'}", f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}"
    build = build_project(folder, BLOCKS["With CMake"][0] + lines, *flags)
    shutil.copy(folder / "prefix" / "bin" / "libferrule_runtime.dll", build)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(folder / "wine"))
        patch.setenv("WINEDEBUG", "-all")
        # Wine would offer to download these two.
        patch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml=")
        patch.setenv("LC_ALL", "C.UTF-8")
        (folder / "wine").mkdir()
        # Its services keep whatever pipes they inherit.
        run_program("wineserver", "--persistent", stdout=None, stderr=None)
        run_program("wineboot", "--init", stdout=None, stderr=None)
        yield build
        run_program("wineserver", "--kill")


@pytest.mark.parametrize("app", ["app.exe", "whole.exe"])
@pytest.mark.parametrize("name", ["silero_vad", "gtcrn", "yolox_nano"])
def test_a_real_model(build, folder, app, name):
    real_calls(name, folder).check(folder, "wine", build / app)


@pytest.mark.parametrize("isa", ferrule.available_isas())
def test_the_kept_files(build, folder, isa):
    for path in kept_files("custom", "remote", "vulkan", "xnnpack"):
        assert kept_calls(path).check(folder, "wine", build / "app.exe", FERRULE_ISA=isa) == isa


def test_a_worker_over_tcp(build, folder):
    calls = kept_calls(ROOT / "tests" / "format1" / "remote.fer")
    with worker(listen="tcp:127.0.0.1:0") as running:
        calls.check(folder, "wine", build / "app.exe", FERRULE_REMOTE=running.address)
    for address, fault in (running.address, "cannot reach the worker"), ("unix:w.sock", "tcp:HOST:PORT"):
        arguments = build / "app.exe", calls.program, "0", "inputs", "outputs"
        result = run_program("wine", *arguments, status=1, environment={"FERRULE_REMOTE": address})
        assert fault in result.stderr


def test_files_that_cannot_be_loaded(build, folder):
    (folder / "empty").touch()
    for name, fault in ("absent", "cannot open the file: "), (".", "a folder"), ("empty", "is empty"):
        assert fault in run_program("wine", build / "app.exe", name, "0", "empty", "outputs", status=1).stderr

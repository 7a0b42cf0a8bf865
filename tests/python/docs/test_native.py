"""The manual's C and C++. A block is built into preludes.c or preludes.cpp and run, or else is an excerpt of
a file that other tests build and run."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import ferrule
from docs.pages import PAGES, blocks_of
from docs.shell import Shell
from support import ACCUMULATE, BUILD, ROOT, parse_model, run_program, save_model

PRELUDES = {"c": Path(__file__).with_name("preludes.c"), "cpp": Path(__file__).with_name("preludes.cpp")}

# The preludes include the Nth block of C or C++ on a page as PAGE-N.inc.
BLOCKS = {
    f"{page}-{number}": block
    for page in PAGES
    for number, block in enumerate((each for each in blocks_of(page) if each.is_native), 1)
    if block.is_run_here
}

EXCERPTS = {
    "backends-1": "examples/own_backend/main.cpp",
    "edge-1": "src/export/aten/ops/layers.cpp",
    "extending-1": "src/import/onnx/ops/activations.cpp",
    "extending-2": "src/import/aten/ops/activations.cpp",
    "extending-3": "src/passes/slice_through_concat.cpp",
}

SQUARE = parse_model("g (float[T] x) => (float[T] y) { y = Mul(x, x) }")
NEGATE = parse_model("g (float[N, 4] x) => (float[N, 4] y) { y = Neg(x) }")
SUM = parse_model(ACCUMULATE.replace("[2]", "[1]"))


def test_each_block_is_built_or_is_an_excerpt():
    built = [
        (name, language)
        for language, path in PRELUDES.items()
        for name in re.findall(r'^#include "(.*)\.inc"', path.read_text(), re.MULTILINE)
    ]
    assert {(name, block.language) for name, block in BLOCKS.items() if name not in EXCERPTS} == set(built)


@pytest.mark.parametrize("name", EXCERPTS)
def test_an_excerpt_stands_in_its_file(name):
    """Each run of lines between its `...` does, and in that order."""
    source, place = " ".join((ROOT / EXCERPTS[name]).read_text().split()), 0
    for lines in re.split(r"^ *\.\.\.$", BLOCKS[name].text, flags=re.MULTILINE):
        place = source.find(" ".join(lines.split()), place)
        assert place >= 0, lines


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Builds the preludes, and gives a function that runs one and returns the numbers that it printed."""
    folder, libraries = tmp_path_factory.mktemp("preludes"), (BUILD / "lib").resolve()
    for name, block in BLOCKS.items():
        (folder / f"{name}.inc").write_text(f'#line {block.line + 1} "{PAGES[block.page]}"\n{block.text}')
    (folder / "model.bytes").write_text(
        ",".join(map(str, bytes(ferrule.compile(SQUARE, dims={"T": (1, 4)}))))
    )
    flags = ["-Wall", "-Werror", f"-I{ROOT}/include", f"-I{folder}", f"-L{libraries}", "-pthread"]
    flags += [f"-Wl,-rpath,{libraries}"]
    flags += [f"-lferrule_{name}" for name in ("compiler", "runners", "backends", "runtime")]
    run_program(os.environ.get("CC", "cc"), PRELUDES["c"], "-std=gnu11", "-o", folder / "c", *flags)
    run_program(os.environ.get("CXX", "c++"), PRELUDES["cpp"], "-std=c++20", "-o", folder / "cpp", *flags)

    def numbers(language, name):
        result = run_program(folder / language, name)
        assert not result.stderr
        return np.array(result.stdout.split(), float).tolist()

    return numbers


@pytest.mark.usefixtures("folder")
class TestPreludes:
    def test_running_in_c(self, run):
        ferrule.compile(SQUARE).save("model.fer")
        assert run("c", "running") == [1, 4, 9]

    def test_backends_in_c(self, run):
        ferrule.compile(SQUARE, backend="remote").save("model.fer")
        with Shell() as shell:
            shell.start("worker", "--listen", "unix:worker.sock")
            assert run("c", "backends") == [1, 4, 9]

    def test_a_fixed_allocator(self, run):
        assert run("c", "firmware") == [1, 4, 9]

    def test_a_line_of_ones_own(self, run):
        ferrule.compile(SQUARE, backend="remote").save("model.fer")
        assert run("c", "line") == [1, 4, 9]

    def test_compiling_in_cpp(self, run):
        save_model("model.onnx", SUM)
        assert run("cpp", "compiling") == [-5]

    def test_the_builder(self, run):
        assert run("cpp", "builder") == [6, 15]

    def test_the_block_adapter(self, run):
        ferrule.compile(SQUARE, dims={"T": (2, 2)}).save("amp.fer")
        latency, *samples = run("cpp", "adapter")
        assert (latency, samples) == (1, [0, 1, 4, 9])

    def test_runners(self, run):
        ferrule.compile(NEGATE).save("model.fer")
        ferrule.compile(SUM, state={"h_out": "h_in"}).save("sum.fer")
        assert run("cpp", "requests") == [-1, -2, -3, -4] * 2
        assert run("cpp", "sequence") == [-1, -3, -6]

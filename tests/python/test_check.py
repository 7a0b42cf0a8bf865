"""`check` passes a right program, and fails a wrong one: here, a program made from another model."""

import os
import shutil

import numpy as np
import pytest

import ferrule
from support import (
    ACCUMULATE,
    AFFINE,
    CACHE,
    LOOKUP,
    STATE,
    command_error,
    command_path,
    floats,
    parse_model,
    run_command,
    run_program,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")


def adding(values, element="float", result="float"):
    return parse_model(
        f"g ({element}[3] x) => ({result}[3] y) <{element}[3] c = {{{values}}}> {{ y = Add(x, c) }}"
    )


def check_against(model, other, **options):
    return ferrule.check(model, ferrule.compile(other), **options)


def test_a_right_program_passes():
    report = ferrule.check(parse_model(LOOKUP), state=STATE)
    assert report and report.ok and report.calls == 8 and not report.warnings
    assert [(each.name, each.is_state) for each in report.comparisons] == [("y", False), ("h_in", True)]
    assert "index=128" in report.note


def test_the_error_and_the_worst_element_are_as_defined():
    report = check_against(adding("0, 3, 0"), adding("0, 3, 1"), inputs=[floats(0, 0, 0)])
    assert not report
    assert report.error == 1 / (1 + 3)
    assert "[2]: got 1.0, expected 0.0" in str(report)
    assert check_against(adding("0, 3, 0"), adding("0, 3, 1"), inputs=[floats(0, 0, 0)], tolerance=0.25)


def test_integers_must_be_equal():
    right, wrong = (adding(f"0, 0, {2**60 + extra}", "int64", "int64") for extra in (0, 1))
    assert ferrule.check(right)
    assert not check_against(right, wrong, tolerance=1e9)


@pytest.mark.parametrize("special", ["nan", "inf"])
def test_nan_and_infinity_must_be_in_the_same_places(special):
    assert ferrule.check(adding(f"{special}, 1, 1"))
    assert not check_against(adding(f"{special}, 1, 1"), adding("1, 1, 1"), tolerance=1e9)
    assert not check_against(adding("1, 1, 1"), adding(f"{special}, 1, 1"), tolerance=1e9)
    assert not check_against(adding(f"{special}, 1, 1"), adding(f"{special}, 2, 1"))


def test_shapes_must_be_equal():
    column = "g (float[3] x) => (float[3, 1] y) <int64[1] axes = {1}> { y = Unsqueeze(x, axes) }"
    assert "got float32 [3, 1], expected float32 [3]" in str(
        check_against(adding("0, 0, 0"), parse_model(column))
    )


def test_a_fault_in_feeding_state_shows_from_the_second_call():
    forgetful = ferrule.compile(parse_model(ACCUMULATE.replace("Add(x, h_in)", "Sub(x, h_in)")), state=STATE)
    assert ferrule.check(parse_model(ACCUMULATE), forgetful, calls=1)
    report = ferrule.check(parse_model(ACCUMULATE), forgetful, calls=2)
    assert [(each.call, each.error > 0.01) for each in report.comparisons] == [(2, True), (2, True)]


def test_both_sides_start_from_a_given_state():
    inputs = {"x": floats(0, 0), "h_in": floats(5, 6)}
    report = ferrule.check(parse_model(ACCUMULATE), state=STATE, inputs=inputs)
    assert report and report.comparisons[0].magnitude == 6


def test_state_that_grows():
    assert ferrule.check(parse_model(CACHE), state=STATE)


def test_an_output_near_zero_asks_for_real_input():
    model = parse_model("g (float[3] x) => (float[3] y) <float tiny = {1e-6}> { y = Mul(x, tiny) }")
    result = run_command("check", save_model("m.onnx", model))
    assert "near zero" in result.stdout and "real input" in result.stdout
    np.save("x.npy", floats(1e6, 2e6, 3e6))
    assert "near zero" not in run_command("check", "m.onnx", "--input", "x=x.npy").stdout


def test_compile_options_reach_the_reference():
    assert ferrule.check(parse_model(AFFINE), outputs=["product"], shapes={"x": (5, 3)}, optimize=False)
    assert ferrule.check(parse_model(ACCUMULATE), constants={"h_in": 3}, outputs=["y"])
    assert ferrule.check(parse_model(LOOKUP), outputs=["h_out"])
    assert ferrule.check([parse_model(AFFINE), parse_model(LOOKUP)], method=1).comparisons[1].name == "h_out"


def test_the_command_checks_a_file_against_its_model():
    save_model("m.onnx", adding("1, 2, 3"))
    run_command("compile", save_model("other.onnx", adding("1, 2, 4")), "m.onnx", "-o", "both.fer")
    assert "passed: over 8 calls" in run_command("check", "m.onnx", "both.fer").stdout
    result = run_command("check", "m.onnx", "both.fer", "--method", "other", "--calls", "3", status=1)
    assert "FAILED: over 3 calls" in result.stdout and "[2]: got" in result.stdout
    assert result.stderr.startswith("error: ")
    run_command("check", "m.onnx", "both.fer", "--method", "0", "--tolerance", "0.5")


def test_the_command_needs_a_compiled_constant_again():
    run_command("compile", save_model("m.onnx", ACCUMULATE), "--const", "h_in=2", "-o", "m.fer")
    assert '"h_in"' in command_error("check", "m.onnx", "m.fer")
    run_command("check", "m.onnx", "m.fer", "--const", "h_in=2")
    run_command("check", "m.onnx", "m.fer", "--const", "h_in=3", status=1)
    assert "already compiled" in command_error("check", "m.onnx", "m.fer", "--no-optimize")
    assert "source model" in command_error("check", "m.fer")


def test_the_command_imports_nothing_from_the_current_folder(folder):
    (folder / "numpy.py").write_text("raise SystemExit('imported')")
    run_command("check", save_model("m.onnx", AFFINE))


def test_the_command_says_what_to_install(folder):
    save_model("m.onnx", AFFINE)
    for package, advice in ("onnxruntime", "pip install onnxruntime"), ("ferrule", "pip install '.[check]'"):
        (folder / "sitecustomize.py").write_text(f"import sys; sys.modules['{package}'] = None")
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        assert advice in command_error(
            "check", "m.onnx", environment={"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
        )


def test_the_command_prefers_the_interpreter_beside_it(folder):
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(command_path().parent.parent / "lib")
    copy = shutil.copy(command_path(), folder / "bin")
    assert (
        "install Python 3"
        in run_program(copy, "check", "m.onnx", status=1, environment={"PATH": "bin"}).stderr
    )
    (folder / "bin" / "python3").write_text("#!/bin/sh\necho beside\n")
    (folder / "bin" / "python3").chmod(0o755)
    assert run_program(copy, "check", "m.onnx").stdout == "beside\n"

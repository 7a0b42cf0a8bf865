"""Real models export to Core ML packages that validate, and whose values agree with ONNX Runtime's."""

import numpy as np
import pytest

import ferrule
from coreml_export_support import exported
from ferrule import ProgramBuilder, TensorSpec
from ferrule._coreml import can_run
from model_references import assert_calls_agree, minilm_calls, reference_calls
from real_models import FOLDER_MODELS, folder_case, folder_models_in, minilm_case
from seeded import normal
from support import (
    AFFINE,
    LOOKUP,
    assert_agrees,
    available,
    command_error,
    floats,
    reference_session,
    run_command,
    run_reference,
    save_model,
)

MODELS = folder_models_in("streaming", "small", "tiny")
STREAMING_MODELS = folder_models_in("streaming")
HALF_TOLERANCE = 1e-2

pytestmark = pytest.mark.usefixtures("folder")


def exported_case(case, **options):
    return exported(case.path, shapes=case.shapes, **options)


@pytest.mark.parametrize("name", MODELS or FOLDER_MODELS)
def test_a_model_agrees_with_its_state_fed_back(name):
    case = available(folder_case, name)
    assert_calls_agree(exported_case(case), name, calls=8 if case.state else 2)


@pytest.mark.parametrize("name", STREAMING_MODELS or ["silero_vad"])
def test_a_model_agrees_with_its_state_held(name):
    case = available(folder_case, name)
    package = exported_case(case, state=case.state)
    assert sorted(package.held_state) == sorted(case.state.values())
    for count in 8, 2:
        for inputs, outputs in reference_calls(name)[:count]:
            expected = {key: value for key, value in outputs.items() if key not in case.state}
            assert_agrees(package.run(inputs), expected, case.tolerance)
        package.reset()


@pytest.mark.parametrize("name", ["mnist_cntk", "nam_lstm", "unitree_g1", "yunet"])
def test_a_model_in_float16_is_near(name):
    package = exported_case(available(folder_case, name), precision="fp16")
    assert package.precision == "fp16"
    inputs, expected = reference_calls(name)[0]
    got = package.run(inputs)
    assert_agrees(got, expected, HALF_TOLERANCE)
    with pytest.raises(AssertionError):
        assert_agrees(got, expected, 1e-6)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", HALF_TOLERANCE)])
def test_minilm_exported_once_agrees_at_several_sizes(precision, tolerance):
    dims = {"batch_size": (1, 4), "sequence_length": (1, 256)}
    package = exported(available(minilm_case).path, dims=dims, precision=precision)
    for inputs, expected in minilm_calls()[:-1]:
        assert_agrees(package.run(inputs), expected, tolerance)


def test_a_built_program_keeps_its_mutated_buffer():
    start, builder = floats(10.001, -2e5), ProgramBuilder("aten")
    x, total = builder.placeholder("x", TensorSpec((2,))), builder.placeholder("total", start, "buffer")
    y = builder.call_operator("mul", (x, total))
    builder.call_operator("add_", (total, x))
    builder.output([y], targets=["y"])
    package = exported(builder.get_program())
    for _ in range(2):
        running = start
        for value in normal(4, 2):
            np.testing.assert_allclose(package.run({"x": value})["y"], value * running, rtol=1e-5)
            running = running + value
        package.reset()


def test_ports_keep_the_names_types_and_order_of_the_source():
    model = save_model(
        "m.onnx",
        """ports (int64 state, bool[3] "a/b:0", float[3] a_b_0) => (bool[3] z, int64 "1", float[3] tensor) {
            "1" = Mul(state, state)
            tensor = Neg(a_b_0)
            z = Not("a/b:0")
        }""",
    )
    inputs = {"state": np.array(-7), "a/b:0": np.array([True, False, True]), "a_b_0": floats(1, 2, 3)}
    package = exported(model)
    assert [port.name for port in package.inputs] == list(inputs)
    assert_agrees(package.run(inputs), run_reference(reference_session(model), inputs))


def test_an_input_that_is_missing_or_beyond_int32_is_refused():
    package = exported(save_model("m.onnx", LOOKUP), dims={"N": (1, 4)})
    with pytest.raises(ferrule.Error, match='not given: "h_in"'):
        package.run({"index": np.array([1])})
    with pytest.raises(ferrule.Error, match=r'"index" has a value that .* int32 cannot hold'):
        package.run({"index": np.array([2**32 + 1]), "h_in": floats(0)})


def test_the_command_says_whether_it_ran_the_package_and_refuses_a_damaged_one(folder):
    model = save_model("m.onnx", AFFINE)
    result = run_command("export", model, "-o", "m.mlpackage", "--shape", "x=4x3", "--check")
    assert ("passed" in result.stdout, "NOT RUN" in result.stdout) == (can_run(), not can_run())
    assert not result.stderr
    (folder / "m.mlpackage/Data/com.apple.CoreML/model.mlmodel").write_bytes(b"\xff")
    assert "coremltools refuses it" in command_error("check", model, "m.mlpackage", "--shape", "x=4x3")

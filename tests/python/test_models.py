"""Real models agree with ONNX Runtime, under each instruction set and on one and two threads."""

import functools
import json

import numpy as np
import pytest

import ferrule
from model_references import assert_calls_agree, assert_calls_agree_with_state_kept, minilm_calls
from real_models import FOLDER_MODELS, every_folder_model, folder_case, minilm_case
from support import assert_agrees, available, reference_session, run_command, run_reference


@functools.cache
def compiled(path):
    return bytes(ferrule.compile(path))


@pytest.fixture(params=[(isa, threads) for isa in ferrule.available_isas() for threads in (1, 2)], ids=str)
def instantiate(request, monkeypatch):
    isa, threads = request.param
    monkeypatch.setenv("FERRULE_ISA", isa)

    def make(program_bytes):
        program = ferrule.load(program_bytes)
        assert program.isa == isa
        return program.instance(threads=threads)

    return make


@pytest.mark.parametrize("name", FOLDER_MODELS)
def test_model_compiled_with_no_flags_agrees(name, instantiate):
    case = available(folder_case, name)
    assert_calls_agree(instantiate(compiled(case.path)), name)


@pytest.mark.parametrize("name", every_folder_model() or FOLDER_MODELS)
@pytest.mark.parametrize("with_shapes", [False, True])
def test_every_model_agrees_with_and_without_shapes(name, with_shapes):
    case = available(folder_case, name)
    shapes = case.shapes if with_shapes else None
    assert_calls_agree(ferrule.compile(case.path, shapes=shapes).instance(), name)


def test_a_model_of_classical_operators_is_refused_by_their_names():
    path = available(folder_case, "logreg_iris").path
    with pytest.raises(ferrule.Error, match=r"LinearClassifier.*Normalizer.*ZipMap"):
        ferrule.compile(path)


@pytest.mark.parametrize("name", ["gtcrn", "nam_lstm", "silero_vad"])
def test_model_that_keeps_its_state_agrees(name, instantiate):
    case = available(folder_case, name)
    instance = instantiate(bytes(ferrule.compile(case.path, state=case.state)))
    assert_calls_agree_with_state_kept(instance, name)


def test_minilm_compiled_once_agrees_at_several_sizes(instantiate):
    instance = instantiate(compiled(available(minilm_case).path))
    for inputs, expected in minilm_calls():
        assert_agrees(instance.run(inputs), expected)


def test_minilm_plan_holds_no_shape_arithmetic():
    kernels = ferrule.load(compiled(available(minilm_case).path)).summary()["methods"][0]["kernels"]
    assert "Dense" in kernels
    assert kernels["Attention"] == 6
    assert "Softmax" not in kernels
    assert "WriteSizes" not in kernels


def test_silero_vad_takes_both_sample_rates_and_a_batch():
    case = available(folder_case, "silero_vad")
    instance, session = ferrule.load(compiled(case.path)).instance(), reference_session(case.path)
    rng = np.random.default_rng(2)
    for batch, length, rate in (1, 576, 16000), (1, 288, 8000), (3, 512, 16000):
        inputs = {
            "input": rng.uniform(-0.5, 0.5, (batch, length)).astype(np.float32),
            "state": rng.uniform(-1, 1, (2, batch, 128)).astype(np.float32),
            "sr": np.array(rate),
        }
        assert_agrees(instance.run(inputs), run_reference(session, inputs))


@pytest.mark.parametrize("name", FOLDER_MODELS)
def test_command_runs_a_model_with_no_flags(name):
    result = run_command("run", available(folder_case, name).path)
    assert "float32" in result.stdout


@pytest.mark.parametrize(
    "flags", [[], ["--state", "stateN=state", "--const", "sr=16000"]], ids=["plain", "flags"]
)
def test_command_checks_silero_vad(flags):
    result = run_command("check", available(folder_case, "silero_vad").path, *flags)
    assert "passed" in result.stdout
    assert "picked sizes" in result.stderr


def test_command_times_minilm_at_an_everyday_size():
    result = run_command("bench", available(minilm_case).path, "--calls", "1", "--json")
    assert json.loads(result.stdout)["inputs"]["input_ids"] == [1, 128]


@pytest.mark.parametrize("name", every_folder_model() or FOLDER_MODELS)
def test_inspect_suggests_exactly_the_state_that_a_model_has(name):
    case = available(folder_case, name)
    assert ferrule.load(compiled(case.path)).summary()["methods"][0]["suggested_state"] == case.state

"""Real models, exported to .pte, run in ExecuTorch and agree with ONNX Runtime."""

import pytest

from model_references import minilm_calls, reference_calls
from pte_export_support import Exported
from real_models import folder_case, folder_groups, folder_models_in, minilm_case
from support import assert_agrees, available, reference_session

MODELS = folder_models_in("streaming", "small", "tiny") or ["silero_vad"]
SLOW_ON_PORTABLE_KERNELS = {"basic_pitch", "fastestdet", "ppocr_rec", "vittrack", "yolox_nano", "yunet"}
CASES = [(name, None) for name in MODELS]
CASES += [(name, "portable") for name in MODELS if name not in SLOW_ON_PORTABLE_KERNELS]


def exported_case(case, folder, **options):
    """With the names of its inputs, in the source's order."""
    names = [each.name for each in reference_session(case.path).get_inputs()]
    return Exported(case.path, folder, shapes=case.shapes, **options), names


@pytest.mark.parametrize(("name", "backend"), CASES)
def test_a_model_agrees_over_consecutive_calls(name, backend, tmp_path):
    case, state = available(folder_case, name), {}
    model, names = exported_case(case, tmp_path, backend=backend)
    for inputs, expected in reference_calls(name)[: 4 if case.state else 2]:
        outputs = dict(zip(expected, model(*((inputs | state)[key] for key in names)), strict=True))
        assert_agrees(outputs, expected, case.tolerance)
        state = {into: outputs[source] for source, into in case.state.items()}
    if backend == "portable":
        assert not model.report.subgraphs


@pytest.mark.parametrize(
    ("name", "backend"),
    [each for each in CASES if each[0] not in folder_groups() or folder_case(each[0]).state],
)
def test_a_model_holds_its_state(name, backend, tmp_path):
    case = available(folder_case, name)
    model, names = exported_case(case, tmp_path, backend=backend, state=case.state)
    for inputs, outputs in reference_calls(name)[:4]:
        expected = {key: value for key, value in outputs.items() if key not in case.state}
        got = model(*(inputs[key] for key in names if key not in case.state.values()))
        assert_agrees(dict(zip(expected, got, strict=True)), expected, case.tolerance)


def test_minilm_takes_any_length_up_to_its_bound(tmp_path):
    case = available(minilm_case)
    model = Exported(case.path, tmp_path, dims={"batch_size": (1, 4), "sequence_length": (1, 128)})
    for inputs, expected in minilm_calls():
        assert_agrees(dict(zip(expected, model(*inputs.values()), strict=True)), expected)
    assert model.path.stat().st_size < 1.02 * case.path.stat().st_size

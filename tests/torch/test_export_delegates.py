"""`export --backend vulkan` and `coreml`, through ExecuTorch's own partitioners."""

import pytest

import ferrule
from real_models import folder_case
from support import AFFINE, available, run_command, save_model

DELEGATES = {"vulkan": "VulkanBackend", "coreml": "CoreMLBackend"}


def is_convolution(name):
    return "conv" in name


@pytest.mark.parametrize("backend", DELEGATES)
@pytest.mark.parametrize("name", ["nafx", "yunet"])
def test_convolutions_are_delegated(folder, name, backend):
    case = available(folder_case, name)
    report = ferrule.export(case.path, "m.pte", backend=backend, shapes=case.shapes)
    assert {each.backend for each in report.subgraphs} == {DELEGATES[backend]}
    assert any(is_convolution(op) for each in report.subgraphs for op in each.operators)
    assert not any(map(is_convolution, report.operators))
    with pytest.raises(ferrule.Error, match=DELEGATES[backend]):
        ferrule.compile("m.pte")


def test_the_command_says_that_it_could_not_run_the_delegate(folder):
    model = save_model("m.onnx", AFFINE)
    result = run_command("export", model, "-o", "m.pte", "--backend", "vulkan", "--shape", "x=4x3", "--check")
    assert "VulkanBackend: " in result.stdout
    assert "NOT RUN: this build of ExecuTorch" in result.stdout and "passed" not in result.stdout


def test_a_refusal_leaves_the_old_file(folder):
    model = save_model("m.onnx", AFFINE)
    (folder / "m.pte").write_text("old")
    with pytest.raises(ferrule.Error, match='"N" must have bounds'):
        ferrule.export(model, "m.pte", backend="vulkan")
    assert sorted(path.name for path in folder.iterdir()) == ["m.onnx", "m.pte"]
    assert (folder / "m.pte").read_text() == "old"

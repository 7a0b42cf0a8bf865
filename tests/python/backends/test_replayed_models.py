"""Real models agree with ONNX Runtime on each backend."""

import pytest

import ferrule
from model_references import CALLS, assert_calls_agree, assert_calls_agree_with_state_kept, minilm_calls
from real_models import FOLDER_MODELS, every_folder_model, folder_case, minilm_case
from support import assert_agrees, available, flops_share

pytestmark = pytest.mark.filterwarnings("ignore:the backend .* took nothing")

MODELS = every_folder_model() or FOLDER_MODELS
SLOW_ON_LAVAPIPE = 1e8
"""FLOPs that take it seconds."""
IMAGE_MODELS = ["fastestdet", "ppocr_cls", "ppocr_rec", "vittrack", "yolox_nano", "yunet"]


def plan_of(program):
    summary = program.summary()
    return summary["placement"], summary["methods"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_as_it_comes_and_with_all_that_can_be_delegated(name, backend):
    case = available(folder_case, name)
    plain = ferrule.compile(case.path, backend=backend)
    pinned = ferrule.compile(case.path, shapes=case.shapes, state=case.state, place={"*": f"{backend}?"})
    assert backend != "remote" or flops_share(plain, backend) == 1
    assert backend in pinned.summary()["backends"]
    if backend == "vulkan" and not case.state and pinned.summary()["methods"][0]["flops"] > SLOW_ON_LAVAPIPE:
        assert flops_share(plain, backend) > 0
        assert_calls_agree(plain.instance(), name, calls=1)
        return
    # Without state, a third call does nothing that the second did not.
    calls = CALLS if case.state else 2
    assert_calls_agree_with_state_kept(pinned.instance(), name, calls)
    if plan_of(plain) != plan_of(pinned):
        assert_calls_agree(plain.instance(), name, calls)


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_a_backend_takes_most_of_an_image_model_unpinned(name, backend):
    case = available(folder_case, name)
    assert flops_share(ferrule.compile(case.path, shapes=case.shapes, backend=backend), backend) > 0.5


def test_minilm_compiled_once_agrees_at_several_sizes(backend):
    instance = ferrule.compile(available(minilm_case).path, backend=backend).instance()
    for inputs, expected in minilm_calls():
        if inputs["input_ids"].size <= (16 if backend == "vulkan" else 100):
            assert_agrees(instance.run(inputs), expected)

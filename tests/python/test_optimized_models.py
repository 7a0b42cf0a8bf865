"""What ONNX Runtime's optimiser makes of real models compiles, and agrees with the original."""

import numpy as np
import onnx
import pytest

import ferrule
from real_models import folder_case, minilm_case
from support import assert_agrees, available, onnxruntime, reference_session, run_reference


@pytest.mark.parametrize("name", ["minilm", "yunet", "yolox_nano", "mnist_cntk", "mnist_dynamo_ext"])
def test_agrees_after_the_extended_optimisations(name, tmp_path):
    case = available(minilm_case, 2, 9) if name == "minilm" else available(folder_case, name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = path = str(tmp_path / "optimized.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    onnxruntime.InferenceSession(str(case.path), options, providers=["CPUExecutionProvider"])
    assert "com.microsoft" in {node.domain for node in onnx.load(path, load_external_data=False).graph.node}

    inputs = case.inputs(np.random.default_rng(1))
    expected = run_reference(reference_session(case.path), inputs)
    assert_agrees(ferrule.compile(path).instance().run(inputs), expected)

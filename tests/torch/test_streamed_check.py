"""`check` of a streamed program whose source is not ONNX."""

import torch

import ferrule


def test_a_streamed_module_is_compared_on_its_own_window() -> None:
    torch.manual_seed(0)
    module = torch.nn.Conv1d(2, 3, 3).eval()
    report = ferrule.check(module, example_inputs=(torch.randn(1, 2, 32),), stream={"input": 2})
    assert report.comparisons and report.ok, report

"""`check` and `bench` beside PyTorch's eager mode and ExecuTorch."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import ferrule
from real_models import folder_case, folder_models_in
from support import ACCUMULATE, STATE, available, run_command, save_model

OLD_LAYOUT = "pte_fx_linear_old"


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 8, 3), nn.Linear(8, 5)

    def forward(self, x, scale=2):
        features = self.conv(x).relu().mean((2, 3))
        return {"logits": self.head(features) * scale, "nothing": None, "features": features}


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([1.0, 2.0]))

    def forward(self, x):
        before = self.total.clone()
        self.total.add_(x)
        x.mul_(2)
        return before + x


def small(**keywords):
    return torch.export.export(Small().eval(), (torch.randn(2, 3, 8, 8),), **keywords)


def names(report):
    return [(each.name, each.is_state) for each in report.comparisons]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_pt2_file_is_checked_against_eager(folder, precision):
    torch.export.save(small(dynamic_shapes=({0: torch.export.Dim("batch")},)), "m.pt2")
    report = ferrule.check("m.pt2", precision=precision)
    assert report and report.reference.startswith("PyTorch 2.")
    assert names(report) == [("logits", False), ("features", False)]
    assert (report.error > 1e-6) == (precision == "fp16")


def test_the_command_takes_both_references(folder):
    torch.export.save(small(), "m.pt2")
    assert "against ExecuTorch" in run_command("check", "m.pt2", "--against", "executorch").stdout
    peers = ["--against", "torch,executorch,onnxruntime", "--precision", "fp16"]
    report = json.loads(run_command("bench", "m.pt2", *peers, "--seconds", "0.02", "--json").stdout)
    assert report["skipped"] == {"onnxruntime": "onnxruntime cannot read a PyTorch program"}
    for peer in "torch", "executorch":
        assert report["engines"][peer]["agrees"] and report["engines"][peer]["speedup"] > 0


def test_a_module_is_checked_against_itself_and_not_its_export():
    class TwoFaced(nn.Module):
        def forward(self, x):
            return x + (1 if torch.compiler.is_exporting() else 2)

    example = (torch.zeros(3),)
    assert not ferrule.check(TwoFaced().eval(), example_inputs=example)
    assert ferrule.check(torch.export.export(TwoFaced(), example))


def test_a_module_with_keywords_and_constants():
    example = {"x": torch.randn(2, 3, 8, 8), "scale": 3}
    assert ferrule.check(Small().eval(), example_inputs=example)
    assert ferrule.check(Small().eval(), example_inputs=example, outputs=["relu", "logits"])


@pytest.mark.parametrize("form", ["module", "exported", "functional"])
def test_buffers_and_changed_inputs_are_compared_and_the_users_stay(form):
    module, example = Counting().eval(), (torch.ones(2),)
    exported = torch.export.export(Counting(), example)
    source = {"module": module, "exported": exported, "functional": exported.run_decompositions()}[form]
    keywords = {"example_inputs": example} if form == "module" else {}
    for inputs in None, {"total": np.float32([5, 7])}:
        report = ferrule.check(source, inputs=inputs, **keywords)
        assert report and names(report) == [("output", False), ("x.mutated", False), ("total", True)]
    assert module.total.tolist() == exported.state_dict["total"].tolist() == [1, 2]


def test_executorch_starts_from_a_buffers_initial_value():
    exported = torch.export.export(Counting(), (torch.ones(2),))
    assert ferrule.check(exported, against="executorch")
    with pytest.raises(ferrule.Error, match='cannot start from a given value of "total"'):
        ferrule.check(exported, against="executorch", inputs={"total": np.float32([5, 7])})


def test_a_program_of_another_model_fails():
    first, second = small(), small()
    assert not ferrule.check(first, ferrule.compile(second))
    assert not ferrule.check(first, ferrule.compile(second), against="executorch")


def test_the_first_node_that_differs_is_named():
    class Cancelling(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.tensor([[1000.0, -1000.2], [1.0, -1.0]]))

        def forward(self, x):
            return nn.functional.linear(x.abs() + 1, self.weight).neg() * 3

    inputs = (torch.ones(4, 2),)
    diagnosis = ferrule.check(
        Cancelling().eval(), example_inputs=inputs, inputs=inputs, precision="fp16"
    ).diagnosis
    assert (diagnosis.node, diagnosis.op) == ("linear", "aten.linear.default")
    assert "in fp32, the check passes" in str(diagnosis)


def test_a_half_model_has_the_tolerance_of_fp16():
    report = ferrule.check(Small().half().eval(), example_inputs=(torch.randn(2, 3, 8, 8).half(),))
    assert report and report.tolerance == 1e-2


def test_a_file_that_executorch_no_longer_loads_cannot_be_checked():
    with pytest.raises(ferrule.Error, match="executorch cannot load the model"):
        ferrule.check(available(folder_case, OLD_LAYOUT).path)


@pytest.mark.parametrize("name", [name for name in folder_models_in("pte") if name != OLD_LAYOUT])
def test_each_method_of_a_pte_file_is_checked_against_executorch(name):
    path = available(folder_case, name).path
    program = ferrule.compile(path)
    for method in program.methods:
        report = ferrule.check(path, program, method=method)
        assert report and report.reference.startswith("ExecuTorch 1."), report


def test_a_channels_last_input_reaches_executorch_in_its_order(folder):
    from executorch.exir import to_edge

    class Scaled(nn.Module):
        def forward(self, x, factor):
            return x.relu().contiguous().flatten() * factor

    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    data = to_edge(torch.export.export(Scaled(), (x, 3))).to_executorch().buffer
    assert ferrule.check(bytes(data))


def test_other_sources_are_translated_and_the_report_says_so(folder):
    model = save_model("m.onnx", ACCUMULATE)
    for peer in "torch", "executorch":
        report = ferrule.check(model, state=STATE, against=peer)
        assert report and "Ferrule's own translation" in report.reference
        assert names(report) == [("y", False), ("h_in", True)]

    builder = ferrule.ProgramBuilder()
    total = builder.placeholder("total", np.float32([1, 2]), "buffer")
    new = builder.call_operator("aten.add.Tensor", (total, builder.placeholder("x", np.float32([0, 0]))))
    builder.output([new, new], ["buffer_mutation", "user_output"], ["total", None])
    report = ferrule.check(builder)
    assert report and ("total", True) in names(report)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_device_is_timed_or_else_skipped_with_the_reason(device):
    report = ferrule.bench(small(), against=f"torch,torch:{device}", seconds=0.01)
    assert report["engines"]["torch"]["agrees"]
    if getattr(torch, device).is_available():
        assert report["engines"][f"torch:{device}"]["speedup"] > 0
    else:
        assert f"finds no {device} device" in report["skipped"][f"torch:{device}"]

"""`export --check`, and `check` and `bench` of an export, as a user runs them."""

import json
import sys

import onnx
import pytest

import ferrule
from support import ACCUMULATE, AFFINE, STATE, run_command, save_model, with_weights

pytestmark = pytest.mark.usefixtures("folder")

LAYER = "net (float[N, 64] x) => (float[N, 64] y) { p = MatMul(x, w) y = Tanh(p) }"


def test_export_prints_what_is_delegated_and_checks_the_file():
    onnx.save(with_weights(LAYER.replace("Tanh", "Sin"), w=(64, 64)), "m.onnx")
    printed = run_command("export", "m.onnx", "-o", "m.pte", "--dim", "N=1..8", "--check").stdout
    assert "delegated subgraphs: 1\n  XnnpackBackend: 1 MatMul\n" in printed
    assert "left to the portable kernels: 1 aten::sin\n" in printed
    assert "passed" in printed and "ExecuTorch" in printed


@pytest.mark.parametrize("state", [None, STATE], ids=["fed", "held"])
def test_state_is_carried_from_call_to_call(state):
    model = save_model("m.onnx", ACCUMULATE)
    ferrule.export(model, "m.pte", state=state)
    assert ferrule.check(model, "m.pte", state=STATE).ok


def test_an_export_that_forgets_its_state_fails():
    ferrule.export(save_model("other.onnx", ACCUMULATE.replace("Add", "Max")), "m.pte")
    assert not ferrule.check(save_model("m.onnx", ACCUMULATE), "m.pte", state=STATE).ok


def test_the_export_of_another_model_fails():
    onnx.save(with_weights(LAYER, w=(64, 64)), "m.onnx")
    ferrule.export(with_weights(LAYER.replace("Tanh", "Sigmoid"), w=(64, 64)), "m.pte", dims={"N": (1, 8)})
    assert "FAILED" in run_command("check", "m.onnx", "m.pte", status=1).stdout


def test_a_stream_is_checked_against_the_whole_signal():
    model = with_weights("net (float[1, 2, T] x) => (y) { y = Conv<pads = [4, 0]>(x, w) }", w=(3, 2, 5))
    onnx.save(model, "m.onnx")
    flags = ["--stream", "x=2", "--dim", "block=16..16", "--check"]
    assert "passed" in run_command("export", "m.onnx", "-o", "m.pte", *flags).stdout


def test_export_takes_a_description(folder):
    model = save_model("m.onnx", ACCUMULATE)
    (folder / "m.json").write_text(json.dumps({"state": STATE}))
    assert (
        "passed" in run_command("export", model, "-o", "m.pte", "--description", "m.json", "--check").stdout
    )
    assert list(ferrule.compile("m.pte").instance().state) == list(STATE.values())


def test_bench_times_an_export_and_skips_a_missing_peer():
    onnx.save(with_weights(LAYER, w=(64, 64)), "m.onnx")
    ferrule.export("m.onnx", "m.pte", dims={"N": (1, 8)})
    report = ferrule.bench(
        "m.onnx", "m.pte", against=["onnxruntime", "torch:cuda", "torch:mps"], seconds=0.01
    )
    assert {"export", "onnxruntime"} <= report["engines"].keys()
    assert report["engines"]["export"]["agrees"]
    assert report["skipped"].keys() & {"torch:cuda", "torch:mps"}


def test_a_package_is_run_only_on_macos():
    model = save_model("m.onnx", AFFINE)
    printed = run_command("export", model, "-o", "m.mlpackage", "--dim", "N=1..4", "--check").stdout
    assert ("passed" in printed, "NOT RUN" in printed) == (sys.platform == "darwin", sys.platform != "darwin")

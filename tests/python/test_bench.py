"""What `bench` reports. No test here depends on how fast anything is."""

import importlib.util
import json
import sys

import numpy as np
import pytest

import ferrule
from ferrule import _native
from support import ACCUMULATE, AFFINE, CACHE, STATE, parse_model, run_command, run_program, save_model

pytestmark = pytest.mark.usefixtures("folder")

TWO_STEPS = """
g (float[8, 32] x, float[32, 16] w) => (float[8, 16] y) {
    [project] p = MatMul(x, w)
    [normalise] y = Softmax(p)
}"""


def test_figures_are_consistent_and_alike_in_both_front_ends():
    report = json.loads(run_command("bench", save_model("m.onnx", AFFINE), "--calls", "50", "--json").stdout)
    assert (report["calls"], report["threads"], report["inputs"]) == (50, 1, {"x": [1, 3]})
    assert report["warmup_calls"] > 0
    assert 0 < report["min_us"] <= report["median_us"] <= report["p99_us"] <= report["max_us"]
    assert report["p999_us"] is None
    assert 1e6 / report["max_us"] <= report["calls_per_second"] <= 1e6 / report["min_us"]
    assert ferrule.bench(ferrule.compile("m.onnx"), calls=5).keys() == report.keys()


def test_text_has_the_figures_and_the_profile():
    text = run_command("bench", save_model("m.onnx", TWO_STEPS), "--seconds", "0.01", "--profile").stdout
    for word in (
        "median",
        "p99",
        "p99.9",
        "worst",
        "#",
        "calls/s",
        "share",
        "GFLOP/s",
        "project (MatMul)",
        "normalise (Softmax)",
    ):
        assert word in text


def test_profile_gives_each_step_its_share_and_source_node():
    profile = ferrule.bench(parse_model(TWO_STEPS), calls=10, profile=True)["profile"]
    assert sum(step["share"] for step in profile) == pytest.approx(1)
    assert [step["time_us"] for step in profile] == sorted(
        (step["time_us"] for step in profile), reverse=True
    )
    product = max(profile, key=lambda step: step["flops"])
    assert (product["node"], product["flops"]) == ("project (MatMul)", 2 * 8 * 32 * 16)
    assert product["gflops"] == pytest.approx(product["flops"] / product["time_us"] / 1e3)


def test_trace_nests_steps_in_calls(folder):
    run_command("bench", save_model("m.onnx", TWO_STEPS), "--calls", "3", "--trace", "trace.json")
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("call") == 3
    assert [event["name"] for event in events].count("Softmax") == 3
    for event in events:
        assert event["ph"] == "X"
        if event["name"] == "call":
            begin, end = event["ts"], event["ts"] + event["dur"]
        assert begin <= event["ts"] <= event["ts"] + event["dur"] <= end + 1e-6


@pytest.mark.parametrize("calls", [1, 2, 999, 1000, 12345])
def test_percentiles_and_histogram_are_those_of_numpy(calls):
    times = np.random.default_rng(calls).lognormal(3, 1, calls)
    encoded, text = _native.call_figures(times.tolist())
    figures, ranked = json.loads(encoded), np.sort(times)
    for key, thousandths in ("median_us", 500), ("p99_us", 990), ("p999_us", 999), ("max_us", 1000):
        is_known = key != "p999_us" or calls >= 1000
        assert figures[key] == (ranked[-(-calls * thousandths // 1000) - 1] if is_known else None)
    bins = figures["histogram"]
    edges = [bins[0]["from_us"], *(each["to_us"] for each in bins)]
    assert edges == pytest.approx(np.geomspace(ranked[0], ranked[-1], len(edges)))
    assert [each["calls"] for each in bins] == np.histogram(times, edges)[0].tolist()
    assert ["#" in line for line in text.splitlines()[1:]] == [each["calls"] > 0 for each in bins]


def test_the_tail_needs_enough_calls():
    assert "needs 1000 calls" in run_command("bench", save_model("m.onnx", AFFINE), "--calls", "999").stdout
    report = ferrule.bench("m.onnx", calls=1000)
    assert report["p99_us"] <= report["p999_us"] <= report["max_us"] == report["histogram"][-1]["to_us"]


@pytest.mark.parametrize("bound", [1, 2, 6, 300])
def test_a_cache_that_fills_up_starts_again(bound):
    options = {"state": STATE, "dims": {"T": (0, bound)}}
    report = ferrule.bench(
        parse_model(CACHE), calls=50, seconds=0.02, profile=True, against="onnxruntime", **options
    )
    assert report["calls"] == 50 and report["engines"]["onnxruntime"]["agrees"]


def test_a_table_that_runs_out_starts_again():
    """Its state keeps its shape, so only a failed call shows the bound."""
    model = """
    g (float[1] x, int64[1] h_in) => (float[1] y, int64[1] h_out)
        <int64[1] one = {1}, int64[1] rows = {300}> {
        h_out = Add(h_in, one)
        table = Expand(x, rows)
        y = Gather(table, h_in)
    }"""
    report = ferrule.bench(parse_model(model), state=STATE, calls=1000, seconds=0.2, against="onnxruntime")
    assert report["calls"] == 1000 and report["engines"]["onnxruntime"]["agrees"]


@pytest.mark.parametrize("peer", ["onnxruntime", "openvino"])
def test_a_peer_is_timed_and_compared(peer):
    if importlib.util.find_spec(peer) is None:
        pytest.skip(f"{peer} is not installed")
    flags = ["--state", "h_out=h_in", "--against", peer, "--seconds", "0.02", "--json"]
    report = json.loads(run_command("bench", save_model("m.onnx", ACCUMULATE), *flags).stdout)
    assert (list(report["engines"]), report["skipped"]) == (["ferrule", peer], {})
    for engine in report["engines"].values():
        assert engine["p99_us"] <= engine["max_us"] and (engine["p999_us"] is None) == (
            engine["calls"] < 1000
        )
        assert sum(each["calls"] for each in engine["histogram"]) == engine["calls"]
    theirs = report["engines"][peer]
    assert theirs["agrees"] and theirs["error"] <= 1e-4
    assert 0 < theirs["speedup_spread"][0] <= theirs["speedup"] <= theirs["speedup_spread"][1]


WATCHED_OPENVINO = """
import sys

def watch(event, arguments):
    if event.startswith(("socket.", "urllib.", "subprocess.", "os.fork", "os.posix_spawn")):
        print(event)
        raise OSError(event)

import ferrule
sys.addaudithook(watch)
report = ferrule.bench("m.onnx", against="openvino", seconds=0.02)
assert report["engines"]["openvino"]["agrees"]
assert not any(name.startswith("openvino_telemetry") and sys.modules[name] for name in sys.modules)
"""


def test_openvino_reports_to_nobody():
    if importlib.util.find_spec("openvino") is None:
        pytest.skip("openvino is not installed")
    save_model("m.onnx", AFFINE)
    assert run_program(sys.executable, "-c", WATCHED_OPENVINO).stdout == ""


def test_a_missing_peer_is_skipped(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    report = ferrule.bench(
        parse_model(ACCUMULATE), state=STATE, against="openvino,onnxruntime", seconds=0.02, threads=2
    )
    assert list(report["engines"]) == ["ferrule", "onnxruntime"]
    assert "pip install openvino" in report["skipped"]["openvino"]
    with pytest.raises(ferrule.Error, match='no peer "abacus"'):
        ferrule.bench(parse_model(AFFINE), against=["abacus"])


def test_a_peer_that_cannot_read_the_model_says_so():
    ferrule.compile(save_model("m.onnx", AFFINE)).save("m.fer")
    result = run_command("bench", "m.fer", "--against", "onnxruntime", "--calls", "5")
    assert "onnxruntime cannot read a .fer program" in result.stderr and "median" in result.stdout
    result = run_command("bench", "m.onnx", "--against", "torch,onnxruntime", "--seconds", "0.02")
    assert "skipped torch: torch is not installed" in result.stderr and "Ferrule's speed" in result.stdout

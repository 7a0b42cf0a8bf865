"""State on a backend: in a fallback, between methods, and in a stream."""

import sys

import numpy as np
import onnx
import pytest
from vulkan_support import NO_DRIVER

import ferrule
from support import (
    ACCUMULATE,
    AFFINE,
    CACHE,
    STATE,
    assert_agrees,
    command_error,
    floats,
    parse_model,
    reference_session,
    run_command,
    run_program,
    run_reference,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

NO_WORKER = "unix:nobody.sock"

TWO_STATES = """
two (float[2] x, float[2] sum_in, float[2] wave_in) => (float[2] y, float[2] sum_out, float[2] wave_out) {
    [adding] sum_out = Add(x, sum_in)
    shifted = Add(x, wave_in)
    [waving] wave_out = Sin(shifted)
    y = Mul(sum_out, wave_out)
}"""
BOTH = {"sum_out": "sum_in", "wave_out": "wave_in"}


def calls(instance, *numbers):
    return [instance.run({"x": floats(x, -x)})["y"] for x in numbers]


def test_without_a_driver_only_a_fallback_runs():
    model = save_model("m.onnx", AFFINE)
    for name, flags in ("bare.fer", []), ("both.fer", ["--fallback"]):
        run_command("compile", model, "-o", name, "--backend", "vulkan", *flags, environment=NO_DRIVER)
        assert "backend  " in run_command("inspect", name, environment=NO_DRIVER).stdout
    assert "install" in command_error("run", "bare.fer", environment=NO_DRIVER)
    result = run_command("run", "both.fer", environment=NO_DRIVER)
    assert "warning: the CPU runs the program's fallback" in result.stderr and "install" in result.stderr
    assert result.stdout == run_command("run", model).stdout


def test_without_a_driver_a_program_is_made_and_passed_on_but_not_loaded():
    script = """
import pickle, ferrule, pytest
pickle.loads(pickle.dumps(ferrule.compile("m.onnx", backend="vulkan"))).save("m.fer")
with pytest.raises(ferrule.Error, match=r'needs the backend "vulkan".*install'):
    ferrule.load("m.fer")
"""
    save_model("m.onnx", AFFINE)
    run_program(sys.executable, "-c", script, environment=NO_DRIVER)


def test_without_a_worker_only_a_fallback_runs():
    model = parse_model(ACCUMULATE)
    with pytest.raises(ferrule.Error, match=r"nobody\.sock"):
        ferrule.compile(model, state=STATE, backend="remote").instance(remote=NO_WORKER)
    instance = ferrule.compile(model, state=STATE, backend="remote", fallback=True).instance(remote=NO_WORKER)
    assert "nobody.sock" in instance.fallback_reason
    np.testing.assert_array_equal(calls(instance, 1, 2), [[-1, 1], [-3, 3]])


@pytest.mark.parametrize("pinned", ["*", "adding"])
@pytest.mark.parametrize(
    ("backend", "absent"),
    [("remote", {"remote": NO_WORKER}), ("vulkan", {"device": "abacus"})],
    indirect=["backend"],
)
def test_state_moves_between_a_backend_and_its_fallback(backend, absent, pinned):
    model = parse_model(TWO_STATES)
    expected = calls(ferrule.compile(model, state=BOTH).instance(), 1, 2, 3, 4)
    program = ferrule.compile(model, state=BOTH, place={pinned: backend}, fallback=True)
    updates = {port["name"]: port["update"] for port in program.summary()["methods"][0]["state"]}
    assert updates["sum_in"] == "backend" and (updates["wave_in"] == "backend") == (pinned == "*")
    delegated, fallen = program.instance(), program.instance(**absent)
    assert delegated.fallback_reason is None and fallen.fallback_reason is not None
    got = calls(delegated, 1)
    fallen.restore_state(delegated.save_state())
    got += calls(fallen, 2)
    delegated.restore_state(fallen.save_state())
    got += calls(delegated, 3)
    fallen.state = delegated.state
    got += calls(fallen, 4)
    assert_agrees({"y": np.array(got)}, {"y": np.array(expected)})


def test_a_state_that_two_methods_share_stays_outside_the_backend(backend):
    halve = ACCUMULATE.replace("Add(x, h_in)", "Mul(x, h_in)")
    models = {"add": parse_model(ACCUMULATE), "scale": parse_model(halve)}
    program = ferrule.compile(models, state=STATE, place={"Add": backend, "Mul": backend})
    summary = program.summary()
    assert summary["backends"][backend]["subgraphs"] == 2
    assert all(method["state"][0]["update"] != "backend" for method in summary["methods"])
    adding, scaling = program.instance("add"), program.instance("scale")
    calls(adding, 1, 2)
    scaling.state = adding.state
    np.testing.assert_array_equal(calls(scaling, 2, 5), [[-6, -6], [-30, 30]])


def test_a_cache_grows_beside_a_backend(backend):
    model = parse_model(
        CACHE.replace("(h_in, x)", "(h_in, square)").replace("h_out =", "square = Mul(x, x) h_out =")
    )
    report = ferrule.check(model, state=STATE, place={"*": f"{backend}?"})
    assert report and backend in report.backends, report


def convolutions():
    model = parse_model(
        """stack (float[1, 2, T] x) => (float[1, 2, U] y) {
            a = Conv<pads = [2, 0]>(x, first)
            b = Sigmoid(a)
            y = Conv<pads = [4, 0], dilations = [2]>(b, second)
        }"""
    )
    rng = np.random.default_rng(0)
    for name, shape in ("first", (4, 2, 3)), ("second", (2, 4, 3)):
        weights = rng.uniform(-1, 1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


@pytest.mark.parametrize("blocks", [[8] * 5, [3, 1, 20, 16]], ids=["fixed", "varying"])
def test_a_stream_runs_on_a_backend(backend, blocks):
    model, is_fixed = convolutions(), len(set(blocks)) == 1
    options = {"stream": {"x": 2}, "place": {"*": f"{backend}?"}, "dims": {"T": (min(blocks), max(blocks))}}
    program = ferrule.compile(model, **options)
    assert backend in program.summary()["backends"] or (backend == "xnnpack" and not is_fixed)
    signal = np.random.default_rng(1).uniform(-1, 1, (1, 2, sum(blocks))).astype(np.float32)
    expected = run_reference(reference_session(model), {"x": signal})
    instance = program.instance()
    for _ in range(2):
        pieces = [instance.run([block])["y"] for block in np.split(signal, np.cumsum(blocks)[:-1], 2)]
        assert_agrees({"y": np.concatenate(pieces, 2)}, expected)
        instance.reset()
    assert ferrule.check(model, program)

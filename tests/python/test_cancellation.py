"""Ctrl-C and `Instance.cancel`, on work that would not end by itself."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from workers import worker

import ferrule
from support import floats, parse_model, wait_until

COUNT = parse_model("""
count (int64 trips, float[1] h_in) => (float[1] y, float[1] h_out) <bool yes = {1}, float one = {1}> {
    h_out = Loop(trips, yes, h_in) <body = body (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Add(a, one)
    }>
    y = Neg(h_out)
}""")
FOR_EVER, TWICE = [np.array(2**62)], [np.array(2)]
OPTIONS = {"state": {"h_out": "h_in"}, "limits": {"loop_trips": None}}


def interrupt(work):
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    # A process that a script has put in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_call_and_leaves_the_state():
    instance = ferrule.compile(COUNT, **OPTIONS).instance()
    instance.run(TWICE)
    interrupt(lambda: instance.run(FOR_EVER))
    assert instance.run(TWICE)["y"] == -4


def test_a_handler_that_returns_lets_the_call_go_on():
    instance, seen = ferrule.compile(COUNT, **OPTIONS).instance(), []

    def handle(*_):
        seen.append(len(seen) == 2 and instance.cancel())

    before = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    try:
        with pytest.raises(ferrule.Error, match="cancelled"):
            instance.run(FOR_EVER)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert seen[:3] == [False, False, True]


def test_another_thread_cancels():
    instance = ferrule.compile(COUNT, **OPTIONS).instance()
    assert not instance.cancel()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(instance.run, FOR_EVER)
        wait_until(instance.cancel)
        with pytest.raises(ferrule.Error, match="cancelled"):
            call.result()
    assert instance.run(TWICE)["y"] == -2


def test_ctrl_c_in_a_light_runner():
    with ferrule.runners.LightRunner(ferrule.compile(COUNT, **OPTIONS)) as runner:
        interrupt(lambda: runner.run(FOR_EVER))
        assert runner.run(TWICE)["y"] == -2


def test_ctrl_c_in_onnx_runtimes_stand_in(monkeypatch):
    monkeypatch.setenv("FERRULE_LIMITS", "loop_trips=none")
    session = ferrule.ort.InferenceSession(COUNT.SerializeToString())
    interrupt(lambda: session.run(None, {"trips": FOR_EVER[0], "h_in": floats(0)}))


def test_ctrl_c_in_a_nested_program():
    builder = ferrule.ProgramBuilder()
    trips = builder.placeholder("trips", TWICE[0])
    results = builder.call_program(ferrule.compile(COUNT, **OPTIONS), [trips])
    builder.output([builder.call_getitem(results, 0)])
    instance = ferrule.compile(builder, limits=OPTIONS["limits"]).instance()
    interrupt(lambda: instance.run(FOR_EVER))
    instance.reset()
    assert list(instance.run(TWICE).values()) == [-2]


def test_ctrl_c_while_a_worker_runs():
    program = ferrule.compile(COUNT, backend="remote", **OPTIONS)
    with worker() as running:
        instance = program.instance(remote=running.address, timeout=600)
        interrupt(lambda: instance.run(FOR_EVER))
        with pytest.raises(ferrule.Error, match="reset it or set it"):
            instance.run(TWICE)
        instance.reset()
        assert instance.run(TWICE)["y"] == -2


def test_a_worker_has_limits_of_its_own():
    program = ferrule.compile(COUNT, backend="remote", **OPTIONS)
    with worker("--limit", "loop_trips=5") as running, pytest.raises(ferrule.Error, match="loop_trips=5"):
        program.instance(remote=running.address).run(FOR_EVER)


@pytest.mark.parametrize("output", [None, "m.pte"])
def test_ctrl_c_ends_a_compile(folder, output):
    # Each step is a product of two constants, for the compiler to compute.
    steps = " ".join(f"c{i + 1} = MatMul(c{i}, c0)" for i in range(10_000))
    model = parse_model(f"""g (float x) => (float[N, N] y) <int64[2] shape = {{256, 256}}> {{
        c0 = ConstantOfShape <value = float[1] {{0.00390625}}> (shape) {steps} y = Mul(c10000, x)
    }}""")
    limits = {"folded_bytes": None}
    interrupt(
        lambda: (
            ferrule.export(model, output, limits=limits) if output else ferrule.compile(model, limits=limits)
        )
    )
    assert not list(folder.iterdir())

"""The backend `remote` with real worker processes: splits, nesting, state, and each kind of line."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from remote_models import FIND, remote
from workers import Cable, worker, worker_chain

import ferrule
from ferrule._local_worker import local_worker, remote_depth
from seeded import noise
from support import (
    ACCUMULATE,
    AFFINE,
    CACHE,
    LOOKUP,
    STATE,
    affine,
    assert_agrees,
    floats,
    parse_model,
    reference_session,
    run_reference,
    wait_until,
    with_weights,
)

LAYERS = """
layers (float[N, 4] x) => (float[N, 3] y) {
    ["first"] a = Gemm<transB = 1>(x, w1, b1)
    ["bend"] s = Sigmoid(a)
    ["second"] y = Gemm<transB = 1>(s, w2, b2)
}"""

SHIFTED_PRODUCT = """
shifted (float[4, 4] x) => (float[4, 4] y) {
    d = Sub(x, b)
    p = MatMul(d, x)
    y = Add(p, b)
}"""

TWO_STATES = """
two (float[2] x, int64[1] count_in, float[2, 3] sum_in)
    => (float[2, 3] y, int64[1] count_out, float[2, 3] sum_out)
    <int64[1] one = {1}> {
    column = Unsqueeze(x, one)
    sum_out = Add(sum_in, column)
    count_out = Add(count_in, one)
    count = Cast<to = 1>(count_out)
    y = Div(sum_out, count)
}"""


def layers():
    return with_weights(LAYERS, w1=(25, 4), b1=(25,), w2=(3, 25), b2=(3,))


def subgraphs(program):
    return {name: use["subgraphs"] for name, use in program.summary()["backends"].items()}


def places(program):
    placement = program.summary()["placement"]
    return {backend: sorted(node["op"] for node in nodes) for backend, nodes in placement.items() if nodes}


def assert_runs_as_the_source(model, instance, *shapes):
    session = reference_session(model)
    for seed, shape in enumerate(shapes):
        inputs = {"x": noise(*shape, seed=seed)}
        assert_agrees(instance.run(inputs), run_reference(session, inputs))


@pytest.fixture(scope="module", params=["unix", "tcp", "serial"])
def address(request):
    """Of a worker on each kind of line."""
    if request.param == "serial":
        with Cable() as cable, worker(listen=f"{cable.worker_address}:921600"):
            yield f"{cable.client_address}:921600"
    else:
        with worker(listen="tcp:127.0.0.1:0" if request.param == "tcp" else None) as running:
            yield running.address


def test_three_layers_go_to_the_worker_whole(address):
    program = ferrule.compile(layers(), backend="remote")
    assert subgraphs(program)["remote"] == 1
    assert program.summary()["backends"]["remote"]["flops_share"] == 1
    assert_runs_as_the_source(layers(), program.instance(remote=address), (1, 4), (7, 4), (0, 4), (3000, 4))


def test_only_the_two_linear_layers_go_to_the_worker(address):
    program = ferrule.compile(layers(), place={"Gemm": "remote"})
    assert subgraphs(program)["remote"] == 2
    assert places(program) == {"remote": ["Gemm", "Gemm"], "cpu": ["Sigmoid"]}
    assert_runs_as_the_source(layers(), program.instance(remote=address), (1, 4), (7, 4))


@pytest.mark.parametrize("inner", ["remote", "vulkan"])
def test_the_worker_subtracts_and_its_delegate_does_the_rest(inner):
    model = with_weights(SHIFTED_PRODUCT, b=(4, 4))
    place = {"Sub": "remote", "MatMul": f"remote:{inner}", "Add": f"remote:{inner}"}
    program = ferrule.compile(model, place=place)
    assert subgraphs(program)["remote"] == subgraphs(program)[f"remote:{inner}"] == 1
    assert places(program) == {"remote": ["Sub"], f"remote:{inner}": ["Add", "MatMul"]}
    with worker_chain(remote_depth(program)) as first:
        assert_runs_as_the_source(model, program.instance(remote=first.address), (4, 4), (4, 4))


@pytest.mark.parametrize(
    ("backend", "depth"), [("remote:vulkan", 1), ("remote:remote:xnnpack", 2), ("remote:remote:remote", 3)]
)
def test_backends_nest(backend, depth):
    program = ferrule.compile(layers(), backend=backend, shapes={"x": (2, 4)})
    assert subgraphs(program)[backend] == 1
    assert remote_depth(program) == depth
    with local_worker(depth) as address:
        assert_runs_as_the_source(layers(), program.instance(remote=address), (2, 4), (2, 4))


def test_a_worker_with_no_next_one_says_how_to_give_it_one(address):
    with pytest.raises(ferrule.Error, match=f"the worker at {address}: .*no worker's address.*--remote"):
        ferrule.compile(layers(), backend="remote:remote").instance(remote=address)


def test_the_address_may_come_from_the_environment(address, monkeypatch):
    monkeypatch.setenv("FERRULE_REMOTE", address)
    x = noise(2, 3)
    assert_agrees(remote(AFFINE).instance().run([x]), {"y": affine(x)})


def test_state_stays_on_the_worker_and_can_be_read_set_saved_and_reset(address):
    state = {"count_out": "count_in", "sum_out": "sum_in"}
    instance = remote(TWO_STATES, state=state).instance(remote=address)
    local = ferrule.compile(parse_model(TWO_STATES), state=state).instance()

    def assert_both_go_on_alike():
        for seed in range(3):
            assert_agrees(instance.run([noise(2, seed=seed)]), local.run([noise(2, seed=seed)]))
        assert_agrees(instance.state, local.state)

    assert_both_go_on_alike()
    saved = instance.save_state(), local.save_state()
    instance.state = local.state = {"sum_in": noise(3, 2).T}
    assert_both_go_on_alike()
    for each in instance, local:
        each.reset()
    assert_both_go_on_alike()
    assert instance.state["count_in"].tolist() == [3]
    for each, state in zip((instance, local), saved, strict=True):
        each.restore_state(state)
    assert_both_go_on_alike()
    assert instance.state["count_in"].tolist() == [6]


def test_a_state_may_change_shape(address):
    instance = remote(CACHE, state=STATE).instance(remote=address)
    assert [instance.run([floats(x)])["y"].item() for x in (1, 2, 3)] == [1, 3, 6]
    assert instance.state["h_in"].tolist() == [1, 2, 3]
    instance.state = {"h_in": np.ones(5000, np.float32)}
    assert instance.run([floats(2)])["y"].item() == 5002
    assert instance.state["h_in"].shape == (5001,)


def test_outputs_whose_sizes_only_running_tells(address):
    instance = remote(FIND).instance(remote=address)
    for x in floats(0, 3, 0, 4), floats(0, 0), np.maximum(noise(20000), 0), floats(5):
        assert_agrees(instance.run([x]), {"places": np.array(np.nonzero(x)), "y": -x})


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "int64", "double"])
def test_each_type_crosses_at_any_length(address, dtype):
    text = f"""pick (bool c, {dtype}[N] a, {dtype}[N] b) => ({dtype}[N] y, {dtype}[M] z) {{
        y = Where(c, a, b)
        z = Concat<axis = 0>(a, b)
    }}"""
    instance = remote(text).instance(remote=address)
    for length in 1, 3, 8, 0, 13:
        a, b = (np.arange(length) % 5).astype(dtype), (np.arange(length) % 2).astype(dtype)
        assert_agrees(instance.run([np.array(False), a, b]), {"y": b, "z": np.concatenate([a, b])})


def test_the_worker_keeps_denormals_if_its_client_does(address):
    program = remote("twice (float[2] x) => (float[2] y) { y = Add(x, x) }")
    x = floats(1e-40, 1)
    assert program.instance(remote=address).run([x])["y"].tolist() == [0, 2]
    assert program.instance(remote=address, keep_denormals=True).run([x])["y"].tolist() == (x + x).tolist()


def test_a_bad_input_is_the_callers_error_and_leaves_the_state_good(address):
    instance = remote(LOOKUP, state=STATE).instance(remote=address)
    assert instance.run([np.array([0])])["y"].tolist() == [11]
    with pytest.raises(ferrule.Error, match=f"the worker at {address}: .*Gather.* 9"):
        instance.run([np.array([9])])
    assert instance.run([np.array([0])])["y"].tolist() == [12]


def test_instances_of_several_programs_take_turns_from_several_threads(address):
    counter, split = remote(ACCUMULATE, state=STATE), ferrule.compile(layers(), place={"Gemm": "remote"})
    totals = {}

    def count(step):
        instance = counter.instance(remote=address)
        for _ in range(40):
            totals[step] = -instance.run([floats(step, 0)])["y"][0]

    threads = [threading.Thread(target=count, args=[step]) for step in (1, 2, 3)]
    for thread in threads:
        thread.start()
    assert_runs_as_the_source(layers(), split.instance(remote=address), *[(2, 4)] * 20)
    for thread in threads:
        thread.join()
    assert totals == {1: 40, 2: 80, 3: 120}


def test_the_subgraphs_of_one_instance_share_a_connection():
    program = ferrule.compile(layers(), place={"Gemm": "remote"})
    with worker() as running:
        instances = [program.instance(remote=running.address) for _ in range(3)]
        assert len(running.client_processes()) == len(instances)
        instances.clear()
        wait_until(lambda: not running.client_processes())


def test_a_program_crosses_a_line_once():
    program = ferrule.compile(
        with_weights(LAYERS, w1=(500, 4), b1=(500,), w2=(3, 500), b2=(3,)), backend="remote"
    )
    with Cable() as cable, worker(listen=cable.worker_address):
        instances = [program.instance(remote=cable.client_address) for _ in range(4)]
        for instance in instances:
            instance.run([noise(1, 4)])
        assert 16_000 < cable.bytes_to_worker < 1.5 * len(bytes(program))


def test_a_worker_uses_its_threads():
    with worker("--threads", 3) as running:
        instance = ferrule.compile(layers(), backend="remote").instance(remote=running.address)
        assert_runs_as_the_source(layers(), instance, (5000, 4))
        threads = os.listdir(f"/proc/{running.client_processes()[0]}/task")
        assert len(threads) == min(3, ferrule._native.usable_cores())


def test_a_local_worker_ignores_a_token_that_is_meant_for_another(monkeypatch):
    monkeypatch.setenv("FERRULE_TOKEN", "another's")
    with local_worker() as address:
        assert remote(AFFINE).instance(remote=address, token="a third's").run([noise(1, 3)])["y"].shape == (
            1,
            2,
        )
    assert not Path(address.removeprefix("unix:")).exists()


def test_local_workers_end_when_their_parent_is_killed():
    script = """
from ferrule._local_worker import local_worker
with local_worker(2) as address:
    print(address, flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        socket = Path(parent.stdout.readline().strip().removeprefix("unix:"))
        assert socket.is_socket()
        parent.send_signal(signal.SIGKILL)
        # The workers hold their parent's standard error open until they end.
        parent.communicate(timeout=30)
    assert not socket.exists()

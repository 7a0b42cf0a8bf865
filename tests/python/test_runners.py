"""The Python runners: each request gets its solo answer, and no way of ending one can hang."""

import asyncio
import concurrent.futures
import gc
import pickle
import sys
import textwrap
import threading
import weakref

import numpy as np
import pytest

import ferrule
from ferrule.runners import (
    FusionRunner,
    HostConcatRunner,
    LightRunner,
    ModelRunner,
    PackRunner,
    QueueFullError,
    RunnerClosedError,
)
from runner_models import ENCODER, sequence_feeds
from seeded import noise
from support import (
    ACCUMULATE,
    AFFINE,
    STATE,
    affine,
    assert_agrees,
    floats,
    parse_model,
    run_program,
)

RUNNERS = [LightRunner, ModelRunner, HostConcatRunner, FusionRunner, PackRunner]
PATIENCE = 60
# With this timeout a batch waits until it is full, or the runner closes.
HELD = {"timeout": 3600, "max_batch": 1000}
ROW = {"x": floats([1, 2, 3])}
every_runner = pytest.mark.parametrize("kind", RUNNERS)


@pytest.fixture(scope="module")
def program():
    return ferrule.compile(parse_model(AFFINE))


def rows(count, seed=0):
    return noise(count, 3, seed=seed)


def in_threads(work, count=6):
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


def assert_affine(future, x):
    assert_agrees(future.result(PATIENCE), {"y": affine(x)})


@every_runner
@pytest.mark.parametrize("workers", [1, 2])
def test_many_threads_get_their_own_answers_among_bad_requests(program, kind, workers):
    def client(seed):
        arrays = [rows(1 + (seed + i) % 7, 100 * seed + i) for i in range(30)]
        futures = [(runner.submit({"x": x}), runner.submit([x[:, :2]])) for x in arrays]
        for x, (good, bad) in zip(arrays, futures, strict=True):
            assert_affine(good, x)
            assert_agrees(runner.run([x]), {"y": affine(x)})
            assert type(bad.exception(PATIENCE)) is ferrule.Error

    with kind(program, workers=workers, max_batch=4) as runner:
        in_threads(client)
    assert (runner.stats()["succeeded"], runner.stats()["failed"]) == (360, 180)


@pytest.mark.parametrize("shapes", [None, {"x": (4, 3)}], ids=["dynamic", "fixed"])
def test_requests_are_merged_and_split(shapes):
    arrays = [rows(count, count) for count in (1, 4, 7, 2, 2)]
    with ModelRunner(
        ferrule.compile(parse_model(AFFINE), shapes=shapes), max_batch=4, timeout=3600
    ) as runner:
        futures = [runner.submit({"x": x}) for x in arrays]
    for x, future in zip(arrays, futures, strict=True):
        assert_affine(future, x)
    assert (runner.stats()["rows"], runner.stats()["batches"]) == (16, 4)


def test_packed_sequences_equal_solo_ones():
    program = ferrule.compile(parse_model(ENCODER))

    def client(seed):
        requests = [sequence_feeds(1 + (7 * seed + i) % 12, 100 * seed + i) for i in range(20)]
        futures = [runner.submit(feeds) for feeds in requests]
        for feeds, future in zip(requests, futures, strict=True):
            assert_agrees(future.result(PATIENCE), program.instance().run(feeds))

    with PackRunner(program, timeout=0.02, max_batch=8) as runner:
        in_threads(client)
    stats = runner.stats()
    assert 0 < stats["packed_batches"] <= stats["batches"] < 60
    assert stats["padding_tokens"] == 0


def test_a_request_that_fails_within_a_batch_fails_alone():
    program = ferrule.compile(parse_model(ENCODER))
    requests = [sequence_feeds(3, seed) for seed in range(5)]
    requests[2]["input_ids"][0, 1] = 1000
    with PackRunner(program, **HELD) as runner:
        futures = [runner.submit(feeds) for feeds in requests]
    assert isinstance(futures.pop(2).exception(0), ferrule.Error)
    for feeds, future in zip(requests[:2] + requests[3:], futures, strict=True):
        assert_agrees(future.result(0), program.instance().run(feeds))


@pytest.mark.parametrize(
    "feeds",
    [None, {}, {"z": rows(1)}, [], {"x": [[1, 2, 3]]}, {"x": 1}, {"x": np.array(["a"])}],
    ids=range(7),
)
def test_feeds_are_refused_as_an_instance_refuses_them(program, feeds):
    with pytest.raises(ferrule.Error) as expected:
        program.instance().run(feeds)
    with ModelRunner(program) as runner:
        assert str(runner.submit(feeds).exception(0)) == str(expected.value)
        with pytest.raises(ferrule.Error):
            runner.run(feeds)


@every_runner
def test_inputs_may_be_strided_or_reused_and_outputs_outlive_the_runner(program, kind, tmp_path):
    program.save(tmp_path / "m.fer")
    for source in (tmp_path / "m.fer", bytes(program)):
        x = np.asfortranarray(rows(5))
        with kind(source, **HELD) as runner:
            futures = [runner.submit([x]), runner.submit([x.astype(">f4")])]
            x[:] = 0
        del runner
        for future in futures:
            assert_affine(future, rows(5))
            assert future.result()["y"].flags.writeable


def test_a_full_queue_answers_at_once(program):
    with ModelRunner(program, max_queue_bytes=100, **HELD) as runner:
        futures = [runner.submit(ROW) for _ in range(3)]
        error = runner.submit([rows(6)]).exception(0)
        assert isinstance(error, QueueFullError)
        assert isinstance(pickle.loads(pickle.dumps(error)), QueueFullError)
        with pytest.raises(QueueFullError):
            runner.run([rows(6)])
        assert (runner.stats()["queued"], runner.stats()["rejected"]) == (3, 2)
    for future in futures:
        assert_affine(future, ROW["x"])


def test_a_flood_is_turned_away(program):
    x = rows(20_000)
    with ModelRunner(program, max_queue=2, max_batch=1) as runner:
        futures = [runner.submit([x]) for _ in range(100)]
    accepted = [future for future in futures if not isinstance(future.exception(0), QueueFullError)]
    assert 2 <= len(accepted) == 100 - runner.stats()["rejected"] < 100
    for future in accepted:
        assert_affine(future, x)


@every_runner
def test_a_closed_runner_refuses(program, kind):
    runner = kind(program)
    runner.close()
    runner.close()
    assert isinstance(runner.submit(ROW).exception(0), RunnerClosedError)
    with pytest.raises(RunnerClosedError):
        runner.run(ROW)


@pytest.mark.parametrize("cancel", [False, True])
def test_closing_settles_every_future(program, cancel):
    runner = ModelRunner(program, **HELD)
    futures = [runner.submit(ROW) for _ in range(20)]
    assert futures[0].cancel()
    runner.close(cancel)
    assert not concurrent.futures.wait(futures, 0).not_done
    assert {type(future.exception()) for future in futures[1:]} == {
        RunnerClosedError if cancel else type(None)
    }


def test_asyncio(program):
    async def main():
        return await asyncio.gather(*(asyncio.wrap_future(runner.submit([rows(2, i)])) for i in range(20)))

    with ModelRunner(program) as runner:
        for i, outputs in enumerate(asyncio.run(main())):
            assert_agrees(outputs, {"y": affine(rows(2, i))})


def test_a_callback_may_use_and_close_its_runner(program):
    outcome = concurrent.futures.Future()

    def callback(_):
        outputs = [runner.run([rows(2)]), runner.submit([rows(2)]).result(PATIENCE)]
        runner.close()
        outcome.set_result((threading.current_thread(), outputs))

    runner = ModelRunner(program, timeout=3600, max_batch=2)
    runner.submit(ROW).add_done_callback(callback)
    runner.submit(ROW)
    thread, answers = outcome.result(PATIENCE)
    assert thread is not threading.current_thread()
    for outputs in answers:
        assert_agrees(outputs, {"y": affine(rows(2))})


@pytest.mark.parametrize("in_callback", [False, True])
def test_a_runner_that_is_collected_settles_its_futures_and_ends(program, in_callback):
    before = set(threading.enumerate())
    owner = [ModelRunner(program, timeout=3600, max_batch=2)]
    (thread,) = set(threading.enumerate()) - before
    alive = weakref.ref(owner[0])
    futures = [owner[0].submit(ROW)]
    if in_callback:
        go = threading.Event()
        futures[0].add_done_callback(lambda _: (go.wait(PATIENCE), owner.clear(), gc.collect()))
        futures.append(owner[0].submit([rows(2)]))
        go.set()
    else:
        owner.clear()
    thread.join(PATIENCE)
    assert alive() is None
    assert not thread.is_alive()
    assert all(future.result(0) for future in futures)


SCRIPTS = {
    "left open": """
        runner.submit(row).add_done_callback(lambda future: print(future.result()["y"].shape))
    """,
    "daemon threads": """
        busy = ModelRunner(sys.argv[1])
        def loop():
            while True:
                busy.submit(row).exception()
        for _ in range(4):
            threading.Thread(target=loop, daemon=True).start()
        print(busy.run(row)["y"].shape)
    """,
    "fork": """
        future = runner.submit(row)
        if os.fork() == 0:
            assert "forked" in str(runner.submit(row).exception(0))
            del runner
            with ModelRunner(sys.argv[1]) as own:
                print(own.run(row)["y"].shape)
        else:
            assert os.wait()[1] == 0
    """,
    "interrupt": """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            while runner.stats()["queued"] == 0:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            runner.run(row)
        except KeyboardInterrupt:
            print((1, 2))
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_process_ends(program, tmp_path, name):
    program.save(tmp_path / "m.fer")
    start = """
        import os, signal, sys, threading, time
        import numpy as np
        from ferrule.runners import ModelRunner
        runner = ModelRunner(open(sys.argv[1], "rb").read(), 2, timeout=3600, max_batch=1000)
        row = [np.ones((1, 3), np.float32)]
    """
    script = textwrap.dedent(start) + textwrap.dedent(SCRIPTS[name])
    result = run_program(sys.executable, "-W", "ignore", "-c", script, tmp_path / "m.fer", timeout=PATIENCE)
    assert (result.stdout, result.stderr) == ("(1, 2)\n", "")


@every_runner
def test_each_sequence_has_its_own_state(kind):
    def client(number):
        sequence = runner.sequence()
        futures = [runner.submit([floats(number, 1)], sequence=sequence) for _ in range(10)]
        for calls, future in enumerate(futures, 1):
            assert_agrees(future.result(PATIENCE), {"y": -calls * floats(number, 1)})

    with kind(ferrule.compile(parse_model(ACCUMULATE), state=STATE), workers=2) as runner:
        in_threads(client)
        assert_agrees(runner.run([floats(1, 2)]), {"y": floats(-1, -2)})
        assert "sequence" in str(runner.submit([floats(1, 2)], sequence=1).exception(0))


def test_the_ways_to_pick_a_fused_model():
    scale = "scale (float16 x) => (float16 y) { y = Add(x, x) }"
    models = {"affine": parse_model(AFFINE), "scale": parse_model(scale)}
    three = np.array(3, np.float16)
    with FusionRunner(ferrule.compile(models)) as runner:
        assert_agrees(runner.run(ROW, index=0), {"y": affine(ROW["x"])})
        assert_agrees(runner.run([1.5], index="scale"), {"y": three})
        assert_agrees(runner.run({"x": 1.5, "index": 1}), {"y": three})
        assert_agrees(runner.run({"x": 1.5, "index": np.array([1], np.uint32)}), {"y": three})
        assert_agrees(runner.run({"graph1/x": 1.5}), {"graph1/y": three})
        assert_agrees(runner.run({"scale/x": 1.5}), {"scale/y": three})
        for feeds, index in [(ROW, None), (ROW, 2), (ROW, -1), ({"graph0/x": ROW["x"]}, 1), (None, 0)]:
            assert isinstance(runner.submit(feeds, index=index).exception(0), ferrule.Error)
    with ModelRunner(ferrule.compile(models), method="scale") as runner:
        assert_agrees(runner.run([1.5]), {"y": three})
        assert "FusionRunner" in str(runner.submit([1.5], index=0).exception(0))


@pytest.mark.parametrize(
    "keyword",
    [{"workers": 0}, {"timeout": -1}, {"max_queue": 0}, {"max_batch": 1.5}, {"method": "other"}],
    ids=str,
)
def test_bad_keywords(program, keyword):
    with pytest.raises(ferrule.Error, match=next(iter(keyword))):
        ModelRunner(program, **keyword)

"""What a client does when its worker is absent, dies, hangs or sends garbage, and how it recovers."""

import os
import random
import re
import signal
import socket
import threading
import time

import pytest
from remote_models import (
    ENDLESS,
    FIND,
    ONE_TURN,
    SPIN,
    assert_computes,
    assert_serves,
    count,
    counter,
    remote,
)
from wire import GET_STATE, HELLO, LOAD, NOTICE, RUN, Message, Relay, tensor
from workers import Cable, worker

import ferrule
from support import AFFINE, HOSTILE_NAME, assert_safe_on_a_terminal, floats, parse_model, wait_until

pytestmark = pytest.mark.usefixtures("folder")

PAIR = """
pair (float[1] x, float[1] a_in, float[1] b_in) => (float[1] y, float[1] a_out, float[1] b_out) {
    a_out = Add(a_in, x)
    b_out = Add(b_in, a_out)
    y = Neg(b_out)
}"""


def fails(address, words):
    return pytest.raises(ferrule.Error, match=f"{re.escape(address)}.*{words}")


def assert_state_is_lost(instance):
    for use in count, lambda _: instance.state, lambda _: instance.save_state():
        with pytest.raises(ferrule.Error, match="reset it or set it"):
            use(instance)


@pytest.fixture
def relay(shared_worker):
    with Relay(shared_worker.address) as relay:
        yield relay


def test_with_no_address_the_error_says_how_to_give_one(monkeypatch):
    monkeypatch.delenv("FERRULE_REMOTE", raising=False)
    with pytest.raises(ferrule.Error, match=r"ferrule worker --listen.*--remote, remote= or FERRULE_REMOTE"):
        remote(AFFINE).instance()


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("localhost:7000", "use unix:PATH"),
        ("unix:", "use unix:PATH"),
        ("unix:" + "a" * 200, "longer than"),
        ("tcp:localhost", "must end in a port"),
        ("tcp:localhost:65536", "must end in a port"),
        ("tcp:::1:7000", "in brackets"),
        ("serial:line:1234", "baud rate"),
    ],
)
def test_a_bad_address_is_explained(address, words):
    with fails(address, f"is not an address.*{words}"):
        remote(AFFINE).instance(remote=address)


def test_an_absent_worker_is_named(folder):
    (folder / "plain").write_text("kept")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address, words in [
            ("unix:absent", "is `ferrule worker` listening"),
            (f"tcp:127.0.0.1:{unused.getsockname()[1]}", "is `ferrule worker` listening"),
            ("serial:absent", "No such file"),
            ("serial:plain", "not a serial line"),
        ]:
            with fails(address, words):
                remote(AFFINE).instance(remote=address)
    assert (folder / "plain").read_text() == "kept"
    with Cable() as cable, fails(cable.client_address, "did not answer within the timeout of 1000 ms"):
        remote(AFFINE).instance(remote=cable.client_address, timeout=1)


def test_a_fallback_stands_in_for_an_absent_worker():
    instance = remote(AFFINE, fallback=True).instance(remote="unix:absent")
    assert "unix:absent" in instance.fallback_reason
    assert_computes(instance)


def test_a_worker_that_dies_in_mid_call_is_an_error_and_its_successor_serves():
    with worker(listen="unix:socket") as first:
        instance = remote(SPIN).instance(remote=first.address)
        # The timer can fire only because the call has released the GIL.
        threading.Timer(0.2, first.process.kill).start()
        with fails(first.address, "closed the connection, or died"):
            instance.run(ENDLESS)
    with fails(first.address, "is `ferrule worker` listening"):
        instance.run(ONE_TURN)
    with worker(listen="unix:socket"):
        assert instance.run(ONE_TURN)["y"].tolist() == [1]


@pytest.mark.parametrize(("way", "next_count"), [("reset", 1), ("set", 8), ("restore", 3)])
@pytest.mark.parametrize("was_noticed", [False, True])
def test_a_state_is_lost_with_its_worker_until_it_is_given_again(way, next_count, was_noticed):
    with worker(listen="unix:socket"):
        instance = counter("unix:socket")
        assert [count(instance), count(instance)] == [1, 2]
        saved = instance.save_state()
    with worker(listen="unix:socket"):
        if was_noticed:
            with fails("unix:socket", "closed the connection"):
                count(instance)
            assert_state_is_lost(instance)
        if way == "reset":
            instance.reset()
        elif way == "set":
            instance.state = {"h_in": floats(7, 0)}
        else:
            instance.restore_state(saved)
        assert count(instance) == next_count


def test_setting_one_lost_state_does_not_pass_the_other_off_as_good():
    with worker(listen="unix:socket"):
        instance = remote(PAIR, state={"a_out": "a_in", "b_out": "b_in"}).instance(remote="unix:socket")
        instance.run([floats(1)])
    with worker(listen="unix:socket"):
        instance.state = {"a_in": floats(5)}
        with pytest.raises(ferrule.Error, match="reset it or set it"):
            instance.run([floats(1)])
        instance.state = {"a_in": floats(5), "b_in": floats(10)}
        assert instance.run([floats(1)])["y"].tolist() == [-16]


@pytest.mark.parametrize("use", ["run", "read", "write", "reset", "save", "restore"])
def test_a_worker_that_hangs_meets_the_timeout_while_other_threads_go_on(use):
    with worker() as running:
        instance = counter(running.address, timeout=60)
        hasty = counter(running.address, timeout=0.5)
        for each in instance, hasty:
            count(each)
        saved = instance.save_state()
        act = {
            "run": count,
            "read": lambda each: each.state,
            "write": lambda each: setattr(each, "state", {"h_in": floats(1, 0)}),
            "reset": lambda each: each.reset(),
            "save": lambda each: each.save_state(),
            "restore": lambda each: each.restore_state(saved),
        }[use]
        stopped = [running.process.pid, *running.client_processes()]

        def send(number):
            for process in stopped:
                os.kill(process, number)

        send(signal.SIGSTOP)
        try:
            with fails(running.address, "did not answer within the timeout of 500 ms"):
                act(hasty)
        finally:
            threading.Timer(0.1, send, [signal.SIGCONT]).start()
        act(instance)
        assert_state_is_lost(hasty)


def test_a_trickle_cannot_hold_a_call(relay):
    def trickle(answer):
        for byte in answer.encode():
            time.sleep(0.05)
            yield bytes([byte])

    instance = remote(AFFINE).instance(remote=relay.address, timeout=1)
    relay.faults[RUN] = trickle
    with fails(relay.address, "did not answer within"):
        assert_computes(instance)
    assert_computes(instance)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 4]) + data[place:][1:]


BAD_ANSWERS = {
    "noise": lambda answer: random.Random(0).randbytes(200),
    "text": lambda answer: b"no",
    "damaged header": lambda answer: flipped(answer.encode(), 17),
    "damaged payload": lambda answer: flipped(answer.encode(), -1),
    "another call's": lambda answer: answer.encode(sequence=answer.sequence ^ 1),
    "another session's": lambda answer: answer.encode(session=answer.session ^ 1),
    "a request": lambda answer: answer.encode(kind=RUN),
    "huge": lambda answer: answer.encode(claimed_bytes=2**60),
    "huge error": lambda answer: answer.encode(claimed_bytes=2**30, code=1),
    "empty": lambda answer: answer.encode(payload=b""),
    "wrong shape": lambda answer: answer.encode(payload=tensor([1])),
    "wrong type": lambda answer: answer.encode(payload=tensor([1, 2], dtype=6)),
    "wrong rank": lambda answer: answer.encode(payload=tensor([1, 2], shape=[1] * 13)),
    "overflowing shape": lambda answer: answer.encode(payload=tensor([], shape=[2**62])),
    "too long": lambda answer: answer.encode(payload=answer.payload + bytes(8)),
}


@pytest.mark.parametrize("name", BAD_ANSWERS)
@pytest.mark.parametrize("kind", [RUN, GET_STATE], ids=["run", "get_state"])
def test_garbage_is_an_error_and_the_client_can_connect_again(relay, kind, name):
    instance = counter(relay.address)
    relay.faults[kind] = lambda answer: [BAD_ANSWERS[name](answer)]
    with fails(relay.address, "sent garbage"):
        count(instance) if kind == RUN else instance.state
    with pytest.raises(ferrule.Error, match="reset it or set it"):
        count(instance)
    instance.reset()
    assert count(instance) == 1


def test_half_an_answer_is_no_answer(relay):
    instance = counter(relay.address)
    relay.faults[RUN] = lambda answer: [answer.encode()[:-3], None]
    with fails(relay.address, "closed the connection"):
        count(instance)
    assert_state_is_lost(instance)


def test_late_outputs_must_have_the_programs_types(relay):
    instance = remote(FIND).instance(remote=relay.address)
    relay.faults[RUN] = lambda answer: [answer.encode(payload=tensor([[0]]) + tensor([1]))]
    with fails(relay.address, "sent garbage"):
        instance.run([floats(1)])
    assert instance.run([floats(1)])["places"].tolist() == [[0]]


@pytest.mark.parametrize(
    ("kind", "fault", "words"),
    [
        (HELLO, lambda answer: [b"SSH-2.0-Something\r\n"], "sent garbage"),
        (HELLO, lambda answer: [b"HTTP/1.1 400 Bad Request\r\n\r\n", None], "sent garbage"),
        (HELLO, lambda answer: [answer.encode(payload=b"short")], "sent garbage"),
        (HELLO, lambda answer: [answer.encode(version=2)], "speaks version 2 .* version 1"),
        (LOAD, lambda answer: [answer.encode(instance=0)], "sent garbage"),
    ],
)
def test_a_peer_that_is_not_a_worker_of_this_version_is_refused(relay, kind, fault, words):
    relay.faults[kind] = fault
    with fails(relay.address, words):
        counter(relay.address)
    assert_serves(relay.address)


@pytest.mark.parametrize("changes", [{"code": 7}, {"code": 999}, {"kind": NOTICE, "code": 1}])
def test_a_workers_error_arrives_as_safe_text_and_loses_the_state(relay, changes):
    instance = counter(relay.address)
    relay.faults[RUN] = lambda answer: [
        answer.encode(payload=HOSTILE_NAME.encode() + b"\xff\0end", **changes)
    ]
    with fails(relay.address, "&lt;") as caught:
        count(instance)
    assert_safe_on_a_terminal(str(caught.value))
    assert str(caught.value).endswith("\\xff\\x00end")
    assert_state_is_lost(instance)


def test_the_next_workers_silence_is_reported_by_the_one_before():
    with worker() as last, worker("--remote", last.address) as first:
        program = ferrule.compile(parse_model(SPIN), backend="remote:remote")
        instance = program.instance(remote=first.address, timeout=2)
        with fails(first.address, f"{last.address} did not answer"):
            instance.run(ENDLESS)
        assert instance.run(ONE_TURN)["y"].tolist() == [1]


@pytest.fixture
def cable():
    with Cable() as cable, worker("--stall-timeout", 0.3, listen=cable.worker_address) as running:
        cable.worker = running
        yield cable


def test_a_line_recovers_from_stale_bytes_both_ways(cable):
    noise = random.Random(1).randbytes(1500) + b"\xf5FRW\xf5F"
    cable.send_to_worker(noise + Message(kind=RUN, payload=bytes(50)).encode())
    cable.send_to_client(b"booting\r\n" + noise + Message(payload=bytes(900)).encode()[:100])
    instance = counter(cable.client_address)
    assert count(instance) == 1
    cable.send_to_worker(b"noise between calls")
    assert count(instance) == 2


def test_a_line_recovers_from_a_client_that_vanished_in_mid_message(cable):
    vanished = remote(AFFINE).instance(remote=cable.client_address, timeout=1)
    pieces = []
    cable.to_worker = lambda data: pieces.append(data) or b""
    with fails(cable.client_address, "did not answer"):
        assert_computes(vanished, rows=200)
    cable.to_worker = lambda data: data
    cable.send_to_worker(b"".join(pieces)[:100])
    assert_serves(cable.client_address)


def test_a_late_answer_is_not_taken_for_the_next_calls(cable):
    instance = remote(AFFINE).instance(remote=cable.client_address, timeout=1)
    held = []
    cable.to_client = lambda data: held.append(data) or b""
    with fails(cable.client_address, "did not answer"):
        instance.run([floats(0, 0, 0)[None]])
    wait_until(lambda: held)
    cable.to_client = lambda data: b"".join(held.pop(0) for _ in held[:]) + data
    assert_computes(instance)
    assert not held


@pytest.mark.parametrize(("way", "words"), [("to_worker", "damaged on its way"), ("to_client", "garbage")])
def test_a_flipped_bit_is_noticed_and_no_user_of_the_line_goes_on_unawares(cable, way, words):
    instance, other = counter(cable.client_address), counter(cable.client_address)
    assert count(other) == 1
    setattr(cable, way, lambda data: flipped(data, -1))
    with fails(cable.client_address, words):
        count(instance)
    setattr(cable, way, lambda data: data)
    instance.reset()
    assert count(instance) == 1
    assert_state_is_lost(other)


def test_an_endless_call_does_not_hold_a_line(cable):
    instance = remote(SPIN).instance(remote=cable.client_address, timeout=1)
    with fails(cable.client_address, "did not answer"):
        instance.run(ENDLESS)
    assert_serves(cable.client_address)
    assert "a call was stopped" in cable.worker.log()


def test_a_worker_that_is_restarted_on_a_line_does_not_pass_for_the_old_one():
    with Cable() as cable:
        with worker(listen=cable.worker_address):
            instance = counter(cable.client_address)
            assert count(instance) == 1
        with worker(listen=cable.worker_address):
            with fails(cable.client_address, "the session has ended"):
                count(instance)
            instance.reset()
            assert count(instance) == 1

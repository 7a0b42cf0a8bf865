"""`ferrule worker`: where it listens, whom it lets in, its limits, and the clients that it outlives."""

import contextlib
import os
import random
import signal
import socket
import stat
import struct
import threading

import numpy as np
import pytest
import wire
from remote_models import ENDLESS, ONE_TURN, SPIN, assert_computes, assert_serves, count, counter, remote
from wire import CREATE, GET_STATE, HELLO, LOAD, NOTICE, RUN, SET_STATE, Client, tensor
from workers import Cable, worker

import ferrule
from support import ACCUMULATE, AFFINE, STATE, command_error, floats, parse_model, wait_until

pytestmark = pytest.mark.usefixtures("folder")

FILL = "fill (int64[1] size) => (float[N] y) { y = ConstantOfShape<value = float[1] {1}>(size) }"

ENDLESS_INPUTS = struct.pack("<IIq", 7, 0, 2**62) + tensor([0])


def assert_is_dropped(client, words):
    notice = client.read()
    assert notice.kind == NOTICE
    assert words in notice.payload.decode()
    assert client.read() is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_its_socket_is_private_and_a_signal_ends_it_cleanly(folder, number):
    with worker(listen="unix:socket") as running, Client(running.address) as busy:
        assert stat.S_IMODE((folder / "socket").stat().st_mode) == 0o600
        busy.start(ferrule.compile(parse_model(SPIN)))
        busy.send(busy.message(RUN, ENDLESS_INPUTS).encode())
        running.process.send_signal(number)
        assert running.process.wait(30) == 0
        assert busy.read() is None
    assert not (folder / "socket").exists()


def test_it_replaces_a_stale_socket_but_not_a_live_one_or_another_file(folder):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("socket")
    with worker(listen="unix:socket") as running:
        assert "in use" in command_error("worker", "--listen", "unix:socket")
        assert_serves(running.address)
    (folder / "notes").write_text("kept")
    assert "not a socket" in command_error("worker", "--listen", "unix:notes")
    assert (folder / "notes").read_text() == "kept"


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_it_prints_the_port_that_it_got_and_will_not_share_it(host):
    if host == "[::1]" and not has_ipv6():
        pytest.skip("this machine has no IPv6 loopback")
    with worker(listen=f"tcp:{host}:0") as running:
        address = f"tcp:{host}:{running.address.rpartition(':')[2]}"
        assert_serves(running.address)
        assert_serves(address)
        assert "in use" in command_error("worker", "--listen", address)


@pytest.mark.parametrize("host", ["192.0.2.1", "[2001:db8::1]"])
def test_beyond_loopback_it_needs_a_token(host):
    """These addresses are reserved for documentation, so no machine has one to bind."""
    error = command_error("worker", "--listen", f"tcp:{host}:0", environment={"FERRULE_TOKEN": ""})
    assert "beyond loopback a worker needs a token" in error


def test_two_workers_cannot_share_a_serial_line():
    with Cable() as cable, worker(listen=cable.worker_address):
        assert "in use" in command_error("worker", "--listen", cable.worker_address)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--listen is required"),
        (["--listen", "7000"], "is not an address"),
        (["--remote", "there"], "is not an address"),
        (["--token", ""], "token"),
        (["--token", "a" * 257], "longer than 256"),
        (["--token", "a", "--token-file", "b"], "not both"),
        (["--max-memory", "lots"], "takes a size"),
        (["--max-program", "-1"], "takes a size"),
        (["--max-connections", "0"], "whole number"),
        (["--call-timeout", "nan"], "number of seconds"),
    ],
)
def test_wrong_flags_are_explained(flags, words):
    listen = ["--listen", "unix:socket"] if flags and flags[0] != "--listen" else []
    assert words in command_error("worker", *listen, *flags, status=2)


@pytest.mark.parametrize("source", ["flag", "file", "environment"])
def test_only_the_token_lets_a_client_in(folder, source, monkeypatch):
    (folder / "token").write_text("sesame\r\n")
    flags = {"flag": ["--token", "sesame"], "file": ["--token-file", "token"], "environment": []}[source]
    environment = {"FERRULE_TOKEN": "sesame" if source == "environment" else "another"}
    with worker(*flags, listen="tcp:127.0.0.1:0", environment=environment) as running:
        for token in None, "sesam", "sesamE", "sesamesesame", "another":
            with pytest.raises(ferrule.Error, match=f"{running.address}: the token is wrong or missing"):
                assert_serves(running.address, token=token)
        assert_serves(running.address, token="sesame")
        monkeypatch.setenv("FERRULE_TOKEN", "sesame")
        assert_serves(running.address)


def test_a_token_file_must_be_readable():
    assert "cannot read absent" in command_error("worker", "--listen", "unix:s", "--token-file", "absent")


def test_a_token_guards_a_serial_line_too():
    with Cable() as cable, worker("--token", "sesame", listen=cable.worker_address):
        with pytest.raises(ferrule.Error, match="the token is wrong"):
            assert_serves(cable.client_address)
        assert_serves(cable.client_address, token="sesame")


def test_a_worker_gives_the_next_its_token():
    program = ferrule.compile(parse_model(AFFINE), backend="remote:remote")
    with worker("--token", "b") as last:
        for flags, token in (["--token", "b"], "b"), (["--token", "a", "--remote-token", "b"], "a"):
            with worker("--remote", last.address, *flags) as first:
                assert_computes(program.instance(remote=first.address, token=token))


@pytest.mark.parametrize(("kind", "words"), [(HELLO, "larger than the limit"), (LOAD, "never began")])
def test_nothing_large_is_accepted_before_the_token(kind, words):
    with worker("--token", "sesame") as running, Client(running.address) as client:
        client.send(client.message(kind).encode(claimed_bytes=1000))
        assert_is_dropped(client, words)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda client: b"GET / HTTP/1.1\r\n\r\n", "garbage"),
        (lambda client: client.message(HELLO).encode(version=2), "another version"),
        (lambda client: client.message(RUN, b"12345678").encode()[:-1] + b"!", "damaged"),
        (lambda client: client.message(RUN).encode(claimed_bytes=2**64 - 1), "larger than the limit"),
        (lambda client: client.message(LOAD).encode(claimed_bytes=2**40), "larger than the limit"),
        (lambda client: client.message(RUN).encode(session=client.session ^ 1), "session has ended"),
    ],
)
def test_a_client_that_breaks_the_framing_is_dropped_alone(shared_worker, data, words):
    other = counter(shared_worker.address)
    with Client(shared_worker.address) as client:
        client.greet()
        client.send(data(client))
        assert_is_dropped(client, words)
    assert count(other) == 1


def test_a_malformed_request_is_an_error_that_changes_nothing(shared_worker):
    program = remote(ACCUMULATE, state=STATE)
    slot = struct.pack("<Q", 0)
    with Client(shared_worker.address) as client:
        client.start(ferrule.compile(parse_model(ACCUMULATE), state=STATE))
        for kind, payload in [
            (RUN, b""),
            (RUN, tensor([1, 2]) * 2),
            (RUN, tensor([1, 2, 3])),
            (RUN, tensor([1, 2], dtype=8)),
            (RUN, tensor([1, 2], dtype=257)),
            (RUN, tensor([1, 2], shape=[4])),
            (RUN, tensor([1, 2], shape=[-2])),
            (RUN, tensor([], shape=[2**32, 2**32])),
            (RUN, tensor([1, 2], shape=[1] * 13)),
            (GET_STATE, b"1"),
            (GET_STATE, struct.pack("<Q", 2**32)),
            (SET_STATE, slot),
            (SET_STATE, slot + tensor([1])),
            (CREATE, b""),
            (LOAD, b""),
            (LOAD, bytes(program)[:-1]),
            (77, b""),
        ]:
            answer = client.ask(kind, payload)
            assert answer.code != 0, (kind, payload)
        assert client.ask(RUN, tensor([1, 2]), instance=client.instance + 1).code == wire.BACKEND_FAULT
        assert client.ask(RUN, tensor([1, 2])).payload == tensor([-1, -2])
        assert client.ask(GET_STATE, slot).payload == tensor([1, 2])


def test_a_damaged_program_is_refused_or_runs_unchanged(shared_worker):
    program = bytes(ferrule.compile(parse_model(AFFINE)))
    generator = random.Random(0)
    with Client(shared_worker.address) as client:
        client.greet()
        for place in generator.sample(range(len(program)), 200):
            damaged = bytearray(program)
            damaged[place] ^= 1 << generator.randrange(8)
            if (answer := client.ask(LOAD, bytes(damaged))).code == 0:
                outputs = client.ask(RUN, tensor([[1, 1, 1]]), instance=answer.instance).payload
                assert outputs == tensor([[9.5, 11.5]])


def test_a_client_that_vanishes_in_mid_message_or_mid_call_leaves_nothing_behind():
    with worker() as running:
        for cut in slice(45), slice(None):
            with Client(running.address) as client:
                client.start(ferrule.compile(parse_model(SPIN)))
                client.send(client.message(RUN, ENDLESS_INPUTS).encode(patience_ms=10**9)[cut])
            wait_until(lambda: not running.client_processes())
        assert_serves(running.address)


def test_a_crash_costs_only_its_own_client():
    with worker() as running:
        instance = remote(SPIN).instance(remote=running.address)
        (process,) = running.client_processes()
        other = counter(running.address)
        assert count(other) == 1
        threading.Timer(0.2, os.kill, [process, signal.SIGKILL]).start()
        with pytest.raises(ferrule.Error, match="the process that served the client died: Killed"):
            instance.run(ENDLESS)
        assert count(other) == 2
        assert instance.run(ONE_TURN)["y"].tolist() == [1]


def test_a_call_is_stopped_at_the_workers_limit():
    with worker("--call-timeout", 0.5) as running:
        instance = remote(SPIN).instance(remote=running.address)
        with pytest.raises(ferrule.Error, match=r"a call was stopped.*--call-timeout"):
            instance.run(ENDLESS)
        assert instance.run(ONE_TURN)["y"].tolist() == [1]


def test_silence_and_stalls_are_limited():
    with worker("--handshake-timeout", 0.5) as running, Client(running.address) as client:
        assert_is_dropped(client, "silent")
    with worker("--stall-timeout", 0.2) as running, Client(running.address) as client:
        client.greet()
        client.send(client.message(LOAD).encode(claimed_bytes=100))
        assert_is_dropped(client, "stalled")
    with worker("--idle-timeout", 0.5) as running:
        instance = counter(running.address)
        wait_until(lambda: not running.client_processes())
        with pytest.raises(ferrule.Error, match="silent for too long"):
            count(instance)


def test_connections_are_limited_and_a_seat_is_free_as_soon_as_it_is_left():
    with worker("--max-connections", 2) as running:
        first, second = counter(running.address), counter(running.address)
        with pytest.raises(ferrule.Error, match="too many connections: --max-connections is 2"):
            counter(running.address)
        del second
        for _ in range(20):
            assert_serves(running.address)
        assert count(first) == 1


def test_programs_and_messages_are_limited():
    with (
        worker("--max-program", "100") as running,
        pytest.raises(ferrule.Error, match=r"100 .*--max-program"),
    ):
        assert_serves(running.address)
    with worker("--max-message", "1kB") as running:
        instance = remote(AFFINE).instance(remote=running.address)
        with pytest.raises(ferrule.Error, match=r"at most 1000 bytes.*--max-message"):
            assert_computes(instance, rows=100)
        assert_computes(instance, rows=50)
        with pytest.raises(ferrule.Error, match="--max-message"):
            remote(FILL).instance(remote=running.address).run([np.array([1000])])


def test_memory_is_limited_over_all_clients_and_given_back():
    def fill(instance, megabytes):
        assert instance.run([np.array([megabytes * 250_000])])["y"].sum() == megabytes * 250_000

    with worker("--max-memory", "20MB") as running:
        first, second = (remote(FILL).instance(remote=running.address) for _ in range(2))
        fill(first, 6)
        with pytest.raises(ferrule.Error, match="out of memory"):
            fill(second, 6)
        assert "--max-memory" in running.log()
        del first
        wait_until(lambda: len(running.client_processes()) == 1)
        fill(second, 6)


def test_a_message_that_does_not_fit_in_memory_leaves_the_session_usable():
    with worker("--max-memory", "1MB") as running, Client(running.address) as client:
        client.start(ferrule.compile(parse_model(ACCUMULATE), state=STATE))
        for kind in RUN, LOAD:
            assert client.ask(kind, bytes(2_000_001)).code == wire.OUT_OF_MEMORY
        assert client.ask(RUN, tensor(floats(1, 2))).payload == tensor([-1, -2])


def test_it_waits_for_a_serial_line_that_is_unplugged(folder):
    def plug_in(cable):
        (folder / "line").unlink(missing_ok=True)
        (folder / "line").symlink_to(cable.worker_address.removeprefix("serial:"))

    with Cable() as second, contextlib.ExitStack() as plugged:
        first = plugged.enter_context(Cable())
        plug_in(first)
        with worker(listen="serial:line") as running:
            assert_serves(first.client_address)
            plug_in(second)
            plugged.close()
            wait_until(lambda: "the line has closed" in running.log())
            assert_serves(second.client_address)

"""HTTP itself: limits, the token, slow and idle clients, and stopping."""

import contextlib
import gzip
import json
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from servers import (
    AFFINE_ANSWER,
    AFFINE_REQUEST,
    infer_message,
    json_input,
    message,
    read_answer,
    save_program,
    serving,
    triton_run,
)
from tritonclient.utils import InferenceServerException

from serve_soak import KINDS, soak
from support import AFFINE, affine, command_error, command_path, floats, wait_until

BODY = json.dumps(AFFINE_REQUEST).encode()
GOOD = infer_message("affine", BODY)
CHUNKED = {"Content-Length": None, "Transfer-Encoding": "chunked"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return save_program(tmp_path_factory.mktemp("models") / "affine.fer", AFFINE)


@pytest.fixture(scope="module")
def server(program):
    with serving(program, "--max-body", "100kB", "--max-bodies", "150kB") as started:
        yield started


def chunks(body, size):
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def is_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


@pytest.mark.parametrize(
    ("encode", "headers"),
    [(bytes, {}), (lambda body: chunks(body, 7), CHUNKED), (gzip.compress, {"Content-Encoding": "gzip"})],
    ids=["plain", "chunked", "gzip"],
)
def test_the_limit_on_a_body_is_exact(server, encode, headers):
    assert server.infer("affine", encode(BODY.ljust(100_000)), headers).data() == AFFINE_ANSWER
    assert "--max-body" in server.infer("affine", encode(BODY.ljust(100_001)), headers).error(413)


def test_a_client_that_sends_far_too_much_still_sees_why(server):
    with server.client() as client, pytest.raises(InferenceServerException, match="--max-body"):
        triton_run(client, "affine", {"x": np.zeros((1_000_000, 3), np.float32)})


def test_large_bodies_share_a_limit_that_spares_small_ones(server):
    large = infer_message("affine", BODY.ljust(90_000))
    with server.connect(large[:-1]) as holder:
        wait_until(lambda: server.metric("body_bytes") == 89_999)
        assert "--max-bodies" in server.send(large).error(503)
        assert server.infer("affine", BODY.ljust(64_000)).data() == AFFINE_ANSWER
        holder.sendall(large[-1:])
        assert read_answer(holder).data() == AFFINE_ANSWER
    assert server.metric("body_bytes") == 0


BAD_MESSAGES = {
    "not HTTP": (b"hello\r\n\r\n", 400),
    "endless first line": (b"GET /" + b"a" * 50_000, 431),
    "many headers": (message("GET", "/v2", headers={f"h{i}": "v" * 100 for i in range(200)}), 431),
    "long header": (message("GET", "/v2", headers={"h": "v" * 9000}), 400),
    "huge length": (infer_message("affine", b"", {"Content-Length": 2**62}), 413),
    "negative length": (infer_message("affine", BODY, {"Content-Length": -1}), 400),
    "two lengths": (infer_message("affine", chunks(BODY, 9), {"Transfer-Encoding": "chunked"}), 400),
    "bad chunk": (infer_message("affine", b"zz\r\n", CHUNKED), 400),
    "endless chunk size": (infer_message("affine", b"0" * 100_000, CHUNKED), 400),
    "bad gzip": (infer_message("affine", BODY, {"Content-Encoding": "gzip"}), 400),
    "brotli": (infer_message("affine", BODY, {"Content-Encoding": "br"}), 415),
    "request as a body": (message("GET", "/nothing", GOOD), 404),
}


@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_message_that_cannot_be_read_ends_its_connection(server, case):
    sent, status = BAD_MESSAGES[case]
    with server.connect(sent) as connection:
        answer = read_answer(connection)
        assert answer.error(status) and answer.headers["Connection"] == "close"
        assert is_closed(connection)
    assert server.send(GOOD).data() == AFFINE_ANSWER


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "multipart/form-data; boundary=x"},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Range": "bytes=0-1"},
        {"rANGE": "bytes=" + "1" * 8000 + "-"},
        {"Accept-Encoding": "br, gzip"},
    ],
    ids=["multipart", "form", "range", "long range", "accept"],
)
def test_headers_that_change_nothing(server, headers):
    assert server.infer("affine", BODY.ljust(9000), headers).data() == AFFINE_ANSWER


def test_a_body_that_looks_like_a_header_is_left_alone(server):
    x = np.frombuffer(b"\r\nRange: 0-1", np.float32).reshape(1, 3)
    with server.client() as client:
        np.testing.assert_allclose(triton_run(client, "affine", {"x": x})["y"], affine(x), rtol=1e-6)


def test_pipelined_requests(server):
    with server.connect(GOOD * 20 + infer_message("affine", BODY, {"Connection": "Close"})) as connection:
        assert connection.makefile("rb").read().count(b"[22.5,27.5]") == 21


def test_a_client_that_waits_for_leave_to_send(server):
    expect = {"Expect": "100-continue"}
    with server.connect(infer_message("affine", BODY, expect).removesuffix(BODY)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        connection.sendall(BODY)
        assert read_answer(connection).data() == AFFINE_ANSWER
    assert "--max-body" in server.infer("affine", b"", expect | {"Content-Length": 10**6}).error(413)


def test_idle_and_slow_clients_starve_nobody(program):
    # More than select() can watch.
    count = 1100
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * count), hard))
    with serving(program, "--max-connections", 2000) as server, contextlib.ExitStack() as stack:
        waiting = [stack.enter_context(server.connect(GOOD[: i % len(GOOD)])) for i in range(count)]
        assert server.send(GOOD).data() == AFFINE_ANSWER
        for i, connection in enumerate(waiting):
            connection.sendall(GOOD[i % len(GOOD) :])
            assert read_answer(connection).data() == AFFINE_ANSWER


def test_past_the_limit_a_connection_is_refused_until_an_idle_one_can_go(program):
    with serving(program, "--max-connections", 2) as server, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(server.connect()) for _ in range(8)]
        assert "--max-connections is 2" in read_answer(idle[-1]).error(503)
        wait_until(lambda: server.send(GOOD).status == 200)
        assert is_closed(idle[0])


def test_idle_and_stalled_connections_are_ended(program):
    with serving(program, "--idle-timeout", 0.3, "--stall-timeout", 0.3) as server:
        with server.connect() as idle:
            assert is_closed(idle)
        for part in (GOOD[:5], GOOD[:45], GOOD[:-5]):
            assert "--stall-timeout" in server.send(part).error(408)


def test_a_full_queue_refuses_and_the_rest_are_answered(folder):
    slow = """g (int64 n) => (float y) <float zero = {0}, float one = {1}, bool yes = {1}> {
        y = Loop<body = b (int64 i, bool go, float t) => (bool on, float u) {
            on = Identity(go)
            u = Max(t, one)
        }>(n, yes, zero)
    }"""
    request = {"inputs": [json_input("n", [1_000_000], [], "INT64")]}
    with serving(save_program("slow.fer", slow), "--workers", 1, "--max-queue", 1) as server:
        with ThreadPoolExecutor(32) as pool:
            answers = list(pool.map(lambda _: server.infer("slow", request), range(32)))
        refused = [answer for answer in answers if answer.status != 200]
        assert 0 < len(refused) < 32
        assert all("queue" in answer.error(503) for answer in refused)
        assert server.metric("requests_total", status="503") == len(refused)
        assert server.infer("slow", request).data() == [1]


@pytest.mark.parametrize("source", ["flag", "file", "environment"])
def test_the_token(program, folder, source):
    token = "s3cret%41+/="
    (folder / "token").write_text(token + "\n")
    flags = {"flag": ["--token", token], "file": ["--token-file", "token"]}.get(source, [])
    environment = {"FERRULE_TOKEN": "outranked" if flags else token}
    with serving(program, *flags, environment=environment) as server, server.client() as client:
        for wrong in (
            None,
            token,
            "Bearer ",
            f"Bearer {token[:-1]}",
            f"Bearer {token * 2}",
            "Bearer outranked",
        ):
            answer = server.infer("affine", BODY, {"Authorization": wrong})
            assert "token" in answer.error(401) and answer.headers["WWW-Authenticate"] == "Bearer"
        for path in ("/v2", "/metrics", "/v2/models/affine/ready", "/v2/health/live/../../models/affine"):
            assert server.get(path).status == 401
        assert client.is_server_live() and client.is_server_ready()
        right = {"Authorization": f"Bearer {token}"}
        assert triton_run(client, "affine", {"x": floats([1, 2, 3])}, headers=right)["y"].tolist() == [
            AFFINE_ANSWER
        ]
        assert token not in server.log()


def refuses_connections(server):
    try:
        server.connect().close()
    except (ConnectionRefusedError, ConnectionResetError):
        return True
    return False


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_finishes_the_requests_in_hand(program, name):
    flags = ["--batch-timeout", 0.5, "--drain-timeout", 600, "--idle-timeout", 600]
    with (
        serving(program, *flags) as server,
        server.connect() as idle,
        server.connect(GOOD) as queued,
        server.connect(GOOD[:-5]) as arriving,
    ):
        server.process.send_signal(getattr(signal, name))
        wait_until(lambda: refuses_connections(server))
        assert is_closed(idle)
        arriving.sendall(GOOD[-5:])
        assert read_answer(queued).data() == AFFINE_ANSWER
        last = read_answer(arriving)
        assert last.data() == AFFINE_ANSWER and last.headers["Connection"] == "close"
        assert server.process.wait(60) == 0


def test_a_stalled_client_cannot_keep_the_server_from_stopping(program):
    with (
        serving(program, "--drain-timeout", 0.1, "--stall-timeout", 600) as server,
        server.connect(GOOD[:-5]),
    ):
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_a_client_that_leaves_during_a_large_reply(folder):
    wide = "g (float[1] x) => (float[4000000] y) <int64[1] n = {4000000}> { y = Expand(x, n) }"
    request = {"inputs": [json_input("x", [1], [1])], "parameters": {"binary_data_output": True}}
    with serving(save_program("wide.fer", wide)) as server:
        with server.connect(infer_message("wide", request)) as connection:
            connection.recv(1, socket.MSG_PEEK)
        server.process.send_signal(signal.SIGPIPE)
        assert server.infer("wide", request).body.endswith(np.ones(4_000_000, np.float32).tobytes())


def test_a_port_that_is_in_use(server, program):
    error = command_error("serve", program, "--port", str(server.port))
    assert f"cannot listen on 127.0.0.1:{server.port}: Address already in use" in error


def test_a_short_soak():
    outcomes = soak(str(command_path()), requests=10_000, clients=64).outcomes
    assert outcomes.total() == 10_000 and set(outcomes) == set(KINDS)

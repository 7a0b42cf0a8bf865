"""Sends `ferrule serve` many requests, some malformed and some dropped midway, and watches its memory.

Every answer is checked against its own request. One thread drives all the clients, each of which has one
request in flight.
"""

import argparse
import json
import random
import selectors
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import onnx.parser

HEADER = '<ir_version: 10, opset_import: ["" : 18]>'
MODELS = {
    # An index past the table fails inside the call, among its neighbours in the batch.
    "offset": """g (int64[N] x, int64[N] k) => (int64[N] y) <int64[4] table = {0, 1000, 2000, 3000}> {
        picked = Gather(table, k)
        y = Add(x, picked)
    }""",
    "total": """g (int64[1] x, int64[1] h_in) => (int64[1] y, int64[1] h_out) {
        y = Add(x, h_in)
        h_out = Identity(y)
    }""",
}
KINDS = {
    "json": 43,
    "binary": 40,
    "sequence": 10,
    "bad json": 2,
    "bad index": 2,
    "bad type": 1,
    "bad http": 0.5,
    "dropped while sent": 1,
    "dropped before its reply": 0.5,
}
MEMORY_SAMPLES = 10
PATIENCE_SECONDS = 60


class SoakError(Exception):
    pass


@dataclass
class Question:
    kind: str
    serial: int
    message: bytes
    answer: list[int] | None = None
    """None where the reply must be an error."""


@dataclass
class Client:
    number: int
    connection: socket.socket | None = None
    question: Question | None = None
    received: bytes = b""
    total: int | None = None
    """Of its open sequence."""


@dataclass
class Report:
    outcomes: Counter[str] = field(default_factory=Counter)
    resident_kb: list[int] = field(default_factory=list)


def post(model: str, text: str, binary: bytes = b"") -> bytes:
    extra = f"Inference-Header-Content-Length: {len(text)}\r\n" if binary else ""
    head = (
        f"POST /v2/models/{model}/infer HTTP/1.1\r\nContent-Length: {len(text) + len(binary)}\r\n{extra}\r\n"
    )
    return (head + text).encode() + binary


def tensor(name: str, values: list[int], datatype: str = "INT64", binary: bool = False) -> str:
    data = f'"parameters":{{"binary_data_size":{8 * len(values)}}}' if binary else f'"data":{values}'
    return f'{{"name":"{name}","shape":[{len(values)}],"datatype":"{datatype}",{data}}}'


def next_in_sequence(client: Client, serial: int) -> Question:
    start, end = client.total is None, serial % 16 == 0
    total = (client.total or 0) + serial
    client.total = None if end else total
    parameters = json.dumps({"sequence_id": client.number + 1, "sequence_start": start, "sequence_end": end})
    text = f'{{"id":"{serial}","parameters":{parameters},"inputs":[{tensor("x", [serial])}]}}'
    return Question("sequence", serial, post("total", text), [total])


def make_question(kind: str, client: Client, serial: int) -> Question:
    if kind == "sequence":
        return next_in_sequence(client, serial)
    if kind == "bad http":
        return Question(kind, serial, b"\x16\x03\x01 not HTTP\r\n\r\n")
    rows = range(1 + serial % 5)
    x = [serial * 10_000 + row for row in rows]
    k = [4 if kind == "bad index" else (serial + row) % 4 for row in rows]
    binary = kind == "binary"
    inputs = (
        tensor("x", x, "FP64" if kind == "bad type" else "INT64", binary)
        + ","
        + tensor("k", k, binary=binary)
    )
    text = (
        f'{{"id":"{serial}","parameters":{{"binary_data_output":{str(binary).lower()}}},"inputs":[{inputs}]}}'
    )
    if kind == "bad json":
        text = text[: 1 + serial % (len(text) - 1)]
    message = post("offset", text, struct.pack(f"<{2 * len(x)}q", *x, *k) if binary else b"")
    if kind == "dropped while sent":
        message = message[: 1 + serial % (len(message) - 1)]
    answer = None if kind.startswith("bad") else [a + 1000 * b for a, b in zip(x, k, strict=True)]
    return Question(kind, serial, message, answer)


def header_number(head: bytes, name: bytes) -> int | None:
    _, found, rest = head.partition(b"\r\n" + name + b": ")
    return int(rest.partition(b"\r\n")[0]) if found else None


def check(question: Question, head: bytes, body: bytes) -> None:
    split = header_number(head, b"Inference-Header-Content-Length") or len(body)
    reply = json.loads(body[:split].decode())
    if question.answer is None:
        is_right = head.startswith(b"HTTP/1.1 400") and list(reply) == ["error"]
    elif head.startswith(b"HTTP/1.1 200"):
        binary = list(struct.unpack(f"<{(len(body) - split) // 8}q", body[split:]))
        values = binary if question.kind == "binary" else reply["outputs"][0]["data"]
        is_right = reply["id"] == str(question.serial) and values == question.answer
    else:
        is_right = False
    if not is_right:
        raise SoakError(f"{question} got {head!r} {body!r}")


class Soak:
    def __init__(self, port: int, requests: int, resident_kb: Callable[[], int]) -> None:
        self.port = port
        self.kinds = random.Random(0).choices(list(KINDS), list(KINDS.values()), k=requests)
        self.resident_kb = resident_kb
        self.sent = 0
        self.selector = selectors.DefaultSelector()
        self.report = Report()

    def run(self, clients: int) -> Report:
        for number in range(clients):
            self.ask(Client(number))
        while self.selector.get_map():
            ready = self.selector.select(PATIENCE_SECONDS)
            if not ready:
                raise SoakError(f"{len(self.selector.get_map())} requests were never answered")
            for key, _ in ready:
                self.receive(key.data)
        return self.report

    def ask(self, client: Client) -> None:
        while self.sent < len(self.kinds):
            client.question = make_question(self.kinds[self.sent], client, self.sent)
            self.sent += 1
            if self.sent % max(len(self.kinds) // MEMORY_SAMPLES, 1) == 0:
                self.report.resident_kb.append(self.resident_kb())
            if client.connection is None:
                client.connection = socket.create_connection(("127.0.0.1", self.port))
                self.selector.register(client.connection, selectors.EVENT_READ, client)
            client.connection.sendall(client.question.message)
            if not client.question.kind.startswith("dropped"):
                return
            self.report.outcomes[client.question.kind] += 1
            self.hang_up(client, reset=self.sent % 2 == 0)
        self.hang_up(client)

    def receive(self, client: Client) -> None:
        assert client.connection is not None and client.question is not None
        piece = client.connection.recv(65536)
        if not piece:
            raise SoakError(f"the server hung up on {client.question}")
        client.received += piece
        head, is_whole, body = client.received.partition(b"\r\n\r\n")
        if not is_whole or len(body) < (header_number(head, b"Content-Length") or 0):
            return
        client.received = b""
        check(client.question, head, body)
        self.report.outcomes[client.question.kind] += 1
        if client.question.kind == "bad http":
            self.hang_up(client)
        self.ask(client)

    def hang_up(self, client: Client, reset: bool = False) -> None:
        if client.connection is None:
            return
        self.selector.unregister(client.connection)
        client.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        client.connection.close()
        client.connection = None


def soak(command: str, requests: int, clients: int) -> Report:
    """Starts a server, soaks it and stops it. Raises SoakError at the first wrong or missing answer."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in MODELS.items():
            source = Path(folder, f"{name}.onnx")
            onnx.save(onnx.parser.parse_model(HEADER + text), source)
            state = ["--state", "h_out=h_in"] if name == "total" else []
            subprocess.run([command, "compile", source, "-o", source.with_suffix(".fer"), *state], check=True)
        with subprocess.Popen([command, "serve", folder, "--port", "0"], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout is not None
                port = int(server.stdout.readline().rpartition(b":")[2])
                status = Path(f"/proc/{server.pid}/status")
                report = Soak(
                    port, requests, lambda: int(status.read_text().partition("VmRSS:")[2].split()[0])
                ).run(clients)
            finally:
                server.terminate()
    if server.returncode != 0:
        raise SoakError(f"the server ended with status {server.returncode}")
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument(
        "--command", default=shutil.which("ferrule", path=Path(sys.executable).parent) or "ferrule"
    )
    arguments = parser.parse_args()
    start = time.monotonic()
    report = soak(arguments.command, arguments.requests, arguments.clients)
    seconds = time.monotonic() - start
    print(f"{report.outcomes.total()} requests from {arguments.clients} clients in {seconds:.0f} s,")
    print("with none lost or crossed")
    for kind in KINDS:
        print(f"  {kind:26}{report.outcomes[kind]:8}")
    print(
        "the server's resident MB after each tenth:", *(f"{kb * 1024 / 1e6:.1f}" for kb in report.resident_kb)
    )


if __name__ == "__main__":
    main()

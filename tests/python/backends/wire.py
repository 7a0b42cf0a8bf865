"""The worker's protocol as docs/remote.md gives it, for tests that play one side badly."""

import contextlib
import ctypes
import ctypes.util
import dataclasses
import socket
import struct
import tempfile
import threading

import numpy as np

HELLO, CREATE, LOAD, RUN, GET_STATE, SET_STATE, RESET, DESTROY = range(1, 9)
ANSWER, NOTICE = 128, 129
INVALID_ARGUMENT, INVALID_FILE, OUT_OF_MEMORY, BACKEND_FAULT = 1, 2, 4, 7

MAGIC = b"\xf5FRW"
HEADER = struct.Struct("<4sBBHIIIIQI")
"""Without its own checksum."""

_xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
_xxh3.argtypes, _xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64


def xxh3(data):
    return _xxh3(bytes(data), len(data))


def checksum(data):
    return xxh3(data) & 0xFFFFFFFF


@dataclasses.dataclass
class Message:
    version: int = 1
    kind: int = ANSWER
    code: int = 0
    session: int = 0
    sequence: int = 0
    instance: int = 0
    patience_ms: int = 60_000
    payload: bytes = b""

    def encode(self, claimed_bytes=None, **changes):
        *fields, payload = dataclasses.astuple(dataclasses.replace(self, **changes))
        header = HEADER.pack(MAGIC, *fields, claimed_bytes or len(payload), checksum(payload))
        return header + struct.pack("<I", checksum(header)) + payload


def read_message(stream):
    """None if the other side has closed."""
    with contextlib.suppress(ConnectionError):
        if header := stream.read(HEADER.size + 4):
            magic, *fields, size, payload_checksum = HEADER.unpack(header[:-4])
            assert (magic, header[-4:]) == (MAGIC, struct.pack("<I", checksum(header[:-4])))
            payload = stream.read(size)
            assert checksum(payload) == payload_checksum
            return Message(*fields, payload)
    return None


def tensor(values, shape=None, dtype=1):
    """The values as float32, under a shape and a type that need not be true."""
    array = np.asarray(values, np.float32)
    shape = array.shape if shape is None else shape
    return (
        struct.pack(f"<II{len(shape)}q", dtype, len(shape), *shape)
        + array.tobytes()
        + bytes(-array.nbytes % 8)
    )


class Client:
    """A connection to a worker on a Unix socket."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(address.removeprefix("unix:"))
        self.stream = self.socket.makefile("rb")
        self.session = self.instance = 0

    def message(self, kind, payload=b""):
        return Message(kind=kind, session=self.session, instance=self.instance, payload=payload)

    def send(self, data):
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(data)

    def read(self):
        return read_message(self.stream)

    def ask(self, kind, payload=b"", **changes):
        self.send(self.message(kind, payload).encode(**changes))
        return self.read()

    def greet(self, token=b""):
        answer = self.ask(HELLO, token)
        assert answer.code == 0, answer.payload
        self.session = answer.session

    def start(self, program):
        self.greet()
        answer = self.ask(LOAD, bytes(program))
        assert answer.code == 0, answer.payload
        self.instance = answer.instance

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()


class Relay:
    """Stands before a real worker. `faults[kind]` turns its answers into pieces to send; None hangs up."""

    def __init__(self, worker_address):
        self.faults = {}
        self._worker_address = worker_address
        self._folder = tempfile.TemporaryDirectory(prefix="ferrule-")
        self.address = f"unix:{self._folder.name}/socket"
        self._listener = socket.create_server(self.address.removeprefix("unix:"), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with client, client.makefile("rb") as stream, Client(self._worker_address) as worker:
            faults = {}
            while request := read_message(stream):
                worker.send(request.encode())
                if request.kind == DESTROY:
                    continue
                # A greeting may be repeated, and so a fault lasts as long as its connection.
                if request.kind in self.faults:
                    faults[request.kind] = self.faults.pop(request.kind)
                fault = faults.get(request.kind, lambda answer: [answer.encode()])
                for piece in fault(worker.read()):
                    try:
                        client.sendall(piece) if piece is not None else client.shutdown(socket.SHUT_RDWR)
                    except OSError:
                        return

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._folder.cleanup()

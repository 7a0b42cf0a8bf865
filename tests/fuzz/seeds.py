"""Writes the seeds that no test's compile gives: harvest.py has the others. pytest runs it."""

import contextlib
import gzip
import io
import json
import struct

import numpy as np
import wire
from harvest import CORPUS, keep

import ferrule
from support import ACCUMULATE, CACHE, ROOT, STATE, parse_model

KEPT = ROOT / "tests" / "format1"


def test_kept_files():
    for parser in "fer", "state":
        for path in KEPT.glob(f"*.{parser}"):
            keep(parser, path.read_bytes())


def test_exports(tmp_path):
    for path in sorted((CORPUS / "onnx").iterdir())[:2000]:
        with contextlib.suppress(ferrule.Error):
            backend = "xnnpack" if path.name[-1] < "8" else "portable"
            ferrule.export(path.read_bytes(), tmp_path / "m.pte", backend=backend)
            keep("pte", (tmp_path / "m.pte").read_bytes())


def test_arrays():
    for dtype in "<f4", ">f8", "?", "<u2", ">i8", "<f2", "V2":
        for shape in (), (0,), (3,), (2, 3, 2):
            for version, order in ((1, 0), "C"), ((2, 0), "F"), ((3, 0), "F"):
                np.lib.format.write_array(file := io.BytesIO(), np.zeros(shape, dtype, order), version)
                keep("npy", file.getvalue())


def test_descriptions():
    entries = {
        "shapes": {"x": [1, "T"]},
        "dims": {"T": [1, 64]},
        "constants": {"sr": 16000, "w": [[0.5, 1], [2, 3]], "on": True, "file": "w.npy"},
        "outputs": ["y"],
        "state": {"h_out": "h_in"},
        "stream": {"x": -1},
        "sample_rate": 16000,
        "backend": ["xnnpack"],
        "place": {"Conv*": "cpu"},
        "fallback": True,
        "precision": "int8",
        "mask": "m",
        "pack": False,
        "pool": "mean",
        "normalize": True,
        "optimize": False,
    }
    for description in entries, *({key: value} for key, value in entries.items()):
        keep("description", json.dumps(description).encode())


def test_messages():
    def answer(payload=b"", **fields):
        return wire.Message(session=1, instance=2, payload=payload, **fields).encode()

    slot = struct.pack("<Q", 0)
    for model, x in (ACCUMULATE, wire.tensor([1, 2])), (CACHE, wire.tensor([1])):
        program = bytes(ferrule.compile(parse_model(model), state=STATE))
        requests = [(wire.HELLO, b""), (wire.LOAD, program), (wire.RUN, x), (wire.GET_STATE, slot)]
        requests += [(wire.SET_STATE, slot + x), (wire.CREATE, struct.pack("<Q", wire.xxh3(program)))]
        requests += [(wire.RUN, x), (wire.RESET, b""), (wire.DESTROY, b"")]
        keep("worker", b"".join(answer(payload, kind=kind) for kind, payload in requests))

    ports = ferrule.load(KEPT / "remote.fer").summary()["methods"][0]
    outputs, states = (
        [
            wire.tensor(np.ones([3 if isinstance(size, str) else size for size in port["shape"]]))
            for port in each
        ]
        for each in (ports["outputs"], ports["state"])
    )
    start = answer(struct.pack("<2Q", 2**20, 2**20)) + answer()
    keep("worker", start + answer(b"".join(outputs)) + b"".join(map(answer, states * 3)) + answer() * 3)
    keep(
        "worker", start + answer(b"no", code=wire.INVALID_ARGUMENT) + answer(b"bye", kind=wire.NOTICE, code=7)
    )


def _requests(name):
    """A JSON body for each method, and one with binary data."""
    record, methods = np.load(KEPT / f"{name}.npz"), ferrule.load(KEPT / f"{name}.fer").summary()["methods"]
    types = {"float32": "FP32", "int64": "INT64", "int32": "INT32", "bool": "BOOL"}
    for index, method in enumerate(methods):
        arrays = {key.split("/", 2)[2]: record[key] for key in record if key.startswith("1/input/")}
        heads = [
            {"name": key, "datatype": types[x.dtype.name], "shape": x.shape} for key, x in arrays.items()
        ]
        parameters = {"index": index} if len(methods) > 1 else {"binary_data_output": True}
        if method["state"]:
            parameters |= {"sequence_id": 7, "sequence_start": True, "sequence_end": False}
        outputs = [{"name": method["outputs"][0]["name"], "parameters": {"binary_data": False}}]
        body = {"id": "a\u00e9\n", "parameters": parameters, "outputs": outputs}
        pairs = list(zip(heads, arrays.values(), strict=True))
        yield json.dumps(body | {"inputs": [head | {"data": x.tolist()} for head, x in pairs]}).encode(), b""
        binary = [head | {"parameters": {"binary_data_size": x.nbytes}} for head, x in pairs]
        yield json.dumps(body | {"inputs": binary}).encode(), b"".join(x.tobytes() for x in arrays.values())


def test_requests():
    for name in "packed", "states", "methods":
        for path in (
            "/v2",
            "/v2/health/ready",
            "/metrics",
            f"/v2/models/{name}",
            f"/v2/models/{name}/versions/1/ready",
        ):
            keep("server", f"GET {path} HTTP/1.1\r\nHost: a\r\nConnection: keep-alive\r\n\r\n".encode())
        for text, data in _requests(name):
            keep("server", text + b"\0" + data if data else text)
            head = (
                f"POST /v2/models/{name}/infer HTTP/1.1\r\nInference-Header-Content-Length: {len(text)}\r\n"
            )
            body, packed = text + data, gzip.compress(text + data, mtime=0)
            for headers, rest in [
                (f"Expect: 100-continue\r\nContent-Length: {len(body)}", body),
                (f"Content-Encoding: gzip\r\nContent-Length: {len(packed)}", packed),
                ("Transfer-Encoding: chunked", b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)),
            ]:
                keep("server", f"{head}{headers}\r\n\r\n".encode() + rest)

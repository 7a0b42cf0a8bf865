"""Real `ferrule serve` processes for tests, and plain HTTP to talk to them."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

import ferrule
from support import command_path, parse_model


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)

    def error(self, status=400):
        assert self.status == status, self.body
        assert list(self.json()) == ["error"]
        return self.json()["error"]

    def data(self):
        """Of its first output."""
        assert self.status == 200, self.body
        return self.json()["outputs"][0]["data"]


@dataclass
class Server:
    port: int
    process: subprocess.Popen
    log_path: Path

    def log(self):
        return self.log_path.read_text()

    def client(self, **settings):
        return triton.InferenceServerClient(f"127.0.0.1:{self.port}", **settings)

    def connect(self, first_bytes=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(first_bytes)
        return connection

    def send(self, message):
        with self.connect(message) as connection:
            return read_answer(connection)

    def get(self, path, headers=None):
        return self.send(message("GET", path, headers=headers))

    def infer(self, model, body, headers=None):
        return self.send(infer_message(model, body, headers))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == f"ferrule_{name}" and labels.items() <= s.labels.items()
        )


@contextlib.contextmanager
def serving(*arguments, environment=None):
    """Gives a server once it listens, and checks at the end that it stops well."""
    with tempfile.NamedTemporaryFile("w") as log:
        command = [command_path(), "serve", *map(str, arguments), "--port", "0"]
        settings = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen(command, env=os.environ | (environment or {}), **settings) as process:
            try:
                line = process.stdout.readline()
                assert line.startswith("listening on http://127.0.0.1:"), Path(log.name).read_text()
                yield Server(int(line.rpartition(":")[2]), process, Path(log.name))
            finally:
                process.terminate()
        assert process.returncode == 0, Path(log.name).read_text()


def save_program(path, model, **options):
    ferrule.compile(parse_model(model) if isinstance(model, str) else model, **options).save(path)
    return path


def message(method, path, body=b"", headers=None):
    """A header whose value is None is left out."""
    fields = {"Host": "localhost", "Content-Length": len(body)} | (headers or {})
    lines = [f"{method} {path} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items() if v is not None)]
    return "\r\n".join([*lines, "", ""]).encode() + body


def infer_message(model, body, headers=None):
    """The body is bytes, text or what JSON can hold."""
    body = json.dumps(body) if isinstance(body, dict) else body
    body = body.encode() if isinstance(body, str) else body
    return message("POST", f"/v2/models/{quote(model)}/infer", body, headers)


def read_answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Answer(response.status, response.headers, response.read())


def json_input(name="x", data=(1, 2, 3), shape=(1, 3), datatype="FP32"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


AFFINE_REQUEST = {"inputs": [json_input()]}
AFFINE_ANSWER = [22.5, 27.5]


def triton_inputs(feeds, binary=True):
    return [
        triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary_data=binary
        )
        for name, array in feeds.items()
    ]


def triton_run(client, model, feeds, **settings):
    result = client.infer(model, triton_inputs(feeds), **settings)
    return {output["name"]: result.as_numpy(output["name"]) for output in result.get_response()["outputs"]}

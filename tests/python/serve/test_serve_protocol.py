"""The protocol, as tritonclient and plain HTTP see it."""

import json
import random
import struct

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
from servers import (
    AFFINE_ANSWER,
    AFFINE_REQUEST,
    infer_message,
    json_input,
    message,
    read_answer,
    save_program,
    serving,
    triton_inputs,
    triton_run,
)
from tritonclient.utils import InferenceServerException

from support import AFFINE, affine, floats

TYPES = {
    "FP16": ("float16", np.float16),
    "FP32": ("float", np.float32),
    "FP64": ("double", np.float64),
    "BF16": ("bfloat16", ml_dtypes.bfloat16),
    "BOOL": ("bool", np.bool_),
} | {name.upper(): (name, np.dtype(name).type) for n in (8, 16, 32, 64) for name in (f"int{n}", f"uint{n}")}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_program(folder / "affine.fer", AFFINE)
    save_program(folder / "pair.fer", "g (float s) => (float a, float b) { a = Neg(s) b = Add(s, s) }")
    for datatype, (name, _) in TYPES.items():
        save_program(folder / f"{datatype}.fer", f"g ({name}[N] x) => ({name}[N] y) {{ y = Identity(x) }}")
    with serving(folder) as started:
        yield started


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened


def hard_values(dtype):
    if dtype is np.bool_:
        return np.array([True, False, True])
    noise = np.frombuffer(np.random.default_rng(0).bytes(4000), dtype)
    if np.issubdtype(dtype, np.integer):
        return np.concatenate([noise, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)])
    limits = ml_dtypes.finfo(dtype)
    # The shortest text of this float32, read as a double, narrows to its neighbour.
    twice_rounded = np.uint32(0x15AE43FD).view(np.float32)
    special = [np.nan, np.inf, -np.inf, -0.0, 1, limits.max, limits.smallest_subnormal, twice_rounded]
    with np.errstate(invalid="ignore"):
        return np.concatenate([noise[~np.isnan(noise)], np.array(special, dtype)])


def test_health_and_metadata(server, client):
    assert client.is_server_live() and client.is_server_ready()
    assert server.get("/v2/health/live").json() == {"live": True}
    assert server.get("/v2/health/ready").json() == {"ready": True}
    assert client.is_model_ready("affine") and client.is_model_ready("affine", "1")
    assert not client.is_model_ready("affine", "2") and not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("affine", "1")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 2]}]
    assert client.get_model_config("affine")["input"] == [
        {"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 3]}
    ]
    assert {model["name"] for model in client.get_model_repository_index()} == {"affine", "pair", *TYPES}
    assert len(client.get_inference_statistics()["model_stats"]) == len(TYPES) + 2


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("datatype", [name for name in TYPES if name != "BF16"])
def test_every_type_comes_back_bit_for_bit(client, datatype, binary):
    x = hard_values(TYPES[datatype][1])
    wanted = [triton.InferRequestedOutput("y", binary_data=binary)]
    result = client.infer(datatype, triton_inputs({"x": x}, binary), outputs=wanted)
    assert ("data" not in result.get_output("y")) == binary
    assert result.as_numpy("y").dtype == x.dtype
    assert result.as_numpy("y").tobytes() == x.tobytes()


def test_bfloat16_in_both_forms(server, client):
    x = hard_values(ml_dtypes.bfloat16)
    assert triton_run(client, "BF16", {"x": x})["y"].astype(x.dtype).tobytes() == x.tobytes()
    given = json_input(data=x.astype(np.float32).tolist(), shape=x.shape, datatype="BF16")
    assert np.array(server.infer("BF16", {"inputs": [given]}).data(), x.dtype).tobytes() == x.tobytes()


def test_requested_outputs_keep_their_order_and_form(client):
    wanted = [triton.InferRequestedOutput("b", binary_data=False), triton.InferRequestedOutput("a")]
    identifier = 'q"\\\n\x00\u00e9\U0001f600'
    result = client.infer(
        "pair", triton_inputs({"s": floats(3).reshape(())}), outputs=wanted, request_id=identifier
    )
    assert result.get_response()["id"] == identifier
    assert result.get_response()["outputs"] == [
        {"name": "b", "datatype": "FP32", "shape": [], "data": [6]},
        {"name": "a", "datatype": "FP32", "shape": [], "parameters": {"binary_data_size": 4}},
    ]
    assert result.as_numpy("a") == -3


def test_many_requests_at_once_get_their_own_answers(server):
    batches = [np.full((1 + i % 4, 3), i, np.float32) for i in range(300)]
    with server.client(concurrency=100) as client:
        pending = [client.async_infer("affine", triton_inputs({"x": x})) for x in batches]
        for x, request in zip(batches, pending, strict=True):
            np.testing.assert_array_equal(request.get_result().as_numpy("y"), affine(x))


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests(client, algorithm):
    x = np.concatenate(
        [np.zeros(500_000, np.int32), hard_values(np.int32).repeat(100), np.ones(500_000, np.int32)]
    )
    settings = {"request_compression_algorithm": algorithm, "response_compression_algorithm": algorithm}
    np.testing.assert_array_equal(triton_run(client, "INT32", {"x": x}, **settings)["y"], x)


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [json_input(data=[[1, 2, 3]])]},
        {
            "inputs": [dict(reversed(json_input().items()))],
            "id": None,
            "outputs": None,
            "more": [{"a": [None]}],
        },
        {"inputs": [json_input()], "parameters": {"sequence_id": 0, "priority": 1, "content_type": "np"}},
        ' {\n"inputs" : [ {"name":"\\u0078", "shape":[1,3],'
        '"datatype":"FP32", "data":[ 1.0 , 2e0,0.3E+1 ]} ] } ',
    ],
)
def test_other_spellings_of_a_request(server, body):
    assert server.infer("affine", body).data() == AFFINE_ANSWER


def test_other_spellings_of_values(server):
    def echo(datatype, data):
        return server.infer(datatype, {"inputs": [json_input("x", data, [len(data)], datatype)]}).data()

    assert str(echo("FP32", ["NaN", "-Infinity", 1e-60])) == "[nan, -inf, 0.0]"
    assert echo("INT8", [-128.0, 1e2]) == [-128, 100]
    assert echo("BOOL", [1, 0]) == [True, False]
    assert echo("FP32", []) == []


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("", "expected '{' at byte 0"),
        ("{}", 'no "inputs"'),
        ('{"inputs": []} x', "the end of the JSON"),
        ('{"inputs": [], "id": "\\ud800"}', "surrogates"),
        ('{"more": ' + "[" * 40 + "]" * 40 + "}", "nested more than 32 deep"),
        ({"inputs": []}, '"x"'),
        ({"inputs": [json_input(), json_input()]}, "twice"),
        ({"inputs": [json_input("z")]}, '"z"'),
        ({"inputs": [json_input("")]}, "input 0: it has no name"),
        ({"inputs": [json_input(data=None)]}, "no data"),
        ({"inputs": [json_input(shape=None)]}, "no shape"),
        ({"inputs": [json_input(datatype="BYTES")]}, '"BYTES" is not supported'),
        ({"inputs": [json_input(datatype="FP64")]}, "float64"),
        ({"inputs": [json_input(shape=[3, 1])]}, '"x"'),
        ({"inputs": [json_input(shape=[-1, 3])]}, "a size must be a whole number"),
        ({"inputs": [json_input(shape=[1] * 13)]}, "more than 12 axes"),
        ({"inputs": [json_input(shape=[2**32, 0, 2**32])]}, "too large"),
        ({"inputs": [json_input(shape=[2**40, 3])]}, "has 3 entries, where its shape needs 3298534883328"),
        ({"inputs": [json_input(data=[1, 2, 3, 4])]}, "has 4 entries"),
        ({"inputs": [json_input(data=[[1], [2], [3]])]}, "where its shape needs 3"),
        ({"inputs": [json_input(data=[[[1, 2, 3]]])]}, "nested deeper"),
        ({"inputs": [json_input(data=[1, None, 3])]}, "expected a number"),
        ({"inputs": [json_input(data=[1, "2", 3])]}, "not a value of FP32"),
        ({"inputs": [json_input(data=[1, 2, 1e39])]}, "not a value of FP32"),
        ({"inputs": [json_input(data=[1, 2, 70000], datatype="FP16")]}, "not a value of FP16"),
        ({"inputs": [json_input(data=[1, 2, 256], datatype="UINT8")]}, "not a value of UINT8"),
        ({"inputs": [json_input(data=[1, 2, -1], datatype="UINT64")]}, "not a value of UINT64"),
        ({"inputs": [json_input(data=[1, 2, 2**63], datatype="INT64")]}, "not a value of INT64"),
        ({"inputs": [json_input(data=[1, 2, 2.5], datatype="INT32")]}, "not a value of INT32"),
        (AFFINE_REQUEST | {"outputs": [{"name": "y\0"}]}, 'there are "y"'),
        (AFFINE_REQUEST | {"outputs": [{"name": "y"}] * 2}, "requested twice"),
        (AFFINE_REQUEST | {"parameters": {"sequence_start": True}}, "need a sequence_id"),
        (AFFINE_REQUEST | {"parameters": {"sequence_id": "s" * 257}}, "longer than 256"),
        (AFFINE_REQUEST | {"parameters": {"index": 1}}, "none of the methods"),
    ],
)
def test_a_bad_request_fails_and_its_connection_lives(server, body, complaint):
    with server.connect(infer_message("affine", body)) as connection:
        assert complaint in read_answer(connection).error()
        connection.sendall(infer_message("affine", AFFINE_REQUEST))
        assert read_answer(connection).data() == AFFINE_ANSWER


@pytest.mark.parametrize(
    ("datatype", "claimed", "tail", "complaint"),
    [
        ("FP32", 8, bytes(8), "its shape needs 12 bytes"),
        ("FP32", 12, bytes(11), "has 11 left"),
        ("FP32", 12, bytes(14), "last 2 bytes belong to no input"),
        ("BOOL", 3, b"\0\1\2", "0 or 1"),
    ],
)
def test_bad_binary_data(server, datatype, claimed, tail, complaint):
    given = json_input(data=None, datatype=datatype) | {"parameters": {"binary_data_size": claimed}}
    text = json.dumps({"inputs": [given]}).encode()
    assert (
        complaint
        in server.infer("affine", text + tail, {"Inference-Header-Content-Length": len(text)}).error()
    )


@pytest.mark.parametrize("length", [1000, -1, "x", 2**64])
def test_a_bad_length_of_the_json(server, length):
    answer = server.infer("affine", AFFINE_REQUEST, {"Inference-Header-Content-Length": length})
    assert "Inference-Header-Content-Length" in answer.error()


def test_damaged_requests_are_taken_only_if_they_are_json(server):
    whole = json.dumps(AFFINE_REQUEST | {"id": "a\n\u00e9", "more": [-1.5e-7, {"b": [True, None]}]}).encode()
    chance = random.Random(0)
    statuses = []
    with server.connect() as connection:
        for _ in range(1500):
            at = chance.randrange(len(whole))
            body = (
                whole[:at]
                + bytes([chance.choice(b'{}[],:"\\-+.0e1 \0nu')])
                + whole[at + chance.randrange(3) :]
            )
            connection.sendall(infer_message("affine", body))
            answer = read_answer(connection)
            statuses.append(answer.status)
            if answer.status == 200:
                assert answer.json().get("id") == json.loads(body).get("id")
                x = floats(json.loads(body)["inputs"][0]["data"])
                np.testing.assert_allclose(answer.data(), affine(x).ravel(), rtol=1e-6)
    assert set(statuses) == {200, 400}


def test_what_is_not_supported_says_so(client):
    inputs = triton_inputs({"x": floats([1, 2, 3])})
    shared = triton.InferInput("x", [1, 3], "FP32").set_shared_memory("region", 12)
    for attempt in (
        lambda: client.infer("affine", [shared]),
        lambda: client.infer("affine", inputs, outputs=[triton.InferRequestedOutput("y", class_count=2)]),
        lambda: client.register_system_shared_memory("region", "/key", 12),
        lambda: client.unload_model("affine"),
    ):
        with pytest.raises(InferenceServerException, match="not supported"):
            attempt()


def test_wrong_paths_and_methods(server):
    assert '"affine"' in server.infer("other", AFFINE_REQUEST).error(404)
    assert "/v2/models/NAME/infer" in server.get("/v1/models/affine").error(404)
    assert server.get("/v2/models/affine/infer").headers["Allow"] == "POST"
    assert "takes GET" in server.send(message("DELETE", "/v2/models/affine")).error(405)


def test_metrics_and_statistics_count_requests(server, client):
    def counts():
        return np.array(
            [
                server.metric("requests_total", model="affine", status="200"),
                server.metric("request_seconds_bucket", model="affine", le="+Inf"),
                client.get_inference_statistics("affine")["model_stats"][0]["inference_stats"]["success"][
                    "count"
                ],
                server.metric("requests_total", model="affine", status="400"),
                server.metric("refused_requests_total"),
            ]
        )

    before = counts()
    for model, body in [("affine", AFFINE_REQUEST)] * 3 + [("affine", "{")] * 2 + [("other", "")]:
        server.infer(model, body)
    assert list(counts() - before) == [3, 3, 3, 2, 1]


def test_binary_outputs_for_a_json_request(server):
    answer = server.infer("affine", AFFINE_REQUEST | {"parameters": {"binary_data_output": True}})
    assert answer.body[int(answer.headers["Inference-Header-Content-Length"]) :] == struct.pack(
        "<2f", *AFFINE_ANSWER
    )

"""Which files are served, under which names, and by which runners."""

from pathlib import Path

import numpy as np
import onnx.compose
import pytest
import tritonclient.http as triton
from servers import (
    AFFINE_ANSWER,
    AFFINE_REQUEST,
    json_input,
    save_program,
    serving,
    triton_inputs,
    triton_run,
)

from support import (
    ACCUMULATE,
    AFFINE,
    HOSTILE_NAME,
    affine,
    assert_agrees,
    assert_safe_on_a_terminal,
    command_error,
    floats,
    parse_model,
    reference_session,
    run_command,
    run_reference,
    save_model,
)

NEGATE = "g (float[N, 3] x) => (float[N, 3] y) { y = Neg(x) }"

TOKENS = """g (int64[B, S] input_ids, int64[B, S] attention_mask) => (float[B, S, 2] y)
    <float[4, 2] table = {1, 2, 3, 4, 5, 6, 7, 8}, float[2, 2] w = {1, -1, 2, 1},
     int64[1] last = {2}, int64[1] along = {1}> {
    embedded = Gather(table, input_ids)
    weights = Cast<to = 1>(attention_mask)
    column = Unsqueeze(weights, last)
    kept = Mul(embedded, column)
    context = ReduceSum(kept, along)
    mixed = Add(embedded, context)
    y = MatMul(mixed, w)
}"""


def test_a_folder_prefers_programs_to_their_sources(folder):
    save_program("a.fer", AFFINE)
    save_model("a.onnx", NEGATE)
    save_model("b.onnx", NEGATE)
    Path("notes.txt").touch()
    with serving(folder) as server:
        assert server.infer("a", AFFINE_REQUEST).data() == AFFINE_ANSWER
        assert server.infer("b", AFFINE_REQUEST).data() == [-1, -2, -3]


def test_overwriting_a_served_file_is_harmless(folder):
    with serving(save_program("model.fer", AFFINE), "--name", "affine") as server:
        Path("model.fer").write_bytes(b"")
        assert server.infer("affine", AFFINE_REQUEST).data() == AFFINE_ANSWER


@pytest.mark.parametrize(
    ("flag", "runner"),
    [
        ("light", "LightRunner"),
        ("model", "ModelRunner"),
        ("hostConcatRunner", "HostConcatRunner"),
        ("fusion", "FusionRunner"),
        ("pack", "PackRunner"),
    ],
)
def test_any_runner_can_be_asked_for(folder, flag, runner):
    with serving(save_program("affine.fer", AFFINE), "--runner", flag) as server:
        assert f"affine: {runner}" in server.log()
        assert server.infer("affine", AFFINE_REQUEST).data() == AFFINE_ANSWER


def test_a_delegate_gets_a_local_worker(folder):
    flags = ["--backend", "remote", "--place", "*=remote", "--token", "t"]
    with serving(save_model("affine.onnx", AFFINE), *flags) as server:
        assert "local worker" in server.log()
        assert server.infer("affine", AFFINE_REQUEST, {"Authorization": "Bearer t"}).data() == AFFINE_ANSWER


def test_a_fallback_is_logged(folder):
    flags = ["--backend", "remote", "--place", "*=remote", "--fallback", "--remote", "unix:nobody.sock"]
    with serving(save_model("affine.onnx", AFFINE), *flags) as server:
        assert "warning: the CPU runs the program's fallback" in server.log()
        assert server.infer("affine", AFFINE_REQUEST).data() == AFFINE_ANSWER


def test_requests_are_merged_and_a_fixed_batch_takes_any_rows(folder):
    save_program("affine.fer", AFFINE, shapes={"x": (4, 3)})
    with (
        serving("affine.fer", "--batch-timeout", 60, "--workers", 1) as server,
        server.client(concurrency=2) as client,
    ):
        assert client.get_model_metadata("affine")["inputs"][0]["shape"] == [-1, 3]
        batches = [floats([1, 2, 3]), np.ones((3, 3), np.float32)]
        pending = [client.async_infer("affine", triton_inputs({"x": x})) for x in batches]
        for x, request in zip(batches, pending, strict=True):
            np.testing.assert_array_equal(request.get_result().as_numpy("y"), affine(x))
        assert server.metric("batches_total") == 1


@pytest.mark.parametrize("drops", [False, True])
def test_padded_positions_keep_their_values_unless_they_are_dropped(folder, drops):
    feeds = {
        "input_ids": np.array([[1, 2, 3], [3, 1, 1]]),
        "attention_mask": np.array([[1, 1, 1], [1, 0, 0]]),
    }
    expected = run_reference(reference_session(parse_model(TOKENS)), feeds)
    if drops:
        expected["y"][1, 1:] = 0
    with (
        serving(save_program("tokens.fer", TOKENS), *["--drop-padding"] * drops) as server,
        server.client() as client,
    ):
        assert "tokens: PackRunner" in server.log()
        assert_agrees(triton_run(client, "tokens", feeds), expected)


def test_a_client_picks_one_of_several_methods(folder):
    run_command(
        "compile", save_model("affine.onnx", AFFINE), save_model("negate.onnx", NEGATE), "-o", "both.fer"
    )
    x = floats([1, 2, 3])
    with serving("both.fer") as server, server.client() as client:
        metadata = client.get_model_metadata("both")
        assert [port["name"] for port in metadata["inputs"]] == ["graph0/x", "graph1/x"]
        assert metadata["parameters"] == {"runner": "FusionRunner", "graph0": "affine", "graph1": "negate"}
        assert_agrees(triton_run(client, "both", {"graph1/x": x}), {"graph1/y": -x})
        assert_agrees(triton_run(client, "both", {"affine/x": x}), {"affine/y": affine(x)})
        assert_agrees(triton_run(client, "both", {"x": x, "index": np.uint32([1])}), {"y": -x})
        wanted = [triton.InferRequestedOutput("graph1/y")]
        for index in (1, "negate"):
            got = triton_run(client, "both", {"x": x}, parameters={"index": index}, outputs=wanted)
            assert_agrees(got, {"graph1/y": -x})
        assert "several methods" in server.infer("both", AFFINE_REQUEST).error()
        assert '1 or "negate"' in server.infer("both", AFFINE_REQUEST | {"parameters": {"index": 2}}).error()
        assert server.infer("both", {"inputs": [json_input("graph1/x")], "parameters": {"index": 0}}).error()
    with serving("both.fer", "--method", "negate") as server:
        assert server.infer("both", AFFINE_REQUEST).data() == [-1, -2, -3]


def test_a_sequence_of_one_of_several_methods(folder):
    sources = [save_model("affine.onnx", AFFINE), save_model("sum.onnx", ACCUMULATE)]
    run_command("compile", *sources, "--state", "h_out=h_in", "-o", "both.fer")
    with serving("both.fer") as server, server.client() as client:
        for call in (1, 2):
            got = triton_run(client, "both", {"sum/x": floats(1, 2)}, sequence_id=5, sequence_start=call == 1)
            assert_agrees(got, {"sum/y": floats(-1, -2) * call})


def test_hostile_names_stay_text(folder):
    name = HOSTILE_NAME + "?#%41+ "
    save_program(f"{name}.fer", onnx.compose.add_prefix(parse_model(AFFINE), HOSTILE_NAME))
    x = floats([1, 2, 3])
    with serving(folder) as server, server.client() as client:
        metadata = client.get_model_metadata(name)
        assert (metadata["name"], metadata["inputs"][0]["name"]) == (name, HOSTILE_NAME + "x")
        assert_agrees(triton_run(client, name, {HOSTILE_NAME + "x": x}), {HOSTILE_NAME + "y": affine(x)})
        assert_safe_on_a_terminal(server.infer(name, AFFINE_REQUEST).error())
        assert_safe_on_a_terminal(server.infer("\r\nX: y", AFFINE_REQUEST).error(404))
        assert_safe_on_a_terminal(server.log())
        assert server.metric("requests_total", model=server.log().partition(": ModelRunner")[0]) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["missing.fer"], 1, "missing.fer"),
        (["damaged.fer"], 1, "damaged.fer"),
        (["empty"], 1, "has no .fer or .onnx file"),
        (["a.fer", "a.fer"], 2, 'would both be the model "a"'),
        (["a.fer", "damaged.fer", "--name", "b"], 2, "--name suits one model"),
        (["a.fer", "--state", "y=x"], 2, "already compiled"),
        (["a.fer", "--runner", "fast"], 2, "--runner takes light"),
        (["a.fer", "--batch-timeout", "-1"], 2, "--batch-timeout takes"),
        (["a.fer", "--max-body", "much"], 2, "--max-body takes a size"),
        (["a.fer", "--token", ""], 2, "the token is empty"),
    ],
)
def test_a_server_that_cannot_start_says_why(folder, arguments, status, complaint):
    Path("damaged.fer").write_bytes(Path(save_program("a.fer", AFFINE)).read_bytes()[:100])
    Path("empty").mkdir()
    assert complaint in command_error("serve", *arguments, "--port", "0", status=status, timeout=60)

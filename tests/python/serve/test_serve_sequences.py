"""State that the server keeps for its clients."""

import numpy as np
import pytest
from servers import json_input, save_program, serving, triton_run

from real_models import folder_case
from support import LOOKUP, STATE, assert_agrees, available, reference_session, run_reference, wait_until


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return save_program(tmp_path_factory.mktemp("models") / "lookup.fer", LOOKUP, state=STATE)


def step(server, sequence, start=False, end=False, index=0, **fields):
    """Its output is 10 more than the number of the sequence's calls that succeeded."""
    parameters = {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
    inputs = [json_input("index", [index], [1], "INT64")]
    return server.infer("lookup", {"inputs": inputs, "parameters": parameters} | fields)


def test_interleaved_streams_of_a_voice_detector_match_onnx_runtime():
    path = available(folder_case, "silero_vad").path
    session = reference_session(path)
    noise = np.random.default_rng(0)
    states = dict.fromkeys([7, "7", 2**64 - 1], np.zeros((2, 1, 128), np.float32))
    with serving(path, "--state", "stateN=state", "--const", "sr=16000") as server, server.client() as client:
        assert "sequence_batching" in client.get_model_config("silero_vad")
        for call in range(8):
            for sequence, state in states.items():
                audio = noise.normal(0, 0.2, (1, 576)).astype(np.float32)
                expected = run_reference(session, {"input": audio, "state": state, "sr": np.array(16000)})
                states[sequence] = expected.pop("stateN")
                flags = {"sequence_id": sequence, "sequence_start": call == 0, "sequence_end": call == 7}
                assert_agrees(triton_run(client, "silero_vad", {"input": audio}, **flags), expected)
        assert server.metric("open_sequences") == 0


def test_starting_restarting_and_ending(program):
    with serving(program) as server:
        assert "sequence_start" in step(server, 1).error()
        assert [step(server, 1, start=start).data() for start in (True, False, True)] == [[11], [12], [11]]
        assert [step(server, none).data() for none in (0, "", 0)] == [[11]] * 3
        assert step(server, 1, end=True).data() == [12]
        assert "not open" in step(server, 1).error()


def test_a_request_that_fails_changes_no_sequence(program):
    with serving(program) as server:
        assert step(server, "a", start=True, index=9).error()
        assert "not open" in step(server, "a").error()
        assert step(server, "a", start=True).data() == [11]
        for fault in ({"index": 9}, {"outputs": [{"name": "other"}]}):
            for flags in ({}, {"start": True}, {"end": True}):
                assert step(server, "a", **flags, **fault).error()
        assert step(server, "a").data() == [12]


def test_the_limit_on_open_sequences(program):
    with serving(program, "--max-sequences", 2) as server:
        assert [step(server, sequence, start=True).data() for sequence in (1, 2, 2)] == [[11]] * 3
        assert "--max-sequences is 2" in step(server, 3, start=True).error(503)
        assert step(server, 1, end=True).data() == [12]
        assert step(server, 3, start=True).data() == [11]


def test_an_idle_sequence_ends(program):
    with serving(program, "--sequence-timeout", 0.05) as server:
        assert step(server, 1, start=True).data() == [11]
        wait_until(lambda: server.metric("open_sequences") == 0)
        assert "idle for 0.05 s" in step(server, 1).error()

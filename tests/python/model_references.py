"""ONNX Runtime's results on the real models, computed once for all the tests that compare with them."""

import functools

import numpy as np

from real_models import folder_case, minilm_case
from support import assert_agrees, reference_session, run_reference

CALLS = 8
MINILM_SIZES = [(1, 128), (2, 7), (3, 33), (1, 1), (4, 16), (1, 128)]


@functools.cache
def reference_calls(name):
    """The fresh inputs of each call, and the oracle's outputs when it is fed its own state."""
    case = folder_case(name)
    session, rng = reference_session(case.path), np.random.default_rng(1)
    calls, state = [], {}
    for _ in range(CALLS):
        inputs = case.inputs(rng)
        outputs = run_reference(session, inputs | state)
        state = {into: outputs[source] for source, into in case.state.items()}
        calls.append((inputs, outputs))
    return calls


@functools.cache
def minilm_calls():
    session, rng = reference_session(minilm_case().path), np.random.default_rng(1)
    calls = []
    for batch, length in MINILM_SIZES:
        inputs = minilm_case(batch, length).inputs(rng)
        inputs["attention_mask"][1:, length // 2 + 1 :] = 0
        inputs["token_type_ids"][:, length // 2 :] = 1
        calls.append((inputs, run_reference(session, inputs)))
    return calls


def assert_calls_agree(instance, name, calls=CALLS):
    case, state = folder_case(name), {}
    for inputs, expected in reference_calls(name)[:calls]:
        outputs = instance.run(inputs | state)
        assert_agrees(outputs, expected, case.tolerance)
        state = {into: outputs[source] for source, into in case.state.items()}


def assert_calls_agree_with_state_kept(instance, name, calls=CALLS):
    case = folder_case(name)
    for inputs, expected in reference_calls(name)[:calls]:
        outputs = instance.run(case.without_state(inputs))
        assert not outputs.keys() & case.state.keys()
        outputs |= {source: instance.state[into] for source, into in case.state.items()}
        assert_agrees({key: outputs[key] for key in expected}, expected, case.tolerance)

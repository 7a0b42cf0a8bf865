import numpy as np
import pytest

import ferrule
from real_models import every_folder_model, folder_case

STATEFUL = [name for name in every_folder_model() if folder_case(name).state]


def feeds_of(case, rng):
    return case.without_state(case.inputs(rng))


@pytest.mark.parametrize("name", STATEFUL)
def test_a_restored_stream_continues_bit_for_bit(name):
    case, rng = folder_case(name), np.random.default_rng(0)
    program = ferrule.compile(case.path, state=case.state)
    first, second = program.instance(), ferrule.load(bytes(program)).instance()
    for _ in range(5):
        first.run(feeds_of(case, rng))
    # An odd number of calls apart, in case anything alternates from call to call.
    for _ in range(2):
        second.run(feeds_of(case, rng))
    second.restore_state(first.save_state())
    for _ in range(20):
        feeds = feeds_of(case, rng)
        for ours, theirs in zip(first.run(feeds).values(), second.run(feeds).values(), strict=True):
            assert ours.tobytes() == theirs.tobytes()
    assert first.save_state() == second.save_state()


@pytest.mark.parametrize("name", STATEFUL[1:])
def test_another_models_state_is_refused(name):
    cases = [folder_case(STATEFUL[0]), folder_case(name)]
    ours, theirs = (ferrule.compile(case.path, state=case.state).instance() for case in cases)
    ours.run(feeds_of(cases[0], np.random.default_rng(0)))
    before = ours.save_state()
    for wrong, message in [(theirs.save_state(), "another program"), (b"", "not a saved"), ("x", "be bytes")]:
        with pytest.raises(ferrule.Error, match=message):
            ours.restore_state(wrong)
    assert ours.save_state() == before

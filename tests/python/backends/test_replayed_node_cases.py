"""The onnx package's cases for single operators, with all that a backend supports pinned to it."""

import pytest
from graphs import assert_same, runtime
from test_node_cases import DISPUTED, SUPPORTED

import ferrule
from node_cases import assert_passes, data_sets

# With the release of onnx that scripts/requirements.txt names.
LEAST_TAKEN = {"xnnpack": 1000, "vulkan": 1700, "remote": 1850}


def assert_expected(case, inputs, got, expected):
    """Within ONNX's tolerance, which is for each element, or else Ferrule's, which is for the largest."""
    named = dict(zip((value.name for value in case.model.graph.output), got, strict=True))
    if case.name == DISPUTED:
        expected = runtime(
            case.model, dict(zip((x.name for x in case.model.graph.input), inputs, strict=True))
        )
    try:
        assert_passes(case, got, expected)
    except AssertionError:
        assert_same(named, expected)


def replay(case, backend):
    """Whether the backend took a part of it. If not, the CPU's own replay has covered it."""
    prepared = ferrule.onnx_backend.prepare(case.model, place={"*": f"{backend}?"})

    def is_taken():
        return any(backend in program.summary()["backends"] for program in prepared.programs)

    # Where an input settles axes, there is no program before the first call.
    if prepared.programs and not is_taken():
        return False
    for inputs, expected in data_sets(case):
        assert_expected(case, inputs, prepared.run(inputs), expected)
    return is_taken()


@pytest.mark.filterwarnings("error::ferrule.CompileWarning")
def test_every_case_that_a_backend_takes_gives_the_expected_values(backend):
    taken, failures = 0, []
    for case in SUPPORTED:
        try:
            taken += replay(case, backend)
        except (AssertionError, ferrule.Error) as failure:
            failures.append(f"{case.name}: {' '.join(str(failure).split())[:300]}")
    assert not failures, "\n".join([f"{len(failures)} failed, and {taken} passed", *failures])
    print(f"{backend} took {taken} of {len(SUPPORTED)}")
    assert taken >= LEAST_TAKEN[backend]

"""The onnx package's own cases for single operators. Each either passes or is refused by name."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np
import onnx
import pytest
from graphs import assert_same, runtime
from onnx.backend.test.case.test_case import TestCase as Case

import ferrule
from node_cases import assert_passes, data_sets, load_cases, verdict

UNSUPPORTED_OPERATORS = set(
    """
    ImageDecoder RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer
    """.split()  # noqa: SIM905
)

# The position of each operator's input that gives axes.
AXES_INPUTS = {"Pad": 3, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1, "Reduce": 1}

# These ask for each element to be relatively exact, and Ferrule meets only its own rule, which is relative to
# the largest. They hold a logarithm of almost 1, GELU's tail near 0, or a chain of roundings to 16 bits.
# The inverse DFT's expected values hold 2e-7 of rounding where the exact result, and Ferrule's, is 0.
ABSOLUTELY_CLOSE = re.compile(
    r"test_(logsoftmax_small_log_probability_float(32|64)_axis_(-1|0|1)_expanded(_ver18)?"
    r"|dft_inverse(_opset19)?"
    r"|geglu(_approximate_none|_float16)?(_expanded)?"
    r"|attention_4d_causal_fp16_expanded)"
)

# Its expected values count the part of a window past the input as padding, although it has none. ONNX Runtime
# leaves that part out, as corners/avgpool_ceil_counts_pad.onnxtxt needs.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

# With the release of onnx that scripts/requirements.txt names.
LEAST_PASSING = 1939


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def operators_of(case: Case) -> set[str]:
    return {node.op_type for node in all_nodes(case.model.graph)}


def settles_axes(graph: onnx.GraphProto) -> set[str]:
    """The values whose elements decide some operator's axes."""
    names = set()
    if any(node.op_type == "Squeeze" and len(node.input) == 1 for node in all_nodes(graph)):
        # Such a Squeeze finds its axes in a shape, which in AffineGrid's expansion this input sets.
        names.add("size")
    for node in reversed(graph.node):
        position = AXES_INPUTS.get("Reduce" if node.op_type.startswith("Reduce") else node.op_type)
        if position is not None:
            names.update(node.input[position : position + 1])
        if names.intersection(node.output) and node.op_type not in ("Shape", "Size"):
            names.update(node.input)
    return names


def run_case(case: Case, inputs: list[np.ndarray], optimize: bool = True) -> dict[str, np.ndarray]:
    prepared = ferrule.onnx_backend.prepare(case.model, optimize=optimize)
    outputs = prepared.run(inputs)
    assert set(prepared.constant_inputs) <= settles_axes(case.model.graph)
    return dict(zip((value.name for value in case.model.graph.output), outputs, strict=True))


def draws_at_random(case: Case) -> bool:
    return any(name == "Bernoulli" or name.startswith("Random") for name in operators_of(case))


CASES = load_cases()
REFUSED = [case for case in CASES if operators_of(case) & UNSUPPORTED_OPERATORS]
RANDOM = [case for case in CASES if draws_at_random(case)]
TRAINING = [c for c in CASES if c.name.startswith("test_training_dropout") and "zero_ratio" not in c.name]
SET_APART = {case.name for case in REFUSED + RANDOM + TRAINING}
SUPPORTED = [case for case in CASES if case.name not in SET_APART]


def name_of(case: Case) -> str:
    return case.name.removeprefix("test_")


@pytest.mark.filterwarnings("error::ferrule.CompileWarning")
@pytest.mark.parametrize("case", SUPPORTED, ids=name_of)
def test_gives_the_expected_values(case: Case) -> None:
    for (inputs, expected), optimize in itertools.product(data_sets(case), (False, True)):
        got = run_case(case, inputs, optimize)
        if case.name == DISPUTED:
            feeds = dict(zip((value.name for value in case.model.graph.input), inputs, strict=True))
            assert_same(got, runtime(case.model, feeds))
        elif ABSOLUTELY_CLOSE.fullmatch(case.name):
            assert_same(got, expected)
        else:
            assert_passes(case, list(got.values()), expected)


def test_enough_pass_at_their_own_tolerance() -> None:
    passed = sum(verdict(case)[0] == "passed" for case in CASES)
    assert passed >= LEAST_PASSING, f"{passed} of {len(CASES)}"


@pytest.mark.parametrize("case", REFUSED, ids=name_of)
def test_names_the_operators_that_it_lacks(case: Case) -> None:
    with pytest.raises(ferrule.Error, match="unsupported operator") as refusal:
        ferrule.onnx_backend.prepare(case.model)
    for name in operators_of(case) & UNSUPPORTED_OPERATORS:
        assert f" {name} (" in str(refusal.value)


@pytest.mark.parametrize("case", RANDOM, ids=name_of)
def test_draws_values_that_the_case_could_have_drawn(case: Case) -> None:
    """The expected values are one run of NumPy's generator, which the specification does not ask for."""
    inputs, expected = next(iter(data_sets(case)))
    got = list(run_case(case, inputs).values())
    assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in expected]
    assert set(np.unique(got[0])) == {0, 1}


@pytest.mark.parametrize("case", TRAINING, ids=name_of)
def test_refuses_to_train(case: Case) -> None:
    with pytest.raises(ferrule.Error, match="Dropout in training mode"):
        run_case(case, next(iter(data_sets(case)))[0])

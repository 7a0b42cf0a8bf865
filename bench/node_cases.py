"""Counts the node cases of the installed onnx package that Ferrule passes, at ONNX's own tolerance.

The cases are those in the default domain whose inputs and outputs are tensors of ordinary types.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx.backend.test.case.node
from numpy.typing import NDArray
from onnx.backend.test.case.test_case import TestCase as Case
from onnx.backend.test.runner import Runner

import ferrule
import ferrule.onnx_backend

ORDINARY_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}

DataSet = tuple[list[NDArray[Any]], list[NDArray[Any]]]


def is_selected(model: onnx.ModelProto) -> bool:
    graph = model.graph
    return not any(node.domain for node in graph.node) and all(
        value.type.tensor_type.elem_type in ORDINARY_TYPES for value in [*graph.input, *graph.output]
    )


def load_cases() -> list[Case]:
    # Older releases store the cases as files too, but every one can build them in memory.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.case.node.collect_testcases(None)
    return sorted((case for case in cases if case.model and is_selected(case.model)), key=lambda c: c.name)


def data_sets(case: Case) -> list[DataSet]:
    def as_arrays(values: Sequence[Any]) -> list[NDArray[Any]]:
        return [
            onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
            for x in values
        ]

    assert case.data_sets
    return [(as_arrays(inputs), as_arrays(outputs)) for inputs, outputs in case.data_sets]


def assert_passes(case: Case, got: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> None:
    """As ONNX's own runner compares, except that integers must be equal."""
    Runner.assert_similar_outputs(expected, got, case.rtol, case.atol)
    for ours, theirs in zip(got, expected, strict=True):
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)


def verdict(case: Case) -> tuple[str, str]:
    """One of "passed", "refused" and "differed", and the reason."""
    assert case.model
    try:
        prepared = ferrule.onnx_backend.prepare(case.model)
        for inputs, outputs in data_sets(case):
            assert_passes(case, prepared.run(inputs), outputs)
    except ferrule.Error as error:
        return "refused", str(error).partition("\n")[0]
    except AssertionError as error:
        lines = [line for line in str(error).split("\n") if line.startswith(("Mismatched", "Max"))]
        return "differed", "; ".join(lines) or " ".join(str(error).split())
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refusals", action="store_true", help="list the refused cases too")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for case in load_cases():
        result, reason = verdict(case)
        counts[result] += 1
        if result == "differed" or (result == "refused" and arguments.refusals):
            print(f"{result} {case.name}: {reason}")
    print(
        f"onnx {onnx.__version__}: of {counts.total()} cases, {counts['passed']} passed, "
        f"{counts['refused']} were refused and {counts['differed']} differed"
    )
    return 1 if counts["differed"] else 0


if __name__ == "__main__":
    sys.exit(main())

"""Random graphs give what ONNX Runtime gives.

FERRULE_GRAPH_SEEDS=1000:5000 tries those seeds in place of the usual few.
"""

import numpy as np
import onnx.printer
import pytest
from random_models import random_case, run_with_state

import ferrule
from seeded import seeds
from support import assert_agrees

SEEDS = seeds(60)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_the_reference(seed):
    case = random_case(seed)
    print(onnx.printer.to_text(case.model.graph), case.dims, case.state)
    for optimize in (False, True):
        instance = ferrule.compile(case.model, dims=case.dims, state=case.state, optimize=optimize).instance()
        for index in [*range(len(case.calls)), 2, 0]:
            print(f"{optimize=}, call {index}")
            # A column-major input is copied into the arena, where it must outlast any growth.
            order = "F" if (seed + index) % 3 == 0 else "C"
            inputs = {name: np.array(array, order=order) for name, array in case.calls[index].items()}
            outputs = run_with_state(instance, inputs, case.state)
            reference = case.references[index]
            assert_agrees({name: outputs[name] for name in reference}, reference)
            for name, array in inputs.items():
                np.testing.assert_array_equal(array, case.calls[index][name], "a call changed its input")

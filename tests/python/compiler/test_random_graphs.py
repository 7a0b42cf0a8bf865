"""Random graphs give what ONNX Runtime gives.

FERRULE_GRAPH_SEEDS=1000:5000 tries those seeds in place of the usual few.
"""

import numpy as np
import onnx.printer
import pytest
from random_models import random_case

import ferrule
from seeded import seeds
from support import assert_agrees

SEEDS = seeds(60)


def call(instance, inputs, state):
    """Runs one call, with the state set from `inputs` and returned among the outputs."""
    if state:
        instance.state = {name: inputs[name] for name in state.values()}
    outputs = instance.run({name: array for name, array in inputs.items() if name not in state.values()})
    return outputs | {output: instance.state[name] for output, name in state.items()}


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
            outputs = call(instance, inputs, case.state)
            reference = case.references[index]
            assert_agrees({name: outputs[name] for name in reference}, reference)
            for name, array in inputs.items():
                np.testing.assert_array_equal(array, case.calls[index][name], "a call changed its input")

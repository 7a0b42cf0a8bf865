"""Random graphs, cut at random between a backend and the CPU, give what ONNX Runtime gives.

FERRULE_GRAPH_SEEDS=1000:5000 tries those seeds in place of the usual few.
"""

import random

from random_models import random_case, run_with_state

import ferrule
from seeded import seeds
from support import assert_agrees

SEEDS = seeds(30)


def replay(seed, backend):
    """Returns how many subgraphs the backend had."""
    case, draw = random_case(seed), random.Random(seed)
    share = draw.choice([0.3, 0.7, 0.95])
    names = [node.name or node.output[0] for node in case.model.graph.node]
    options = {"place": {name: f"{backend}?" for name in names if draw.random() < share}, "state": case.state}
    if draw.random() < 0.5:
        order, options["dims"] = [*range(len(case.calls)), 2, 0], case.dims
    else:
        order, options["shapes"] = [2, 2], {name: array.shape for name, array in case.calls[2].items()}
    program = ferrule.compile(case.model, optimize=draw.random() < 0.7, **options)
    instance = program.instance()
    for index in order:
        outputs, reference = run_with_state(instance, case.calls[index], case.state), case.references[index]
        assert_agrees({name: outputs[name] for name in reference}, reference)
    return program.summary()["backends"].get(backend, {}).get("subgraphs", 0)


def test_random_cuts_agree_with_the_reference(backend):
    subgraphs, failures = 0, []
    for seed in SEEDS:
        try:
            subgraphs += replay(seed, backend)
        except (AssertionError, ferrule.Error) as failure:
            failures.append(f"seed {seed}: {' '.join(str(failure).split())[:300]}")
    assert not failures, "\n".join(failures)
    assert subgraphs >= len(SEEDS) // 2

"""Which graphs keep the rows of a batch apart, at an open batch and at a fixed one."""

import contextlib

import numpy as np
import pytest
from graphs import noise
from random_models import random_case

import ferrule
from ferrule.runners import ModelRunner
from support import assert_agrees, reference_session, run_reference, with_weights

CONSTANTS = """int64[1] axis0 = {0}, int64[1] axis1 = {1}, int64[1] last = {-1}, int64[1] before = {-99},
        int64 two = {2},
    int64[2] pairs = {-1, 2}, int64[2] sixes = {-1, 6}, int64[2] by_columns = {6, -1},
        int64[3] halves = {2, -1, 3},
    bool yes = {1}, float zero = {0}"""
BRANCHES = "then_branch = a () => (p) {{ p = {} }}, else_branch = b () => (q) {{ q = Neg(x) }}"
BODY = "body = each (int64 i, bool go, float[?, 6] h) => (on, next) {{ on = Identity(go) next = {} }}"

APART = {
    "dense": "y = MatMul(x, w)",
    "shared_operand": "y = Add(x, shared)",
    "merged_and_split": "flat = Reshape(x, pairs) soft = Softmax(flat) y = Reshape(soft, sixes)",
    "turned": "turned = Transpose(x) y = MatMul(w, turned)",
    "repeated": "whole = Shape(x) each = Expand(shared, whole) y = Concat<axis = 1>(x, each)",
    "sorted": "y, places = TopK(x, axis1)",
    "picked": "places = ArgMax<axis = 1>(x) y = GatherElements<axis = 1>(x, places)",
    "scattered": """places = ArgMax<axis = 1>(x) least = ReduceMin(x, axis1)
        y = ScatterElements<axis = 1>(x, places, least)""",
    "recurrent": """steps = Unsqueeze(x, axis0) all, y = RNN<hidden_size = 6>(steps, cell, cell)""",
    "branch_on_shared": "most = ReduceMax<keepdims = 0>(shared) holds = Less(zero, most) "
    f"y = If<{BRANCHES.format('Relu(x)')}>(holds)",
    "loop": f"y = Loop<{BODY.format('MatMul(h, w)')}>(two, yes, x)",
}

MIXED = {
    "softmax": "y = Softmax<axis = 0>(x)",
    "total": "total = ReduceSum(x) y = Mul(x, total)",
    "similarity": "turned = Transpose(x) pairwise = MatMul(x, turned) y = MatMul(pairwise, x)",
    "running": "nothing = Sub(two, two) y = CumSum(x, nothing)",
    "reversed": "y = Slice(x, last, before, axis0, last)",
    "regrouped": "columns = Reshape(x, by_columns) y = Transpose(columns)",
    "halved": "split = Reshape(x, halves) soft = Softmax<axis = 0>(split) y = Reshape(soft, sixes)",
    "stacked": "y = Concat<axis = 0>(x, x)",
    "first_row": "first = Gather(x, axis0) y = Add(x, first)",
    "picked_rows": "places = ArgMax<axis = 0>(x) y = GatherElements<axis = 0>(x, places)",
    "by_place": "n = Shape<end = 1>(x) rows = Slice(w, axis0, n, axis0) y = Add(x, rows)",
    "found": "positive = Relu(x) y = NonZero(positive)",
    "branch_on_data": "most = ReduceMax<keepdims = 0>(x) holds = Less(zero, most) "
    f"y = If<{BRANCHES.format('Relu(x)')}>(holds)",
    "mixing_branch": "most = ReduceMax<keepdims = 0>(shared) holds = Less(zero, most) "
    f"y = If<{BRANCHES.format('Softmax<axis = 0>(x)')}>(holds)",
    "mixing_loop": f"y = Loop<{BODY.format('Softmax<axis = 0>(h)')}>(two, yes, x)",
}


def model_of(body, batch):
    text = f"rows (float[{batch}, 6] x, float[6] shared) => (y) <{CONSTANTS}> {{ {body} }}"
    return with_weights(text, w=(6, 6), cell=(1, 6, 6))


def assert_merges_rightly(program, reference_model, row_counts):
    random = np.random.default_rng(0)
    shared = noise(reference_model, N=1)["shared"]
    requests = [
        {"x": random.normal(size=(rows, 6)).astype(np.float32), "shared": shared} for rows in row_counts
    ]
    with ModelRunner(program, timeout=60) as runner:
        futures = [runner.submit(feeds) for feeds in requests]
    session = reference_session(reference_model)
    for feeds, future in zip(requests, futures, strict=True):
        assert_agrees(future.result(), run_reference(session, feeds))
    return runner.stats()["batches"]


@pytest.mark.parametrize("batch", ["N", 4])
@pytest.mark.parametrize("name", APART)
def test_rows_that_stay_apart_are_merged(name, batch):
    program = ferrule.compile(model_of(APART[name], batch))
    assert assert_merges_rightly(program, model_of(APART[name], "N"), [1, 2, 1, 3, 1]) <= 2


@pytest.mark.parametrize("batch", ["N", 4])
@pytest.mark.parametrize("name", MIXED)
def test_rows_that_meet_are_never_merged(name, batch):
    model = model_of(MIXED[name], batch)
    program = ferrule.compile(model)
    assert not program.summary()["methods"][0]["batchable"]
    assert assert_merges_rightly(program, model, [4, 4, 4]) == 3


def with_rows_reversed(feeds):
    return {name: x[::-1] if x.ndim else x for name, x in feeds.items()}


def merged_calls(program, calls):
    """Checks the calls in a runner against an instance, and returns how many fewer calls the runner made."""
    instance = program.instance()
    with ModelRunner(program, timeout=60) as runner:
        futures = [runner.submit(feeds) for feeds in calls]
    for feeds, future in zip(calls, futures, strict=True):
        # Reversed indices may be out of range.
        with contextlib.suppress(ferrule.Error):
            alone = instance.run(feeds)
            assert future.exception() is None
            assert_agrees(future.result(), alone)
    return len(calls) - runner.stats()["batches"]


@pytest.mark.parametrize("first_seed", range(0, 200, 40))
def test_random_graphs_give_the_same_answers_merged(first_seed):
    saved = 0
    for seed in range(first_seed, first_seed + 40):
        case = random_case(seed)
        calls = [*case.calls, *map(with_rows_reversed, case.calls)]
        for output in case.model.graph.output:
            saved += merged_calls(ferrule.compile(case.model, outputs=[output.name]), calls) > 0
    assert saved > 10

"""Attention whose mask is expanded to length x length, as transformers exports it, takes linear memory."""

import numpy as np
import pytest

import ferrule
from support import assert_agrees, parse_model, reference_session, run_reference

ATTENTION = """
g (float[B, 2, T, 8] x, int64[B, T] mask) => (float[B, 2, T, 8] y)
    <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 least = {{{least}}},
     int64[2] middle = {{1, 2}}, int64[3] around = {{0, 1, 3}}, int64[4] heads = {{1, 2, 1, 1}},
     int64[4] axes = {{0, 1, 2, 2}}, float none = {{0}}, float hidden = {{-1e30}}> {{
    shape = Shape(x)
    length = Gather(shape, two)
    positions = Range(zero, length, one)
    queries = Unsqueeze(positions, around)
    is_query = GreaterOrEqual(queries, least)
    flags = Cast<to = 9>(mask)
    keys = Unsqueeze(flags, middle)
    both = And({operands})
    sizes = Gather(shape, axes)
    square = Div(sizes, heads)
    expanded = Expand(both, square)
    bias = Where(expanded, none, hidden)
    turned = Transpose<perm = [0, 1, 3, 2]>(x)
    scores = MatMul(x, turned)
    biased = Add(scores, bias)
    weights = Softmax(biased)
    is_nan = IsNaN(weights)
    guarded = Where(is_nan, none, weights)
    y = MatMul(guarded, x)
}}"""


def inputs_of(length):
    rng = np.random.default_rng(length)
    return {"x": rng.standard_normal((2, 2, length, 8), np.float32), "mask": rng.integers(0, 2, (2, length))}


def assert_fused_and_right(model, length, **options):
    program, inputs = ferrule.compile(model, **options), inputs_of(length)
    assert program.summary()["methods"][0]["kernels"]["Attention"] == 1
    assert_agrees(program.instance().run(inputs), run_reference(reference_session(model), inputs))
    return ferrule.bench(program, inputs=inputs, calls=1, seconds=0)["arena_bytes"]


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("operands", ["is_query, keys", "keys, is_query"])
def test_memory_grows_in_step_with_the_length(operands, is_fixed):
    model, arenas = parse_model(ATTENTION.format(least=0, operands=operands)), []
    for length in 40, 400:
        shapes = {name: x.shape for name, x in inputs_of(length).items()} if is_fixed else None
        arenas.append(assert_fused_and_right(model, length, shapes=shapes))
    assert arenas[1] <= 11 * arenas[0]


@pytest.mark.parametrize("length", [1, 9])
def test_a_mask_that_hides_some_queries_keeps_its_rows(length):
    assert_fused_and_right(parse_model(ATTENTION.format(least=2, operands="is_query, keys")), length)

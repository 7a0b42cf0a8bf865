"""Random draws: their distributions, and when they repeat. All are seeded, so no test is left to chance."""

from __future__ import annotations

import math

import numpy as np
import pytest
from graphs import Array, parse

import ferrule

COUNT = 20_001
# A sample's distribution function strays further than this from the true one once in a thousand samples.
KOLMOGOROV_LIMIT = 1.95 / math.sqrt(COUNT)


def run(text: str, *inputs: Array) -> list[Array]:
    return list(ferrule.compile(parse(text)).instance().run(list(inputs)).values())


def distance_from_uniform(shares: Array) -> float:
    return float(np.abs(np.sort(shares) - np.linspace(0, 1, shares.size)).max())


@pytest.mark.parametrize(("number", "dtype"), [(1, np.float32), (10, np.float16), (11, np.float64)])
def test_uniform_draws_fill_their_interval_but_for_its_end(number: int, dtype: type) -> None:
    (y,) = run(f"() => (y) {{ y = RandomUniform<shape=[{COUNT}], low=-1.0, high=3.0, dtype={number}>() }}")
    assert (y.dtype, y.shape) == (dtype, (COUNT,))
    assert -1 <= y.min() < y.max() < 3
    assert distance_from_uniform((y.astype(float) + 1) / 4) < KOLMOGOROV_LIMIT


def test_normal_draws_have_their_mean_and_scale() -> None:
    (y,) = run("(float[N] x) => (y) { y = RandomNormalLike<mean=5.0, scale=2.0>(x) }", np.zeros(COUNT, "f"))
    shares = np.array([0.5 * math.erfc((5 - value) / 2 / math.sqrt(2)) for value in y])
    assert distance_from_uniform(shares) < KOLMOGOROV_LIMIT


def test_bernoulli_follows_each_chance() -> None:
    chances = np.array([0, 0.1, 0.7, 1], np.float32)
    (y,) = run("(float[N, 4] p) => (y) { y = Bernoulli<dtype=9>(p) }", np.tile(chances, (COUNT, 1)))
    assert y[:, 3].all()
    assert not y[:, 0].any()
    np.testing.assert_allclose(y.mean(0), chances, atol=KOLMOGOROV_LIMIT)


@pytest.mark.parametrize("weights", [[[1]], [[0, 1, 3, 0, 4, 2, 0], [5, 0, 0, 0, 0, 0, 5]]])
def test_multinomial_follows_each_rows_weights(weights: list[list[int]]) -> None:
    with np.errstate(divide="ignore"):
        logits = np.log(np.array(weights, np.float32)) + 1000
    (y,) = run(f"(float[B, C] x) => (y) {{ y = Multinomial<sample_size={COUNT}>(x) }}", logits)
    assert y.dtype == np.int32
    for classes, row in zip(y, np.array(weights), strict=True):
        assert row[classes].all()
        shares = np.bincount(classes, minlength=row.size) / COUNT
        np.testing.assert_allclose(shares, row / row.sum(), atol=KOLMOGOROV_LIMIT)


def test_dropout_passes_its_input_on_and_refuses_to_train() -> None:
    text = "(float[N] x, float ratio, bool training) => (y, mask) { y, mask = Dropout(x, ratio, training) }"
    x = np.linspace(1, 2, COUNT, dtype=np.float32)
    y, mask = run(text, x, np.array(0.25, "f"), np.array(False))
    assert mask.all()
    np.testing.assert_array_equal(y, x)
    with pytest.raises(ferrule.Error, match="Dropout in training mode is not supported"):
        run(text, x, np.array(0.25, "f"), np.array(True))


TWINS = "() => (a, b) { a = RandomNormal<shape=[9], seed=1.0>() b = RandomNormal<shape=[9], seed=1.0>() }"


def three_calls(instance: ferrule.Instance) -> Array:
    return np.array([list(instance.run([]).values()) for _ in range(3)])


def test_draws_differ_by_call_node_and_seed() -> None:
    draws = [
        three_calls(ferrule.compile(parse(TWINS.replace("1.0", seed))).instance()) for seed in ("1.0", "1.5")
    ]
    assert np.unique(draws).size == np.size(draws)


def test_draws_repeat_from_the_same_state() -> None:
    program = ferrule.compile(parse(TWINS))
    instance = program.instance()
    first = three_calls(instance)
    assert {name: value.tolist() for name, value in instance.state.items()} == {"random_calls": [3]}
    instance.reset()
    np.testing.assert_array_equal(three_calls(instance), first)
    np.testing.assert_array_equal(
        three_calls(ferrule.compile(parse(TWINS), optimize=False).instance()), first
    )
    resumed = program.instance()
    resumed.state = {"random_calls": np.array([2])}
    np.testing.assert_array_equal(three_calls(resumed)[0], first[2])


def test_check_compares_only_the_state_that_the_source_has() -> None:
    model = parse(
        """(float[3] x, float[3] random_calls) => (y, total) <float scale = {0}> {
            draws = RandomNormalLike(x)
            noise = Mul(draws, scale)
            y = Add(x, noise)
            total = Add(y, random_calls)
        }"""
    )
    report = ferrule.check(model, state={"total": "random_calls"})
    assert report.ok
    assert [each.name for each in report.comparisons] == ["y", "random_calls"]


def test_check_says_that_draws_cannot_agree() -> None:
    report = ferrule.check(parse("(float[9] x) => (y) { y = RandomUniformLike(x) }"))
    assert not report.ok
    assert "the model draws random numbers" in str(report)


def test_draws_differ_in_each_pass_of_a_loop() -> None:
    (y,) = run(
        """(int64 passes) => (y) {
            y = Loop(passes, "") <body = body (int64 i, bool go) => (bool again, float[2] drawn) {
                again = Identity(go)
                drawn = RandomNormal<shape=[2]>()
            }>
        }""",
        np.array(5),
    )
    assert y.shape == (5, 2)
    assert np.unique(y).size == y.size

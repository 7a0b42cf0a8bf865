"""Running totals, and operators whose results' sizes depend on data."""

from __future__ import annotations

import numpy as np
import pytest
from graphs import assert_agrees, assert_same, noise, parse, specification

import ferrule

SIZES = [{"N": 5, "M": 7}, {"N": 1, "M": 70}, {"N": 67, "M": 3}]
EMPTY = {"N": 0, "M": 4}


@pytest.mark.parametrize("dtype", ["float", "double", "int32", "int64"])
@pytest.mark.parametrize("options", ["", "<exclusive=1>", "<reverse=1>", "<exclusive=1, reverse=1>"])
def test_sums_along_an_axis_given_at_run_time(dtype: str, options: str) -> None:
    model = parse(
        f"({dtype}[N, 2, M] x, int64 axis) => (y) {{ t = Transpose(x) y = CumSum{options}(t, axis) }}"
    )
    assert_agrees(model, *({**sizes, "axis": axis} for sizes in [*SIZES, EMPTY] for axis in range(-3, 3)))


def test_refuses_an_axis_that_is_out_of_range_at_run_time() -> None:
    model = parse("(float[2, 3] x, int64 axis) => (y) { y = CumSum(x, axis) }")
    with pytest.raises(ferrule.Error, match="no axis 2 in a tensor of rank 2"):
        ferrule.compile(model).instance().run(noise(model, axis=2))


@pytest.mark.parametrize("axis", [0, 1])
def test_log_cum_sum_exp_keeps_prefixes_far_below_the_largest(axis: int) -> None:
    model = parse(f"(float[N, M] x) => (y) {{ y = LogCumSumExp<axis={axis}>(x) }}", 29)
    extremes = [[-np.inf, -np.inf, -2000, -2001, 0, 900, np.inf, np.inf, np.nan, 1]]
    assert_agrees(model, *SIZES, EMPTY, {"x": extremes}, oracle=specification)


@pytest.mark.parametrize("dtype", ["float", "float16", "int32"])
@pytest.mark.parametrize("options", ["", "<axis=0>", "<largest=0>"])
def test_top_k(dtype: str, options: str) -> None:
    model = parse(f"({dtype}[N, M] x, int64[1] k) => (v, i) {{ v, i = TopK{options}(x, k) }}")
    assert_agrees(model, *({"N": n, "M": m, "k": [k]} for n, m, k in [(5, 7, 5), (90, 70, 3), (4, 4, 0)]))


def test_top_k_takes_k_as_an_attribute_before_opset_10() -> None:
    assert_agrees(parse("(float[N, M] x) => (i) { v, i = TopK<k=3>(x) }", 9), *SIZES)


def test_top_k_refuses_more_than_there_are() -> None:
    model = parse("(float[N] x, int64[1] k) => (v) { v, i = TopK(x, k) }")
    with pytest.raises(ferrule.Error, match="cannot take the top 4 of 3 elements"):
        ferrule.compile(model).instance().run(noise(model, N=3, k=[4]))


@pytest.mark.parametrize("signature", ["bool[N, M]", "int32[N, 2, M]", "float[N]"])
def test_non_zero(signature: str) -> None:
    assert_agrees(parse(f"({signature} x) => (y) {{ y = NonZero(x) }}"), *SIZES, EMPTY, {"N": 3, "M": 0})


@pytest.mark.parametrize("value", [0, 3])
def test_non_zero_of_a_scalar_has_no_coordinates(value: int) -> None:
    instance = ferrule.compile(parse("(float x) => (y) { y = NonZero(x) }")).instance()
    assert instance.run([np.array(value, np.float32)])["y"].shape == (0, int(value != 0))


def test_sizes_found_in_constants_are_constants() -> None:
    model = parse("(float[5] x) => (y) <bool[5] c = {1, 0, 0, 1, 1}> { y = Compress(x, c) }")
    assert ferrule.compile(model).summary()["methods"][0]["outputs"][0]["shape"] == [3]
    assert_agrees(model)


@pytest.mark.parametrize("options", ["", "<axis=0>", "<axis=-1>"])
def test_compress(options: str) -> None:
    model = parse(f"(float[N, M] x, bool[C] c) => (y) {{ y = Compress{options}(x, c) }}")
    assert_agrees(model, *({**sizes, "C": length} for sizes in SIZES for length in (0, 3, 9)))


@pytest.mark.parametrize("signature", ["int64[N, M]", "int8[N, 2]", "float[N, 1, M]"])
@pytest.mark.parametrize("options", ["", "<sorted=0>", "<axis=0>", "<axis=-1, sorted=0>"])
def test_unique(signature: str, options: str) -> None:
    model = parse(f"({signature} x) => (y, i, j, n) {{ s = Sign(x) y, i, j, n = Unique{options}(s) }}")
    assert_agrees(model, *SIZES, oracle=specification)


def test_unique_joins_all_nans_and_both_zeros() -> None:
    model = parse("(float[N] x) => (y, i, j, n) { y, i, j, n = Unique(x) }")
    assert_agrees(model, {"x": [np.nan, 0, 2, -0.0, np.nan, -np.inf]}, {"N": 0}, oracle=specification)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limits", ["", ", most", ", most, overlap", ", most, overlap, least"])
def test_non_max_suppression(centred: int, limits: str) -> None:
    model = parse(
        f"""(float[B, N, 4] boxes, float[B, C, N] scores, int64[1] most, float[1] overlap, float[1] least)
        => (y) {{ y = NonMaxSuppression<center_point_box={centred}>(boxes, scores{limits}) }}"""
    )
    calls = [(1, 1, 1, 1), (2, 3, 90, 2**63 - 1), (2, 3, 90, 4), (1, 2, 0, 5), (1, 2, 9, -1)]
    assert_agrees(
        model,
        *(
            {"B": b, "C": c, "N": n, "most": [most], "overlap": [0.2], "least": [-1]}
            for b, c, n, most in calls
        ),
    )


DETECTOR = """(float[N, 4] boxes, float[N] scores) => (found, ranks, first)
<float zero = {0}, int64[1] hundred = {100}, int64[1] most = {9223372036854775807}, float[1] overlap = {0.3},
 int64[1] front = {0}, int64[2] fronts = {0, 1}, int64 start = {0}, int64 one = {1}, int64 two = {2}> {
    is_likely = Greater(scores, zero)
    places = NonZero(is_likely)
    likely = Squeeze(places, front)
    likely_boxes = Gather(boxes, likely)
    likely_scores = Compress(scores, is_likely)
    count = Shape(likely_scores)
    k = Min(count, hundred)
    best_scores, best = TopK(likely_scores, k)
    best_boxes = Gather(likely_boxes, best)
    b = Unsqueeze(best_boxes, front)
    s = Unsqueeze(best_scores, fronts)
    chosen = NonMaxSuppression(b, s, most, overlap)
    kept = Gather<axis=1>(chosen, two)
    found = Gather(best_boxes, kept)
    total = Size(kept)
    ranks = Range(start, total, one)
    end = ReduceSum(kept)
    first = Slice(found, front, end)
}"""


def test_a_detector_with_bounded_inputs_has_bounded_memory() -> None:
    model = parse(DETECTOR)
    bounded = ferrule.compile(model, dims={"N": (0, 1000)})
    assert 0 < bounded.summary()["methods"][0]["max_arena_bytes"] < 100_000
    assert ferrule.compile(model).summary()["methods"][0]["max_arena_bytes"] is None
    instance = bounded.instance()
    for anchors in (1000, 3, 150):
        feeds = noise(model, N=anchors)
        assert_same(instance.run(feeds), specification(model, feeds))


def test_a_vast_worst_case_is_not_set_aside() -> None:
    model = parse(
        """(float[1000000] x) => (y) <float least = {1.9999}, int64[1] last = {1}> {
            is_rare = Greater(x, least)
            rare = Compress(x, is_rare)
            column = Unsqueeze(rare, last)
            y = Sub(column, rare)
        }"""
    )
    assert ferrule.compile(model).summary()["methods"][0]["max_arena_bytes"] > 10**12
    assert_agrees(model)

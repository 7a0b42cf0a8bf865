"""Where values are placed, and when sizes are known: cases that random graphs seldom reach."""

import numpy as np
import pytest

import ferrule
from support import assert_agrees, floats, integers, parse_model, reference_session, run_reference


def assert_calls_agree(text, calls, **options):
    model = parse_model(text)
    session = reference_session(model)
    for optimize in (False, True):
        instance = ferrule.compile(model, optimize=optimize, **options).instance()
        for inputs in calls:
            assert_agrees(instance.run(inputs), run_reference(session, inputs))


def test_padding_by_an_input_reserves_no_memory_for_the_largest_padding():
    text = "g (float[2] x, int64[2] pads) => (float[N] y) { y = Pad(x, pads) }"
    assert_calls_agree(text, [{"x": floats(1, 2), "pads": integers(n, 1)} for n in (0, 300, 2)])


def test_a_part_waits_for_its_offset_where_the_whole_has_a_known_size():
    text = """
    g (float[2] x, float[6] filler, int64[1] k) => (float[8] y) <int64[1] zero = {0}, int64[1] six = {6}> {
        middle = Neg(x)
        head = Slice(filler, zero, k)
        taken = Shape(head)
        left = Sub(six, taken)
        tail = ConstantOfShape(left)
        y = Concat<axis = 0>(head, middle, tail)
    }"""
    assert_calls_agree(
        text, [{"x": floats(1, 2), "filler": floats(*range(6)), "k": integers(k)} for k in (3, 1, 6)]
    )


LATE_CHECK = """
g (float[N, 2] a, float[M, 2] b, bool flip) => (float[N, 4] y) {
    left = Neg(a)
    right = If(flip) <then_branch = yes () => (float[M, 2] p) { p = Neg(b) },
                      else_branch = no () => (float[M, 2] q) { q = Abs(b) }>
    y = Concat<axis = 1>(right, left)
}"""


def test_sizes_are_checked_before_a_value_is_placed_by_them():
    instance = ferrule.compile(parse_model(LATE_CHECK)).instance()
    a, flip = np.ones((5, 2), np.float32), np.array(True)
    with pytest.raises(ferrule.Error, match="parts to be joined differ on another axis: 3 and 5"):
        instance.run({"a": a, "b": a[:3], "flip": flip})
    np.testing.assert_array_equal(instance.run({"a": a, "b": a, "flip": flip})["y"], -np.ones((5, 4)))


def test_a_call_that_fails_after_the_arena_grew_leaves_the_state_as_it_was():
    text = """
    g (float[N] x, int64[1] k, int64[1] index, float[T] h_in) => (float[1] y, float[U] h_out) {
        more = Tile(x, k)
        h_out = Concat<axis = 0>(h_in, more)
        y = Gather(h_out, index)
    }"""
    instance = ferrule.compile(parse_model(text), state={"h_out": "h_in"}).instance()
    instance.run({"x": floats(1, 2), "k": integers(1), "index": integers(0)})
    for k, index in ((5000, 10**6), (-1, 0), (2**62, 0)):
        with pytest.raises(ferrule.Error):
            instance.run({"x": floats(7, 8), "k": integers(k), "index": integers(index)})
        np.testing.assert_array_equal(instance.state["h_in"], floats(1, 2))
    assert instance.run({"x": floats(3), "k": integers(2), "index": integers(1)})["y"] == 2
    np.testing.assert_array_equal(instance.state["h_in"], floats(1, 2, 3, 3))


@pytest.mark.parametrize(
    "body",
    [
        "wide = Mul(size, billion64) y = Cast<to = 6>(wide)",
        "narrow = Cast<to = 6>(size) y = Mul(narrow, billion)",
    ],
)
def test_int32_arithmetic_on_sizes_wraps(body):
    text = f"""
    g (float[N] x) => (int32[1] z) <int64 billion64 = {{1000000000}}, int32 billion = {{1000000000}}> {{
        size = Shape(x)
        {body}
        z = Div(y, billion)
    }}"""
    assert_calls_agree(text, [{"x": np.zeros(n, np.float32)} for n in (2, 5)])


def test_a_formula_that_overflows_int32_only_for_large_sizes_is_refused_there():
    text = """
    g (float[N] x) => (int64[1] y) {
        size = Shape(x)
        narrow = Cast<to = 6>(size)
        square = Mul(narrow, narrow)
        y = Cast<to = 7>(square)
    }"""
    instance = ferrule.compile(parse_model(text)).instance()
    assert instance.run({"x": np.zeros(46340, np.float32)})["y"] == 46340**2
    with pytest.raises(ferrule.Error, match=f"the size {46341**2} overflows int32"):
        instance.run({"x": np.zeros(46341, np.float32)})

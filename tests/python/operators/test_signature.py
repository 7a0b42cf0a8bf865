"""The options that shape a method's signature: shapes, dims, constants, outputs and state."""

from typing import Any

import numpy as np
import pytest
from graphs import assert_same, noise, parse

import ferrule

MODEL = parse(
    """(float[n,3] x, float[n,3] h, int32 k) => (y, next) {
      scale = Cast<to=1>(k) next = Add(x, h) y = Mul(next, scale) }"""
)


def test_fixing_a_dimension_in_one_input_fixes_it_in_all() -> None:
    model = parse("(float[n] a, float[n,1] b) => (y) { y = Squeeze(b) }")
    for options in {"shapes": {"a": (1,)}}, {"dims": {"n": (1, 1)}}:
        feeds = noise(model, n=1)
        assert_same(ferrule.compile(model, **options).instance().run(feeds), [feeds["b"].squeeze()])


def test_inputs_may_share_a_name_but_be_given_different_sizes() -> None:
    model = parse("(float[n] a, float[n] b) => (y) { y = Concat<axis=0>(a, b) }")
    a, b = np.float32([1]), np.float32([2, 3])
    for shapes in {"a": (1,), "b": (2,)}, {"a": ("n",), "b": ("m",)}:
        assert_same(ferrule.compile(model, shapes=shapes).instance().run([a, b]), [np.float32([1, 2, 3])])


def test_a_shape_may_rename_a_dimension_for_dims_to_bound() -> None:
    instance = ferrule.compile(MODEL, shapes={"x": ("batch", 3)}, dims={"batch": (1, 4)}).instance()
    assert instance.run(noise(MODEL, n=4))["y"].shape == (4, 3)
    with pytest.raises(ferrule.Error, match="batch"):
        instance.run(noise(MODEL, n=5))


def test_a_shape_gives_a_rank_that_the_file_lacks() -> None:
    model = parse("(float[] x) => (y) { y = Neg(x) }")
    with pytest.raises(ferrule.Error, match=r'how many axes input "x" has.*--shape'):
        ferrule.compile(model)
    x = np.ones((2, 5), np.float32)
    assert_same(ferrule.compile(model, shapes={"x": ("n", 5)}).instance().run([x]), [-x])


@pytest.mark.parametrize(
    ("options", "h"),
    [
        ({"constants": {"k": 2.0, "h": np.arange(6).reshape(2, 3)}}, np.arange(6).reshape(2, 3)),
        ({"constants": {"k": 2, "h": 7}, "shapes": {"x": (2, 3)}}, 7),
        ({"constants": {"k": [2], "h": range(6)}, "dims": {"n": (2, 2)}}, np.arange(6).reshape(2, 3)),
    ],
)
def test_constants_take_the_type_and_shape_of_their_input(options: dict[str, Any], h: Any) -> None:
    x = noise(MODEL, n=2)["x"]
    total = x + np.float32(h)
    assert_same(ferrule.compile(MODEL, **options).instance().run({"x": x}), [total * 2, total])


def test_outputs_keep_inner_values_and_drop_the_rest() -> None:
    model = parse("(float[2] x) => (y) { a = Neg(x) b = Abs(a) y = Unheard(b) }")
    x = np.float32([-1, 2])
    outputs = ferrule.compile(model, outputs=["b", "a"]).instance().run([x])
    assert list(outputs) == ["b", "a"]
    assert_same(outputs, [abs(x), -x])


def test_state_is_kept_although_outputs_leaves_it_out() -> None:
    instance = ferrule.compile(MODEL, shapes={"x": (1, 3)}, outputs=["y"], state={"next": "h"}).instance()
    x = np.float32([[1, 2, 3]])
    for call in 1, 2, 3:
        assert_same(instance.run({"x": x, "k": np.int32(2)}), [x * 2 * call])


def test_an_option_applies_to_each_model_that_has_its_name() -> None:
    other = parse("(float[m] z) => (w) { w = Neg(z) }")
    program = ferrule.compile([MODEL, other], constants={"k": 0}, outputs=["y"])
    assert program.methods == ["forward", "forward_2"]
    x = np.ones((1, 3), np.float32)
    assert list(program.instance(0).run([x, x])) == ["y"]
    assert list(program.instance(1).run([x[0]])) == ["w"]


def test_an_error_says_which_option_set_the_shape() -> None:
    model = parse("(float[n,m] x, float[3,2] w) => (y) { r = Relu(x) y = MatMul(r, w) }")
    with pytest.raises(
        ferrule.Error, match=r'\n  the input comes from "x" with shape \[2, 5\], set by --shape'
    ):
        ferrule.compile(model, shapes={"x": (2, 5)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"X": (1, 3)}}, '--shape names "X".*the inputs are "x", "h", "k"'),
        ({"shapes": {"x": (1, 4)}}, r"\[1, 4\], but the model declares \[n, 3\]"),
        ({"shapes": {"x": (3,)}}, "but the model declares"),
        ({"shapes": {"x": ("", 3)}}, "empty name"),
        ({"shapes": {"x": (9, 3)}, "dims": {"n": (1, 4)}}, r"to 9, outside the 1\.\.4"),
        ({"shapes": {"x": ("b", 3)}, "dims": {"n": (1, 4)}}, 'renames it: bound "b"'),
        ({"dims": {"batch": (1, 4)}}, '--dim names "batch".*the dimensions are "n"'),
        ({"dims": {"n": (4, 1)}}, r"4\.\.1"),
        ({"constants": {"K": 1}}, '--const names "K".*the inputs are'),
        ({"constants": {"k": 1.5}}, "int32, which cannot hold 1.5"),
        ({"constants": {"k": 2**31}}, "cannot hold"),
        ({"constants": {"k": [1, 2]}}, r"the values have the shape \[2\]"),
        ({"constants": {"h": 0}}, "fix it with --shape"),
        ({"outputs": ["z"]}, '--output names "z".*the outputs are "y", "next"'),
        ({"state": {"h": "next"}}, '--state names "next", which is not an input'),
        ({"state": {"y": "k"}}, '--state feeds output "y", which is float32'),
        ({"state": {"y": "h", "next": "h"}}, 'feeds input "h" twice'),
        ({"state": {"y": "h"}, "constants": {"h": 0}}, "both a state and a constant"),
    ],
)
def test_bad_options(options: dict[str, Any], message: str) -> None:
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(MODEL, **options)

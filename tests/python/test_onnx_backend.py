"""ONNX's backend interface, and the compiles that it makes for inputs that settle axes or a rank."""

import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest

import ferrule
from ferrule import onnx_backend
from support import AFFINE, affine, floats, parse_model

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
REDUCE = """
reduce (float[A, B, C] x, int64 offset, int64[N] axes, bool unused) => (y) {
    shift = Cast<to = 1>(offset)
    shifted = Add(x, shift)
    y = ReduceSum<keepdims = 0>(shifted, axes)
}"""


@pytest.fixture
def compiles(monkeypatch):
    """The programs that have been compiled."""
    made, original = [], ferrule._native.compile
    monkeypatch.setattr(ferrule._native, "compile", lambda *given: made.append(original(*given)) or made[-1])
    return made


def test_inputs_and_outputs_go_by_position_or_by_name():
    model, x = parse_model(AFFINE), floats([1, 2, 3])
    for inputs in x, [x], (x,), {"x": x}, [onnx.numpy_helper.from_array(x)]:
        outputs = onnx_backend.run_model(model, inputs)
        assert outputs[0] is outputs["y"] is outputs.y
        np.testing.assert_array_equal(outputs.y, affine(x))
    with pytest.raises(ferrule.Error, match='2 inputs were given, but 1 are needed: "x"'):
        onnx_backend.run_model(model, [x, x])


def test_a_node_is_read_in_its_opset():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    assert onnx_backend.run_node(node, [X]).y.sum() == pytest.approx(6)
    assert onnx_backend.run_node(node, [X], opset_version=11).y.sum() == pytest.approx(2)
    clip = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    np.testing.assert_array_equal(onnx_backend.run_node(clip, [X, np.float32(5)]).y, np.minimum(X, 5))


def test_it_says_what_it_supports():
    model = parse_model(AFFINE)
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA:1")
    assert onnx_backend.is_compatible(model) and onnx_backend.is_compatible(parse_model(REDUCE))
    assert not onnx_backend.is_compatible(model, "CUDA")
    assert not onnx_backend.is_compatible(parse_model(AFFINE.replace("MatMul", "Unheard")))


def test_only_the_axes_become_a_constant(compiles):
    prepared = onnx_backend.prepare(parse_model(REDUCE))
    for x, offset, axes in (X, 1, [0]), (X, 1, [1, 2]), (X[:1], 5, [0]):
        del compiles[:]
        (y,) = prepared.run([x, np.array(offset), np.array(axes), np.array(True)])
        np.testing.assert_array_equal(y, (x + offset).sum(tuple(axes)))
    assert prepared.constant_inputs == ["axes"]
    assert not compiles


def test_an_input_of_unknown_rank_takes_a_compile_for_each_rank(compiles):
    prepared = onnx_backend.prepare(parse_model("g (float[] x) => (y) { y = Neg(x) }"))
    for x in X, X[:1], X[0], X[0, 0, 0], X[1, :2]:
        np.testing.assert_array_equal(prepared.run([x]).y, -x, strict=True)
    assert len(compiles) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"axes": floats(1)}, '"axes" must be int64'),
        ({"axes": np.array([[1]])}, '"axes" must be int64'),
        ({"axes": np.array([7])}, "7"),
        ({"extra": X}, 'no input "extra"'),
    ],
)
def test_a_settled_input_is_checked_like_any_other(change, message):
    prepared = onnx_backend.prepare(parse_model(REDUCE))
    feeds = {"x": X, "offset": np.array(0), "axes": np.array([1]), "unused": np.array(True)}
    for _ in range(2):
        with pytest.raises(ferrule.Error, match=message):
            prepared.run(feeds | change)
        np.testing.assert_array_equal(prepared.run(feeds).y, X.sum(1))


def test_onnx_s_own_runner_can_drive_it():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(onnx_backend, __name__)
    cases = runner.test_cases["OnnxBackendNodeModelTest"]
    names = ["test_add_bcast", "test_reduce_sum_keepdims_random", "test_unsqueeze_two_axes"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(f"{name}_{device}") for name in names for device in ("cpu", "cuda")).run(result)
    assert (result.errors, result.failures) == ([], [])
    assert [test.id().rpartition(".")[2] for test, _ in result.skipped] == [f"{name}_cuda" for name in names]

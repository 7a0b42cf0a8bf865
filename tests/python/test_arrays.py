"""Arrays on their way into and out of `Instance.run`."""

import gc
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import ferrule
from support import AFFINE, affine, floats, parse_model

X = np.arange(12, dtype=np.float32).reshape(4, 3)
TYPES = {
    "float": np.float32,
    "double": np.float64,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "bool": np.bool_,
    **{name: np.dtype(name) for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
}
TWO_OUTPUTS = "g (float[N] x) => (float[N] z, float[N] a) { z = Neg(x)  a = Abs(x) }"


def instance_of(text):
    return ferrule.compile(parse_model(text)).instance()


def transposer(element):
    return instance_of(f"g ({element}[A, B] x) => ({element}[B, A] y) {{ y = Transpose(x) }}")


def unaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def field_of_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


class Tensor:
    """An array of another framework's, which offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


LAYOUTS = {
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "big-endian fortran": lambda x: np.asfortranarray(x.astype(">f4")),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "field of records": field_of_records,
}


@pytest.fixture(scope="module")
def instance():
    return instance_of(AFFINE)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_ordinary_input(instance, layout):
    assert_array_equal(instance.run([LAYOUTS[layout](X)])["y"], affine(X))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_can_take_an_output(instance, layout):
    out = LAYOUTS[layout](np.zeros((4, 2), np.float32))
    assert instance.run([X], out=[out])["y"] is out
    assert_array_equal(out, affine(X))


def test_read_only_and_broadcast_input(instance):
    x = np.broadcast_to(X[1], (5, 3))
    assert_array_equal(instance.run([x])["y"], affine(x))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.slices(7), st.slices(9), st.booleans())
def test_any_view_gives_what_its_copy_gives(rows, columns, is_transposed):
    view = np.arange(63, dtype=np.int16).reshape(7, 9)[rows, columns]
    view = view.T if is_transposed else view
    assert_array_equal(transposer("int16").run([view])["y"], view.T, strict=True)


def test_dlpack_crosses_both_ways(instance):
    assert_array_equal(instance.run([Tensor(np.asfortranarray(X))])["y"], affine(X))
    memory = np.zeros((4, 2), np.float32)
    out = Tensor(memory)
    assert instance.run([X], out={"y": out})["y"] is out
    assert_array_equal(memory, affine(X))


@pytest.mark.parametrize("element", TYPES)
def test_every_type_makes_the_round_trip(element):
    x = (X % 5).astype(TYPES[element])
    assert_array_equal(transposer(element).run([x])["y"], x.T, strict=True)


def test_bfloat16_without_ml_dtypes_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ferrule.Error, match="pip install ml_dtypes"):
        transposer("bfloat16")


def test_scalars():
    instance = instance_of("g (int32 x) => (int32 y) { y = Neg(x) }")
    for value in np.int32(7), np.array(7, np.int32), 7:
        assert_array_equal(instance.run([value])["y"], np.array(-7, np.int32), strict=True)
    for value in np.int64(7), 7.0, True, 2**31, "7", None:
        with pytest.raises(ferrule.Error, match='"x"'):
            instance.run([value])


@pytest.mark.parametrize(
    "x",
    [X.astype(np.float64), X.astype(np.int32), X.astype(np.complex64), X.astype(object), X.tolist(), b"x"],
)
def test_a_wrong_type_is_never_converted(instance, x):
    with pytest.raises(ferrule.Error, match='"x"'):
        instance.run({"x": x})


def test_outputs_come_in_order_and_are_never_overwritten():
    instance = instance_of(TWO_OUTPUTS)
    first = instance.run([floats(1, -2)])
    instance.run([floats(5, 6)])
    del instance
    assert {name: value.tolist() for name, value in first.items()} == {"z": [-1, 2], "a": [1, 2]}
    assert list(first) == ["z", "a"]
    assert first["z"].flags.writeable and first["z"].flags.owndata


def test_an_output_that_is_the_input_is_a_new_array():
    x = floats(1, 2)
    y = instance_of("g (float[2] x) => (float[2] y) { y = Identity(x) }").run([x])["y"]
    x[0] = 9
    assert y.tolist() == [1, 2]


def test_out_may_name_some_outputs_and_may_be_an_input():
    x = floats(1, -2)
    outputs = instance_of(TWO_OUTPUTS).run([x], out={"z": x})
    assert outputs["z"] is x
    assert (x.tolist(), outputs["a"].tolist()) == ([-1, 2], [1, 2])


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"z": np.zeros(3, np.float32)}, "must have shape 2"),
        ({"z": np.zeros(2)}, "must be float32"),
        ({"z": np.broadcast_to(floats(0), 2)}, "read-only"),
        ({"z": [0.0, 0.0]}, "must be a NumPy or DLPack array"),
        ({"w": floats(0, 0)}, 'no output "w"'),
        ([floats(0, 0)], "list of 1"),
        ([floats(0, 0)] * 2, "share memory"),
    ],
)
def test_a_wrong_out_is_refused(out, message):
    with pytest.raises(ferrule.Error, match=message):
        instance_of(TWO_OUTPUTS).run([floats(1, 2)], out=out)


def test_a_size_that_depends_on_data():
    instance = instance_of(
        "g (int64 n) => (int64[M] y) <int64 zero = {0}, int64 one = {1}> { y = Range(zero, n, one) }"
    )
    three = instance.run([3])
    assert instance.run([3], out=three)["y"] is three["y"]
    assert instance.run([5], out=three)["y"].tolist() == [0, 1, 2, 3, 4]
    assert instance.run([0])["y"].shape == (0,)
    assert three["y"].tolist() == [0, 1, 2]


def test_a_call_keeps_no_array_alive(instance):
    x, wrong = X.copy(), X.astype(np.float64)
    references = [weakref.ref(array) for array in (x, wrong, instance.run([x])["y"])]
    with pytest.raises(ferrule.Error):
        instance.run([wrong])
    del x, wrong
    gc.collect()
    assert [reference() for reference in references] == [None] * 3

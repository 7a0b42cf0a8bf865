"""The command's .npy and .npz files, with NumPy as the oracle."""

import io
import zipfile

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import ACCUMULATE, command_error, floats, run_command, save_model

pytestmark = pytest.mark.usefixtures("folder")

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def through_the_command(path, element="float", shape="[A, B, C]"):
    save_model("m.onnx", f"g ({element}{shape} x) => ({element}{shape} y) {{ y = Identity(x) }}")
    run_command("run", "m.onnx", "--input", f"x={path}", "-o", "y.npz")
    with np.load("y.npz") as outputs:
        return outputs["y"]


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_every_version_and_order(folder, version, order, dtype):
    (folder / "x.npy").write_bytes(npy_bytes(X.astype(dtype, order=order), version))
    assert_array_equal(through_the_command("x.npy"), X, strict=True)


@pytest.mark.parametrize(
    "name",
    ["double", "float16", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
)
def test_every_type_in_the_other_byte_order(name):
    np.save("x.npy", X.astype(np.dtype(name).newbyteorder()))
    assert_array_equal(through_the_command("x.npy", name), X.astype(name), strict=True)


def test_bfloat16():
    np.save("x.npy", X.astype(ml_dtypes.bfloat16))
    assert_array_equal(
        through_the_command("x.npy", "bfloat16").view(ml_dtypes.bfloat16).astype(np.float32), X
    )


@pytest.mark.parametrize(("array", "shape"), [(np.float32(3), ""), (X[0, 0], "[A]"), (X[:, :0], "[A, B, C]")])
def test_scalars_vectors_and_empty_arrays(array, shape):
    np.save("x.npy", array)
    assert_array_equal(through_the_command("x.npy", shape=shape), array, strict=True)


def test_a_header_written_another_way(folder):
    (folder / "x.npy").write_bytes(
        with_header('{"shape":(2L,3L,4L),"fortran_order":False,"descr":"<f4"}', X.tobytes())
    )
    assert_array_equal(through_the_command("x.npy"), X)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_inputs_by_name(save):
    save("in.npz", h_in=floats(10, 20), x=floats(1, 2))
    run_command("run", save_model("m.onnx", ACCUMULATE), "--input", "in.npz", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert [(name, outputs[name].tolist()) for name in outputs] == [
            ("y", [-11, -22]),
            ("h_out", [11, 22]),
        ]


def test_an_archive_larger_than_one_read():
    large = np.random.default_rng(0).random((3, 500, 500), np.float32)
    np.savez_compressed("in.npz", other=X, x=large)
    assert_array_equal(through_the_command("in.npz"), large)


def test_files_with_no_name_fill_the_inputs_in_order():
    np.save("a=b.npy", floats(1, 2))
    np.save("c.npy", floats(10, 20))
    flags = ["run", save_model("m.onnx", ACCUMULATE), "--input", "a=b.npy", "--input", "c.npy"]
    run_command(*flags, "--output", "y", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [-11, -22]
    assert "write a .npz" in command_error(*flags, "-o", "both.npy")
    assert "too many" in command_error(*flags, "--input", "c.npy")
    assert "twice" in command_error("run", "m.onnx", "--input", "x=a=b.npy", "--input", "x=c.npy")


def archive_of(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


GOOD = npy_bytes(floats(1, 2))
DAMAGED = {
    "empty": (b"", "empty"),
    "text": (b"1.0, 2.0\n", "not a .npy"),
    "cut in the header": (GOOD[:30], "cut off"),
    "cut in the data": (GOOD[:-1], "needs 8 bytes"),
    "too long": (GOOD + b"more", "needs 8 bytes"),
    "future version": (GOOD[:6] + b"\x09" + GOOD[7:], "version 9"),
    "no shape": (with_header("{'descr': '<f4', 'fortran_order': False}"), "damaged"),
    "open string": (with_header("{'descr': '<f4"), "damaged"),
    "negative size": (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-2,)}"), "damaged"),
    "overflow": (
        with_header(f"{{'descr': '<f4', 'fortran_order': True, 'shape': ({2**62}, 4)}}"),
        "too large",
    ),
    "pickle": (npy_bytes(np.array([None, 1])), "cannot take"),
    "complex": (npy_bytes(np.zeros(2, np.complex64)), "cannot take"),
    "records": (npy_bytes(np.zeros(2, "f4,i4")), "records"),
    "cut archive": (archive_of(GOOD)[:-30], "cut off or damaged"),
    "wrong checksum": (archive_of(GOOD).replace(floats(2).tobytes(), floats(3).tobytes()), "damaged"),
    "other archive": (archive_of(b"a letter"), 'array "x"'),
}


@pytest.mark.parametrize("kind", DAMAGED)
def test_a_damaged_file_is_refused(folder, kind):
    data, reason = DAMAGED[kind]
    (folder / "x.npy").write_bytes(data)
    message = command_error("run", save_model("m.onnx", ACCUMULATE), "--input", "x=x.npy")
    assert message.startswith("error: x.npy: ")
    assert reason in message

"""The ways a file stores its tensors, and files that are not whole ONNX models."""

import contextlib
import io
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import assert_same, parse
from onnx import TensorProto, helper, numpy_helper

import ferrule

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
RICH_MODEL = parse(
    """(float[n,2,5] x, bool c) => (y) <float[2,2,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[2] s = {0, -1}> {
      a = Conv<pads=[1, 0], strides=[2]>(x, w) b = Reshape(a, s)
      y = If(c) <then_branch = g () => (p) { p = Softmax<axis=1>(b) },
                 else_branch = g () => (q) { q = Neg(b) }> }"""
)


def holding(tensor: TensorProto) -> onnx.ModelProto:
    model = parse("() => (y) { y = Identity(w) }")
    model.graph.initializer.append(tensor)
    return model


def value_of(source: object) -> np.ndarray:
    return ferrule.compile(source).instance().run({})["y"]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("element_type", [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16])
def test_storage_forms(element_type: int, raw: bool) -> None:
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [-2.5, 0]
    values = np.array([ends, [1, 7]], dtype)
    tensor = helper.make_tensor("w", element_type, [2, 2], values.tobytes() if raw else values, raw)
    got = value_of(holding(tensor))
    assert (got.dtype, got.shape, got.tobytes()) == (dtype, (2, 2), values.tobytes())


def field(number: int, payload: bytes) -> bytes:
    """A length-delimited field, of under 128 bytes."""
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_floats_that_are_not_packed_in_one_run() -> None:
    head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3]).SerializeToString()
    tensor = head + b"\x25" + struct.pack("<f", 1) + field(4, struct.pack("<2f", 2, 3))
    model = parse("() => (y) { y = Identity(w) }").SerializeToString() + field(7, field(5, tensor))
    assert value_of(model).tolist() == [1, 2, 3]


def sparse(indices: list[object]) -> onnx.SparseTensorProto:
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices: list[object]) -> None:
    initialized = parse("() => (y) { y = Identity(w) }")
    initialized.graph.sparse_initializer.append(sparse(indices))
    constant = parse("() => (y) { y = Constant() }")
    constant.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse(indices)))
    for model in initialized, constant:
        assert value_of(model).tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 0], [[0, 3], [1, 2]], [1]])
def test_bad_sparse_indices(indices: list[object]) -> None:
    model = parse("() => (y) { y = Identity(w) }")
    model.graph.sparse_initializer.append(sparse(indices))
    with pytest.raises(ferrule.Error, match=r'tensor "w": .*(out of range|do not match)'):
        ferrule.compile(model)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"data_type": 1, "dims": [3], "raw_data": bytes(8)},
            "holds 8 bytes, but its shape and type need 12",
        ),
        ({"data_type": 7, "dims": [1], "int64_data": [1, 2]}, "holds 16 bytes"),
        ({"data_type": 1, "dims": [1], "int32_data": [1]}, "holds 0 bytes"),
        ({"data_type": 1, "dims": [-1]}, "negative"),
        ({"data_type": 1, "dims": [2**40, 2**40]}, ""),
        ({"data_type": 8, "string_data": [b"a"]}, "string is not supported"),
        ({"data_type": 257, "raw_data": bytes(4)}, "number 257"),
    ],
)
def test_bad_tensors(fields: dict[str, object], message: str) -> None:
    with pytest.raises(ferrule.Error, match=f'tensor "w": .*{message}'):
        ferrule.compile(holding(TensorProto(name="w", **fields)))


def external_model(**entries: object) -> bytes:
    tensor = TensorProto(
        name="w", data_type=TensorProto.FLOAT, dims=[2, 3], data_location=TensorProto.EXTERNAL
    )
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return holding(tensor).SerializeToString()


def write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_external_data_at_any_offset(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    write(tmp_path / "data" / "w.bin", b"abc" + WEIGHTS.tobytes() + b"more")
    write(tmp_path / "m.onnx", external_model(location="data/w.bin", offset=3, length=24))
    monkeypatch.chdir(tmp_path)
    assert_same({"y": value_of("m.onnx")}, [WEIGHTS])


def test_external_data_in_a_hub_cache(tmp_path: Path) -> None:
    write(tmp_path / "blobs" / "1", external_model(location="m.onnx_data"))
    write(tmp_path / "blobs" / "2", WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots" / "abc" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to("../../../blobs/1")
    (snapshot / "m.onnx_data").symlink_to("../../../blobs/2")
    assert_same({"y": value_of(snapshot / "m.onnx")}, [WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "lost.bin"}, '"lost.bin": the file is missing'),
        ({"location": "w.bin", "offset": 4}, "too short: it has 24 bytes"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "too short"),
        ({"location": "w.bin", "offset": -1}, "not a count of bytes"),
        ({"location": "w.bin", "length": 20}, "holds 20 bytes"),
        ({"location": "pointer.bin"}, "Git LFS pointer"),
        ({"location": "../model-other/w.bin"}, "outside the model's folder"),
        ({"location": "a/../../model-other/w.bin"}, "outside the model's folder"),
        ({"location": "{other}/w.bin"}, "absolute"),
        ({"location": "link.bin"}, "a link leads outside"),
        ({"location": "linked/w.bin"}, "a link leads outside"),
        ({"location": "."}, "a folder"),
        ({}, "no file's name"),
    ],
)
def test_bad_external_data(tmp_path: Path, entries: dict[str, object], message: str) -> None:
    folder, other = tmp_path / "model", tmp_path / "model-other"
    write(folder / "w.bin", WEIGHTS.tobytes())
    write(folder / "pointer.bin", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 24\n")
    (folder / "link.bin").symlink_to(write(other / "w.bin", WEIGHTS.tobytes()))
    (folder / "linked").symlink_to(other)
    model = external_model(**{key: str(value).format(other=other) for key, value in entries.items()})
    with pytest.raises(ferrule.Error, match=rf'm\.onnx: .*tensor "w": .*{message}'):
        ferrule.compile(write(folder / "m.onnx", model))


def test_bytes_cannot_have_external_data() -> None:
    with pytest.raises(ferrule.Error, match="compile it from its path"):
        ferrule.compile(external_model(location="w.bin"))


def zipped() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.pkl", "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (zipped(), "zip archive"),
        (pickle.dumps({"weights": [1]}), "pickle"),
        (b"\x1c\0\0\0TFL3" + bytes(20), "TensorFlow Lite"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (b"Hello, this is some text.", "not an ONNX model"),
        (bytes(64), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(tmp_path: Path, content: bytes, message: str) -> None:
    with pytest.raises(ferrule.Error, match=rf"m\.onnx: .*{message}"):
        ferrule.compile(write(tmp_path / "m.onnx", content))


def test_a_program_is_no_source() -> None:
    with pytest.raises(ferrule.Error, match="compiled program already"):
        ferrule.compile(bytes(ferrule.compile(RICH_MODEL)))


def test_a_file_cut_anywhere_is_refused() -> None:
    whole = RICH_MODEL.SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(ferrule.Error, match="cut off"):
            ferrule.compile(whole[:length])


@pytest.mark.filterwarnings("ignore::ferrule.CompileWarning")
def test_a_damaged_file_is_refused_or_gives_a_program_that_loads() -> None:
    whole = RICH_MODEL.SerializeToString()
    programs = []
    for position in range(len(whole)):
        for byte in 0x00, 0x7F, 0xFF, whole[position] ^ 1:
            with contextlib.suppress(ferrule.Error):
                programs.append(
                    bytes(ferrule.compile(whole[:position] + bytes([byte]) + whole[position + 1 :]))
                )
    assert programs
    assert all(ferrule.load(program).methods == ["forward"] for program in programs)


def test_nesting_is_bounded() -> None:
    def wrap(number: int, payload: bytes) -> bytes:
        length = len(payload)
        return bytes([number << 3 | 2, length & 127 | 128, length >> 7 & 127 | 128, length >> 14]) + payload

    graph = b""
    for _ in range(5000):
        graph = wrap(1, wrap(5, wrap(6, graph)))
    with pytest.raises(ferrule.Error, match="past the limit nesting=64"):
        ferrule.compile(RICH_MODEL.SerializeToString() + wrap(7, graph))

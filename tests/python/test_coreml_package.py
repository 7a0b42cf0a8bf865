"""The files of a Core ML package, and what is refused. tests/torch checks the values."""

import json
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from support import (
    ACCUMULATE,
    AFFINE,
    CACHE,
    HOSTILE_NAME,
    LOOKUP,
    STATE,
    assert_safe_on_a_terminal,
    command_error,
    parse_model,
    run_command,
    save_model,
    with_weights,
)

pytestmark = pytest.mark.usefixtures("folder")

PACKAGE = Path("m.mlpackage")
MODEL = "Data/com.apple.CoreML/model.mlmodel"
WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin"
BITS = "g (int32[2] a, int32[2] b) => (y) {y = BitwiseXor(a, b)}"


def files(package=PACKAGE):
    return {
        str(path.relative_to(package)): path.read_bytes() for path in package.rglob("*") if path.is_file()
    }


def test_the_manifest_names_the_files():
    ferrule.export(parse_model(ACCUMULATE), PACKAGE)
    assert sorted(files()) == [MODEL, WEIGHTS, "Manifest.json"]
    manifest = json.loads(files()["Manifest.json"])
    items = manifest["itemInfoEntries"]
    assert f"Data/{items[manifest['rootModelIdentifier']]['path']}" == MODEL
    assert all((PACKAGE / "Data" / item["path"]).exists() for item in items.values())


@pytest.mark.parametrize(("precision", "dtype", "code"), [("fp32", np.float32, 2), ("fp16", np.float16, 1)])
def test_a_weight_that_is_used_twice_is_one_aligned_blob(precision, dtype, code):
    model = with_weights("g (float[7, 7] x) => (y) {a = MatMul(x, w) b = Relu(a) y = MatMul(b, w)}", w=(7, 7))
    ferrule.export(model, PACKAGE, precision=precision)
    stored, weights = files()[WEIGHTS], onnx.numpy_helper.to_array(model.graph.initializer[0]).astype(dtype)
    assert struct.unpack_from("<II", stored) == (1, 2)
    assert struct.unpack_from("<IIQQ", stored, 64) == (0xDEADBEEF, code, weights.nbytes, 128)
    assert stored[128:] == weights.tobytes()


@pytest.mark.parametrize(("state", "version"), [(None, 6), (STATE, 9)])
def test_only_state_needs_a_recent_specification(state, version):
    report = ferrule.export(parse_model(ACCUMULATE), PACKAGE, state=state)
    assert files()[MODEL][:2] == bytes([0x08, version])
    assert ("write_state" in report.operators) == bool(state)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_command_and_the_library_write_the_same_bytes(precision):
    model = save_model("m.onnx", LOOKUP)
    ferrule.export(model, PACKAGE, dims={"N": (1, 9)}, state=STATE, precision=precision)
    flags = ["--dim", "N=1..9", "--state", "h_out=h_in", "--precision", precision]
    assert "gather" in run_command("export", model, "-o", "other.mlpackage/", *flags).stdout
    assert files(Path("other.mlpackage")) == files()


def test_every_refusal_is_named_at_once():
    model = parse_model(
        """g (int32[2] a, int64[2] b, float[N] c, float[1, 1, 1, 1, 2, 2] d, uint32[2] e) => (w, x, y, z)
            <int64 huge = {1099511627776}> {
            w = BitwiseXor(a, a)
            x = Add(b, huge)
            y = Neg(c)
            z = Cast<to = 1>(e)
        }"""
    )
    for node, name in zip(model.graph.node, ["first", HOSTILE_NAME, "harmless", "last"], strict=True):
        node.name = name
    with pytest.raises(ferrule.Error) as refusal:
        ferrule.export(model, PACKAGE)
    expected = [
        'node "first" (BitwiseXor): Core ML has no operators on the bits of integers',
        "(Add): Core ML's integers have 32 bits, which cannot hold 1099511627776",
        'node "last" (Cast): Core ML has no uint32',
        '"c", which is float32[N]: Core ML needs a bound on each size: pass --dim N=1..N',
        '"d", which is float32[1, 1, 1, 1, 2, 2]: Core ML takes at most 5 axes',
        '"e", which is uint32[2]: Core ML has no such type',
    ]
    for line, part in zip(str(refusal.value).split("\n")[1:], expected, strict=True):
        assert part in line
        assert_safe_on_a_terminal(line)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (ACCUMULATE, {"precision": "int8"}, "has fp32 or fp16"),
        (ACCUMULATE, {"backend": "xnnpack"}, "--backend is not for an .mlpackage"),
        (CACHE, {"state": STATE}, "bound T with --dim"),
        ("g (float[2, 0] x) => (y) {y = Neg(x)}", {}, "no empty tensors"),
        ("g () => (y) {y = Constant<value_float = 1.0>()}", {}, "a model with no input"),
    ],
)
def test_a_refusal_says_why(text, options, reason):
    with pytest.raises(ferrule.Error, match=reason):
        ferrule.export(parse_model(text), PACKAGE, **options)


def test_a_check_on_values_that_is_left_out_is_warned_of():
    model = parse_model("g (float[4] x, int64[2] shape) => (y) {y = Reshape(x, shape)}")
    with pytest.warns(ferrule.CompileWarning, match="cannot fail a call.*Reshape"):
        ferrule.export(model, PACKAGE)


def test_an_old_package_stays_whole_on_a_refusal_and_goes_whole_otherwise():
    ferrule.export(parse_model(ACCUMULATE), PACKAGE)
    (PACKAGE / "Data/stale").write_text("old")
    old = files()
    assert "bits of integers" in command_error("export", save_model("m.onnx", BITS), "-o", PACKAGE)
    assert files() == old
    ferrule.export(parse_model(AFFINE), PACKAGE, dims={"N": (1, 2)})
    assert sorted(files()) == [MODEL, WEIGHTS, "Manifest.json"]
    assert files()[MODEL] != old[MODEL]
    assert sorted(path.name for path in Path().iterdir()) == ["m.mlpackage", "m.onnx"]


@pytest.mark.parametrize("kept", [PACKAGE, PACKAGE / "notes.txt"], ids=["file", "folder"])
def test_what_is_not_a_package_is_not_replaced(kept):
    kept.parent.mkdir(exist_ok=True)
    kept.write_text("mine")
    with pytest.raises(ferrule.Error, match="something that is not a package has that name"):
        ferrule.export(parse_model(ACCUMULATE), PACKAGE)
    assert kept.read_text() == "mine"


def test_a_folder_that_is_missing_is_named():
    with pytest.raises(ferrule.Error, match=r"absent/m\.mlpackage: cannot write the package"):
        ferrule.export(parse_model(ACCUMULATE), "absent/m.mlpackage")

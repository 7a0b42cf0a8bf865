"""`check --record` saves a check's calls, and `run --expect` repeats them with no Python."""

import os
import re
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import ferrule
from support import (
    ACCUMULATE,
    AFFINE,
    HOSTILE_NAME,
    STATE,
    affine,
    assert_safe_on_a_terminal,
    command_error,
    floats,
    parse_model,
    run_command,
    save_model,
    with_weights,
)

pytestmark = pytest.mark.usefixtures("folder")

EXPECT = "run", "m.fer", "--expect", "r.npz"
OTHER_BIAS = AFFINE.replace("{0.5, -0.5}", "{0.5, -0.4}")


def record(model, inputs=None, calls=3, **options):
    """Makes m.fer and r.npz, and gives the record's arrays."""
    model = parse_model(model) if isinstance(model, str) else model
    ferrule.compile(model, **options).save("m.fer")
    assert ferrule.check(model, "m.fer", inputs=inputs, calls=calls, record="r.npz")
    return read()


def read():
    with np.load("r.npz") as arrays:
        return dict(arrays)


def passes(*flags, **settings):
    text = run_command(*EXPECT, *flags, **settings).stdout
    assert text.splitlines()[-1].startswith("passed with ")
    assert "FAILED" not in text
    return text


def fails(*flags):
    """The rows that failed."""
    result = run_command(*EXPECT, *flags, status=1)
    *rows, verdict = result.stdout.splitlines()
    assert verdict.startswith("FAILED with ")
    assert result.stderr == "error: the program does not agree with the record\n"
    return [" ".join(row.split()) for row in rows if "FAILED" in row]


def test_a_record_never_replaces_its_model():
    model = save_model("m.onnx", "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    with pytest.raises(ferrule.Error, match="the model itself"):
        ferrule.check(model, record="./m.onnx")
    assert "the model itself" in command_error("check", model, "--record", model, status=2)


def test_from_the_command_to_a_device_with_no_python(folder):
    save_model("m.onnx", AFFINE)
    run_command("compile", "m.onnx", "-o", "m.fer")
    run_command("check", "m.onnx", "m.fer", "--record", "r.npz", "--calls", "2")
    arrays = read()
    calls = [f"{call}/{port}" for call in (1, 2) for port in ("input/x", "output/y")]
    assert list(arrays) == ["version", "method", "calls", "tolerance", *calls]
    assert not np.array_equal(arrays["1/input/x"], arrays["2/input/x"])
    np.testing.assert_allclose(arrays["2/output/y"], affine(arrays["2/input/x"]), atol=1e-5)
    # An interpreter beside the command would not start either.
    no_python = {"PATH": str(folder), "PYTHONHOME": str(folder)}
    assert "over 2 calls" in passes(environment=no_python)
    run_command("check", "m.onnx", environment=no_python, status=1)


def test_a_source_model_in_place_of_a_program():
    record(AFFINE)
    assert "passed" in run_command("run", save_model("other.onnx", AFFINE), "--expect", "r.npz").stdout


def test_the_same_check_gives_the_same_bytes():
    record(AFFINE)
    first = Path("r.npz").read_bytes()
    record(AFFINE)
    assert Path("r.npz").read_bytes() == first
    with zipfile.ZipFile("r.npz") as archive:
        assert {member.date_time[0] for member in archive.infolist()} == {1980}


@pytest.mark.parametrize("start", [None, floats(10, 20)], ids=["zeros", "given"])
def test_state(start):
    arrays = record(ACCUMULATE, inputs=None if start is None else {"h_in": start}, state=STATE)
    total = sum(arrays[f"{call}/input/x"] for call in (1, 2, 3)) + (0 if start is None else start)
    np.testing.assert_allclose(arrays["3/state/h_in"], total, atol=1e-5)
    assert ("0/state/h_in" in arrays) == (start is not None)
    assert re.search(r"state +h_in", passes())
    np.savez("r.npz", **arrays | {"2/state/h_in": arrays["2/state/h_in"] + floats(0, 1)})
    (row,) = fails()
    assert re.match(r"state h_in .* call 2, element 1: got", row)


def test_the_record_names_its_method():
    models = save_model("a.onnx", AFFINE), save_model("b.onnx", OTHER_BIAS)
    run_command("compile", *models, "-o", "m.fer")
    run_command("check", "b.onnx", "m.fer", "--record", "r.npz")
    assert read()["method"].tobytes() == b"b"
    passes()
    assert fails("--method", "a")


def test_a_program_that_was_compiled_under_another_name():
    run_command("check", save_model("a.onnx", AFFINE), "--record", "r.npz")
    run_command("compile", "a.onnx", "--method", "renamed", "-o", "m.fer")
    assert '"a"' in command_error(*EXPECT)
    passes("--method", "renamed")


def test_a_stream():
    model = with_weights("g (float[1, 1, T] x) => (float[1, 2, U] y) { y = Conv(x, w) }", w=(2, 1, 3))
    arrays = record(model, stream={"x": 2}, shapes={"x": (1, 1, 4)})
    x, y = (np.concatenate([arrays[f"{n}/{port}"] for n in (1, 2, 3)], 2) for port in ("input/x", "output/y"))
    taps = np.frombuffer(model.graph.initializer[0].raw_data, np.float32).reshape(2, 3)
    np.testing.assert_allclose(y[0], [np.convolve(x[0, 0], each[::-1])[:12] for each in taps], atol=1e-5)
    passes()


def test_int8_keeps_its_tolerance_and_its_cosine():
    model = with_weights("g (float[2, 64] x) => (float[2, 32] y) { y = MatMul(x, w) }", w=(64, 32))
    small = np.random.default_rng(0).normal(0, 1e-3, (2, 64)).astype(np.float32)
    arrays = record(model, inputs={"x": small}, precision="int8")
    assert (arrays["tolerance"], arrays["least_cosine"]) == (0.2, 0.99)
    assert "tolerance of 0.2" in passes()
    assert fails("--tolerance", "1e-7")
    np.savez("r.npz", **arrays | {"2/output/y": -arrays["2/output/y"]})
    (row,) = fails()
    assert "which must reach 0.99" in row
    passes("--tolerance", "0.2")


@pytest.mark.parametrize(
    ("name", "number"),
    [("float16", 10), ("double", 11), ("bool", 9), ("int8", 3), ("int64", 7), ("uint64", 13)],
)
def test_types_of_outputs(name, number):
    model = f"g (float[3] x) => ({name}[3] y) {{ y = Cast<to = {number}>(x) }}"
    arrays = record(model, inputs={"x": floats(0, 1.5, 100)})
    passes()
    arrays["3/output/y"][0] = 2
    np.savez("r.npz", **arrays)
    (row,) = fails()
    assert "call 3, element 0: got 0, expected" in row


def test_large_integers_must_be_equal_whatever_the_tolerance():
    arrays = record("g (int64[1] x) => (int64[1] y) { y = Neg(x) }", inputs={"x": np.array([2**60])})
    np.savez("r.npz", **arrays | {"1/output/y": arrays["1/output/y"] + 1})
    assert fails("--tolerance", "100")


def test_bfloat16():
    """ONNX Runtime cannot return that type, so the record is of float32, and is rounded here."""
    arrays = record("g (float[3] x) => (float[3] y) { y = Identity(x) }", calls=1)
    ferrule.compile(parse_model("g (float[3] x) => (bfloat16[3] y) { y = Cast<to = 16>(x) }")).save("m.fer")
    assert "got bfloat16" in fails()[0]
    expected = arrays["1/input/x"].astype(ml_dtypes.bfloat16)
    np.savez("r.npz", **arrays | {"1/output/y": expected})
    passes()
    np.savez("r.npz", **arrays | {"1/output/y": -expected})
    assert fails()


def test_nan_and_infinity_must_be_in_their_places():
    arrays = record("g (float[3] x) => (float[3] y) { y = Log(x) }", inputs={"x": floats(-1, 0, 1)})
    passes()
    for wrong in floats(0, -np.inf, 0), floats(np.nan, np.inf, 0), floats(np.nan, -np.inf, np.nan):
        np.savez("r.npz", **arrays | {"1/output/y": wrong})
        assert fails("--tolerance", "100")


def test_sizes_that_depend_on_data():
    arrays = record("g (float[2] x) => (int64[1, N] y) { y = NonZero(x) }", inputs={"x": floats(0, 0)})
    assert "no elements" in passes()
    np.savez("r.npz", **arrays | {"2/input/x": floats(0, 1)})
    (row,) = fails()
    assert "call 2, got int64" in row


@pytest.mark.parametrize("name", [HOSTILE_NAME, "../up/a.npy", "1/input/x"], ids=ascii)
def test_hostile_names(name, folder):
    model = parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    node = model.graph.node[0]
    model.graph.input[0].name = node.input[0] = f"{name}<"
    model.graph.output[0].name = node.output[0] = name
    ferrule.compile({name: model}).save("m.fer")
    assert ferrule.check(model, "m.fer", record="r.npz")
    assert_safe_on_a_terminal(passes())
    assert sorted(os.listdir(folder)) == ["m.fer", "r.npz"]
    ferrule.compile({name: parse_model(AFFINE)}).save("m.fer")
    assert "another model's" in command_error(*EXPECT)


def test_a_wrong_program_and_a_wider_tolerance():
    record(AFFINE, inputs={"x": np.zeros((1, 3), np.float32)})
    ferrule.compile(parse_model(OTHER_BIAS)).save("m.fer")
    assert fails() == ["output y 6.7e-02 FAILED call 1, element 1: got -0.400000006, expected -0.5"]
    assert fails("--tolerance", "0.06")
    assert "tolerance of 0.07" in passes("--tolerance", "0.07")


def test_the_checks_tolerance_is_kept():
    ferrule.compile(parse_model(OTHER_BIAS)).save("m.fer")
    run_command("check", save_model("m.onnx", AFFINE), "m.fer", "--tolerance", "0.5", "--record", "r.npz")
    assert "tolerance of 0.5" in passes()
    assert fails("--tolerance", "0.001")


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("g (float[2] u) => (float[2] y) { y = Neg(u) }", {}, 'the record lacks "1/input/u"'),
        ("g (float[2] x) => (float[2] y) { y = Neg(x) }", {}, 'nothing for the record\'s "1/state/h_in"'),
        (ACCUMULATE.replace("[2]", "[3]"), {"state": STATE}, '"x"'),
    ],
    ids=["other input", "no state", "other shape"],
)
def test_another_models_record(model, options, words):
    record(ACCUMULATE, state=STATE)
    ferrule.compile(parse_model(model), **options).save("m.fer")
    assert words in command_error(*EXPECT)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": None}, "this is not a record"),
        ({"version": 2}, "newer than this Ferrule"),
        ({"method": None}, 'lacks "method"'),
        ({"2/output/y": None}, 'lacks "2/output/y"'),
        ({"calls": 0}, "count of calls is wrong"),
        ({"calls": 2**30}, "count of calls is wrong"),
        ({"calls": 2}, 'nothing for the record\'s "3/input/x"'),
        ({"calls": [1, 2]}, '"calls" is wrong'),
        ({"tolerance": np.nan}, '"tolerance" is wrong'),
        ({"tolerance": np.inf}, '"tolerance" is wrong'),
        ({"1/input/x": np.zeros((1, 3))}, "float64"),
    ],
    ids=str,
)
def test_a_record_that_was_edited(changes, words):
    arrays = record(AFFINE) | changes
    np.savez("r.npz", **{key: value for key, value in arrays.items() if value is not None})
    assert words in command_error(*EXPECT)


def test_a_damaged_or_foreign_file():
    expected = record(AFFINE)["3/output/y"].tobytes()
    whole = Path("r.npz").read_bytes()
    np.save("x.npy", floats(1))
    for contents, words in [
        (whole[:-30], "cut off or damaged"),
        (whole.replace(expected, expected[::-1]), "damaged"),
        (Path("x.npy").read_bytes(), "this is not a record"),
        (Path("m.fer").read_bytes(), "r.npz"),
        (b"", "r.npz"),
    ]:
        Path("r.npz").write_bytes(contents)
        assert words in command_error(*EXPECT)
    os.remove("r.npz")
    assert "r.npz: No such file" in command_error(*EXPECT)


def test_a_failing_check_writes_nothing(folder):
    record(OTHER_BIAS)
    before = Path("r.npz").read_bytes()
    save_model("m.onnx", AFFINE)
    result = run_command("check", "m.onnx", "m.fer", "--record", "r.npz", status=1)
    assert "so no record was saved" in result.stderr
    assert not ferrule.check("m.onnx", "m.fer", record="new.npz")
    assert Path("r.npz").read_bytes() == before
    assert sorted(os.listdir(folder)) == ["m.fer", "m.onnx", "r.npz"]


def test_places_where_a_record_cannot_go():
    model = save_model("m.onnx", AFFINE)
    before = model.read_bytes()
    assert "would be replaced" in command_error("check", model, "--record", model, status=2)
    assert "is empty" in command_error("check", model, "--record", "", status=2)
    assert "missing/r.npz" in command_error("check", model, "--record", "missing/r.npz")
    with pytest.raises(ferrule.Error, match="checking an export"):
        ferrule.check(model, "m.pte", record="r.npz")
    assert model.read_bytes() == before


@pytest.mark.parametrize("flag", ["--input=x.npy", "--calls=2", "--seed=1", "-oout.npz", "--audio=a.wav"])
def test_flags_that_a_record_settles(flag):
    assert "excludes --expect" in command_error(*EXPECT, flag, status=2)


def test_a_tolerance_needs_a_record():
    assert "--tolerance requires --expect" in command_error("run", "m.fer", "--tolerance", "1", status=2)

"""Compile options in a JSON file, for the command and for Python."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule
from support import AFFINE, HOSTILE_NAME, command_error, parse_model, run_command, save_model

pytestmark = pytest.mark.usefixtures("folder")

MODEL = """
g (float[N, C] x, float[2] gain, float[2] h_in, float[2] spare)
    => (float[N, C] y, float[2] h_out, float[2] z) {
    y = Mul(x, gain)
    h_out = Add(h_in, spare)
    z = Neg(h_out)
}"""

OPTIONS = {
    "shapes": {"x": ["rows", 2]},
    "dims": {"rows": [1, 8]},
    "constants": {"gain": [1, 0.5]},
    "outputs": ["y"],
    "state": {"h_out": "h_in"},
    "sample_rate": 16000,
    "backend": "cpu",
    "precision": "fp32",
    "optimize": False,
}


def described(content, path="d.json"):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def compiled_by_command(*flags):
    run_command("compile", "m.onnx", "-o", "m.fer", *flags)
    return Path("m.fer").read_bytes()


def constant(value, element, shape, path="d.json"):
    model = parse_model(f"g ({element}{shape} c) => ({element}{shape} y) {{ y = Identity(c) }}")
    text = value if isinstance(value, str) else json.dumps(value)
    program = ferrule.compile(model, description=described(f'{{"constants": {{"c": {text}}}}}', path))
    return program.instance().run({})["y"]


def test_it_gives_the_program_that_the_keywords_do():
    expected = bytes(ferrule.compile(save_model("m.onnx", MODEL), **OPTIONS))
    assert bytes(ferrule.compile("m.onnx", description=described(OPTIONS))) == expected
    assert compiled_by_command("--description", "d.json") == expected
    assert ferrule.load(expected).summary()["methods"][0]["sample_rate"] == 16000


def test_flags_and_keywords_win_entry_by_entry():
    changes = {
        "constants": {"spare": 3},
        "dims": {"rows": (1, 4)},
        "outputs": ["y", "h_out"],
        "state": {"z": "h_in"},
        "sample_rate": 8000,
    }
    merged = OPTIONS | changes | {"constants": {"gain": [1, 0.5], "spare": 3}}
    expected = bytes(ferrule.compile(save_model("m.onnx", MODEL), **merged))
    assert bytes(ferrule.compile("m.onnx", description=described(OPTIONS), **changes)) == expected
    flags = "--const spare=3 --dim rows=1..4 --output y --output h_out --state z=h_in --sample-rate 8000"
    assert compiled_by_command(*flags.split(), "--description", "d.json") == expected


def test_a_default_that_is_given_wins_too():
    save_model("m.onnx", AFFINE)
    path = described({"precision": "fp8", "backend": ["abacus"]})
    assert "fp8" in command_error("run", "m.onnx", "--description", path, "--backend", "cpu")
    assert "abacus" in command_error("run", "m.onnx", "--description", path, "--precision", "fp32")
    run_command("run", "m.onnx", "--description", path, "--precision", "fp32", "--backend", "cpu")
    ferrule.compile("m.onnx", description=path, precision="fp32", backend="cpu")


@pytest.mark.parametrize(
    "verb", ["run", "inspect", "check", "bench --calls 2", "bench --seconds 0.01 --against onnxruntime"]
)
def test_every_verb_takes_it(verb):
    result = run_command(*verb.split(), save_model("m.onnx", MODEL), "--description", described(OPTIONS))
    assert not re.search(r"\bgain\b", result.stdout) and "skipped" not in result.stderr
    assert '"shaeps"' in command_error(*verb.split(), "m.onnx", "--description", described({"shaeps": {}}))


def test_check_and_bench_take_it_in_python():
    report = ferrule.check(parse_model(MODEL), description=described(OPTIONS))
    assert report and [each.name for each in report.comparisons] == ["y", "h_in"]
    assert list(ferrule.bench(parse_model(MODEL), description="d.json", calls=2)["inputs"]) == ["x", "spare"]


@pytest.mark.parametrize(
    ("value", "element", "shape"),
    [
        (2**63 - 1, "int64", ""),
        ([2**53 + 1, -(2**63)], "int64", "[2]"),
        ([2**64 - 1, 0], "uint64", "[2]"),
        ([[1, 2.5, -3], [4e-3, 5, 0.1]], "double", "[A, B]"),
        ([True, False], "bool", "[2]"),
        ([[], []], "float", "[2, 0]"),
    ],
)
def test_constants_are_exact(value, element, shape):
    assert constant(value, element, shape).tolist() == value


def test_an_array_file_is_found_beside_the_description(folder):
    (folder / "voice").mkdir()
    array = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    np.save("voice/c.npy", array)
    np.save("c.npy", -array)
    assert_array_equal(constant('"c.npy"', "float", "[2, 3]", "voice/d.json"), array)


NAMED = json.dumps(
    {"shapes": {"x": ["größe\U0001f3b5", 3]}, "sample_rate": 16000}, indent=1, ensure_ascii=False
)
SAVED_FORMS = {
    "byte-order mark": NAMED.encode("utf-8-sig"),
    "CRLF": NAMED.replace("\n", "\r\n"),
    "CR": NAMED.replace("\n", "\r"),
    "tabs and blank lines": "\n\n" + NAMED.replace("\n ", "\n\t") + " \n\n",
    "UTF-16": ("\ufeff" + NAMED).encode("utf-16-le"),
    "UTF-16, big-endian": ("\ufeff" + NAMED).encode("utf-16-be"),
    "UTF-16 with no mark": NAMED.encode("utf-16-le"),
    "escapes": json.dumps(json.loads(NAMED)),
    "comments": "// the rate\n" + NAMED.replace("16000", "/* Hz */ 16000") + " // end",
    "whole reals": NAMED.replace("16000", "1.6e4").replace(" 3", " 3.0"),
    "null": NAMED.replace("{", '{"state": null,', 1),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_what_editors_and_scripts_write(form):
    method = ferrule.compile(parse_model(AFFINE), description=described(SAVED_FORMS[form])).summary()[
        "methods"
    ][0]
    assert (method["inputs"][0]["shape"], method["sample_rate"]) == (["größe\U0001f3b5", 3], 16000)


FAULTS = [
    ('{"shaeps": {}}', 'no key "shaeps": did you mean "shapes"?'),
    ('{"sampleRate": 1}', 'did you mean "sample_rate"?'),
    ('{"const": {}}', 'did you mean "constants"?'),
    ('{"author": null}', 'no key "author"\n  the keys are shapes, dims'),
    (json.dumps({HOSTILE_NAME: 1}), "\\x1b"),
    ('{"state": {}, "state": {}}', "state is given twice"),
    ('{"dims": {"N": 1, "N": 2}}', 'dims["N"] is given twice'),
    ("[]", "a description must be an object"),
    ('{"state": ["y", "x"]}', "state must be an object"),
    ('{"state": {"y": 1}}', 'state["y"] must be a string, but is 1'),
    ('{"shapes": {"x": "1x3"}}', 'shapes["x"] must be a list'),
    ('{"shapes": {"x": [-1, 3]}}', 'shapes["x"][0] must be a size'),
    ('{"shapes": {"x": ["1", 3]}}', "without quotes"),
    ('{"dims": {"N": [4, 1]}}', 'dims["N"] must be a pair'),
    ('{"stream": {"x": 1.5}}', 'stream["x"] must be a whole number'),
    ('{"stream": {"x": 18446744073709551615}}', 'stream["x"] must be a whole number'),
    ('{"sample_rate": "16000"}', "sample_rate must be a whole number"),
    ('{"sample_rate": 44.1}', "sample_rate must be a whole number"),
    ('{"sample_rate": 4294983296}', "sample_rate must be a whole number"),
    ('{"optimize": "false"}', "optimize must be true or false"),
    ('{"constants": {"x": [[1, 2], [3]]}}', 'constants["x"][1] must be a list of 2'),
    ('{"constants": {"x": [1, [2]]}}', 'constants["x"][1] must be a number'),
    ('{"constants": {"x": "16000"}}', "a number without quotes"),
    ('{"constants": {"x": "gone.npy"}}', 'constants["x"]: gone.npy: '),
    ('{"constants": {"x": 18446744073709551616}}', 'constants["x"] has the integer'),
    ('{"constants": {"x": [0.5, 9007199254740993]}}', "no one type holds exactly"),
    ('{"constants": {"x": 1e999}}', "too large"),
    ('{"constants": {"x": ' + "[" * 13 + "]" * 13 + "}}", "more than 12 axes"),
    ('{"constants": {"x": ' + "[" * 100_000, "nested more than 32 deep"),
    ("{}" + " " * 2**22, "larger than 4 MiB"),
    ("", "empty"),
    ('{\r\n "outputs": ["é" "y"]}', "line 2, column 20"),
    ('{\r "outputs": [],\r}', "line 3, column 1: JSON allows no comma"),
    ("{'state': {}}", "line 1, column 2: JSON takes only straight double quotes"),
    ("{\u201cstate\u201d: {}}", "straight double quotes"),
    ('{"constants": {"x": -Infinity}}', "JSON has no NaN or infinity"),
    ("```json\n{}\n```", "line 1, column 1: invalid literal, near: ```json"),
    ('{"optimize": False}', "true, false and null"),
    ('{"constants": {"x": "data\\x.npy"}}', "write a backslash as"),
    ('{"state": {', "ends too soon"),
    ("{} {}", "line 1, column 4"),
    ("{}\0{}", "not text"),
    ('{"outputs": ["é"]}'.encode("cp1252"), "not UTF-8"),
    ("{}".encode("utf-32"), "not text in UTF-8 or UTF-16"),
    ("{}".encode("utf-16")[:-1], "ends within a character"),
]


@pytest.mark.parametrize(("content", "words"), FAULTS, ids=[f"{i}" for i in range(len(FAULTS))])
def test_a_fault_is_named_alike_in_both_front_ends(content, words):
    message = command_error("inspect", save_model("m.onnx", AFFINE), "--description", described(content))
    assert message.startswith("error: d.json: ") and words in message and len(message) < 400
    with pytest.raises(ferrule.Error) as raised:
        ferrule.compile("m.onnx", description="d.json")
    assert message == f"error: {raised.value}\n"


def test_it_must_be_a_file_and_is_never_replaced():
    save_model("m.onnx", AFFINE)
    assert "gone.json: No such file" in command_error("run", "m.onnx", "--description", "gone.json")
    assert "directory" in command_error("run", "m.onnx", "--description", ".")
    command_error("run", "m.onnx", "--description", "", status=2)
    command_error("compile", "m.onnx", "--description", described({}), "-o", "d.json", status=2)
    assert Path("d.json").read_text() == "{}"


def test_a_compiled_program_takes_the_description_that_made_it():
    ferrule.compile(save_model("m.onnx", MODEL), description=described(OPTIONS)).save("m.fer")
    for verb in "run", "inspect":
        warning = run_command(verb, "m.fer", "--description", "d.json").stderr
        assert "keeps its own settings for: constants, optimize" in warning
    assert (
        "settings for: optimize" in run_command("check", "m.onnx", "m.fer", "--description", "d.json").stderr
    )
    with pytest.warns(ferrule.CompileWarning, match="constants, optimize"):
        ferrule.bench("m.fer", description="d.json", calls=1)
    assert "constants" in command_error("run", "m.fer", "--const", "gain=2", status=2)


@pytest.mark.parametrize(
    "change",
    [
        {"shapes": {"x": ["columns", 2]}},
        {"dims": {"rows": [1, 9]}},
        {"constants": {"spare": 1}},
        {"outputs": ["z"]},
        {"state": {"z": "h_in"}},
        {"stream": {"x": 0}},
        {"backend": "abacus"},
        {"precision": "int8"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_compiled_program_refuses_what_it_was_not_made_with(change):
    ferrule.compile(save_model("m.onnx", MODEL), **OPTIONS).save("m.fer")
    words = f"cannot apply: {next(iter(change))}"
    assert words + "\n" in command_error(
        "run", "m.fer", "--description", described(OPTIONS | change), status=2
    )
    with pytest.raises(ferrule.Error, match=words + "$"):
        ferrule.bench("m.fer", description="d.json")


def test_a_sample_rate_applies_to_a_compiled_program():
    ferrule.compile(save_model("m.onnx", AFFINE)).save("m.fer")
    result = run_command("inspect", "m.fer", "--description", described({"sample_rate": 22050}))
    assert "22050 Hz" in result.stdout and not result.stderr
    compiled_by_command("--sample-rate", "8000")
    assert "compiled for 8000 Hz" in run_command("inspect", "m.fer", "--description", "d.json").stderr
    assert "--sample-rate" in command_error("inspect", "m.onnx", "--sample-rate", "0", status=2)

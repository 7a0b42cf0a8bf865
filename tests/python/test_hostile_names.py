"""Names from a model stay text in JSON, DOT, traces, archives and terminals."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import ferrule
from support import (
    HOSTILE_NAME,
    assert_safe_on_a_terminal,
    command_error,
    floats,
    parse_model,
    run_command,
    run_program,
    save_model,
)

INPUT, OUTPUT, NODE, DIMENSION = (f"{role}{HOSTILE_NAME}" for role in ("in", "out", "node", "dim"))
SHOWN = 'a"b\\N<i>&lt;{0}%s\\x0a\\x1b[31m\\x07\\xc2\\x9b\\xe2\\x80\\xae\u00e9'


def negation(input_name, output_name):
    model = parse_model("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    node = model.graph.node[0]
    node.name, node.input[0], node.output[0] = NODE, input_name, output_name
    for port, name in (model.graph.input[0], input_name), (model.graph.output[0], output_name):
        port.name, port.type.tensor_type.shape.dim[0].dim_param = name, DIMENSION
    return model


@pytest.fixture
def model(folder):
    return save_model(f"{HOSTILE_NAME}.onnx", negation(INPUT, OUTPUT))


@pytest.mark.parametrize(
    "line",
    ["run", "inspect", "check", "bench --calls 2 --profile", "bench --against onnxruntime --seconds 0.01"],
)
def test_terminals(model, line):
    result = run_command(*line.split(), model)
    assert SHOWN in result.stdout
    assert_safe_on_a_terminal(result.stdout + result.stderr)


def test_errors(model):
    np.save("x.npy", np.zeros(2))
    for verb in "run", "check":
        assert "\\x1b" in command_error(verb, model, "--input", "x.npy")
        assert "\\x1b" in command_error(verb, model, "--input", "other=x.npy")
        assert "\\x1b" in command_error(verb, model, "--method", "other")
        assert "\\x1b" in command_error(verb, model, "--input", f"{HOSTILE_NAME}.npy")
        assert "\\x1b" in command_error(verb, f"no{HOSTILE_NAME}")
    assert "\\x1b" in command_error("run", model, f"--{HOSTILE_NAME}", status=2)


def test_json(model):
    text = run_command("inspect", model, "--json").stdout
    assert_safe_on_a_terminal(text)
    method = json.loads(text)["methods"][0]
    assert method["name"] == HOSTILE_NAME
    assert method["inputs"] == [{"name": INPUT, "dtype": "float32", "shape": [DIMENSION], "batch_axis": 0}]


def test_profile_and_trace(model, folder):
    text = run_command("bench", model, "--calls", "1", "--profile", "--json", "--trace", "t.json").stdout
    assert json.loads(text)["profile"][0]["node"] == f"{NODE} (Neg)"
    assert json.loads((folder / "t.json").read_text())["traceEvents"][1]["args"]["node"] == f"{NODE} (Neg)"


def test_dot_as_graphviz_reads_it(model):
    dot = run_command("inspect", model, "--dot").stdout
    assert_safe_on_a_terminal(dot)
    picture = ElementTree.fromstring(run_program("dot", "-Tsvg", input=dot).stdout)
    texts = {text.text for text in picture.iterfind(".//{*}text")}
    assert {SHOWN, f"in{SHOWN}", f"out{SHOWN}", f"node{SHOWN} (Neg)", f"[dim{SHOWN}]"} <= texts


@pytest.mark.parametrize("name", ["/enc/conv:0", "../up", "\u00e9t\u00e9", "a\n\x1b[31m"], ids=ascii)
def test_archives(folder, name):
    np.savez("in.npz", **{f"{name}/x": floats(1, 2)})
    run_command(
        "run", save_model("m.onnx", negation(f"{name}/x", name)), "--input", "in.npz", "-o", "out.npz"
    )
    with np.load("out.npz") as outputs:
        assert outputs[name].tolist() == [-1, -2]
    assert sorted(path.name for path in folder.iterdir()) == ["in.npz", "m.onnx", "out.npz"]


def test_a_name_that_is_not_utf8(folder):
    data = parse_model("g (float[2] QQ) => (float[2] y) { y = Neg(QQ) }").SerializeToString()
    (folder / "m.onnx").write_bytes(data.replace(b"QQ", b"\xff\xfe"))
    program = ferrule.compile("m.onnx")
    assert program.instance().run({"\udcff\udcfe": floats(1, 2)})["y"].tolist() == [-1, -2]
    assert program.summary()["methods"][0]["inputs"][0]["name"] == "\ufffd\ufffd"
    assert "\\xff\\xfe" in run_command("inspect", "m.onnx").stdout

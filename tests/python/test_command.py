"""The verbs `compile`, `run` and `inspect`, the flags, and the inputs that the command makes up."""

import json
import re
import shlex

import numpy as np
import pytest

import ferrule
from support import ACCUMULATE, AFFINE, LOOKUP, command_error, floats, run_command, run_program, save_model

pytestmark = pytest.mark.usefixtures("folder")

VERBS = ["compile", "run", "inspect", "check", "bench"]


def outputs_of(*arguments):
    run_command("run", *arguments, "-o", "out.npz")
    with np.load("out.npz") as outputs:
        return dict(outputs)


def picked_for(text, *flags):
    stderr = run_command("run", save_model("m.onnx", text), *flags).stderr
    return re.search("picked sizes for the noise: (.*)", stderr)[1]


def test_version():
    assert run_command("--version").stdout == f"ferrule {ferrule.__version__}\n"


@pytest.mark.parametrize("verb", [[], *([verb] for verb in VERBS)], ids=str)
def test_help_shows_examples_that_are_right_usage(verb):
    examples = re.findall(r"^  ferrule (.*?)(?:  | \||$)", run_command(*verb, "--help").stdout, re.MULTILINE)
    assert len(examples) >= 3
    for example in examples:
        assert "No such file" in command_error(*shlex.split(example), status=1)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "dance",
        "run",
        "run ''",
        "run m.onnx m.onnx",
        "run m.onnx --colour",
        "run m.onnx --calls 0",
        "run m.onnx --threads two",
        "run m.onnx --shape x",
        "run m.onnx --shape x=1x-3",
        "run m.onnx --shape x=1.5x3",
        "run m.onnx --shape x=1x3 --shape x=2x3",
        "run m.onnx --dim N=8..1",
        "run m.onnx --dim N=1..",
        "run m.onnx --const x=abc",
        "run m.onnx --state y",
        "compile m.onnx",
        "compile m.onnx -o m.onnx",
        "compile m.onnx -o m.fer --method a --method b",
        "inspect m.onnx --json --dot",
        "check m.onnx --tolerance nan",
        "check m.onnx a.fer b.fer",
        "bench m.onnx --against abacus",
        "run m.fer --state y=x",
        "inspect m.fer --shape x=1x3",
    ],
)
def test_wrong_usage_has_status_2(line):
    ferrule.compile(save_model("m.onnx", AFFINE)).save("m.fer")
    command_error(*shlex.split(line), status=2)


def test_compile_flags_mean_what_the_keywords_mean(folder):
    paths = [save_model("a.onnx", AFFINE), save_model("b.onnx", LOOKUP.replace("[N]", "[K]"))]
    flags = "--shape index=max_len, --dim max_len=2..9 --dim N=4 --state h_out=h_in --backend cpu"
    run_command("compile", *flags.split(), *paths[:2], "-o", "m.fer", "--method", "one", "--method", "two")
    expected = ferrule.compile(
        {"one": paths[0], "two": paths[1]},
        shapes={"index": ["max_len"]},
        dims={"max_len": (2, 9), "N": (4, 4)},
        state={"h_out": "h_in"},
    )
    assert (folder / "m.fer").read_bytes() == bytes(expected)

    run_command(
        "compile", paths[0], "-o", "m.fer", "--shape", "x=rowsx3", "--output", "product", "--no-optimize"
    )
    expected = ferrule.compile(paths[0], shapes={"x": ("rows", 3)}, outputs=["product"], optimize=False)
    assert (folder / "m.fer").read_bytes() == bytes(expected)


@pytest.mark.parametrize(("value", "expected"), [("-3", [-2, -2]), ("0.5,2", [1.5, 3]), ("h.npy", [8, 9])])
def test_constants(value, expected):
    np.save("h.npy", floats(7, 8))
    outputs = outputs_of(save_model("m.onnx", ACCUMULATE), "--const", f"h_in={value}", "--const", "x=1")
    assert outputs["h_out"].tolist() == expected


@pytest.mark.parametrize("verb", ["run", "check"])
def test_a_warning_goes_to_standard_error(verb):
    misdeclared = save_model("m.onnx", "g (float[2] x) => (float[3] y) { y = Neg(x) }")
    assert run_command(verb, misdeclared).stderr.startswith('warning: m.onnx: output "y"')


def test_run_prints_each_output():
    np.save("x.npy", floats(1, 0, 0).reshape(1, 3))
    result = run_command("run", save_model("m.onnx", AFFINE), "--input", "x.npy")
    assert (result.stdout, result.stderr) == ("y  float32  1x2  1.5, 1.5\n", "")


def test_calls_carry_state_from_where_it_was_given():
    np.savez("in.npz", x=floats(1, 2), h_in=floats(100, 200))
    run_command("compile", save_model("m.onnx", ACCUMULATE), "--state", "h_out=h_in", "-o", "program")
    assert outputs_of("program", "--input", "in.npz", "--calls", "3", "--threads", "2")["y"].tolist() == [
        -103,
        -206,
    ]


def test_method_by_name_or_index():
    run_command("compile", save_model("a.onnx", AFFINE), save_model("b.onnx", ACCUMULATE), "-o", "m.fer")
    assert list(outputs_of("m.fer")) == ["y"]
    for method in "b", "1":
        assert list(outputs_of("m.fer", "--method", method)) == ["y", "h_out"]
    summary = json.loads(run_command("inspect", "m.fer", "--method", "b", "--json").stdout)
    assert [method["name"] for method in summary["methods"]] == ["b"]
    assert '"a", "b"' in command_error("run", "m.fer", "--method", "2")


def test_noise_is_seeded():
    save_model("m.onnx", "g (float[500] x) => (float[500] y) { y = Identity(x) }")
    first, again, other = (outputs_of("m.onnx", *flags)["y"] for flags in ([], [], ["--seed", "1"]))
    assert first.tolist() == again.tolist() != other.tolist()
    assert -1 <= first.min() < -0.9 and 0.9 < first.max() < 1


def test_integer_noise_covers_the_valid_indices():
    outputs = outputs_of(save_model("m.onnx", LOOKUP), "--const", "h_in=-1")
    assert set(outputs["y"].tolist()) == {10, 11, 12, 13, 14}


PAIR = "g (float[B, T] a, float[B, T] b) => (float[B, T] y) { y = Add(a, b) }"


def test_picked_sizes_are_everyday_ones_within_bounds():
    assert picked_for(PAIR) == "a=1x128 b=1x128"
    assert picked_for(PAIR, "--dim", "B=2..4", "--dim", "T=1..50") == "a=2x50 b=2x50"
    assert picked_for("g (float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Neg(x) }") == "x=1x3x224x224"


def test_picked_sizes_follow_a_given_input_or_shape():
    np.save("a.npy", np.zeros((3, 7), np.float32))
    run_command("compile", save_model("m.onnx", PAIR), "-o", "m.fer")
    assert outputs_of("m.fer", "--input", "a=a.npy")["y"].shape == (3, 7)
    assert outputs_of("m.fer", "--shape", "b=4x5")["y"].shape == (4, 5)


def test_noise_among_real_inputs_is_pointed_out():
    np.save("x.npy", floats(1, 2))
    result = run_command("run", save_model("m.onnx", ACCUMULATE), "--input", "x=x.npy")
    assert result.stderr == 'note: noise stands in for "h_in"\n'


def test_further_sizes_are_tried_until_the_model_takes_one():
    text = "g (float[1, T] x) => (float[A, 9] y) <int64[2] shape = {-1, 9}> { y = Reshape(x, shape) }"
    assert picked_for(text) == "x=1x576"
    message = command_error("run", save_model("m.onnx", text.replace("9", "9973")))
    assert "x=1x128" in message and "give the shapes" in message


def test_inspect_as_text_and_as_json():
    flags = [save_model("m.onnx", LOOKUP), "--state", "h_out=h_in", "--dim", "N=1..8"]
    program = ferrule.compile("m.onnx", state={"h_out": "h_in"}, dims={"N": (1, 8)})
    assert json.loads(run_command("inspect", *flags, "--json").stdout) == program.summary()
    text = " ".join(run_command("inspect", *flags).stdout.split())
    for fact in (
        "method m",
        "input index int64 [N]",
        "state h_in float32 [1] fed by h_out",
        "N=1..8",
        "1 Gather",
    ):
        assert fact in text
    assert re.search(r"weights \d+ B.* FLOPs .* arena .*at most", text)


def test_inspect_draws_a_connected_graph():
    dot = run_command("inspect", save_model("m.onnx", ACCUMULATE), "--state", "h_out=h_in", "--dot").stdout
    assert dot == ferrule.compile("m.onnx", state={"h_out": "h_in"}).dot()
    graph = json.loads(run_program("dot", "-Tjson0", input=dot).stdout)
    labels = {
        node["_gvid"]: node["label"].split("\\n")[0] for node in graph["objects"] if "nodes" not in node
    }
    sources = labels.keys() - {edge["head"] for edge in graph["edges"]}
    sinks = labels.keys() - {edge["tail"] for edge in graph["edges"]}
    assert ({labels[node] for node in sources}, {labels[node] for node in sinks}) == (
        {"x", "h_in"},
        {"y", "h_out"},
    )


def test_the_drawing_keeps_branches_apart():
    text = """
        g (bool c, float[2, 2] x) => (float[2, 2] y, float[2, 2] z) {
            y, z = If(c) <
                then_branch = t () => (float[2, 2] a, float[2, 2] b) { [t1] a = Neg(x)  [t2] b = Softmax(a) },
                else_branch = f () => (float[2, 2] d, float[2, 2] e) { [e1] d = Abs(x)  [e2] e = Softmax(d) }
            >
        }"""
    dot = run_command("inspect", save_model("m.onnx", text), "--dot").stdout
    graph = json.loads(run_program("dot", "-Tjson0", input=dot).stdout)
    names = {node["_gvid"]: re.search(r"[te]\d|^\w\b", node["label"])[0] for node in graph["objects"]}
    edges = {(names[edge["tail"]], names[edge["head"]], edge.get("label", "")) for edge in graph["edges"]}
    assert {("c", "t1", "true"), ("c", "e1", "false"), ("t1", "t2", ""), ("e1", "e2", "")} <= edges
    assert not {("t1", "e2", ""), ("e1", "t2", "")} & edges

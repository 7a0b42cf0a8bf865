"""The flags that choose backends, and what `compile` and `inspect` say of the choice. Nothing here runs."""

import json
import pickle
from xml.etree import ElementTree

import pytest

import ferrule
from support import (
    AFFINE,
    HOSTILE_NAME,
    assert_safe_on_a_terminal,
    command_error,
    parse_model,
    run_command,
    run_program,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

CHAIN = """
chain (float[2, 3] x) => (float[2, 3] y) {
    ["/first/sin"] a = Sin(x)
    ["/first/k=v"] b = Cos(a)
    ["/last/sin"] y = Sin(b)
}"""

BRANCH = """
branch (float[2] x, bool c) => (float[2] y) {
    bent = Sin(x)
    y = If(c) <then_branch = t () => (float[2] a) { a = Cos(bent) },
               else_branch = e () => (float[2] b) { b = Neg(bent) }>
}"""


def inspected(*arguments):
    return json.loads(run_command("inspect", *arguments, "--json").stdout)


def places(summary):
    return {node["node"]: backend for backend, nodes in summary["placement"].items() for node in nodes}


def pins(*texts):
    return [word for text in texts for word in ("--place", text)]


@pytest.mark.parametrize(
    ("given", "remote"),
    [
        (["Sin=remote"], {"/first/sin", "/last/sin"}),
        (["/first/k=v=remote"], {"/first/k=v"}),
        (["Sin=remote", "/first/*=cpu"], {"/last/sin"}),
        (["/first/*=cpu", "Sin=remote"], {"/first/sin", "/last/sin"}),
        (["Sin=cpu", "*=cpu", "Sin=remote"], {"/first/sin", "/last/sin"}),
        (["/????/sin=remote", "Tan=remote?"], {"/last/sin"}),
    ],
)
def test_the_last_pin_that_matches_decides(given, remote):
    found = places(inspected(save_model("m.onnx", CHAIN), *pins(*given)))
    assert len(found) == 3
    assert {name for name, backend in found.items() if backend == "remote"} == remote


def test_a_description_keeps_its_pins_in_order_and_those_beside_it_come_last(folder):
    model = save_model("m.onnx", CHAIN)
    (folder / "d.json").write_text('{"place": {"Sin": "remote", "/first/*": "cpu"}, "fallback": true}')
    summary = inspected(model, "--description", "d.json")
    assert places(summary) == {"/first/sin": "cpu", "/first/k=v": "cpu", "/last/sin": "remote"}
    assert summary["has_fallback"]
    assert ferrule.compile(model, description="d.json").summary() == summary
    later = inspected(model, "--description", "d.json", *pins("Sin=remote"))
    assert places(later)["/first/sin"] == "remote"
    assert ferrule.compile(model, description="d.json", place={"Sin": "remote"}).summary() == later


@pytest.mark.parametrize(
    ("model", "pin", "status", "words"),
    [
        (CHAIN, "Sin", 2, "--place takes a value like"),
        (CHAIN, "=remote", 2, "--place takes a value like"),
        (CHAIN, "Sin=", 2, "--place takes a value like"),
        (CHAIN, "Sin=npu", 1, 'there is no backend "npu"'),
        (
            CHAIN,
            "Tan=remote",
            1,
            "matches no node's name or operator; the operators that do work are: Cos, Sin",
        ),
        (BRANCH, "Cos=remote", 1, 'puts node "a" (Cos) on remote, which cannot take it: branches and loops'),
    ],
    ids=range(6),
)
def test_a_wrong_pin_is_an_error_and_leaves_no_file(folder, model, pin, status, words):
    assert words in command_error(
        "compile", save_model("m.onnx", model), "-o", "m.fer", *pins(pin), status=status
    )
    assert not (folder / "m.fer").exists()


def test_a_wish_leaves_what_its_backend_refuses_to_the_cpu():
    summary = ferrule.compile(parse_model(BRANCH), place={"Sin": "remote?", "Cos": "remote?"}).summary()
    assert (places(summary)["bent"], places(summary)["a"]) == ("remote", "cpu")


def test_compile_and_inspect_report_each_backend_and_its_refusals():
    model = save_model("m.onnx", CHAIN)
    assert not run_command("compile", model, "-o", "m.fer").stdout
    report = run_command("compile", model, "-o", "m.fer", "--backend", "remote", *pins("Cos=cpu")).stdout
    lines = [" ".join(line.split()) for line in report.splitlines()]
    assert lines == [
        "backend cpu: 1 node in 1 subgraph, 33% of the FLOPs",
        "backend remote: 2 nodes in 2 subgraphs, 67% of the FLOPs",
        "fallback none: it needs its backends; see --fallback",
        "refused remote, 1 node: --place puts it on cpu",
        '"/first/k=v" (Cos)',
    ]
    assert report in run_command("inspect", "m.fer").stdout
    summary = inspected("m.fer")
    assert summary["backends"]["remote"] == {"subgraphs": 2, "nodes": 2, "flops_share": pytest.approx(2 / 3)}
    refusal = {"method": "m", "node": "/first/k=v", "op": "Cos", "reason": "--place puts it on cpu"}
    assert summary["refusals"] == {"remote": [refusal]}


def test_the_text_is_bounded_and_the_json_complete():
    lines = " ".join(f"[n{i}_{'x' * 500}] v{i + 1} = Sin(v{i})" for i in range(300))
    model = save_model("m.onnx", f"g (float[2] v0) => (float[2] y) {{ {lines} y = Cos(v300) }}")
    report = run_command("compile", model, "-o", "m.fer", "--backend", "remote", *pins("Sin=cpu")).stdout
    assert "300 nodes" in report and "and 297 more" in report and len(report) < 600
    assert len(inspected("m.fer")["refusals"]["remote"]) == 300


def test_a_backend_that_takes_nothing_gets_a_warning():
    model = save_model("m.onnx", CHAIN)
    result = run_command("compile", model, "-o", "m.fer", "--backend", "remote", *pins("*=cpu"), "--fallback")
    assert (
        result.stderr.startswith('warning: the backend "remote" took nothing') and "--place" in result.stderr
    )
    assert "remote: nothing" in result.stdout and "fallback" not in result.stdout
    with pytest.warns(ferrule.CompileWarning, match="no node was left for it"):
        assert list(ferrule.compile(model, backend=["cpu", "remote"]).summary()["backends"]) == ["cpu"]
    assert not run_command("compile", model, "-o", "m.fer", "--backend", "remote:remote,cpu").stderr


def test_a_compiled_program_takes_only_the_options_that_it_was_made_with():
    model = save_model("m.onnx", CHAIN)
    run_command("compile", model, "-o", "cpu.fer")
    run_command("compile", model, "-o", "m.fer", *pins("Sin=remote"))
    run_command("inspect", "m.fer", *pins("Sin=remote", "Cos=cpu"))
    run_command("inspect", "cpu.fer", "--backend", "cpu", "--fallback")
    for file, flags, keyword in [
        ("m.fer", pins("Cos=remote"), "place"),
        ("m.fer", pins("Sin=remote:remote"), "place"),
        ("m.fer", ["--fallback"], "fallback"),
        ("m.fer", ["--backend", "cpu"], "backend"),
        ("m.fer", ["--precision", "fp16"], "precision"),
        ("cpu.fer", ["--backend", "remote"], "backend"),
        ("cpu.fer", pins("Sin=remote"), "place"),
    ]:
        assert f"cannot apply: {keyword}\n" in command_error("inspect", file, *flags, status=2)


@pytest.mark.parametrize("flag", ["--timeout=0", "--timeout=soon", "--timeout=-1", "--remote=", "--device="])
def test_a_wrong_setting_is_wrong_usage(flag):
    name, _, value = flag.partition("=")
    assert name in command_error("run", save_model("m.onnx", AFFINE), name, value, status=2)


def test_a_program_for_a_worker_is_pickled_without_one():
    program = ferrule.compile(parse_model(AFFINE), backend="remote")
    assert bytes(pickle.loads(pickle.dumps(program))) == bytes(program)


def test_names_stay_text():
    model = parse_model(CHAIN)
    model.graph.node[0].name, model.graph.node[1].name = f"far{HOSTILE_NAME}", f"near{HOSTILE_NAME}"
    flags = ["--backend", "remote", *pins("Cos=cpu")]
    result = run_command("compile", save_model("m.onnx", model), "-o", "m.fer", *flags)
    text, dot, encoded = (
        run_command("inspect", "m.fer", *more).stdout for more in ([], ["--dot"], ["--json"])
    )
    assert_safe_on_a_terminal(result.stdout + result.stderr + text + dot + encoded)
    assert '"neara"b' in result.stdout and "\\x1b" in text
    assert json.loads(encoded)["refusals"]["remote"][0]["node"] == f"near{HOSTILE_NAME}"
    assert places(json.loads(encoded))[f"far{HOSTILE_NAME}"] == "remote"
    picture = ElementTree.fromstring(run_program("dot", "-Tsvg", input=dot).stdout)
    texts = [each.text for each in picture.iterfind(".//{*}text")]
    assert texts.count("remote") == 2 and any(each.startswith('fara"b') for each in texts)
    assert "\\x1b" in command_error("inspect", "m.onnx", *pins(f"{HOSTILE_NAME}=remote"))
    assert "\\x1b" in command_error("inspect", "m.onnx", *pins(f"Sin={HOSTILE_NAME}"))

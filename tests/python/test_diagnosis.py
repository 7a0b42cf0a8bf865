"""A failed `check` names the first node that differs and the pass to blame. The differences are real ones."""

import sys

import pytest

import ferrule
from support import (
    ACCUMULATE,
    HOSTILE_NAME,
    STATE,
    assert_safe_on_a_terminal,
    floats,
    parse_model,
    run_command,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

# Every node is exact, unless the scale is folded into the weights, which then overflow.
FOLDED = """
    small = Mul({x}, tiny)
    filtered = Conv(small, w)
    [scaling] scaled = Mul(filtered, big)"""
WEIGHTS = f"<float[1, 1, 1] w = {{{2.0**70}}}, float big = {{{2.0**70}}}, float tiny = {{{2.0**-100}}}>"


def among_negations(before, fault, after, last="scaled"):
    lines = [f"a{i + 1} = Neg(a{i})" for i in range(before)] + [fault.format(x=f"a{before}")]
    lines += [f"b0 = Max({last}, a0)"] + [f"b{i + 1} = Neg(b{i})" for i in range(after)]
    return parse_model(
        f"g (float[1, 1, N] a0) => (float[1, 1, N] b{after}) {WEIGHTS} {{ {' '.join(lines)} }}"
    )


@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 9), (6, 5), (12, 1)])
def test_it_names_the_node_and_the_pass(before, after):
    model = among_negations(before, FOLDED, after)
    assert ferrule.check(model, optimize=False).diagnosis is None
    report = ferrule.check(model)
    assert not report and report.tolerance == 1e-4
    diagnosis = report.diagnosis
    assert (diagnosis.node, diagnosis.op, diagnosis.value.name) == ("scaling", "Mul", "scaled")
    assert diagnosis.rewrite == "fold_into_conv"


def test_nodes_may_be_out_of_order_and_the_program_compiled_already():
    model = among_negations(3, FOLDED, 3)
    model.graph.node.reverse()
    diagnosis = ferrule.check(model, ferrule.compile(model, dims={"N": (1, 9)})).diagnosis
    assert (diagnosis.node, diagnosis.rewrite) == ("scaling", "fold_into_conv")


def test_a_kernel_s_rounding_is_blamed_on_no_pass():
    model = among_negations(4, "rounded = Erf({x})", 4, last="rounded")
    diagnosis = ferrule.check([parse_model(ACCUMULATE), model], method=1, state=STATE, tolerance=0).diagnosis
    assert (diagnosis.node, diagnosis.op, diagnosis.rewrite) == ("rounded", "Erf", None)
    assert "no pass" in str(diagnosis)


def test_a_fault_in_state_is_not_blamed_on_the_nodes_that_read_it():
    model = parse_model(
        f"""g (float[1, 1, 2] x, float[1, 1, 2] h_in) => (float[1, 1, 2] y, float[1, 1, 2] h_out) {WEIGHTS} {{
            y = Neg(h_in)
            {FOLDED.format(x="y")}
            h_out = Max(scaled, x)
        }}"""
    )
    inputs = {"x": floats([[0, 0]]), "h_in": floats([[-1, -1]])}
    diagnosis = ferrule.check(model, state=STATE, inputs=inputs).diagnosis
    assert (diagnosis.node, diagnosis.value.call) == ("scaling", 1)


def test_the_command_prints_it_safely():
    model = among_negations(1, FOLDED, 1)
    model.graph.node[3].name = HOSTILE_NAME
    text = run_command("check", save_model("m.onnx", model), status=1).stdout
    assert 'first difference: node "a' in text and '(Mul), whose value "scaled"' in text
    assert "cause: the pass fold_into_conv" in text
    assert_safe_on_a_terminal(text)


def test_a_program_of_another_model_is_told_apart():
    altered = ferrule.compile(parse_model(ACCUMULATE.replace("Add", "Mul")))
    diagnosis = ferrule.check(parse_model(ACCUMULATE), altered).diagnosis
    assert (diagnosis.node, diagnosis.op, diagnosis.rewrite) == ("h_out", "Add", None)
    assert "compile it again" in str(diagnosis)


def test_a_search_that_cannot_be_made_still_gives_the_report(monkeypatch):
    model = among_negations(0, FOLDED, 0)
    monkeypatch.setitem(sys.modules, "onnx", None)
    report = ferrule.check(model)
    assert not report and "pip install onnx" in str(report)

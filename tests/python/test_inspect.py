"""What `inspect` says of state, streams and real time."""

import json
import subprocess

import pytest

import ferrule
from support import (
    ACCUMULATE,
    AFFINE,
    CACHE,
    HOSTILE_NAME,
    STATE,
    assert_safe_on_a_terminal,
    parse_model,
    run_command,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")


def method_of(model, **options):
    model = parse_model(model) if isinstance(model, str) else model
    return ferrule.compile(model, **options).summary()["methods"][0]


def renamed(text, **names):
    model = parse_model(text)
    for port in *model.graph.input, *model.graph.output:
        port.name = names.get(port.name, port.name)
    for node in model.graph.node:
        for values in node.input, node.output:
            values[:] = [names.get(name, name) for name in values]
    return model


CELL = """
g (float[1, 3] x, float[1, 4] a, float[1, 4] b) => (float[1, 3] y, float[1, 4] p, float[1, 4] q)
    <float[3, 4] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3},
     float[4, 3] v = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}> {
    drive = MatMul(x, w)
    total = Sum(drive, a, b)
    p = Tanh(total)
    q = Sigmoid(total)
    both = Mul(p, q)
    y = MatMul(both, v)
}"""


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("h_in h_out", "c_in c_out"),
        ("h0 hn", "c0 cn"),
        ("hin hout", "cin cout"),
        ("state stateN", "context new_context"),
        ("r1i r1o", "r2i r2o"),
        ("state_in:0 state_out:0", "state_in:1 state_out:1"),
        ("past_key_values.0.key present.0.key", "past_key_values.0.value present.0.value"),
        ("past_key_values.1.key present.1.key", "past_key_values.10.key present.10.key"),
    ],
)
def test_names_pair_outputs_in_either_order(first, second):
    (a, p), (b, q) = first.split(), second.split()
    assert method_of(renamed(CELL, a=a, b=b, p=p, q=q))["suggested_state"] == {p: a, q: b}
    assert method_of(renamed(CELL, a=a, b=b, p=q, q=p))["suggested_state"] == {p: a, q: b}


def test_order_pairs_names_that_say_nothing():
    model = renamed(CELL, x="input_1", a="input_2", b="input_3", y="Identity", p="Identity_1", q="Identity_2")
    assert method_of(model)["suggested_state"] == {"Identity_1": "input_2", "Identity_2": "input_3"}


def test_a_recurrent_layer_shows_its_state_under_any_name():
    model = """
    g (float[1, 1, 2] foo, float[1, 1, 2] bar) => (float[1, 1, 2] baz, float[1, 1, 1, 2] all)
        <float[1, 2, 2] w = {1, 2, 3, 4}> {
        all, baz = RNN<hidden_size = 2>(bar, w, w, , , foo)
    }"""
    assert method_of(model)["suggested_state"] == {"baz": "foo"}


@pytest.mark.parametrize(
    ("past", "present"), [("past_key_values.0.key", "present.0.key"), ("input_1", "output_1")]
)
def test_a_cache_that_grows(past, present):
    assert method_of(renamed(CACHE, h_in=past, h_out=present))["suggested_state"] == {present: past}


TWO_SIGNALS = """
g (float[1, 1, T] a, float[1, 1, T] b) => (float[1, 1, T] p, float[1, 1, T] q) {
    q = Add(a, b)
    p = Softmax(q)
}"""


@pytest.mark.parametrize(
    "names",
    [
        "audio_in audio_out sidechain_in sidechain_out",
        "left_in left_out right_in right_out",
        "image new_image mask new_mask",
        "input_1 output_1 input_2 output_2",
        "hidden_states hidden_states_out residual residual_out",
        "tgt out memory scores",
        "mix enh noise noise_out",
    ],
)
def test_signals_are_not_state(names):
    model = renamed(TWO_SIGNALS, **dict(zip("apbq", names.split(), strict=True)))
    assert method_of(model)["suggested_state"] == {}


def test_a_plain_function_has_no_state():
    assert (
        method_of("g (float[4] state) => (float[4] new_state) { new_state = Neg(state) }")["suggested_state"]
        == {}
    )


def test_an_output_must_fit_and_follow_from_the_input():
    model = """
    g (float[3] x, float[2] h_in, float[4] c_in, float[5] input_3)
        => (float[3] y, double[2] h_out, float[8] c_out, float[5] output_3) <int64[2] pads = {1, 1}> {
        h_out = Cast<to = 11>(h_in)
        c_out = Concat<axis = 0>(c_in, c_in)
        output_3 = Pad(x, pads)
        level = ReduceSum(input_3)
        scaled = Mul(x, level)
        y = Softmax(scaled)
    }"""
    assert method_of(model)["suggested_state"] == {}


@pytest.mark.parametrize("name", ["h", "h $(it's) *", "-h", HOSTILE_NAME + "'h"])
def test_the_flags_can_be_pasted_into_a_shell(name):
    save_model("m.onnx", renamed(CELL, a=f"{name}_in", p=f"{name}_out", b="c_in", q="c_out"))
    text = run_command("inspect", "m.onnx").stdout
    assert_safe_on_a_terminal(text)
    flags = text[text.index("--state") :].split("\n")[0]
    words = subprocess.run(["bash", "-c", f"printf '%s\\0' {flags}"], capture_output=True, check=True).stdout
    method = json.loads(run_command("inspect", "m.onnx", "--json", *words.split(b"\0")[:-1]).stdout)[
        "methods"
    ][0]
    assert ([port["name"] for port in method["state"]], method["suggested_state"]) == (
        [f"{name}_in", "c_in"],
        {},
    )


def test_real_time_names_the_dimensions_that_need_a_bound():
    assert method_of(AFFINE)["real_time"] == {
        "holds": False,
        "unbounded_dimensions": ["N"],
        "has_unbounded_buffers": False,
        "backends": [],
    }
    assert method_of(CACHE, state=STATE)["real_time"]["unbounded_dimensions"] == ["T"]
    assert method_of(CACHE, state=STATE, dims={"T": (0, 9)})["real_time"]["holds"]
    assert "--dim N=MIN..MAX" in run_command("inspect", save_model("m.onnx", AFFINE)).stdout
    assert "real time on one thread" in run_command("inspect", "m.onnx", "--dim", "N=1..4").stdout


def test_a_size_from_data_is_not_real_time():
    real_time = method_of("g (int64[1] n) => (float[M] y) { y = ConstantOfShape(n) }")["real_time"]
    assert (real_time["holds"], real_time["has_unbounded_buffers"]) == (False, True)


@pytest.mark.parametrize(("most", "holds"), [(1000, True), (2**27, False)])
def test_a_size_from_data_needs_a_modest_bound(most, holds):
    model = "g (bool[N] x) => (int64[1, M] y) { y = NonZero(x) }"
    program = ferrule.compile(parse_model(model), dims={"N": (1, most)})
    assert program.summary()["methods"][0]["real_time"]["holds"] == program.instance().is_real_time == holds


def test_state_says_how_it_is_updated():
    (state,) = method_of(ACCUMULATE, state=STATE)["state"]
    assert (state["update"], state["is_history"]) == ("swap", False)
    text = run_command("inspect", save_model("m.onnx", ACCUMULATE), "--state", "h_out=h_in").stdout
    assert "fed by h_out, rewritten whole" in text and "--state" not in text
    assert method_of(CACHE, state=STATE, dims={"T": (0, 4096)})["state"][0]["update"] == "append"


def test_a_stream_shows_its_timing_and_sums_up_its_histories(folder):
    stack = """
    g (float[1, 1, T] x) => (float[1, 1, U] y) <float[1, 1, 3] w = {1, 2, 3}> {
        a = Conv(x, w)
        b = Conv<dilations = [2]>(a, w)
        c = Conv<dilations = [4]>(b, w)
        y = Conv<dilations = [8]>(c, w)
    }"""
    (folder / "d.json").write_text('{"stream": {"x": -1}, "sample_rate": 2000}')
    run_command("compile", save_model("m.onnx", stack), "--description", "d.json", "-o", "m.fer")
    timing = ferrule.load("m.fer").summary()["methods"][0]["outputs"][0]["stream"]
    assert (timing["axis"], timing["receptive_field"], timing["receptive_field_ms"]) == (2, 31, 15.5)
    text = run_command("inspect", "m.fer", "--description", "d.json").stdout
    assert "time axis 2, 1 for every sample, receptive field 31 samples (15.50 ms), latency 0 samples" in text
    assert text.count("\n  state ") == 1 and "the layers' histories: 4 " in text


TOKENWISE = """
g (int64[B, S] ids, int64[B, S] mask) => (float[B, S, 1] y) <float[3, 1] table = {1, 2, 3}> {
    rows = Gather(table, ids)
    y = Tanh(rows)
}"""


def test_batching_and_packing_are_shown_with_their_limits():
    model = save_model("m.onnx", TOKENWISE)
    method = method_of(TOKENWISE, dims={"S": (1, 64)})
    assert (method["batchable"], method["packable"]) == (True, True)
    reasons = dict.fromkeys(["why_not_batched", "why_not_packed", "why_padding_matters"])
    facts = {"axis": 0, "mask": "mask", "max_packed_length": 64, "ignores_padding": True}
    assert method["batching"] == facts | reasons
    assert (method["outputs"][0]["batch_axis"], method["outputs"][0]["length_axis"]) == (0, 1)
    text = run_command("inspect", model, "--dim", "S=1..64").stdout
    for line in "can be batched along axis 0", "at lengths up to 64", "mask, whose padding can be dropped":
        assert f"{line}\n" in text
    assert "cannot be packed: " in run_command("inspect", model, "--no-pack").stdout
    run_command("compile", model, "-o", "m.fer")
    assert "cannot apply: pack" in run_command("inspect", "m.fer", "--no-pack", status=2).stderr


@pytest.mark.parametrize(
    ("axis", "reason", "line"),
    [(0, "why_not_batched", "cannot be batched: "), (1, "why_padding_matters", "padding is kept: ")],
)
def test_the_node_that_stands_against_batching_is_named_as_text(axis, reason, line):
    model = parse_model(TOKENWISE.replace("Tanh", f"Softmax<axis = {axis}>"))
    model.graph.node[1].name = HOSTILE_NAME + "culprit"
    path = save_model("m.onnx", model)
    (method,) = json.loads(run_command("inspect", path, "--json").stdout)["methods"]
    assert "culprit" in method["batching"][reason]
    assert method["batchable"] == (axis != 0)
    text = run_command("inspect", path).stdout
    assert any(line in each and "culprit" in each for each in text.split("\n"))
    assert_safe_on_a_terminal(text)

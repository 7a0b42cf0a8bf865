"""The options `pool`, `normalize` and `mask`, against the formulas of sentence-transformers in float64."""

import json

import numpy as np
import pytest

import ferrule
from seeded import normal
from support import (
    HOSTILE_NAME,
    assert_agrees,
    assert_safe_on_a_terminal,
    command_error,
    parse_model,
    run_command,
    save_model,
)

pytestmark = pytest.mark.usefixtures("folder")

ENCODER = """
g (float[B, S, 4] x, int64[B, S] attention_mask)
    => (float[B, 4] sums, float[B, S, 4] tokens, float[B, S, 4] negated) <int64[1] axes = {1}> {
    tokens = Tanh(x)
    negated = Neg(tokens)
    sums = ReduceSum<keepdims = 0>(tokens, axes)
}"""
X = normal(4, 5, 4)
TOKENS = np.tanh(X.astype(np.float64))
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 0, 1, 1], [0, 0, 0, 0, 0]])
MEANS = np.array([TOKENS[0].mean(0), TOKENS[1, :2].mean(0), TOKENS[2, [1, 3, 4]].mean(0), np.zeros(4)])


def with_inputs(inputs):
    return ENCODER.replace(", int64[B, S] attention_mask", "".join(f", {each}" for each in inputs))


def unit(vectors):
    return np.array([row / np.linalg.norm(row) if row.any() else row for row in vectors])


def assert_embeds(text, inputs, expected, **options):
    program = ferrule.compile(parse_model(text), **options)
    got = program.instance().run([X, *inputs])
    assert_agrees(got, {"sentence_embedding": expected.astype(np.float32)}, 1e-6)
    return program


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pool": "mean"}, MEANS),
        ({"pool": "mean", "normalize": True}, unit(MEANS)),
        ({"pool": "mean", "outputs": ["negated"]}, -MEANS),
        ({"pool": "mean", "optimize": False}, MEANS),
        ({"pool": "cls"}, TOKENS[:, 0]),
        ({"pool": "cls", "normalize": True}, unit(TOKENS[:, 0])),
        ({"normalize": True}, unit(TOKENS.sum(1))),
    ],
)
def test_pooling_follows_its_formula_and_passes_a_check(options, expected):
    program = assert_embeds(ENCODER, [MASK], expected, **options)
    for given in {}, options | {"optimize": None}:
        assert ferrule.check(parse_model(ENCODER), program, inputs=[X, MASK], **given)


@pytest.mark.parametrize(
    ("ports", "inputs", "options"),
    [
        (["bool[B, S] TokenMASK"], [MASK != 0], {}),
        (["float[N, M] mask"], [MASK.astype(np.float32)], {}),
        (["int64[B, S] entity_mask", "int64[B, S] input_mask"], [1 - MASK, MASK], {}),
        (["int64[B, S] attention_mask", "int64[B, S] valid"], [1 - MASK, MASK], {"mask": "valid"}),
    ],
)
def test_the_mask_is_found_by_its_name(ports, inputs, options):
    assert_embeds(with_inputs(ports), inputs, MEANS, pool="mean", **options)


def test_without_a_mask_the_mean_is_plain():
    assert_embeds(with_inputs([]), [], TOKENS.mean(1), pool="mean")
    assert ferrule.check(parse_model(with_inputs([])), pool="mean")
    fixed = {"constants": {"attention_mask": 1}, "shapes": {"attention_mask": MASK.shape}}
    assert_embeds(ENCODER, [], TOKENS.mean(1), pool="mean", **fixed)


def test_half_floats_neither_overflow_nor_divide_by_zero():
    instance = ferrule.compile(parse_model(ENCODER.replace("float", "float16")), pool="mean").instance()
    mask = np.repeat([[1], [0]], 70000, axis=1)
    got = instance.run([np.full((2, 70000, 4), 20, np.float16), mask])
    assert_agrees(got, {"sentence_embedding": np.float16([[1] * 4, [0] * 4])})


def test_state_stays_beside_the_embedding():
    model = parse_model("""
        g (float[2, 3, 4] x, float[2, 3, 4] h_in) => (float[2, 3, 4] h_out, float[2, 3, 4] y) {
            h_out = Add(x, h_in)
            y = Neg(h_out)
        }""")
    program = ferrule.compile(model, state={"h_out": "h_in"}, pool="cls")
    instance, x = program.instance(), X[:2, :3]
    for calls in 1, 2:
        assert_agrees(instance.run([x]), {"sentence_embedding": -calls * x[:, 0]})
    assert ferrule.check(model, program)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ENCODER, {"pool": "max"}, "must be mean or cls"),
        (ENCODER, {"pool": True}, "pool must be a string"),
        (ENCODER, {"pool": "cls", "outputs": ["sums"]}, r'\[batch, length, width\], but "sums" is'),
        (ENCODER, {"normalize": True, "outputs": ["tokens"]}, "--pool makes one"),
        (ENCODER, {"pool": "cls", "outputs": ["tokens", "sums"]}, "--output keeps 2"),
        (ENCODER, {"pool": "cls", "stream": {"x": 1}}, "cannot go with --stream"),
        (ENCODER, {"pool": "mean", "mask": "x"}, r"a mask \[batch, length\]"),
        (ENCODER, {"pool": "mean", "constants": {"attention_mask": MASK}}, "--const fixes it"),
        (ENCODER, {"pool": "mean", "shapes": {"x": X.shape, "attention_mask": (4, 6)}}, "the mask has 6"),
        (with_inputs(["int64[B, S] a_mask", "int64[B, S] b_mask"]), {"pool": "mean"}, "with --mask"),
    ],
)
def test_misuse_is_explained(text, options, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(parse_model(text), **options)


def test_a_call_with_sizes_that_cannot_be_pooled_fails():
    with pytest.raises(ferrule.Error):
        ferrule.compile(parse_model(ENCODER), pool="mean").instance().run([X, MASK[:, :1]])
    with pytest.raises(ferrule.Error, match="no first position"):
        ferrule.compile(parse_model(ENCODER), pool="cls").instance().run([X[:, :0], MASK[:, :0]])


def test_flags_keywords_and_a_description_give_one_program(folder):
    model = save_model("m.onnx", ENCODER)
    options = {"pool": "mean", "normalize": True, "mask": "attention_mask", "pack": False}
    flags = ["--pool", "mean", "--normalize", "--mask", "attention_mask", "--no-pack"]
    (folder / "d.json").write_text(json.dumps(options))
    for given in flags, ["--description", "d.json"]:
        run_command("compile", model, "-o", "m.fer", *given)
        assert (folder / "m.fer").read_bytes() == bytes(ferrule.compile(model, **options))
        assert "sentence_embedding" in run_command("check", model, "m.fer", *given).stdout
    assert "--pool" in command_error("run", model, "--pool", "max", status=2)


def test_a_program_refuses_options_that_it_was_not_compiled_with():
    model = save_model("m.onnx", with_inputs(["int64[B, S] attention_mask", "int64[B, S] valid"]))
    run_command("compile", model, "-o", "m.fer", "--pool", "mean")
    run_command("run", "m.fer", "--pool", "mean", "--output", "tokens")
    flags = ["--pool", "cls", "--normalize", "--mask", "valid", "--output", "negated"]
    assert "apply: outputs, mask, pool, normalize" in command_error("run", "m.fer", *flags, status=2)


def test_a_check_sees_through_the_pooling():
    program = ferrule.compile(parse_model(ENCODER), pool="mean")
    report = ferrule.check(parse_model(ENCODER.replace("Tanh", "Sigmoid")), program)
    assert not report and "a program that is not what this model compiles to" in str(report)
    noisy = parse_model(ENCODER.replace("Tanh", "RandomNormalLike"))
    assert ferrule.check(noisy, pool="mean").diagnosis.op == "RandomNormalLike"


def test_peers_are_pooled_too():
    peers = ["onnxruntime", "openvino"]
    report = ferrule.bench(parse_model(ENCODER), against=peers, seconds=0.02, pool="mean", normalize=True)
    assert [report["engines"][name]["agrees"] for name in peers] == [True, True]


def test_inspect_says_what_was_appended():
    model = parse_model(ENCODER)
    model.graph.input[1].name = name = HOSTILE_NAME + "mask"
    ferrule.compile(model, pool="mean", normalize=True).save("m.fer")
    (method,) = json.loads(run_command("inspect", "m.fer", "--json").stdout)["methods"]
    assert method["pooling"] == {"output": "tokens", "pool": "mean", "mask": name, "normalize": True}
    assert not any("pool" in key for key in method["origin"])
    text = run_command("inspect", "m.fer").stdout
    assert "the mean of tokens under " in text and "mask, scaled to length 1\n" in text
    assert_safe_on_a_terminal(text)
    assert ferrule.compile(model).summary()["methods"][0]["pooling"] is None

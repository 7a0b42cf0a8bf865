"""What the compiler shows about sequences, and that requests then get the answers that they get alone."""

import numpy as np
import pytest
from sequence_models import HEADS, LAYERS, LONGEST, Layer, request, sequence_model

import ferrule
from ferrule.runners import ModelRunner, PackRunner
from seeded import noise
from support import (
    assert_agrees,
    command_error,
    floats,
    parse_model,
    reference_session,
    run_reference,
    save_model,
)

LONG_WAIT = 60
"""Keeps a batch open until it is full, or its runner closes."""


def findings(program):
    return program.summary()["methods"][0]["batching"]


def together(kind, program, requests):
    with kind(program, timeout=LONG_WAIT) as runner:
        futures = [runner.submit(feeds) for feeds in requests]
    return [future.result() for future in futures], runner.stats()


def mixed_requests(random):
    requests = [request(random, [length]) for length in (3, 1, LONGEST, 7, 3, 2)]
    requests += [request(random, [5, 2, 1], 6), request(random, [4, 4]), request(random, [2], 9)]
    for mask in ([0, 0, 1, 1], [1, 0, 1, 0], [1, 2, 1, 1]):
        requests.append(request(random, [4]) | {"mask": np.array([mask])})
    return requests


def is_plain(mask):
    return np.isin(mask, (0, 1)).all() and (mask[:, 0] == 1).all() and (np.diff(mask) <= 0).all()


def assert_each_as_alone(model, program, requests):
    session = reference_session(model)
    references = [run_reference(session, feeds) for feeds in requests]
    for got, reference in zip(together(ModelRunner, program, requests)[0], references, strict=True):
        assert_agrees(got, reference)
    answers, stats = together(PackRunner, program, requests)
    found = findings(program)
    drops = not (found["why_padding_matters"] or found["why_not_packed"])
    for feeds, got, reference in zip(requests, answers, references, strict=True):
        mask = feeds["mask"]
        if (
            drops
            and got["y"].ndim == 3
            and is_plain(mask)
            and (len(mask) == 1 or not found["why_not_batched"])
        ):
            reference["y"][mask == 0] = 0
        assert_agrees(got, reference)
    return stats


CASES = {name: ([layer], HEADS["tokens"]) for name, layer in LAYERS.items()}
CASES |= {f"{name}_head": ([LAYERS["dense"]], head) for name, head in HEADS.items()}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_a_layer_allows_just_what_it_should(name, optimize):
    layers, head = CASES[name]
    model = sequence_model(layers, head)
    program = ferrule.compile(model, optimize=optimize)
    found = findings(program)
    assert found["why_not_packed"] is None
    assert (found["why_not_batched"] is None) == (layers[0].keeps_rows_apart and head.keeps_rows_apart)
    assert (found["why_padding_matters"] is None) == (layers[0].ignores_padding and head.ignores_padding)
    assert (
        assert_each_as_alone(model, program, mixed_requests(np.random.default_rng(0)))["packed_batches"] == 1
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_stacks_give_the_answers_that_they_give_alone(seed):
    random = np.random.default_rng(seed)
    layers = [LAYERS[name] for name in random.choice(list(LAYERS), random.integers(2, 6))]
    model = sequence_model(layers, HEADS[random.choice(list(HEADS))])
    stats = assert_each_as_alone(model, ferrule.compile(model), mixed_requests(random))
    assert stats["packed_batches"] == 1


@pytest.mark.parametrize("name", CASES)
def test_a_fixed_shape_allows_the_same(name):
    layers, head = CASES[name]
    model = sequence_model(layers, head, batch=3, length=6)
    program = ferrule.compile(model)
    found = findings(program)
    is_apart = layers[0].keeps_rows_apart and head.keeps_rows_apart
    # A size that is fixed is the same number for every row.
    assert (found["why_not_batched"] is None) == (is_apart or name == "scaled_by_batch")
    assert (found["why_not_packed"] is None) == is_apart
    random = np.random.default_rng(0)
    assert_each_as_alone(model, program, [request(random, lengths, 6) for lengths in ([6, 6, 6], [2, 6, 1])])


@pytest.mark.parametrize("layer", ["additive_attention", "centred"])
def test_a_short_request_to_a_fixed_shape_is_as_if_filled_with_zeros(layer):
    random = np.random.default_rng(0)
    program = ferrule.compile(sequence_model([LAYERS[layer]], HEADS["tokens"], batch=3, length=6))
    session = reference_session(sequence_model([LAYERS[layer]], HEADS["tokens"]))
    requests = [request(random, [length]) for length in (2, 5, 1, 6)]
    for feeds, got in zip(requests, together(PackRunner, program, requests)[0], strict=True):
        length = feeds["ids"].shape[1]
        filled = feeds | {name: np.pad(feeds[name], [(0, 0), (0, 6 - length)]) for name in ("ids", "mask")}
        assert_agrees(got, {"y": run_reference(session, filled)["y"][:, :length]})


def test_a_reason_names_the_node():
    found = findings(
        ferrule.compile(sequence_model([LAYERS["centred"], LAYERS["batch_centred"]], HEADS["tokens"]))
    )
    assert found["why_padding_matters"] == 'node "mean_0" (ReduceMean) reads the padding'
    assert found["why_not_batched"] == 'node "mean_1" (ReduceMean) mixes the rows of a batch'


def test_a_length_that_is_baked_in_is_not_packed_but_still_batched():
    baked = Layer("fixed = Constant<value = int64[3] {3, 6, 4}>() y = Reshape(x, fixed)")
    model = sequence_model([LAYERS["additive_attention"], baked], HEADS["tokens"], batch=3, length=6)
    program = ferrule.compile(model)
    assert findings(program)["why_not_packed"].startswith('node "x_2" (Reshape)')
    random = np.random.default_rng(0)
    stats = assert_each_as_alone(model, program, [request(random, [3, 6, 1])])
    assert stats["packed_batches"] == 0
    assert together(PackRunner, program, [request(random, [2])])[0][0]["y"].shape == (1, 2, 4)


def test_a_sequence_past_the_table_of_positions_fails_alone():
    model = sequence_model([LAYERS["positions"]], HEADS["tokens"])
    program = ferrule.compile(model)
    assert findings(program)["max_packed_length"] == LONGEST
    random = np.random.default_rng(0)
    good = request(random, [LONGEST])
    with PackRunner(program, timeout=LONG_WAIT) as runner:
        futures = [runner.submit(feeds) for feeds in (request(random, [LONGEST + 1]), good)]
    assert "do not broadcast" in str(futures[0].exception())
    assert_agrees(futures[1].result(), run_reference(reference_session(model), good))


def test_outputs_of_pairs_are_not_packed():
    pairs = Layer("keys = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, keys)")
    model = sequence_model([], pairs)
    program = ferrule.compile(model)
    assert findings(program)["why_not_packed"] == '"y" is neither [batch, length, ...] nor [batch, ...]'
    assert_each_as_alone(model, program, mixed_requests(np.random.default_rng(0)))


def test_a_model_that_works_along_its_signal_gets_no_packed_form():
    model = sequence_model([LAYERS["dense"]], HEADS["tokens"])
    assert findings(ferrule.compile(model, pack=False))["why_not_packed"] == "it was compiled with --no-pack"
    filters = parse_model("""filters (float[B, T] x, float[256, 1, 512] w) => (y) <int64[1] axis = {1}> {
        signal = Unsqueeze(x, axis)
        ["filter"] y = Conv<pads = [511, 0]>(signal, w)
    }""")
    assert findings(ferrule.compile(filters))["why_not_packed"].startswith('node "filter" (Conv)')


def test_the_packed_form_shares_the_weights():
    model = sequence_model([LAYERS["dense"]], HEADS["tokens"])
    with_form, without = (ferrule.compile(model, pack=pack).summary() for pack in (True, False))
    assert len(with_form["methods"]) == 1
    assert with_form["weight_bytes"] - without["weight_bytes"] <= 4 * 64


def test_a_mask_can_be_named(tmp_path):
    text = "marks (float[B, S] x, float[B, S] valid, float[B] one) => (y) { y = Mul(x, valid) }"
    assert "--mask" in findings(ferrule.compile(parse_model(text)))["why_padding_matters"]
    assert findings(ferrule.compile(parse_model(text), mask="valid"))["why_padding_matters"] is None
    path = save_model(tmp_path / "marks.onnx", text)
    assert "not an input" in command_error("inspect", path, "--mask", "absent")
    assert "not [batch, length]" in command_error("inspect", path, "--mask", "one")


def test_lengths_that_the_model_combines_are_one_whatever_their_names():
    model = sequence_model([LAYERS["additive_attention"]], HEADS["masked_mean"])
    rows, length = model.graph.input[1].type.tensor_type.shape.dim
    rows.dim_param, length.dim_param = "mask_rows", "mask_length"
    random = np.random.default_rng(0)
    requests = [request(random, [3]), request(random, [7]), request(random, [2, 5], 6)]
    stats = assert_each_as_alone(model, ferrule.compile(model), requests)
    assert (stats["batches"], stats["padding_tokens"]) == (1, 0)


@pytest.mark.parametrize("shape", ["B, S", "?, ?", "1, 3"])
@pytest.mark.parametrize("output", ["apart", "crossed"])
def test_a_mask_does_not_cut_another_sequence_of_its_length(shape, output):
    model = parse_model(f"""two (float[{shape}, 2] x, float[{shape}] mask, float[{shape}, 2] other)
        => (kept, {output}) <int64[1] last = {{2}}> {{
        column = Unsqueeze(mask, last)
        kept = Mul(x, column)
        apart = Neg(other)
        keys = Transpose<perm = [0, 2, 1]>(x)
        scores = MatMul(other, keys)
        crossed = MatMul(scores, kept)
    }}""")
    x, other = noise(2, 1, 3, 2)
    feeds = {"x": x, "mask": floats(1, 1, 0)[None], "other": other}
    answers, _ = together(PackRunner, ferrule.compile(model), [feeds])
    assert_agrees(answers[0], run_reference(reference_session(model), feeds))


def test_padding_that_a_runner_adds_never_brings_a_nan():
    unit = Layer("kept = Mul(x, token_mask) size = ReduceL2(kept, axis2) y = Div(kept, size)")
    model = sequence_model([unit], HEADS["masked_mean"])
    program = ferrule.compile(model, pack=False)
    assert findings(program)["why_padding_matters"] is None
    random = np.random.default_rng(0)
    assert_each_as_alone(model, program, [request(random, [length]) for length in (3, 5, 2)])


def test_a_pack_has_room_for_as_many_sequences_as_its_tokens_allow():
    program = ferrule.compile(sequence_model([LAYERS["dense"]], HEADS["tokens"]))
    random = np.random.default_rng(0)
    with PackRunner(program, timeout=LONG_WAIT, max_tokens=20) as runner:
        for _ in range(3):
            runner.submit(request(random, [5]))
    assert (runner.stats()["rows"], runner.stats()["row_capacity"]) == (3, 4)

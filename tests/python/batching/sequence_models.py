"""Models of sequences, put together from layers of which it is known what they allow."""

import re
from dataclasses import dataclass

import numpy as np

from support import with_weights

WIDTH = 4
LONGEST = 12


@dataclass(frozen=True)
class Layer:
    """From x to y, both [B, S, WIDTH], unless it is a head."""

    text: str
    keeps_rows_apart: bool = True
    ignores_padding: bool = True


def attention(masking):
    return f"""q = MatMul(x, w)
        keys = Transpose<perm = [0, 2, 1]>(x)
        scores = MatMul(q, keys)
        {masking}
        weights = Softmax<axis = -1>(masked)
        y = MatMul(weights, x)"""


def convolution(source, pads):
    return f"""turned = Transpose<perm = [0, 2, 1]>({source})
        mixed = Conv<pads = {pads}>(turned, taps)
        y = Transpose<perm = [0, 2, 1]>(mixed)"""


def lowering(by):
    return f"""gap = Sub(one, key_mask)
        penalty = Constant<value = float {{{by}}}>()
        bias = Mul(gap, penalty)
        masked = Add(scores, bias)"""


LAYERS = {
    "dense": Layer("product = MatMul(x, w) y = Tanh(product)"),
    "norm": Layer("y = LayerNormalization(x, scale)"),
    "flat_dense": Layer("""rows_shape = Constant<value = int64[2] {-1, 4}>() flat = Reshape(x, rows_shape)
        product = Gemm(flat, w) whole = Shape(x) y = Reshape(product, whole)"""),
    "time_major": Layer("""turned = Transpose<perm = [1, 0, 2]>(x) rows_shape = Constant<value =
        int64[2] {-1, 4}>()
        flat = Reshape(turned, rows_shape) product = Gemm(flat, w) whole = Shape(turned)
        back = Reshape(product, whole) y = Transpose<perm = [1, 0, 2]>(back)"""),
    "positions": Layer("rows = Slice(table, axis0, length, axis0) y = Add(x, rows)"),
    "counted_positions": Layer("""counts = CumSum(mask, scalar1) places = Sub(counts, scalar1)
        rows = Gather(table, places) y = Add(x, rows)"""),
    "positions_from_the_end": Layer(
        """start = Neg(length) rows = Slice(table, start, far, axis0) y = Add(x, rows)""",
        ignores_padding=False,
    ),
    "additive_attention": Layer(attention(lowering(-10000))),
    "weakly_masked_attention": Layer(attention(lowering(-2)), ignores_padding=False),
    "inverted_attention": Layer(
        attention("bias = Mul(key_mask, lowest) masked = Add(scores, bias)"), ignores_padding=False
    ),
    "query_masked_attention": Layer(
        attention("is_real = Cast<to = 9>(token_mask) masked = Where(is_real, scores, lowest)"),
        ignores_padding=False,
    ),
    "causal_attention": Layer(
        attention("""n = Squeeze(length) steps = Range(scalar0, n, scalar1) column = Unsqueeze(steps, axis1)
            is_past = LessOrEqual(steps, column) is_real = Cast<to = 9>(key_mask)
        is_seen = And(is_past, is_real)
            masked = Where(is_seen, scores, lowest)""")
    ),
    "unmasked_attention": Layer(attention("masked = Identity(scores)"), ignores_padding=False),
    "running_sum": Layer("y = CumSum(x, scalar1)"),
    "reverse_sum": Layer("y = CumSum<reverse = 1>(x, scalar1)", ignores_padding=False),
    "convolution": Layer(convolution("x", [1, 1]), ignores_padding=False),
    "masked_convolution": Layer("kept = Mul(x, token_mask) " + convolution("kept", [1, 1])),
    "causal_convolution": Layer(convolution("x", [2, 0])),
    "reversed": Layer("y = Slice(x, last, before, axis1, last)", ignores_padding=False),
    "centred": Layer("mean = ReduceMean(x, axis1) y = Sub(x, mean)", ignores_padding=False),
    "scaled_by_length": Layer("n = Cast<to = 1>(length) y = Div(x, n)", ignores_padding=False),
    "conditioned": Layer("extra = Unsqueeze(condition, axis1) y = Mul(x, extra)"),
    "picked_feature": Layer(
        "place = ArgMax<axis = 2>(x) most = GatherElements<axis = 2>(x, place) y = Sub(x, most)"
    ),
    "picked_by_tuple": Layer("""place = ArgMin<axis = 2>(x) least = GatherND<batch_dims = 2>(x, place)
        each = Unsqueeze(least, axis2) y = Sub(x, each)"""),
    "recurrent": Layer(
        """turned = Transpose<perm = [1, 0, 2]>(x) steps = RNN<hidden_size = 4,
        direction = "reverse">(turned, cell, cell)
        alone = Squeeze(steps, axis1) y = Transpose<perm = [1, 0, 2]>(alone)""",
        ignores_padding=False,
    ),
    "batch_centred": Layer("mean = ReduceMean(x, axis0) y = Add(x, mean)", keeps_rows_apart=False),
    "scaled_by_batch": Layer("n = Cast<to = 1>(batch) y = Div(x, n)", keeps_rows_apart=False),
    "row_positions": Layer(
        "rows = Slice(table, axis0, batch, axis0) each = Unsqueeze(rows, axis1) y = Add(x, each)",
        keeps_rows_apart=False,
    ),
    "one_scale": Layer(
        "size = Abs(x) most = ReduceMax(size) y = Div(x, most)", keeps_rows_apart=False, ignores_padding=False
    ),
}

HEADS = {
    "tokens": Layer("y = Identity(x)"),
    "first": Layer("token = Gather<axis = 1>(x, scalar0) y = MatMul(token, w)"),
    "masked_mean": Layer("""kept = Mul(x, token_mask) total = ReduceSum<keepdims = 0>(kept, axis1)
        count = ReduceSum<keepdims = 0>(token_mask, axis1) y = Div(total, count)"""),
    "masked_max": Layer("""is_real = Cast<to = 9>(token_mask) kept = Where(is_real, x, lowest)
        y = ReduceMax<keepdims = 0>(kept, axis1)"""),
    "zeroed_max": Layer(
        "kept = Mul(x, token_mask) y = ReduceMax<keepdims = 0>(kept, axis1)", ignores_padding=False
    ),
    "shallow_max": Layer(
        """is_real = Cast<to = 9>(token_mask) floor = Constant<value = float {-1000}>() large = Mul(x, floor)
        kept = Where(is_real, large, floor) y = ReduceMax<keepdims = 0>(kept, axis1)""",
        ignores_padding=False,
    ),
    "lowered_max": Layer(
        "low = Add(x, lowest) y = ReduceMax<keepdims = 0>(low, axis1)", ignores_padding=False
    ),
    "mean": Layer("y = ReduceMean<keepdims = 0>(x, axis1)", ignores_padding=False),
    "last": Layer("back = Neg(scalar1) y = Gather<axis = 1>(x, back)", ignores_padding=False),
    "flat_pick": Layer(
        """n = Squeeze(batch) rows = Range(scalar0, n, scalar1) starts = Mul(rows, length)
        place = ArgMax<axis = 1, keepdims = 0>(ids) places = Add(starts, place)
        rows_shape = Constant<value = int64[2] {-1, 4}>() flat = Reshape(x, rows_shape)
        y = Gather(flat, places)""",
        ignores_padding=False,
    ),
    "flat_pick_before": Layer(
        """n = Squeeze(batch) rows = Range(scalar0, n, scalar1) starts = Mul(rows, length)
        places = Sub(starts, scalar1)
        rows_shape = Constant<value = int64[2] {-1, 4}>() flat = Reshape(x, rows_shape)
        y = Gather(flat, places)""",
        keeps_rows_apart=False,
        ignores_padding=False,
    ),
}

CONSTANTS = """float one = {1}, float lowest = {-1e9}, int64 scalar0 = {0}, int64 scalar1 = {1},
        int64[1] axis0 = {0},
    int64[1] axis1 = {1}, int64[1] axis2 = {2}, int64[1] last = {-1}, int64[1] far = {1000},
        int64[1] before = {-9223372036854775807}"""


def renamed(layer, number, result):
    """The layer's text, with names of its own for what it makes, and for its nodes."""
    names = {name: f"{name}_{number}" for name in re.findall(r"(\w+) = [A-Z]", layer.text)}
    names |= {"x": f"x_{number}", "y": result}
    text = re.sub(
        r"\b[a-z]\w*\b(?! = [-\[\d\"]| = int| = float)", lambda word: names.get(word[0], word[0]), layer.text
    )
    return re.sub(r"(\w+) = [A-Z]", r'["\1"] \g<0>', text)


def sequence_model(layers, head, batch="B", length="S"):
    results = [f"x_{i + 1}" for i in range(len(layers))] + ["y"]
    body = "\n".join(renamed(layer, i, results[i]) for i, layer in enumerate([*layers, head]))
    return with_weights(
        f"""sequences (int64[{batch}, {length}] ids, int64[{batch}, {length}] mask,
        float[{batch}, {WIDTH}] condition)
            => (y) <{CONSTANTS}> {{
            batch = Shape<end = 1>(ids)
            length = Shape<start = 1>(ids)
            real = Cast<to = 1>(mask)
            key_mask = Unsqueeze(real, axis1)
            token_mask = Unsqueeze(real, axis2)
            x_0 = Gather(embeddings, ids)
            {body}
        }}""",
        embeddings=(10, WIDTH),
        table=(LONGEST, WIDTH),
        w=(WIDTH, WIDTH),
        scale=(WIDTH,),
        taps=(WIDTH, WIDTH, 3),
        cell=(1, WIDTH, WIDTH),
    )


def request(random, lengths, padded_to=None):
    """A row for each length, with padding on the right."""
    shape = (len(lengths), padded_to or max(lengths))
    return {
        "ids": random.integers(0, 10, shape),
        "mask": (np.arange(shape[1]) < np.array(lengths)[:, None]).astype(np.int64),
        "condition": random.normal(size=(len(lengths), WIDTH)).astype(np.float32),
    }

"""A small encoder, for the tests of what calls the runners."""

import numpy as np

ENCODER = """
encoder (int64[B, S] input_ids, int64[B, S] attention_mask) => (float[B, S, 2] hidden)
    <float[5, 2] table = {0.1, 0.9, -0.7, 0.3, 1.2, -0.4, 0.5, 0.6, -1.1, -0.2}, float one = {1},
     float[2, 2] w = {1, 2, -1, 0.5}, float low = {-10000}, int64[1] axis = {1}> {
    embedded = Gather(table, input_ids)
    x = MatMul(embedded, w)
    keys = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(x, keys)
    mask = Cast<to = 1>(attention_mask)
    padding = Sub(one, mask)
    bias = Mul(padding, low)
    spread = Unsqueeze(bias, axis)
    masked = Add(scores, spread)
    weights = Softmax(masked)
    hidden = MatMul(weights, x)
}"""


def sequence_feeds(length, seed):
    ids = np.random.default_rng(seed).integers(0, 5, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}

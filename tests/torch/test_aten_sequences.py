"""Attention and recurrent layers, against torch."""

import itertools
import math

import torch

from operator_harness import Case, aten, booleans, constant, each_case, normal, varying

SDPA = aten.scaled_dot_product_attention.default
FLASH = aten._scaled_dot_product_flash_attention_for_cpu.default
Q, K, V = normal(2, 6, 4, 8), normal(2, 6, 5, 8), normal(2, 6, 5, 8, seed=1)
SEEN = booleans(2, 1, 4, 5).index_fill(2, torch.tensor([1]), False)
"""The second query sees no key."""
BIAS = normal(2, 1, 4, 5).where(SEEN, -math.inf)


def weights(*shapes):
    return [constant(normal(*shape, seed=i) / 2) for i, shape in enumerate(shapes)]


X = normal(2, 5, 12)
PROJECTIONS = weights((36, 12), (36,), (12, 12), (12,))
ENCODER = weights((12,), (12,), (12,), (12,), (7, 12), (7,), (12, 7), (12,))
PADDING = torch.tensor([[False] * 5, [False, False, False, True, True]])

ATTENTION = [
    Case(SDPA, Q, K, V),
    Case(SDPA, Q, K, normal(2, 6, 5, 3), scale=0.3),
    Case(SDPA, Q, K, V, SEEN),
    Case(SDPA, Q, K, V, BIAS),
    Case(SDPA, Q, K, V, normal(4, 5)),
    Case(SDPA, Q, K, V, is_causal=True),
    Case(SDPA, K, Q, Q, is_causal=True),
    Case(SDPA, Q.index_fill(2, torch.tensor([1]), math.nan), K, normal(2, 6, 5, 3)),
    Case(SDPA, Q.index_fill(2, torch.tensor([1, 2]), math.nan), K, V, SEEN),
    Case(SDPA, Q[:, :, :1], K.index_fill(2, torch.tensor([1]), math.nan), V, normal(1, 5)),
    Case(SDPA, Q, K, V, BIAS.index_fill(3, torch.tensor([4]), math.nan)),
    Case(SDPA, Q.double().index_fill(2, torch.tensor([1]), math.nan), K.double(), V.double(), SEEN),
    Case(SDPA, Q, K[:, :2], V[:, :2], SEEN, enable_gqa=True),
    Case(SDPA, Q, K[:, :3], V[:, :3], normal(6, 4, 5), enable_gqa=True),
    Case(SDPA, Q, K[:, :3], V[:, :2], is_causal=True, enable_gqa=True),
    Case(SDPA, Q, K[:1, :1], V[0]),
    Case(SDPA, Q[0], K[0], V[0], SEEN[0]),
    Case(SDPA, Q[0, 0], K[0, 0], V[0, 0], SEEN[0, 0]),
    Case(SDPA, normal(3, 2, 6, 4, 8), K, V, SEEN),
    Case(SDPA, Q[:0], K[:0], V[:0]),
    Case(SDPA, Q, K[:, :, :0], V[:, :, :0]),
    *(Case(SDPA, Q.to(t), K.to(t), V.to(t), SEEN) for t in (torch.float64, torch.float16, torch.bfloat16)),
    Case(FLASH, Q, K, V, 0.0, True, scale=0.2),
    Case(FLASH, Q, K[:, :2], V[:, :2], attn_mask=BIAS),
    Case(aten._scaled_dot_product_attention_math.default, Q, K, V, BIAS),
    *(
        Case(aten._native_multi_head_attention.default, X, X + 1, X * 2, 12, 3, *PROJECTIONS, *options)
        for options in [(), (PADDING, True, False, 1), (torch.ones(5, 5).triu(1).bool(), False, True, 0)]
    ),
    *(
        Case(
            aten._transformer_encoder_layer_fwd.default,
            X,
            12,
            3,
            *PROJECTIONS,
            flag,
            flag,
            1e-5,
            *ENCODER,
            *mask,
        )
        for flag, mask in [(False, ()), (True, (PADDING, 1))]
    ),
]

GATES = {aten.lstm: 4, aten.gru: 3, aten.rnn_tanh: 1, aten.rnn_relu: 1}


def layers(
    op, count=1, both=False, biased=True, batch_first=False, projected=0, dtype=torch.float32, dropout=0.0
):
    """Of 5 units, over 7 steps of 3 sequences with 4 features."""
    directions, rows, width = 1 + both, GATES[op] * 5, projected or 5
    shapes = []
    for layer, _ in itertools.product(range(count), range(directions)):
        shapes += [(rows, directions * width if layer else 4), (rows, width)]
        shapes += [(rows,)] * (2 * biased) + [(projected, 5)] * (projected > 0)
    parameters = [constant(normal(*shape, seed=i, dtype=dtype) / 2) for i, shape in enumerate(shapes)]
    h, c = (
        varying(normal(count * directions, 3, n, seed=i, dtype=dtype), 1) for i, n in enumerate((width, 5))
    )
    x = varying(normal(*((3, 7) if batch_first else (7, 3)), 4, dtype=dtype), 0, 1)
    return Case(
        op.input,
        x,
        [h, c] if op is aten.lstm else h,
        parameters,
        biased,
        count,
        dropout,
        dropout > 0,
        both,
        batch_first,
    )


def cell(op, gates, biased):
    h = [normal(3, 5), normal(3, 5, seed=1)] if gates == 4 else normal(3, 5)
    return Case(
        op,
        normal(3, 4),
        h,
        normal(gates * 5, 4),
        normal(gates * 5, 5, seed=2),
        *weights(*[(gates * 5,)] * 2 * biased),
    )


RECURRENT = [
    *(layers(op) for op in GATES),
    *(layers(op, count=2, both=True, batch_first=True) for op in GATES),
    *(layers(op, count=3, biased=False) for op in GATES),
    layers(aten.lstm, count=2, both=True, projected=2),
    layers(aten.lstm, biased=False, batch_first=True, projected=2),
    layers(aten.gru, both=True, dtype=torch.float64),
    *(
        cell(op.default, gates, biased)
        for op, gates in [
            (aten.lstm_cell, 4),
            (aten.gru_cell, 3),
            (aten.rnn_tanh_cell, 1),
            (aten.rnn_relu_cell, 1),
        ]
        for biased in (False, True)
    ),
]


@each_case(ATTENTION + RECURRENT)
def test_agrees_with_torch(case):
    case.check()


def test_dropout_is_refused():
    Case(SDPA, Q, K, V, None, 0.1).check_refused(r"call eval\(\)")
    layers(aten.lstm, count=2, dropout=0.5).check_refused(r"call eval\(\)")


def test_a_wrong_number_of_parameters_is_refused():
    case = Case(
        aten.gru.input, normal(7, 3, 4), normal(1, 3, 5), [normal(15, 4)], True, 1, 0.0, False, False, False
    )
    case.check_refused("1 parameters do not make 1 layers")

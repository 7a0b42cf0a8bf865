"""Where a definition's text and coremltools' tests on devices differ, these follow the tests."""

import numpy as np
from scipy import special

from mil.table import operator

ACTIVATIONS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "linear": np.asarray,
}


def unrolled(step, x, state, direction):
    """Every step's hidden state in the order of computing, even in reverse, and the last state."""
    sequence = []
    for row in {"forward": x, "reverse": x[::-1]}[direction]:
        state = step(row, *state)
        sequence.append(state[0])
    return np.stack(sequence), *state


def trimmed(results, output_sequence):
    return results if output_sequence else (results[1][None], *results[1:])


@operator
def rnn(x, initial_h, weight_ih, weight_hh, direction, output_sequence, activation, bias=0.0):
    def step(row, h):
        return (ACTIVATIONS[activation](row @ weight_ih.T + h @ weight_hh.T + bias),)

    return trimmed(unrolled(step, x, [initial_h], direction), output_sequence)


@operator
def gru(x, initial_h, weight_ih, weight_hh, direction, output_sequence, **settings):
    gate, squash = ACTIVATIONS[settings["recurrent_activation"]], ACTIVATIONS[settings["activation"]]
    bias, input_bias = settings.get("bias", 0.0), settings.get("input_bias", 0.0)

    def step(row, h):
        xr, xo, xz = np.split(row @ weight_ih.T + input_bias, 3, axis=1)
        hr, ho, hz = np.split(h @ weight_hh.T + bias, 3, axis=1)
        r, z = gate(xr + hr), gate(xz + hz)
        ho = r * ho if settings.get("reset_after") else np.split((r * h) @ weight_hh.T + bias, 3, axis=1)[1]
        return ((1 - z) * squash(xo + ho) + z * h,)

    return trimmed(unrolled(step, x, [initial_h], direction), output_sequence)


def lstm_step(settings, suffix):
    assert "clip" not in settings, "what is clipped is not defined well enough"
    gate, cell, squash = (ACTIVATIONS[settings[f"{kind}activation"]] for kind in ("recurrent_", "cell_", ""))
    weight_ih, weight_hh = settings[f"weight_ih{suffix}"], settings[f"weight_hh{suffix}"]
    bias = settings.get(f"bias{suffix}", 0.0)
    peep_i, peep_f, peep_o = np.split(settings.get(f"peephole{suffix}", np.zeros(3, np.float32)), 3)

    def step(row, h, c):
        i, f, o, z = np.split(row @ weight_ih.T + h @ weight_hh.T + bias, 4, axis=1)
        c = gate(f + peep_f * c) * c + gate(i + peep_i * c) * cell(z)
        return gate(o + peep_o * c) * squash(c), c

    return step


@operator
def lstm(x, initial_h, initial_c, direction, output_sequence, **settings):
    if direction != "bidirectional":
        return trimmed(
            unrolled(lstm_step(settings, ""), x, [initial_h, initial_c], direction), output_sequence
        )
    first, second = zip(np.split(initial_h, 2, axis=1), np.split(initial_c, 2, axis=1), strict=True)
    ahead = unrolled(lstm_step(settings, ""), x, first, "forward")
    sequence, *last = unrolled(lstm_step(settings, "_back"), x, second, "reverse")
    halves = zip(ahead, [sequence[::-1], *last], strict=True)
    return trimmed(tuple(np.concatenate(pair, axis=-1) for pair in halves), output_sequence)

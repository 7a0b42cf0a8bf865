"""Graphs with bounded sizes, for the tests of the .pte exporter."""

import dataclasses

from graphs import parse
from random_models import random_case

from support import with_weights

SCALARS = "bool yes = {1}, int64 one = {1}, int64 six = {6}"

BRANCH = """(float[N, 2] x, bool flag) => (y, z) <float[2] w = {2, 3}> {
    y = If(flag) <then_branch = g () => (a) { a = Mul(x, w) },
                  else_branch = g () => (b) { b = Concat<axis = 0>(x, x) }>
    z = Cos(y)
}"""

COUNTED = f"""(float[3] x, float[N] z) => (y, rows) <{SCALARS}> {{
    count = Size(z)
    y, rows = Loop(count, yes, x) <body = g (int64 i, bool go, float[3] h) => (on, next, row) {{
        on = Identity(go) f = Cast<to = 1>(i) next = Add(h, f) row = Mul(next, x)
    }}>
}}"""

STOPPED = f"""(float[2] x, int64 stop, bool begins) => (y, rows) <{SCALARS}> {{
    y, rows = Loop(six, begins, x) <body = g (int64 i, bool go, float[2] h) => (on, next, row) {{
        next = Sin(h) row = Neg(h) on = Less(i, stop)
    }}>
}}"""

SWAPPED = f"""(float[N] x, float[N] z, int64 count) => (a, b) <{SCALARS}> {{
    a, b = Loop(count, yes, x, z) <body = g (int64 i, bool go, float[N] p, float[N] q) => (on, r, s) {{
        on = Identity(go) r = Identity(q) s = Identity(p)
    }}>
}}"""

NESTED = f"""(float[N] x, int64 count) => (y) <{SCALARS}> {{
    wave = Sin(x)
    y = Loop(count, yes, x) <body = g (int64 i, bool go, float[N] h) => (on, next) {{
        on = Identity(go)
        scaled = Mul(h, wave)
        sum = Loop(i, yes, h) <body = g (int64 j, bool still, float[N] s) => (more, total) {{
            more = Identity(still) early = Less(j, one)
            term = If(early) <then_branch = g () => (p) {{ p = Mul(scaled, x) }},
                              else_branch = g () => (q) {{ q = Cos(s) }}>
            total = Add(s, term)
        }}>
        bent = Tanh(sum) twice = Add(bent, bent) next = Cos(twice)
    }}>
}}"""


def recurrent_layer(op):
    gates = {"LSTM": 16, "GRU": 12}[op]
    text = f"""layer (float[T, B, 3] x) => (y, h) {{
        y, h = {op}<hidden_size = 4, direction = "bidirectional">(x, w, r, b)
    }}"""
    return with_weights(text, w=(2, gates, 3), r=(2, gates, 4), b=(2, 2 * gates))


def each(names, *rows):
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


LENGTHS = each("T B", (9, 3), (1, 1), (4, 2), (9, 1))

JUMPS = {
    "branch": (parse(BRANCH), {"N": (1, 4)}, each("N flag", (4, False), (2, True), (1, False))),
    "counted": (parse(COUNTED), {"N": (0, 7)}, each("N", (7,), (0,), (2,))),
    "stopped": (parse(STOPPED), {}, each("stop begins", (99, True), (2, True), (2, False), (0, True))),
    "swapped": (parse(SWAPPED), {"N": (1, 4)}, each("N count", (4, 3), (2, 0), (3, 2))),
    "nested": (parse(NESTED), {"N": (1, 20)}, each("N count", (3, 5), (2, 0), (20, 3))),
    "lstm": (recurrent_layer("LSTM"), {"T": (1, 9), "B": (1, 3)}, LENGTHS),
    "gru": (recurrent_layer("GRU"), {"T": (0, 9), "B": (1, 3)}, LENGTHS),
}
"""A model, its bounds, and what `noise` is given for each call."""


def bounded_case(seed):
    """A random graph, with each dimension bounded by the sizes that its calls have."""
    case, sizes = random_case(seed, has_positions_as_inputs=False), {}
    for value in case.model.graph.input:
        for axis, extent in enumerate(value.type.tensor_type.shape.dim):
            if extent.dim_param:
                sizes[extent.dim_param] = [call[value.name].shape[axis] for call in case.calls]
    return dataclasses.replace(case, dims={name: (min(seen), max(seen)) for name, seen in sizes.items()})

"""What a method has beside its steps: sizes, branches, loops, state, timing and other forms."""

from __future__ import annotations

import numpy as np
import onnxruntime
from onnx import TensorProto

import ferrule
from format_files.graph import Graph, floats, ints
from format_files.records import Files, checked, recorded, reference_record, with_saved_state


def sizes() -> Files:
    g = Graph()
    x, y = g.fed("x", g.noise(7), "N"), g.fed("y", g.noise(3), "M")
    n, m = g("Shape", x), g("Shape", y)
    formulas = [g(op, n, m) for op in ("Add", "Mul", "Div", "Min", "Max")]
    formulas += [g("Where", g(op, n, m), g("Add", n, ints(2)), m) for op in ("Less", "Equal", "Greater")]
    g.output("Concat", *formulas, axis=0)
    g.output("Range", np.int64(0), g("Squeeze", n), np.int64(2))
    g.output("Expand", y, g("Concat", g.fed("rows", ints(2)), m, axis=0))
    g.output("Slice", x, ints(1), m)
    return checked(g)


def control() -> Files:
    """The loop takes each branch in turn, and its result grows."""
    even, odd = Graph(prefix="even_"), Graph(prefix="odd_")
    even.output("Tanh", "carried")
    odd.output("Mul", "carried", "x")
    body = Graph(prefix="body_")
    trip, goes_on = body.input("trip", dtype=np.int64), body.input("goes_on", dtype=bool)
    body.input("carried", 3)
    grown = body.input("grown", "L")
    body.output("Identity", goes_on)
    is_even = body("Equal", body("Mod", trip, np.int64(2)), np.int64(0))
    value = body.output("If", is_even, then_branch=even.body(), else_branch=odd.body())
    body.output("Concat", grown, value, axis=0)
    body.output("Neg", value)

    g = Graph()
    x, trips = g.input("x", 3), g.fed("trips", np.array(3))
    g.keep(*g.several(3, "Loop", trips, np.True_, x, x, body=body.body()))
    return checked(g)


def states() -> Files:
    g = Graph()
    x, place = g.input("x", 2, 1), g.fed("place", ints(2).reshape(1, 1))
    swapped = g.output("Tanh", g("Add", g.input("swapped", 2, 1), x))
    grown = g.output("Concat", g.input("grown", 2, "T"), x, axis=1)
    window = g("Concat", g.input("window", 2, 3), x, axis=1)
    slid = g.output("Slice", window, ints(1), ints(4), ints(1))
    patched = g.output("ScatterND", g.input("patched", 4, 2), place, g("Transpose", x), reduction="add")
    seen = g("Concat", g.input("late", "L"), g("Reshape", x, ints(2)), axis=0)
    late = g.output("Compress", seen, g("Greater", seen, np.float32(-0.5)))
    for each in swapped, grown, window, patched, late:
        g.output("ReduceSum", each, keepdims=0)
    state = {swapped: "swapped", grown: "grown", slid: "window", patched: "patched", late: "late"}
    files = with_saved_state(checked(g, calls=3, state=state))
    return files | {".reset.state": ferrule.load(files[".fer"]).instance().save_state()}


def streamed() -> Files:
    g = Graph()
    audio = g.input("audio", 1, 1, "T")
    hidden = g("Tanh", g("Conv", audio, g.noise(4, 1, 3), g.noise(4), pads=[2, 0]))
    y = g.output("Conv", hidden, g.noise(1, 4, 2), dilations=[3], pads=[3, 0])
    steps = g(
        "RNN", g("Transpose", hidden, perm=[2, 0, 1]), g.noise(1, 2, 4), g.noise(1, 2, 2), hidden_size=2
    )
    z = g.output("Transpose", steps, perm=[1, 2, 3, 0])
    program = ferrule.compile(g.model(), stream={audio: 2}, dims={"block": (0, 16)}, sample_rate=16000)
    signal = g.noise(1, 1, 12)
    ys, zs = onnxruntime.InferenceSession(g.model().SerializeToString()).run(None, {audio: signal})
    cuts = slice(0, 5), slice(5, 6), slice(6, 12)
    calls = [({audio: signal[..., at]}, {y: ys[..., at], z: zs[..., at]}) for at in cuts]
    return with_saved_state(recorded(program, calls))


def packed() -> Files:
    g = Graph()
    ids = g.fed("input_ids", g.codes(np.int64, 0, 9, 2, 5), "batch", "length")
    mask = g.fed("attention_mask", ints(1, 1, 1, 1, 1, 1, 1, 1, 0, 0).reshape(2, 5), "batch", "length")
    positions = g("Slice", g.noise(16, 8), ints(0), g("Shape", ids, start=1))
    x = g("Add", g("Gather", g.noise(10, 8), ids), positions)
    q, k, v = (
        g("Transpose", g("Reshape", g("MatMul", x, g.noise(8, 8)), ints(0, 0, 2, 4)), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    is_real = g("Cast", mask, to=TensorProto.FLOAT)
    penalty = g("Mul", g("Sub", floats(1), g("Unsqueeze", is_real, ints(1, 2))), floats(-10000))
    weights = g("Softmax", g("Add", g("Mul", g("MatMul", q, k), floats(0.5)), penalty))
    mixed = g("Reshape", g("Transpose", g("MatMul", weights, v), perm=[0, 2, 1, 3]), ints(0, 0, 8))
    normed = g("LayerNormalization", g("Add", mixed, x), g.noise(8), g.noise(8))
    # The packed form gives zeros for padding, so with this one record serves both forms.
    g.output("Mul", normed, g("Unsqueeze", is_real, ints(2)))
    return checked(g, dims={"length": (1, 16)})


def methods() -> Files:
    first, second = Graph(), Graph()
    for g, activation in (first, "Relu"), (second, "Sigmoid"):
        g.output(activation, g("MatMul", g.input("x", "N", 3), g.noise(3, 4)))
    models = {"first": first.model(), "second": second.model()}
    models["first"].metadata_props.add(key="labels", value="a,b,c,d")
    program = ferrule.compile(models, dims={"N": (1, 4)})
    records = [reference_record(model, program, method=name) for name, model in models.items()]
    return {".fer": bytes(program), ".npz": records[0], ".second.npz": records[1]}


MAKERS = [sizes, control, states, streamed, packed, methods]

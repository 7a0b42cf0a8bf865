"""Moves that write out what the passes look for, now and then with a slip that must stop the rewrite."""

import math

import numpy as np
from growing_graph import require
from moves import fitted, partner, position, real, swap_last

SLIP = 0.05


def number(g, value):
    if g.chance(SLIP):
        return g.constant(value * 1.25 + g.choose(0, 0.5), np.float32)
    return g.constant(
        np.full(g.choose((1,), (2, 1, 1), (1,) * 4) if g.chance(SLIP) else (), value, np.float32)
    )


def step(g, op_type, *inputs, **attributes):
    """A node of a pattern. Its operands may be swapped, and its result may find other uses."""
    if op_type in ("Add", "Mul", "Min", "Max") or (op_type in ("Sub", "PRelu") and g.chance(SLIP)):
        inputs = g.random.sample(inputs, 2)
    result = g.op(op_type, *inputs, **attributes)
    if g.chance(SLIP):
        g.pool.append(result)
    return result


def again(g, x):
    return fitted(g, x) if g.chance(SLIP) else x


def scaled(g, x, factor):
    return step(g, "Mul", x, number(g, factor)) if g.chance(0.5) else step(g, "Div", x, number(g, 1 / factor))


def filled(g, least_rank):
    x = real(g, least_rank)
    require(all(array.size for array in x.arrays))
    return x


def simple_arithmetic(g):
    x = real(g)
    for _ in range(g.choose(1, 2, 3)):
        op_type, value = g.choose(
            *[("Mul", 1), ("Div", 1), ("Add", 0), ("Pow", 1), ("Pow", 2), ("Pow", 3), ("PRelu", 0.25)],
            *[(bound, value) for bound in ("Min", "Max") for value in (-1, 0, 0.5)],
        )
        x = step(g, op_type, x, number(g, value))
    return x


def gated(g, x):
    kind = g.choose("Sigmoid", "HardSigmoid", "Clip", "Erf", "Tanh")
    inner = again(g, x)
    if kind in ("Sigmoid", "HardSigmoid"):
        return step(g, "Mul", x, step(g, kind, inner))
    if kind == "Clip":
        low, high = (g.constant(bound + g.chance(SLIP), np.float32) for bound in (0, 6))
        gate, factor = step(g, "Clip", step(g, "Add", inner, number(g, 3)), low, high), 1 / 6
    else:
        if kind == "Tanh":
            cube = step(g, "Mul", step(g, "Pow", again(g, x), number(g, 3)), number(g, 0.044715))
            inner = step(g, "Add", inner, cube)
        curve = step(g, kind, scaled(g, inner, math.sqrt(0.5 if kind == "Erf" else 2 / math.pi)))
        gate, factor = step(g, "Add", curve, number(g, 1)), 0.5
    first, second = g.random.sample([x, gate], 2)
    if g.chance(0.5):
        return step(g, "Mul", scaled(g, first, factor), second)
    return scaled(g, step(g, "Mul", first, second), factor)


def activation(g):
    return gated(g, real(g))


def norm(g):
    x = filled(g, 1)
    last_axes = range(-g.random.randint(1, min(x.rank, 2)), 0)

    def mean(of):
        axes = [g.axis(of)] if g.chance(2 * SLIP) else last_axes
        return step(g, "ReduceMean", of, g.integers(*axes), keepdims=int(not g.chance(SLIP)))

    if g.chance(0.7):
        x = step(g, "Sub", x, mean(again(g, x)))
    square = step(g, "Pow", x, number(g, 2)) if g.chance(0.5) else step(g, "Mul", x, again(g, x))
    variance = step(g, "Add", mean(square), number(g, 0.125))
    require(all((array > 0.1).all() for array in variance.arrays))
    spread = step(g, "Sqrt", variance)
    if g.chance(0.5):
        y = step(g, "Div", again(g, x), spread)
    else:
        inverse = step(g, "Reciprocal", spread) if g.chance(0.5) else step(g, "Div", number(g, 1), spread)
        y = step(g, "Mul", x, inverse)
    if g.chance(0.2):
        y = step(g, "Flatten", y, axis=g.axis(y))
    return affine(g, y, y.rank - 1)


def per_channel(g, y, axis):
    """A constant that varies along one axis, which after a slip is another."""
    axis = g.axis(y) if g.chance(3 * SLIP) else axis
    length = g.choose(1, 3) if set(y.extents(axis)) == {1} else y.fixed_extent(axis)
    return g.constant(
        g.noise.choice([-1.5, -0.5, 0.5, 1, 2], [length] + [1] * (y.rank - 1 - axis)), np.float32
    )


def affine(g, y, axis):
    for _ in range(g.choose(0, 1, 2, 2, 3)):
        y = step(g, g.choose("Mul", "Mul", "Add", "Add", "Sub", "Div"), y, per_channel(g, y, axis))
    return y


def attention(g):
    q = filled(g, 2)
    k = fitted(g, q, keep=[q.rank - 2])
    v = fitted(g, k, keep=[q.rank - 1])
    if q.rank > 2 and g.chance(0.3):
        q, k, v = (g.op("ReduceMax", x, g.integers(0), keepdims=0) if g.chance(0.4) else x for x in (q, k, v))
    require(all(array.size for array in k.arrays + v.arrays))
    scores = step(g, "MatMul", q, g.op("Transpose", k, perm=swap_last(k.rank)))
    if g.chance(0.7):
        scores = scaled(g, scores, g.choose(0.25, -0.5))
    if g.chance(0.6):
        scores = step(g, g.choose("Add", "Add", "Add", "Sub"), scores, partner(g, scores))
    kind = "LogSoftmax" if g.chance(SLIP) else "Softmax"
    return step(g, "MatMul", step(g, kind, scores, axis=-2 if g.chance(SLIP) else -1), v)


def epilogue(g, y, axis):
    for _ in range(g.choose(0, 1, 2, 3, 4)):
        kind = g.choose("bias", "residual", "residual", "slope", "function", "gate")
        if kind == "residual":
            y = step(g, "Add", y, partner(g, y))
        elif kind == "function":
            y = step(g, g.choose("Relu", "Tanh", "Abs", "LeakyRelu", "Neg"), y)
        elif kind == "gate":
            y = gated(g, y)
        else:
            y = step(g, "Add" if kind == "bias" else "PRelu", y, per_channel(g, y, axis))
    return y


def dense(g):
    x = filled(g, 1)
    depth = x.fixed_extent(-1)
    y = step(g, "MatMul", x, g.weights(depth, g.choose(1, 3, depth, depth, 17)))
    return epilogue(g, y, y.rank - 1)


def rearranged(g, y):
    for _ in range(g.choose(0, 1, 1, 2, 4)):
        if g.chance(0.5):
            y = step(g, "Transpose", y, perm=g.random.sample(range(y.rank), y.rank))
        else:
            kept = [0] * g.random.randint(0, y.rank - 1)
            y = step(g, "Reshape", y, g.integers(*kept, *g.choose([-1], [-1, 1], [1, -1])))
    return y


def weighted(g):
    """Constant weights on either side, perhaps a batch of them, and views before the epilogue."""
    x = filled(g, 2)
    is_fixed = [len(set(x.extents(axis))) == 1 for axis in range(x.rank - 2)]
    batch = [x.fixed_extent(axis) if fixed and g.chance(0.8) else 1 for axis, fixed in enumerate(is_fixed)]
    batch = [2 if size == 1 and g.chance(SLIP) else size for size in batch[g.choose(0, 0, 1) :]]
    if g.chance(0.5):
        y = step(g, "MatMul", x, g.weights(*batch, x.fixed_extent(-1), g.choose(1, 3, 17)))
    else:
        y = step(g, "MatMul", g.weights(*batch, g.choose(1, 3, 17), x.fixed_extent(-2)), x)
    y = rearranged(g, y)
    return epilogue(g, y, g.axis(y) % y.rank)


def windows(g):
    x = filled(g, 1)
    axis = g.axis(x)
    places = np.add.outer(np.arange(g.choose(2, 3)) * g.choose(0, 1, 1, 2), np.arange(2)[:: g.choose(1, -1)])
    places[-1, -1] += g.chance(3 * SLIP)
    require(places.max() < min(x.extents(axis)))
    return rearranged(g, step(g, "Gather", x, g.constant(places), axis=axis))


def convolution(g):
    x = g.pick(lambda x: x.dtype == np.float32 and x.rank >= 3 and len(set(x.extents(1))) == 1)
    require(all(array.size for array in x.arrays))
    channels, spatial = x.fixed_extent(1), x.rank - 2
    if g.chance(0.4):
        sides = [[g.integers(int(g.chance(SLIP))), g.integers(0)] for _ in range(2)]
        pads = [size for side in sides for size in side + [position(g, 0, 2) for _ in range(spatial)]]
        mode = "edge" if g.chance(SLIP) else "constant"
        x = step(
            g, "Pad", x, g.op("Concat", *pads, axis=0), g.constant(g.chance(SLIP), np.float32), mode=mode
        )
    window = [g.choose(1, 2, 3) for _ in range(spatial)]
    shape = {"strides": [g.choose(1, 1, 2)] * spatial, "pads": [size // 2 for size in window] * 2}
    if g.chance(0.15):
        return step(g, g.choose("MaxPool", "AveragePool"), x, kernel_shape=window, **shape)
    groups = g.choose(1, 1, channels)
    outputs = groups * g.choose(1, 2, channels if groups == 1 else 1)
    bias = [g.weights(outputs)] * g.choose(0, 1)
    if g.chance(0.2):
        y = step(g, "ConvTranspose", x, g.weights(channels, outputs // groups, *window), *bias, group=groups)
    else:
        y = step(g, "Conv", x, g.weights(outputs, channels // groups, *window), *bias, group=groups, **shape)
    return epilogue(g, affine(g, y, 1) if g.chance(0.5) else y, 1)


def box_scatter(g):
    x = filled(g, 2)
    sides = []
    for axis in range(g.choose(1, 2)):
        start = g.random.randrange(x.fixed_extent(axis))
        sides.append(np.arange(start, x.fixed_extent(axis), 2 if g.chance(SLIP) else 1)[: g.choose(1, 2, 3)])
    box = np.stack(np.meshgrid(*sides, indexing="xy" if g.chance(3 * SLIP) else "ij"), axis=-1)
    places = g.constant(box[::-1] if g.chance(SLIP) else box)
    updates = g.op("Neg", g.op("GatherND", fitted(g, x), places))
    return g.op("ScatterND", x, places, updates, reduction="add" if g.chance(SLIP) else "none")


PATTERNS = [
    simple_arithmetic,
    activation,
    norm,
    norm,
    attention,
    dense,
    dense,
    weighted,
    weighted,
    windows,
    convolution,
    convolution,
    box_scatter,
]

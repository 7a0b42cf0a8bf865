"""Ways to extend a graph with operators that move, combine and measure its values."""

import numpy as np
from growing_graph import require
from onnx import helper

END = 2**63 - 1
TYPES = [np.float32] * 4 + [np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8, np.bool_]


def tensor(g, least_rank=1):
    return g.pick(lambda x: x.rank >= least_rank)


def real(g, least_rank=0):
    return g.pick(lambda x: x.dtype == np.float32 and x.rank >= least_rank)


def extent(g, x, axis):
    return g.op("Shape", x, start=axis, end=axis + 1)


def position(g, low, high):
    """One integer in a vector: a constant, an input, or a formula over a size."""
    if g.chance(0.5):
        return g.integers(g.random.randint(low, high))
    if g.chance(0.5) and g.has_positions_as_inputs:
        return g.input([np.array([g.random.randint(low, high)]) for _ in range(g.calls)])
    size = formula(g)
    return size if low < 0 else g.op("Min", g.op("Max", size, g.integers(low)), g.integers(high))


def formula(g, depth=2):
    if depth == 0 or g.chance(0.25):
        x = tensor(g)
        return extent(g, x, g.axis(x))
    a = formula(g, depth - 1)
    if g.chance(0.35):
        op_type = g.choose("Div", "Mod")
        return g.op(op_type, a, g.integers(g.choose(2, 3, 4, -2)))
    if g.chance(0.15):
        return g.op(g.choose("Neg", "Abs"), a)
    b = formula(g, depth - 1) if g.chance(0.4) else g.integers(g.random.randint(-3, 4))
    if g.chance(0.15):
        return g.op("Where", g.op(g.choose("Less", "Equal", "GreaterOrEqual"), a, b), formula(g, 0), b)
    return g.op(g.choose("Add", "Sub", "Sub", "Mul", "Min", "Max"), *g.random.sample([a, b], 2))


def fresh(g, x):
    """A value like `x` that a step computes, and that nothing else uses."""
    return g.op("Not" if x.dtype == np.bool_ else g.choose("Abs", "Neg"), x)


def fitted(g, like, keep=()):
    """Some value of the pool, rearranged to the shape of `like` on all axes but those to `keep`."""
    x = g.pick(lambda x: x.dtype == like.dtype and x.rank == like.rank)
    for axis in range(x.rank):
        if axis in keep or x.extents(axis) == like.extents(axis):
            continue
        first = g.op("Slice", x, g.integers(0), g.integers(1), g.integers(axis))
        wanted = [extent(g, like, axis) if i == axis else g.integers(1) for i in range(x.rank)]
        x = g.op("Expand", first, g.op("Concat", *wanted, axis=0))
        require(x.extents(axis) == like.extents(axis))
    return x


def unary(g):
    x = tensor(g, 0)
    return fresh(g, x) if g.chance(0.4) else g.op(g.choose("Relu", "Tanh", "Sigmoid", "Erf", "Identity"), x)


def partner(g, x):
    if g.chance(0.25):
        shape = [n if {n} == set(x.extents(i)) and g.chance(0.6) else 1 for i, n in enumerate(x.shapes[0])]
        return g.weights(*shape[g.random.randint(0, x.rank) :], dtype=x.dtype)
    return fitted(g, x) if g.chance(0.2) else g.pick(lambda y: y.dtype == x.dtype and _broadcasts(x, y))


def _broadcasts(x, y):
    pairs = (zip(a[::-1], b[::-1], strict=False) for a, b in zip(x.shapes, y.shapes, strict=True))
    return all(m == n or 1 in (m, n) for pair in pairs for m, n in pair)


def binary(g):
    x = tensor(g, 0)
    kinds = ("And", "Or", "Xor") if x.dtype == np.bool_ else ("Add", "Add", "Sub", "Mul", "Min", "Max")
    return g.op(g.choose(*kinds), *g.random.sample([x, partner(g, x)], 2))


def select(g):
    x = tensor(g, 0)
    y = partner(g, x)
    require(x.exact and y.exact)
    return g.op("Where", g.op(g.choose("Less", "Equal", "Greater"), x, y), partner(g, x), y)


def cast(g):
    x = g.pick(lambda x: x.exact)
    dtype = np.dtype(g.choose(*TYPES))
    require(dtype.kind != "u" or x.dtype.kind != "f")
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def transpose(g):
    x = tensor(g, 2)
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


def reshape(g):
    x = tensor(g)
    if g.chance(0.2):
        return g.op(g.choose("Unsqueeze", "Squeeze"), x, g.integers(g.axis(x)))
    if g.chance(0.2):
        return g.op("Flatten", x, axis=g.axis(x))
    if g.chance(0.25):
        like = g.pick(lambda y: [a.size for a in y.arrays] == [a.size for a in x.arrays])
        return g.op("Reshape", x, g.op("Shape", like), allowzero=1)
    require(all(array.size for array in x.arrays))
    parts = [extent(g, x, axis) for axis in range(x.rank) if g.chance(0.5)]
    for number in [-1, *g.choose([], [], [1], [2])]:
        parts.insert(g.random.randint(0, len(parts)), g.integers(number))
    return g.op("Reshape", x, g.op("Concat", *parts, axis=0))


def cut(g):
    x = tensor(g)
    step = g.choose(1, 1, 1, 2, -1, -1, -2, 3)
    start = position(g, -4, 4) if g.chance(0.5) else g.integers(0 if step > 0 else -1)
    end = position(g, -4, 6) if g.chance(0.5) else g.integers(END if step > 0 else -END)
    steps = g.integers(step)
    if g.chance(0.1) and not end.constant:
        steps = g.input([np.array([g.choose(1, 2, -1, -3)]) for _ in range(g.calls)])
    return _mostly_filled(g, g.op("Slice", x, start, end, g.integers(g.axis(x)), steps))


def _mostly_filled(g, x):
    require(all(array.size for array in x.arrays) or g.chance(0.25))
    return x


def split(g):
    x = tensor(g)
    return halves(g, x, g.axis(x))


def halves(g, x, axis):
    first = g.op("Min", position(g, 0, 3), extent(g, x, axis))
    lengths = g.op("Concat", first, g.op("Sub", extent(g, x, axis), first), axis=0)
    return [_mostly_filled(g, part) for part in g.ops("Split", 2, x, lengths, axis=axis)]


def concat(g):
    x = tensor(g)
    axis = g.axis(x)
    parts = [x] + [fitted(g, x, keep=[axis]) for _ in range(g.choose(1, 1, 2))]
    parts = [fresh(g, part) if g.chance(0.4) else part for part in parts]
    return g.op("Concat", *g.random.sample(parts, len(parts)), axis=axis)


def splice(g):
    """Puts a value between two halves. The whole's size may be known before the place of the cut is."""
    x = tensor(g)
    axis = g.axis(x)
    middle = fresh(g, fitted(g, x, keep=[axis]))
    head, tail = halves(g, x, axis)
    return g.op("Concat", head, middle, tail, axis=axis)


def expand(g):
    x = tensor(g)
    if g.chance(0.3):
        return g.op("Tile", x, g.integers(*(g.choose(1, 1, 2) for _ in range(x.rank))))
    if g.chance(0.5):
        return g.op("Expand", x, g.op("Shape", partner(g, x)))
    return g.op("Expand", x, g.op("Concat", position(g, 1, 3), g.integers(*[1] * x.rank), axis=0))


def pad(g):
    x = tensor(g)
    axis = g.axis(x)
    mode = g.choose("constant", "constant", "edge", "reflect")
    require(min(x.extents(axis)) > (2 if mode == "reflect" else 0) and all(a.size for a in x.arrays))
    pads = g.op("Concat", position(g, 0, 2), position(g, 0, 2), axis=0)
    return g.op("Pad", x, pads, g.weights(dtype=x.dtype), g.integers(axis), mode=mode)


def indices(g, extents, shape):
    """Distinct indices, counted from either end, that are in range in every call."""

    def draw(count):
        require(count >= np.prod(shape))
        first = g.random.randint(0, count - int(np.prod(shape)))
        picked = np.arange(first, count) if g.chance(0.5) else g.noise.permutation(count)
        return picked[: int(np.prod(shape))].reshape(shape) - (count if g.chance(0.2) else 0)

    return g.constant(draw(min(extents))) if g.chance(0.6) else g.input([draw(count) for count in extents])


def gather(g):
    x = tensor(g)
    axis = g.axis(x)
    return g.op("Gather", x, indices(g, x.extents(axis), g.choose((), (1,), (2,), (3,), (2, 1))), axis=axis)


def scatter(g):
    x = tensor(g)
    require(all(array.size for array in x.arrays))
    rows = indices(g, x.extents(0), (g.choose(1, 1, 2, 3), 1))
    updates = fresh(g, g.op("GatherND", x if g.chance(0.5) else fitted(g, x), rows))
    data = fresh(g, x) if g.chance(0.5) else x
    return g.op("ScatterND", data, rows, updates, reduction=g.choose("none", "none", "add", "max"))


def reduce(g):
    x = tensor(g)
    require(all(array.size for array in x.arrays))
    keepdims = g.choose(0, 1)
    if x.exact and g.chance(0.2):
        return g.op("ArgMax", x, axis=g.axis(x), keepdims=keepdims)
    if g.chance(0.25):
        return g.op(g.choose("Softmax", "LogSoftmax"), x, axis=g.axis(x))
    axes = g.integers(*g.random.sample(range(x.rank), g.random.randint(1, min(x.rank, 2))))
    return g.op(g.choose("ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean"), x, axes, keepdims=keepdims)


def matmul(g):
    x = tensor(g, 2)
    require(all(array.size for array in x.arrays))
    y = g.op("Transpose", fitted(g, x, keep=[x.rank - 2]), perm=swap_last(x.rank))
    require(all(array.size for array in y.arrays))
    return g.op("MatMul", x, y)


def swap_last(rank):
    return [*range(rank - 2), rank - 1, rank - 2]


def count(g):
    if g.chance(0.4):
        return formula(g, 3)
    limit = g.op("Squeeze", position(g, -1, 5))
    start, step = g.constant(g.choose(0, 1, 4)), g.constant(g.choose(1, 1, 2, -1))
    return _mostly_filled(g, g.op("Range", start, limit, step))


VIEWS = [transpose, transpose, reshape, reshape, cut, cut, split, expand, gather]
WRITERS = [concat, concat, concat, splice, scatter, scatter, pad]
ARITHMETIC = [unary, unary, binary, binary, binary, select, cast, reduce, matmul, count]

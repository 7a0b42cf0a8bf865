"""Programs written instruction by instruction. Each gives its method, its calls and a reference.

tests/torch runs them in ExecuTorch too, which shows that they mean there what they mean here.
"""

import numpy as np

from pte_files import NO_VALUE, Blob, Method

PROGRAMS = {}


def written(make):
    PROGRAMS[make.__name__] = lambda: make(Method(), np.random.default_rng(0))
    return make


def noise(random, *shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def count(number):
    return np.array([number], np.int64)


def number_in(m, tensor):
    return m.call("_local_scalar_dense", tensor, 0)


@written
def while_loop(m, random):
    x, passes = m.input([3]), number_in(m, m.input([1], "int64"))
    total, i = m.copy(x, m.tensor([3])), m.value(0)
    m.move(0, i)
    head = m.here()
    leave = m.jump_unless(m.prim("lt", i, passes, False))
    m.copy(m.out("add.out", total, x, i, m.tensor([3])), total)
    m.prim("add", i, 1, i)
    m.jump_unless(False, head)
    m.land(leave)
    calls = [[noise(random, 3), count(n)] for n in (4, 0, 1)]
    return m.returning(total), calls, lambda x, n: [x * np.float32(1 + sum(range(n[0])))]


@written
def loop_with_three_exits(m, _):
    def compared(operator, x, bound):
        return m.out(f"{operator}.Scalar_out", x, bound, m.tensor([2], "bool"))

    total, i = m.copy(m.input([2]), m.tensor([2])), m.value(0)
    m.move(0, i)
    head = m.here()
    first = m.jump_unless(m.prim("lt", i, 4, False))
    m.copy(m.out("mul.Scalar_out", total, 2.0, m.tensor([2])), total)
    second = m.jump_unless(compared("lt", total, 20.0))
    m.prim("add", i, 1, i)
    stay = m.jump_unless(compared("lt", total, -20.0))
    third = m.jump_unless(False)
    m.land(stay)
    m.copy(m.out("add.Scalar_out", total, 1.0, 1, m.tensor([2])), total)
    m.jump_unless(False, head)
    m.land(first, second, third)

    def expected(x):
        i = 0
        while i < 4:
            x = x * 2
            if not (x < 20).all():
                break
            i += 1
            if (x < -20).all():
                break
            x = x + 1
        return [x, np.array(i)]

    starts = (0, -1), (0, 6), (-7, -9), (30, 0)
    return m.returning(total, i), [[np.array(start, np.float32)] for start in starts], expected


@written
def loop_whose_result_is_made_inside(m, _):
    x = m.input([1])
    head = m.here()
    half = m.out("mul.Scalar_out", x, 0.5, m.tensor([1]))
    m.copy(half, x)
    leave = m.jump_unless(m.out("gt.Scalar_out", half, 1.0, m.tensor([1], "bool")))
    m.jump_unless(False, head)
    m.land(leave)
    calls = [[np.array([start], np.float32)] for start in (12, 0.5)]
    return m.returning(half), calls, lambda x: [x / 16 if x > 1 else x / 2]


@written
def recurrence_backwards_over_a_dynamic_length(m, random):
    xs = m.input([8, 2], dynamic=True)
    length, i = m.call("sym_size.int", xs, 0, 0), m.value(0)
    rows = m.out("full.out", [length, 2], 0.0, m.tensor([8, 2], dynamic=True))
    hidden = m.copy(np.ones(2, np.float32), m.tensor([2]))
    m.move(length, i)
    head = m.here()
    leave = m.jump_unless(m.prim("gt", i, 0, False))
    x = m.out("select_copy.int_out", xs, 0, m.prim("sub", i, 1, i), m.tensor([2]))
    m.out("tanh.out", m.out("add.out", x, hidden, 1, m.tensor([2])), hidden)
    m.copy_row(rows, hidden, i)
    m.jump_unless(False, head)
    m.land(leave)
    # The tensor ends at the last row that was written, but the others are still there.
    first = m.out("neg.out", rows, m.tensor([8, 2], dynamic=True))
    m.copy_row(rows, hidden, m.prim("sub", length, 1, 0))

    def expected(xs):
        rows, hidden = np.zeros_like(xs), np.ones(2, np.float32)
        for i in reversed(range(len(xs))):
            rows[i] = hidden = np.tanh(xs[i] + hidden)
        rows[-1] = hidden
        return [rows, -rows[:1]]

    return m.returning(rows, first), [[noise(random, n, 2)] for n in (3, 8, 1)], expected


def multiples(m, random, starts_empty, counts):
    x, passes = m.input([2]), number_in(m, m.input([1], "int64"))
    rows, i = m.tensor([6, 2], dynamic=True), m.value(0)
    if starts_empty:
        m.out("full.out", [0, 2], 0.0, rows)
    m.move(0, i)
    head = m.here()
    leave = m.jump_unless(m.prim("lt", i, passes, False))
    m.copy_row(rows, m.out("mul.Scalar_out", x, i, m.tensor([2])), i)
    m.prim("add", i, 1, i)
    m.jump_unless(False, head)
    m.land(leave)
    calls = [[noise(random, 2), count(n)] for n in counts]
    return m.returning(rows), calls, lambda x, n: [np.arange(n[0], dtype=np.float32)[:, None] * x]


@written
def rows_added_to_an_empty_tensor(m, random):
    return multiples(m, random, starts_empty=True, counts=(3, 0, 6))


@written
def rows_stacked_by_a_loop_that_tests_first(m, random):
    return multiples(m, random, starts_empty=False, counts=(3, 6, 1))


@written
def branches_that_move_results_of_two_sizes(m, random):
    x, flag = m.input([4]), m.input([1], "bool")
    result, number = m.unplanned([4], dynamic=True), m.value(0)
    otherwise = m.jump_unless(flag)
    m.move(m.out("slice_copy.Tensor_out", x, 0, 1, 3, 1, m.tensor([2])), result)
    m.move(5, number)
    end = m.jump_unless(False)
    m.land(otherwise)
    m.move(x, result)
    m.move(-2, number)
    m.land(end)
    y = m.out("mul.Scalar_out", result, number, m.tensor([4], dynamic=True))
    calls = [[noise(random, 4), np.array([holds])] for holds in (True, False)]
    return m.returning(y), calls, lambda x, flag: [x[1:3] * 5 if flag else x * -2]


@written
def view_of_memory_in_another_order(m, random):
    x = m.input([1, 2, 3, 2])
    turned, flat = m.tensor([1, 2, 3, 2], at=48), m.tensor([12], at=48)
    m.fields(turned)["dim_order"] = [0, 2, 3, 1]
    m.out("dim_order_ops::_to_dim_order_copy.out", x, False, [0, 2, 3, 1], turned)
    y = m.out("neg.out", flat, m.tensor([12]))
    return m.returning(y), [[noise(random, 1, 2, 3, 2)]], lambda x: [-x.transpose(0, 2, 3, 1).ravel()]


@written
def change_through_a_borrowed_view(m, random):
    x, y = m.input([2, 2]), m.input([4])
    doubled = m.out("add.out", x, x, 1, m.tensor([2, 2]))
    m.copy(y, m.call("executorch_prim::et_view.default", doubled, [4], m.unplanned([4], dynamic=True)))
    result = m.out("neg.out", doubled, m.tensor([2, 2]))
    return m.returning(result), [[noise(random, 2, 2), noise(random, 4)]], lambda _, y: [-y.reshape(2, 2)]


def delegated(m, blob, inputs, outputs, has_header=True):
    inputs, outputs = [m.input(*each) for each in inputs], [m.tensor(*each) for each in outputs]
    m.delegate("XnnpackBackend", blob.to_bytes(has_header), *inputs, *outputs)
    return m.returning(*outputs)


def dense_blob(m, random, has_header):
    blob, weights, bias = Blob(), noise(random, 3, 4), noise(random, 3)
    x, y = blob.value([2, 4], flags=1), blob.value([2, 3], flags=2)
    blob.node("FullyConnected", input=x, weights=blob.constant(weights), bias=blob.constant(bias), output=y)
    method = delegated(m, blob, [[[2, 4]]], [[[2, 3]]], has_header)
    return method, [[noise(random, 2, 4)]], lambda x: [x @ weights.T + bias]


@written
def blob_with_constants_after_its_graph(m, random):
    return dense_blob(m, random, has_header=True)


@written
def blob_with_no_header(m, random):
    return dense_blob(m, random, has_header=False)


@written
def blob_with_scales_in_its_graph(m, random):
    blob, codes = Blob(), random.integers(-8, 8, (3, 64))
    nibbles = (codes[:, ::2] + 8 | codes[:, 1::2] + 8 << 4).astype(np.uint8)
    channels, groups = np.array([0.5, 0.25, 2]), np.array([[1, 0.5], [0.25, 2], [4, 0.125]])
    x = blob.value([2, 64], flags=1)
    rows = blob.value([2, 64], "DynamicInt8", quantisation=("PerToken", {"inner_axes": 1}))
    blob.node("Convert", input=x, output=rows)
    for kind, quantisation in [
        ("ChannelInt4", ("PerChannel", {"scales": channels.tolist()})),
        ("GroupInt4", ("PerGroup", {"scales": groups.ravel().tolist(), "group_size": 32})),
    ]:
        weights = blob.constant(nibbles, [3, 64], kind=kind, quantisation=quantisation)
        blob.node(
            "FullyConnected", input=rows, weights=weights, bias=NO_VALUE, output=blob.value([2, 3], flags=2)
        )

    # Rows that span 255 whole numbers lose nothing in 8 bits.
    whole = random.integers(-100, 156, (2, 64)).astype(np.float32)
    whole[:, :2] = -100, 155
    matrices = [(codes * scales).T.astype(np.float32) for scales in (channels[:, None], groups.repeat(32, 1))]
    return delegated(m, blob, [[[2, 64]]], [[[2, 3]]] * 2), [[whole]], lambda x: [x @ w for w in matrices]


@written
def blob_of_nodes_that_the_partitioner_leaves_out(m, random):
    blob, filters = Blob(), noise(random, 3, 2, 2, 2)
    x, shapes = blob.value([1, 4, 6, 2], flags=1), [[1, 2, 2, 2], [1, 2, 2, 2], [1, 8, 13, 3], [1, 4, 6, 6]]
    largest, places, spread, products = (blob.value(shape, flags=2) for shape in shapes)
    blob.node("ArgMaxPooling", height=2, width=3, input=x, output=largest, indices=places)
    window = {"height": 2, "width": 2, "stride_height": 2, "stride_width": 2, "extra_width": 1}
    window |= {"dilation_height": 1, "dilation_width": 1, "groups": 1, "group_inputs": 2, "group_outputs": 3}
    weights = blob.constant(filters)
    blob.node("TransposedConvolution", input=x, weights=weights, bias=NO_VALUE, output=spread, **window)
    blob.node("BatchMatMul", a=x, b=x, output=products, flags=1)

    def expected(x):
        windows = x.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 4, 2).reshape(1, 2, 2, 2, 6)
        spread = np.einsum("nhwi,oyxi->nhywxo", x, filters).reshape(1, 8, 12, 3)
        spread = np.pad(spread, [(0, 0), (0, 0), (0, 1), (0, 0)])
        return [windows.max(-1), windows.argmax(-1), spread, x @ x.swapaxes(-1, -2)]

    outputs = [[shape, "int64" if i == 1 else "float32"] for i, shape in enumerate(shapes)]
    return delegated(m, blob, [[[1, 4, 6, 2]]], outputs), [[noise(random, 1, 4, 6, 2)]], expected

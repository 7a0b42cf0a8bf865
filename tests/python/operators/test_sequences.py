"""Sequences and optionals, between a graph's tensors."""

import numpy as np
import onnx
import pytest
from graphs import assert_agrees, assert_same, noise, parse

import ferrule

NUMBERS = "bool yes = {1}, int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 back = {-1}"


def graph(inputs: str, outputs: str, nodes: str) -> onnx.ModelProto:
    return parse(f"({inputs}) => ({outputs}) <{NUMBERS}, int64[1] first = {{0}}> {{ {nodes} }}")


def appending(count: str, nodes: str, start: str = "SequenceEmpty()") -> str:
    """A Loop that makes the sequence `list`. `nodes` make `more` from `so_far` and the counter `i`."""
    return f"""start = {start}
        list = Loop({count}, yes, start) <body = g (int64 i, bool go, seq(float[]) so_far)
        => (bool on, seq(float[]) more) {{ on = Identity(go) {nodes} }}>"""


def test_lists_of_known_length_leave_no_trace() -> None:
    model = graph(
        "float[n,2] x, float[3] z",
        "y, count",
        """a = SequenceConstruct(x, z) minus = Neg(x) b = SequenceInsert(a, minus, back) c = SequenceErase(b)
           d = Identity(c) count = SequenceLength(d) y = SequenceAt(d, back)""",
    )
    assert_agrees(model, {"n": 3}, {"n": 0})
    assert ferrule.compile(model, outputs=["y"]).summary()["methods"][0]["steps"] == 1


@pytest.mark.parametrize(
    "source", ["SequenceConstruct(x, z, x)", "SplitToSequence<axis=1>(x)", "SplitToSequence(x, two)"]
)
def test_positions_may_be_known_only_at_run_time(source: str) -> None:
    model = graph(
        "float[n,3] x, float[m,k] z, int64 p, int32 q",
        "a, b, c, count",
        f"""s = {source} a = SequenceAt(s, q) longer = SequenceInsert(s, z, p) b = SequenceAt(longer, q)
            shorter = SequenceErase(longer, q) c = SequenceAt(shorter, p) count = SequenceLength(shorter)""",
    )
    assert_agrees(
        model, *({"n": 5, "m": 2, "k": 4, "p": p, "q": q} for p in (-3, -1, 0, 2) for q in (-3, -1, 0, 1, 2))
    )
    for p, q in (4, 0), (0, 3), (-4, 0):
        with pytest.raises(ferrule.Error, match="out of range"):
            ferrule.compile(model).instance().run(noise(model, n=5, m=2, k=4, p=p, q=q))


@pytest.mark.parametrize("join", ["axis=0", "axis=-1", "axis=0, new_axis=1", "axis=-1, new_axis=1"])
@pytest.mark.parametrize("count", ["m", "two"])
def test_append_in_a_loop_and_join(join: str, count: str) -> None:
    passes = appending(count, "f = Cast<to=1>(i) e = Add(x, f) more = SequenceInsert(so_far, e)")
    model = graph("int64 m, float[n,3] x", "y", f"{passes} y = ConcatFromSequence<{join}>(list)")
    assert_agrees(model, {"m": 3, "n": 2}, {"m": 1, "n": 4}, {"m": 200, "n": 1})


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("start", ["SequenceEmpty()", "SequenceConstruct(x)"])
def test_elements_may_differ_along_the_axis_that_joins_them(axis: int, start: str) -> None:
    """Both extents of each element are found in the body."""
    ends = "at, all" if axis == 0 else "all, at"
    nodes = f"""at = Unsqueeze(i, first) all = Unsqueeze(cap, first) ends = Concat<axis=0>({ends})
        starts = Sub(ends, ends) e = Slice(x, starts, ends) longer = SequenceInsert(so_far, e)
        minus = Neg(e) more = SequenceInsert(longer, minus)"""
    model = graph(
        "int64 m, int64 cap, float[n,k] x",
        "y, last",
        f"""{appending("m", nodes, start)}
            y = ConcatFromSequence<axis={axis}>(list) last = SequenceAt(list, back)""",
    )
    assert_agrees(model, {"m": 4, "cap": 9, "n": 3, "k": 5}, {"m": 30, "cap": 9, "n": 6, "k": 2})


@pytest.mark.parametrize(
    "split",
    [
        "<axis=1, keepdims=0>(x)",
        "<axis=1, keepdims=0>(x, one)",
        "<axis=1>(x)",
        "<axis=-2>(x, two)",
        "<axis=1>(x, chunk)",
    ],
)
def test_split_a_symbolic_axis_and_index_it_by_the_counter(split: str) -> None:
    passes = appending(
        "count", "e = SequenceAt(parts, i) soft = Softmax<axis=1>(e) more = SequenceInsert(so_far, soft)"
    )
    model = graph(
        "float[n,t,3] x, int64 chunk",
        "y",
        f"""parts = SplitToSequence{split} count = SequenceLength(parts) {passes}
            y = ConcatFromSequence<axis=1>(list)""",
    )
    assert_agrees(model, *({"n": 2, "t": t, "chunk": 3} for t in (7, 1, 6)))


@pytest.mark.parametrize("count", ["3", "k"])
def test_split_by_lengths(count: str) -> None:
    model = graph(
        f"float[2,t] x, int64[{count}] lengths",
        "y, z",
        """parts = SplitToSequence<axis=1>(x, lengths) y = SequenceAt(parts, back)
           rest = SequenceErase(parts, zero) z = ConcatFromSequence<axis=1>(rest)""",
    )
    assert_agrees(model, {"t": 6, "lengths": [1, 2, 3]}, {"t": 9, "lengths": [4, 0, 5]})
    for lengths, message in ([1, 2, 2], "add up to 5"), ([-1, 3, 4], "negative|at least 0"):
        with pytest.raises(ferrule.Error, match=message):
            ferrule.compile(model).instance().run(noise(model, t=6, lengths=lengths))


def test_elements_whose_size_depends_on_data() -> None:
    nodes = """row = Gather(x, i) nought = Cast<to=1>(zero) rises = Greater(row, nought)
        found = NonZero(rises) e = Cast<to=1>(found) more = SequenceInsert(so_far, e)"""
    model = graph(
        "int64 m, float[n,4] x", "y", f"{appending('m', nodes)} y = ConcatFromSequence<axis=1>(list)"
    )
    assert_agrees(model, {"m": 60, "n": 60}, {"m": 1, "x": [[-1, -1, -1, -1]]})


def test_parts_of_equal_lengths_have_a_known_shape() -> None:
    """This is how PyTorch writes repeat_interleave."""
    body = "e = SequenceAt(parts, i) repeated = Expand(unit, e) more = SequenceInsert(so_far, repeated)"
    model = graph(
        "int64[n] repeats",
        "y",
        f"""unit = Cast<to=1>(one) length = Shape(repeats)
            ones = ConstantOfShape<value = int64[1] {{1}}>(length)
            parts = SplitToSequence(repeats, ones) count = SequenceLength(parts) {appending("count", body)}
            y = ConcatFromSequence<axis=0>(list)""",
    )
    assert_agrees(model, {"repeats": [2, 0, 3]}, {"repeats": [4]})


def test_branches_may_give_sequences_of_different_lengths() -> None:
    nodes = """e = Gather(x, i) total = ReduceSum<keepdims=0>(e)
        nought = Cast<to=1>(zero) keep = Greater(total, nought)
        more = If(keep) <then_branch = g () => (seq(float[]) p) { p = SequenceInsert(so_far, e) },
                         else_branch = g () => (seq(float[]) q) { q = Identity(so_far) }>"""
    for count in "m", "two":
        model = graph(
            "int64 m, float[n,2] x",
            "y",
            f"""row = Gather(x, zero) {appending(count, nodes, "SequenceConstruct(row)")}
                y = ConcatFromSequence<axis=0, new_axis=1>(list)""",
        )
        assert_agrees(model, {"m": 20, "n": 20}, {"m": 0, "n": 2}, {"m": 2, "x": [[-1, -2], [3, 4]]})


@pytest.mark.parametrize(
    "source", ["SequenceConstruct(x, x)", "SplitToSequence(x)", "SplitToSequence(x, two)"]
)
def test_map(source: str) -> None:
    model = graph(
        "float[n,3] x, float[3] w",
        "y, z",
        f"""s = {source} ps, qs = SequenceMap(s, w, s) <body = g (float[?,3] a, float[3] b, float[?,3] c)
              => (float[?,3] p, int64[2] q) {{ t = Mul(a, b) p = Add(t, c) q = Shape(a) }}>
            y = ConcatFromSequence<axis=0>(ps) z = ConcatFromSequence<axis=0, new_axis=1>(qs)""",
    )
    assert_agrees(model, {"n": 5}, {"n": 1})


def test_optionals_are_settled_when_compiling() -> None:
    model = graph(
        "float[2] x",
        "y, has, lacks",
        """full = Optional(x) has = OptionalHasElement(full) y = OptionalGetElement(full)
           empty = Optional<type=float[2]>() lacks = OptionalHasElement(empty)""",
    )
    assert_agrees(model)


def test_an_optional_that_one_branch_leaves_empty() -> None:
    model = graph(
        "bool c, float[2] x",
        "y",
        """o = If(c) <then_branch = g () => (p) { p = Optional(x) },
                      else_branch = g () => (q) { q = Optional<type=float[2]>() }>
           has = OptionalHasElement(o)
           y = If(has) <then_branch = g () => (r) { r = OptionalGetElement(o) },
                        else_branch = g () => (s) { s = Neg(x) }>""",
    )
    x, instance = np.float32([1, 2]), ferrule.compile(model).instance()
    assert_same(instance.run([np.array(True), x]), [x])
    assert_same(instance.run([np.array(False), x]), [-x])


@pytest.mark.parametrize(
    ("declared", "name"),
    [
        ("seq(float[2])", "sequence"),
        ("map(int64, float[2])", "map"),
        ("optional(float[2])", "optional"),
        ("string[2]", "string"),
    ],
)
def test_inputs_and_outputs_must_be_tensors(declared: str, name: str) -> None:
    with pytest.raises(ferrule.Error, match=f'input "x" has the type {name}'):
        ferrule.compile(parse(f"({declared} x) => (y) {{ y = Identity(x) }}"))
    with pytest.raises(ferrule.Error, match=f'output "y" has the type {name}'):
        ferrule.compile(parse(f"(float[2] x) => ({declared} y) {{ y = Identity(x) }}"))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Identity(s)", 'output "y" is a sequence'),
        ("y = Neg(s)", r"\(Neg\): input 0 must be a tensor, not a sequence"),
        ("y = SequenceLength(x)", "must be a sequence, not a tensor"),
        ("y = SequenceAt(s, one)", "position 1 is out of range for a sequence of 1"),
        ("y = SequenceAt(s, x)", "position must be an integer"),
        ("t = SequenceInsert(s, one) y = SequenceLength(t)", "float32 and int64"),
        ("t = SequenceErase(s) y = ConcatFromSequence<axis=0>(t)", "the sequence is empty"),
        ("t = SplitToSequence(x, zero) y = SequenceLength(t)", "cannot have the length 0"),
        ("t = Optional<type=float[2]>() y = OptionalGetElement(t)", "the optional is empty"),
    ],
)
def test_contradictions_are_refused(nodes: str, message: str) -> None:
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(graph("float[2] x", "y", f"s = SequenceConstruct(x) {nodes}"))

"""Loop and Scan."""

import numpy as np
import pytest
from graphs import assert_agrees, assert_same, noise, parse

import ferrule

UNLIMITED = "int64 unlimited = {9223372036854775807}"
SCALARS = "bool yes = {1}, int64 one = {1}, int64[1] first = {0}"


def loop(operands: str, carried: str, results: str, nodes: str, tag: str = "") -> str:
    """A Loop whose body has the counter `i` and the condition `go`."""
    inputs = ", ".join(filter(None, [f"int64 i{tag}", f"bool go{tag}", carried]))
    return f"Loop({operands}) <body = g ({inputs}) => ({results}) {{ {nodes} }}>"


def counted(count: str, begins: str = "yes") -> str:
    nodes = "on = Identity(go) f = Cast<to=1>(i) next = Add(h, f) row = Mul(next, x)"
    return loop(f"{count}, {begins}, x", "float[3] h", "bool on, float[3] next, float[3] row", nodes)


def test_a_trip_count_of_any_size_and_sign() -> None:
    model = parse(f"(int64 m, bool c, float[3] x) => (y, rows) {{ y, rows = {counted('m', 'c')} }}")
    calls = [{"m": m, "c": True} for m in (4, 0, 1, -3, 100)]
    assert_agrees(model, *calls, {"m": 5, "c": False}, {"m": 2**63 - 1, "c": False})


@pytest.mark.parametrize("count", [0, 1, 70])
def test_a_constant_trip_count_fixes_the_size_of_scan_outputs(count: int) -> None:
    model = parse(
        f"(float[3] x) => (y, rows) <{SCALARS}, int64 m = {{{count}}}> {{ y, rows = {counted('m')} }}"
    )
    assert_agrees(model)
    assert ferrule.compile(model).summary()["methods"][0]["outputs"][1]["shape"] == [count, 3]


def test_a_bounded_loop_has_a_bounded_arena() -> None:
    model = parse(
        f"(float[3] x, float[n] z) => (y, rows) <{SCALARS}> {{ m = Size(z) y, rows = {counted('m')} }}"
    )
    assert_agrees(model, {"n": 5}, {"n": 0})
    method = ferrule.compile(model, dims={"n": (0, 50)}).summary()["methods"][0]
    assert method["outputs"][1]["shape"] == ["n", 3]
    assert [dimension["max"] for dimension in method["dimensions"]] == [50]


@pytest.mark.parametrize("limit", ['""', "unlimited", "m"])
def test_a_condition_ends_it(limit: str) -> None:
    body = loop(
        f"{limit}, c, x",
        "float[2] h",
        "bool on, float[2] next, float[2] before, int64 seen",
        "next = Sin(h) before = Identity(h) seen = Add(i, one) on = Less(seen, stop)",
    )
    model = parse(
        f"""(int64 m, int64 stop, bool c, float[2] x) => (y, rows, counts) <{SCALARS}, {UNLIMITED}>
            {{ y, rows, counts = {body} }}"""
    )
    calls = [{"m": 40, "stop": stop, "c": True} for stop in (3, 1, 3000, 7)]
    assert_agrees(model, *calls, {"m": 40, "stop": 5, "c": False})


def test_with_no_condition_only_the_trip_count_ends_it() -> None:
    """As the specification has it. ONNX Runtime stops when the body's condition fails."""
    body = loop(
        'm, ""', "", "bool on, int64 at, bool was", "on = Less(i, one) at = Identity(i) was = Identity(go)"
    )
    model = parse(f"(int64 m) => (counts, seen) <{SCALARS}> {{ counts, seen = {body} }}")
    got = ferrule.compile(model).instance().run([np.array(4)])
    assert_same(got, [np.arange(4), np.array([True, True, False, False])])


def test_carried_values_may_grow_shrink_and_swap() -> None:
    body = loop(
        "m, yes, x, x, x, z",
        "float[?,2] a, float[?,2] b, float[?,2] p, float[?,2] q",
        "bool on, float[?,2] longer, float[?,2] shorter, float[?,2] q2, float[?,2] p2",
        """on = Identity(go) total = ReduceSum(a, first) wave = Sin(total) longer = Concat<axis=0>(a, wave, b)
           ones = Unsqueeze(one, first) ends = Unsqueeze(unlimited, first) shorter = Slice(b, ones, ends)
           q2 = Identity(q) p2 = Identity(p)""",
    )
    model = parse(
        f"""(int64 m, float[n,2] x, float[k,2] z) => (r, s, t, u) <{SCALARS}, {UNLIMITED}>
            {{ r, s, t, u = {body} }}"""
    )
    assert_agrees(model, *({"m": m, "n": n, "k": 4} for m, n in [(3, 5), (0, 2), (40, 3), (2, 1)]))


def test_a_value_may_be_appended_to_itself() -> None:
    body = loop(
        "m, yes, x", "float[?] a", "bool on, float[?] b", "on = Identity(go) b = Concat<axis=0>(a, a)"
    )
    model = parse(f"(int64 m, float[n] x) => (y) <{SCALARS}> {{ y = {body} }}")
    assert_agrees(model, {"m": 9, "n": 3}, {"m": 2, "n": 0}, {"m": 1, "n": 2})


def window_loop(end: str) -> str:
    nodes = f"on = Identity(go) at = Unsqueeze(i, first) end = {end} row = Slice(x, at, end)"
    body = loop("m, yes", "", "bool on, float[?,?] row", nodes)
    return f"(int64 m, float[n,k] x) => (y) <{SCALARS}> {{ y = {body} }}"


def test_scan_outputs_whose_size_is_found_in_the_body() -> None:
    assert_agrees(parse(window_loop("Add(at, one)")), {"m": 4, "n": 4, "k": 3}, {"m": 1, "n": 9, "k": 2})


def test_scan_outputs_must_keep_their_size() -> None:
    model = parse(window_loop("Add(at, at)"))
    with pytest.raises(ferrule.Error, match=r'node "y" \(Loop\).*differ along axis 0'):
        ferrule.compile(model).instance().run(noise(model, m=3, n=9, k=2))


def test_nested_loops_and_branches_see_outer_values() -> None:
    inner = loop(
        "i, yes, h",
        "float[n] s",
        "bool on2, float[n] s2, float[n] term",
        """on2 = Identity(go2) early = Less(i2, one)
           term = If(early) <then_branch = g () => (float[n] p) { p = Mul(h, x) },
                             else_branch = g () => (float[n] q) { q = Cos(s) }>
           s2 = Add(s, term)""",
        tag="2",
    )
    outer = loop(
        "m, yes, x",
        "float[n] h",
        "bool on, float[n] next, int64 count",
        f"on = Identity(go) sum, terms = {inner} next = Tanh(sum) count = Size(terms)",
    )
    model = parse(f"(int64 m, float[n] x) => (y, counts) <{SCALARS}> {{ y, counts = {outer} }}")
    assert_agrees(model, {"m": 5, "n": 3}, {"m": 0, "n": 2}, {"m": 3, "n": 20})


def test_a_rank_may_change_over_a_few_known_passes() -> None:
    body = loop("m, yes, x", "h", "bool on, next", "on = Identity(go) next = Unsqueeze(h, first)")
    model = parse(f"(int64 m, float[2] x) => (y) <{SCALARS}> {{ y = {body} }}")
    x = noise(model)["x"]
    assert_same(ferrule.compile(model, constants={"m": 2}).instance().run([x]), [x[None, None]])
    with pytest.raises(ferrule.Error, match=r'node "y" \(Loop\).*different ranks'):
        ferrule.compile(model)


SCAN_BODY = """body = g (float[3] s, float[3] a, float[3] b) => (float[3] next, float[3] p, float[3] q) {
    t = Mul(s, a) u = Add(t, b) next = Tanh(u) p = Mul(next, w) q = Neg(a) }"""


@pytest.mark.parametrize("opset", [9, 11, 21])
@pytest.mark.parametrize("directions", ["[0, 0]", "[1, 0]", "[0, 1]"])
def test_scan_along_any_axis_in_either_direction(opset: int, directions: str) -> None:
    last = 1 if opset == 9 else -1
    model = parse(
        f"""(float[3] h, float[t,3] x, float[3,t] z, float[3] w) => (y, ps, qs) {{
          y, ps, qs = Scan(h, x, z) <num_scan_inputs=2,
            scan_input_axes=[0, {last}], scan_output_axes=[{last}, 0],
            scan_input_directions={directions}, scan_output_directions={directions}, {SCAN_BODY}> }}""",
        opset,
    )
    assert_agrees(model, {"t": 5}, {"t": 1}, {"t": 33})
    feeds = noise(model, t=0)
    assert_same(ferrule.compile(model).instance().run(feeds), [feeds["h"], feeds["z"], feeds["x"]])


@pytest.mark.parametrize("lengths", ['""', "lengths"])
def test_scan_of_opset_8_has_a_batch(lengths: str) -> None:
    model = parse(
        f"""(int64[n] lengths, float[n,3] h, float[n,t,3] x, float[n,t,3] z, float[3] w) => (y, ps, qs) {{
          y, ps, qs = Scan({lengths}, h, x, z) <num_scan_inputs=2, directions=[0, 1], {SCAN_BODY}> }}""",
        8,
    )
    assert_agrees(model, {"n": 3, "t": 4, "lengths": [4, 1, 3]}, {"n": 1, "t": 2, "lengths": [2]})


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (loop("x, yes", "", "go, i", ""), "trip count must be an integer"),
        (loop("one, one", "", "go, i", ""), "condition must be bool"),
        (loop("one, yes, x", "h", "go", ""), "body has 1 outputs, but needs at least 2"),
        (loop("one, yes, x", "", "go, x", ""), "has 2 inputs, but is given 3"),
        (loop("one, yes, x", "h", "go, i", ""), "float32 and int64"),
        ("Scan(x) <num_scan_inputs=2, body = g (a) => (a) {}>", "num_scan_inputs is 2"),
        ("Scan(x, first) <num_scan_inputs=2, body = g (a, b) => (a) {}>", "lengths 2 and 1"),
        ("Scan(x) <num_scan_inputs=1, scan_input_axes=[0, 0], body = g (a) => (a) {}>", "2 entries"),
        ("Scan(x) <num_scan_inputs=1, scan_input_directions=[2], body = g (a) => (a) {}>", "0 or 1"),
    ],
)
def test_contradictions_are_refused(node: str, message: str) -> None:
    with pytest.raises(ferrule.Error, match=f'node "y".*{message}'):
        ferrule.compile(parse(f"(float[2] x) => (y) <{SCALARS}> {{ y = {node} }}"))

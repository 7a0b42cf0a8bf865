"""If, in each of its forms."""

import pytest
from graphs import assert_agrees, assert_same, noise, parse, runtime

import ferrule


def branch(condition: str, then: str, otherwise: str, tag: str = "") -> str:
    """An If whose branches are each one node."""
    return f"""If({condition}) <then_branch = g () => (yes{tag}) {{ yes{tag} = {then} }},
                                else_branch = g () => (no{tag}) {{ no{tag} = {otherwise} }}>"""


def squeeze_if_single(x: str, tag: str = "") -> str:
    """As PyTorch exports x.squeeze(-1). It needs the constants `one` and `last`."""
    choice = branch(f"single{tag}", f"Squeeze({x}, last)", f"Identity({x})", tag)
    return f"end{tag} = Shape<start=-1>({x}) single{tag} = Equal(end{tag}, one) squeezed{tag} = {choice}"


CONSTANTS = "int64[1] one = {1}, int64[1] last = {-1}"
EITHER = ({"c": True, "n": 3}, {"c": False, "n": 3}, {"c": False, "n": 0}, {"c": True, "n": 5})


def test_branches_see_outer_values() -> None:
    choice = branch("c", "Mul(r, w)", "Identity(x)")
    model = parse(f"(bool c, float[n] x) => (y) <float w = {{3}}> {{ r = Relu(x) z = {choice} y = Neg(z) }}")
    assert_agrees(model, *EITHER)


def test_branches_may_differ_in_extent() -> None:
    choice = branch("c", "Concat<axis=0>(x, x)", "Constant<value_floats=[1.0, 2.0]>()")
    assert_agrees(
        parse(f"(bool c, float[n] x) => (y, s) {{ z = {choice} y = Exp(z) s = Shape(z) }}"), *EITHER
    )


def test_nested_with_own_initializers_and_several_results() -> None:
    model = parse(
        f"""(bool c, float[n] x) => (a, b) <float zero = {{0}}> {{
          total = ReduceSum(x) rises = Greater(total, zero)
          a, b = If(c) <
            then_branch = g () => (p, q) <float k = {{4}}>
              {{ p = {branch("rises", "Add(x, k)", "Sub(x, k)")} q = Abs(p) }},
            else_branch = g () => (p, q) <float k = {{7}}> {{ p = Mul(x, k) q = Identity(x) }}> }}"""
    )
    assert_agrees(model, *EITHER, {"c": True, "x": [1, 2]}, {"c": True, "x": [-1, -2]})


def test_a_known_condition_builds_one_branch() -> None:
    model = parse(f"(bool c, float[2,3] x) => (y) {{ y = {branch('c', 'Flatten<axis=0>(x)', 'Size(x)')} }}")
    x = noise(model)["x"]
    assert_same(ferrule.compile(model, constants={"c": True}).instance().run([x]), [x.reshape(1, 6)])


def test_a_branch_that_cannot_be_typed_fails_only_when_taken() -> None:
    model = parse(f"(bool c, float[2,3] x) => (y) {{ y = {branch('c', 'MatMul(x, x)', 'Neg(x)')} }}")
    instance = ferrule.compile(model).instance()
    with pytest.raises(ferrule.Error, match=r'branch that cannot run: node "yes" \(MatMul\)'):
        instance.run(noise(model, c=True))
    feeds = noise(model, c=False)
    assert_same(instance.run(feeds), [-feeds["x"]])


def test_two_branches_that_cannot_be_typed_do_not_compile() -> None:
    model = parse(f"(bool c, float[2,3] x) => (y) {{ y = {branch('c', 'MatMul(x, x)', 'Gemm(x, x)')} }}")
    with pytest.raises(ferrule.Error, match=r'node "y" \(If\).*MatMul'):
        ferrule.compile(model)


def test_ranks_that_differ_are_settled_by_what_follows() -> None:
    model = parse(
        f"""(float[2,3,n] x, float[3,4] w) => (y) <{CONSTANTS}>
        {{ {squeeze_if_single("x")} y = Gemm(squeezed, w) }}"""
    )
    assert_agrees(model, {"n": 1})
    with pytest.raises(ferrule.Error, match=r"branch that cannot run.*Gemm"):
        ferrule.compile(model).instance().run(noise(model, n=2))


def test_ranks_that_differ_may_meet_again() -> None:
    model = parse(
        f"(float[2,3,n] x) => (y) <{CONSTANTS}> {{ {squeeze_if_single('x')} y = Flatten(squeezed) }}"
    )
    assert_agrees(model, {"n": 1}, {"n": 4}, {"n": 1})


def test_ranks_are_settled_outside_an_enclosing_if() -> None:
    model = parse(
        f"""(bool c, float[2,3,n] x, float[2,3] z, float[3,4] w) => (y) <{CONSTANTS}> {{
          m = If(c) <then_branch = g () => (p) {{ {squeeze_if_single("x")} p = Neg(squeezed) }},
                     else_branch = g () => (q) {{ q = Abs(z) }}>
          y = Gemm(m, w) }}"""
    )
    assert_agrees(model, {"c": True, "n": 1}, {"c": False, "n": 1}, {"c": False, "n": 2})


def test_a_rank_that_really_varies_asks_for_a_shape() -> None:
    model = parse(f"(float[2,n] x) => (y) <{CONSTANTS}> {{ {squeeze_if_single('x')} y = Neg(squeezed) }}")
    with pytest.raises(
        ferrule.Error, match=r'(?s)node "squeezed" \(If\).*different ranks.*--shape or --const'
    ):
        ferrule.compile(model)
    feeds = noise(model, n=1)
    assert_same(ferrule.compile(model, shapes={"x": (2, 1)}).instance().run(feeds), runtime(model, feeds))


def test_forks_are_bounded() -> None:
    count = 40
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(count))
    nodes = " ".join(f"{squeeze_if_single(f'x{i}', str(i))} y{i} = Size(squeezed{i})" for i in range(count))
    outputs = ", ".join(f"y{i}" for i in range(count))
    with pytest.raises(ferrule.Error, match=r"too many branches.*--shape or --const"):
        ferrule.compile(parse(f"({inputs}) => ({outputs}) <{CONSTANTS}> {{ {nodes} }}"))

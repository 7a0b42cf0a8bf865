"""Python's arithmetic on sizes, against Python, and the assertions that torch.export writes."""

import importlib
import itertools
import math
import operator
import re

import numpy as np
import pytest
import torch

import ferrule
from case_tables import each_over_types, sample
from operator_harness import Case, assert_same, aten, each_case, normal, size

importlib.import_module("executorch.exir.passes.executorch_prim_ops_registry")
prim = torch.ops.executorch_prim

X = normal(3, 4)
INTEGERS, REALS, BOOLS = [-7, -2, 1, 3, 12], [-2.5, 0.1, 1.0, 3.5], [False, True]
NUMBERS = [*INTEGERS, *REALS, True]

OF_TWO = {
    **dict.fromkeys(["add", "sub", "mul", "truediv", "floordiv", "mod"], (NUMBERS, NUMBERS)),
    **dict.fromkeys(["eq", "ne", "lt", "le", "gt", "ge"], (NUMBERS, NUMBERS)),
    **dict.fromkeys(["lshift", "rshift"], (INTEGERS, [0, 3, 40])),
}
FUNCTIONS = [
    *((getattr(operator, name), operands) for name, operands in OF_TWO.items()),
    *((f, (xs, xs)) for f in [operator.and_, operator.or_, operator.xor] for xs in [INTEGERS, BOOLS]),
    (operator.pow, (INTEGERS, [0, 2, 7])),
    (operator.pow, ([0.1, 3, 12], REALS)),
    *((f, (NUMBERS[:-1], NUMBERS[:-1])) for f in [torch.sym_max, torch.sym_min]),
    *(
        (f, ([*NUMBERS, 0, 2.5],))
        for f in [operator.neg, operator.pos, operator.abs, operator.not_, torch.sym_not, torch.sym_float]
    ),
    *((f, ([*NUMBERS, 0, 2.5],)) for f in [torch.sym_int, math.trunc, math.floor, math.ceil, round]),
    (torch.sym_sqrt, ([0, 2, 6.25],)),
    *((torch.sym_ite, (BOOLS, xs[:2], xs[2:])) for xs in [INTEGERS, REALS]),
]


class Numbers:
    """A program whose inputs are numbers."""

    def __init__(self):
        self.builder = ferrule.ProgramBuilder(mode="aten")
        self.feeds = {}

    def __call__(self, op, *args):
        return self.builder.call_operator(op, args)

    def given(self, number):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.asarray(number)
        spec = ferrule.TensorSpec([], self.feeds[name].dtype)
        return self(aten.item.default, self.builder.placeholder(name, spec))

    def length(self):
        return self(aten.sym_size.int, self.builder.placeholder("x", ferrule.TensorSpec(["n"], "float32")), 0)

    def compiled(self, results, **options):
        self.builder.output(results)
        return ferrule.compile(self.builder, **options)

    def run(self, results):
        return [y.item() for y in self.compiled(results).instance().run(self.feeds).values()]


@pytest.mark.parametrize("at_run_time", [False, True])
@pytest.mark.parametrize(("function", "operands"), FUNCTIONS, ids=[f.__name__ for f, _ in FUNCTIONS])
def test_a_function_agrees_with_python(function, operands, at_run_time):
    calls, numbers = list(itertools.product(*operands)), Numbers()
    places = [[numbers.given(x) if at_run_time else x for x in column] for column in operands]
    got = numbers.run([numbers(function, *call) for call in itertools.product(*places)])
    expected = [function(*call) for call in calls]
    assert got == pytest.approx(expected, rel=1e-14)
    assert list(map(type, got)) == list(map(type, expected))


@pytest.mark.parametrize("name", ["mod.Scalar", "mod.int", "floordiv.int"])
def test_executorchs_divisions_that_torch_cannot_call(name):
    numbers, divide = Numbers(), getattr(operator, name.partition(".")[0])
    assert numbers.run([numbers(f"executorch_prim::{name}", numbers.given(17), 5)]) == [divide(17, 5)]


def test_sym_sum_adds_sizes():
    numbers = Numbers()
    assert numbers.run([numbers(torch.sym_sum, [numbers.given(4), 5, numbers.given(-1)])]) == [8]


@pytest.mark.parametrize("rounding", [math.floor, math.ceil, math.trunc], ids=lambda f: f.__name__)
@pytest.mark.parametrize(
    ("steps", "is_formula"),
    [
        ([(operator.truediv, 3)], True),
        ([(operator.mul, 1.5), (operator.sub, 7.25), (operator.truediv, -3)], True),
        ([(operator.sub, 20), (operator.mul, 0.5)], True),
        ([(operator.mul, 0.1)], False),
        ([(operator.truediv, 49), (operator.mul, 49)], False),
    ],
    ids=["third", "chain", "negative", "inexact-factor", "two-roundings"],
)
def test_a_rounded_float_is_a_formula_where_that_is_exact(rounding, steps, is_formula):
    def computed(call, n):
        for step, number in steps:
            n = call(step, n, number)
        return call(operator.add, call(rounding, n), 50)

    numbers = Numbers()
    zeros = numbers(aten.zeros.default, [computed(numbers, numbers.length())])
    assert bool(re.search(r"\bn\b", zeros.shape[0])) == is_formula
    instance = numbers.compiled([zeros]).instance()
    for n in range(1, 60):
        [got] = instance.run({"x": np.zeros(n, np.float32)}).values()
        assert got.size == computed(operator.call, n)


class Sized(torch.nn.Module):
    def forward(self, x, count):
        n, k = x.shape[0], count.item()
        torch._check(k >= 1)
        torch._check(k <= 3)
        lengths = [math.ceil(n / 3), math.floor(n * 1.5), torch.sym_int(n * 0.3), torch.sym_max(n % 4, 2), k]
        ramps = [torch.arange(length) for length in lengths]
        return *ramps, x * n**-0.5, x / torch.sym_sqrt(n), x.topk(k).values, x + (n // 2 - k)


@pytest.mark.parametrize("decomposes", [False, True])
def test_sizes_as_torch_export_writes_them(decomposes):
    shapes = [{0: torch.export.Dim.DYNAMIC}, None]
    exported = torch.export.export(Sized(), (normal(12), torch.tensor(2)), dynamic_shapes=shapes)
    instance = ferrule.compile(exported.run_decompositions() if decomposes else exported).instance()
    for n, k in [(12, 2), (10, 3), (31, 1)]:
        inputs = normal(n), torch.tensor(k)
        got = instance.run([x.numpy() for x in inputs])
        for ours, theirs in zip(got.values(), Sized()(*inputs), strict=True):
            assert_same(ours, theirs)


SIZES = [
    Case(aten.sym_size.int, X, -1),
    Case(aten.sym_size.default, X),
    Case(aten.sym_numel.default, X),
    *each_over_types("item _local_scalar_dense is_nonzero", lambda op, t: Case(op, sample(t, 1, 1))),
    *(
        Case(getattr(prim, name).Scalar, size(7), 3)
        for name in [
            "add",
            "sub",
            "mul",
            "truediv",
            "floordiv",
            "eq",
            "lt",
            "le",
            "gt",
            "ge",
            "sym_max",
            "sym_min",
        ]
    ),
    *(Case(getattr(prim, name).Scalar, size(7)) for name in ["neg", "sym_float"]),
    *(Case(getattr(prim, name).Scalar, -2.5) for name in ["sym_int", "trunc", "ceil", "round"]),
    Case(prim.sym_not.Scalar, True),
    Case(prim.sym_ite.Scalar, False, 2, size(3)),
]
ASSERTIONS = [
    Case(aten._assert_scalar.default, True, "holds"),
    Case(aten._assert_async.default, torch.tensor([2.5])),
    Case(aten._assert_async.msg, torch.tensor(True), "holds"),
    Case(aten.sym_constrain_range.default, size(5), min=5, max=5),
    Case(aten.sym_constrain_range.default, size(5), min=-(2**63), max=2**63 - 1),
    Case(aten.sym_constrain_range_for_size.default, size(5)),
    Case(aten._assert_tensor_metadata.default, X, [3, 4], [4, 1], torch.float32, device=torch.device("cpu")),
]


@each_case([*SIZES, *ASSERTIONS])
def test_agrees_with_torch(case):
    case.check()


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_an_assertion_on_a_size_fails_just_the_calls_that_break_it(name):
    numbers, holds = Numbers(), getattr(operator, name)
    length = numbers.length()
    numbers(aten._assert_scalar.default, numbers(holds, length, 4), "n is {} \x1b wrong")
    instance = numbers.compiled([length]).instance()
    for n in [3, 4, 5]:
        feeds = {"x": np.zeros(n, np.float32)}
        if holds(n, 4):
            assert list(instance.run(feeds).values()) == [n]
            continue
        with pytest.raises(ferrule.Error, match=r"n is \{\} \\\w+ wrong"):
            instance.run(feeds)


def test_a_broken_assertion_fails():
    Case(aten._assert_async.msg, torch.tensor([0.0]), "no good").check_refused("no good")
    Case(aten.sym_constrain_range.default, size(5), min=6).check_refused("the size 5 must be at least 6")
    Case(aten.sym_constrain_range.default, size(5), max=4).check_refused("the size 5 must be at most 4")
    Case(aten.sym_constrain_range_for_size.default, -1).check_refused("at least 0")
    Case(aten._assert_tensor_metadata.default, X, dtype=torch.int64).check_refused("expects int64")
    Case(aten._assert_tensor_metadata.default, X, [3, 5]).check_refused("has size 4, but must have 5")


def test_bad_arithmetic_is_refused():
    Case(prim.floordiv.Scalar, size(5), 0).check_refused("division by zero")
    Case(prim.sym_int.Scalar, math.nan).check_refused("NaN, infinite or too large")
    Case(aten.item.default, X).check_refused("must have one element")

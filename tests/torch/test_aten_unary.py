import math

import numpy as np
import pytest
import torch

from case_tables import FLOATS, SPECIAL, each, each_over_types, overloads, sample
from operator_harness import FIXED, Case, aten, constant, each_case, normal, run, uniform, varying

FUNCTIONS = """abs neg sign square floor ceil round trunc frac nan_to_num sqrt rsqrt reciprocal exp exp2
    expm1 log log2 log10 log1p logit sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sinc
    deg2rad rad2deg erf erfc erfinv lgamma digamma special_entr special_ndtr isnan isinf isfinite isposinf
    isneginf signbit logical_not"""
ACTIVATIONS = """relu relu6 hardtanh leaky_relu rrelu elu selu celu sigmoid silu mish hardsigmoid hardswish
    softplus log_sigmoid log_sigmoid_forward hardshrink softshrink"""
SYNONYMS = """absolute negative sgn fix arcsin arccos arctan arcsinh arccosh arctanh special_round
    special_exp2 special_expm1 special_log1p special_logit special_sinc special_erf special_erfc
    special_erfinv special_expit special_gammaln special_digamma special_psi"""

X = 2 * normal(3, 8)
WIDE = torch.linspace(-30, 30, 121)

TYPED = each_over_types(
    f"{FUNCTIONS} {ACTIVATIONS} gelu glu bitwise_not", lambda op, t: Case(op, sample(t, 3, 8))
)
EDGES = [
    *each(f"{FUNCTIONS} {ACTIVATIONS}", SPECIAL),
    *each(f"{ACTIVATIONS} gelu", WIDE),
    *each("gelu", SPECIAL[SPECIAL.abs() != math.inf]),
    *each("abs trunc rsqrt log2 log1p lgamma isnan relu6 elu softplus", torch.tensor(0.75)),
    *each("abs trunc rsqrt log2 log1p lgamma isnan relu6 elu softplus glu", normal(0, 4)),
    *each(SYNONYMS, X),
    *each("relu_ sigmoid_ hardtanh_ silu_ hardswish_ leaky_relu_ elu_ neg_ exp_ round_", X),
]
SETTINGS = [
    *each_over_types("round.decimals", lambda op, t: Case(op, sample(t, 9), decimals=1)),
    Case(aten.round.decimals, 300 * X, decimals=-2),
    *each_over_types("nan_to_num", lambda op, t: Case(op, SPECIAL.to(t), 7.0, None, -4.0), FLOATS),
    *each_over_types("logit", lambda op, t: Case(op, SPECIAL.to(t), 0.125), FLOATS),
    Case(aten.logit.default, uniform(9), 0.7),
    *each_over_types("gelu", lambda op, t: Case(op, sample(t, 9), approximate="tanh")),
    *each_over_types("hardtanh", lambda op, t: Case(op, sample(t, 9), 0.3, 2.7)),
    *each_over_types("threshold", lambda op, t: Case(op, sample(t, 9), 1, 5)),
    Case(aten.threshold.default, SPECIAL, 0.5, -2.25),
    *each_over_types("leaky_relu hardshrink softshrink celu", lambda op, t: Case(op, sample(t, 9), 1.3)),
    Case(aten.celu.default, X, -2.0),
    *each_over_types("elu", lambda op, t: Case(op, sample(t, 9), 0.7, 1.5, 2.5)),
    *each_over_types("softplus", lambda op, t: Case(op, sample(t, 9), 2.5, 1.5)),
    Case(aten.softplus.default, WIDE, -0.5),
    Case(aten.rrelu.default, X, 0.1, 0.5),
    Case(aten.glu.default, normal(6, 3, 2), 0),
    *each_over_types("prelu", lambda op, t: Case(op, sample(t, 2, 3, 3), sample(t, 3))),
    Case(aten.prelu.default, varying(normal(2, 3, 4, 5), 0, 2), constant(normal(3))),
    *(Case(aten.prelu.default, normal(*shape), normal(1)) for shape in [(), (4,), (2, 3)]),
    Case(aten._prelu_kernel.default, normal(2, 3, 4), normal(1, 3, 1)),
]


@each_case([*TYPED, *EDGES, *SETTINGS])
def test_agrees_with_torch(case):
    case.check()


@pytest.mark.parametrize("op", overloads(f"{FUNCTIONS} {ACTIVATIONS} gelu"), ids=str)
def test_float64_keeps_its_digits(op):
    Case(op, X.double()).only(FIXED).within(1e-11).check()


@pytest.mark.parametrize(
    ("op", "x"),
    [
        (aten.log1p.default, torch.logspace(-12, -1, 30)),
        (aten.expm1.default, -torch.logspace(-12, -1, 30)),
        (aten.erfc.default, torch.linspace(0, 9, 30)),
        (aten.erfinv.default, torch.cat([torch.logspace(-12, -1, 30), 1 - torch.logspace(-7, -1, 30)])),
        (aten.log_sigmoid.default, torch.linspace(0, 40, 30)),
    ],
    ids=["log1p", "expm1", "erfc", "erfinv", "log_sigmoid"],
)
def test_small_results_keep_their_digits(op, x):
    np.testing.assert_allclose(run(op, x)[0], op(x.double()), rtol=1e-5)


@pytest.mark.parametrize(("op", "base", "count"), [(aten.log2.default, 2, 64), (aten.log10.default, 10, 11)])
def test_the_logarithm_of_a_power_is_whole(op, base, count):
    powers = torch.tensor([float(base**i) for i in range(count)])
    assert run(op, powers)[0].tolist() == list(range(count))


def test_bad_settings_are_refused():
    Case(aten.gelu.default, X, approximate="fast").check_refused('"none" or "tanh", not "fast"')
    Case(aten.glu.default, normal(5)).check_refused("size 5 does not split in 2")
    Case(aten.prelu.default, normal(2, 3), normal(4)).check_refused("the weight has the extent 4")
    Case(aten.celu.default, X, 0).check_refused("alpha cannot be 0")
    Case(aten.softshrink.default, X, -1).check_refused("lambd cannot be negative")

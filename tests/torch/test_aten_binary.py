import itertools
import math

import torch

from case_tables import FLOATS, INTEGERS, SPECIAL, TYPES, each, each_over_types, nonzero, over_types, sample
from operator_harness import FIXED, Case, aten, booleans, each_case, integers, normal, size, uniform

COMPARISONS = "eq ne lt le gt ge"
BITWISE = "bitwise_and bitwise_or bitwise_xor"


def spelt(names, *suffixes):
    return " ".join(f"{name}.{suffix}" for name in names.split() for suffix in suffixes)


WITH_BOTH = f"add sub rsub mul div fmod remainder copysign {COMPARISONS}"
OF_TENSORS = f"""{spelt(WITH_BOTH, "Tensor")} floor_divide maximum minimum fmax fmin atan2 hypot logaddexp
    logaddexp2 xlogy.Tensor special_xlog1py heaviside isclose logical_and logical_or logical_xor
    clamp_min.Tensor clamp_max.Tensor"""
WITH_SCALAR = f"{spelt(WITH_BOTH, 'Scalar')} floor_divide.Scalar pow.Tensor_Scalar clamp_min clamp_max"
SYNONYMS = "subtract multiply divide true_divide not_equal less less_equal greater greater_equal"

A, B = 2 * normal(3, 4), 2 * normal(4, seed=1)
WHOLE, COUNTS = integers(3, 4), integers(4, low=0, high=7)
COLUMN = SPECIAL[:, None]


def divisions(mode):
    def both(op, dtype):
        return Case(op, sample(dtype, 3, 4), nonzero(dtype, 4), rounding_mode=mode)

    return [
        *each_over_types("div.Tensor_mode", both),
        *each("div.Tensor_mode divide.Tensor_mode", COLUMN, SPECIAL, rounding_mode=mode),
        *each("div.Scalar_mode divide.Scalar_mode", WHOLE, -4, rounding_mode=mode),
        *each("div.Scalar_mode", torch.tensor([1.0, -1.0, 7.5]), 0.1, rounding_mode=mode),
    ]


TYPED = [
    *each_over_types(
        f"{OF_TENSORS} {spelt(BITWISE, 'Tensor')}", lambda op, t: Case(op, sample(t, 3, 1), nonzero(t, 4))
    ),
    *each_over_types(f"{WITH_SCALAR} {spelt(BITWISE, 'Scalar')}", lambda op, t: Case(op, sample(t, 9), 3)),
    *each_over_types(
        WITH_SCALAR,
        lambda op, t: Case(op, sample(t, 9), 1.3),
        (torch.float32, torch.float16, torch.int32, torch.bool),
    ),
    *each_over_types("pow.Tensor_Tensor", lambda op, t: Case(op, sample(t, 3, 1), sample(t, 4))),
    *each_over_types(
        "bitwise_left_shift.Tensor bitwise_right_shift.Tensor",
        lambda op, t: Case(op, sample(t, 5, 1), torch.tensor([0, 1, 3, 7, 8, 31, 64, -1]).to(t)),
        INTEGERS,
    ),
    *each_over_types(
        "addcmul addcdiv",
        lambda op, t: Case(op, sample(t, 3, 1), sample(t, 4), nonzero(t, 3, 4), value=3),
    ),
    *each_over_types("lerp.Tensor", lambda op, t: Case(op, sample(t, 3, 1), sample(t, 4), sample(t, 3, 4))),
    *each_over_types("where.self", lambda op, t: Case(op, booleans(3, 1), sample(t, 4), sample(t, 3, 4))),
    *each_over_types("clamp", lambda op, t: Case(op, sample(t, 9), 1, 3)),
    *each_over_types("clamp.Tensor", lambda op, t: Case(op, sample(t, 3, 4), sample(t, 4), sample(t, 3, 1))),
    *each_over_types("isin.Tensor_Tensor", lambda op, t: Case(op, sample(t, 3, 4), sample(t, 3, 4)[1:])),
    *divisions(None),
    *divisions("trunc"),
    *divisions("floor"),
]
PROMOTED = [
    *(
        Case(aten.mul.Tensor, sample(a, 3), sample(b, *shape, seed=1)).only(FIXED)
        for a, b, shape in itertools.product(TYPES, TYPES, [(3,), ()])
    ),
    *each("add.Tensor lt.Tensor maximum atan2 pow.Tensor_Tensor div.Tensor", COUNTS, B),
    *each("add.Tensor mul.Tensor eq.Scalar", booleans(4), True),
    *each("add.Tensor lt.Scalar eq.Scalar", torch.tensor([0, 44, 255], dtype=torch.uint8), 300),
    *each("add.Tensor eq.Scalar remainder.Scalar", torch.tensor([2**62 + 1, 2**62]), 2**62 + 1),
    *each("mul.Tensor", normal(4, dtype=torch.float16) / 100, 1e5),
    *each("div.Tensor", normal(4, dtype=torch.float16) * 1000, torch.tensor(1e5)),
    *each("eq.Scalar ge.Scalar", torch.tensor([0.1, 0.2], dtype=torch.float16), 0.1),
    Case(aten.clamp.default, WHOLE, -2.5, 3),
    Case(aten.clamp.Tensor, WHOLE, None, B),
    Case(aten.where.self, booleans(4), WHOLE, torch.tensor(0.5, dtype=torch.float64)),
    Case(aten.where.ScalarSelf, booleans(4), -math.inf, A.half()),
    Case(aten.where.ScalarOther, booleans(4), WHOLE, 0.5),
    *(Case(aten.where.Scalar, booleans(4), *pair) for pair in [(1, 0), (1.5, 0), (True, False)]),
]
EDGES = [
    *each(f"{OF_TENSORS} pow.Tensor_Tensor float_power.Tensor_Tensor", COLUMN, SPECIAL),
    *each(OF_TENSORS, torch.tensor(1.5), torch.tensor(-0.25)),
    *each(OF_TENSORS, normal(0, 1), B),
    *each("hypot", torch.tensor([3e30]), torch.tensor([4e30])),
    *each("logaddexp logaddexp2", torch.tensor([-1000.0, 1000]), torch.tensor([-1001.0, 999])),
    *(Case(aten.pow.Tensor_Scalar, SPECIAL, p) for p in [0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7, -3]),
    *(
        Case(aten.clamp.default, SPECIAL, *bounds)
        for bounds in [(None, 1), (-1, None), (2, 1), (math.nan, 1), (-math.inf, math.inf)]
    ),
    Case(aten.isclose.default, COLUMN, SPECIAL, 0.3, 0.1, True),
    Case(aten.isin.Tensor_Tensor, WHOLE, integers(0), invert=True),
]
SETTINGS = [
    *each_over_types(
        "add.Tensor sub.Tensor rsub.Tensor", lambda op, t: Case(op, sample(t, 3, 4), sample(t, 4), alpha=3)
    ),
    *each("add.Scalar sub.Scalar rsub.Scalar", A, 2, -0.5),
    *each(spelt(SYNONYMS, "Tensor") + " max.other min.other arctan2 special_xlogy", A, B),
    *each(spelt(SYNONYMS, "Scalar") + " float_power.Tensor_Scalar", A, 2),
    *each("xlogy.Scalar_Other special_xlogy.other_scalar special_xlog1py.other_scalar", A, 2),
    *each("xlogy.Scalar_Self special_xlogy.self_scalar special_xlog1py.self_scalar", 2, A),
    *each("pow.Scalar float_power.Scalar remainder.Scalar_Tensor", 2.5, A),
    *each("pow.Scalar isin.Scalar_Tensor " + spelt(BITWISE, "Scalar_Tensor"), 3, COUNTS),
    *each(spelt("bitwise_left_shift bitwise_right_shift", "Scalar_Tensor"), 77, COUNTS),
    *each(spelt("bitwise_left_shift bitwise_right_shift", "Tensor_Scalar") + " isin.Tensor_Scalar", WHOLE, 2),
    *(
        case
        for name, prefix in itertools.product(["and", "or", "xor", "lshift", "rshift"], ["__", "__i"])
        for case in each(f"{prefix}{name}__.Tensor", WHOLE, COUNTS)
        + each(f"{prefix}{name}__.Scalar", WHOLE, 2)
    ),
    *each("ldexp.Tensor ldexp_", A, COUNTS),
    *each("clip", A, -1, 1),
    *each("clip.Tensor", A, B),
    *each("allclose", A, A + 1e-7),
    *each("allclose", A, B),
    *each("addcmul addcdiv addcmul_", A, B, uniform(3, 1, low=1, high=2)),
    *over_types(lambda t: Case(aten.lerp.Scalar, sample(t, 3, 1), sample(t, 4), 0.8), FLOATS),
    *each("add_.Tensor mul_.Tensor div_.Tensor lt_.Tensor floor_divide_.Tensor pow_.Tensor", A, B),
    *each("add_.Scalar pow_.Scalar floor_divide_.Scalar clamp_ clamp_min_", A, 2),
    *each("float_power_.Tensor", A.double(), B),
    *each("float_power_.Scalar", A.double(), 2),
    *(Case(op, A, size(5)) for op in [aten.add.Tensor, aten.div.Tensor, aten.pow.Tensor_Scalar]),
    *(Case(op, WHOLE, size(5)) for op in [aten.lt.Scalar, aten.remainder.Scalar, aten.clamp_max.default]),
]


@each_case([*TYPED, *PROMOTED, *EDGES, *SETTINGS])
def test_agrees_with_torch(case):
    case.check()


def test_bad_operands_are_refused():
    Case(aten.add.Tensor, A, normal(5)).check_refused("broadcast")
    Case(aten.add.Tensor, WHOLE, WHOLE, alpha=0.5).check_refused("alpha cannot be a float")
    Case(aten.div.Tensor_mode, A, B, rounding_mode="up").check_refused('not "up"')
    Case(aten.floor_divide.default, WHOLE, torch.tensor(0)).check_refused("by zero")
    Case(aten.pow.Tensor_Scalar, WHOLE, -1).check_refused("negative power")
    Case(aten.bitwise_and.Tensor, A, B).check_refused("expected integers or bool")
    Case(aten.clamp.default, A).check_refused("at least one of min and max")

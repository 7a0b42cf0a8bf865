import importlib
import itertools
import math

import numpy as np
import pytest
import torch

from case_tables import FLOATS, SPECIAL, TYPES, each, each_over_types, sample
from operator_harness import FIXED, FORMS, Case, aten, check, each_case, integers, normal, run, size

for registry in ["dim_order_ops_registry", "_device_copy_ops_registry"]:
    importlib.import_module(f"executorch.exir.passes.{registry}")

X = normal(3, 4)
IMAGE = normal(2, 3, 4, 5)
CPU = torch.device("cpu")

CONVERSIONS = [
    *(
        Case(aten._to_copy.default, sample(a, 9).abs() if a in FLOATS else sample(a, 9), dtype=b).only(FIXED)
        for a, b in itertools.product(TYPES, TYPES)
    ),
    *(Case(aten.to.dtype, SPECIAL, dtype) for dtype in [torch.bool, torch.bfloat16]),
    Case(aten.to.dtype, 5 * X, torch.int32),
    Case(aten.to.device, X, CPU, torch.float64),
    Case(aten.to.dtype_layout, X, dtype=torch.float16, layout=torch.strided, device=CPU),
    Case(aten.to.dtype_layout, X, device=CPU),
    *each("to.other type_as", X, integers(2)),
    Case(torch.ops.prims.convert_element_type.default, X, torch.float64),
    *each_over_types("clone", lambda op, t: Case(op, sample(t, 2, 3))),
    *each("contiguous alias alias_copy detach detach_copy lift lift_fresh lift_fresh_copy positive", X),
    *each("clone contiguous _to_copy", IMAGE, memory_format=torch.channels_last),
    Case(torch.ops.dim_order_ops._clone_dim_order.default, IMAGE, dim_order=[0, 2, 3, 1]),
    Case(torch.ops.dim_order_ops._to_dim_order_copy.default, IMAGE, dtype=torch.half, dim_order=[0, 2, 3, 1]),
    Case(torch.ops.et_copy._h2d_copy.default, X),
    Case(torch.ops.et_copy._d2h_copy.default, X),
    *each_over_types("copy copy_", lambda op, t: Case(op, sample(t, 3, 4), 3 * normal(4).abs())),
    *each_over_types("fill.Scalar fill_.Scalar", lambda op, t: Case(op, sample(t, 3, 4), 2.5)),
    *each("fill.Tensor fill_.Tensor", X, torch.tensor(7)),
    *each("zero zero_", X),
]
FILLED = [
    *each_over_types("zeros ones", lambda op, t: Case(op, [2, 3], dtype=t)),
    *each_over_types("full", lambda op, t: Case(op, [2, 3], 7.5, dtype=t)),
    *each_over_types("scalar_tensor eye", lambda op, t: Case(op, 3, dtype=t)),
    *each_over_types("zeros_like ones_like", lambda op, t: Case(op, sample(t, 2, 3))),
    *(Case(op, shape) for op in [aten.zeros.default, aten.ones.default] for shape in [[], [0, 2], [size(3)]]),
    *(Case(aten.full.default, [size(2)], x) for x in [True, 2**60 + 1, -math.inf, math.nan, size(5)]),
    *(Case(aten.scalar_tensor.default, x) for x in [True, 2, 0.5, size(5)]),
    Case(aten.full_like.default, integers(2, 3), 2.5),
    Case(aten.full_like.default, X, 2.5, dtype=torch.float64, pin_memory=False),
    *each("new_zeros new_ones", integers(2), [3, 1]),
    Case(aten.new_full.default, X.half(), [size(5), 2], 3),
    Case(aten.new_full.default, X, [], 3, dtype=torch.int8),
    Case(aten.eye.m, size(3), size(5)),
    Case(aten.eye.default, 0),
]
RANGES = [
    *each_over_types("arange.start_step", lambda op, t: Case(op, 2, 11, 3, dtype=t)),
    *each_over_types("arange.start_step", lambda op, t: Case(op, 0.5, 7.2, 1.5, dtype=t)),
    *(Case(aten.arange.default, end) for end in [0, 5, 2.5, size(6)]),
    *(Case(aten.arange.start, *ends) for ends in [(3, 3), (-2, size(4)), (size(2), size(7)), (0.5, size(4))]),
    *(
        Case(aten.arange.start_step, *arguments)
        for arguments in [
            (9, -2, -4),
            (size(9), 0, -2),
            (0, size(9), size(2)),
            (0, 1, 0.1),
            (1, 1.3, 0.1),
            (0, size(3), 0.3),
            (2**60, 2**60 + 5, 2),
        ]
    ),
    *each_over_types("linspace", lambda op, t: Case(op, 1.5, 20.7, 8, dtype=t)),
    *(Case(aten.linspace.default, -1, 2, steps) for steps in [0, 1, 2, size(7)]),
    *each_over_types("logspace", lambda op, t: Case(op, 0, 3, 5, 3.0, dtype=t), FLOATS),
    *each("linspace.Tensor_Tensor logspace.Tensor_Tensor", torch.tensor(1), torch.tensor(-2.0), 5),
    *each("linspace.Tensor_Scalar logspace.Tensor_Scalar", torch.tensor(1), -2, 5),
    *each("linspace.Scalar_Tensor logspace.Scalar_Tensor", 1, torch.tensor(-2.0), 5),
]
# Their values are not defined.
EMPTY = [
    Case(aten.empty.memory_format, [size(2), 3], dtype=torch.int32),
    Case(aten.empty_like.default, X.half()),
    Case(aten.new_empty.default, integers(2), [4]),
    Case(aten.empty_strided.default, [2, 3], [1, 2]),
    Case(aten.new_empty_strided.default, X, [2, 3], [1, 2]),
    Case(aten.empty_permuted.default, [2, 3], [1, 0]),
    Case(torch.ops.dim_order_ops._empty_dim_order.default, [2, 3, 4, 5], dim_order=[0, 2, 3, 1]),
]


@each_case([*CONVERSIONS, *FILLED, *RANGES])
def test_agrees_with_torch(case):
    case.check()


@each_case(EMPTY)
def test_an_empty_tensor_has_torchs_type_and_shape(case):
    check(lambda *args, **kwargs: aten.zero.default(case.op(*args, **kwargs)), *case.args, **case.kwargs)


@pytest.mark.parametrize(
    "convert",
    [
        aten.clone.default,
        aten.detach.default,
        aten.contiguous.default,
        aten._to_copy.default,
        lambda x: aten.to.dtype(x, torch.float32),
        lambda x: aten.to.dtype(x, torch.float32, False, True),
        lambda x: aten.to.dtype(x, torch.float64),
        lambda x: aten.type_as.default(x, x),
        lambda x: aten.dropout.default(x, 0.5, False),
    ],
    ids=["clone", "detach", "contiguous", "_to_copy", "to", "to-copy", "to-other", "type_as", "dropout"],
)
def test_a_result_shares_memory_where_it_does_in_torch(convert):
    def change_the_result(x):
        own = aten.neg.default(x)
        aten.add_.Tensor(convert(own), 1)
        return own

    check(change_the_result, X)


@pytest.mark.parametrize("form", FORMS)
def test_the_ends_of_linspace_are_exact(form):
    [got] = run(aten.linspace.default, 0.1, 0.7, size(23), dtype=torch.float64, form=form)
    np.testing.assert_array_equal(got[[0, -1]], [0.1, 0.7])


def test_bad_arguments_are_refused():
    Case(aten.zeros.default, [2, -1]).check_refused("an axis of size -1")
    Case(aten.arange.start_step, 0, 5, 0).check_refused("the step cannot be 0")
    Case(aten.arange.start, size(5), 2).check_refused("leads away from the end")
    Case(aten.arange.default, math.inf).check_refused("NaN, infinite or too large")
    Case(aten.copy.default, X, normal(5)).check_refused("the source has the extent 5")

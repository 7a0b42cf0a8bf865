import math

import torch

from case_tables import FLOATS, each, each_over_types, overloads, sample
from operator_harness import FIXED, Case, aten, each_case, integers, normal, size

OVER_ALL = """sum prod mean nansum nanmean count_nonzero any all max min aminmax argmax argmin var std
    var_mean std_mean linalg_vector_norm linalg_norm norm.Scalar median nanmedian"""
OVER_AXES = (
    """sum.dim_IntList mean.dim nansum nanmean any.dims all.dims amax amin logsumexp special_logsumexp"""
)
SPREADS = "var.correction std.correction var_mean.correction std_mean.correction"
OVER_AXIS = "prod.dim_int any.dim all.dim argmax argmin max.dim min.dim median.dim nanmedian.dim"
ALONG_AXIS = """softmax.int log_softmax.int _safe_softmax special_softmax special_log_softmax cumsum cumprod
    logcumsumexp cummax cummin"""
SORTS = "sort.stable argsort.stable"

X = normal(3, 4, 5)
SCALAR = torch.tensor(1.5)
INF, NAN = math.inf, math.nan
ROWS = torch.tensor(
    [[1, NAN, 3, 2], [-INF, -INF, -INF, -INF], [2, INF, -1, 0], [0, -INF, 2, 2], [1, 1, 1, 1], [NAN, 0, 4, 0]]
)

TYPED = [
    *each_over_types(OVER_ALL, lambda op, t: Case(op, sample(t, 2, 3))),
    *each_over_types(f"{OVER_AXES} {SPREADS}", lambda op, t: Case(op, sample(t, 3, 4, 5), [-1, 0])),
    *each_over_types(f"{OVER_AXIS} {ALONG_AXIS}", lambda op, t: Case(op, sample(t, 3, 4, 5), 1)),
    *each_over_types(SORTS, lambda op, t: Case(op, sample(t, 3, 9, 2), stable=True, dim=1, descending=True)),
    *each_over_types("topk kthvalue", lambda op, t: Case(op, torch.tensor([3, 9, 1, 4, 7]).to(t), 2), FLOATS),
    *each_over_types("msort", lambda op, t: Case(op, sample(t, 3, 5))),
]
AXES = [
    *each(OVER_AXES, X, [1], True),
    *each(OVER_AXIS, X, -3, True),
    *each(SPREADS, X, [0, 2], correction=0, keepdim=True),
    *each(SPREADS, X, None, correction=2.5),
    *each("var.dim std.dim var_mean.dim std_mean.dim", X, [1], False, True),
    *each("var std", X, False),
    *each("sum.dim_IntList mean.dim any.dims all.dims argmax argmin", X, None, True),
    *each("sum.dim_IntList mean.dim any.dims all.dims amax count_nonzero.dim_IntList var.dim", X.relu(), []),
    *each("count_nonzero.dim_IntList frobenius_norm.dim", X.relu(), [0, 1]),
    *each("aminmax", X, dim=1, keepdim=True),
    *each("sum prod mean nansum", X.half(), dtype=torch.float32),
    *each("sum prod", 3 * X, dtype=torch.int32),
    *each("sum prod", X.relu(), dtype=torch.bool),
    *each("mean", integers(3, 4), dtype=torch.float64),
    *each("softmax.int log_softmax.int _safe_softmax cumsum cumprod", X.half(), -1, dtype=torch.float32),
    *each("_softmax _log_softmax", X, 0, False),
    *each("sort argsort", X, 0),
    *each("sort argsort", X, -1, True),
    Case(aten.topk.default, X, size(2), 1, False),
    Case(aten.topk.default, integers(1, 4) + 20 * torch.arange(4), 4),
    Case(aten.kthvalue.default, X, 3, 1, True),
]
NORMS = [
    *(
        Case(aten.linalg_vector_norm.default, X.round(), order, [0, -1], True)
        for order in [0, 1, 2, 3, 0.5, INF, -INF]
    ),
    Case(aten.linalg_vector_norm.default, X, -1.5, [1], dtype=torch.float64),
    Case(aten.linalg_vector_norm.default, 300 * X.half()),
    Case(aten.norm.ScalarOpt_dim, X, None, [1]),
    Case(aten.norm.ScalarOpt_dtype, X, 1, dtype=torch.float64),
    Case(aten.norm.ScalarOpt_dim_dtype, X, 3, [1], True, dtype=torch.float64),
    *(
        case
        for order in [1, -1, INF, -INF]
        for case in each("linalg_matrix_norm linalg_norm", X, order, [2, 0])
    ),
    Case(aten.linalg_norm.default, X, 1, [1]),
    *each("linalg_matrix_norm.str_ord linalg_norm.ord_str", X[0], "fro"),
    Case(aten.dist.default, X, normal(5), 3),
]
EDGES = [
    *each(OVER_ALL, SCALAR),
    *each(OVER_AXES, SCALAR, [0], True),
    *each(f"{OVER_AXIS} {ALONG_AXIS} sort", SCALAR, -1),
    *each("topk kthvalue", SCALAR, 1),
    *each(OVER_ALL, ROWS),
    *each(f"{OVER_AXES} var.correction", ROWS, [1]),
    *each(f"{OVER_AXIS} {ALONG_AXIS}", ROWS, 1),
    *each(SORTS, ROWS, stable=True),
    *each(SORTS, ROWS, stable=True, descending=True),
    *each("sum prod mean nansum any all count_nonzero var linalg_vector_norm", normal(0, 3)),
    *each("sum.dim_IntList mean.dim any.dims all.dims logsumexp", normal(0, 3), [0]),
    *each(f"{OVER_AXIS} {ALONG_AXIS} sort", normal(0, 3), 1),
    *each("softmax.int cumsum cummax sort", normal(0, 3), 0),
    *each("topk", X, 0),
    *each("var.correction", X, [0], correction=5),
    *each("var std", 1000 + X),
    *each("logsumexp", 1000 * X, [1]),
    *each("sum mean", torch.full((5000,), 1.0, dtype=torch.float16)),
]


@each_case([*TYPED, *AXES, *NORMS, *EDGES])
def test_agrees_with_torch(case):
    case.check()


def test_an_empty_axis_has_no_extreme():
    for op in overloads("max amin argmax aminmax"):
        Case(op, normal(0, 3)).only(FIXED).check_refused("empty axis")


def test_bad_arguments_are_refused():
    Case(aten.sum.dim_IntList, X, [1, -2]).check_refused("axis 1 is given twice")
    Case(aten.sum.dim_IntList, X, [3]).check_refused("axis 3")
    Case(aten.mean.default, integers(3)).check_refused("expected floats")
    Case(aten.topk.default, X, 6).check_refused("top 6 of 5")
    Case(aten.kthvalue.default, X, 0).check_refused("k counts from 1")
    Case(aten.linalg_matrix_norm.str_ord, X, "nuc").check_refused("norms of a matrix")
    Case(aten.linalg_norm.default, X[0], 2).check_refused("norms of a matrix")

"""Makes tables of cases that take operators through element types and special values."""

import math

import torch
from torch.utils._pytree import tree_map_only

from operator_harness import FIXED, Case, aten, booleans, integers, normal

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
TYPES = (*FLOATS, *INTEGERS, torch.bool)

SPECIAL = torch.tensor([0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, -2.5, 3, -3, math.inf, -math.inf, math.nan])


def overloads(names):
    """From names such as "relu add.Tensor"."""
    pairs = [name.partition(".")[::2] for name in names.split()]
    return [getattr(getattr(aten, name), overload or "default") for name, overload in pairs]


def sample(dtype, *shape, seed=0):
    if dtype == torch.bool:
        return booleans(*shape, seed=seed)
    if dtype.is_floating_point:
        return (2 * normal(*shape, seed=seed)).to(dtype)
    return integers(*shape, low=-9 if dtype.is_signed else 0, dtype=dtype, seed=seed)


def nonzero(dtype, *shape, seed=1):
    x = sample(dtype, *shape, seed=seed)
    return torch.where(x == 0, torch.ones_like(x), x)


def _torch_takes(case):
    args, kwargs = tree_map_only(torch.Tensor, torch.clone, (case.args, case.kwargs))
    try:
        case.op(*args, **kwargs)
    except (RuntimeError, TypeError):
        return False
    return True


def over_types(make, types=TYPES):
    """`make(dtype)` for each type that torch takes. The first runs in every form, and the rest in one."""
    first, *rest = (case for case in map(make, types) if _torch_takes(case))
    return [first, *(case.only(FIXED) for case in rest)]


def each_over_types(names, make, types=TYPES):
    """The same for `make(overload, dtype)`."""
    return [case for op in overloads(names) for case in over_types(lambda t, op=op: make(op, t), types)]


def each(names, *args, **kwargs):
    """The same call of several overloads, with fixed shapes."""
    return [Case(op, *args, **kwargs).only(FIXED) for op in overloads(names)]

import numpy as np
from scipy import special

from mil.table import OPERATORS, operator

REDUCTIONS = {
    "l1_norm": lambda x, **over: np.sum(np.abs(x), **over),
    "l2_norm": lambda x, **over: np.sqrt(np.sum(x * x, **over)),
    "log_sum": lambda x, **over: np.log(np.sum(x, **over)),
    "log_sum_exp": special.logsumexp,
    "max": np.max,
    "mean": np.mean,
    "min": np.min,
    "prod": np.prod,
    "sum": np.sum,
    "sum_square": lambda x, **over: np.sum(x * x, **over),
}


def reduction(function):
    def reduce(x, keep_dims, axes=None):
        axis = None if axes is None else tuple(axes)
        return np.asarray(function(x, axis=axis, keepdims=bool(keep_dims))).astype(x.dtype)

    return reduce


def position(function):
    def find(x, axis, keep_dims, output_dtype="int32"):
        return function(x, axis=int(axis), keepdims=bool(keep_dims)).astype(output_dtype)

    return find


OPERATORS |= {f"reduce_{name}": reduction(function) for name, function in REDUCTIONS.items()}
OPERATORS |= {"reduce_argmax": position(np.argmax), "reduce_argmin": position(np.argmin)}


@operator
def softmax(x, axis):
    return special.softmax(x, axis=int(axis))


@operator
def cumsum(x, axis, exclusive, reverse):
    rows = np.moveaxis(x, int(axis), 0)
    order = slice(None, None, -1 if reverse else 1)
    sums = np.cumsum(rows[order], axis=0, dtype=x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[order], 0, int(axis))


@operator
def argsort(x, axis, ascending):
    return np.argsort(x if ascending else -x.astype(np.float64), axis=int(axis), kind="stable")


@operator
def topk(x, k, axis, ascending, sort=True, return_indices=True, output_indices_dtype="int32"):
    assert sort, "the order is undefined"
    indices = np.take(argsort(x, axis, ascending), np.arange(k), int(axis))
    values = np.take_along_axis(x, indices, int(axis))
    return (values, indices.astype(output_indices_dtype)) if return_indices else values

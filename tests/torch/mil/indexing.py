"""Gathers, scatters and lists. As from iOS 17, a negative index is out of bounds."""

import numpy as np

from mil.table import operator

COMBINE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def unsigned(indices):
    assert (indices >= 0).all(), "a negative index"
    return indices


def coordinates(indices):
    return tuple(np.moveaxis(unsigned(indices), -1, 0))


def along_axis(indices, axis):
    places = list(np.indices(indices.shape, sparse=True))
    places[axis] = unsigned(indices)
    return tuple(places)


def scattered(data, places, updates, mode):
    result = data.copy()
    assert updates.shape == result[places].shape
    if mode == "update":
        result[places] = updates
    else:
        COMBINE[mode].at(result, places, updates)
    return result


@operator
def gather(x, indices, axis, batch_dims=0, validate_indices=False):
    axis = int(axis) % x.ndim
    if batch_dims:
        return np.stack([gather(*row, axis - 1, batch_dims - 1) for row in zip(x, indices, strict=True)])
    return np.take(x, unsigned(indices), axis)


@operator
def gather_along_axis(x, indices, axis, validate_indices=False):
    assert np.array_equal(np.delete(x.shape, axis), np.delete(indices.shape, axis))
    return x[along_axis(indices, axis)]


@operator
def gather_nd(x, indices, batch_dims=0, validate_indices=False):
    if batch_dims:
        return np.stack([gather_nd(*row, batch_dims - 1) for row in zip(x, indices, strict=True)])
    return x[coordinates(indices)]


@operator
def scatter(data, indices, updates, axis, mode, validate_indices=False):
    return scattered(data, (slice(None),) * (int(axis) % data.ndim) + (unsigned(indices),), updates, mode)


@operator
def scatter_along_axis(data, indices, updates, axis, mode, validate_indices=False):
    return scattered(data, along_axis(indices, axis), updates, mode)


@operator
def scatter_nd(data, indices, updates, mode, validate_indices=False):
    return scattered(data, coordinates(indices), updates, mode)


@operator
def non_zero(x):
    return np.argwhere(x)


@operator
def one_hot(indices, one_hot_vector_size, axis, on_value, off_value):
    is_on = indices[..., None] == np.arange(one_hot_vector_size)
    return np.moveaxis(np.where(is_on, on_value, off_value), -1, int(axis))


@operator
def make_list(init_length, dynamic_length, elem_shape, dtype):
    return [None] * int(init_length)


@operator
def list_length(ls):
    return np.int32(len(ls))


@operator
def list_write(ls, index, value):
    return list_scatter(ls, index.reshape(1), [value])


@operator
def list_scatter(ls, indices, value):
    result = ls + [None] * (int(indices.max()) + 1 - len(ls))
    for index, item in zip(unsigned(indices), value, strict=True):
        result[index] = item
    return result


@operator
def list_read(ls, index):
    return ls[unsigned(index).item()]


@operator
def list_gather(ls, indices):
    return np.stack([ls[index] for index in unsigned(indices)])

"""Products, attention and norms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from mil.elementwise import along
from mil.table import operator


@operator
def linear(x, weight, bias):
    assert x.ndim <= 3
    return x @ weight.T + bias


@operator
def matmul(x, y, transpose_x, transpose_y):
    def turned(matrix, is_asked):
        return np.swapaxes(matrix, -1, -2) if is_asked and matrix.ndim > 1 else matrix

    return turned(x, transpose_x) @ turned(y, transpose_y)


@operator
def einsum(values, equation):
    return np.einsum(equation, *values)


@operator
def scaled_dot_product_attention(query, key, value, attn_mask=None):
    assert query.shape[:-2] == key.shape[:-2] == value.shape[:-2]
    scores = query @ np.swapaxes(key, -1, -2) / query.shape[-1] ** 0.5
    if attn_mask is not None:
        mask = np.broadcast_to(attn_mask, scores.shape)
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return special.softmax(scores, axis=-1) @ value


def standardised(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@operator
def batch_norm(x, mean, variance, epsilon, gamma=1.0, beta=0.0):
    mean, variance, gamma, beta = (along(vector, 1, x.ndim) for vector in (mean, variance, gamma, beta))
    return gamma * (x - mean) / np.sqrt(variance + epsilon) + beta


@operator
def instance_norm(x, epsilon, gamma=1.0, beta=0.0):
    normal = standardised(x, tuple(range(2, x.ndim)), epsilon)
    return along(gamma, 1, x.ndim) * normal + along(beta, 1, x.ndim)


@operator
def layer_norm(x, axes, epsilon, gamma=None, beta=None):
    axes = tuple(axes % x.ndim)
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    y = standardised(x, axes, epsilon)
    y = y if gamma is None else y * gamma.reshape(shape)
    return y if beta is None else y + beta.reshape(shape)


@operator
def l2_norm(x, epsilon):
    return x / np.sqrt(np.sum(x * x, axis=(-3, -2, -1), keepdims=True) + epsilon)


@operator
def local_response_norm(x, size, alpha, beta, k):
    assert size % 2, "which side of an even window is longer is undefined"
    squares = np.pad(x * x, [(size // 2,) * 2 if axis == 1 else (0, 0) for axis in range(x.ndim)])
    return x / (k + alpha / size * sliding_window_view(squares, int(size), 1).sum(-1)) ** beta

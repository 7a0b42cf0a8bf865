import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mil.table import operator


@operator
def shape(x):
    return np.array(x.shape, np.int32)


@operator
def fill(shape, value):
    return np.full(shape, value)


@operator
def fill_like(value, ref_tensor):
    return np.full(ref_tensor.shape, value)


@operator
def range_1d(start, end, step):
    return np.arange(start, end, step).astype(start.dtype)


@operator
def reshape(x, shape):
    aligned = ([1] * len(shape) + list(x.shape))[-len(shape) :] if len(shape) else []
    assert all(size >= -1 for size in shape)
    return x.reshape([size or kept for size, kept in zip(shape, aligned, strict=True)])


@operator
def reshape_like(x, ref_tensors, begins, ends, end_masks):
    parts = zip(ref_tensors, begins, ends, end_masks, strict=True)
    return x.reshape(
        [size for ref, begin, end, mask in parts for size in ref.shape[begin : None if mask else end]]
    )


@operator
def flatten2d(x, axis):
    return x.reshape(int(np.prod(x.shape[:axis])), -1)


@operator
def expand_dims(x, axes):
    return np.expand_dims(x, tuple(axes))


@operator
def squeeze(x, axes=None):
    return np.squeeze(x, None if axes is None else tuple(axes))


@operator
def transpose(x, perm):
    return np.transpose(x, perm)


@operator
def reverse(x, axes=None):
    return np.flip(x, None if axes is None else tuple(axes))


@operator
def reverse_sequence(x, lengths, seq_axis, batch_axis):
    result = x.copy()
    for row, length in zip(
        np.moveaxis(result, (int(batch_axis), int(seq_axis)), (0, 1)), lengths, strict=True
    ):
        row[:length] = row[:length][::-1].copy()
    return result


@operator
def tile(x, reps):
    assert len(reps) == x.ndim
    assert all(reps > 0)
    return np.tile(x, reps)


@operator
def concat(values, axis, interleave):
    parts, axis = [np.atleast_1d(value) for value in values], int(axis)
    joined = np.concatenate(parts, axis, casting="no")
    return np.stack(parts, axis % joined.ndim + 1).reshape(joined.shape) if interleave else joined


@operator
def stack(values, axis):
    return np.stack(values, int(axis))


@operator
def split(x, axis, num_splits=None, split_sizes=None):
    if split_sizes is None:
        return tuple(np.split(x, int(num_splits), int(axis)))
    assert sum(split_sizes) == x.shape[axis]
    return tuple(np.split(x, np.cumsum(split_sizes)[:-1], int(axis)))


def subscript(begin, end, stride=None, begin_mask=None, end_mask=None, squeeze_mask=None):
    def is_set(mask, axis):
        return mask is not None and mask[axis]

    def of_axis(axis):
        first = None if is_set(begin_mask, axis) else int(begin[axis])
        if is_set(squeeze_mask, axis):
            return first or 0
        last = None if is_set(end_mask, axis) else int(end[axis])
        return slice(first, last, 1 if stride is None else int(stride[axis]))

    return tuple(map(of_axis, range(len(begin))))


@operator
def slice_by_index(x, **bounds):
    return x[subscript(**bounds)]


@operator
def slice_update(x, update, **bounds):
    result = x.copy()
    assert update.shape == result[subscript(**bounds)].shape
    result[subscript(**bounds)] = update
    return result


@operator
def slice_by_size(x, begin, size):
    first = np.where(begin < 0, begin + x.shape, begin)
    last = np.where(size == -1, x.shape, first + size)
    assert all(last <= x.shape)
    return x[subscript(first, last)]


@operator
def pad(x, pad, mode, constant_val):
    widths = np.concatenate([np.zeros(2 * x.ndim - len(pad), int), pad]).reshape(-1, 2)
    if mode == "constant":
        return np.pad(x, widths, constant_values=constant_val)
    assert all(widths.max(axis=1) <= np.array(x.shape) - (mode == "reflect"))
    return np.pad(x, widths, {"reflect": "reflect", "replicate": "edge"}[mode])


@operator
def sliding_windows(x, axis, size, stride):
    axis = int(axis) % x.ndim
    windows = np.moveaxis(sliding_window_view(x, int(size), axis), -1, axis + 1)
    return np.take(windows, np.arange(0, windows.shape[axis], stride), axis)


@operator
def band_part(x, lower, upper):
    below = np.arange(x.shape[-2])[:, None] - np.arange(x.shape[-1])
    return np.where(((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper)), x, np.zeros_like(x))


@operator
def depth_to_space(x, block_size):
    (n, _, h, w), b = x.shape, int(block_size)
    return x.reshape(n, b, b, -1, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(n, -1, h * b, w * b)


@operator
def space_to_depth(x, block_size):
    (n, c, h, w), b = x.shape, int(block_size)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(0, 3, 5, 1, 2, 4).reshape(n, -1, h // b, w // b)


@operator
def pixel_shuffle(x, upscale_factor):
    (n, _, h, w), b = x.shape, int(upscale_factor)
    return x.reshape(n, -1, b, b, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, -1, h * b, w * b)


@operator
def pixel_unshuffle(x, downscale_factor):
    (n, c, h, w), b = x.shape, int(downscale_factor)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(0, 1, 3, 5, 2, 4).reshape(n, -1, h // b, w // b)


@operator
def crop(x, crop_height, crop_width):
    (top, bottom), (left, right) = crop_height, crop_width
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]

"""Convolutions, pools and resizing."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from mil.elementwise import along
from mil.table import operator


def padding(sizes, spans, strides, pad_type, pad):
    """A row of (before, after) for each spatial axis."""
    if pad_type == "custom":
        return np.reshape(pad, (len(sizes), 2)).astype(int)
    if pad_type == "valid":
        return np.zeros((len(sizes), 2), int)
    total = np.maximum((-(-np.array(sizes) // strides) - 1) * strides + spans - sizes, 0)
    before = {"same": total // 2, "same_lower": total - total // 2}[pad_type]
    return np.stack([before, total - before], axis=1)


def padded(x, widths, value=0):
    return np.pad(x, [(0, 0), (0, 0), *widths], constant_values=value)


def convolve(kind, x, weight, strides, dilations, groups):
    function = getattr(torch.nn.functional, f"{kind}{x.ndim - 2}d")
    settings = {"stride": strides.tolist(), "dilation": dilations.tolist(), "groups": int(groups)}
    return function(torch.from_numpy(x.copy()), torch.from_numpy(weight.copy()), **settings).numpy()


@operator
def conv(x, weight, strides, pad_type, pad, dilations, groups, bias=0.0):
    spans = (np.array(weight.shape[2:]) - 1) * dilations + 1
    x = padded(x, padding(x.shape[2:], spans, strides, pad_type, pad))
    return convolve("conv", x, weight, strides, dilations, groups) + along(np.float32(bias), 1, x.ndim)


@operator
def conv_transpose(x, weight, strides, pad_type, pad, dilations, groups, bias=0.0, output_shape=None):
    full = convolve("conv_transpose", x, weight, strides, dilations, groups)
    sizes = np.array(full.shape[2:])
    if pad_type == "same":
        wanted = x.shape[2:] * strides if output_shape is None else output_shape[2:]
        before = np.maximum(sizes - wanted, 0) // 2
    else:
        before, after = padding(sizes, None, strides, pad_type, pad).T
        wanted = sizes - before - after if output_shape is None else output_shape[2:]
    full = padded(full, [(0, extra) for extra in np.maximum(before + wanted - sizes, 0)])
    return full[(..., *map(slice, before, before + wanted))] + along(np.float32(bias), 1, x.ndim)


def pooled(reduce, x, border, beyond, kernel_sizes, strides, pad_type, pad, ceil_mode):
    """`border` fills the padding, and `beyond` what ceil_mode adds after that."""
    sizes = np.array(x.shape[2:])
    widths = padding(sizes, kernel_sizes, strides, pad_type, pad)
    x = padded(x, widths, border)
    if ceil_mode:
        last = -(-(x.shape[2:] - kernel_sizes) // strides)
        last -= (last * strides >= sizes + widths[:, 0]) & (widths.sum(axis=1) > 0)
        x = padded(x, [(0, max(extra, 0)) for extra in last * strides + kernel_sizes - x.shape[2:]], beyond)
    windows = sliding_window_view(x, tuple(kernel_sizes), tuple(range(2, x.ndim)))
    windows = windows[(slice(None), slice(None), *(slice(None, None, stride) for stride in strides))]
    return reduce(windows, axis=tuple(range(x.ndim, windows.ndim)))


@operator
def max_pool(x, **window):
    return pooled(np.max, x, -np.inf, -np.inf, **window)


@operator
def l2_pool(x, **window):
    return np.sqrt(pooled(np.sum, x * x, 0, 0, **window))


@operator
def avg_pool(x, exclude_padding_from_average, **window):
    counts = pooled(np.sum, np.ones_like(x[:1, :1]), 0 if exclude_padding_from_average else 1, 0, **window)
    return pooled(np.sum, x, 0, 0, **window) / counts


def grid_points(size, target, sampling_mode):
    steps = np.arange(target)
    match sampling_mode:
        case "ALIGN_CORNERS" if target == 1:
            return np.array([(size - 1) / 2])
        case "ALIGN_CORNERS" | "STRICT_ALIGN_CORNERS":
            return steps * (size - 1) / max(target - 1, 1)
        case "DEFAULT":
            return steps * size / target
        case "OFFSET_CORNERS":
            return (steps + 0.5) * max(1, size - 1) / target
        case "UNALIGN_CORNERS":
            return (steps + 0.5) * size / target - 0.5
    raise ValueError(sampling_mode)


def interpolated(x, targets, sampling_mode):
    for axis, target in enumerate(targets, -len(targets)):
        last = x.shape[axis] - 1
        points = np.clip(grid_points(last + 1, int(target), sampling_mode), 0, last)
        low = points.astype(int)
        share = along(points - low, axis, x.ndim).astype(np.float32)
        x = np.take(x, low, axis) * (1 - share) + np.take(x, np.minimum(low + 1, last), axis) * share
    return x


def repeated(x, targets):
    for axis, target in enumerate(targets, -len(targets)):
        assert target % x.shape[axis] == 0, "the nearest pixel is defined for whole factors only"
        x = np.repeat(x, target // x.shape[axis], axis)
    return x


def scaled_sizes(x, *factors):
    return [int(size * factor) for size, factor in zip(x.shape[-2:], factors, strict=True)]


@operator
def upsample_nearest_neighbor(x, scale_factor_height, scale_factor_width):
    return repeated(x, scaled_sizes(x, scale_factor_height, scale_factor_width))


@operator
def resize_nearest_neighbor(x, target_size_height, target_size_width):
    return repeated(x, [target_size_height, target_size_width])


@operator
def upsample_bilinear(x, scale_factor_height, scale_factor_width, align_corners, half_pixel_centers=None):
    unaligned = "UNALIGN_CORNERS" if half_pixel_centers is None or half_pixel_centers else "DEFAULT"
    targets = scaled_sizes(x, scale_factor_height, scale_factor_width)
    return interpolated(x, targets, "STRICT_ALIGN_CORNERS" if align_corners else unaligned)


@operator
def resize_bilinear(x, target_size_height, target_size_width, sampling_mode):
    return interpolated(x, [target_size_height, target_size_width], sampling_mode)


@operator
def resize(x, shape, resized_dims, interpolation_mode, sampling_mode):
    targets = [shape[axis] or x.shape[axis] for axis in range(-int(resized_dims), 0)]
    return interpolated(x, targets, sampling_mode) if interpolation_mode == "LINEAR" else repeated(x, targets)


@operator
def resample(x, coordinates, sampling_mode, padding_mode, padding_value, coordinates_mode, align_corners):
    assert coordinates_mode == "normalized_minus_one_to_one"
    beyond = {"constant": "zeros", "border": "border", "reflection": "reflection"}[padding_mode]
    shift = padding_value if padding_mode == "constant" else 0
    image, grid = torch.tensor(x - shift), torch.tensor(coordinates.copy(), dtype=torch.float32)
    return (
        torch.nn.functional.grid_sample(image, grid, sampling_mode, beyond, bool(align_corners)).numpy()
        + shift
    )

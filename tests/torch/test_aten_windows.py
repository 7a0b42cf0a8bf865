"""Convolutions and pools, against torch."""

import itertools
import math

import torch

from operator_harness import Case, aten, constant, each_case, integers, normal, size, varying


def conv(op, x, weight, *options, outputs=None, dtype=torch.float32):
    bias = constant(normal(outputs or weight[0], dtype=dtype))
    return Case(op, normal(*x, dtype=dtype), constant(normal(*weight, dtype=dtype)), bias, *options)


def backward(x, weight, *options):
    gradient = normal(*aten.convolution.default(normal(*x), normal(*weight), None, *options).shape, seed=1)
    arguments = (varying(gradient, 0), varying(normal(*x), 0), constant(normal(*weight)), [gradient.shape[1]])
    return Case(aten.convolution_backward.default, *arguments, *options, [True, True, True])


CONVOLUTIONS = [
    conv(aten.conv1d.default, (2, 4, 9), (6, 2, 3), [2], [1], [2], 2),
    conv(aten.conv1d.default, (3, 9), (6, 3, 3)),
    conv(aten.conv1d.padding, (2, 3, 9), (6, 3, 4), [1], "same", [3]),
    conv(aten.conv2d.default, (2, 4, 9, 8), (8, 1, 3, 2), [2, 1], [0, 3], [1], 4),
    conv(aten.conv2d.default, (0, 3, 5, 6), (4, 3, 3, 3)),
    conv(aten.conv2d.padding, (2, 3, 7, 8), (4, 3, 2, 3), [1, 1], "same"),
    conv(aten.conv2d.padding, (3, 7, 8), (4, 3, 2, 3), [2], "valid"),
    *(
        conv(aten.conv2d.default, (2, 3, 5, 6), (4, 3, 2, 2), dtype=t)
        for t in (torch.float64, torch.float16, torch.bfloat16)
    ),
    Case(aten.conv2d.default, integers(2, 3, 5, 6), constant(integers(4, 3, 2, 2))),
    Case(aten.conv2d.default, normal(2, 3, 5, 6), varying(normal(4, 3, 2, 2), 0), normal(4)),
    conv(aten.conv3d.default, (2, 3, 5, 6, 7), (4, 3, 2, 3, 1), [1, 2, 3], [1]),
    conv(aten.conv3d.padding, (2, 3, 5, 6, 7), (4, 3, 2, 3, 1), [1], "same"),
    conv(aten.conv_transpose1d.default, (2, 4, 5), (4, 3, 4), [3], [1], [2], 2, [2], outputs=6),
    conv(aten.conv_transpose2d.input, (4, 5, 6), (4, 3, 3, 2), [2, 3], [1, 0], [1, 2], outputs=3),
    conv(aten.conv_transpose3d.input, (2, 4, 3, 5, 6), (4, 1, 2, 2, 2), [2], [0], [0], 4),
    conv(aten.convolution.default, (2, 3, 7, 8), (4, 3, 3, 3), [2], [1], [1], False, [0], 1),
    conv(aten.convolution.default, (2, 3, 7), (3, 4, 3), [2], [1], [1], True, [1], 1, outputs=4),
    conv(
        aten._convolution.default, (2, 3, 7), (4, 3, 3), [1], [1], [1], False, [0], 1, True, False, True, True
    ),
    conv(aten._convolution.deprecated, (2, 3, 7), (4, 3, 3), [1], [1], [1], False, [0], 1, True, False, True),
    conv(aten._convolution_mode.default, (2, 3, 7), (4, 3, 3), [1], "same", [2], 1),
    conv(aten.conv_tbc.default, (7, 2, 3), (2, 3, 4), 1, outputs=4),
    backward((2, 4, 8, 9), (6, 2, 3, 2), [2, 3], [1, 0], [1, 2], False, [0, 0], 2),
    backward((2, 4, 5), (4, 3, 3), [3], [1], [2], True, [2], 2),
]

IMAGE = normal(2, 3, 7, 10)
LARGEST, PLACES = aten.max_pool2d_with_indices.default(IMAGE, [3], [2])
POOLS = [
    *(
        Case(aten.max_pool2d_with_indices.default, IMAGE, [3, 2], stride, [1], dilation, ceil)
        for stride, dilation, ceil in itertools.product([[], [2, 3]], [[1], [2, 1]], [False, True])
    ),
    *(
        Case(aten.avg_pool2d.default, IMAGE, [3, 4], [2, 3], [1], ceil, counts_padding, divisor)
        for ceil, counts_padding, divisor in itertools.product([False, True], [False, True], [None, 5])
    ),
    Case(aten.max_pool1d.default, normal(3, 9), [2]),
    Case(aten.max_pool1d_with_indices.default, normal(2, 3, 9), [3], [2], [1], [1], True),
    Case(aten.max_pool2d.default, normal(0, 3, 5, 6), [2, 2]),
    Case(aten.max_pool2d.default, normal(3, 2, 2), [3], [2], [0], [1], True),
    Case(aten.max_pool2d.default, IMAGE.where(IMAGE < 1.5, math.nan), [2]),
    *(
        Case(aten.max_pool2d_with_indices.default, integers(2, 3, 4, 6, low=0, dtype=t), [2])
        for t in (torch.uint8, torch.int64, torch.float16, torch.float64)
    ),
    Case(aten.max_pool2d_with_indices.default, torch.full((1, 2, 4, 4), -math.inf), [3], [1], [1]),
    Case(aten.max_pool3d.default, normal(3, 4, 5, 6), [2, 3, 2]),
    Case(aten.max_pool3d_with_indices.default, normal(2, 3, 4, 5, 6), [2], [1, 2, 3]),
    Case(aten.avg_pool1d.default, normal(2, 3, 9), [4], [3], [2], True, False),
    Case(aten.avg_pool2d.default, integers(3, 4, 6), [2]),
    Case(aten.avg_pool2d.default, integers(3, 4, 6), [2, 3], divisor_override=4),
    Case(aten.avg_pool2d.default, IMAGE.bfloat16(), [2]),
    Case(aten.avg_pool3d.default, normal(2, 3, 4, 5, 6), [2], [], [1]),
    *(
        Case(op, IMAGE, shape)
        for op in (aten.adaptive_avg_pool2d.default, aten.adaptive_max_pool2d.default)
        for shape in ([1, 1], [7, 10], [3, 5], [4, 6], [9, 23], [1, 4], [size(4), 2])
    ),
    Case(aten._adaptive_avg_pool2d.default, IMAGE.where(IMAGE < 2, math.inf)[0], [4, 6]),
    Case(aten.adaptive_avg_pool1d.default, normal(3, 10), [4]),
    Case(aten.adaptive_avg_pool3d.default, normal(2, 3, 4, 5, 6), [3, 1, 2]),
    Case(aten._adaptive_avg_pool3d.default, normal(3, 4, 5, 6).double(), [2, 2, 2]),
    Case(aten.adaptive_max_pool1d.default, integers(2, 3, 10, low=0, high=2).float(), [4]),
    Case(aten.adaptive_max_pool3d.default, normal(3, 4, 5, 6), [3, 2, 4]),
    Case(aten.max_unpool2d.default, LARGEST, PLACES, [7, 10]),
    Case(
        aten.max_unpool3d.default,
        *aten.max_pool3d_with_indices.default(normal(3, 4, 4, 6), [2]),
        [4, 4, 6],
        [2] * 3,
        [0] * 3,
    ),
    Case(aten.max_pool2d_with_indices_backward.default, LARGEST, IMAGE, [3], [2], [0], [1], False, PLACES),
]


@each_case(CONVOLUTIONS + POOLS)
def test_agrees_with_torch(case):
    case.check()


def test_windows_that_torch_refuses_are_refused():
    conv(aten.conv1d.padding, (2, 3, 9), (4, 3, 3), [2], "same").check_refused("needs a stride of 1")
    conv(aten.conv1d.default, (2, 3, 9), (4, 3, 3), [0]).check_refused("stride cannot hold 0")
    conv(aten.conv1d.default, (2, 5, 9), (4, 3, 3)).check_refused("5 channels, but the weights expect 3")
    Case(aten.max_pool2d.default, IMAGE, [2], [2], [2]).check_refused("over half of a window")
    Case(aten.avg_pool2d.default, normal(4, 4), [2]).check_refused("must have rank 3 or 4")

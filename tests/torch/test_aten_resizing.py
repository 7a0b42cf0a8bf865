"""Resizing and sampling, against torch."""

import itertools

import torch

from operator_harness import Case, aten, each_case, integers, normal, size, uniform

LINE, IMAGE, VOLUME = normal(2, 3, 14), normal(2, 3, 7, 10), normal(2, 3, 4, 5, 6)
BLENDS = (
    aten.upsample_bilinear2d,
    aten.upsample_bicubic2d,
    aten._upsample_bilinear2d_aa,
    aten._upsample_bicubic2d_aa,
)
SIZES = [([15, 4], None), ([1, 10], None), ([2, 1], None), (None, [2.0, 0.5]), (None, [1.7, 1.05])]

NEAREST = [
    *(
        Case(op.vec, IMAGE, *target)
        for op in (aten.upsample_nearest2d, aten._upsample_nearest_exact2d)
        for target in [*SIZES, (None, [3.0, 2.09]), ([size(14), size(25)], None)]
    ),
    # In each of these, rounding in float32 decides which input an output takes.
    *(
        Case(op.default, normal(1, 1, old), [new])
        for op in (aten.upsample_nearest1d, aten._upsample_nearest_exact1d)
        for old, new in [(14, 46), (2, 82), (26, 22), (6, 74), (2, 41), (30, 45)]
    ),
    Case(aten.upsample_nearest1d.vec, LINE, None, [2.05]),
    Case(aten.upsample_nearest2d.default, integers(2, 3, 4, 5, low=0, dtype=torch.uint8), [9, 7], 2.3, None),
    Case(aten.upsample_nearest3d.default, VOLUME, [8, 3, 6]),
    Case(aten.upsample_nearest3d.vec, VOLUME.half(), None, [2.0, 1.0, 1.5]),
    Case(aten._upsample_nearest_exact1d.vec, LINE, None, [0.3]),
    Case(aten._upsample_nearest_exact2d.default, IMAGE, [9, 7], 1.3, 0.75),
    Case(aten._upsample_nearest_exact3d.default, VOLUME, [8, 3, 6]),
    Case(aten._upsample_nearest_exact3d.vec, VOLUME, None, [2.0, 1.0, 1.5]),
]

# For a row-major image, torch's antialiasing repeats the first row of a result that is one pixel wide.
CHANNELS_LAST = IMAGE.contiguous(memory_format=torch.channels_last)
BLENDED = [
    *(
        Case(op.vec, CHANNELS_LAST, shape, corners, factors)
        for op, corners, (shape, factors) in itertools.product(BLENDS, (False, True), SIZES)
    ),
    *(Case(op.default, IMAGE, [size(9), 7], False, 1.3, None) for op in BLENDS),
    *(Case(op.default, normal(2, 3, 1, 4), [3, 5], True) for op in BLENDS),
    *(
        Case(aten.upsample_bilinear2d.default, IMAGE.to(t), [9, 7], False)
        for t in (torch.float64, torch.bfloat16)
    ),
    Case(aten.upsample_bilinear2d.default, normal(0, 3, 4, 5), [9, 7], False),
    Case(aten.upsample_linear1d.default, LINE, [5], True),
    Case(aten.upsample_linear1d.vec, LINE, None, False, [1 / 3]),
    Case(aten.upsample_trilinear3d.default, VOLUME, [7, 5, 3], True),
    Case(aten.upsample_trilinear3d.vec, VOLUME, None, False, [2.0, 1.1, 0.6]),
]

GRID = uniform(2, 4, 5, 2, low=-2.5, high=2.5)
HALFWAY = integers(2, 4, 5, 2, low=-20, high=20) / 8
SAMPLED = [
    *(
        Case(aten.grid_sampler_2d.default, IMAGE, GRID, *modes)
        for modes in itertools.product(range(3), range(3), (False, True))
    ),
    *(
        Case(aten.grid_sampler.default, normal(2, 3, 8, 5), HALFWAY, 1, padding, corners)
        for padding in range(3)
        for corners in (False, True)
    ),
    Case(aten.grid_sampler.default, normal(2, 3, 1, 5).double(), GRID.double(), 0, 2, True),
    Case(aten.grid_sampler_3d.default, VOLUME, uniform(2, 2, 3, 4, 3, low=-1.3, high=1.3), 0, 0, False),
    *(
        Case(aten.affine_grid_generator.default, normal(4, 2, 3), [4, 3, size(5), 1], corners)
        for corners in (False, True)
    ),
    Case(aten.affine_grid_generator.default, normal(2, 3, 4), [2, 1, 3, 4, 5], True),
]


@each_case(NEAREST + BLENDED + SAMPLED)
def test_agrees_with_torch(case):
    case.check()


def test_what_cannot_be_resized_is_refused():
    pixels = integers(1, 3, 4, 5, low=0, dtype=torch.uint8)
    Case(aten.upsample_bilinear2d.default, pixels, [8, 8], False).check_refused("convert it to float32")
    Case(aten.upsample_nearest2d.vec, IMAGE, None, None).check_refused("either output_size or scale_factors")
    Case(aten.upsample_nearest2d.vec, IMAGE, None, [0.125, 1.0]).check_refused("cannot resize to a size of 0")
    Case(aten.grid_sampler.default, IMAGE, GRID, 3, 0, False).check_refused("interpolation_mode cannot be 3")

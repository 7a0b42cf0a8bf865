"""Joins, rearrangements and pads, against torch."""

import pytest
import torch

from operator_harness import Case, aten, booleans, each_case, integers, normal, size, varying

X = normal(2, 3, 4)
MATRIX = normal(3, 5)
SCALAR = normal()
EMPTY = normal(2, 0, 4)
IMAGES = normal(2, 3, 5, 6)

JOINS = [
    *(
        Case(aten.cat.default, [X, other], -2)
        for other in (normal(2, 5, 4), EMPTY, integers(0), booleans(2, 1, 4))
    ),
    Case(aten.cat.default, [integers(2, dtype=torch.uint8), integers(3, dtype=torch.int8)]),
    Case(aten.cat.default, [normal(2, dtype=torch.float16), normal(0, dtype=torch.float64)]),
    Case(aten.cat.default, [normal(0), normal(0)], 3),
    Case(aten.concat.default, [X]),
    Case(aten.concatenate.default, [X, X, X], 2),
    *(Case(aten.stack.default, [X, integers(2, 3, 4)], axis) for axis in (0, 2, -1)),
    Case(aten.stack.default, [SCALAR, normal(seed=1)]),
    Case(aten.stack.default, [EMPTY, EMPTY], 1),
    *(
        Case(op.default, [x, x + 1])
        for op in (aten.hstack, aten.vstack, aten.dstack, aten.column_stack)
        for x in (SCALAR, normal(3), MATRIX)
    ),
    Case(aten.row_stack.default, [normal(5), MATRIX]),
    Case(aten.cartesian_prod.default, [integers(2), integers(3)]),
    Case(aten.cartesian_prod.default, [integers(2)]),
    Case(aten.block_diag.default, [MATRIX, SCALAR, integers(2)]),
    Case(aten.diff.default, MATRIX),
    Case(aten.diff.default, integers(3, 5), 2, 0, integers(1, 5), normal(2, 5)),
    Case(aten.diff.default, booleans(9)),
    Case(aten.diff.default, MATRIX, 4, 0),
    Case(aten.diff.default, MATRIX, 0, 0, MATRIX),
]

COUNTS = torch.tensor([2, 0, 3])

REPEATS = [
    *(Case(aten.repeat.default, MATRIX, counts) for counts in ([2, 1], [2, size(3), 2], [0, 2])),
    Case(aten.repeat.default, torch.tensor(True), [3]),
    Case(aten.repeat.default, SCALAR, []),
    *(Case(aten.tile.default, X, counts) for counts in ([2], [2, 1, 1, size(2)], [])),
    Case(aten.repeat_interleave.Tensor, COUNTS),
    Case(aten.repeat_interleave.Tensor, COUNTS.int(), output_size=5),
    Case(aten.repeat_interleave.Tensor, torch.tensor([0, 0])),
    Case(aten.repeat_interleave.self_Tensor, X, COUNTS, 1),
    Case(aten.repeat_interleave.self_Tensor, X, torch.tensor([2]), -1, output_size=8),
    Case(aten.repeat_interleave.self_int, X, size(3), 1),
    Case(aten.repeat_interleave.self_int, booleans(2, 2), 2),
    Case(aten.repeat_interleave.self_int, SCALAR, 0),
]

REARRANGEMENTS = [
    *(Case(aten.flip.default, x, axes) for x, axes in [(X, [0, -1]), (X, []), (EMPTY, [1]), (SCALAR, [0])]),
    Case(aten.flipud.default, booleans(5)),
    Case(aten.fliplr.default, X),
    *(Case(aten.rot90.default, X, turns, [2, 0]) for turns in (-1, 0, 1, 2)),
    *(
        Case(aten.roll.default, X, *shift)
        for shift in [([5],), ([1, -6], [0, 2]), ([size(2), 3], [1, 1]), ([4], [-1])]
    ),
    Case(aten.roll.default, EMPTY, [1], [1]),
    Case(aten.roll.default, SCALAR, [1]),
    Case(aten.pixel_shuffle.default, normal(2, 8, 3, 5), 2),
    Case(aten.pixel_shuffle.default, integers(9, 2, 1), 3),
    Case(aten.pixel_unshuffle.default, normal(2, 1, 3, 4, 6), 2),
    Case(aten.channel_shuffle.default, normal(2, 6, 3, 2), 3),
    Case(aten.native_channel_shuffle.default, normal(1, 6, 5), 2),
    Case(aten.im2col.default, IMAGES, [2, 3], [2, 1], [1, 0], [1, 2]),
    Case(aten.im2col.default, normal(3, 5, 6), [2, 2], [1, 1], [0, 0], [2, 2]),
    Case(aten.col2im.default, normal(2, 12, 10), [5, size(6)], [2, 3], [2, 1], [1, 0], [1, 2]),
    Case(aten.col2im.default, normal(4, 4, dtype=torch.float16), [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]),
]

MODES = ("constant", "reflect", "replicate", "circular")

PADS = [
    *(
        Case(aten.pad.default, IMAGES, amounts, mode)
        for mode in MODES
        for amounts in ([1, size(2), 4, 0], [-1, 3, 2, -2])
    ),
    *(Case(aten.pad.default, normal(1, 2, 5), [-3, 4], mode) for mode in MODES[:3]),
    Case(aten.pad.default, X, [1, 0], "constant", -torch.inf),
    Case(aten.pad.default, integers(3), [1, 1], "constant", 2.0),
    Case(aten.constant_pad_nd.default, X, [0, 1, -1, -2, 2, 0], 1.5),
    Case(aten.constant_pad_nd.default, EMPTY, [0, 0, 1, 1]),
    Case(aten.constant_pad_nd.default, booleans(3), [2, 1], True),
    Case(aten.constant_pad_nd.default, integers(3), [1, 0], 2**60 + 1),
    Case(aten.constant_pad_nd.default, SCALAR, []),
    Case(aten._pad_circular.default, X, [4, 4]),
    Case(aten.reflection_pad1d.default, MATRIX, [4, 2]),
    Case(aten.reflection_pad2d.default, normal(2, 3, 4, dtype=torch.float64), [1, 2, 2, 0]),
    Case(aten.reflection_pad3d.default, IMAGES, [1, 2, 0, 3, 2, -1]),
    Case(aten.replication_pad1d.default, integers(2, 3, 4), [9, 2]),
    Case(aten.replication_pad2d.default, varying(normal(0, 2, 3, 4), 0), [1, 1, 2, 0]),
    Case(aten.replication_pad3d.default, IMAGES, [1, -2, 0, 3, 2, 1]),
]


@each_case(JOINS + REPEATS + REARRANGEMENTS + PADS)
def test_movement(case):
    case.check()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(aten.cat.default, [X, normal(2, 3, 5)]), "differ on another axis"),
        (Case(aten.repeat.default, X, [2]), "1 repeats for 3 axes"),
        (Case(aten.repeat_interleave.Tensor, torch.tensor([2, -1])), "negative"),
        (Case(aten.repeat_interleave.Tensor, COUNTS, output_size=6), "add up to 5"),
        (Case(aten.pixel_shuffle.default, IMAGES, 2), "3 channels do not fill"),
        (Case(aten.reflection_pad1d.default, X, [4, 0]), "too much for an axis of size 4"),
        (Case(aten.pad.default, X, [1, 1], "mirror"), "no mode"),
        (Case(aten.constant_pad_nd.default, X, [-3, -2]), "removes 5 of 4"),
    ],
    ids=lambda x: x.target if isinstance(x, Case) else "",
)
def test_bad_movement(case, message):
    case.check_refused(message)

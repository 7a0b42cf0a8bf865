"""Views, slices and splits, against torch."""

import pytest
import torch

from operator_harness import (
    CONSTANT,
    FIXED,
    SYMBOLIC,
    Case,
    aten,
    booleans,
    each_case,
    integers,
    normal,
    size,
    varying,
)

END = 2**63 - 1
X = normal(2, 3, 4)
MATRIX = normal(4, 6)
SCALAR = normal()
EMPTY = normal(2, 0, 3)
TYPED = [normal(3, 4, dtype=t) for t in (torch.float16, torch.bfloat16, torch.float64)]
TYPED += [integers(3, 4, dtype=t) for t in (torch.uint8, torch.int16, torch.int32)] + [booleans(3, 4)]

SHAPES = [
    Case(aten.view.default, X, [size(4), -1]),
    Case(aten.view.default, normal(1, 1), []),
    Case(aten.view.default, SCALAR, [1, -1]),
    Case(aten.view.default, EMPTY, [0, 7]),
    Case(aten.view_copy.default, X, [-1]),
    Case(aten.reshape.default, EMPTY, [3, -1]),
    Case(aten.reshape.default, X, [-1, 2, 2]),
    Case(aten._unsafe_view.default, X, [6, 4]),
    Case(aten._reshape_alias.default, X, [6, 4], [4, 1]),
    Case(aten.view_as.default, X, MATRIX),
    Case(aten.reshape_as.default, MATRIX, integers(2, 3, 4)),
    *(Case(aten.flatten.using_ints, X, *axes) for axes in [(), (1,), (0, -2), (-1, -1)]),
    Case(aten.flatten.using_ints, SCALAR),
    Case(aten.flatten.using_ints, EMPTY, 1),
    Case(aten.ravel.default, X),
    Case(aten.unflatten.int, MATRIX, -1, [-1, 1, 2]),
    Case(aten.unflatten.int, MATRIX, 0, [2, size(2)]),
    Case(aten.squeeze.default, normal(1, 3, 1, 2)),
    Case(aten.squeeze.default, SCALAR),
    *(Case(aten.squeeze.dim, normal(1, 3, 1), axis) for axis in (0, 1, -1)),
    Case(aten.squeeze.dim, SCALAR, -1),
    Case(aten.squeeze_copy.dims, normal(1, 3, 1, 1), [0, 1, -1]),
    Case(aten.squeeze.dims, normal(1, 3), []),
    *(Case(aten.unsqueeze.default, X, axis) for axis in (0, 3, -1, -4)),
    Case(aten.unsqueeze.default, SCALAR, 0),
]

ORDERS = [
    Case(aten.permute.default, X, [-1, 0, 1]),
    Case(aten.permute.default, SCALAR, []),
    Case(aten.permute_copy.default, EMPTY, [2, 1, 0]),
    Case(aten.transpose.int, X, -1, 0),
    Case(aten.transpose.int, X, 1, 1),
    Case(aten.transpose.int, SCALAR, 0, -1),
    Case(aten.swapaxes.default, X, 0, 1),
    Case(aten.swapdims.default, X, 2, 1),
    *(Case(aten.t.default, x) for x in [SCALAR, normal(3), *TYPED]),
    Case(aten.matrix_H.default, MATRIX),
    *(Case(op.default, X) for op in (aten.mT, aten.mH, aten.adjoint)),
    Case(aten.numpy_T.default, MATRIX),
    Case(aten.movedim.int, X, 0, -1),
    Case(aten.movedim.int, SCALAR, 0, 0),
    Case(aten.movedim.intlist, normal(2, 3, 4, 5), [3, 0], [1, 2]),
    Case(aten.moveaxis.int, X, 2, 0),
    Case(aten.moveaxis.intlist, X, [0, 1], [-1, 0]),
]

REPEATS = [
    Case(aten.expand.default, normal(3, 1), [size(2), -1, size(5)]),
    Case(aten.expand.default, SCALAR, [2, 0]),
    Case(aten.expand_copy.default, booleans(1, 3), [4, 3], implicit=True),
    Case(aten.expand_as.default, normal(3, 1), X),
    Case(aten.broadcast_to.default, integers(4), [3, 4]),
    Case(aten.broadcast_tensors.default, [normal(3, 1), integers(2, 1, 4), SCALAR]),
    Case(aten.meshgrid.default, [normal(2), normal(3)]),
    *(Case(aten.meshgrid.indexing, [normal(2), normal(3), SCALAR], indexing=i) for i in ("ij", "xy")),
    *(
        Case(op.default, x)
        for op in (aten.atleast_1d, aten.atleast_2d, aten.atleast_3d)
        for x in (SCALAR, normal(3))
    ),
    *(Case(op.Sequence, [SCALAR, MATRIX, X]) for op in (aten.atleast_1d, aten.atleast_2d, aten.atleast_3d)),
]

BOUNDS = [
    (None, None),
    (1, END),
    (0, -1),
    (-4, None),
    (-99, 99),
    (4, 2),
    (7, END),
    (-END - 1, -2),
    (size(2), size(5)),
]

SLICES = [
    *(Case(aten.slice.Tensor, MATRIX, -1, *bounds, step) for bounds in BOUNDS for step in (1, 3)),
    *(Case(aten.slice_copy.Tensor, x, 1, 1, 3) for x in [EMPTY, *TYPED]),
    Case(aten.slice.Tensor, MATRIX, 0, 1, None, END // 2),
    *(Case(aten.select.int, X, axis, index) for axis, index in [(0, 1), (-1, -4), (1, size(2))]),
    Case(aten.select_copy.int, integers(3), 0, -1),
    Case(aten.select.int, EMPTY, 2, 1),
    *(Case(aten.narrow.default, MATRIX, 1, *span) for span in [(1, 3), (-2, 2), (6, 0), (size(2), size(3))]),
    Case(aten.narrow_copy.default, MATRIX, 0, 0, 2),
    *(Case(aten.narrow.Tensor, MATRIX, 1, torch.tensor(start), 2) for start in (3, -3)),
    Case(aten.select_scatter.default, X, normal(2, 4), 1, -1),
    Case(aten.select_scatter.default, booleans(3), torch.tensor(True), 0, size(2)),
    Case(aten.slice_scatter.default, MATRIX, normal(4, 2), 1, 1, END, 3),
    Case(aten.slice_scatter.default, MATRIX, integers(2, 6), 0, -2),
    Case(aten.slice_scatter.default, MATRIX, normal(4, 6, seed=1)),
    Case(aten.slice_scatter.default, MATRIX, normal(0, 6), 0, 3, 1),
]

ROWS_VARY = varying(MATRIX, 0)

SPLITS = [
    *(Case(aten.split.Tensor, ROWS_VARY, length, -1) for length in (2, 4, 9)),
    Case(aten.split_copy.Tensor, EMPTY, 2, 1),
    Case(aten.unsafe_split.Tensor, ROWS_VARY, 3, 1),
    Case(aten.split.sizes, MATRIX, [1, 3]),
    Case(aten.split_with_sizes.default, MATRIX, [size(2), 0, size(4)], 1),
    Case(aten.split_with_sizes_copy.default, X, [1, 2], -2),
    Case(aten.unsafe_split_with_sizes.default, X, [1, 1]),
    *(Case(aten.chunk.default, MATRIX, count, 1) for count in (1, 2, 3)),
    *(Case(aten.chunk.default, ROWS_VARY, count, 1) for count in (4, 9)),
    Case(aten.chunk.default, normal(7), 3),
    Case(aten.unsafe_chunk.default, EMPTY, 3, 1),
    *(Case(aten.tensor_split.sections, MATRIX, count, 1) for count in (4, 8)),
    Case(aten.tensor_split.indices, MATRIX, [1, -2, 3, 99], 1),
    Case(aten.tensor_split.tensor_indices_or_sections, MATRIX, torch.tensor([1, 3])).only(FIXED, CONSTANT),
    Case(aten.tensor_split.tensor_indices_or_sections, MATRIX, torch.tensor(3)).only(CONSTANT),
    *(Case(op.int, normal(2, 4, 6), 2) for op in (aten.vsplit, aten.hsplit, aten.dsplit)),
    *(Case(op.array, X, [1]) for op in (aten.vsplit, aten.hsplit, aten.dsplit)),
    Case(aten.hsplit.int, normal(6), 3),
    Case(aten.unbind.int, varying(X, 0, 2), -2),
    Case(aten.unbind_copy.int, varying(integers(2))),
]

DIAGONALS = [
    *(Case(aten.diagonal.default, MATRIX, offset) for offset in (0, 3, -1, 6, -9)),
    Case(aten.diagonal_copy.default, X, 1, -1, 0),
    Case(aten.diagonal.default, EMPTY),
    Case(aten.linalg_diagonal.default, X, offset=1),
    Case(aten.diagonal_scatter.default, X, normal(3, 2), -1, 2, 0),
    *(Case(aten.diag.default, x, offset) for x in (integers(3), MATRIX) for offset in (0, -2)),
    Case(aten.diag_embed.default, MATRIX),
    Case(aten.diag_embed.default, booleans(2, 3), 1, 2, 0),
    Case(aten.diagflat.default, normal(2, 2), -1),
    *(Case(aten.fill_diagonal_.default, normal(8, 3), 5, wrap) for wrap in (False, True)),
    Case(aten.fill_diagonal_.default, integers(3, 3, 3), 77),
    *(Case(op.default, X, offset) for op in (aten.tril, aten.triu) for offset in (0, -1, size(2), 9)),
    *(Case(aten.tril.default, x) for x in [EMPTY, torch.full((2, 2), torch.inf), *TYPED]),
    Case(aten.triu_.default, MATRIX, 1),
]


def strides_of_a_view(x):
    return aten.as_strided.default(aten.slice.Tensor(aten.t.default(x), 1, 1), [2, 2], [1, 7])


STRIDES = [
    *(Case(aten.unfold.default, MATRIX, 1, *window) for window in [(3, 2), (2, 2), (6, 1), (1, 4), (0, 2)]),
    Case(aten.unfold_copy.default, integers(5, 2, 3), 0, 2, 1),
    Case(aten.unfold.default, SCALAR, 0, 1, 1),
    Case(aten.as_strided.default, MATRIX, [3, 4], [2, 5], 1),
    Case(aten.as_strided.default, MATRIX, [size(6), size(4)], [1, size(6)]),
    Case(aten.as_strided_copy.default, MATRIX, [2, 3], [0, 1], size(5)),
    Case(aten.as_strided.default, MATRIX, [], [], 7),
    Case(aten.as_strided.default, MATRIX, [0, 3], [50, 50]),
    Case(strides_of_a_view, MATRIX),
    Case(aten.as_strided_scatter.default, MATRIX, normal(2, 2), [2, 2], [7, 2], 3),
    *(Case(aten.view.dtype, MATRIX, dtype) for dtype in (torch.int32, torch.uint8, torch.int16, torch.int64)),
    Case(aten.view.dtype, integers(2, 8, dtype=torch.int8), torch.int64),
    Case(aten.view_copy.dtype, integers(3), torch.int32),
    Case(aten.view.dtype, booleans(4), torch.uint8),
]


@each_case(SHAPES + ORDERS + REPEATS + SLICES + SPLITS + DIAGONALS + STRIDES)
def test_view(case):
    case.check()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(aten.view.default, X, [5, -1]), "not a whole number"),
        (Case(aten.view.default, X, [-1, -1]), "more than once"),
        (Case(aten.permute.default, X, [0, 1]), "not an order"),
        (Case(aten.expand.default, X, [2, 5, 4]), "cannot broadcast"),
        (Case(aten.select.int, X, 0, 2), "index 2 is out of range for an axis of size 2"),
        (Case(aten.select.int, X, 0, -3), "index -3 is out of range"),
        (Case(aten.narrow.Tensor, X, 2, torch.tensor(3), 2), "2 elements from 3 do not fit"),
        (Case(aten.slice.Tensor, X, 0, 0, 2, -1), "step must be positive"),
        (Case(aten.split_with_sizes.default, X, [1, 2]), "add up to 3"),
        (Case(aten.unbind.int, X).only(SYMBOLIC), "number of parts .* fix it with --shape"),
        (Case(aten.chunk.default, normal(6), 4).only(SYMBOLIC), "does not give the 4 parts"),
        (Case(aten.squeeze.default, varying(normal(1, 3), 0)).only(SYMBOLIC), "would change the rank"),
        (Case(aten.unfold.default, X, 0, 3, 1), "does not fit"),
        (Case(aten.as_strided.default, X, [5], [6]), "needs 25 elements"),
    ],
    ids=lambda x: x.target if isinstance(x, Case) else "",
)
def test_bad_view(case, message):
    case.check_refused(message)

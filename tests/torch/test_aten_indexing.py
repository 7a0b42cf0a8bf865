"""Gathers, scatters, embeddings and searches, against torch."""

import pytest
import torch
from torch import tensor

from operator_harness import Case, aten, booleans, constant, each_case, integers, normal, size, varying

X = normal(3, 4, 5)
MATRIX = normal(4, 5)
SCALAR = normal()
NO_INDEX = integers(0)
TYPES = (torch.float16, torch.float64, torch.uint8, torch.int32, torch.bool)


def places(*shape, high, seed=0):
    return integers(*shape, low=0, high=high, seed=seed)


def gather_rows(x, index):
    return aten.gather.default(x, 1, aten.expand.default(index, [-1, -1, aten.sym_size.int(x, 2)]))


def scatter_rows(x, index, source):
    return aten.scatter_add.default(x, 1, aten.expand_as.default(index, source), source)


SUBSCRIPTS = [
    [tensor([2, -3])],
    [None, tensor([[0, 3], [-1, 1]], dtype=torch.int32)],
    [None, None, tensor(-2)],
    [tensor([[0], [2]]), tensor([1, -1, 0])],
    [None, tensor([[0], [2]]), tensor([1, -1, 0])],
    [tensor([0, 2]), None, tensor([4, 1])],
    [tensor([0, 1]), tensor([3]), tensor(2)],
    [booleans(3, 4)],
    [None, booleans(4)],
    [booleans(3, 4, 5)],
    [tensor([True, False, True]), None, tensor([1, 2])],
    [None, torch.zeros(4, 5, dtype=torch.bool)],
    [None, NO_INDEX],
]

GATHERS = [
    *(Case(aten.index.Tensor, X, indices) for indices in SUBSCRIPTS),
    *(Case(aten.index.Tensor, integers(3, 2, dtype=t), [tensor([2, 0, 0])]) for t in TYPES),
    Case(aten.index.Tensor, normal(2, 3, 4, 5), [None, tensor([0, 2]), None, tensor([[1], [4], [0]])]),
    Case(aten._unsafe_index.Tensor, X, [None, tensor([1, 1])]),
    Case(aten._unsafe_masked_index.default, MATRIX, tensor([True, False]), [None, tensor([-1, 9])], 7),
    *(
        Case(aten.index_select.default, X, -2, index)
        for index in (tensor([3, 0, 3]).int(), tensor(1), NO_INDEX)
    ),
    Case(aten.index_select.default, SCALAR, 0, tensor([0])),
    *(Case(aten.gather.default, X, axis, places(2, 3, 4, high=3)) for axis in (0, 1, -1)),
    Case(aten.gather.default, booleans(4), 0, places(9, high=4)),
    Case(aten.gather.default, SCALAR, 0, tensor(0)),
    Case(aten.gather.default, normal(3), 0, tensor(2)),
    Case(aten.gather.default, X, 1, NO_INDEX),
    Case(aten.gather.default, normal(2, 1, 2, 3, 1, 2, 2), 3, places(2, 1, 2, 5, 1, 2, 2, high=3)),
    Case(gather_rows, X, places(3, 2, 1, high=4)),
    Case(aten.take.default, X, tensor([[0, -1], [17, 59]])),
    Case(aten.take_along_dim.default, X, places(1, 2, 5, high=4), 1),
    Case(aten.take_along_dim.default, normal(1, 5), tensor([[0, -1], [4, 2]]), -1),
    Case(aten.take_along_dim.default, X, places(2, 2, high=60)),
    Case(aten.masked_select.default, X, booleans(4, 1)),
    Case(aten.masked_select.default, integers(5), booleans(4, 5)),
    Case(aten.masked_select.default, SCALAR, tensor(False)),
]

REPEATING = tensor([1, 3, 1, 1])
WITH_NAN = torch.where(booleans(4, 5), torch.nan, MATRIX)

SCATTERS = [
    *(Case(aten.index_put.default, X, indices, tensor(9.0)) for indices in SUBSCRIPTS),
    *(Case(aten.index_put_.default, X, i, normal(*aten.index(X, i).shape), True) for i in SUBSCRIPTS),
    Case(aten.index_put.default, X, [booleans(3, 4)], normal(1, 5), True),
    Case(aten.index_put.default, X, [None, tensor([0, 2])], normal(1, 2, 1)),
    *(
        Case(aten.index_put.default, integers(4, dtype=t), [REPEATING], integers(4, dtype=t, seed=1), True)
        for t in TYPES
    ),
    Case(aten._unsafe_index_put.default, MATRIX, [tensor([1])], normal(5)),
    Case(aten._index_put_impl_.default, MATRIX, [REPEATING], normal(5), True, True),
    Case(aten.index_copy.default, X, 1, tensor([3, 0]), normal(3, 2, 5)),
    Case(aten.index_copy_.default, X, -1, tensor([2]), normal(3, 4, 1)),
    Case(aten.index_copy.default, SCALAR, 0, tensor(0), normal(seed=1)),
    Case(aten.index_copy.default, MATRIX, 0, NO_INDEX, normal(0, 5)),
    Case(aten.index_add.default, X, 2, REPEATING, normal(3, 4, 4), alpha=-0.5),
    Case(aten.index_add_.default, integers(4), 0, REPEATING.int(), integers(4, seed=1), alpha=3),
    *(
        Case(aten.index_reduce.default, MATRIX, 0, REPEATING, normal(4, 5, seed=1), how, include_self=False)
        for how in ("prod", "mean", "amax")
    ),
    Case(aten.index_fill.int_Scalar, X, 1, tensor([-1, 0]), 2),
    Case(aten.index_fill_.int_Tensor, integers(4, 2), 0, tensor(1), tensor(8)),
    Case(aten.put.default, MATRIX, tensor([[-1, 3]]), normal(2)),
    Case(aten.put_.default, MATRIX, REPEATING, normal(2, 2), True),
    Case(aten.scatter.src, MATRIX, 1, tensor([[4, 0], [1, 2]]), normal(3, 3)),
    Case(aten.scatter.src, SCALAR, 0, tensor(0), normal(seed=1)),
    Case(aten.scatter.src, MATRIX, 0, NO_INDEX, normal(2, 2)),
    *(Case(aten.scatter_.value, integers(4, 5, dtype=t), -2, places(2, 5, high=4), 1) for t in TYPES),
    Case(aten.scatter.reduce, MATRIX, 0, places(6, 3, high=4), normal(6, 3), reduce="multiply"),
    Case(aten.scatter.value_reduce, MATRIX, 1, places(4, 7, high=5), 2.5, reduce="add"),
    Case(aten.scatter_add.default, X, -1, places(3, 2, 9, high=5), normal(3, 4, 9)),
    Case(
        aten.scatter_add.default,
        normal(2, 1, 2, 3, 1, 2, 2),
        3,
        places(2, 1, 2, 5, 1, 2, 2, high=3),
        normal(2, 1, 2, 5, 1, 2, 2),
    ),
    Case(scatter_rows, X, places(3, 6, 1, high=4), normal(3, 6, 5)),
    *(
        Case(aten.scatter_reduce.two, x, 1, places(4, 5, high=4), source, how, include_self=own)
        for x, source in [(normal(4, 5, seed=1), WITH_NAN), (integers(4, 5), integers(4, 5, seed=1))]
        for how in ("sum", "prod", "mean", "amax", "amin")
        for own in (True, False)
    ),
    *(Case(aten.masked_fill.Scalar, integers(4, 5, dtype=t), booleans(5), 1) for t in TYPES),
    Case(aten.masked_fill_.Scalar, X, booleans(4, 1), -torch.inf),
    Case(aten.masked_fill.Scalar, normal(5), booleans(4, 1), size(3)),
    Case(aten.masked_fill.Tensor, WITH_NAN, booleans(4, 5), tensor(3)),
    Case(aten.masked_scatter.default, X, booleans(4, 5), normal(7, 9)),
    Case(aten.masked_scatter_.default, integers(3), tensor([False] * 3), integers(0)),
]

TABLE = constant(normal(6, 3))
TOKENS = tensor([1, 5, 2, 2, 0, 5, 3])
OFFSETS = tensor([0, 2, 2, 5])


def bags(op, *args):
    """The other results serve only the gradient, and differ between torch's own kernels."""
    return aten.alias.default(op(*args)[0])


EMBEDDINGS = [
    *(
        Case(aten.embedding.default, TABLE, x)
        for x in (places(2, 4, high=6), TOKENS.int(), tensor(4), NO_INDEX)
    ),
    Case(aten.embedding.default, normal(6, 3, dtype=torch.bfloat16), TOKENS, 2, True),
    *(Case(bags, aten.embedding_bag.default, TABLE, TOKENS, OFFSETS, False, mode) for mode in range(3)),
    *(
        Case(
            bags,
            aten.embedding_bag.padding_idx,
            TABLE,
            TOKENS,
            tensor([0, 1, 2, 7]),
            False,
            mode,
            False,
            None,
            True,
            -1,
        )
        for mode in range(3)
    ),
    Case(bags, aten._embedding_bag.default, TABLE, TOKENS.int(), OFFSETS.int(), False, 0, False, normal(7)),
    Case(
        bags,
        aten._embedding_bag_forward_only.default,
        TABLE,
        TOKENS,
        OFFSETS,
        False,
        1,
        False,
        None,
        False,
        2,
    ),
    Case(aten.one_hot.default, places(2, 3, high=4), size(5)),
    Case(aten.one_hot.default, TOKENS),
    Case(aten.one_hot.default, tensor(1), 3),
]

SORTED = tensor([-1.0, 0.0, 0.0, 2.0, 5.0])
SOUGHT = tensor([[0.0, -7.0, 2.0], [torch.nan, 9.0, 0.5]])

SEARCHES = [
    *(Case(aten.nonzero.default, x) for x in (booleans(3, 4, 2), SOUGHT, tensor(3), tensor(0), normal(0, 2))),
    Case(aten.argwhere.default, integers(9, low=-1, high=2)),
    Case(aten.nonzero_numpy.default, booleans(3, 4)),
    Case(aten.where.default, tensor(True)),
    *(Case(aten.nonzero_static.default, SOUGHT, size=count, fill_value=-2) for count in (2, 8)),
    Case(aten.tril_indices.default, 3, 4, -1),
    Case(aten.triu_indices.default, 4, 3, dtype=torch.int32),
    *(Case(aten.bucketize.Tensor, SOUGHT, SORTED, right=right) for right in (False, True)),
    Case(aten.bucketize.Tensor, integers(7), SORTED, out_int32=True),
    Case(aten.bucketize.Tensor, SOUGHT, normal(0)),
    Case(aten.bucketize.Scalar, 0.5, tensor([0, 1, 2])),
    Case(aten.searchsorted.Tensor, normal(2, 9).sort().values, SOUGHT, side="right"),
    Case(aten.searchsorted.Tensor, normal(2, 9), SOUGHT, sorter=normal(2, 9).argsort()),
    Case(aten.searchsorted.Scalar, SORTED, 0, right=True),
    Case(aten.bincount.default, TOKENS),
    Case(aten.bincount.default, TOKENS, normal(7), 9),
    Case(aten.bincount.default, varying(NO_INDEX, 0), None, 2),
]


@each_case(GATHERS + SCATTERS + EMBEDDINGS + SEARCHES)
def test_indexing(case):
    case.check()


USES_OF_AN_INDEX = {
    "embedding": lambda i: Case(aten.embedding.default, MATRIX, i),
    "index_select": lambda i: Case(aten.index_select.default, MATRIX, 0, i),
    "gather": lambda i: Case(aten.gather.default, normal(4), 0, i),
    "scatter": lambda i: Case(aten.scatter.value, normal(4), 0, i, 1),
    "index_copy": lambda i: Case(aten.index_copy.default, MATRIX, 0, i, normal(2, 5)),
    "index_add": lambda i: Case(aten.index_add.default, MATRIX, 0, i, normal(2, 5)),
    "one_hot": lambda i: Case(aten.one_hot.default, i, 4),
}


@pytest.mark.parametrize("index", [4, -1])
@pytest.mark.parametrize("use", USES_OF_AN_INDEX)
def test_an_index_outside_the_axis_is_refused(use, index):
    USES_OF_AN_INDEX[use](tensor([0, index])).check_refused("(index 4|negative index) is out of range")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(aten.index.Tensor, MATRIX, [None, tensor([0, -6])]), "index -6 is out of range"),
        (Case(aten.index_put.default, MATRIX, [tensor([1, 4])], SCALAR), "index 4 is out of range"),
        (Case(aten.index.Tensor, MATRIX, [booleans(3)]), "a mask has size 3, but must have 4"),
        (Case(aten.index.Tensor, MATRIX, [None, None, tensor([0])]), "too many indices"),
        (Case(aten.index.Tensor, MATRIX, [normal(2)]), "expected integers"),
        (Case(aten.gather.default, MATRIX, 0, places(2, 6, high=4)), "has only 5"),
        (Case(aten.masked_scatter.default, MATRIX, booleans(4, 5), normal(2)), "out of range"),
    ],
    ids=lambda x: x.target if isinstance(x, Case) else "",
)
def test_bad_index(case, message):
    case.check_refused(message)

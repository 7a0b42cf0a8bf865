"""Matrix products and distances, against torch."""

import math

import torch

from operator_harness import Case, aten, constant, each_case, integers, normal

TYPES = (torch.float64, torch.float16, torch.bfloat16)
NAN = torch.full((2, 4), math.nan)

PRODUCTS = [
    *(
        Case(aten.matmul.default, normal(*a), normal(*b, seed=1))
        for a, b in [
            ((3,), (3,)),
            ((2, 3), (3,)),
            ((3,), (2, 3, 4)),
            ((5, 1, 2, 3), (6, 3, 4)),
            ((0, 3), (3, 4)),
            ((2, 0), (0, 4)),
        ]
    ),
    *(Case(aten.mm.default, normal(2, 3, dtype=t), normal(3, 4, dtype=t)) for t in TYPES),
    *(
        Case(aten.mm.default, integers(2, 3, dtype=t), integers(3, 4, dtype=t))
        for t in (torch.int64, torch.int32, torch.int8)
    ),
    Case(aten._int_mm.default, integers(17, 8, dtype=torch.int8), integers(8, 8, dtype=torch.int8)),
    Case(aten.linalg_matmul.default, normal(2, 3), normal(3, 4)),
    Case(aten.bmm.default, normal(5, 2, 3), normal(5, 3, 4)),
    Case(aten.mv.default, normal(2, 3), normal(3)),
    Case(aten.dot.default, normal(3), normal(3, seed=1)),
    Case(aten.vdot.default, integers(3), integers(3, seed=1)),
    Case(aten.outer.default, normal(3), integers(4)),
    Case(aten.ger.default, normal(3), normal(4)),
    Case(aten.inner.default, normal(2, 3), normal(4, 5, 3)),
    Case(aten.inner.default, normal(), normal(4)),
    Case(aten.linalg_vecdot.default, normal(2, 3), normal(4, 2, 3), dim=1),
    Case(aten.linalg_multi_dot.default, [normal(3), normal(3, 4), normal(4, 2)]),
    Case(aten.kron.default, normal(2, 3), normal(4, 5, 2)),
    Case(aten.cross.default, normal(2, 3, 4), normal(2, 3, 4, seed=1)).only("fixed", "constant"),
    Case(aten.linalg_cross.default, normal(2, 3), normal(1, 3)),
    Case(aten.linear.default, normal(2, 5, 3), constant(normal(4, 3)), constant(normal(4))),
    Case(aten.linear.default, normal(3), normal(4, 3)),
    Case(aten.linear.default, normal(2, 3), normal(3)),
    Case(aten.linear.default, normal(0, 3), normal(4, 3), normal(4)),
    *(
        Case(aten.linear.default, normal(2, 3, dtype=t), normal(4, 3, dtype=t), normal(4, dtype=t))
        for t in TYPES
    ),
    Case(aten.bilinear.default, normal(6, 2, 3), normal(6, 2, 4), normal(5, 3, 4), normal(5)),
    Case(aten._trilinear.default, normal(2, 3), normal(5, 3, 4), normal(2, 4), [1, 3], [0], [1, 2], [2, 3]),
    Case(aten.addmm.default, normal(4), normal(2, 3), normal(3, 4)),
    Case(aten.addmm.default, normal(2, 1), normal(2, 3), normal(3, 4), beta=0.5, alpha=-2),
    Case(aten.addmm.default, NAN, normal(2, 3), normal(3, 4), beta=0),
    Case(aten.addmm.default, integers(4), integers(2, 3), integers(3, 4), beta=2, alpha=3),
    Case(aten.addmm_.default, normal(2, 4), normal(2, 3), normal(3, 4)),
    Case(aten.baddbmm.default, normal(1, 2, 4), normal(5, 2, 3), normal(5, 3, 4), alpha=0.25),
    Case(aten.addbmm.default, normal(2, 4), normal(5, 2, 3), normal(5, 3, 4), beta=2),
    Case(aten.addmv.default, normal(2), normal(2, 3), normal(3), alpha=2),
    Case(aten.addr.default, normal(2, 3), normal(2), normal(3), beta=3),
    *(
        Case(aten.einsum.default, equation, [normal(*shape, seed=i) for i, shape in enumerate(shapes)])
        for equation, *shapes in [
            ("bhqd, bhkd -> bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
            ("ii", (3, 3)),
            ("...ij,jk", (2, 3, 4), (4, 5)),
            ("...i->i", (2, 3, 4)),
            ("i,j,ijk->k", (2,), (3,), (2, 3, 4)),
            ("ij,ij->i", (2, 1), (2, 3)),
            (",a->a", (), (3,)),
        ]
    ),
    Case(aten.tensordot.default, normal(2, 3, 4), normal(4, 5, 3), [1, -1], [2, 0]),
    Case(aten.tensordot.default, normal(2, 3), normal(4), [], []),
]

DISTANCES = [
    *(Case(aten.cdist.default, normal(2, 4, 3), normal(5, 3), p) for p in (0, 0.5, 1, 2, 3, math.inf)),
    Case(aten.cdist.default, normal(30, 3), normal(5, 3)),
    Case(aten._cdist_forward.default, normal(4, 3), normal(5, 3), 2, 2),
    Case(aten._cdist_forward.default, normal(0, 3), normal(5, 3), 1, None),
    Case(aten._euclidean_dist.default, normal(4, 3), normal(5, 3)),
    *(Case(aten._pdist_forward.default, normal(5, 3), p) for p in (0, 1, 2, 2.5, math.inf)),
    Case(aten.pdist.default, normal(1, 3)),
    Case(aten.pairwise_distance.default, normal(4, 3), normal(3)),
    Case(aten.pairwise_distance.default, normal(4, 3), normal(4, 3, seed=1), 1, 0.1, True),
    Case(aten.cosine_similarity.default, normal(4, 3, 2), normal(3, 1)),
    Case(aten.cosine_similarity.default, torch.zeros(2, 3), normal(2, 3), -1),
    Case(aten.cosine_similarity.default, normal(2, 1), normal(2, 3), 1, 2.0),
]


@each_case(PRODUCTS + DISTANCES)
def test_agrees_with_torch(case):
    case.check()


def test_shapes_that_do_not_fit_are_refused():
    Case(aten.mm.default, normal(2, 3), normal(4, 5)).check_refused("3 columns, but the right has 4 rows")
    Case(aten.bmm.default, normal(1, 2, 3), normal(4, 3, 5)).check_refused("batch sizes differ")
    Case(aten.mm.default, normal(2, 2, 3), normal(3, 5)).check_refused("self must have rank 2")
    Case(aten.einsum.default, "ij,j", [normal(2, 3)]).check_refused("2 terms for 1 inputs")

"""Ferrule's draws are not torch's numbers, so these tests compare distributions."""

import numpy as np
import pytest
import torch

from case_tables import FLOATS, each
from operator_harness import SYMBOLIC, Case, aten, each_case, normal, run, to_numpy

COUNT = 20_000
SHAPE = [COUNT // 4, 4]
ONES = torch.ones(SHAPE)
WEIGHTS = torch.tensor([1.0, 0, 5, 2]).expand(COUNT, 4)

DRAWS = [
    *(Case(op, SHAPE, dtype=dtype) for op in [aten.rand.default, aten.randn.default] for dtype in FLOATS),
    *each("rand.generator randn.generator", SHAPE, generator=None),
    *each("rand_like randn_like", ONES.double()),
    *each("rand_like.generator randn_like.generator", ONES, generator=None),
    *each("uniform uniform_ normal_ normal_functional", ONES, 2.0, 5.0),
    Case(aten.normal.float_float, -1.0, 3.0, SHAPE),
    Case(aten.normal.Tensor_Tensor, ONES, torch.tensor([1.0, 2, 3, 4])),
    Case(aten.normal.Tensor_float, ONES, 0.5),
    Case(aten.normal.float_Tensor, 3.0, 2 * ONES),
    *each("exponential exponential_", ONES, 2.5),
    Case(aten.randint.default, 7, SHAPE),
    Case(aten.randint.generator, 7, SHAPE, generator=None),
    Case(aten.randint.low, -(2**40), 2**40, SHAPE),
    Case(aten.randint.low_generator, -3, 2, SHAPE, generator=None, dtype=torch.int8),
    Case(aten.randint_like.default, ONES, 3),
    Case(aten.randint_like.low_dtype, ONES, 3, 9, dtype=torch.int32),
    Case(aten.randperm.default, COUNT),
    Case(aten.randperm.generator, COUNT, generator=None, dtype=torch.int32),
    Case(aten.bernoulli.default, 0.3 * ONES),
    *each("bernoulli.p bernoulli_.float", ONES, 0.8),
    *each("bernoulli.Tensor bernoulli_.Tensor", ONES, torch.tensor([0, 0.1, 0.2, 1])),
    Case(aten.multinomial.default, WEIGHTS, 1),
    Case(aten.multinomial.default, WEIGHTS, 2),
    Case(aten.multinomial.default, WEIGHTS[0], COUNT, True),
    *each("dropout native_dropout", ONES, 0.25, True),
    *each("native_dropout", ONES, 0.75, None),
    *each("feature_dropout", ONES[..., None].expand(*SHAPE, 2), 0.5, True),
    *each("rrelu", -ONES, 0.1, 0.4, True),
]
CERTAIN = [
    *each("dropout dropout_ feature_dropout alpha_dropout feature_alpha_dropout", normal(2, 3), 0.5, False),
    *each("native_dropout", normal(2, 3), 0.5, False),
    *each("dropout native_dropout", normal(2, 3), 0.0, True),
    *each("dropout native_dropout", normal(2, 3), 1.0, True),
]


def widest_gap(a, b):
    """Between the two samples' cumulative distributions: the statistic of Kolmogorov and Smirnov."""
    a, b = (np.sort(x.astype(np.float64), axis=None) for x in (a, b))
    points = np.concatenate([a, b])
    return np.abs(np.searchsorted(a, points, "right") - np.searchsorted(b, points, "right")).max() / a.size


@each_case(DRAWS)
def test_draws_are_distributed_as_torchs(case):
    got = run(case.op, *case.args, form=SYMBOLIC, **case.kwargs)
    expected = case.op(*(x.clone() if torch.is_tensor(x) else x for x in case.args), **case.kwargs)
    for ours, theirs in zip(got, expected if isinstance(expected, tuple) else [expected], strict=True):
        reference = to_numpy(theirs)
        assert (ours.dtype, ours.shape) == (reference.dtype, reference.shape)
        # Two samples of one distribution are this far apart less than once in 100,000 times.
        assert widest_gap(ours, reference) < 0.025


@each_case(CERTAIN)
def test_agrees_with_torch(case):
    case.check()


def test_two_equal_calls_draw_apart():
    a, b = run(lambda: (aten.rand.default([COUNT]), aten.rand.default([COUNT])))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.05


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rand_stays_under_one(dtype):
    assert run(aten.rand.default, [COUNT], dtype=dtype)[0].max() < 1


def test_randperm_shuffles():
    [order] = run(aten.randperm.default, COUNT)
    assert sorted(order) == list(range(COUNT))
    assert abs(np.corrcoef(order, np.arange(COUNT))[0, 1]) < 0.05


def test_multinomial_without_replacement_repeats_no_class():
    [classes] = run(aten.multinomial.default, WEIGHTS[:100], 3)
    assert (np.sort(classes) == [0, 2, 3]).all()


def test_feature_dropout_drops_whole_channels():
    [y] = run(aten.feature_dropout.default, torch.ones(8, 8, 5), 0.5, True)
    assert (y == y[..., :1]).all()
    assert set(y.flat) == {0, 2}


def test_bad_arguments_are_refused():
    Case(aten.dropout.default, ONES, 1.5, False).check_refused("p must be from 0 to 1")
    Case(aten.alpha_dropout.default, ONES, 0.5, True).check_refused(r"call eval\(\)")
    Case(aten.randint.low, 3, 3, [2]).check_refused("no integer from 3 and under 3")
    Case(aten.rand.default, [2], dtype=torch.int32).check_refused("must be floats")

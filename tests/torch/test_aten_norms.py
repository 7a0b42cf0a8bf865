"""The norms, against torch."""

import torch

import ferrule
from operator_harness import Case, assert_same, aten, each_case, normal, uniform

X = normal(2, 6, 4, 5) * 2 + 1
WEIGHT, BIAS, MEAN = (normal(6, seed=seed) for seed in range(3))
VARIANCE = uniform(6, low=0.5, high=2)
ALL = (WEIGHT, BIAS, MEAN, VARIANCE)

NORMS = [
    *(
        case
        for training in (False, True)
        for case in [
            Case(aten.batch_norm.default, X, *ALL, training, 0.1, 1e-5, True),
            Case(
                aten.batch_norm.default, normal(5, 6), None, None, MEAN, VARIANCE, training, 0.3, 0.1, False
            ),
            Case(aten.native_batch_norm.default, X, *ALL, training, 0.1, 1e-5),
            Case(aten._native_batch_norm_legit.default, X, *ALL, training, 0.1, 1e-5),
            Case(aten._native_batch_norm_legit_functional.default, X, *ALL, training, 0.1, 1e-5),
            Case(aten._batch_norm_impl_index.default, X, *ALL, training, 0.1, 1e-5, False),
            Case(aten.instance_norm.default, X, *ALL, training, 0.2, 1e-5, True),
        ]
    ),
    Case(aten.batch_norm.default, X.bfloat16(), *ALL, False, 0.1, 1e-5, True),
    Case(aten.batch_norm.default, X.double(), None, None, None, None, True, 0.1, 1e-5, True),
    Case(aten._native_batch_norm_legit.no_stats, X, WEIGHT, None, True, 0.1, 1e-5),
    Case(aten._native_batch_norm_legit_no_training.default, X, *ALL, 0.1, 1e-5),
    Case(aten._batch_norm_no_update.default, X, *ALL, 0.1, 1e-5),
    Case(aten._batch_norm_with_update.default, X, *ALL, 0.1, 1e-5),
    Case(aten._batch_norm_with_update_functional.default, X, *ALL, 0.1, 1e-5),
    Case(aten.instance_norm.default, normal(2, 6, 7), None, None, None, None, True, 0.1, 1e-5, True),
    Case(aten.group_norm.default, X, 3, WEIGHT, BIAS),
    Case(aten.group_norm.default, normal(5, 6), 2),
    Case(aten.group_norm.default, normal(0, 6, 3), 2),
    Case(aten.native_group_norm.default, X, None, BIAS, 2, 6, 20, 2, 1e-3),
    Case(aten.layer_norm.default, X, [5], normal(5), normal(5, seed=1)),
    Case(aten.layer_norm.default, X, [6, 4, 5], None, normal(6, 4, 5), 0.1, False),
    Case(aten.layer_norm.default, normal(0, 5), [5]),
    Case(aten.native_layer_norm.default, X, [4, 5], normal(4, 5), None, 1e-5),
    *(
        case
        for t in (torch.float64, torch.float16, torch.bfloat16)
        for case in [
            Case(aten.native_layer_norm.default, X.to(t), [5], normal(5, dtype=t), None, 1e-5),
            Case(aten.rms_norm.default, (X / 1000).to(t), [5], normal(5, dtype=t)),
        ]
    ),
    Case(aten.rms_norm.default, X / 1000, [4, 5]),
    Case(aten.rms_norm.default, X, [5], normal(5), 0.5),
    Case(aten._fused_rms_norm.default, X, [5], normal(5), 1e-6),
    Case(aten._weight_norm.default, X, normal(2, 1, 1, 1)),
    Case(aten._weight_norm.default, X, normal(1, 1, 4, 1), 2),
    Case(aten._weight_norm.default, X, normal(), -1),
    Case(aten._weight_norm_interface.default, X, normal(1, 1, 1, 5), 3),
]


@each_case(NORMS)
def test_agrees_with_torch(case):
    case.check()


def test_parameters_that_do_not_fit_are_refused():
    Case(aten.layer_norm.default, X, [4]).check_refused("has size 5, but must have 4")
    Case(aten.group_norm.default, X, 4).check_refused("6 channels do not make 4 groups")
    Case(aten.batch_norm.default, X, None, None, None, None, False, 0.1, 1e-5, True).check_refused(
        "running_mean"
    )


def test_a_batch_norm_in_training_keeps_its_statistics_as_state():
    module = torch.nn.BatchNorm2d(6)
    instance = ferrule.compile(torch.export.export(module, (X,))).instance()
    for x in (X, X * 3):
        assert_same(instance.run([x.numpy()])["output"], module(x))
        for name, value in module.named_buffers():
            assert_same(instance.state[name], value, name=name)

"""torchvision's operators, and the algebra of cameras and of mixtures of experts."""

import importlib
import math

import pytest
import torch
import transformers

import ferrule
from exported_support import Function, check_both_routes
from operator_harness import Case, aten, constant, each_case, integers, normal, uniform, varying

importlib.import_module("torchvision")
importlib.import_module("transformers.integrations.moe")
vision = torch.ops.torchvision


def boxes(count):
    first = uniform(count, 2, low=-2, high=9)
    return torch.cat([first, first + uniform(count, 2, low=-1, high=7, seed=1)], 1)


def regions(count):
    return varying(torch.cat([integers(count, 1, low=0, high=2).float(), boxes(count)], 1), 0)


def deformed(offsets, mask, *options):
    weights = constant(normal(6, 2, 3, 2))
    operands = [varying(IMAGE, 0), weights, varying(offsets, 0), varying(mask, 0), constant(normal(6))]
    return Case(vision.deform_conv2d.default, *operands, *options)


IMAGE = normal(2, 4, 7, 9)

DETECTION = [
    *(Case(vision.nms.default, varying(boxes(n), 0), normal(n), t) for n in (0, 1, 40) for t in (0.0, 0.2)),
    *(
        Case(vision.roi_align.default, IMAGE, regions(count), 0.8, 2, 3, ratio, aligned)
        for count, ratio, aligned in [(12, 2, True), (12, -1, True), (12, 0, False), (0, 2, False)]
    ),
    deformed(normal(2, 12, 5, 8), normal(2, 1), 1, 1, 0, 0, 1, 1, 2, 1, False),
    deformed(normal(2, 24, 4, 11), uniform(2, 12, 4, 11), 2, 1, 1, 2, 1, 2, 2, 2, True),
]

MATRICES = varying(normal(5, 3, 3) + 2 * torch.eye(3).flip(0), 0)
SYSTEMS = [
    Case(aten.linalg_inv.default, MATRICES),
    Case(aten.inverse.default, varying(torch.eye(4, dtype=torch.float64).roll(1, 0))),
    Case(aten.linalg_det.default, MATRICES),
    Case(aten.det.default, varying(torch.ones(3, 3))),
    *(Case(aten.linalg_solve.default, MATRICES, constant(normal(*b))) for b in [(3,), (3, 2), (2, 1, 3, 4)]),
    Case(aten.linalg_solve.default, MATRICES, varying(normal(5, 3), 0)),
    Case(aten.linalg_solve.default, MATRICES, varying(normal(2, 3)), left=False),
]

REPEATS = integers(6, 2, low=0, high=2)
COUNTS = [
    Case(aten._unique2.default, integers(3, 9), True, True, True),
    Case(aten._unique2.default, torch.tensor([2.0, math.nan, 2.0, -1.0, math.nan])),
    Case(aten._unique.default, REPEATS > 0, False, True),
    Case(aten.unique_dim.default, REPEATS, 0),
    Case(aten.unique_consecutive.default, REPEATS, True, True),
    Case(aten.unique_consecutive.default, REPEATS),
    Case(aten.unique_consecutive.default, REPEATS, dim=0),
    Case(aten.histc.default, integers(40, low=-1, high=9).float(), 8, 0, 7),
    Case(aten.histc.default, normal(4, 9), 5),
    Case(aten.histc.default, torch.ones(3), 4),
]


@each_case(DETECTION + SYSTEMS + COUNTS)
def test_agrees_with_torch(case):
    case.check()


def test_regions_are_pooled():
    module = Function(lambda m, x, rows: vision.roi_pool(x, rows, 0.8, 2, 3)[0])
    check_both_routes(module, (IMAGE, regions(12).tensor))


def test_a_singular_matrix_is_refused():
    Case(aten.linalg_inv.default, varying(torch.ones(2, 2))).check_refused("singular")


def test_an_operator_that_decomposes_into_a_check_is_refused_by_name():
    with pytest.raises(ferrule.Error, match="linalg_cholesky"):
        ferrule.compile(Function(lambda m, x: torch.linalg.cholesky(x)), example_inputs=torch.eye(2))


def test_a_mixture_of_experts_takes_any_length():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(num_local_experts=4, num_hidden_layers=1, vocab_size=8, **sizes)
    torch.manual_seed(0)
    experts = transformers.AutoModel.from_config(config).layers[0].mlp
    for weight in experts.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    calls = [(normal(1, length, 16),) for length in (5, 1, 12)]
    check_both_routes(experts.eval(), *calls, dynamic_shapes=({1: torch.export.Dim.DYNAMIC},))

"""Layers reach the fused kernels, whether a graph holds them whole or decomposed as a .pte file does."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import ferrule
from exported_support import Function, assert_calls_agree
from operator_harness import assert_same, normal


class Attention(nn.Module):
    def __init__(self, masked):
        super().__init__()
        self.masked = masked
        self.norm = nn.LayerNorm(16)
        self.q, self.k, self.v, self.out = (nn.Linear(16, 16) for _ in range(4))

    def forward(self, x):
        q, k, v = (dense(x).unflatten(2, (4, 4)).transpose(1, 2) for dense in (self.q, self.k, self.v))
        # The first sequence is hidden whole.
        mask = x[:, None, None, :, 0] > 0 if self.masked else None
        y = functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        return self.norm(x + functional.gelu(self.out(y)))


def image_layers():
    stem = [
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU6(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 1),
        nn.Hardswish(),
    ]
    gates = [m for gate in (nn.Hardswish, nn.Hardsigmoid, nn.SiLU) for m in (nn.Conv2d(8, 8, 1), gate())]
    return nn.Sequential(*stem, *gates, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))


def kernels_of(exported, x):
    program = ferrule.compile(exported)
    (got,) = program.instance().run([x.numpy()]).values()
    assert_same(got, exported.module()(x))
    return program.summary()["methods"][0]["kernels"]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("varies", [False, True])
def test_decomposed_attention_takes_the_steps_of_the_whole(masked, varies):
    x = normal(2, 5, 16)
    x[0, :, 0] = -1
    sizes = ({0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC},) if varies else None
    exported = torch.export.export(Attention(masked).eval(), (x,), dynamic_shapes=sizes)
    whole = kernels_of(exported, x)
    assert (whole["Attention"], whole["Norm"]) == (1, 1)
    assert kernels_of(exported.run_decompositions(), x) == whole


def test_decomposed_attention_passes_on_a_nan_query():
    module = Function(lambda m, *operands: functional.scaled_dot_product_attention(*operands))
    q, k, v = (normal(1, 2, 3, 4, seed=seed) for seed in range(3))
    q[0, 0, 1, 0] = torch.nan
    inputs = q, k, v, torch.ones(3, 3, dtype=torch.bool).tril(-1)
    program = ferrule.compile(torch.export.export(module, inputs).run_decompositions())
    assert program.summary()["methods"][0]["kernels"]["Attention"] == 1
    assert_calls_agree(program, module, [inputs])


def test_convolutions_take_in_their_norms_and_activations():
    x = normal(1, 3, 12, 12)
    exported = torch.export.export(image_layers().eval(), (x,))
    whole = kernels_of(exported, x)
    assert "Chain" not in whole
    assert kernels_of(exported.run_decompositions(), x) == whole

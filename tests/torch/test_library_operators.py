"""An operator of torch.library, by way of export, with a kernel that is registered with Ferrule."""

import numpy as np
import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge

import ferrule
from ferrule.custom import Type, register_operator
from support import assert_agrees

SCHEMA = "split_scale(Tensor x, Tensor? bias, float factor=2.0, int[] skip=[0]) -> (Tensor, Tensor)"


def split_scale(x, bias, factor=2.0, skip=(0,)):
    """Serves tensors and arrays."""
    return (x if bias is None else x + bias)[skip[0] :] * factor, x.sum(0)


LIBRARY = torch.library.Library("tested", "DEF")
LIBRARY.define(SCHEMA)
LIBRARY.define(
    "split_scale.out(Tensor x, Tensor? bias, float factor=2.0, int[] skip=[0], *, Tensor(a!) scaled, "
    "Tensor(b!) sums) -> (Tensor(a!), Tensor(b!))"
)
LIBRARY.impl("split_scale", split_scale, "CompositeExplicitAutograd")


class Module(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)

    def forward(self, x):
        scaled, sums = torch.ops.tested.split_scale(self.linear(x), None, 0.5, [1])
        return torch.ops.tested.split_scale(scaled, sums)[0].relu()


@pytest.fixture
def module():
    def sizes(x, bias, factor, skip):
        return Type(x.dtype, (x.shape[0] - skip[0], *x.shape[1:])), Type(x.dtype, x.shape[1:])

    register_operator("tested::" + SCHEMA, sizes, split_scale)
    return Module().eval()


def export(module):
    rows = torch.export.Dim("rows", min=4, max=16)
    return torch.export.export(module, (torch.randn(5, 3),), dynamic_shapes=({0: rows},))


def as_pt2(exported):
    torch.export.save(exported, "m.pt2")
    return "m.pt2"


def as_pte(exported):
    return (
        to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch().buffer
    )


@pytest.mark.parametrize("form", [lambda exported: exported, as_pt2, as_pte], ids=["live", "pt2", "pte"])
def test_it_agrees_with_torch(module, form, folder):
    instance = ferrule.compile(form(export(module))).instance()
    for rows in 4, 9:
        x = torch.randn(rows, 3)
        (got,) = instance.run([x.numpy()]).values()
        assert_agrees({"y": got}, {"y": module(x).detach().numpy()})


def test_the_builder_takes_it_but_it_cannot_be_exported(module):
    builder = ferrule.ProgramBuilder()
    x = np.ones((2, 3), np.float32)
    builder.output(
        list(builder.call_operator(torch.ops.tested.split_scale.default, [builder.placeholder("x", x), None]))
    )
    program = ferrule.compile(builder)
    assert [each.sum() for each in program.instance().run([x]).values()] == [12, 6]
    with pytest.raises(ferrule.Error, match=r'"split_scale".*tested::split_scale'):
        ferrule.to_exported_program(builder)

    outer = ferrule.ProgramBuilder()
    outer.output(list(outer.call_program(program, [outer.placeholder("x", x)])))
    with pytest.raises(ferrule.Error, match=r'"call_program".*ferrule::program'):
        ferrule.to_exported_program(outer)

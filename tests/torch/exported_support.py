"""Compares exported programs with the modules that they came from."""

import copy
import io

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import ferrule
from support import assert_agrees


class Function(torch.nn.Module):
    """A module of a function, which gets the module and then the arguments."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, torch.nn.Module | torch.nn.Parameter):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)
        self.eval()

    def forward(self, *args):
        return self.function(self, *args)


def saved(program):
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    return buffer.getvalue()


def arrays(values):
    leaves = [leaf for leaf in tree_leaves(values) if leaf is not None]
    return [leaf.detach().numpy() if isinstance(leaf, torch.Tensor) else np.asarray(leaf) for leaf in leaves]


def eager(module, inputs):
    with torch.no_grad():
        return arrays(module(**inputs) if isinstance(inputs, dict) else module(*inputs))


def assert_outputs(got, expected, tolerance=1e-4):
    assert_agrees(dict(enumerate(got.values())), dict(enumerate(expected)), tolerance)


def assert_calls_agree(program, module, calls, tolerance=1e-4):
    """Each side keeps its own state from call to call."""
    instance, reference = program.instance(), copy.deepcopy(module)
    for inputs in calls:
        assert_outputs(instance.run(arrays(inputs)), eager(reference, inputs), tolerance)


def check_both_routes(module, *calls, dynamic_shapes=None, tolerance=1e-4):
    """Exports on the first call's arguments. Returns what the live program and its archive compile to."""
    exported = torch.export.export(module, calls[0], dynamic_shapes=dynamic_shapes)
    programs = [ferrule.compile(exported), ferrule.compile(saved(exported))]
    for program in programs:
        assert_calls_agree(program, module, calls, tolerance)
    return programs

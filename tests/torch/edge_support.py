"""Running what `to_exported_program` gives, in torch and in ExecuTorch."""

import io

import numpy as np
import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime

from ferrule._arguments import as_options
from ferrule._edge import translate
from ferrule._exported_program import exported_program


def as_tensor(array):
    array = np.array(array, order="C")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_array(tensor):
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy().copy()


def call(module, arrays):
    return [as_array(each) for each in module(*map(as_tensor, arrays))]


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


def portable_program(source, **options):
    """With only what ExecuTorch's portable library has."""
    return exported_program(translate(source, as_options(**options), portable_only=True))


def in_executorch(program):
    """A function like the program's module, which runs on ExecuTorch's own kernels."""
    loaded = Runtime.get().load_program(to_edge(program).to_executorch().buffer)
    method = loaded.load_method("forward")
    return lambda *tensors, keep=loaded: method.execute(tensors)


def targets(program):
    graphs = [each.graph for each in program.graph_module.modules()]
    return [node.target for graph in graphs for node in graph.nodes if node.op == "call_function"]

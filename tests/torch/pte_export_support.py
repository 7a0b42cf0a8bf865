"""Running what `ferrule.export` writes in ExecuTorch's own runtime."""

import onnx
import torch
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.runtime import Runtime, Verification
from graphs import assert_same, noise, runtime

import ferrule
from edge_support import as_array, as_tensor


def as_input(array):
    """ExecuTorch's bindings abort on the strides that NumPy gives an empty array."""
    tensor = as_tensor(array)
    return tensor if tensor.numel() else torch.empty(tensor.shape, dtype=tensor.dtype)


class Exported:
    """A model as a .pte file, loaded. A call takes arrays and gives arrays, both in order."""

    def __init__(self, source, folder, **options):
        self.path = folder / "model.pte"
        self.report = ferrule.export(source, self.path, **options)
        self.program = Runtime.get().load_program(
            self.path.read_bytes(), verification=Verification.InternalConsistency
        )
        self.method = self.program.load_method("forward")

    def __call__(self, *arrays):
        return [as_array(each) for each in self.method.execute([as_input(x) for x in arrays])]

    def plan(self):
        return deserialize_pte_binary(self.path.read_bytes()).program.execution_plan[0]

    def arena_bytes(self):
        return self.plan().non_const_buffer_sizes[1]

    def assert_agrees(self, model: onnx.ModelProto, **given):
        feeds = noise(model, **given)
        names = [output.name for output in model.graph.output]
        assert_same(dict(zip(names, self(*feeds.values()), strict=True)), runtime(model, feeds))

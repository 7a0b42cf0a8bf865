"""Comparing the Vulkan backend with an oracle, and proving that it did the work."""

import os

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ferrule
from support import assert_agrees, reference_session, run_reference

VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}
NO_DRIVER = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], os.devnull)
VALIDATION_ERROR = "Validation Error"
"""How each of their findings begins, on standard output."""


class Graph:
    """A model with an output for each node that is added, so that many cases share one compilation."""

    def __init__(self, opset=19):
        self.opset, self.nodes, self.weights, self.feeds, self.outputs = opset, [], [], {}, []

    def input(self, array):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.asarray(array)
        return name

    def step(self, op, *inputs, **attributes):
        """An input is a value's name, or an array, which becomes a constant."""
        names = []
        for each in inputs:
            names.append(each if isinstance(each, str) else f"w{len(self.weights)}")
            if not isinstance(each, str):
                self.weights.append(numpy_helper.from_array(np.asarray(each), names[-1]))
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def output(self, op, *inputs, **attributes):
        self.outputs.append(self.step(op, *inputs, **attributes))
        return self.outputs[-1]

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])

    def run(self, **options):
        return compile_whole(self.model(), **options).instance().run(self.feeds)

    def reference(self):
        return run_reference(reference_session(self.model()), self.feeds)

    def check(self):
        assert_agrees(self.run(), self.reference())


def compile_whole(model, **options):
    program = ferrule.compile(model, backend="vulkan", **options)
    backends = program.summary()["backends"]
    assert backends["vulkan"]["subgraphs"] == 1, backends
    assert backends.get("cpu", {"nodes": 0})["nodes"] == 0, backends
    return program

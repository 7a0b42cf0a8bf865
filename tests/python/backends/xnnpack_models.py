"""Random chains of the operators that XNNPACK has, in layouts that clash, with windows of every form."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from support import reference_session, run_reference

UNARIES = ["Abs", "Neg", "Relu", "Sigmoid", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu"]


class Chain:
    """Each step reads `self.x`. ONNX Runtime tells its shape, and whether the step is valid."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        spatial = [self.pick(1, 2, 5, 8, 9, 13) for _ in range(self.pick(1, 2, 2))]
        shape = [self.pick(1, 1, 2, 3), self.pick(1, 2, 3, 4, 6, 17), *spatial]
        self.inputs = {"x": self.numbers.standard_normal(shape, np.float32)}
        self.declared = [f"n{i}" if i != 1 and self.pick(0, 0, 1) else n for i, n in enumerate(shape)]
        self.nodes, self.constants, self.shapes, self.x = [], [], {"x": tuple(shape)}, "x"

    def pick(self, *choices):
        return self.random.choice(choices)

    @property
    def shape(self):
        return self.shapes[self.x]

    def constant(self, values, dtype=np.float32):
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant(self.numbers.standard_normal(shape) / np.sqrt(np.prod(shape[1:])))

    def model(self, outputs, nodes=None):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.declared)
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(nodes or self.nodes, "chain", [x], results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)

    def add(self, operator, *operands, **attributes):
        name = f"v{len(self.nodes)}"
        node = helper.make_node(operator, [self.x, *operands], [name], **attributes)
        try:
            y = run_reference(reference_session(self.model([name], [*self.nodes, node])), self.inputs)[name]
        except Fail:
            # Its shape inference and its kernels can disagree on a pool in ceil mode.
            return
        if 0 < y.size < 50_000:
            self.nodes.append(node)
            self.shapes[name], self.x = y.shape, name

    def windows(self):
        """Ones that fit the input, with padding that leaves each some of it."""
        kernel = [self.random.randint(1, min(n, 5)) for n in self.shape[2:]]
        pads = [self.pick(0, self.random.randrange(size)) for size in kernel * 2]
        return {"kernel_shape": kernel, "pads": pads, "strides": [self.pick(1, 1, 2, 3) for _ in kernel]}

    def dilations(self, kernel):
        return [self.pick(1, 1, 2) if 2 * k <= n else 1 for k, n in zip(kernel, self.shape[2:], strict=True)]

    def conv(self):
        windows, channels = self.windows(), self.shape[1]
        kernel = windows["kernel_shape"]
        groups = self.pick(1, channels, 2 - channels % 2)
        each = self.pick(1, 1, 2, 5, 9)
        bias = self.pick([], [self.weights(groups * each)])
        windows |= {"group": groups, "dilations": self.dilations(kernel)}
        if self.pick(0, 1):
            self.add("Conv", self.weights(groups * each, channels // groups, *kernel), *bias, **windows)
        else:
            extra = [self.random.randrange(stride) for stride in windows["strides"]]
            weights = self.weights(channels, each, *kernel)
            self.add("ConvTranspose", weights, *bias, output_padding=extra, **windows)

    def pool(self):
        windows = self.windows() | {"ceil_mode": self.pick(0, 1)}
        if self.pick(0, 1):
            self.add("AveragePool", count_include_pad=self.pick(0, 1), **windows)
        elif any(windows["pads"]):
            self.add("MaxPool", **windows)
        else:
            self.add("MaxPool", dilations=self.dilations(windows["kernel_shape"]), **windows)

    def resize(self):
        if self.pick(0, 1):
            scales = [1, 1, *(self.pick(1, 2, 3) for _ in self.shape[2:])]
            self.add("Resize", "", self.constant(scales), mode="nearest")
        else:
            sizes = self.constant([self.pick(1, 2, 7, 16) for _ in self.shape[2:]], np.int64)
            mode = self.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
            axes = list(range(2, len(self.shape)))
            self.add("Resize", "", "", sizes, mode="linear", axes=axes, coordinate_transformation_mode=mode)

    def elementwise(self):
        broadcast = [self.pick(1, n) for n in self.shape[self.random.randrange(len(self.shape) + 1) :]]
        fits = [name for name, shape in self.shapes.items() if self.broadcasts(shape)]
        match self.random.randrange(4):
            case 0:
                self.add(self.pick(*UNARIES))
            case 1:
                for _ in range(self.pick(1, 2)):
                    self.add(
                        "Clip", self.constant(self.pick(-2, -1, 0.5)), self.constant(self.pick(0, 0.5, 3))
                    )
            case 2:
                self.add(self.pick("Add", "Mul", "Max", "PRelu", "PRelu"), self.weights(*broadcast))
            case _:
                self.add(self.pick("Add", "Sub", "Mul", "Min"), self.pick(*fits))

    def broadcasts(self, shape):
        return len(shape) == len(self.shape) and all(
            a == b or 1 in (a, b) for a, b in zip(shape, self.shape, strict=True)
        )

    def along_axes(self):
        axes = self.random.sample(range(len(self.shape)), self.pick(1, 2))
        match self.random.randrange(4):
            case 0:
                self.add("Softmax", axis=axes[0])
            case 1:
                self.add("ReduceMean", self.constant(axes, np.int64))
            case 2:
                pads = [self.pick(0, 0, 1, 3) for _ in self.shape * 2]
                self.add("Pad", self.constant(pads, np.int64), self.constant(self.pick(0, 0, -1.5)))
            case _:
                self.add("MatMul", self.weights(self.shape[-1], self.pick(1, 3, 19)))
                self.add("Add", self.weights(self.shape[-1]))

    def view(self):
        if self.pick(0, 1):
            self.add("Transpose", perm=self.random.sample(range(len(self.shape)), len(self.shape)))
        else:
            shapes = [0, 0, -1], [0, -1, self.shape[-1]], [0, 0, 1, -1], [0, -1, 1, self.shape[1]]
            self.add("Reshape", self.constant(self.pick(*shapes), np.int64))


def random_chain(seed):
    """A model and its inputs. Some inner values are outputs too."""
    chain = Chain(seed)
    steps = [chain.conv, chain.pool, chain.resize, chain.along_axes, chain.view]
    while len(chain.nodes) < 8:
        chain.pick(*steps, chain.conv, chain.elementwise, chain.elementwise)()
    outputs = [node.output[0] for node in chain.nodes[:-1] if chain.pick(0, 0, 1)]
    return chain.model([*outputs, chain.x]), chain.inputs

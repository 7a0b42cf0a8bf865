"""Random models of a signal [batch, channels, time], made of the layers that streaming handles."""

import math
from fractions import Fraction

import numpy as np
from onnx import TensorProto, helper, numpy_helper

END = np.iinfo(np.int64).max


class Stack:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.input_channels = self.channels = self.number(1, 3)
        self.rate = Fraction(1)
        self.period = 1
        self.is_conditioned = False
        self.last = "x"
        layers = [name for name in dir(self) if name.startswith("layer_")]
        self.layers = [self.pick(*layers) for _ in range(self.number(1, 5))]
        for name in self.layers:
            self.last = getattr(self, name)(self.last)
            self.period = math.lcm(self.period, self.rate.denominator)

    def model(self, batch=1, length="T"):
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, self.input_channels, length])]
        if self.is_conditioned:
            inputs.append(helper.make_tensor_value_info("gain", TensorProto.FLOAT, [batch, 1, 1]))
        output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        nodes = [*self.nodes, helper.make_node("Identity", [self.last], ["y"])]
        graph = helper.make_graph(nodes, "stack", inputs, [output], self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def ints(self, *values):
        return self.constant(np.array(values, np.int64))

    def noise(self, *shape):
        spread = 1.5 / math.sqrt(math.prod(shape[1:]))
        return self.constant(self.rng.uniform(-spread, spread, shape).astype(np.float32))

    def op(self, kind, *inputs, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(self, x, size, channels=None, **attributes):
        channels = channels or self.channels
        weights, self.channels = self.noise(channels, self.channels, size), channels
        return self.op("Tanh", self.op("Conv", x, weights, self.noise(channels), **attributes))

    def crop(self, x, start, end=0, step=1):
        return self.op("Slice", x, self.ints(start), self.ints(-end or END), self.ints(2), self.ints(step))

    def layer_convolution(self, x):
        size, dilation, stride = self.number(1, 4), self.number(1, 3), self.pick(1, 1, 2, 3)
        reach = (size - 1) * dilation
        pads = self.pick([0, 0], [reach, 0], [reach // 2, reach - reach // 2], [reach, reach])
        self.rate /= stride
        return self.conv(x, size, self.number(1, 5), dilations=[dilation], strides=[stride], pads=pads)

    def layer_depthwise(self, x):
        weights = self.noise(self.channels, 1, 3)
        return self.op("Conv", x, weights, group=self.channels, dilations=[self.number(1, 4)])

    def layer_cropped_residual(self, x):
        size, dilation = self.number(2, 4), self.number(1, 5)
        y, reach = self.conv(x, size, dilations=[dilation]), (size - 1) * dilation
        if self.pick(True, False):
            start = self.pick(reach, reach // 2, 0)
            return self.op("Add", y, self.crop(x, start, reach - start))
        length = self.op("Shape", y, start=2)
        return self.op("Mul", y, self.op("Slice", x, self.op("Neg", length), self.ints(END), self.ints(2)))

    def layer_chomp(self, x):
        reach = self.number(1, 4)
        return self.op("Add", x, self.crop(self.conv(x, 2, dilations=[reach], pads=[reach, reach]), 0, reach))

    def layer_padded_branches(self, x):
        before, after = self.number(0, 3), self.number(0, 3)
        mode = self.pick("constant", "edge", "reflect")
        padded = self.op("Pad", x, self.ints(0, 0, before, 0, 0, after), self.noise(1), mode=mode)
        y = self.op("Concat", self.conv(padded, before + after + 1), x, axis=1)
        self.channels *= 2
        return y

    def layer_pool(self, x):
        size, stride = self.number(2, 4), self.number(1, 3)
        self.rate /= stride
        window = {
            "kernel_shape": [size],
            "strides": [stride],
            "pads": [self.number(0, size - 1) for _ in "ab"],
        }
        if self.pick(True, False):
            return self.op("MaxPool", x, **window)
        return self.op("AveragePool", x, count_include_pad=self.number(0, 1), **window)

    def layer_decimation(self, x):
        self.rate /= 2
        return self.crop(x, self.number(0, 2), self.number(0, 2), step=2)

    def layer_transposed(self, x):
        size, stride = self.number(1, 6), self.number(1, 3)
        weights, pads = self.noise(self.channels, 2, size), [self.number(0, size - 1) for _ in "ab"]
        self.rate, self.channels = self.rate * stride, 2
        window = {"strides": [stride], "pads": pads, "dilations": [self.number(1, 2)]}
        return self.op("ConvTranspose", x, weights, self.noise(2), **window)

    def layer_upsampling(self, x):
        factor = self.number(2, 3)
        self.rate *= factor
        return self.op(
            "Resize",
            x,
            "",
            self.constant(np.array([1, 1, factor], np.float32)),
            **self.pick(
                {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
                {},
                {"mode": "linear"},
            ),
        )

    def layer_pixel_shuffle(self, x):
        rows = self.op("Transpose", self.conv(x, 1, 4), perm=[0, 2, 1])
        self.rate, self.channels = self.rate * 2, 2
        return self.op("Transpose", self.op("Reshape", rows, self.ints(0, -1, 2)), perm=[0, 2, 1])

    def layer_dense(self, x):
        rows = self.op("Transpose", x, perm=[0, 2, 1])
        flat = self.op("Reshape", rows, self.ints(-1, self.channels))
        y = self.op("Softmax", self.op("Gemm", flat, self.noise(self.channels, 3), self.noise(3)))
        self.channels = 3
        shape = self.op("Concat", self.op("Shape", rows, end=2), self.ints(3), axis=0)
        return self.op("Transpose", self.op("Reshape", y, shape), perm=[0, 2, 1])

    def layer_recurrent(self, x):
        kind, gates = self.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
        rows = 2 * gates
        operands = [self.noise(1, rows, self.channels), self.noise(1, rows, 2), self.noise(1, 2 * rows)]
        if self.pick(True, False):
            shape = self.op("Concat", self.ints(1), self.op("Shape", x, end=1), self.ints(2), axis=0)
            operands += ["", self.op("Expand", self.noise(1, 1, 2), shape)]
        y = self.op(kind, self.op("Transpose", x, perm=[2, 0, 1]), *operands, hidden_size=2)
        self.channels = 2
        return self.op("Transpose", self.op("Squeeze", y, self.ints(1)), perm=[1, 2, 0])

    def layer_conditioning(self, x):
        self.is_conditioned = True
        if self.pick(True, False):
            return self.op("Add", self.op("Mul", x, "gain"), "gain")
        self.channels *= 2
        return self.op("Concat", x, self.op("Expand", "gain", self.op("Shape", x)), axis=1)

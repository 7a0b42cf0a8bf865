"""Random networks that are wide enough for Winograd, bands and the narrow kernels, among views and joins."""

import random

import numpy as np
import pytest
from onnx.helper import make_node

import ferrule
from quantised_support import build
from seeded import seeds
from support import assert_agrees, reference_session, run_reference

SEEDS = seeds(40)
TOLERANCES = {"fp32": 1e-4, "fp16": 5e-3, "bf16": 3e-2, "int8": 8e-2}


class Network:
    """A value is its name and its channels. Only `x` is fed."""

    def __init__(self, seed):
        self.draw, self.noise = random.Random(seed), np.random.default_rng(seed)
        self.rank = self.draw.choice([1, 2, 2, 2, 3])
        self.nodes, self.constants = [], {}
        self.channels = self.draw.choice([3, 16, 33])
        x = ("x", self.channels)
        for _ in range(3):
            moves = [self.window, self.inverted, self.gated, self.joined, self.sliced, self.dense]
            x = self.draw.choice(moves)(x)
        self.nodes.append(make_node("Identity", [x[0]], ["y"]))

    def op(self, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def weights(self, terms, *shape):
        return self.noise.standard_normal(shape, np.float32) / np.float32(terms**0.5)

    def conv(self, x, outputs, size=1, stride=1, group=1):
        sizes = [size if axis < 2 and self.draw.random() < 0.9 else 1 for axis in range(self.rank)][::-1]
        dilation = self.draw.choice([1, 1, 1, 2])
        w = self.weights(x[1] // group * np.prod(sizes), outputs, x[1] // group, *sizes)
        window = {"strides": [stride] * self.rank, "dilations": [dilation] * self.rank}
        pads = [each // 2 * dilation for each in sizes] * 2
        y = self.op("Conv", x[0], w, self.weights(10, outputs), group=group, pads=pads, **window)
        return self.op(self.draw.choice(["Identity", "Relu", "HardSwish", "Tanh"]), y), outputs

    def window(self, x):
        return self.conv(
            x, self.draw.choice([24, 32, 50]), self.draw.choice([3, 3, 5]), self.draw.choice([1, 1, 2])
        )

    def inverted(self, x):
        wide, stride = self.conv(x, self.draw.choice([40, 96])), self.draw.choice([1, 2])
        y, _ = self.conv(self.conv(wide, wide[1], self.draw.choice([3, 5]), stride, group=wide[1]), x[1])
        return (self.op("Add", y, x[0]) if stride == 1 else y), x[1]

    def gated(self, x):
        gate, _ = self.conv((self.op("GlobalAveragePool", x[0]), x[1]), x[1])
        return self.conv((self.op("Mul", x[0], self.op("Sigmoid", gate)), x[1]), 20)

    def joined(self, x):
        parts = [self.conv(x, 32, 3), x, self.conv(x, 17)]
        return self.op("Concat", *(name for name, _ in parts), axis=1), sum(count for _, count in parts)

    def sliced(self, x):
        wide, _ = self.conv(x, 72)
        bounds = [np.array(each) for each in ([5, 0], [69, 1 << 40], [1, -1], [1, self.draw.choice([1, 2])])]
        return self.conv((self.op("Slice", wide, *bounds), 64), 32, 3, group=self.draw.choice([1, 2]))

    def dense(self, x):
        order = [0, *range(2, 2 + self.rank), 1]
        y = self.op("MatMul", self.op("Transpose", x[0], perm=order), self.weights(x[1], x[1], 48))
        return self.op("Transpose", y, perm=np.argsort(order).tolist()), 48

    def inputs(self, batch):
        extents = [self.draw.randint(1, [300, 48, 12][self.rank - 1]) for _ in range(self.rank)]
        return {"x": self.noise.standard_normal((batch, self.channels, *extents), np.float32)}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network_agrees_at_each_precision(seed):
    network = Network(seed)
    calls = [network.inputs(batch) for batch in (1, 2)]
    model, _ = build(network.nodes, network.constants | calls[0], ["x"])
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = network.channels
    session = reference_session(model)
    expected = [run_reference(session, inputs) for inputs in calls]
    for precision, tolerance in TOLERANCES.items():
        instance = ferrule.compile(model, precision=precision).instance(threads=2)
        for inputs, outputs in zip(calls, expected, strict=True):
            assert_agrees(instance.run(inputs), outputs, tolerance)
        fixed = ferrule.compile(model, precision=precision, shapes={"x": calls[0]["x"].shape})
        assert_agrees(fixed.instance().run(calls[0]), expected[0], tolerance)

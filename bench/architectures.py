"""Well-known networks with seeded random weights, in the operators that torchvision's exports have."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Extent = int | str


class _Network:
    """Batch norms are folded into the convolutions, as the exporter does."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []
        self.channels = {"image": 3}

    def constant(self, values: np.ndarray | float) -> str:
        name = f"weight_{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{operator}_{len(self._nodes)}"
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self._nodes.append(node)
        self.channels[name] = self.channels[inputs[0]]
        return name

    def conv(
        self, x: str, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, gain: float = 2
    ) -> str:
        """A gain of 2 before a rectifier keeps the activations' scale from layer to layer."""
        weights, bias = self._layer((outputs, self.channels[x] // groups, size, size), gain)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        y = self.node("Conv", x, weights, bias, group=groups, **window)
        self.channels[y] = outputs
        return y

    def classifier(self, x: str, name: str, batch: Extent, side: Extent) -> onnx.ModelProto:
        features = self.node("Flatten", self.node("GlobalAveragePool", x), axis=1)
        self.node("Gemm", features, *self._layer((1000, self.channels[x]), 1), transB=1)
        self._nodes[-1].output[0] = "logits"
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, side, side])
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 1000])
        graph = helper.make_graph(self._nodes, name, [image], [logits], self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def _layer(self, shape: tuple[int, ...], gain: float) -> tuple[str, str]:
        weights = self._random.standard_normal(shape, np.float32) * np.sqrt(gain / np.prod(shape[1:]))
        return self.constant(weights), self.constant(0.1 * self._random.standard_normal(shape[0]))


def mobilenet_v2(batch: Extent = 1, side: Extent = 224, seed: int = 0) -> onnx.ModelProto:
    """`image` to `logits`. An extent that is a name stays open."""
    net = _Network(seed)
    bounds = net.constant(0), net.constant(6)

    def relu6(x: str) -> str:
        return net.node("Clip", x, *bounds)

    x = relu6(net.conv("image", 32, 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (outputs, blocks, stride) in enumerate(stages):
        for block in range(blocks):
            y = x if stage == 0 else relu6(net.conv(x, 6 * net.channels[x]))
            hidden = net.channels[y]
            y = relu6(net.conv(y, hidden, 3, stride if block == 0 else 1, groups=hidden))
            y = net.conv(y, outputs, gain=1)
            x = y if block == 0 else net.node("Add", x, y)
    return net.classifier(relu6(net.conv(x, 1280)), "mobilenet_v2", batch, side)


def resnet18(batch: Extent = 1, side: Extent = 224, seed: int = 0) -> onnx.ModelProto:
    """`image` to `logits`. An extent that is a name stays open."""
    net = _Network(seed)
    x = net.node("Relu", net.conv("image", 64, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if outputs == net.channels[x] else 2
        y = net.conv(net.node("Relu", net.conv(x, outputs, 3, stride)), outputs, 3, gain=0.5)
        shortcut = x if stride == 1 else net.conv(x, outputs, 1, stride, gain=1)
        x = net.node("Relu", net.node("Add", y, shortcut))
    return net.classifier(x, "resnet18", batch, side)

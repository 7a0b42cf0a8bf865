"""Compiles a model with the command, runs it, and shows its error and speed beside ONNX Runtime's."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from real_models import MINILM, UnavailableError, minilm_case

COMMANDS = [
    "ferrule compile model.onnx -o model.fer",
    "ferrule inspect model.fer",
    "ferrule run model.fer",
    "ferrule check model.onnx model.fer",
    "ferrule bench model.onnx --against onnxruntime",
]


def random_classifier() -> onnx.ModelProto:
    """A small network of separable convolutions, like those made for phones, with random weights."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def convolve(x: str, inputs: int, outputs: int, size: int, stride: int, groups: int) -> str:
        name = f"conv{len(weights)}"
        values = (
            rng.standard_normal((outputs, inputs // groups, size, size)) * np.sqrt(2 * groups / inputs) / size
        )
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"{name}.weight"))
        nodes.append(
            helper.make_node(
                "Conv",
                [x, weights[-1].name],
                [name],
                name,
                strides=[stride] * 2,
                pads=[size // 2] * 4,
                group=groups,
            )
        )
        nodes.append(helper.make_node("Relu", [name], [f"{name}.relu"]))
        return f"{name}.relu"

    x = convolve("image", 3, 32, size=3, stride=2, groups=1)
    for channels in 32, 64, 128, 256:
        x = convolve(x, channels, channels, size=3, stride=2, groups=channels)
        x = convolve(x, channels, 2 * channels, size=1, stride=1, groups=1)
    nodes.append(helper.make_node("GlobalAveragePool", [x], ["pooled"]))
    nodes.append(helper.make_node("Flatten", ["pooled"], ["scores"]))
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, 512])
    graph = helper.make_graph(nodes, "classifier", [image], [scores], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> int:
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        try:
            model.symlink_to(minilm_case().path)
            print(f"The model is {MINILM}, which turns sentences into vectors.")
        except UnavailableError as reason:
            onnx.save(random_classifier(), model)
            print(f"Offline: {reason}. The model is an image classifier made here, with random weights.")
        for command in COMMANDS:
            print(f"\n$ {command}", flush=True)
            if subprocess.run(command.split(), cwd=folder, env=environment, check=False).returncode != 0:
                return 1
    print(f"\nThe command is {Path(sys.executable).parent / 'ferrule'}: try it with --help.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

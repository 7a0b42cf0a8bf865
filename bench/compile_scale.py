"""How compile time and memory grow with a graph, and the peak memory for a model of BERT-base's size."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NODE_COUNTS = [5_000, 10_000, 20_000, 50_000]
ROUNDS = 3
FERRULE = str(Path(sys.executable).with_name("ferrule"))
IN_PYTHON: list[str | Path] = [sys.executable, "-c", "import sys, ferrule; ferrule.compile(sys.argv[1])"]


class Transformer:
    """An encoder as exporters write it: with its norms and GELU spelt out, and its shapes computed."""

    def __init__(self, width: int, heads: int, vocabulary: int) -> None:
        self.width, self.heads = width, heads
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.rng = np.random.default_rng(0)
        self.last = self.op("Gather", self.noise(vocabulary, width), "tokens")

    def op(self, kind: str, *inputs: str, **attributes: int | list[int]) -> str:
        node = helper.make_node(kind, inputs, [f"v{len(self.nodes)}"])
        node.attribute.extend(helper.make_attribute(*attribute) for attribute in attributes.items())
        self.nodes.append(node)
        return str(node.output[0])

    def constant(self, value: object, dtype: type = np.float32) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def noise(self, *shape: int) -> str:
        return self.constant(self.rng.random(shape, np.float32))

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("Add", self.op("MatMul", x, self.noise(inputs, outputs)), self.noise(outputs))

    def norm(self, x: str) -> str:
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.constant(2)), axes=[-1])
        unit = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, self.constant(1e-5))))
        return self.op("Add", self.op("Mul", unit, self.noise(self.width)), self.noise(self.width))

    def reshaped(self, x: str, *tail: int) -> str:
        lead = self.op("Gather", self.op("Shape", x), self.constant([0, 1], np.int64))
        return self.op("Reshape", x, self.op("Concat", lead, self.constant(tail, np.int64), axis=0))

    def add_layer(self) -> None:
        x, width = self.last, self.width
        q, k, v = (
            self.op("Transpose", self.reshaped(self.dense(x, width, width), self.heads, -1), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        weights = self.op("Softmax", self.op("Div", self.op("MatMul", q, k), self.constant(8)))
        mixed = self.reshaped(self.op("Transpose", self.op("MatMul", weights, v), perm=[0, 2, 1, 3]), width)
        x = self.norm(self.op("Add", x, self.dense(mixed, width, width)))
        wide = self.dense(x, width, 4 * width)
        gate = self.op("Add", self.op("Erf", self.op("Div", wide, self.constant(2**0.5))), self.constant(1))
        wide = self.op("Mul", self.op("Mul", wide, gate), self.constant(0.5))
        self.last = self.norm(self.op("Add", x, self.dense(wide, 4 * width, width)))

    def save(self, path: Path) -> None:
        tokens = helper.make_tensor_value_info("tokens", TensorProto.INT64, ["batch", "length"])
        output = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "encoder", [tokens], [output], self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def cost(*command: str | Path) -> tuple[float, float]:
    """The processor seconds and the peak resident megabytes of a command, mapped files included."""
    # A child's peak starts at its parent's size, so a small process stands between.
    report = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "use = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(use.ru_utime + use.ru_stime, use.ru_maxrss)"
    )
    seconds, kibibytes = subprocess.check_output([sys.executable, "-S", "-c", report, *command]).split()
    return float(seconds), float(kibibytes) * 1024 / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        command: list[str | Path] = [
            os.environ.get("FERRULE", FERRULE),
            "compile",
            path,
            "-o",
            path.with_suffix(".fer"),
        ]
        print(f"{'nodes':>8}{'seconds':>10}{'us a node':>11}{'peak MB':>10}{'KB a node':>11}")
        model = Transformer(width=8, heads=2, vocabulary=16)
        for count in NODE_COUNTS:
            while len(model.nodes) < count:
                model.add_layer()
            model.save(path)
            seconds, megabytes = min(cost(*command) for _ in range(ROUNDS))
            nodes = len(model.nodes)
            time_each, memory_each = seconds / nodes * 1e6, megabytes / nodes * 1e3
            print(f"{nodes:8}{seconds:10.3f}{time_each:11.1f}{megabytes:10.1f}{memory_each:11.2f}")

        model = Transformer(width=768, heads=12, vocabulary=30522)
        for _ in range(12):
            model.add_layer()
        model.save(path)
        weights = path.stat().st_size / 1e6
        print(f"A model of BERT-base's shape, with {weights:.0f} MB of weights:")
        for way, words in {"to a file": command, "to memory, in Python": [*IN_PYTHON, path]}.items():
            seconds, megabytes = cost(*words)
            print(f"  {way}: {seconds:.2f} s, and {megabytes / weights:.2f} times the weights at its peak")


if __name__ == "__main__":
    main()

"""The engines that read ONNX."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ferrule._arguments import Array, Model
from ferrule._exact_products import make_weights_unsigned, may_have_products
from ferrule._peer import Peer, PeerInput, import_engine
from ferrule._source_graph import needed_nodes
from ferrule._source_method import Format
from ferrule._trial import Trial


class OnnxRuntime(Peer):
    name, title, formats = "onnxruntime", "ONNX Runtime", (Format.ONNX,)

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, PeerInput]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        ort = import_engine("onnxruntime")
        ort.disable_telemetry_events()
        self.version = ort.__version__
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        # Its errors come back as exceptions, and its log would print the model's names unescaped.
        options.log_severity_level = 4
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL

        def open_session(source: str | bytes) -> Any:
            if not optimize and may_have_products(source):
                source = _with_exact_products(source, options)
                self.caveat = " (any int8 weights made unsigned, so that its sums cannot saturate)"
            return ort.InferenceSession(
                source, options, providers=["CPUExecutionProvider"], enable_fallback=0
            )

        self._session = open_session(model.path_or_data())
        if {output.name for output in self._session.get_outputs()} != set(self._outputs):
            self._session = open_session(_with_outputs(model, self._outputs))

        def describe(port: Any, is_required: bool) -> PeerInput:
            dtype = port.type.removeprefix("tensor(").removesuffix(")")
            return PeerInput(
                {"float": "float32", "double": "float64"}.get(dtype, dtype), port.shape, is_required
            )

        optional = {port.name: describe(port, False) for port in self._session.get_overridable_initializers()}
        return optional | {port.name: describe(port, True) for port in self._session.get_inputs()}

    def _infer(self) -> Sequence[Array]:
        results: Sequence[Array] = self._session.run(self._outputs, self._feeds)
        return results


def read_proto(model: Model, *, with_weights: bool = True) -> Any:
    onnx = import_engine("onnx")
    source = model.path_or_data()
    if isinstance(source, str):
        return onnx.load(source, format="protobuf", load_external_data=with_weights)
    return onnx.load_from_string(source)


def _with_exact_products(source: str | bytes, options: Any) -> bytes:
    """External weights stay in their files, and `options` is told where those are."""
    model = Model(os.fsencode(source)) if isinstance(source, str) else Model(None, source)
    proto = read_proto(model, with_weights=False)
    if isinstance(source, str):
        folder = os.path.dirname(os.path.abspath(source))
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    make_weights_unsigned(proto.graph, import_engine("onnx"))
    serialised: bytes = proto.SerializeToString()
    return serialised


def _with_outputs(model: Model, outputs: list[str]) -> bytes:
    """The model with these outputs, inner values too, and without the nodes that they do not need."""
    onnx = import_engine("onnx")
    proto = read_proto(model)
    graph = proto.graph
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    needed = set(needed_nodes(graph, outputs))
    for index in sorted(set(range(len(graph.node))) - needed, reverse=True):
        del graph.node[index]
    serialised: bytes = proto.SerializeToString()
    return serialised


def _steady_shapes(trial: Trial) -> dict[str, tuple[int, ...]]:
    """The shapes of the inputs, and of each state that a call leaves as large as it was."""
    inputs = trial.samples.inputs(0)
    instance = trial.instance(1)
    instance.run(inputs)
    later = instance.state
    steady = {name: value for name, value in trial.first_state().items() if value.shape == later[name].shape}
    return {name: value.shape for name, value in (inputs | steady).items()}


class OpenVino(Peer):
    """With fixed shapes, one request, and inputs and outputs that it shares with NumPy."""

    name, title, formats = "openvino", "OpenVINO", (Format.ONNX,)

    def __init__(self, trial: Trial, threads: int, *, optimize: bool = True) -> None:
        self.require_readable(trial)
        self._shapes = _steady_shapes(trial)
        self._bound: dict[str, Array] = {}
        self._buffers: dict[str, Array] = {}
        super().__init__(trial, threads, optimize=optimize)

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, PeerInput]:
        # Importing OpenVINO reports to its makers, unless its telemetry package cannot be imported.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        openvino = import_engine("openvino")
        self.version = openvino.__version__.split("-")[0]
        self._tensor_of = openvino.Tensor
        core = openvino.Core()
        graph = core.read_model(model.path_or_data())
        if not all(any(name in port.get_names() for port in graph.outputs) for name in self._outputs):
            graph = core.read_model(_with_outputs(model, self._outputs))
        loose = {name for port in graph.inputs if port.partial_shape.is_dynamic for name in port.get_names()}
        if fixed := {name: list(shape) for name, shape in self._shapes.items() if name in loose}:
            graph.reshape({name: openvino.PartialShape(shape) for name, shape in fixed.items()})
        # Left to itself it computes in bf16 wherever the CPU can.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(graph, "CPU", settings)
        self._request = compiled.create_infer_request()
        self._infer_bound = import_engine("openvino._pyopenvino").InferRequest.infer
        self._ports = [compiled.output(name) for name in self._outputs]
        inputs = {}
        for port in compiled.inputs:
            shape = list(port.shape) if port.partial_shape.is_static else [None]
            described = PeerInput(port.element_type.to_dtype().name, shape, len(port.get_names()) == 1)
            inputs.update(dict.fromkeys(port.get_names(), described))
        return inputs

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: value.copy() for name, value in super().run(inputs).items()}

    def _bind(self, name: str, value: Array) -> None:
        """Copies, since a state is a view of an output, which the next call overwrites."""
        buffer = self._buffers.get(name)
        if buffer is not None and buffer.shape == value.shape:
            buffer[...] = value
            return
        buffer = np.array(value, order="C")
        self._request.set_tensor(name, self._tensor_of(buffer, shared_memory=buffer.size > 0))
        self._buffers[name] = buffer

    def _infer(self) -> Sequence[Array]:
        for name, value in self._feeds.items():
            if value is not self._bound.get(name):
                self._bind(name, value)
                self._bound[name] = value
        # The bindings' own method, which skips a wrapper that takes longer than a small model.
        results = self._infer_bound(self._request, {}, True, False)
        return [results[port] for port in self._ports]

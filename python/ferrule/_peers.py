"""Other engines, set up to run the source model as Ferrule runs the program."""

from __future__ import annotations

import importlib
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrule._arguments import Array, Model, quoted
from ferrule._exact_products import make_weights_unsigned, may_have_products
from ferrule._native import Error, printable
from ferrule._pooling import pooled
from ferrule._source_graph import needed_nodes
from ferrule._trial import Trial


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Error(f"{name} is not installed for {sys.executable}: pip install {name}") from error


@contextmanager
def _blamed_on(action: str) -> Iterator[None]:
    """The engines' exceptions have no common base."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{action}: {printable(' '.join(str(error).split()))}") from error


@dataclass(frozen=True)
class _Input:
    dtype: str
    shape: Sequence[object]
    is_required: bool = True


class Peer(ABC):
    """Holds its own state, and feeds it back from call to call."""

    name: str
    version: str

    def __init__(self, trial: Trial, threads: int, *, optimize: bool = True) -> None:
        if trial.model is None:
            raise Error(f"{self.name} cannot read a .fer program: give the model that it was compiled from")
        self._state_inputs = trial.state_inputs
        self._pooling = trial.signature["pooling"]
        self._outputs = list(dict.fromkeys([*trial.source_outputs, *self._state_inputs]))
        self._result_names = list(dict.fromkeys([*trial.output_names, *self._state_inputs]))
        with _blamed_on(f"{self.name} cannot load the model"):
            inputs = self._load(trial.model, threads, optimize)
        self._first_feeds = trial.first_state() | _constants(trial, inputs)
        fed = {*self._first_feeds, *(port["name"] for port in trial.signature["inputs"])}
        if missing := [name for name, port in inputs.items() if port.is_required and name not in fed]:
            raise Error(
                f"the model has inputs that the program lacks: {', '.join(map(quoted, missing))}\n"
                "  if they were compiled as constants, give their values again with --const or constants="
            )
        self.reset()

    def reset(self) -> None:
        self._feeds = dict(self._first_feeds)

    @property
    def state(self) -> dict[str, Array]:
        return {name: self._feeds[name] for name in self._state_inputs.values()}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with _blamed_on(f"{self.name} failed to run the model"):
            self.feed(inputs)
            return dict(zip(self._result_names, self.step(), strict=True))

    def feed(self, inputs: Mapping[str, Array]) -> None:
        self._feeds.update(inputs)

    def step(self) -> Sequence[Array]:
        """One call on the inputs last fed, with no more Python around it than a user would need."""
        results = self._infer()
        if self._pooling is not None:
            results = [pooled(self._pooling, results[0], self._feeds), *results[1:]]
        for output, name in self._state_inputs.items():
            self._feeds[name] = results[self._outputs.index(output)]
        return results

    @abstractmethod
    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, _Input]:
        """Loads the model, and returns its inputs."""

    @abstractmethod
    def _infer(self) -> Sequence[Array]: ...


def _constants(trial: Trial, inputs: dict[str, _Input]) -> dict[str, Array]:
    """The values that the compiler makes of the constants: of the input's type, and filling its shape."""
    feeds = {}
    for name in trial.options.constants.keys() & inputs.keys():
        value = trial.options.constants[name].astype(inputs[name].dtype)
        shape = trial.options.shapes.get(name, inputs[name].shape)
        sizes = [size for size in shape if isinstance(size, int)]
        if len(sizes) == len(shape) and value.size in (1, np.prod(sizes)):
            value = np.resize(value, sizes)
        feeds[name] = value
    return feeds


class OnnxRuntime(Peer):
    name = "onnxruntime"

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, _Input]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        ort = _import("onnxruntime")
        ort.disable_telemetry_events()
        self.version = ort.__version__
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        # Its errors come back as exceptions, and its log would print the model's names unescaped.
        options.log_severity_level = 4
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL

        self.caveat = ""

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

        def describe(port: Any, is_required: bool) -> _Input:
            dtype = port.type.removeprefix("tensor(").removesuffix(")")
            return _Input(
                {"float": "float32", "double": "float64"}.get(dtype, dtype), port.shape, is_required
            )

        optional = {port.name: describe(port, False) for port in self._session.get_overridable_initializers()}
        return optional | {port.name: describe(port, True) for port in self._session.get_inputs()}

    def _infer(self) -> Sequence[Array]:
        results: Sequence[Array] = self._session.run(self._outputs, self._feeds)
        return results


def read_proto(model: Model, *, with_weights: bool = True) -> Any:
    onnx = _import("onnx")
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
    make_weights_unsigned(proto.graph, _import("onnx"))
    serialised: bytes = proto.SerializeToString()
    return serialised


def _with_outputs(model: Model, outputs: list[str]) -> bytes:
    """The model with these outputs, inner values too, and without the nodes that they do not need."""
    onnx = _import("onnx")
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

    name = "openvino"

    def __init__(self, trial: Trial, threads: int, *, optimize: bool = True) -> None:
        self._shapes = _steady_shapes(trial)
        self._bound: dict[str, Array] = {}
        self._buffers: dict[str, Array] = {}
        super().__init__(trial, threads, optimize=optimize)

    def _load(self, model: Model, threads: int, optimize: bool) -> dict[str, _Input]:
        # Importing OpenVINO reports to its makers, unless its telemetry package cannot be imported.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        openvino = _import("openvino")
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
        self._infer_bound = _import("openvino._pyopenvino").InferRequest.infer
        self._ports = [compiled.output(name) for name in self._outputs]
        inputs = {}
        for port in compiled.inputs:
            shape = list(port.shape) if port.partial_shape.is_static else [None]
            described = _Input(port.element_type.to_dtype().name, shape, len(port.get_names()) == 1)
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


_PEERS: dict[str, type[Peer]] = {peer.name: peer for peer in (OnnxRuntime, OpenVino)}
_READERS_OF_OTHER_FORMATS = {"executorch": ".pte files", "torch": "PyTorch's exported programs"}
PEER_NAMES = [*_PEERS, *_READERS_OF_OTHER_FORMATS]


def open_peer(name: str, trial: Trial, threads: int) -> Peer:
    if name in _READERS_OF_OTHER_FORMATS:
        kind = "a .fer program" if trial.model is None else "an ONNX model"
        raise Error(f"{name} cannot read {kind}: it runs {_READERS_OF_OTHER_FORMATS[name]}")
    return _PEERS[name](trial, threads)

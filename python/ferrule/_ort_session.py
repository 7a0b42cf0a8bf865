"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ferrule._adaptive import AdaptiveModel, Declarations, Port
from ferrule._arguments import Array, Source, as_delegate_settings, as_dtype, as_int, as_model, quoted
from ferrule._native import Error, printable, usable_cores
from ferrule._ort_options import (
    Providers,
    RunOptions,
    SessionOptions,
    compile_options,
    known_providers,
)
from ferrule._ort_values import IOBinding, OrtValue, type_text

# What ONNX Runtime reports for a model that gives no version.
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class MissingInputError(Error, ValueError):
    """Also the type that ONNX Runtime raises."""


def _merged_shape(declared: Port, computed: Port, names: set[Any]) -> list[int | str | None]:
    """A size that the compiler knows, else the model's name for it, else the name of an input's size."""
    found = computed.shape or []
    stated = declared.shape if len(declared.shape or []) == len(found) else None
    return [
        size if isinstance(size, int) else own if own is not None else size if size in names else None
        for size, own in zip(found, stated or [None] * len(found), strict=True)
    ]


class InferenceSession:
    """Compiles an ONNX model, or loads a .fer program. Any number of threads may call it at once.

    Beside ONNX Runtime's arguments, it takes `compile`'s keywords `backend`, `place`, `fallback` and
    `precision`, and an instance's `remote`, `token`, `timeout` and `device`.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(self._options, SessionOptions):
            raise Error("sess_options must be a ferrule.ort.SessionOptions")
        self._providers = known_providers(providers)
        model = as_model(path_or_bytes)
        if model.path is not None:
            # A later call may compile it again, from another folder.
            model = replace(model, path=os.path.join(os.getcwdb(), model.path))
        threads = as_int(self._options.intra_op_num_threads, "intra_op_num_threads") or usable_cores()
        delegates = as_delegate_settings(
            **{key: kwargs.get(key) for key in ("remote", "token", "timeout", "device")}
        )
        self._keywords = kwargs
        self._open = partial(AdaptiveModel, model, threads=threads, delegates=delegates)
        self._model = self._open(compile_options(self._options, self._providers, kwargs))
        self._fixed_sizes: dict[Any, int] = dict(self._options._dimensions)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Returns the outputs that are named, or all. An input is an array, a list or an `OrtValue`."""
        return self._run(output_names, input_feed, run_options, None)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """On another thread, calls `callback` with the outputs, `user_data`, and an error's text or ""."""
        feeds = dict(input_feed)

        def call() -> None:
            try:
                outputs, failure = self.run(output_names, feeds, run_options), ""
            except Error as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=call).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise Error("the binding belongs to another session")
        iobinding._run(run_options)

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None,
        out: Mapping[str, Array] | None,
    ) -> list[Array]:
        model = self._model
        if run_options is not None and run_options.terminate:
            raise Error("the call was not made, because its options say to terminate")
        if isinstance(output_names, str) or not hasattr(input_feed, "items"):
            raise Error("run takes a list of outputs' names or None, and then a dict of inputs")
        names = output_names or model.outputs
        for name in names:
            if name not in model.outputs:
                known = ", ".join(map(quoted, model.outputs))
                raise Error(f"the model has no output {quoted(str(name))}; it has: {known}")
        feeds = {k: v if type(v) is np.ndarray else self._converted(k, v) for k, v in input_feed.items()}
        if not model.inputs.keys() <= feeds.keys():
            missing = ", ".join(quoted(name) for name in model.inputs if name not in feeds)
            raise MissingInputError(f"these inputs are missing: {missing}")
        results = model.run(feeds, out)
        return [results[name] for name in names]

    def _converted(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            return value._array
        port = self._model.inputs.get(name) or self._model.defaults.get(name)
        if port is None or not isinstance(value, list | tuple):
            return value
        try:
            return np.array(value, as_dtype(port.dtype))
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(
                f"input {quoted(name)} is a list that makes no {port.dtype} array: {printable(str(error))}"
            ) from None

    def _node_arg(self, port: Port) -> NodeArg:
        shape = [self._fixed_sizes.get(size, size) for size in port.shape or []]
        return NodeArg(port.name, type_text(port.dtype), shape)

    def get_inputs(self) -> list[NodeArg]:
        return [self._node_arg(port) for port in self._model.inputs.values()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Inputs that have a default. Each new value that is fed to one takes a compile."""
        return [self._node_arg(port) for port in self._model.defaults.values()]

    def get_outputs(self) -> list[NodeArg]:
        return [self._node_arg(port) for port in self._outputs]

    @cached_property
    def _outputs(self) -> list[Port]:
        model = self._model
        if model.general is None:
            return list(model.outputs.values())
        computed = Declarations.of_program(model.general.program).outputs
        names = {size for port in model.inputs.values() for size in port.shape or []}
        return [
            replace(computed[name], shape=_merged_shape(port, computed[name], names))
            for name, port in model.outputs.items()
        ]

    def get_modelmeta(self) -> ModelMetadata:
        origin = self._model.origin
        texts = ("producer_name", "graph_name", "domain", "description", "graph_description")
        return ModelMetadata(
            **{key: origin.get(key, "") for key in texts},
            version=int(origin.get("version", 0)) or _NO_VERSION,
            custom_metadata_map=dict(self._model.metadata),
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        names = known_providers(providers)
        if names != self._providers:
            self._model = self._open(compile_options(self._options, names, self._keywords))
            self._providers = names

    def enable_fallback(self) -> None:
        """A session falls back only when it starts, as its keyword `fallback` says."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """No profile is written, so it has no name."""
        return ""

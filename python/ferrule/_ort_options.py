"""ONNX Runtime's option classes. What only tunes that engine is kept and has no effect."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

from ferrule._arguments import Options, as_name, as_options, quoted
from ferrule._native import Error

CPU_PROVIDER = "CPUExecutionProvider"
BACKENDS_BY_PROVIDER = {
    "VulkanExecutionProvider": "vulkan",
    "XnnpackExecutionProvider": "xnnpack",
    CPU_PROVIDER: "cpu",
}

Providers: TypeAlias = Sequence[str | tuple[str, dict[Any, Any]]] | None


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class MissingEntryError(Error, RuntimeError):
    """Also the type that ONNX Runtime raises."""


@dataclass(slots=True, eq=False)
class _CommonOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise MissingEntryError(f"the options have no entry {quoted(key)}")
        return self._entries[key]


@dataclass(slots=True, eq=False)
class RunOptions(_CommonOptions):
    terminate: bool = False
    """Refuses calls that have not begun. One that has runs to its end."""
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)


@dataclass(slots=True, eq=False)
class SessionOptions(_CommonOptions):
    intra_op_num_threads: int = 0
    """0 takes every core that the process may use."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimensions[name] = size

    def register_custom_ops_library(self, path: str) -> None:
        raise Error("Ferrule cannot load ONNX Runtime's libraries of operators")


def compile_options(options: SessionOptions, providers: list[str], keywords: dict[str, Any]) -> Options:
    """`keywords` are the session's, of which those that choose backends win over the providers."""
    if options.enable_profiling:
        warnings.warn("enable_profiling has no effect: use ferrule bench --trace", stacklevel=3)
    if options.optimized_model_filepath:
        warnings.warn("optimized_model_filepath has no effect: use ferrule compile", stacklevel=3)
    chosen = {key: keywords.get(key) for key in ("backend", "place", "fallback", "precision")}
    if chosen["backend"] is None and providers[0] != CPU_PROVIDER:
        chosen["backend"] = [BACKENDS_BY_PROVIDER[name] for name in providers]
        # A provider is a preference, and one that cannot start leaves the model to the CPU.
        chosen["fallback"] = chosen["fallback"] is not False
    return as_options(
        **chosen,
        dims={name: (size, size) for name, size in options._dimensions.items()},
        optimize=options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
    )


def known_providers(providers: Providers) -> list[str]:
    """In order of preference, up to the CPU's, which takes all that is left. Warns of the others."""
    names = []
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = as_name(provider[0] if isinstance(provider, tuple) else provider, "a provider")
        if name in BACKENDS_BY_PROVIDER:
            names.append(name)
        else:
            warnings.warn(f"provider {quoted(name)} is not available, so it is left out", stacklevel=3)
    names = list(dict.fromkeys([*names, CPU_PROVIDER]))
    return names[: names.index(CPU_PROVIDER) + 1]

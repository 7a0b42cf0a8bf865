"""Stands in for ONNX Runtime's Python package.

>>> import ferrule.ort as ort
>>> outputs = ort.InferenceSession("model.onnx").run(None, {"x": x})
"""

from ferrule._native import version as __version__
from ferrule._ort_options import (
    BACKENDS_BY_PROVIDER,
    CPU_PROVIDER,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ferrule._ort_session import InferenceSession, ModelMetadata, NodeArg
from ferrule._ort_values import IOBinding, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


def get_available_providers() -> list[str]:
    """Only the CPU's, since scripts pass this list on whole, and another is seldom faster without a GPU."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return list(BACKENDS_BY_PROVIDER)


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def _do_nothing(*args: object, **kwargs: object) -> None:
    """Ferrule keeps no log, sends no telemetry and loads no GPU libraries."""


set_default_logger_severity = set_default_logger_verbosity = _do_nothing
disable_telemetry_events = enable_telemetry_events = preload_dlls = _do_nothing

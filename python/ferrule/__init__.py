"""Ferrule compiles a trained neural network into one file, and runs it fast.

>>> instance = ferrule.compile("model.onnx").instance()
>>> outputs = instance.run({"x": x})
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

from ferrule import custom
from ferrule._aten_program import AtenProgram, InputKind, OutputKind
from ferrule._bench import bench
from ferrule._builder import IrMode, ProgramBuilder
from ferrule._builder_arguments import TensorSpec
from ferrule._check import CheckReport, check
from ferrule._devices import devices
from ferrule._edge import to_exported_program
from ferrule._export import ExportReport, export
from ferrule._native import Error, available_isas
from ferrule._native import version as __version__
from ferrule._program import CompileWarning, Instance, Program, compile, load

__all__ = [
    "AtenProgram",
    "CheckReport",
    "CompileWarning",
    "Error",
    "ExportReport",
    "InputKind",
    "Instance",
    "IrMode",
    "OutputKind",
    "Program",
    "ProgramBuilder",
    "TensorSpec",
    "__version__",
    "available_isas",
    "bench",
    "check",
    "compile",
    "custom",
    "devices",
    "export",
    "load",
    "to_exported_program",
]

# These are imported on first use, since some need other packages.
_LAZY_MODULES = ("onnx_backend", "ort", "ray", "runners")


def __getattr__(name: str) -> _ModuleType:
    if name in _LAZY_MODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

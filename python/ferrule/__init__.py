"""Ferrule compiles a trained neural network into one file, and runs it fast.

>>> instance = ferrule.compile("model.onnx").instance()
>>> outputs = instance.run({"x": x})
"""

from ferrule._bench import bench
from ferrule._check import CheckReport, check
from ferrule._native import Error, available_isas
from ferrule._native import version as __version__
from ferrule._program import CompileWarning, Instance, Program, compile, load

__all__ = [
    "CheckReport",
    "CompileWarning",
    "Error",
    "Instance",
    "Program",
    "__version__",
    "available_isas",
    "bench",
    "check",
    "compile",
    "load",
]
